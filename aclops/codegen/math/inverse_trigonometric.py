"""Inverse trigonometric functions."""

from __future__ import annotations

import math

from aclops.codegen.math.coefficients import ARCSINE, ARCTANGENT
from aclops.codegen.math.floats import long_polynomial, signbit
from aclops.codegen.math.libm import each_lane
from aclops.codegen.value import Operand, Value, unify
from aclops.codegen.vector import copysign, muladd, sqrt, where


def _arcsine(size: Value) -> tuple[Value, Value]:
    """Whether `size` is over 1/2; and then half of its arccosine, else its arcsine."""
    far = size > 0.5
    z = where(far, muladd(size, -0.5, 0.5), size * size)
    r = where(far, sqrt(z), size)
    return far, muladd(long_polynomial(z, ARCSINE[z.dtype]), z * r, r)


def asin(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("casin", x)
    far, angle = _arcsine(abs(x))
    return copysign(where(far, muladd(angle, -2, math.pi / 2), angle), x)


def acos(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("cacos", x)
    far, angle = _arcsine(abs(x))
    outer = where(x < 0, muladd(angle, -2, math.pi), angle + angle)
    return where(far, outer, math.pi / 2 - copysign(angle, x))


def _arctangent(ratio: Value, inverted: Value) -> Value:
    """The arctangent of a ratio from 0 to 1, or of its inverse."""
    z = ratio * ratio
    angle = muladd(long_polynomial(z, ARCTANGENT[z.dtype]), z * ratio, ratio)
    return where(inverted, math.pi / 2 - angle, angle)


def atan(x: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("catan", x)
    size = abs(x)
    return copysign(_arctangent(where(size > 1, 1 / size, size), size > 1), x)


def atan2(y: Operand, x: Operand) -> Value:
    """The angle of the point (x, y), with the special cases of C."""
    y, x = unify(y, x)
    rise, run = abs(y), abs(x)
    steep = rise > run
    ratio = where(steep, run, rise) / where(steep, rise, run)
    ratio = where(rise == run, (rise > 0).to(x.dtype), ratio)  # for two zeros or infinities
    angle = _arctangent(ratio, steep)
    return copysign(where(signbit(x), math.pi - angle, angle), y)
