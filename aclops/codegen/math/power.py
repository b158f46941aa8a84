"""Powers and roots."""

from __future__ import annotations

import math

from aclops.codegen.math.exponential import SATURATED, exp
from aclops.codegen.math.libm import each_lane
from aclops.codegen.math.logarithm import log_precise
from aclops.codegen.math.rounding import trunc
from aclops.codegen.value import Operand, Value, unify
from aclops.codegen.vector import copysign, fma, muladd, sqrt, where


def pow(x: Operand, y: Operand) -> Value:
    """x^y of floats or complex numbers, with the special cases of C."""
    x, y = unify(x, y)
    if x.dtype.is_complex:
        return each_lane("cpow", x, y)
    high, low = log_precise(abs(x))
    product = y * high
    low = where(abs(product) < SATURATED[x.dtype], muladd(y, low, fma(y, high, -product)), 0)
    size = where((y == 0) | (abs(x) == 1), 1, exp(product, low))
    whole = trunc(y) == y
    odd = whole & (trunc(y * 0.5) * 2 != y)
    signed = where(odd, copysign(size, x), size)
    return where((x < 0) & (x > -math.inf) & ~whole, math.nan, signed)


def root(x: Value) -> Value:
    """The square root, of complex numbers too."""
    return each_lane("csqrt", x) if x.dtype.is_complex else sqrt(x)


def rsqrt(x: Value) -> Value:
    return 1 / root(x)
