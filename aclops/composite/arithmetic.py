"""Element-wise functions."""

from __future__ import annotations

import math

from aclops.composite import create
from aclops.composite.declare import Operand, Tensor, computes, floating, is_inexact, moves
from aclops.core.tracing import F, is_traced
from aclops.ops.checks import require


@moves
def square(input: Tensor) -> Tensor:
    """The second power."""
    x = F.cast(input, "int64") if input.dtype == bool else input
    return x * x


@moves
def positive(input: Tensor) -> Tensor:
    """A copy of a tensor of numbers."""
    require(input.dtype != bool, "input has dtype bool, but must have numbers")
    return F.cast(input, input.dtype)


@moves
def isnan(input: Tensor) -> Tensor:
    """Whether each is NaN."""
    return input != input


@moves
def isinf(input: Tensor) -> Tensor:
    """Whether each is infinite, or has an infinite part."""
    if input.dtype.kind == "c":
        return isinf(F.real(input)) | isinf(F.imag(input))
    return F.isposinf(input) | F.isneginf(input)


@moves
def isreal(input: Tensor) -> Tensor:
    """Whether each has no imaginary part."""
    return F.imag(input) == 0 if input.dtype.kind == "c" else F.ones_like(F.cast(input, "bool"))


@computes
def sgn(input: Tensor) -> Tensor:
    """The sign, which for a complex number has its angle."""
    if input.dtype.kind != "c":
        return F.sign(input)
    return F.where(input == 0, input, input / F.abs(input))


@computes
def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return input * (math.pi / 180)


@computes
def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return input * (180 / math.pi)


@computes
def i0(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind and of order 0."""
    x = floating(input)
    root = F.exp(F.abs(x) / 2)  # the whole exponential would overflow before the result does
    return F.i0e(x) * root * root


@moves
def copysign(input: Tensor, other: Operand) -> Tensor:
    """The size of one with the sign of the other."""
    other = other if is_traced(other) else create.full((), other)
    size = F.abs(floating(input + F.zeros_like(other) if other.ndim else input))
    return F.where(F.signbit(other), -size, size)


@moves
def float_power(input: Tensor, exponent: Operand) -> Tensor:
    """A power, in double precision."""
    return F.pow(F.cast(input, "complex128" if input.dtype.kind == "c" else "float64"), exponent)


@moves
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """The greater one, or that which is not NaN."""
    return F.where((input >= other) | isnan(other), input, other)


@moves
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """The lesser one, or that which is not NaN."""
    return F.where((input <= other) | isnan(other), input, other)


@moves
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """0 below 0, 1 above it, and `values` at it."""
    return F.where(input == 0, values, F.cast(input > 0, input.dtype))


@computes
def hypot(input: Tensor, other: Tensor) -> Tensor:
    """The root of the sum of two squares, which do not overflow."""
    a, b = F.abs(floating(input)), F.abs(floating(other))
    large, small = F.maximum(a, b), F.minimum(a, b)
    ratio = small / F.where(large == 0, 1, large)
    return F.where(isinf(a) | isinf(b), math.inf, large * F.sqrt(1 + ratio * ratio))


@computes
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """`input` times 2 to the power of `other`."""
    x = floating(input)
    power = other if is_inexact(other) else F.cast(other, x._view.dtype.real.name)
    half = F.floor(power / 2)  # a power beyond the dtype's range may have a result within it
    return x * F.exp2(half) * F.exp2(power - half)


@moves
def lcm(input: Tensor, other: Tensor) -> Tensor:
    """The least common multiple of integers."""
    divisor = F.gcd(input, other)
    return F.abs(input // F.where(divisor == 0, 1, divisor) * other)
