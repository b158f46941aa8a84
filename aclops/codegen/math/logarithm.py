"""Logarithms."""

from __future__ import annotations

import math

import numpy as np

from aclops.codegen.math.coefficients import LOG1P, LOG_RATIO, LOG_TAIL
from aclops.codegen.math.floats import (
    LN2,
    decompose,
    long_polynomial,
    nearest_multiple,
    power_of_two,
)
from aclops.codegen.math.inverse_trigonometric import atan2
from aclops.codegen.math.libm import each_lane
from aclops.codegen.value import Complex, Value
from aclops.codegen.vector import copysign, fma, muladd, polynomial, where
from aclops.core.dtypes import FLOAT32, FLOAT64

# log10(2) as a sum of positive parts, so that an infinite exponent stays so.
_LOG10_2 = {
    FLOAT32: (0.301025390625, 4.605038981195214e-06),
    FLOAT64: (0.30102999566361177, 3.694239077158931e-13),
}


def _log1p_reduced(f: Value) -> Value:
    """log(1 + f), for f from -1/4 to 1/2. In float64 a division saves half the terms."""
    if f.dtype is FLOAT32:
        return muladd(long_polynomial(f, LOG1P[FLOAT32]), f * f, f)
    s = f / (2 + f)
    z = s * s
    return muladd(s, muladd(polynomial(z, LOG_RATIO[f.dtype]), z, -f), f)


def log(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("clog", x)
    m, e = decompose(x)
    return muladd(e, math.log(2), _log1p_reduced(m - 1))


def log2(x: Value) -> Value:
    if x.dtype.is_complex:
        return log(x) / math.log(2)
    m, e = decompose(x)
    return muladd(_log1p_reduced(m - 1), 1 / math.log(2), e)


def log10(x: Value) -> Value:
    if x.dtype.is_complex:
        return log(x) / math.log(10)
    m, e = decompose(x)
    first, second = _LOG10_2[x.dtype]
    return muladd(e, first, muladd(_log1p_reduced(m - 1), math.log10(math.e), e * second))


def log1p(x: Value) -> Value:
    if isinstance(x, Complex):
        a, b = x.real, x.imag
        near = Complex(0.5 * log1p(muladd(a, 2 + a, b * b)), atan2(b, 1 + a))
        return where(abs(a) + abs(b) < 0.5, near, log(Complex(1 + a, b)))
    m, e = decompose(1 + x)
    # Where the rounding of 1 + x matters, m - 1 comes from x itself.
    scale = power_of_two(nearest_multiple(e, -1)[1])
    f = where(abs(e) < 3, muladd(x, scale, scale - 1), m - 1)
    return copysign(muladd(e, math.log(2), _log1p_reduced(f)), x)


def log_precise(x: Value) -> tuple[Value, Value]:
    """log x as a sum, with about ten more bits than its dtype has."""
    m, e = decompose(x)
    f = m - 1
    # log m = u + u^3 k, for u = 2f / (2 + f). Each `_low` is the rounding error of its namesake.
    inverse = 2 / (2 + f)
    u = f * inverse
    u_low = fma(u, -0.5 * f, f - u) * inverse
    z = u * u
    cube = z * u
    cube_low = muladd(fma(u, u, -z), u, fma(z, u, -cube))
    tail = polynomial(z, LOG_TAIL[x.dtype])
    k = muladd(z, tail, 1 / 12)
    twelfth_low = 1 / 12 - float(np.float32(1 / 12)) if x.dtype is FLOAT32 else 2.0**-56 / 3
    k_low = muladd(z, tail, 1 / 12 - k) + twelfth_low
    log_m = muladd(cube, k, u)
    low = muladd(cube, k_low, muladd(cube_low, k, fma(cube, k, u - log_m)))
    low = muladd(u_low, polynomial(z, (1, 1 / 4, 1 / 16)), low)
    first, second = LN2[x.dtype]
    high = muladd(e, first, log_m)
    return high, muladd(e, second, muladd(e, first, -high) + log_m + low)
