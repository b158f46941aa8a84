"""Hyperbolic functions. The coefficients come from tools/minimax.py."""

from __future__ import annotations

import math

from aclops.codegen.math.floats import nearest_multiple, power_of_two
from aclops.codegen.math.libm import each_lane
from aclops.codegen.value import Value
from aclops.codegen.vector import fma, lesser, mad, polynomial
from aclops.core.dtypes import FLOAT32, FLOAT64

LN2 = {
    FLOAT32: (0.6931471824645996, -1.9046542121259336e-09),
    FLOAT64: (0.6931471805599453, 2.3190468138462996e-17),
}
_OVERFLOWS = {FLOAT32: 90.0, FLOAT64: 711.0}
# (cosh r - 1) / r^2 and (sinh r - r) / r^3 in r^2, for |r| up to ln(2) / 2.
_COSH = {
    FLOAT32: (0.5, 0.04166646, 0.0013935426),
    FLOAT64: (
        0.5, 0.041666666666666685, 0.0013888888888873283, 2.4801587349202164e-05,
        2.755725182081566e-07, 2.092176883568662e-09,
    ),
}  # fmt: skip
_SINH = {
    FLOAT32: (0.16666667, 0.008333175, 0.00019974087),
    FLOAT64: (
        0.16666666666666677, 0.008333333333321376, 0.00019841269886867197,
        2.755724337641325e-06, 2.5109355060232676e-08,
    ),
}  # fmt: skip


def _reduced(x: Value) -> tuple[Value, Value, Value, Value]:
    """For |x| = n ln 2 + r: cosh r - 1, sinh r, 4^-n and 2^(n-4).

    The small scale keeps the exponent in range for as long as the result is finite.
    """
    r = lesser(_OVERFLOWS[x.dtype], abs(x))
    n, bits = nearest_multiple(r, 1 / math.log(2))
    for part in LN2[x.dtype]:
        r = fma(n, -part, r)
    z = r * r
    even = z * polynomial(z, _COSH[x.dtype])
    odd = mad(polynomial(z, _SINH[x.dtype]), z * r, r)
    return even, odd, power_of_two(-2 * lesser(bits & 0xFFF, 32)), power_of_two(bits - 4)


def cosh(x: Value) -> Value:
    """2^(n-1) ((1 + 4^-n) cosh r + (1 - 4^-n) sinh r), which needs no division."""
    if x.dtype.is_complex:
        return each_lane("ccosh", x)
    even, odd, tail, scale = _reduced(x)
    return (1 + mad(1 - tail, odd, mad(1 + tail, even, tail))) * scale * 8
