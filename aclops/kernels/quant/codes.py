"""The formats that quantisers write: int8, int4, float8, float4, and the MX scale E8M0.

A *level* is a value of a format, as a float32, and a *code* is its bits, as a byte. Two codes of
4 bits share a byte, the first in its low half. INT32 stands for eight of INT4.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from aclops.codegen.dsl import (
    FLOAT32, INT8, INT16, INT32, UINT8, UINT16, DType, Plan, Value, View, greater, isnan, lesser,
    where,
)  # fmt: skip
from aclops.codegen.math.rounding import rint
from aclops.core.dtypes import FLOAT4_E2M1, FLOAT8_E4M3, FLOAT8_E5M2, FLOAT8_E8M0, INT4
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import map_elements

# The values in an element.
PACKED = {INT4: 2, FLOAT4_E2M1: 2, INT32: 8}
_ONE = 127 << 23  # the bits of 1.0


class _Float(NamedTuple):
    bits: int
    fraction: int
    bias: int
    top: float

    @property
    def rebias(self) -> int:
        return _ONE - (self.bias << 23)


_FLOATS = {
    FLOAT8_E4M3: _Float(8, 3, 7, 448),
    FLOAT8_E5M2: _Float(8, 2, 15, 57344),
    FLOAT4_E2M1: _Float(4, 1, 1, 6),
}


def bounds(dtype: DType) -> tuple[float, float]:
    """The least and the greatest level."""
    if dtype in _FLOATS:
        return -_FLOATS[dtype].top, _FLOATS[dtype].top
    return (-128, 127) if dtype is INT8 else (-8, 7)


def _float_code(x: Value, form: _Float) -> Value:
    size, dropped = lesser(abs(x), form.top), 23 - form.fraction
    bits = size.bits(INT32)
    normal = (bits - form.rebias + (1 << dropped - 1) - 1 + (bits >> dropped & 1)) >> dropped
    # The sum has the least subnormal in its last place, so it rounds for us.
    exponent = 1 - form.bias + dropped
    subnormal = (size + 2.0**exponent).bits(INT32) - (_ONE + (exponent << 23))
    code = where(size < 2.0 ** (1 - form.bias), subnormal, normal)
    sign = 1 << form.bits - 1
    return where(isnan(x), 0x7F * (form.bits == 8), code | x.bits(INT32) >> 31 & sign)


def encode(x: Value, dtype: DType, rounding: Callable[[Value], Value] = rint) -> Value:
    """The nearest code, which saturates. NaN gives the least integer, and a float4 of 0."""
    if dtype in _FLOATS:
        return _float_code(x, _FLOATS[dtype]).to(UINT8)
    low, high = bounds(dtype)
    return rounding(lesser(greater(x, low), high)).to(INT32).to(UINT8)


def decode(code: Value, dtype: DType) -> Value:
    """The level of a code that `codes_of` gives."""
    if dtype is FLOAT8_E8M0:
        bits = code.to(UINT8).to(INT32) << 23
        return where(bits == 255 << 23, math.nan, greater(bits, 1 << 22).bits(FLOAT32))
    if dtype not in _FLOATS:
        return code.to(FLOAT32)
    form, word = _FLOATS[dtype], code.to(INT32)
    sign = 1 << form.bits - 1
    size = word & sign - 1
    normal = ((size << 23 - form.fraction) + form.rebias).bits(FLOAT32)
    subnormal = size.to(FLOAT32) * 2.0 ** (1 - form.bias - form.fraction)
    level = where(size < 1 << form.fraction, subnormal, normal)
    if dtype is FLOAT8_E5M2:
        level = where(size == 0x7C, math.inf, where(size > 0x7C, math.nan, level))
    elif dtype is FLOAT8_E4M3:
        level = where(size == 0x7F, math.nan, level)
    return (level.bits(INT32) | (word & sign) << 32 - form.bits).bits(FLOAT32)


def _bytes(view: View) -> View:
    """Of a contiguous view, with a longer last axis."""
    return view.as_bytes().reshape((*view.shape[:-1], view.shape[-1] * view.dtype.size))


def _doubled(pairs: View, dtype: DType) -> View:
    return pairs.reinterpret(dtype).reshape((*pairs.shape[:-1], 2 * pairs.shape[-1]))


@contextmanager
def coded_output(plan: Plan, out: View) -> Iterator[View]:
    """A byte for each code of `out`, to write. Those of 4 bits are packed afterwards."""
    if out.dtype not in PACKED:
        yield out.reinterpret(UINT8)
        return
    with dense_output(plan, out) as target:
        pairs = plan.scratch(_bytes(target).shape, UINT16)
        yield _doubled(pairs, UINT8)
        pack = [_bytes(target)], [pairs]
        map_elements(plan, lambda both: both & 15 | both >> 4 & 0xF0, *pack, name="pack 4 bits")


def _signed_pair(byte: Value) -> Value:
    word = byte.to(INT16)
    return (word << 12 >> 12) & 0xFF | word << 8 >> 4 & -256


def codes_of(plan: Plan, view: View, axis: int = -1) -> View:
    """An int8 for each code. Those of 4 bits are packed along the axis, and are unpacked."""
    if view.dtype not in PACKED:
        return view.reinterpret(INT8)
    axis %= view.ndim
    packed = _bytes(dense(plan, view.move(axis, view.ndim - 1)))
    pairs = plan.scratch(packed.shape, INT16)
    map_elements(plan, _signed_pair, [pairs], [packed], work=5, name="unpack 4 bits")
    return _doubled(pairs, INT8).move(view.ndim - 1, axis)
