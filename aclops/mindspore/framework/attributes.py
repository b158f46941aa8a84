"""Checks of attributes and constant inputs. Each takes a value and its name, and gives the value
to use, or raises TypeError or ValueError."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from aclops.calls.convert import to_dtype
from aclops.core import dtypes
from aclops.core.dtypes import DTypes
from aclops.core.status import AclError

Check = Callable[[Any, str], Any]


def wrong_type(name: str, value: Any, wanted: str) -> TypeError:
    return TypeError(f"{name} is {value!r}, but must be {wanted}")


def wrong_value(name: str, value: Any, wanted: str) -> ValueError:
    return ValueError(f"{name} is {value!r}, but must be {wanted}")


def _known(value: Any) -> Any:
    """A number that a compiled function was given: the graph then depends on its value."""
    return value.pinned() if hasattr(value, "pinned") else value


def anything(value: Any, name: str) -> Any:
    return value


def boolean(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(name, value, "a bool")
    return bool(value)


def integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if not isinstance(value := _known(value), int | np.integer) or isinstance(value, bool):
        raise wrong_type(name, value, "an int")
    return int(value)


def number(value: Any, name: str) -> float:
    if type(value) is float:
        return value
    value = _known(value)
    if not isinstance(value, int | float | np.integer | np.floating) or isinstance(value, bool):
        raise wrong_type(name, value, "a float")
    return float(value)


def text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, value, "a str")
    return value


def function(value: Any, name: str) -> Any:
    if not callable(value):
        raise wrong_type(name, value, "a function")
    return value


def dtype(value: Any, name: str) -> np.dtype[Any]:
    """A NumPy dtype, from one, or from a scalar type, a name or a dtype of `mindspore`."""
    value = getattr(value, "_numpy", value)
    if not isinstance(value, int | np.integer):  # MindSpore has no codes for dtypes
        with suppress(AclError):
            return to_dtype(value, name).numpy
    raise wrong_type(name, value, "a dtype of numbers or bools")


def within(check: Check, low: float = -math.inf, high: float = math.inf, ends: str = "[]") -> Check:
    """A number in an interval. `ends` has its brackets, such as "(]"."""

    def checked(value: Any, name: str) -> Any:
        value = check(value, name)
        is_above = value >= low if ends[0] == "[" else value > low
        if not (is_above and (value <= high if ends[1] == "]" else value < high)):
            raise wrong_value(name, value, f"in {ends[0]}{low}, {high}{ends[1]}")
        return value

    return checked


positive, natural = within(integer, 1, ends="[)"), within(integer, 0, ends="[)")


def one_of(*options: Any) -> Check:
    """Strings match in any case, and give the option as it is written here."""

    def checked(value: Any, name: str) -> Any:
        value = (text if isinstance(options[0], str) else integer)(value, name)
        for option in options:
            if str(option).lower() == str(value).lower():
                return option
        raise wrong_value(name, value, f"one of {', '.join(map(repr, options))}")

    return checked


def several(check: Check = integer, *lengths: int, bare: int = 0) -> Check:
    """A tuple from a tuple or list, of one of the `lengths` if any are given. With `bare`, a
    single entry stands for that many."""

    def checked(value: Any, name: str) -> tuple[Any, ...]:
        if not isinstance(value, tuple | list):
            if not bare:
                raise wrong_type(name, value, "a tuple or list")
            return (check(value, name),) * bare
        if lengths and len(value) not in lengths:
            raise wrong_value(name, value, f"of length {' or '.join(map(str, lengths))}")
        return tuple([check(entry, name) for entry in value])

    return checked


def optional(check: Check) -> Check:
    return lambda value, name: None if value is None else check(value, name)


def one_dtype(**tensors: Any) -> None:
    """MindSpore's products do not mix floats, although aclnn's do."""
    (first, model), *others = tensors.items()
    for name, value in others:
        if value.dtype != model.dtype:
            raise TypeError(f"{name} has dtype {value.dtype}, but {first} has {model.dtype}")


def tensor(value: Any, name: str, allowed: DTypes = (), *ranks: int) -> Any:
    """An array or a traced tensor, with one of the dtypes and one of the ranks if any are given."""
    if type(value) is not np.ndarray:
        if not (hasattr(value, "ndim") and isinstance(getattr(value, "dtype", None), np.dtype)):
            raise TypeError(f"{name} is a {type(value).__name__}, but must be a tensor")
        if isinstance(value, np.ndarray) and np.ma.is_masked(value):
            raise TypeError(f"{name} has masked elements, which would count; use its filled()")
        value = np.asarray(value) if isinstance(value, np.generic) else value
    if allowed and dtypes.from_numpy(value.dtype) not in allowed:
        raise TypeError(f"{name} has dtype {value.dtype}, but must have one of {list(allowed)}")
    if ranks and value.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{name} has shape {value.shape}, but must have rank {wanted}")
    return value
