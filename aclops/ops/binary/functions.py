"""Powers, logarithms and angles."""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen.choice import choose
from aclops.codegen.control import Var, repeat_while
from aclops.codegen.math import inverse_trigonometric, power
from aclops.codegen.math.exponential import exp, exp2
from aclops.codegen.math.logarithm import log, log1p
from aclops.codegen.math.trigonometric import sincos
from aclops.codegen.value import Complex, Value, constant
from aclops.codegen.vector import any_lane, greater, isnan, muladd, sqrt, where
from aclops.core.dtypes import (
    BOOL,
    EVERY,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    HALVES,
    INEXACT,
    NUMBERS,
    ORDERED,
    STANDARD,
    WIDE_UNSIGNED,
    sized,
)
from aclops.core.node import Check, Node
from aclops.core.promotion import inexact
from aclops.core.view import View
from aclops.kernels.iter.expression import Expression
from aclops.ops.checks import same_dtype
from aclops.ops.declare import Operand, operator
from aclops.ops.gradients import F, alike, is_constant, wide_gradient
from aclops.ops.pointwise import common_type, fitting, floating, pointwise


def _one(x: Value) -> Value:
    return constant(1, x.dtype, x.lanes)


# Exponents that have a cheaper formula, the commonest first.
_PRODUCTS = ((2, lambda x: x * x), (3, lambda x: x * x * x), (1, lambda x: x), (0, _one))
_RECIPROCALS = ((-1, lambda x: 1 / x), (-2, lambda x: 1 / (x * x)))
_ROOTS = ((0.5, sqrt), (-0.5, lambda x: 1 / sqrt(x)))


def _integer_power(base: Value, exponent: Value) -> Value:
    """By squaring. A negative exponent gives 0, unless the base is 1 or -1."""
    result = Var(where((exponent < 0) & (abs(base) != 1), 0, _one(base)))
    square, bits = Var(base), Var(where(exponent < 0, exponent & 1, exponent))
    with repeat_while(lambda: any_lane(bits.value != 0)):
        result.value = where(bits.value & 1 != 0, result.value * square.value, result.value)
        square.value, bits.value = square.value * square.value, bits.value >> 1
    return result.value


def _pow(base: Value, exponent: Value) -> Value:
    if base.dtype is BOOL:
        return base | ~exponent
    return (_integer_power if base.dtype.is_integer else power.pow)(base, exponent)


def _is_natural(number: int) -> bool:
    return number >= 0


@operator(
    "PowTensorTensor(self, exponent, out)",
    "PowTensorScalar(self, exponent: Scalar, out)",
    "PowScalarTensor(self: Scalar, exponent, out)",
    dtypes=STANDARD,
    python_dtypes=WIDE_UNSIGNED,
    inplace=("PowTensorTensor", "PowTensorScalar"),
)
def pow(input: Operand, exponent: Operand) -> Node:
    """`input` to the power `exponent`. Integers refuse a negative scalar exponent."""
    dtype = common_type(EVERY if exponent.is_scalar else NUMBERS + WIDE_UNSIGNED, input, exponent)
    if exponent.shape or dtype is BOOL:
        return pointwise(_pow, input, exponent, precise=(), work=80)
    cases = [*_PRODUCTS, *(_RECIPROCALS if dtype in INEXACT else ())]
    # A root differs from the power at -0.0 and -inf. These are where PyTorch takes the root.
    if exponent.is_scalar and dtype.is_float and dtype is not FLOAT16:
        cases[1:1] = _ROOTS
    checks = fitting(dtype, exponent) if dtype.is_integer or dtype in HALVES else []
    if exponent.is_scalar and dtype.is_integer:
        message = f"{exponent.name} is {{0}}, but must not be negative for integers"
        checks.append(Check((exponent,), _is_natural, message))

    def pow(base: Value, exponent: Value) -> Value:
        return choose(exponent, cases, lambda x: _pow(x, exponent), base)

    return pointwise(pow, input, exponent, precise=(), work=15, checks=checks)


@operator("Atan2(self, other, out)", dtypes=ORDERED, python_dtypes=WIDE_UNSIGNED, inplace=True)
def atan2(input: View, other: View) -> Node:
    """The angle of the point with abscissa `other` and ordinate `input`."""
    return floating(inverse_trigonometric.atan2, input, other, work=50)


def _gap(a: Value, b: Value) -> Value:
    """How far the lesser lies below the greater. It is zero for equal infinities too."""
    return where(a == b, 0.0, -abs(a - b))


def _logaddexp(a: Value, b: Value) -> Value:
    if not (isinstance(a, Complex) and isinstance(b, Complex)):
        return greater(a, b) + log1p(exp(_gap(a, b)))
    high, low = where(a.real < b.real, b, a), where(a.real < b.real, a, b)
    assert isinstance(high, Complex) and isinstance(low, Complex)
    return high + log1p(exp(Complex(_gap(a.real, b.real), low.imag - high.imag)))


def _logaddexp2(a: Value, b: Value) -> Value:
    return muladd(log1p(exp2(_gap(a, b))), 1 / math.log(2), greater(a, b))


@operator("LogAddExp(self, other, out)", dtypes=STANDARD)
def logaddexp(input: View, other: View) -> Node:
    """`log(exp(input) + exp(other))`, without overflow."""
    return pointwise(_logaddexp, input, other, dtype=common_type(INEXACT, input, other), work=60)


@operator("LogAddExp2(self, other, out)", dtypes=ORDERED)
def logaddexp2(input: View, other: View) -> Node:
    """`log2(2 ** input + 2 ** other)`, without overflow."""
    return pointwise(_logaddexp2, input, other, dtype=common_type(FLOATS, input, other), work=60)


def _xlogy(x: Value, y: Value) -> Value:
    return where((x == 0) & ~isnan(y), 0.0, x * log(y))


@operator(
    "XLogYTensor(self, other, out)",
    "XLogYScalarOther(self, other: Scalar, out)",
    "XLogYScalarSelf(self: Scalar, other, out)",
    dtypes=ORDERED,
    python_dtypes=WIDE_UNSIGNED,
    inplace=("XLogYScalarOther",),
)
def xlogy(input: Operand, other: Operand) -> Node:
    """`input * log(other)`, but 0 where `input` is 0 and `other` is not NaN."""
    dtype = inexact(common_type(ORDERED, input, other))
    return pointwise(_xlogy, input, other, dtype=dtype, precise=(), work=30)


def _from_parts(expression: Expression, first: View, second: View, work: int) -> Node:
    same_dtype(first, second)
    return pointwise(expression, first, second, result=sized("c", 2 * first.dtype.size), work=work)


def _polar(modulus: Value, angle: Value) -> Value:
    sine, cosine = sincos(angle)
    return Complex(modulus * cosine, modulus * sine)


@operator("Complex(real, imag, out)", dtypes=(FLOAT32, FLOAT64))
def complex(real: View, imag: View) -> Node:
    """Complex numbers from their parts."""
    return _from_parts(lambda a, b: Complex(a, b), real, imag, 2)


@operator("Polar(abs, angle, out)", dtypes=(FLOAT32, FLOAT64))
def polar(abs: View, angle: View) -> Node:
    """Complex numbers from their moduli and angles."""
    return _from_parts(_polar, abs, angle, 35)


def _base_gradient(g: Any, input: Any, exponent: Any) -> Any:
    if is_constant(exponent):
        return g * (input ** (exponent - 1) * exponent) if exponent else None
    exponent = alike(exponent, g)
    is_flat = (exponent == 0) & ~F.isfinite(1 / input)  # where the product would be 0 * inf
    return g * (F.where(is_flat, 1, input) ** (exponent - 1) * exponent)


def _exponent_gradient(g: Any, out: Any, input: Any, exponent: Any) -> Any:
    base = alike(input, g)
    return g * (out * F.log(F.where((base == 0) & (exponent >= 0), 1, base)))


def _atan2_gradients(g: Any, input: Any, other: Any) -> dict[str, Any]:
    y, x = alike(input, g), alike(other, g)
    square = x * x + y * y
    share = F.where(square == 0, 0, g / square)
    return {"input": share * x, "other": -share * y}


wide_gradient(pow, input=_base_gradient, exponent=_exponent_gradient)
wide_gradient(atan2, _atan2_gradients)
wide_gradient(
    logaddexp,
    input=lambda g, input, other: g * F.sigmoid(input - other),
    other=lambda g, input, other: g * F.sigmoid(other - input),
)
wide_gradient(
    logaddexp2,
    input=lambda g, input, other: g * F.sigmoid((input - other) * math.log(2)),
    other=lambda g, input, other: g * F.sigmoid((other - input) * math.log(2)),
)
wide_gradient(
    xlogy,
    input=lambda g, input, other: F.where(
        (input == 0) & (alike(other, g) <= 0), 0, F.xlogy(g, other)
    ),
    other=lambda g, input, other: g * input / other,
)
