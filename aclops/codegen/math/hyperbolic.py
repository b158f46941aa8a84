"""Hyperbolic functions and their inverses."""

from __future__ import annotations

import math

from aclops.codegen.math.coefficients import COSH, SINH
from aclops.codegen.math.exponential import SATURATED, expm1_moderate, reduced
from aclops.codegen.math.floats import power_of_two, scaled
from aclops.codegen.math.libm import each_lane
from aclops.codegen.math.logarithm import log1p
from aclops.codegen.value import Value
from aclops.codegen.vector import copysign, lesser, muladd, polynomial, sqrt, where

# From here on, asinh x and acosh x round to log 2x. A float32 can still be squared.
_LARGE = 2.0**60


def _parts(x: Value) -> tuple[Value, Value, Value, Value]:
    """For |x| = n ln 2 + r: cosh r - 1, sinh r, 4^-n and n."""
    n, bits, r = reduced(lesser(SATURATED[x.dtype], abs(x)))
    z = r * r
    even = z * polynomial(z, COSH[x.dtype])
    odd = muladd(polynomial(z, SINH[x.dtype]), z * r, r)
    return even, odd, power_of_two(-2 * lesser(bits & 0xFFF, 32)), n


def cosh(x: Value) -> Value:
    """2^(n-1) ((1 + 4^-n) cosh r + (1 - 4^-n) sinh r), which needs no division."""
    if x.dtype.is_complex:
        return each_lane("ccosh", x)
    even, odd, tail, n = _parts(x)
    return scaled(1 + muladd(1 - tail, odd, muladd(1 + tail, even, tail)), n - 1)


def sinh(x: Value) -> Value:
    """2^(n-1) ((1 - 4^-n) cosh r + (1 + 4^-n) sinh r)."""
    if x.dtype.is_complex:
        return each_lane("csinh", x)
    even, odd, tail, n = _parts(x)
    return copysign(scaled(1 - tail + muladd(1 + tail, odd, (1 - tail) * even), n - 1), x)


def tanh(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("ctanh", x)
    grown = expm1_moderate(2 * lesser(20, abs(x)))
    return copysign(grown / (grown + 2), x)


def _log1p_or_large(usual: Value, x: Value) -> Value:
    result = log1p(where(x > _LARGE, x, usual))
    return where(x > _LARGE, result + math.log(2), result)


def asinh(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("casinh", x)
    size = abs(x)
    excess = muladd(size, size / (1 + sqrt(muladd(size, size, 1))), size)
    return copysign(_log1p_or_large(excess, size), x)


def acosh(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("cacosh", x)
    t = where(x < 1, math.nan, x - 1)
    return _log1p_or_large(t + sqrt(muladd(t, t, t + t)), x)


def atanh(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("catanh", x)
    size = abs(x)
    return copysign(0.5 * log1p((size + size) / (1 - size)), x)
