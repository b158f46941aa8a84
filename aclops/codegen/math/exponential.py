"""Exponentials."""

from __future__ import annotations

import math

from aclops.codegen.math.coefficients import EXP, EXP2
from aclops.codegen.math.floats import (
    EXPONENT_BIAS,
    FRACTION_BITS,
    LN2,
    clamp,
    long_polynomial,
    nearest_multiple,
    power_of_two,
    scaled,
)
from aclops.codegen.math.libm import each_lane
from aclops.codegen.math.trigonometric import sin, sincos
from aclops.codegen.value import Complex, Value
from aclops.codegen.vector import copysign, greater, muladd, polynomial, where
from aclops.core.dtypes import COMPLEX128, FLOAT32, FLOAT64

# Well beyond where e^x is 0 or infinite, and within the reach of `scaled`.
SATURATED = {FLOAT32: 128.0, FLOAT64: 800.0}


def reduced(x: Value, low: Value | None = None, bias: int = 0) -> tuple[Value, Value, Value]:
    """For x + low = n ln 2 + r: n, the low bits of n + bias as an integer, and r."""
    n, bits = nearest_multiple(x, 1 / math.log(2), bias)
    first, second = LN2[x.dtype]
    r = muladd(n, -first, x)
    return n, bits, muladd(n, -second, r) if low is None else r + muladd(n, -second, low)


def expm1_reduced(r: Value) -> Value:
    """e^r - 1, for |r| up to ln(2) / 2."""
    return muladd(long_polynomial(r, EXP[r.dtype]), r * r, r)


def exp(x: Value, low: Value | None = None) -> Value:
    """e^x. `low` is a small correction to a real `x`."""
    if x.dtype.is_complex:
        return each_lane("cexp", x)
    n, _, r = reduced(clamp(x, -SATURATED[x.dtype], SATURATED[x.dtype]), low)
    return scaled(polynomial(r, (1.0, 1.0, *EXP[x.dtype])), n)


def exp_negative(x: Value) -> Value:
    """The same as `exp` for a real `x` that is not above 0, in fewer instructions."""
    bias = EXPONENT_BIAS[x.dtype]
    excess = bias // 2 + 2  # keeps the power normal, so that only the last product rounds
    _, bits, r = reduced(greater(-SATURATED[x.dtype], x), bias=bias + excess)
    power = (bits << FRACTION_BITS[x.dtype]).bits(x.dtype)
    return polynomial(r, (1.0, 1.0, *EXP[x.dtype])) * power * 2.0**-excess


def exp2_moderate(x: Value) -> Value:
    """2^x, if it is normal. It is 0 if `x` rounds to one below the least normal exponent."""
    n, bits = nearest_multiple(x, 1)
    return polynomial(x - n, (1.0, *EXP2[x.dtype])) * power_of_two(bits)


def exp2(x: Value) -> Value:
    if x.dtype.is_complex:
        return exp(x.to(COMPLEX128) * math.log(2)).to(x.dtype)
    limit = 1.5 * SATURATED[x.dtype]
    x = clamp(x, -limit, limit)
    n, _ = nearest_multiple(x, 1)
    return scaled(polynomial(x - n, (1.0, *EXP2[x.dtype])), n)


def expm1_moderate(x: Value) -> Value:
    """e^x - 1, for |x| up to 80. A zero loses its sign."""
    _, bits, r = reduced(x)
    scale = power_of_two(bits)
    return muladd(expm1_reduced(r), scale, scale - 1)


def expm1(x: Value) -> Value:
    if isinstance(x, Complex):
        (sine, cosine), half = sincos(x.imag), sin(x.imag * 0.5)
        return Complex(expm1(x.real) * cosine - 2 * half * half, exp(x.real) * sine)
    n, _, r = reduced(clamp(x, -40, SATURATED[x.dtype]))
    return copysign(scaled(expm1_reduced(r) + (1 - scaled(1, -n)), n), x)


def sigmoid(x: Value) -> Value:
    if x.dtype.is_complex:
        return 1 / (1 + exp(-x))
    small = exp_negative(-abs(x))  # never overflows, so the lower tail keeps its subnormals
    return where(x < 0, small, 1) / (1 + small)
