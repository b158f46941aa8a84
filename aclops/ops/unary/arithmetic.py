"""Signs, reciprocals, rounding and the replacement of special values."""

from __future__ import annotations

import builtins
import math

from aclops.codegen.math import floats, rounding
from aclops.codegen.math.inverse_trigonometric import atan2
from aclops.codegen.value import Complex, Value, constant
from aclops.codegen.vector import isnan, where
from aclops.core.dtypes import (
    BOOL,
    FLOATS,
    INTEGRAL,
    NUMBERS,
    ORDERED,
    REALS,
    STANDARD,
    WIDE_UNSIGNED,
    DType,
)
from aclops.core.literals import literal
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.promotion import inexact
from aclops.core.view import View
from aclops.kernels.elementwise.copy import as_bits
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Expression
from aclops.ops.checks import check_dtype
from aclops.ops.declare import Real, operator
from aclops.ops.gradients import F, gradient, wide_gradient
from aclops.ops.pointwise import floating, pointwise, with_half_form


def _signed(expression: Expression, on_bits: Expression, input: View, result: DType) -> Node:
    """A change of sign, for which the 16-bit floats need no conversion."""

    def lower_bits(plan: Plan, out: View) -> None:
        target, source = as_bits(out, input)
        map_elements(plan, on_bits, [target], [source], name="sign bit")

    return with_half_form(pointwise(expression, input, result=result), input.dtype, lower_bits)


@operator("Abs(self, out)", dtypes=NUMBERS)
def abs(input: View) -> Node:
    """The absolute value, which is real for a complex input."""
    return _signed(builtins.abs, lambda bits: bits & 0x7FFF, input, input.dtype.real)


@operator("Neg(self, out)", dtypes=NUMBERS, python_dtypes=WIDE_UNSIGNED, inplace=True)
def neg(input: View) -> Node:
    """The negative."""
    return _signed(lambda x: -x, lambda bits: bits ^ 0x8000, input, input.dtype)


@operator("BitwiseNot(self, out)", dtypes=INTEGRAL, python_dtypes=WIDE_UNSIGNED)
def bitwise_not(input: View) -> Node:
    """Every bit inverted."""
    return pointwise(lambda x: ~x, input)


@operator("Reciprocal(self, out)", dtypes=STANDARD, python_dtypes=WIDE_UNSIGNED, inplace=True)
def reciprocal(input: View) -> Node:
    """`1 / input`."""
    return floating(lambda x: 1 / x, input, work=10)


def _sign(x: Value) -> Value:
    if x.dtype.is_complex:
        return where(x == 0, 0, x / builtins.abs(x))
    positive = (x > 0).to(x.dtype)
    return positive if x.dtype.kind in "bu" else where(x < 0, -1, positive)


@operator("Sign(self, out)", dtypes=STANDARD)
def sign(input: View) -> Node:
    """-1, 0 or 1, and 0 for NaN. A complex input gives `input / abs(input)`, like `torch.sgn`."""
    return pointwise(_sign, input)


@operator("Signbit(self, out)", dtypes=ORDERED)
def signbit(input: View) -> Node:
    """Whether the sign bit is set, as it is in -0.0."""
    return pointwise(lambda x: floats.signbit(x) if x.dtype.is_float else x < 0, input, result=BOOL)


def _angle(x: Value) -> Value:
    if isinstance(x, Complex):
        return atan2(x.imag, x.real)
    return where(isnan(x), x, where(x < 0, math.pi, constant(0, x.dtype)))


@operator("AngleV2(self, out)", dtypes=STANDARD)
def angle(input: View) -> Node:
    """The argument of a complex number. It is pi for a negative real number, else 0."""
    dtype = inexact(input.dtype)
    return pointwise(_angle, input, dtype=dtype, result=dtype.real, work=1 + 30 * dtype.is_complex)


@operator("Floor(self, out)", dtypes=REALS, inplace=True)
def floor(input: View) -> Node:
    """Rounds down."""
    return pointwise(rounding.floor, input)


@operator("Ceil(self, out)", dtypes=REALS, inplace=True)
def ceil(input: View) -> Node:
    """Rounds up."""
    return pointwise(rounding.ceil, input)


@operator("Trunc(self, out)", dtypes=REALS)
def trunc(input: View) -> Node:
    """Rounds towards zero."""
    return pointwise(rounding.trunc, input)


@operator("Frac(self, out)", dtypes=FLOATS, inplace=True)
def frac(input: View) -> Node:
    """`input - trunc(input)`."""
    return pointwise(lambda x: x - rounding.trunc(x), input)


@operator(
    "Round(self, out)",
    "RoundDecimals(self, decimals, out)",
    dtypes=REALS,
    inplace=["RoundDecimals"],
)
def round(input: View, *, decimals: int = 0) -> Node:
    """Rounds to the nearest, and ties to even. Integers take only `decimals=0`."""
    if not decimals:
        return pointwise(rounding.rint, input)
    check_dtype(input.name, input.dtype, FLOATS)
    places = builtins.abs(decimals)
    scale = literal(10.0**places if places <= 308 else math.inf)
    if decimals > 0:
        return pointwise(lambda x, k: rounding.rint(x * k) / k, input, scale, work=10)
    return pointwise(lambda x, k: rounding.rint(x / k) * k, input, scale, work=10)


def _nan_to_num(x: Value, *replacements: Value) -> Value:
    if isinstance(x, Complex):
        reals = [value.to(x.dtype.real) for value in replacements]
        return Complex(_nan_to_num(x.real, *reals), _nan_to_num(x.imag, *reals))
    nan, posinf, neginf = replacements
    return where(isnan(x), nan, where(x == math.inf, posinf, where(x == -math.inf, neginf, x)))


@operator(
    "NanToNum(self, float nan, float posinf, float neginf, out)", dtypes=STANDARD, inplace=True
)
def nan_to_num(
    input: View, nan: Real | None = 0.0, posinf: Real | None = None, neginf: Real | None = None
) -> Node:
    """Replaces NaN, and the infinities by default with the dtype's extremes."""
    if input.dtype in INTEGRAL:
        return pointwise(lambda x: x, input)
    low, high = input.dtype.limits
    given = nan or literal(0.0), posinf or literal(high), neginf or literal(low)
    return pointwise(_nan_to_num, input, *given, work=6)


gradient(abs, input=lambda g, input: g * F.sign(input))
gradient(neg, input=lambda g: -g)
wide_gradient(reciprocal, input=lambda g, out: -g * (out * out), unrounded=True)
gradient(frac, input=lambda g: g)
gradient(nan_to_num, input=lambda g, input: g * F.isfinite(input))
for _step in (sign, angle, floor, ceil, trunc, round):
    gradient(_step, input=lambda: None)
