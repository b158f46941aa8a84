"""Softmax, its logarithm, and their gradients."""

from __future__ import annotations

import math

from aclops.codegen.halves import rounded
from aclops.codegen.math.exponential import exp, exp_negative
from aclops.codegen.math.logarithm import log
from aclops.codegen.value import Value
from aclops.codegen.vector import greater
from aclops.core.dtypes import FLOATS, ORDERED, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.reduce.reducers import simple, total
from aclops.kernels.rowwise.engine import Kept, Program, Statistic, Steps, rowwise
from aclops.ops.checks import axis_of, check_dtype, check_shape, same_dtype
from aclops.ops.declare import operator
from aclops.ops.gradients import F, gradient, wide_gradient


def _top(x: Value) -> Statistic:
    """The maximum. It may miss a NaN, which still spoils the whole line by way of the sum."""
    return Statistic(simple(x.dtype, -math.inf, greater), (x,))


def softmax_steps(x: Value) -> Steps:
    top = yield _top(x)
    power = yield Kept(exp_negative(x - top))
    scale = yield Statistic(total(x.dtype), (power,), lambda summed: 1 / summed)
    return power * scale


def _log_softmax(x: Value) -> Steps:
    top = yield _top(x)
    logarithm = yield Statistic(total(x.dtype), (exp_negative(x - top),), log)
    return x - top - logarithm


def _softmax_backward(gradient: Value, output: Value) -> Steps:
    mean = yield Statistic(total(output.dtype), (gradient * output,))
    return (gradient - mean) * output


def _log_softmax_backward(gradient: Value, output: Value) -> Steps:
    summed = yield Statistic(total(output.dtype), (gradient,))
    return gradient - exp(output) * summed


def _along(program: Program, dim: int, dtype: DType, *operands: View, work: float) -> Node:
    model = operands[-1]
    axis = axis_of(dim, model.ndim)

    def lower(plan: Plan, out: View) -> None:
        lines = out if out.ndim else out.unsqueeze(0)
        rowwise(plan, program, lines, operands, axis, work=work, name="softmax")

    result = Result(model.shape, dtype, model.order if all(model.strides) else None)
    return Node([result], lower, in_place=operands, converts=True)


def _forward(program: Program, input: View, dim: int, dtype: DType | None) -> Node:
    result = dtype or input.dtype
    check_dtype("the result" if dtype else input.name, result, FLOATS)
    converted = program if result is input.dtype else lambda x: program(rounded(x, result))
    return _along(converted, dim, result, input, work=20)


def _backward(program: Program, grad_output: View, output: View, dim: int, work: float) -> Node:
    check_shape(grad_output, output.shape)
    same_dtype(output, grad_output)
    return _along(program, dim, output.dtype, grad_output, output, work=work)


@operator("Softmax(self, dim, out)", dtypes=ORDERED)
def softmax(input: View, dim: int, dtype: DType | None = None) -> Node:
    """The exponentials, scaled to sum to 1 along `dim`. Integers need a floating `dtype`."""
    return _forward(softmax_steps, input, dim, dtype)


@operator("LogSoftmax(self, dim, out)", dtypes=ORDERED)
def log_softmax(input: View, dim: int, dtype: DType | None = None) -> Node:
    """The logarithm of `softmax`, without its underflow."""
    return _forward(_log_softmax, input, dim, dtype)


@operator("SoftmaxBackward(grad_output, output, dim, grad_input: Out)", dtypes=FLOATS)
def softmax_backward(grad_output: View, output: View, dim: int) -> Node:
    """The gradient of `softmax`, given its output."""
    return _backward(_softmax_backward, grad_output, output, dim, 4)


@operator("LogSoftmaxBackward(grad_output, output, dim, grad_input: Out)", dtypes=FLOATS)
def log_softmax_backward(grad_output: View, output: View, dim: int) -> Node:
    """The gradient of `log_softmax`, given its output."""
    return _backward(_log_softmax_backward, grad_output, output, dim, 16)


gradient(softmax, input=lambda g, out, dim: F.softmax_backward(g, out, dim), unrounded=True)
gradient(log_softmax, input=lambda g, out, dim: F.log_softmax_backward(g, out, dim), unrounded=True)
wide_gradient(
    softmax_backward,
    grad_output=lambda g, output, dim: F.softmax_backward(g, output, dim),
    output=lambda g, grad_output, output, dim: (
        g * (grad_output - F.sum(grad_output * output, dim, True))
        - grad_output * F.sum(g * output, dim, True)
    ),
)
wide_gradient(
    log_softmax_backward,
    grad_output=lambda g, output, dim: g - F.sum(g * F.exp(output), dim, True),
    output=lambda g, grad_output, output, dim: -g * F.exp(output) * F.sum(grad_output, dim, True),
)
