"""Few operators take uint16, uint32 and uint64, so the primitives compute with those in int64."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import aclops

WIDE = frozenset(map(np.dtype, (np.uint16, np.uint32, np.uint64)))
_SIGN = -(1 << 63)


def is_wide(value: Any) -> bool:
    return getattr(value, "dtype", None) in WIDE


def signed(value: Any) -> Any:
    """A tensor as int64. From 2^63 on, that keeps only the bits."""
    return aclops.cast(value, np.int64) if hasattr(value, "dtype") else value


def keys(x: Any) -> Any:
    """Values in the same order, of a dtype that all operators take."""
    if not is_wide(x):
        return x
    return aclops.bitwise_xor(signed(x), _SIGN) if x.dtype.itemsize == 8 else signed(x)


def _restored(result: Any, dtype: Any) -> Any:
    return aclops.cast(result, dtype) if result.dtype == np.int64 else result


def by_bits(function: Callable[..., Any], x: Any, *rest: Any) -> Any:
    """`function(x, *rest)`, where the bits of the result do not depend on signs."""
    if not is_wide(x):
        return function(x, *rest)
    alike = (signed(v) if getattr(v, "dtype", None) == x.dtype else v for v in (x, *rest))
    return _restored(function(*alike), x.dtype)


def by_order(function: Callable[..., Any], x: Any, *rest: Any) -> Any:
    """`function(x, *rest)`, which compares. Its first result is bools, or some of the elements."""
    if not is_wide(x):
        return function(x, *rest)
    found = function(*map(keys, (x, *rest)))
    first = found[0] if isinstance(found, tuple) else found
    if x.dtype.itemsize == 8 and first.dtype == np.int64:
        first = aclops.bitwise_xor(first, _SIGN)
    first = _restored(first, x.dtype)
    return (first, *found[1:]) if isinstance(found, tuple) else first


def _quotient(x: Any, y: Any) -> Any:
    """Twice the quotient of half of `x` is at most 1 short."""
    half = aclops.bitwise_and(aclops.bitwise_right_shift(x, 1), ~_SIGN)
    even = aclops.mul(aclops.where(aclops.lt(y, 0), 0, aclops.floor_divide(half, y)), 2)
    rest = aclops.sub(x, aclops.mul(even, y))
    return aclops.add(even, aclops.ge(*(aclops.bitwise_xor(v, _SIGN) for v in (rest, y))))


def quotient(_: object, x: Any, y: Any) -> Any:
    return by_bits(_quotient, x, y)


def remainder(_: object, x: Any, y: Any) -> Any:
    return by_bits(lambda x, y: aclops.sub(x, aclops.mul(_quotient(x, y), y)), x, y)


def power(function: Callable[..., Any], x: Any, y: Any) -> Any:
    """Modulo 2^64, great powers repeat with a period that divides 2^62."""

    def reduced(y: Any) -> Any:
        great = aclops.bitwise_or(aclops.bitwise_and(y, ~_SIGN), 1 << 62)
        return aclops.where(aclops.lt(y, 0), great, y)

    return by_bits(lambda x, y: function(x, reduced(y)), x, y)
