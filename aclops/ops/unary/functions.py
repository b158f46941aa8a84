"""Roots, exponentials, and the trigonometric, hyperbolic and error functions."""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen.math import (
    error_function,
    exponential,
    hyperbolic,
    inverse_trigonometric,
    logarithm,
    power,
    trigonometric,
)
from aclops.core.dtypes import BFLOAT16, ORDERED, STANDARD, WIDE_UNSIGNED, without
from aclops.core.node import Node
from aclops.core.promotion import inexact
from aclops.core.view import View
from aclops.kernels.iter.expression import Expression
from aclops.ops.declare import operator
from aclops.ops.gradients import F, gradient, wide_gradient
from aclops.ops.pointwise import floating, with_half_form

_COSH_TYPES = without(STANDARD, BFLOAT16)


@operator("Sqrt(self, out)", dtypes=STANDARD, python_dtypes=WIDE_UNSIGNED, inplace=True)
def sqrt(input: View) -> Node:
    """The square root."""
    return floating(power.root, input, work=10)


@operator("Rsqrt(self, out)", dtypes=STANDARD, inplace=True)
def rsqrt(input: View) -> Node:
    """The reciprocal of the square root."""
    return floating(power.rsqrt, input)


@operator("Exp(self, out)", dtypes=STANDARD, inplace=True)
def exp(input: View) -> Node:
    """The exponential."""
    return floating(exponential.exp, input)


@operator("Exp2(self, out)", dtypes=STANDARD, inplace=True)
def exp2(input: View) -> Node:
    """Two to the power of `input`."""
    return floating(exponential.exp2, input)


@operator("Expm1(self, out)", dtypes=STANDARD, inplace=True)
def expm1(input: View) -> Node:
    """`exp(input) - 1`, precise near zero."""
    return floating(exponential.expm1, input)


@operator("Log(self, out)", dtypes=STANDARD, inplace=True)
def log(input: View) -> Node:
    """The natural logarithm."""
    return floating(logarithm.log, input)


@operator("Log2(self, out)", dtypes=STANDARD, inplace=True)
def log2(input: View) -> Node:
    """The logarithm to base 2."""
    return floating(logarithm.log2, input)


@operator("Log10(self, out)", dtypes=STANDARD, inplace=True)
def log10(input: View) -> Node:
    """The logarithm to base 10."""
    return floating(logarithm.log10, input)


@operator("Log1p(self, out)", dtypes=STANDARD, inplace=True)
def log1p(input: View) -> Node:
    """`log(1 + input)`, precise near zero."""
    return floating(logarithm.log1p, input)


def _periodic(precise: Expression, coarse: Expression, input: View) -> Node:
    return with_half_form(floating(precise, input), input.dtype, floating(coarse, input).lower)


@operator("Sin(self, out)", dtypes=STANDARD, inplace=True)
def sin(input: View) -> Node:
    """The sine."""
    return _periodic(trigonometric.sin, trigonometric.coarse_sin, input)


@operator("Cos(self, out)", dtypes=STANDARD, inplace=True, any_contiguous_rank=True)
def cos(input: View) -> Node:
    """The cosine."""
    return _periodic(trigonometric.cos, trigonometric.coarse_cos, input)


@operator("Tan(self, out)", dtypes=STANDARD, inplace=True)
def tan(input: View) -> Node:
    """The tangent."""
    return floating(trigonometric.tan, input, work=30)


@operator("Sinc(self, out)", dtypes=STANDARD, inplace=True)
def sinc(input: View) -> Node:
    """`sin(pi * input) / (pi * input)`, and 1 at zero."""
    return floating(trigonometric.sinc, input)


@operator("Asin(self, out)", dtypes=STANDARD, inplace=True)
def asin(input: View) -> Node:
    """The inverse sine."""
    return floating(inverse_trigonometric.asin, input, work=18)


@operator("Acos(self, out)", dtypes=STANDARD, inplace=True)
def acos(input: View) -> Node:
    """The inverse cosine."""
    return floating(inverse_trigonometric.acos, input, work=18)


@operator("Atan(self, out)", dtypes=STANDARD, inplace=True)
def atan(input: View) -> Node:
    """The inverse tangent."""
    return floating(inverse_trigonometric.atan, input)


@operator("Sinh(self, out)", dtypes=STANDARD, inplace=True)
def sinh(input: View) -> Node:
    """The hyperbolic sine."""
    return floating(hyperbolic.sinh, input)


@operator("Cosh(self, out)", dtypes=_COSH_TYPES, python_dtypes=(BFLOAT16,), inplace=True)
def cosh(input: View) -> Node:
    """The hyperbolic cosine."""
    accepts = tuple(dtype for dtype in _COSH_TYPES if dtype.rung >= inexact(input.dtype).rung)
    return floating(hyperbolic.cosh, input, accepts=None if input.dtype is BFLOAT16 else accepts)


@operator("Tanh(self, out)", dtypes=STANDARD, inplace=True)
def tanh(input: View) -> Node:
    """The hyperbolic tangent."""
    return floating(hyperbolic.tanh, input)


@operator("Asinh(self, out)", dtypes=STANDARD, inplace=True)
def asinh(input: View) -> Node:
    """The inverse hyperbolic sine."""
    return floating(hyperbolic.asinh, input, work=40)


@operator("Acosh(self, out)", dtypes=STANDARD, inplace=True)
def acosh(input: View) -> Node:
    """The inverse hyperbolic cosine."""
    return floating(hyperbolic.acosh, input, work=40)


@operator("Atanh(self, out)", dtypes=STANDARD, inplace=True)
def atanh(input: View) -> Node:
    """The inverse hyperbolic tangent."""
    return floating(hyperbolic.atanh, input, work=40)


@operator("Erf(self, out)", dtypes=ORDERED, inplace=True)
def erf(input: View) -> Node:
    """The error function."""
    return floating(error_function.erf, input, work=40)


@operator("Erfc(self, out)", dtypes=ORDERED, inplace=True)
def erfc(input: View) -> Node:
    """`1 - erf(input)`, precise where that is small."""
    return floating(error_function.erfc, input, work=40)


@operator("Erfinv(self, out)", dtypes=ORDERED, inplace=True)
def erfinv(input: View) -> Node:
    """The inverse error function."""
    return floating(error_function.erfinv, input, work=40)


def _sinc_gradient(g: Any, x: Any) -> Any:
    """Near zero, where the quotient cancels, it takes the series."""
    z = (x * math.pi) * (x * math.pi)
    series = x * (-(math.pi**2) / 3) * (1 - z / 10 * (1 - z / 28 * (1 - z / 54)))
    quotient = (F.cos(x * math.pi) - F.sinc(x)) / F.where(x == 0, 1, x)
    return g * F.where(z < 0.01, series, quotient)


_ERF_SLOPE = 2 / math.sqrt(math.pi)

wide_gradient(sqrt, input=lambda g, out: g / (2 * out))
wide_gradient(rsqrt, input=lambda g, out: g * -0.5 * (out * out * out), unrounded=True)
gradient(exp, input=lambda g, out: g * out)
wide_gradient(exp2, input=lambda g, out: g * out * math.log(2))
wide_gradient(expm1, input=lambda g, input: g * F.exp(input))
gradient(log, input=lambda g, input: g / input)
wide_gradient(log2, input=lambda g, input: g / (input * math.log(2)))
wide_gradient(log10, input=lambda g, input: g / (input * math.log(10)))
wide_gradient(log1p, input=lambda g, input: g / (input + 1))
wide_gradient(sin, input=lambda g, input: g * F.cos(input))
wide_gradient(cos, input=lambda g, input: -g * F.sin(input))
wide_gradient(tan, input=lambda g, out: g * (1 + out * out), unrounded=True)
wide_gradient(sinc, input=lambda g, input: _sinc_gradient(g, input))
wide_gradient(asin, input=lambda g, input: g * F.rsqrt((1 - input) * (1 + input)))
wide_gradient(acos, input=lambda g, input: -g * F.rsqrt((1 - input) * (1 + input)))
wide_gradient(atan, input=lambda g, input: g / (1 + input * input))
wide_gradient(sinh, input=lambda g, input: g * F.cosh(input))  # cosh refuses bfloat16
wide_gradient(cosh, input=lambda g, input: g * F.sinh(input))
gradient(tanh, input=lambda g, out: F.tanh_backward(g, out), unrounded=True)
wide_gradient(asinh, input=lambda g, input: g * F.rsqrt(input * input + 1))
wide_gradient(acosh, input=lambda g, input: g * F.rsqrt((input - 1) * (input + 1)))
wide_gradient(atanh, input=lambda g, input: g / ((1 - input) * (1 + input)))
wide_gradient(erf, input=lambda g, input: g * F.exp(-input * input) * _ERF_SLOPE)
wide_gradient(erfc, input=lambda g, input: g * F.exp(-input * input) * -_ERF_SLOPE)
wide_gradient(erfinv, input=lambda g, out: g * F.exp(out * out) * (1 / _ERF_SLOPE), unrounded=True)
