"""Views and copies that work alike on arrays and on traced tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import aclops
from aclops.mindspore.framework import attributes as check

_NOTHING = bytes(16)
_integers, _lengths = check.several(), check.several(check.natural, bare=1)


def copied(x: Any) -> Any:
    """A contiguous tensor of its own. A graph makes the copy only if it must."""
    return aclops.expand(x, x.shape)


def reshaped(x: Any, *shape: int) -> Any:
    """A view for an operator to read. If that takes a copy, it is ours and not NumPy's."""
    return (copied(x) if type(x) is np.ndarray and not x.flags.c_contiguous else x).reshape(shape)


def blank(shape: Sequence[int], dtype: Any) -> Any:
    """Zeros that take no memory, for an operator that wants a model of its result."""
    return np.ndarray(shape, dtype, _NOTHING, 0, (0,) * len(shape))


def integers(value: Any, name: str) -> tuple[int, ...]:
    """From a tuple, a list or an array."""
    if type(value) is tuple:
        for entry in value:
            if type(entry) is not int:
                break
        else:
            return value
    found: tuple[int, ...] = _integers(value.tolist() if hasattr(value, "ndim") else value, name)
    return found


def lengths(value: Any, name: str = "shape") -> tuple[int, ...]:
    """A shape, which may also be one int."""
    if type(value) is tuple:
        for entry in value:
            if type(entry) is not int or entry < 0:
                break
        else:
            return value
    found: tuple[int, ...] = _lengths(value.tolist() if hasattr(value, "ndim") else value, name)
    return found


def axis_within(value: Any, rank: int, name: str = "axis") -> int:
    """Counted from the front."""
    if type(value) is not int:
        value = check.integer(value.item() if type(value) is np.ndarray else value, name)
    if not -rank <= value < rank:
        raise check.wrong_value(name, value, f"from {-rank} to {rank - 1}")
    axis: int = value % rank
    return axis


def tensors(values: Any, name: str) -> Any:
    """A tuple or list of tensors of one dtype."""
    if not isinstance(values, tuple | list):
        raise TypeError(f"{name} is a {type(values).__name__}, but must be a tuple or list")
    if not values:
        raise ValueError(f"{name} is empty, but must have a tensor")
    dtype = values[0].dtype
    for value in values:
        if value.dtype != dtype:
            raise TypeError(f"{name} has the dtypes {dtype} and {value.dtype}, but must have one")
    return values
