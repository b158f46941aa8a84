"""Powers and roots."""

from __future__ import annotations

import math

from aclops.codegen.math.exponential import SATURATED, exp
from aclops.codegen.math.floats import EXPONENT_BIAS
from aclops.codegen.math.libm import each_lane
from aclops.codegen.math.logarithm import log_precise
from aclops.codegen.math.rounding import trunc
from aclops.codegen.value import Operand, Value, unify
from aclops.codegen.vector import copysign, fma, greater, mad, sqrt, where


def pow(x: Operand, y: Operand) -> Value:
    """x^y of floats or complex numbers, with the special cases of C."""
    x, y = unify(x, y)
    if x.dtype.is_complex:
        return each_lane("cpow", x, y)
    high, low = log_precise(abs(x))
    product = y * high
    low = where(abs(product) < SATURATED[x.dtype], mad(y, low, fma(y, high, -product)), 0)
    size = where((y == 0) | (abs(x) == 1), 1, exp(product, low))
    whole = trunc(y) == y
    odd = whole & (trunc(y * 0.5) * 2 != y)
    signed = where(odd, copysign(size, x), size)
    return where((x < 0) & (x > -math.inf) & ~whole, math.nan, signed)


def hypot(x: Operand, y: Operand) -> Value:
    """The length of (x, y), without overflow or underflow on the way."""
    a, b = (abs(side) for side in unify(x, y))
    longest, bias = greater(a, b), EXPONENT_BIAS[a.dtype]
    edge, factor = 2.0 ** (bias // 3), 2.0 ** (3 * bias // 4)
    one = unify(1, a)[0]
    scale = where(longest > edge, 1 / factor, where(longest < 1 / edge, factor, one))
    undo = where(longest > edge, factor, where(longest < 1 / edge, 1 / factor, one))
    p, q = a * scale, b * scale
    return where((a == math.inf) | (b == math.inf), math.inf, sqrt(mad(p, p, q * q)) * undo)
