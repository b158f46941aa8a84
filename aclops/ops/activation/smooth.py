"""Activations that are built from the exponential."""

from __future__ import annotations

from aclops.codegen.math import exponential
from aclops.codegen.math.exponential import exp, exp_negative, expm1
from aclops.codegen.math.logarithm import log1p
from aclops.codegen.value import Value
from aclops.codegen.vector import greater, lesser, where
from aclops.core.dtypes import FLOATS, INEXACT, STANDARD
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.activation import curves
from aclops.ops.activation.curves import FAST_GELU, MISH, SILU, gelu_curve
from aclops.ops.activation.nodes import chained, not_negative, parametric
from aclops.ops.declare import Scalar, operator
from aclops.ops.gradients import F, gradient, wide_gradient
from aclops.ops.pointwise import floating, pointwise


@operator("Sigmoid(self, out)", dtypes=STANDARD, inplace=True)
def sigmoid(input: View) -> Node:
    """`1 / (1 + exp(-input))`."""
    return floating(exponential.sigmoid, input)


@operator("SigmoidBackward(grad_output, output, grad_input: Out)", dtypes=INEXACT)
def sigmoid_backward(grad_output: View, output: View) -> Node:
    """The gradient of `sigmoid`, from its result."""
    return chained(lambda y: (1 - y) * y, grad_output, output, work=3)


@operator("TanhBackward(grad_output, output, grad_input: Out)", dtypes=INEXACT)
def tanh_backward(grad_output: View, output: View) -> Node:
    """The gradient of `tanh`, from its result."""
    return chained(lambda y: (1 - y) * (1 + y), grad_output, output, work=3)


@operator("Silu(self, out)", dtypes=INEXACT)
def silu(input: View) -> Node:
    """`input * sigmoid(input)`."""
    return floating(SILU.value, input)


@operator("SiluBackward(grad_output, self=input, grad_input: Out)", dtypes=FLOATS)
def silu_backward(grad_output: View, input: View) -> Node:
    """The gradient of `silu`."""
    return chained(SILU.slope, grad_output, input)


@operator("FastGelu(self, out)", dtypes=FLOATS)
def fast_gelu(input: View) -> Node:
    """`input * sigmoid(1.702 * input)`, which is close to `gelu`."""
    return floating(FAST_GELU.value, input)


@operator("FastGeluBackward(grad_output, self=input, grad_input: Out)", dtypes=FLOATS)
def fast_gelu_backward(grad_output: View, input: View) -> Node:
    """The gradient of `fast_gelu`."""
    return chained(FAST_GELU.slope, grad_output, input)


@operator("Mish(self, out)", dtypes=FLOATS, inplace=True)
def mish(input: View) -> Node:
    """`input * tanh(softplus(input))`."""
    return floating(MISH.value, input)


@operator("MishBackward(grad_output, self=input, grad_input: Out)", dtypes=FLOATS)
def mish_backward(grad_output: View, input: View) -> Node:
    """The gradient of `mish`."""
    return chained(MISH.slope, grad_output, input)


@operator("Gelu(self, out)", dtypes=FLOATS)
def gelu(input: View, approximate: str = "none") -> Node:
    """The Gaussian error linear unit. `approximate` is "none" or "tanh"; aclnnGelu is "none"."""
    return floating(gelu_curve(approximate).value, input, work=25)


@operator("GeluV2(self, approximate, out)", dtypes=FLOATS)
def _gelu_v2(input: View, approximate: int) -> Node:
    """`gelu`, with `approximate` 0 for the erf form and 1 for the tanh form."""
    return floating(gelu_curve(approximate).value, input, work=25)


@operator(
    "GeluBackward(grad_output, self=input, grad_input: Out)",
    "GeluBackwardV2(grad_output, self=input, approximate, grad_input: Out)",
    dtypes=FLOATS,
)
def gelu_backward(grad_output: View, input: View, approximate: str = "none") -> Node:
    """The gradient of `gelu`."""
    return chained(gelu_curve(approximate).slope, grad_output, input)


def _elu(x: Value, alpha: Value, scale: Value, input_scale: Value) -> Value:
    return where(x < 0, expm1(x * input_scale) * (alpha * scale), x * scale)


@operator("Elu(self, alpha, scale, input_scale, out)", dtypes=FLOATS, inplace=True)
def elu(input: View, alpha: Scalar = 1.0, *, scale: Scalar = 1, input_scale: Scalar = 1) -> Node:
    """`scale` times: `input` above zero, else `alpha * expm1(input * input_scale)`."""
    return parametric(_elu, input, alpha, scale, input_scale, work=25)


@operator(
    "EluBackward(grad_output, alpha, scale, input_scale, is_result, self_or_result, "
    "grad_input: Out)",
    dtypes=FLOATS,
)
def elu_backward(
    grad_output: View,
    alpha: Scalar,
    scale: Scalar,
    input_scale: Scalar,
    is_result: bool,
    self_or_result: View,
) -> Node:
    """The gradient of `elu`, from its input or from its result."""

    def backward(grad: Value, x: Value, alpha: Value, scale: Value, input_scale: Value) -> Value:
        below = x + alpha * scale if is_result else exp(x * input_scale) * (alpha * scale)
        return grad * where(x > 0, scale, below * input_scale)

    checks = [not_negative(alpha, " with is_result")] * is_result
    operands = grad_output, self_or_result, alpha, scale, input_scale
    return parametric(backward, *operands, work=20, checks=checks)


def _celu(x: Value, alpha: Value) -> Value:
    return where(x < 0, expm1(x * (1 / alpha)) * alpha, x)


@operator("Celu(self, alpha, out)", dtypes=FLOATS, inplace=True)
def celu(input: View, alpha: Scalar = 1.0) -> Node:
    """`input` above zero, else `alpha * expm1(input / alpha)`."""
    nonzero = Check((alpha,), bool, "alpha is {0}, but must not be 0")
    return parametric(_celu, input, alpha, work=25, checks=[nonzero])


def _softplus(x: Value, beta: Value, threshold: Value) -> Value:
    z = x * beta
    return where(z > threshold, x, (greater(0, z) + log1p(exp_negative(-abs(z)))) * (1 / beta))


@operator("Softplus(self, beta, threshold, out)", dtypes=FLOATS)
def softplus(input: View, beta: Scalar = 1.0, threshold: Scalar = 20.0) -> Node:
    """`log(1 + exp(beta * input)) / beta`, or `input` where `beta * input > threshold`."""
    return parametric(_softplus, input, beta, threshold, work=40)


def _softplus_backward(grad: Value, x: Value, beta: Value, threshold: Value) -> Value:
    return where(x * beta > threshold, grad, grad * exponential.sigmoid(x * beta))


@operator(
    "SoftplusBackward(grad_output, self=input, beta, threshold, grad_input: Out)", dtypes=FLOATS
)
def softplus_backward(
    grad_output: View, input: View, beta: Scalar = 1.0, threshold: Scalar = 20.0
) -> Node:
    """The gradient of `softplus`."""
    return parametric(_softplus_backward, grad_output, input, beta, threshold, work=25)


def _logsigmoid(x: Value) -> tuple[Value, Value]:
    small = exp_negative(-abs(x))
    return lesser(0, x) - log1p(small), small


@operator(dtypes=FLOATS)
def logsigmoid(input: View) -> Node:
    """`log(sigmoid(input))`, without overflow."""
    return floating(lambda x: _logsigmoid(x)[0], input, work=40)


@operator("LogSigmoidForward(self, out, buffer: Out)", dtypes=FLOATS, returns="output, buffer")
def log_sigmoid_forward(input: View) -> Node:
    """`logsigmoid`, and `exp(-abs(input))` as the buffer for the gradient."""

    def lower(plan: Plan, *outputs: View) -> None:
        map_elements(plan, _logsigmoid, outputs, [input], work=40, name="logsigmoid")

    return Node([Result(input.shape, input.dtype)] * 2, lower, in_place=[input], converts=True)


def _log_sigmoid_backward(grad: Value, x: Value, small: Value) -> Value:
    return grad * (where(x < 0, 1, small) / (1 + small))


@operator("LogSigmoidBackward(grad_output, self=input, buffer, grad_input: Out)", dtypes=FLOATS)
def log_sigmoid_backward(grad_output: View, input: View, buffer: View) -> Node:
    """The gradient of `logsigmoid`, with the buffer from `log_sigmoid_forward`."""
    return pointwise(_log_sigmoid_backward, grad_output, input, buffer, work=12)


gradient(sigmoid, input=lambda g, out: F.sigmoid_backward(g, out), unrounded=True)
gradient(silu, input=lambda g, input: F.silu_backward(g, input))
gradient(fast_gelu, input=lambda g, input: F.fast_gelu_backward(g, input))
gradient(mish, input=lambda g, input: F.mish_backward(g, input))
gradient(gelu, input=lambda g, input, approximate: F.gelu_backward(g, input, approximate))
gradient(
    elu,
    input=lambda g, input, alpha, scale, input_scale: F.elu_backward(
        g, alpha, scale, input_scale, False, input
    ),
)
wide_gradient(celu, input=lambda g, input, alpha: g * F.exp(F.where(input < 0, input, 0) / alpha))
gradient(
    softplus, input=lambda g, input, beta, threshold: F.softplus_backward(g, input, beta, threshold)
)
for _infer in (logsigmoid, log_sigmoid_forward):
    wide_gradient(_infer, input=lambda g, input: g * F.sigmoid(-input))

# The rules of the backward operators give second derivatives.
wide_gradient(
    sigmoid_backward,
    grad_output=lambda g, output: F.sigmoid_backward(g, output),
    output=lambda g, grad_output, output: g * grad_output * (1 - 2 * output),
)
wide_gradient(
    tanh_backward,
    grad_output=lambda g, output: F.tanh_backward(g, output),
    output=lambda g, grad_output, output: g * grad_output * (-2 * output),
)
wide_gradient(
    silu_backward,
    grad_output=lambda g, input: F.silu_backward(g, input),
    input=lambda g, grad_output, input: g * grad_output * curves.silu_bend(input),
)
wide_gradient(
    fast_gelu_backward,
    grad_output=lambda g, input: F.fast_gelu_backward(g, input),
    input=lambda g, grad_output, input: g * grad_output * curves.fast_gelu_bend(input),
)
wide_gradient(
    mish_backward,
    grad_output=lambda g, input: F.mish_backward(g, input),
    input=lambda g, grad_output, input: g * grad_output * curves.mish_bend(input),
)
wide_gradient(
    gelu_backward,
    grad_output=lambda g, input, approximate: F.gelu_backward(g, input, approximate),
    input=lambda g, grad_output, input, approximate: (
        g * grad_output * curves.gelu_bend(input, approximate)
    ),
)
wide_gradient(
    elu_backward,
    grad_output=lambda g, alpha, scale, input_scale, is_result, self_or_result: F.elu_backward(
        g, alpha, scale, input_scale, is_result, self_or_result
    ),
    self_or_result=lambda g, out, grad_output, input_scale, is_result, self_or_result: F.where(
        self_or_result < 0, g * (grad_output if is_result else out) * input_scale, 0
    ),
)
wide_gradient(
    softplus_backward,
    grad_output=lambda g, input, beta, threshold: F.softplus_backward(g, input, beta, threshold),
    input=lambda g, out, input, beta, threshold: F.where(
        input * beta < threshold, g * out * F.sigmoid(input * -beta) * beta, 0
    ),
)
