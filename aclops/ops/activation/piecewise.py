"""Activations that are made of straight lines and parabolas."""

from __future__ import annotations

from typing import Any

from aclops.codegen.math.floats import clamp
from aclops.codegen.value import Value
from aclops.codegen.vector import greater, maximum, minimum, muladd, where
from aclops.core.dtypes import FLOATS, REALS
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.activation.nodes import not_negative, parametric
from aclops.ops.declare import Scalar, operator
from aclops.ops.gradients import F, gradient, wide_gradient
from aclops.ops.pointwise import pointwise


@operator("Relu(self, out)", dtypes=REALS, inplace=True)
def relu(input: View) -> Node:
    """`max(input, 0)`."""
    return pointwise(lambda x: greater(0, x), input)


@operator("Threshold(self, threshold, value, out)", dtypes=REALS, inplace=True)
def threshold(input: View, threshold: Scalar, value: Scalar) -> Node:
    """`value` where `input` is at most `threshold`, else `input`."""
    return parametric(lambda x, edge, other: where(x <= edge, other, x), input, threshold, value)


@operator("ThresholdBackward(grad_output, self=input, threshold, grad_input: Out)", dtypes=REALS)
def threshold_backward(grad_output: View, input: View, threshold: Scalar) -> Node:
    """The gradient of `threshold`, and with a threshold of 0 that of `relu`."""
    operands = grad_output, input, threshold
    return parametric(lambda grad, x, edge: where(x <= edge, 0, grad), *operands)


def leak(kept: Value, x: Value, slope: Value) -> Value:
    """`kept`, times the slope where `x` is not positive."""
    return where(x > 0, kept, kept * slope)


@operator("LeakyRelu(self, negative_slope, out)", dtypes=FLOATS, inplace=True)
def leaky_relu(input: View, negative_slope: Scalar = 0.01) -> Node:
    """`input` above zero, else `negative_slope * input`."""
    return parametric(lambda x, slope: leak(x, x, slope), input, negative_slope)


@operator(
    "LeakyReluBackward(grad_output, self=input, negative_slope, self_is_result, grad_input: Out)",
    dtypes=FLOATS,
)
def leaky_relu_backward(
    grad_output: View, input: View, negative_slope: Scalar = 0.01, self_is_result: bool = False
) -> Node:
    """The gradient of `leaky_relu`, from its input or, unless the slope is negative, its result."""
    checks = [not_negative(negative_slope, " with self_is_result")] * self_is_result
    return parametric(leak, grad_output, input, negative_slope, checks=checks)


@operator("Hardtanh(self, min_val, max_val, out)", dtypes=REALS, inplace=True)
def hardtanh(input: View, min_val: Scalar = -1.0, max_val: Scalar = 1.0) -> Node:
    """`input`, clamped. Bounds in the wrong order give `max_val` everywhere."""
    reason = " for an unsigned input"
    checks = [
        not_negative(bound, reason) for bound in (min_val, max_val) if input.dtype.kind == "u"
    ]
    operands = input, min_val, max_val
    return parametric(lambda x, low, high: minimum(maximum(x, low), high), *operands, checks=checks)


def _passed_between(grad: Value, x: Value, low: Value, high: Value) -> Value:
    return where((x > low) & (x < high), grad, 0)


@operator(
    "HardtanhBackward(grad_output, self=input, min_val, max_val, grad_input: Out)", dtypes=FLOATS
)
def hardtanh_backward(
    grad_output: View, input: View, min_val: Scalar = -1.0, max_val: Scalar = 1.0
) -> Node:
    """The gradient of `hardtanh`."""
    return parametric(_passed_between, grad_output, input, min_val, max_val)


def _hardsigmoid(x: Value) -> Value:
    # The product is exact at both ends, and much cheaper than a division.
    return clamp(x + 3, 0, 6) * (1 / 6)


@operator("Hardsigmoid(self, out)", dtypes=FLOATS, inplace=True)
def hardsigmoid(input: View) -> Node:
    """`clamp(input + 3, 0, 6) / 6`."""
    return pointwise(_hardsigmoid, input, work=4)


@operator("HardsigmoidBackward(grad_output, self=input, grad_input: Out)", dtypes=FLOATS)
def hardsigmoid_backward(grad_output: View, input: View) -> Node:
    """The gradient of `hardsigmoid`."""
    return pointwise(lambda grad, x: where(abs(x) < 3, grad * (1 / 6), 0), grad_output, input)


@operator("Hardswish(self, out)", dtypes=FLOATS, inplace=True)
def hardswish(input: View) -> Node:
    """`input * hardsigmoid(input)`."""
    return pointwise(lambda x: x * _hardsigmoid(x), input, work=5)


def _hardswish_backward(grad: Value, x: Value) -> Value:
    return where(x <= -3, 0, where(x >= 3, grad, grad * muladd(x, 1 / 3, 0.5)))


@operator(
    "HardswishBackward(grad_output, self=input, grad_input: Out)",
    "HardswishBackwardV2(grad_output, self=input, grad_input: Out)",
    dtypes=FLOATS,
)
def hardswish_backward(grad_output: View, input: View) -> Node:
    """The gradient of `hardswish`. Both C forms take the slope as 0 at -3 and 1 at 3."""
    return pointwise(_hardswish_backward, grad_output, input, work=6)


# As in PyTorch, all but `softshrink` round `lambd` to a 16-bit dtype before they compare with it.
@operator("Hardshrink(self, lambd, out)", dtypes=FLOATS)
def hardshrink(input: View, lambd: Scalar = 0.5) -> Node:
    """0 where `abs(input)` is at most `lambd`, else `input`."""
    return parametric(lambda x, edge: where(abs(x) <= edge, 0, x), input, lambd, precise=())


def _passed_outside(grad: Value, x: Value, edge: Value) -> Value:
    return where(abs(x) > edge, grad, 0)


@operator(
    "HardshrinkBackward(grad_out=grad_output, self=input, lambd, grad_input: Out)", dtypes=FLOATS
)
def hardshrink_backward(grad_output: View, input: View, lambd: Scalar = 0.5) -> Node:
    """The gradient of `hardshrink`."""
    return parametric(_passed_outside, grad_output, input, lambd, precise=())


@operator("Softshrink(self, lambd, out)", dtypes=FLOATS)
def softshrink(input: View, lambd: Scalar = 0.5) -> Node:
    """`input`, moved towards 0 by at most `lambd`."""
    checks = [not_negative(lambd)]
    return parametric(lambda x, edge: x - clamp(x, -edge, edge), input, lambd, checks=checks)


@operator("SoftshrinkBackward(grad_output, self=input, lambd, grad_input: Out)", dtypes=FLOATS)
def softshrink_backward(grad_output: View, input: View, lambd: Scalar = 0.5) -> Node:
    """The gradient of `softshrink`."""
    return hardshrink_backward(grad_output, input, lambd)


def _straight(forward: Any, backward: Any, formula: Any) -> None:
    """Between the kinks, the backward operator is its own gradient and ignores `input`."""
    gradient(forward, input=formula)
    gradient(backward, grad_output=formula, input=lambda: None)


gradient(relu, input=lambda g, out: F.threshold_backward(g, out, 0))
_straight(
    threshold,
    threshold_backward,
    lambda g, input, threshold: F.threshold_backward(g, input, threshold),
)
_straight(
    leaky_relu,
    leaky_relu_backward,
    lambda g, input, negative_slope: F.leaky_relu_backward(g, input, negative_slope),
)
_straight(
    hardtanh,
    hardtanh_backward,
    lambda g, input, min_val, max_val: F.hardtanh_backward(g, input, min_val, max_val),
)
_straight(hardsigmoid, hardsigmoid_backward, lambda g, input: F.hardsigmoid_backward(g, input))
_straight(
    hardshrink, hardshrink_backward, lambda g, input, lambd: F.hardshrink_backward(g, input, lambd)
)
_straight(
    softshrink, softshrink_backward, lambda g, input, lambd: F.softshrink_backward(g, input, lambd)
)
gradient(hardswish, input=lambda g, input: F.hardswish_backward(g, input))
wide_gradient(
    hardswish_backward,
    grad_output=lambda g, input: F.hardswish_backward(g, input),
    input=lambda g, grad_output, input: F.where(abs(input) < 3, g * grad_output / 3, 0),
)
