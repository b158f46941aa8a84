"""Tricks on the representation of floats, shared by the math functions."""

from __future__ import annotations

from aclops.codegen.value import Value
from aclops.codegen.vector import mad
from aclops.core.dtypes import FLOAT32, FLOAT64

FRACTION_BITS = {FLOAT32: 23, FLOAT64: 52}
EXPONENT_BIAS = {FLOAT32: 127, FLOAT64: 1023}


def nearest_multiple(x: Value, scale: float) -> tuple[Value, Value]:
    """The integer nearest to `x * scale`, as a float and in the low bits of an integer."""
    shift = 1.5 * 2.0 ** FRACTION_BITS[x.dtype]
    shifted = mad(x, scale, shift)
    return shifted - shift, shifted.bits("i")


def power_of_two(n: Value) -> Value:
    """2^n, for a normal power whose exponent is in the low bits of `n`."""
    dtype = FLOAT32 if n.dtype.size == 4 else FLOAT64
    return (n + EXPONENT_BIAS[dtype] << FRACTION_BITS[dtype]).bits(dtype)
