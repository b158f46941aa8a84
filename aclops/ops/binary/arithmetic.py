"""Sums and products.

Beside 16-bit tensors, PyTorch rounds a scalar term to 16 bits and keeps a scalar factor in float32.
"""

from __future__ import annotations

from aclops.codegen.value import Complex, Value
from aclops.codegen.vector import greater, lesser, muladd, where
from aclops.core.dtypes import (
    BOOL,
    EVERY,
    FLOATS,
    INEXACT,
    NUMBERS,
    ORDERED,
    REALS,
    STANDARD,
    WIDE_UNSIGNED,
)
from aclops.core.node import Node
from aclops.core.promotion import result_type
from aclops.core.view import View
from aclops.kernels.iter.expression import Expression
from aclops.ops.checks import require, require_type, same_dtype
from aclops.ops.declare import Operand, Real, Scalar, operator
from aclops.ops.gradients import F, gradient, scaled, wide_gradient
from aclops.ops.pointwise import common_type, fitting, pointwise


def _add(a: Value, b: Value, alpha: Value) -> Value:
    return muladd(alpha, b, a)


def _sub(a: Value, b: Value, alpha: Value) -> Value:
    return muladd(-alpha, b, a)


def _weighted(expression: Expression, input: View, other: View, alpha: View) -> Node:
    """`alpha` takes no part in promotion."""
    dtype = result_type(input, other)
    require(
        dtype is BOOL if alpha.dtype is BOOL else alpha.dtype.rung <= max(dtype.rung, 1),
        f"{alpha.name} has type {alpha.dtype.acl_name}, which cannot scale {dtype.acl_name}",
    )
    checks = fitting(dtype, alpha) if dtype is not BOOL else ()
    return pointwise(expression, input, other, alpha, dtype=dtype, precise=(), checks=checks)


@operator(
    "Add(self, other, alpha, out)",
    "Adds(self, other: Scalar, alpha, out)",
    "AddV3(self: Scalar, other, alpha, out)",
    dtypes=STANDARD,
    python_dtypes=WIDE_UNSIGNED,
    inplace=("Add", "Adds"),
)
def add(input: Operand, other: Operand, *, alpha: Scalar = 1) -> Node:
    """`input + alpha * other`."""
    return _weighted(_add, input, other, alpha)


@operator(
    "Sub(self, other, alpha, out)",
    "Subs(self, other: Scalar, alpha, out)",
    dtypes=NUMBERS,
    python_dtypes=WIDE_UNSIGNED,
    inplace=True,
)
def sub(input: Operand, other: Operand, *, alpha: Scalar = 1) -> Node:
    """`input - alpha * other`."""
    for view in (input, other):
        require_type(view.dtype is not BOOL, f"{view.name} is a bool, which cannot be subtracted")
    return _weighted(_sub, input, other, alpha)


@operator("Rsub(self, other, alpha, out)", "Rsubs(self, other: Scalar, alpha, out)", dtypes=NUMBERS)
def rsub(input: View, other: Operand, *, alpha: Scalar = 1) -> Node:
    """`other - alpha * input`."""
    return sub(other, input, alpha=alpha)


@operator("AddRelu(self, other, alpha, out)", dtypes=REALS, inplace=True)
def add_relu(input: View, other: View, *, alpha: Scalar = 1) -> Node:
    """`relu(input + alpha * other)`. As in PyTorch, it stops at the largest finite value."""
    dtype = result_type(input, other)
    largest = dtype.limits[1]

    def add_relu(a: Value, b: Value, alpha: Value) -> Value:
        return lesser(largest, greater(0, _add(a, b, alpha)))

    return pointwise(add_relu, input, other, alpha, dtype=dtype, checks=fitting(dtype, alpha))


def factors(view: View) -> tuple[View, ...]:
    """For `precise`: a factor or divisor that is one number is not rounded to 16 bits."""
    return () if view.shape else (view,)


def _mul(a: Value, b: Value) -> Value:
    return a * b


@operator("Mul(self, other, out)", "Muls(self, other: Scalar, out)", dtypes=EVERY, inplace=True)
def mul(input: Operand, other: Operand) -> Node:
    """The product."""
    return pointwise(_mul, input, other, precise=factors(other))


@operator("MaskedScale(self, mask, scale, out)", dtypes=FLOATS, others={"mask": ORDERED})
def masked_scale(input: View, mask: View, scale: Real) -> Node:
    """`input * mask * scale`, in the dtype of `input`."""

    def masked_scale(x: Value, mask: Value, scale: Value) -> Value:
        return x * mask * scale

    return pointwise(masked_scale, input, mask, scale, dtype=input.dtype, precise=(mask, scale))


def _accumulated(expression: Expression, value: View, *tensors: View, work: int) -> Node:
    dtype = common_type(NUMBERS, *tensors)
    checks = fitting(dtype.compute, value)
    return pointwise(
        expression, *tensors, value, dtype=dtype, precise=(value,), work=work, checks=checks
    )


def _addcmul(x: Value, a: Value, b: Value, value: Value) -> Value:
    return muladd(value * a, b, x)


def _addcdiv(x: Value, a: Value, b: Value, value: Value) -> Value:
    return x + value * a / b


@operator("Addcmul(self, tensor1, tensor2, value, out)", dtypes=STANDARD, inplace=True)
def addcmul(input: View, tensor1: View, tensor2: View, *, value: Scalar = 1) -> Node:
    """`input + value * tensor1 * tensor2`."""
    return _accumulated(_addcmul, value, input, tensor1, tensor2, work=2)


@operator("Addcdiv(self, tensor1, tensor2, value, out)", dtypes=STANDARD, inplace=True)
def addcdiv(input: View, tensor1: View, tensor2: View, *, value: Scalar = 1) -> Node:
    """`input + value * tensor1 / tensor2`, where `tensor1` and `tensor2` are not both integers."""
    common_type(INEXACT, tensor1, tensor2)
    return _accumulated(_addcdiv, value, input, tensor1, tensor2, work=20)


def _lerp(start: Value, end: Value, weight: Value) -> Value:
    """Steps from the nearer end, so that the weights 0 and 1 are exact."""
    if isinstance(weight, Complex):
        is_near = (weight * weight.conjugate()).real < 0.25
    else:
        is_near = abs(weight) < 0.5
    return muladd(where(is_near, weight, weight - 1), end - start, where(is_near, start, end))


@operator(
    "Lerp(self, end, weight, out)",
    "Lerps(self, end, weight: Scalar, out)",
    dtypes=INEXACT,
    others={"weight": STANDARD},
    inplace=True,
)
def lerp(input: View, end: View, weight: Operand) -> Node:
    """`input + weight * (end - input)`."""
    same_dtype(input, end, *([weight] if weight.shape else []))
    dtype = input.dtype if weight.is_scalar else result_type(input, weight)
    checks = fitting(dtype.compute, weight)
    return pointwise(_lerp, input, end, weight, dtype=dtype, work=4, checks=checks)


gradient(add, input=lambda g: g, other=lambda g, alpha: scaled(g, alpha))
gradient(sub, input=lambda g: g, other=lambda g, alpha: scaled(-g, alpha))
gradient(rsub, input=lambda g, alpha: scaled(-g, alpha), other=lambda g: g)
gradient(
    add_relu,
    input=lambda g, out: F.threshold_backward(g, out, 0),
    other=lambda g, out, alpha: scaled(F.threshold_backward(g, out, 0), alpha),
)
wide_gradient(mul, input=lambda g, other: g * other, other=lambda g, input: g * input)
wide_gradient(
    masked_scale,
    input=lambda g, mask, scale: F.masked_scale(g, mask, scale),
    mask=lambda g, input, scale: F.masked_scale(g, input, scale),
)
wide_gradient(
    addcmul,
    input=lambda g: g,
    tensor1=lambda g, tensor2, value: scaled(g, value) * tensor2,
    tensor2=lambda g, tensor1, value: scaled(g, value) * tensor1,
)
wide_gradient(
    addcdiv,
    input=lambda g: g,
    tensor1=lambda g, tensor2, value: scaled(g, value) / tensor2,
    tensor2=lambda g, tensor1, tensor2, value: g * -value * (tensor1 / tensor2) / tensor2,
)
wide_gradient(
    lerp,
    input=lambda g, weight: g * (1 - weight),
    end=lambda g, weight: g * weight,
    weight=lambda g, input, end: g * (end - input),
)
