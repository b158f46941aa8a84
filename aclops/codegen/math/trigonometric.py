"""Trigonometric functions."""

from __future__ import annotations

import math

from aclops.codegen.control import Var, when
from aclops.codegen.math.coefficients import COSINE, SINC, SINE, TANGENT
from aclops.codegen.math.floats import flip_sign, long_polynomial, nearest_multiple, rarely
from aclops.codegen.math.libm import each_lane
from aclops.codegen.math.rounding import rint
from aclops.codegen.value import Value
from aclops.codegen.vector import any_lane, fma, mad, polynomial, where
from aclops.core.dtypes import FLOAT32, FLOAT64, INT32

_HALF_PI = {
    FLOAT32: (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
    FLOAT64: (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
}
# Beyond this, the rounding of x * 2/pi leaves the remainder outside the polynomials' range.
_REDUCIBLE = {FLOAT32: 2.0**18, FLOAT64: 2.0**40}
# The first 224 bits of 2/pi, and pieces of it whose product with a float32 is an exact float64.
_TWO_OVER_PI = 0xA2F9836E_4E441529_FC2757D1_F534DDC0_DB629599_3C439041_FE5163AB
_PIECES = [(_TWO_OVER_PI >> 224 - end) % 2**28 * 2.0**-end for end in range(28, 197, 28)]


def _reduced_large(x: Value) -> tuple[Value, Value]:
    """As `_reduced`, for any float32. Whole turns drop out of each exact partial product."""
    wide = x.to(FLOAT64)
    quadrant = fraction = wide * 0
    for piece in _PIECES:
        turns = wide * (piece / 4)
        fraction = mad(turns - rint(turns), 4, fraction)
        whole = rint(fraction)
        quadrant, fraction = quadrant + whole, fraction - whole
    return quadrant.to(INT32), (fraction * (math.pi / 2)).to(FLOAT32)


def _reduced(x: Value) -> tuple[Value, Value]:
    """For x = n pi/2 + r, not below zero: the low bits of n, and r. See also `_finished`."""
    n, bits = nearest_multiple(x, 2 / math.pi)
    r = x
    for part in _HALF_PI[x.dtype]:
        r = fma(n, -part, r)
    if x.dtype is FLOAT64:
        return bits, r
    large, results = x > _REDUCIBLE[FLOAT32], (Var(bits), Var(r))
    with when(any_lane(large), rare=True):
        for result, exact in zip(results, _reduced_large(x), strict=True):
            result.value = where(large, exact, result.value)
    return results[0].value, results[1].value


def _finished(result: Value, name: str, x: Value) -> Value:
    """A float64 that is too large for `_reduced` goes to the C library."""
    if x.dtype is FLOAT32:
        return result
    return rarely(result, abs(x) > _REDUCIBLE[FLOAT64], lambda: each_lane(name, x))


def _sine_in(quadrant: Value, r: Value) -> Value:
    z = r * r
    sine = mad(polynomial(z, SINE[r.dtype]), z * r, r)
    cosine = polynomial(z, (1.0, -0.5, *COSINE[r.dtype]))
    return flip_sign(where(quadrant & 1 != 0, cosine, sine), quadrant << r.dtype.bits - 2)


def sin(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("csin", x)
    return _finished(flip_sign(_sine_in(*_reduced(abs(x))), x), "sin", x)


def cos(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("ccos", x)
    quadrant, r = _reduced(abs(x))
    return _finished(_sine_in(quadrant + 1, r), "cos", x)


def sincos(x: Value) -> tuple[Value, Value]:
    """The sine and the cosine of a real `x`, for little more than the cost of one."""
    quadrant, r = _reduced(abs(x))
    sine, cosine = flip_sign(_sine_in(quadrant, r), x), _sine_in(quadrant + 1, r)
    return _finished(sine, "sin", x), _finished(cosine, "cos", x)


def tan(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("ctan", x)
    quadrant, r = _reduced(abs(x))
    z = r * r
    tangent = mad(long_polynomial(z, TANGENT[x.dtype]), z * r, r)
    return _finished(flip_sign(where(quadrant & 1 != 0, -1 / tangent, tangent), x), "tan", x)


def sinc(x: Value) -> Value:
    """sin(pi x) / (pi x). The remainder of a real `x` is exact, so the zeros are too."""
    if x.dtype.is_complex:
        return where(x == 0, 1, sin(x * math.pi) / (x * math.pi))
    n = rint(x)
    r = x - n
    half = n * 0.5
    ratio = where(n == 0, 1, where(rint(half) == half, r, -r) / x)
    return mad(polynomial(r * r, SINC[x.dtype]) * (r * r), ratio, ratio)
