"""Trigonometric functions."""

from __future__ import annotations

import math

from aclops.codegen.math.coefficients import COARSE_SINE, COSINE, SINC, SINE, TANGENT
from aclops.codegen.math.floats import flip_sign, long_polynomial, nearest_multiple, rarely
from aclops.codegen.math.libm import each_lane
from aclops.codegen.math.quadrants import less_half_turns, reduced
from aclops.codegen.math.rounding import rint
from aclops.codegen.value import Value
from aclops.codegen.vector import muladd, polynomial, where

# Beyond this, the remainder of a half turn may lie outside its polynomial's range.
_COARSE_RANGE = 2.0**16


def _sine_in(quadrant: Value, r: Value) -> Value:
    z = r * r
    sine = muladd(polynomial(z, SINE[r.dtype]), z * r, r)
    cosine = polynomial(z, (1.0, -0.5, *COSINE[r.dtype]))
    return flip_sign(where(quadrant & 1 != 0, cosine, sine), quadrant << r.dtype.bits - 2)


def sin(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("csin", x)
    return flip_sign(_sine_in(*reduced(abs(x))), x)


def cos(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("ccos", x)
    quadrant, r = reduced(abs(x))
    return _sine_in(quadrant + 1, r)


def _coarse_sine(half_turns: Value, r: Value) -> Value:
    z = r * r
    return flip_sign(muladd(polynomial(z, COARSE_SINE[r.dtype]), z * r, r), half_turns << 31)


def coarse_sin(x: Value) -> Value:
    """`sin` of a 16-bit float, to 19 bits: one polynomial spans half a turn."""
    n, bits = nearest_multiple(abs(x), 1 / math.pi)
    sine = flip_sign(_coarse_sine(bits, less_half_turns(abs(x), n)), x)
    return rarely(sine, abs(x) > _COARSE_RANGE, lambda: sin(x))


def coarse_cos(x: Value) -> Value:
    """Like `coarse_sin`."""
    n, bits = nearest_multiple(abs(x) + math.pi / 2, 1 / math.pi)
    cosine = _coarse_sine(bits, less_half_turns(abs(x), n - 0.5))
    return rarely(cosine, abs(x) > _COARSE_RANGE, lambda: cos(x))


def sincos(x: Value) -> tuple[Value, Value]:
    """The sine and the cosine of a real `x`, for little more than the cost of one."""
    quadrant, r = reduced(abs(x))
    return flip_sign(_sine_in(quadrant, r), x), _sine_in(quadrant + 1, r)


def tan(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("ctan", x)
    quadrant, r = reduced(abs(x))
    z = r * r
    tangent = muladd(long_polynomial(z, TANGENT[x.dtype]), z * r, r)
    return flip_sign(where(quadrant & 1 != 0, -1 / tangent, tangent), x)


def sinc(x: Value) -> Value:
    """sin(pi x) / (pi x). The remainder of a real `x` is exact, so the zeros are too."""
    if x.dtype.is_complex:
        return where(x == 0, 1, sin(x * math.pi) / (x * math.pi))
    n = rint(x)
    r = x - n
    half = n * 0.5
    ratio = where(n == 0, 1, where(rint(half) == half, r, -r) / x)
    return muladd(polynomial(r * r, SINC[x.dtype]) * (r * r), ratio, ratio)
