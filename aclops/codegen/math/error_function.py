"""The error function and its kin, for real arguments."""

from __future__ import annotations

import math

from aclops.codegen.math.coefficients import ERF, ERF_TAIL, ERFC, ERFINV, ERFINV_TAIL, NORMAL_TAIL
from aclops.codegen.math.exponential import exp, exp2_moderate, expm1_reduced, reduced
from aclops.codegen.math.floats import long_polynomial, rarely, scaled
from aclops.codegen.math.logarithm import log
from aclops.codegen.value import Value
from aclops.codegen.vector import copysign, fma, greater, lesser, muladd, polynomial, sqrt, where
from aclops.core.dtypes import FLOAT32, FLOAT64

_ERF_IS_ONE = {FLOAT32: 4.0, FLOAT64: 6.0}
_ERFC_IS_ZERO = {FLOAT32: 10.25, FLOAT64: 27.5}
# Here the float32 fit of log2 of the normal tail is near -127, which `exp2_moderate` takes to 0.
_TAIL_IS_ZERO = 13.0


def erf(x: Value) -> Value:
    size = lesser(_ERF_IS_ONE[x.dtype], abs(x))
    near = muladd(long_polynomial(size * size, ERF[x.dtype]), size, size)
    far = 1 - exp2_moderate(long_polynomial(size - 1, ERF_TAIL[x.dtype]))
    return copysign(where(size > 1, far, near), x)


def erfc(x: Value) -> Value:
    """exp(-x^2) (1 + p) / (1 + 2x), with a small polynomial p."""
    size = lesser(_ERFC_IS_ZERO[x.dtype], abs(x))
    square = size * size
    n, _, r = reduced(-square, fma(-size, size, square))
    q = muladd(size / (size + 3), 2, -1)
    p, g = long_polynomial(q, ERFC[x.dtype]), expm1_reduced(r)
    excess = muladd(p, g, g) + p
    # A step of Newton's method takes out the rounding of both 1 + excess and 1 + 2x.
    inverse = 1 / muladd(size, 2, 1)
    quotient = muladd(excess, inverse, inverse)
    residual = fma(quotient, -2 * size, 1) + (excess - quotient)
    tail = scaled(muladd(residual, inverse, quotient), n)
    return where(x < 0, 2 - tail, tail)


def erfinv(x: Value) -> Value:
    w = -log(fma(-x, x, 1))

    def near_one() -> Value:
        root = sqrt(w)
        return root + long_polynomial(1 / root - 5 / 16, ERFINV_TAIL[x.dtype])

    return x * rarely(long_polynomial(w - 3, ERFINV[x.dtype]), w > 6, near_one)


def normal_cdf(x: Value) -> Value:
    """The standard normal distribution function.

    In float32 it is built for speed: the error is about 1e-7, and in the lower tail also at most
    0.2% of the value, until that is subnormal and becomes 0.
    """
    if x.dtype is FLOAT64:
        return 0.5 * erfc(x * -math.sqrt(0.5))
    tail = exp2_moderate(polynomial(lesser(_TAIL_IS_ZERO, abs(x)), NORMAL_TAIL[FLOAT32]))
    return where(x < 0, tail, 1 - tail)


def normal_density(x: Value) -> Value:
    """The derivative of `normal_cdf`."""
    if x.dtype is FLOAT64:
        return exp(-0.5 * x * x) * (1 / math.sqrt(math.tau))
    power = muladd(x * x, -0.5 / math.log(2), -0.5 * math.log2(math.tau))
    return exp2_moderate(greater(-127, power))
