"""Losses on probabilities and logits that have a term for each element."""

from __future__ import annotations

from typing import Any

from aclops.codegen.math.exponential import exp, exp_negative, sigmoid
from aclops.codegen.math.logarithm import log, log1p
from aclops.codegen.value import Value
from aclops.codegen.vector import greater, where
from aclops.core.dtypes import FLOATS
from aclops.core.literals import literal
from aclops.core.node import Node
from aclops.core.view import View
from aclops.kernels.iter.expression import fail_where
from aclops.ops.checks import check_expands, check_shape
from aclops.ops.declare import Choice, operator
from aclops.ops.gradients import F, gradient, widened
from aclops.ops.loss.reduction import backward, divisor, loss, named

_BACKWARD = "grad_output, self=input, target"


def _softplus(x: Value) -> Value:
    return greater(x, 0) + log1p(exp_negative(-abs(x)))


def _weighted(input: View, target: View, *weights: View | None) -> list[View]:
    check_shape(target, input.shape)
    for weight in filter(None, weights):
        check_expands(weight, input.shape)
    return [input, target, *(weight or literal(1.0) for weight in weights)]


def _entropy(x: Value, t: Value, weight: Value) -> Value:
    fail_where(~((x >= 0) & (x <= 1) & (t >= 0) & (t <= 1)))
    return ((t - 1) * greater(log1p(-x), -100) - t * greater(log(x), -100)) * weight


def _entropy_slope(x: Value, t: Value, weight: Value) -> Value:
    return (x - t) / greater(1e-12, (1 - x) * x) * weight


@operator("BinaryCrossEntropy(self, target, weight?, reduction, out)", dtypes=FLOATS)
def binary_cross_entropy(
    input: View, target: View, weight: View | None = None, *, reduction: Choice = "mean"
) -> Node:
    """The cross-entropy of probabilities. One that is not from 0 to 1 fails at synchronise."""
    fault = "an element of the input or the target is not from 0 to 1"
    return loss(_entropy, _weighted(input, target, weight), named(reduction), work=45, fault=fault)


@operator(
    f"BinaryCrossEntropyBackward({_BACKWARD}, weight?, reduction, grad_input: Out)", dtypes=FLOATS
)
def binary_cross_entropy_backward(
    grad_output: View, input: View, target: View, weight: View | None = None,
    reduction: Choice = "mean",
) -> Node:  # fmt: skip
    """The gradient of `binary_cross_entropy`."""
    operands = _weighted(input, target, weight)
    return backward(_entropy_slope, grad_output, operands, named(reduction), work=10)


def _logit_entropy(x: Value, t: Value, weight: Value, positive: Value) -> Value:
    # No term is negative for a target from 0 to 1, so nothing cancels.
    tail = log1p(exp_negative(-abs(x)))
    return (positive * t * (tail + greater(-x, 0)) + (1 - t) * (tail + greater(x, 0))) * weight


def _logit_entropy_slope(x: Value, t: Value, weight: Value, positive: Value) -> Value:
    small = exp_negative(-abs(x))
    yes, no = where(x < 0, small, 1), where(x < 0, 1, small)
    return ((1 - t) * yes - positive * t * no) / (1 + small) * weight


@operator(
    "BinaryCrossEntropyWithLogits(self, target, weight?, pos_weight?, reduction, out)",
    dtypes=FLOATS,
)
def binary_cross_entropy_with_logits(
    input: View, target: View, weight: View | None = None, *, reduction: Choice = "mean",
    pos_weight: View | None = None,
) -> Node:  # fmt: skip
    """`binary_cross_entropy` of `sigmoid(input)`. `pos_weight` scales the positive class's part."""
    operands = _weighted(input, target, weight, pos_weight)
    return loss(_logit_entropy, operands, named(reduction), work=45)


@operator(
    f"BinaryCrossEntropyWithLogitsBackward({_BACKWARD}, weight?, pos_weight?, reduction,"
    " grad_input: Out)",
    dtypes=FLOATS,
)
def binary_cross_entropy_with_logits_backward(
    grad_output: View, input: View, target: View, weight: View | None = None,
    pos_weight: View | None = None, reduction: Choice = "mean",
) -> Node:  # fmt: skip
    """The gradient of `binary_cross_entropy_with_logits`."""
    operands = _weighted(input, target, weight, pos_weight)
    return backward(_logit_entropy_slope, grad_output, operands, named(reduction), work=30)


@operator("SoftMarginLoss(self, target, reduction, out)", dtypes=FLOATS)
def soft_margin_loss(input: View, target: View, *, reduction: Choice = "mean") -> Node:
    """`log(1 + exp(-target * input))`. Unlike PyTorch's, it does not overflow."""
    check_expands(target, input.shape)
    return loss(lambda x, t: _softplus(-x * t), [input, target], named(reduction), work=40)


@operator(f"SoftMarginLossBackward({_BACKWARD}, reduction, grad_input: Out)", dtypes=FLOATS)
def soft_margin_loss_backward(
    grad_output: View, input: View, target: View, reduction: Choice = "mean"
) -> Node:
    """The gradient of `soft_margin_loss`."""
    check_expands(target, input.shape)
    operands, how = [input, target], named(reduction)
    return backward(lambda x, t: -t * sigmoid(-x * t), grad_output, operands, how, work=25)


@operator("KlDiv(self, target, reduction, log_target, out)", dtypes=FLOATS)
def kl_div(
    input: View, target: View, *, reduction: Choice = "mean", log_target: bool = False
) -> Node:
    """The Kullback-Leibler divergence from log-probabilities. `reduction` may be "batchmean"."""

    def term(x: Value, t: Value) -> Value:
        return exp(t) * (t - x) if log_target else t * (where(t == 0, 0, log(t)) - x)

    return loss(term, [input, target], named(reduction, "batchmean"), work=20)


@operator(f"KlDivBackward({_BACKWARD}, reduction, log_target, grad_input: Out)", dtypes=FLOATS)
def kl_div_backward(
    grad_output: View,
    input: View,
    target: View,
    reduction: Choice = "mean",
    log_target: bool = False,
) -> Node:
    """The gradient of `kl_div` for `input`, in the shape that it and `target` broadcast to."""
    operands, how = [input, target], named(reduction, "batchmean")
    return backward(lambda x, t: -exp(t) if log_target else -t, grad_output, operands, how, work=8)


@operator(
    f"KlDivTargetBackward({_BACKWARD}, reduction, log_target, grad_target: Out)", dtypes=FLOATS
)
def kl_div_target_backward(
    grad_output: View,
    input: View,
    target: View,
    reduction: Choice = "mean",
    log_target: bool = False,
) -> Node:
    """The gradient of `kl_div` for `target`. For a probability of 0 it is 0, not PyTorch's NaN."""

    def slope(x: Value, t: Value) -> Value:
        return exp(t) * (t - x + 1) if log_target else where(t == 0, 0, log(t) + 1 - x)

    return backward(slope, grad_output, [input, target], named(reduction, "batchmean"), work=20)


def _by_term(g: Any, slope: Any, weight: Any, reduction: Choice) -> Any:
    share = widened(g) / max(divisor(named(reduction), slope.shape), 1)
    return widened(slope) * (share if weight is None else share * weight)


def _logit_target_gradient(
    g: Any, input: Any, weight: Any, pos_weight: Any, reduction: Choice
) -> Any:
    input = widened(input)
    slope = (
        -input if pos_weight is None else F.logsigmoid(-input) - pos_weight * F.logsigmoid(input)
    )
    return _by_term(g, slope, weight, reduction)


gradient(
    binary_cross_entropy,
    input=lambda g, input, target, weight, reduction: F.binary_cross_entropy_backward(
        g, input, target, weight, reduction
    ),
    target=lambda g, input, weight, reduction: _by_term(
        g, -F.logit(widened(input)), weight, reduction
    ),
)
gradient(
    binary_cross_entropy_with_logits,
    input=lambda g, input, target, weight, pos_weight, reduction: (
        F.binary_cross_entropy_with_logits_backward(g, input, target, weight, pos_weight, reduction)
    ),
    target=_logit_target_gradient,
)
gradient(
    soft_margin_loss,
    input=lambda g, input, target, reduction: F.soft_margin_loss_backward(
        g, input, target, reduction
    ),
)
gradient(
    kl_div,
    input=lambda g, input, target, settings: F.kl_div_backward(g, input, target, **settings),
    target=lambda g, input, target, settings: F.kl_div_target_backward(
        g, input, target, **settings
    ),
)
