"""Gated units: a function of one half of a tensor, times the other half."""

from __future__ import annotations

from aclops.codegen.value import Value
from aclops.core.dtypes import FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.activation.curves import SIGMOID, SILU, Curve, gelu_curve
from aclops.ops.checks import axis_of, check_shape, require, same_dtype
from aclops.ops.declare import operator
from aclops.ops.gradients import F, gradient


def _halves(tensor: View, dim: int, gate_first: bool) -> tuple[View, View]:
    """The half that goes through the function, and the other."""
    require(tensor.ndim, f"{tensor.name} has shape (), but must have an axis to halve")
    axis = axis_of(dim, tensor.ndim)
    half, odd = divmod(tensor.shape[axis], 2)
    require(not odd, f"{tensor.name} has shape {tensor.shape}, but axis {axis} must be even")
    first, second = tensor.narrow(axis, 0, half), tensor.narrow(axis, half, half)
    return (first, second) if gate_first else (second, first)


def _forward(curve: Curve, input: View, dim: int, gate_first: bool, results: int = 1) -> Node:
    """The product, and as a second result the function's value."""
    gate, other = _halves(input, dim, gate_first)

    def gated(x: Value, factor: Value) -> tuple[Value, ...]:
        value = curve.value(x)
        return (value * factor, value)[:results]

    def lower(plan: Plan, *outputs: View) -> None:
        map_elements(plan, gated, outputs, [gate, other], work=25, name="gated")

    return Node([Result(gate.shape, input.dtype)] * results, lower, converts=True)


def _backward(
    curve: Curve, grad_output: View, input: View, dim: int, gate_first: bool, *saved: View
) -> Node:
    """`saved` is the function's value, if the forward pass kept it."""
    halves = _halves(input, dim, gate_first)
    for view in (grad_output, *saved):
        same_dtype(input, view)
        check_shape(view, halves[0].shape)

    def gradients(grad: Value, x: Value, factor: Value, *known: Value) -> tuple[Value, Value]:
        return grad * factor * curve.slope(x), grad * (known[0] if known else curve.value(x))

    def lower(plan: Plan, out: View) -> None:
        sources, outputs = [grad_output, *halves, *saved], _halves(out, dim, gate_first)
        map_elements(plan, gradients, outputs, sources, work=40, name="gated backward")

    return Node([Result(input.shape, input.dtype)], lower, converts=True)


@operator("Glu(self, dim, out)", dtypes=FLOATS)
def glu(input: View, dim: int = -1) -> Node:
    """The first half along `dim`, times the sigmoid of the second."""
    return _forward(SIGMOID, input, dim, False)


@operator("GluBackward(grad_output, self=input, dim, grad_input: Out)", dtypes=FLOATS)
def glu_backward(grad_output: View, input: View, dim: int = -1) -> Node:
    """The gradient of `glu`."""
    return _backward(SIGMOID, grad_output, input, dim, False)


@operator("SwiGlu(self, dim, out)", dtypes=FLOATS)
def swi_glu(input: View, dim: int = -1) -> Node:
    """`silu` of the first half along `dim`, times the second."""
    return _forward(SILU, input, dim, True)


@operator("SwiGluGrad(grad_output, self=input, dim, grad_input: Out)", dtypes=FLOATS)
def swi_glu_grad(grad_output: View, input: View, dim: int = -1) -> Node:
    """The gradient of `swi_glu`."""
    return _backward(SILU, grad_output, input, dim, True)


@operator(
    "GeGluV3(self, dim, approximate, activate_left, out, gelu_out: Out)",
    dtypes=FLOATS,
    returns="output, gelu",
)
def ge_glu_v3(
    input: View, dim: int = -1, approximate: int = 0, activate_left: bool = False
) -> Node:
    """`gelu` of one half along `dim` times the other, and that `gelu` alone.

    The first half is activated if `activate_left`, else the second. `approximate` is 0 for the erf
    form and 1 for the tanh form, as in aclnnGeluV2 and torch_npu; ggml assumes the opposite.
    """
    return _forward(gelu_curve(approximate), input, dim, activate_left, results=2)


@operator(
    "GeGluV3Backward(grad_output, self=input, gelu, dim, approximate, activate_left, "
    "grad_input: Out)",
    dtypes=FLOATS,
)
def ge_glu_v3_backward(
    grad_output: View,
    input: View,
    gelu: View,
    dim: int = -1,
    approximate: int = 0,
    activate_left: bool = False,
) -> Node:
    """The gradient of the first result of `ge_glu_v3`. `gelu` is its second."""
    return _backward(gelu_curve(approximate), grad_output, input, dim, activate_left, gelu)


@operator("GeluMul(input, approximate, out)", dtypes=FLOATS)
def gelu_mul(input: View, approximate: str = "none") -> Node:
    """`gelu` of the first half of the last axis, times the second."""
    return _forward(gelu_curve(approximate), input, -1, True)


gradient(
    gelu_mul,
    through=lambda input, approximate: F.ge_glu_v3(input, -1, int(approximate == "tanh"), True)[0],
)
gradient(glu, input=lambda g, input, dim: F.glu_backward(g, input, dim))
gradient(swi_glu, input=lambda g, input, dim: F.swi_glu_grad(g, input, dim))
gradient(
    ge_glu_v3,
    input=lambda g, input, results, dim, approximate, activate_left: F.ge_glu_v3_backward(
        g, input, results[1], dim, approximate, activate_left
    ),
)
