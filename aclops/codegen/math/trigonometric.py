"""Trigonometric functions. The coefficients come from tools/minimax.py."""

from __future__ import annotations

import math

from aclops.codegen.math.floats import nearest_multiple
from aclops.codegen.math.libm import each_lane, patched
from aclops.codegen.value import Value
from aclops.codegen.vector import fma, mad, polynomial, where
from aclops.core.dtypes import FLOAT32, FLOAT64

_HALF_PI = {
    FLOAT32: (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
    FLOAT64: (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
}
# Beyond this, the rounding of x * 2/pi leaves the remainder outside the polynomials' range.
_REDUCIBLE = {FLOAT32: 2.0**18, FLOAT64: 2.0**40}
# (sin r - r) / r^3 and (cos r - 1 + r^2/2) / r^4 in r^2, for |r| up to 0.82.
_SINE = {
    FLOAT32: (-0.16666651, 0.008331925, -0.00019484147),
    FLOAT64: (
        -0.16666666666666607, 0.008333333333316243, -0.000198412698248755,
        2.755731199352742e-06, -2.505049514225441e-08, 1.58817597146863e-10,
    ),
}  # fmt: skip
_COSINE = {
    FLOAT32: (0.041666638, -0.0013886959, 2.439365e-05),
    FLOAT64: (
        0.04166666666666654, -0.0013888888888863972, 2.4801587283294144e-05,
        -2.755731260820468e-07, 2.087549204048888e-09, -1.1347973142103722e-11,
    ),
}  # fmt: skip


def _reduced(x: Value) -> tuple[Value, Value, Value]:
    """For x = n pi/2 + r: the low bits of n, sin r and cos r."""
    n, quadrant = nearest_multiple(x, 2 / math.pi)
    r = x
    for part in _HALF_PI[x.dtype]:
        r = fma(n, -part, r)
    z = r * r
    sine = mad(polynomial(z, _SINE[x.dtype]), z * r, r)
    return quadrant, sine, polynomial(z, (1.0, -0.5, *_COSINE[x.dtype]))


def _sine_in(quadrant: Value, sine: Value, cosine: Value) -> Value:
    sign = quadrant >> 1 << sine.dtype.bits - 1
    return (where(quadrant & 1 != 0, cosine, sine).bits("i") ^ sign).bits("f")


def cos(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("ccos", x)
    quadrant, sine, cosine = _reduced(x)
    return patched(_sine_in(quadrant + 1, sine, cosine), abs(x) > _REDUCIBLE[x.dtype], "cos", x)
