"""Conversions between float32 and the bits of the 16-bit floats, rounding to nearest even."""

from __future__ import annotations

import math

from aclops.codegen import ir
from aclops.codegen.target import target
from aclops.codegen.value import Value, vector_type
from aclops.codegen.vector import isnan, where
from aclops.core.dtypes import BFLOAT16, FLOAT32, HALVES, INT32, UINT16, UINT32, DType

_REBIAS = (127 - 15) << 23


def widen(bits: Value, dtype: DType) -> Value:
    """The float32 that uint16 bits stand for."""
    if dtype is BFLOAT16:
        return (bits.to(UINT32) << 16).bits(FLOAT32)
    if target().has_half:
        halves = vector_type("half", bits.lanes)
        half = ir.assign(f"bitcast {bits} to {halves}")
        floats = vector_type("float", bits.lanes)
        return Value(FLOAT32, bits.lanes, ir.assign(f"fpext {halves} {half} to {floats}"))
    word = bits.to(INT32)
    magnitude = word & 0x7FFF
    normal = (magnitude << 13) + ((magnitude >= 0x7C00).to(INT32) + 1) * _REBIAS
    subnormal = (magnitude.to(FLOAT32) * 2.0**-24).bits(INT32)
    return (where(magnitude < 0x400, subnormal, normal) | (word & 0x8000) << 16).bits(FLOAT32)


def narrow(x: Value, dtype: DType) -> Value:
    """The uint16 bits nearest to a float32."""
    if dtype is BFLOAT16:
        # NaN is replaced first: LLVM would do it after packing, and so pack the mask too.
        word = where(isnan(x), math.nan, x).bits(UINT32)
        return (word + 0x7FFF + (word >> 16 & 1) >> 16).to(UINT16)
    if target().has_half:
        halves = vector_type("half", x.lanes)
        half = ir.assign(f"fptrunc {x} to {halves}")
        words = vector_type("i16", x.lanes)
        return Value(UINT16, x.lanes, ir.assign(f"bitcast {halves} {half} to {words}"))
    size = abs(x)
    magnitude = size.bits(UINT32)
    normal = (magnitude - _REBIAS + 0xFFF + (magnitude >> 13 & 1)) >> 13
    # Adding one half leaves 2^-24 in the last place, so the sum rounds for us.
    subnormal = (size + 0.5).bits(UINT32) - 0x3F000000
    finite = where(size < 2.0**-14, subnormal, where(size >= 65536.0, 0x7C00, normal))
    return (where(isnan(x), 0x7E00, finite) | (x.bits(UINT32) >> 16 & 0x8000)).to(UINT16)


def rounded(x: Value, dtype: DType) -> Value:
    """`x` as it would read after a store to `dtype`."""
    x = x.to(dtype)
    return widen(narrow(x, dtype), dtype) if dtype in HALVES else x
