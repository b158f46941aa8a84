"""Rounding to whole numbers. Integers stay as they are."""

from __future__ import annotations

from aclops.codegen.value import Value, intrinsic


def _whole(name: str, x: Value) -> Value:
    return intrinsic(name, x) if x.dtype.is_float else x


def floor(x: Value) -> Value:
    return _whole("floor", x)


def ceil(x: Value) -> Value:
    return _whole("ceil", x)


def trunc(x: Value) -> Value:
    return _whole("trunc", x)


def rint(x: Value) -> Value:
    """The nearest, with ties to even."""
    return _whole("rint", x)
