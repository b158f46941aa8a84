"""Checks what callers pass, for both front ends."""

from __future__ import annotations

import numbers
import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import AclError
from aclops.executor.foreign import as_bytes
from aclops.lite.errors import NULLPTR, PARAM_INVALID, failure, need, translated


def wrong(name: str, value: Any, wanted: str) -> AclError:
    if value is None:
        return failure(NULLPTR, f"{name} is null")
    return failure(PARAM_INVALID, f"{name} is a {type(value).__name__}, not {wanted}")


def integer(value: Any, name: str) -> int:
    if not isinstance(value, numbers.Integral):
        raise wrong(name, value, "an integer")
    number = operator.index(value)
    need(-(1 << 63) <= number < 1 << 64, f"{name} does not fit in 64 bits", PARAM_INVALID)
    return number


def real(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real):
        raise wrong(name, value, "a number")
    return float(integer(value, name) if isinstance(value, int) else value)


def flag(value: Any, name: str) -> bool:
    return bool(value if isinstance(value, np.bool_) else integer(value, name))


def text(value: Any, name: str) -> str:
    if not isinstance(value, str | bytes):
        raise wrong(name, value, "a string")
    return value if isinstance(value, str) else value.decode(errors="replace")


def listed(value: Any, name: str) -> list[Any]:
    is_vector = isinstance(value, np.ndarray) and value.ndim == 1
    if not (is_vector or isinstance(value, Sequence)) or isinstance(value, str | bytes):
        raise wrong(name, value, "a list")
    return list(value)


def integers(value: Any, name: str) -> tuple[int, ...]:
    return tuple(integer(entry, f"an entry of {name}") for entry in listed(value, name))


def texts(value: Any, name: str) -> tuple[str, ...]:
    """One string stands for a list of it, and None for an empty one."""
    given = [] if value is None else [value] if isinstance(value, str) else listed(value, name)
    return tuple(text(entry, f"an entry of {name}") for entry in given)


def path(value: Any, name: str) -> Any:
    if not isinstance(value, str | bytes | os.PathLike):
        raise wrong(name, value, "a path")
    return value


def memory(value: Any, name: str) -> Array:
    """The bytes of a buffer, or those from an address to the end of its allocation."""
    need(value is not None and not (type(value) is int and value == 0), f"{name} is null", NULLPTR)
    try:
        return as_bytes(value, name, writable=False)
    except AclError as error:
        raise translated(error, PARAM_INVALID) from None
