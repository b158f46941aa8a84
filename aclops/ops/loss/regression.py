"""Losses on the difference of two tensors. The two broadcast, and so does a gradient's shape."""

from __future__ import annotations

from typing import Any

from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOATS
from aclops.core.node import Check, Node
from aclops.core.view import View
from aclops.ops.declare import Choice, Real, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.loss.reduction import SUM, backward, loss, named

_BACKWARD = "grad_output, self=input, target, reduction"


def _sign(x: Value) -> Value:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@operator("MseLoss(self, target, reduction, out)", dtypes=FLOATS)
def mse_loss(input: View, target: View, *, reduction: Choice = "mean") -> Node:
    """The squared difference. `reduction` is "none", "mean" or "sum", and in C 0, 1 or 2."""
    return loss(lambda x, t: (x - t) * (x - t), [input, target], named(reduction))


@operator(f"MseLossBackward({_BACKWARD}, grad_input: Out)", dtypes=FLOATS)
def mse_loss_backward(
    grad_output: View, input: View, target: View, reduction: Choice = "mean"
) -> Node:
    """The gradient of `mse_loss`, in the shape that `input` and `target` broadcast to."""
    return backward(lambda x, t: 2 * (x - t), grad_output, [input, target], named(reduction))


@operator("L1Loss(self, target, reduction, out)", dtypes=FLOATS)
def l1_loss(input: View, target: View, *, reduction: Choice = "mean") -> Node:
    """The absolute difference."""
    return loss(lambda x, t: abs(x - t), [input, target], named(reduction))


@operator(f"L1LossBackward({_BACKWARD}, grad_input: Out)", dtypes=FLOATS)
def l1_loss_backward(
    grad_output: View, input: View, target: View, reduction: Choice = "mean"
) -> Node:
    """The gradient of `l1_loss`, in the shape that `input` and `target` broadcast to."""
    return backward(lambda x, t: _sign(x - t), grad_output, [input, target], named(reduction))


def _smooth(x: Value, t: Value, beta: Value) -> Value:
    size = abs(x - t)
    return where(size < beta, 0.5 * size * size / beta, size - 0.5 * beta)


def _smooth_slope(x: Value, t: Value, beta: Value) -> Value:
    return where(abs(x - t) >= beta, _sign(x - t), (x - t) / beta)


def _beta(beta: View) -> list[Check]:
    return [Check([beta], lambda beta: beta >= 0, "beta is {0}, but must not be negative")]


@operator("SmoothL1Loss(self, target, reduction, float beta, out)", dtypes=FLOATS)
def smooth_l1_loss(
    input: View, target: View, *, reduction: Choice = "mean", beta: Real = 1.0
) -> Node:
    """Quadratic for a difference under `beta`, and linear beyond."""
    return loss(_smooth, [input, target, beta], named(reduction), work=10, checks=_beta(beta))


@operator(f"SmoothL1LossBackward({_BACKWARD}, float beta, grad_input: Out)", dtypes=FLOATS)
def smooth_l1_loss_backward(
    grad_output: View, input: View, target: View, reduction: Choice = "mean", beta: Real = 1.0
) -> Node:
    """The gradient of `smooth_l1_loss`, in the shape that `input` and `target` broadcast to."""
    operands = [input, target, beta]
    return backward(
        _smooth_slope, grad_output, operands, named(reduction), work=12, checks=_beta(beta)
    )


@operator("L2Loss(self, out)", dtypes=FLOATS)
def l2_loss(input: View) -> Node:
    """Half the sum of the squares."""
    return loss(lambda x: 0.5 * x * x, [input], SUM)


def _rule(infer: Any) -> None:
    """These losses are symmetric, so the target's gradient is the input's with the two swapped."""
    slope = getattr(F, f"{infer.__name__}_backward")
    gradient(
        infer,
        input=lambda g, input, target, settings: slope(g, input, target, **settings),
        target=lambda g, input, target, settings: slope(g, target, input, **settings),
    )


gradient(l2_loss, input=lambda g, input: g * input)
for _infer in (mse_loss, l1_loss, smooth_l1_loss):
    _rule(_infer)
