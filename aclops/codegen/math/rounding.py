"""Rounding to whole numbers. Integers stay as they are."""

from __future__ import annotations

from aclops.codegen import ir
from aclops.codegen.value import Value, constant, intrinsic, suffix
from aclops.core.dtypes import INT32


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


def nearest_int32(x: Value) -> Value:
    """`rint` of a float that is in range, as an int32. That is one instruction on x86."""
    result = constant(0, INT32, x.lanes)
    name = f"llvm.lrint.{suffix(result)}.{suffix(x)}"
    return Value(INT32, x.lanes, ir.call(result.type, name, x.typed))
