"""The negative log-likelihood."""

from __future__ import annotations

from dataclasses import replace

from aclops.codegen.halves import rounded
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOATS, HALVES
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.checks import one_number
from aclops.ops.declare import Choice, Integer, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.loss.classes import LABELS, Labels, classes_last, like
from aclops.ops.loss.reduction import MEAN, incoming, named

_FORWARD = "reduction, ignore_index, out, total_weight: Out"
_BACKWARD = (
    "grad_output, self=input, target, weight?, reduction, ignore_index, total_weight,"
    " grad_input: Out"
)


@operator(dtypes=FLOATS, others={"target": LABELS})
def nll_loss(
    input: View, target: View, weight: View | None = None, *, ignore_index: Integer = -100,
    reduction: Choice = "mean",
) -> Node:  # fmt: skip
    """Minus the log-probability of each sample's class. The classes are on axis 1.

    A class that is out of range, and is not `ignore_index`, fails at synchronise.
    """
    node = nll_loss_forward(input, target, weight, reduction, ignore_index)
    return replace(node, results=node.results[:1])


@operator(
    f"NLLLoss(self, target, weight, {_FORWARD})",
    f"NLLLoss2d(self, target, weight?, {_FORWARD})",
    dtypes=FLOATS,
    others={"target": LABELS},
    returns="out, total_weight",
)
def nll_loss_forward(
    input: View, target: View, weight: View | None = None, reduction: Choice = "mean",
    ignore_index: Integer = -100,
) -> Node:  # fmt: skip
    """`nll_loss`, and the sum of the samples' weights, which is 0 without a reduction."""
    labels, how = Labels(input, target, weight, ignore_index), named(reduction)

    def lower(plan: Plan, out: View, total_weight: View | None = None) -> None:
        labels.store_loss(plan, out, total_weight, how, lambda weight, score: -weight * score)

    return Node([labels.result(how), Result((), input.dtype)], lower, converts=True)


def _unrounded(plan: Plan, labels: Labels, total_weight: View) -> View:
    dtype = total_weight.dtype
    if dtype not in HALVES:
        return total_weight

    def chosen(exact: Value, given: Value) -> Value:
        is_same = rounded(exact, dtype).to(exact.dtype) == given.to(exact.dtype)
        return where(is_same, exact, given.to(exact.dtype))

    total = labels.sum_weights(plan)
    map_elements(plan, chosen, [total], [total, total_weight], name="total weight")
    return total


@operator(
    f"NLLLossBackward({_BACKWARD})",
    f"NLLLoss2dBackward({_BACKWARD})",
    dtypes=FLOATS,
    others={"target": LABELS},
)
def nll_loss_backward(
    grad_output: View, input: View, target: View, weight: View | None, reduction: Choice,
    ignore_index: Integer, total_weight: View,
) -> Node:  # fmt: skip
    """The gradient of `nll_loss`. `input` gives only its shape and dtype.

    A 16-bit `total_weight` that is the rounded sum of the weights counts as the exact sum, even if
    it has overflowed.
    """
    labels, how = Labels(input, target, weight, ignore_index), named(reduction)
    grad, divisor = incoming(grad_output, how, labels.shape), one_number(total_weight)

    def lower(plan: Plan, out: View) -> None:
        total = _unrounded(plan, labels, divisor) if how == MEAN else None
        place, label, _, share = labels.shares(plan, grad, total)
        map_elements(
            plan, lambda place, label, share: where(place == label, -share, 0),
            [classes_last(out)], [place, label, share], work=5, name="loss gradient",
        )  # fmt: skip

    return Node([like(input)], lower, in_place=[input], converts=True)


gradient(
    nll_loss,
    through=lambda input, target, weight, settings: (
        F.nll_loss_forward(input, target, weight, **settings).out
    ),
)
gradient(
    nll_loss_forward,
    input=lambda g, input, target, weight, results, settings: F.nll_loss_backward(
        g, input, target, weight, total_weight=results[1], **settings
    ),
)
