"""The cross-entropy of logits."""

from __future__ import annotations

from typing import Any

from aclops.codegen.math.exponential import exp, exp_negative
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOATS
from aclops.core.literals import literal
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import identity, map_elements
from aclops.kernels.iter.expression import integer
from aclops.kernels.loss.logsumexp import log_partition
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import Choice, Integer, operator
from aclops.ops.gradients import F, alike, gradient, widened
from aclops.ops.loss.classes import LABELS, Labels, classes_last, like
from aclops.ops.loss.reduction import MEAN, NONE, incoming, named, store_loss

_SETTINGS = "reduction: str, ignore_index, label_smoothing, lse_square_scale_for_zloss"


def _smoothing(amount: float) -> float:
    require(0 <= amount <= 1, f"label_smoothing is {amount}, but must be from 0 to 1")
    return amount


def _refuse_zloss(**arguments: object) -> None:
    for name, value in arguments.items():
        require(not value, f"{name} must be left unset: the z-loss has no documented meaning")


def _expected_surprise(
    plan: Plan, out: View, scores: View, partition: list[View], weight: View | None,
    target: View, smoothing: float,
) -> None:  # fmt: skip
    """Stores each sample's cross-entropy with probabilities, which broadcast to the scores."""
    wide = scores.dtype.compute

    def terms(*values: Value) -> Value:
        x, top, logarithm, weight, target, kept, spread = (value.to(wide) for value in values)
        return (logarithm - (x - top)) * weight * (target * kept + spread)

    mix = (
        plan.constant(part, wide) for part in (1 - smoothing, smoothing / max(scores.shape[-1], 1))
    )
    sources = [scores, *partition, weight or literal(1.0), target, *mix]
    reduce_axes(
        plan, total(wide), [out], sources, [scores.ndim - 1], terms=terms, work=6, name="loss"
    )


def _with_labels(labels: Labels, reduction: str, smoothing: float, input: View) -> Node:
    def lower(plan: Plan, out: View, log_prob: View | None = None, *_: None) -> None:
        partition = log_partition(plan, labels.scores, log_prob and classes_last(log_prob))
        others = [view.select(view.ndim - 1, 0) for view in partition]
        if smoothing:
            spread = plan.scratch(labels.shape, labels.wide, order=others[0].order)
            _expected_surprise(
                plan, spread, labels.scores, partition, labels.weight, literal(0.0), smoothing
            )
            others += [plan.constant(1 - smoothing, labels.wide), spread]

        def term(weight: Value, x: Value, top: Value, logarithm: Value, *mix: Value) -> Value:
            surprise = weight * (logarithm - (x - top))
            return surprise * mix[0] + mix[1] if mix else surprise

        labels.store_loss(plan, out, None, reduction, term, others)

    return Node([labels.result(reduction), like(input)], lower, converts=True)


def _with_probabilities(
    input: View, target: View, weight: View | None, reduction: str, smoothing: float
) -> Node:
    scores, wide = classes_last(input), input.dtype.compute
    check_shape(target, input.shape)
    if weight:
        check_shape(weight, scores.shape[-1:])
    shape = scores.shape[:-1]

    def lower(plan: Plan, out: View, softmax_less_target: View | None = None) -> None:
        partition, losses = log_partition(plan, scores, None), plan.scratch(shape, wide)
        operands = weight, classes_last(target), smoothing
        _expected_surprise(plan, losses, scores, partition, *operands)
        store_loss(plan, out, identity, [losses], shape, reduction, wide)
        if softmax_less_target:
            map_elements(
                plan, lambda x, top, rest, t: exp_negative(x - top - rest) - t.to(x.dtype),
                [softmax_less_target], [scores, *partition, target], work=15, name="loss gradient",
            )  # fmt: skip

    result = Result(shape if reduction == NONE else (), input.dtype)
    return Node([result, like(input)], lower, converts=True)


@operator(dtypes=FLOATS, others={"target": LABELS + FLOATS})
def cross_entropy(
    input: View, target: View, weight: View | None = None, *, ignore_index: Integer = -100,
    reduction: Choice = "mean", label_smoothing: float = 0.0,
) -> Node:  # fmt: skip
    """`nll_loss` of `log_softmax`, which is not stored. The classes are on axis 1.

    `target` holds classes, or probabilities in the shape of `input`. A class that is out of range,
    and is not `ignore_index`, fails at synchronise.
    """
    how, smoothing, checks = named(reduction), _smoothing(label_smoothing), []
    if target.dtype.is_float:
        node = _with_probabilities(input, target, weight, how, smoothing)
        message = "ignore_index is {0}, but a target of probabilities has no classes to ignore"
        checks.append(Check([ignore_index], lambda index: index < 0, message))
    else:
        node = _with_labels(Labels(input, target, weight, ignore_index), how, smoothing, input)
    return Node(node.results[:1], node.lower, converts=True, checks=checks)


@operator(
    f"CrossEntropyLoss(self, target, weight?, {_SETTINGS}, return_zloss,"
    " loss: Out, log_prob: Out, zloss: Out?, lse_for_zloss: Out?)",
    dtypes=FLOATS,
    others={"target": LABELS},
    returns="loss, log_prob, zloss, lse_for_zloss",
)
def cross_entropy_loss(
    input: View, target: View, weight: View | None = None, reduction: Choice = "mean",
    ignore_index: Integer = -100, label_smoothing: float = 0.0,
    lse_square_scale_for_zloss: float = 0.0, return_zloss: bool = False,
) -> Node:  # fmt: skip
    """`cross_entropy` with classes, and the log-probabilities that its gradient needs.

    The z-loss has no documented meaning. Its settings are refused, and its two outputs left alone.
    """
    _refuse_zloss(lse_square_scale_for_zloss=lse_square_scale_for_zloss, return_zloss=return_zloss)
    labels = Labels(input, target, weight, ignore_index)
    node = _with_labels(labels, named(reduction), _smoothing(label_smoothing), input)
    return Node([*node.results, None, None], node.lower, converts=True)


def _slope(log_prob: Value, place: Value, label: Value, share: Value, *smooth: Value) -> Value:
    if not smooth:
        return exp(log_prob) * share - where(place == label, share, 0)
    plain, weight, weights, amount, classes = (value.to(share.dtype) for value in smooth)
    share, spread = share * (1 - amount), plain * (amount / classes)
    target = where(place == label, share, 0) + spread * weight
    return exp(log_prob) * (share + spread * weights) - target


@operator(
    f"CrossEntropyLossGrad(grad_loss, log_prob, target, weight?, grad_zloss?, lse_for_zloss?,"
    f" {_SETTINGS}, grad_input: Out)",
    dtypes=FLOATS,
    others={"target": LABELS},
)
def cross_entropy_loss_grad(
    grad_loss: View, log_prob: View, target: View, weight: View | None = None,
    grad_zloss: View | None = None, lse_for_zloss: View | None = None, reduction: Choice = "mean",
    ignore_index: Integer = -100, label_smoothing: float = 0.0,
    lse_square_scale_for_zloss: float = 0.0,
) -> Node:  # fmt: skip
    """The gradient of `cross_entropy_loss` for its input. The z-loss's arguments are refused."""
    _refuse_zloss(
        grad_zloss=grad_zloss,
        lse_for_zloss=lse_for_zloss,
        lse_square_scale_for_zloss=lse_square_scale_for_zloss,
    )
    labels, how = Labels(log_prob, target, weight, ignore_index), named(reduction)
    grad, smoothing = incoming(grad_loss, how, labels.shape), _smoothing(label_smoothing)

    def lower(plan: Plan, out: View) -> None:
        divisor = labels.sum_weights(plan) if how == MEAN else None
        place, label, plain, share = labels.shares(plan, grad, divisor)
        sources = [labels.scores, place, label, share]
        if smoothing:
            each, weights = (
                weight or literal(1.0).expand([labels.classes]),
                plan.scratch((), labels.wide),
            )
            reduce_axes(plan, total(labels.wide), [weights], [each], [0])
            sources += [
                plain,
                each,
                weights,
                plan.constant(smoothing, labels.wide),
                integer(labels.classes),
            ]
        map_elements(plan, _slope, [classes_last(out)], sources, work=20, name="loss gradient")

    return Node([like(log_prob)], lower, in_place=[log_prob], converts=True)


@operator(
    "SoftmaxCrossEntropyWithLogits(logits, labels, loss: Out, grad_logits: Out)",
    dtypes=FLOATS,
    returns="loss, grad_logits",
)
def softmax_cross_entropy_with_logits(logits: View, labels: View) -> Node:
    """Each row's `cross_entropy`, and its gradient `softmax(logits) - labels`."""
    check_rank(logits, 2)
    return _with_probabilities(logits, labels, None, NONE, 0.0)


def _with_log_prob(input: Any, target: Any, weight: Any, settings: dict[str, Any]) -> Any:
    if target.dtype.kind in "iu":
        return F.cross_entropy_loss(input, target, weight, **settings).loss
    axis, smoothing = min(input.ndim - 1, 1), settings["label_smoothing"]
    target = widened(target)
    target = (
        target * (1 - smoothing) + smoothing / max(input.shape[axis], 1) if smoothing else target
    )
    target = target if weight is None else target * weight[(..., *[None] * (input.ndim - axis - 1))]
    losses = -(F.log_softmax(widened(input), axis) * target).sum(axis)
    how = named(settings["reduction"])
    return alike(losses if how == NONE else losses.mean() if how == MEAN else losses.sum(), input)


def _from_log_softmax(logits: Any, labels: Any) -> Any:
    log_prob, labels = F.log_softmax(widened(logits), 1), widened(labels)
    return alike(-(log_prob * labels).sum(1), logits), alike(F.exp(log_prob) - labels, logits)


gradient(softmax_cross_entropy_with_logits, through=_from_log_softmax)
gradient(cross_entropy, through=_with_log_prob)
gradient(
    cross_entropy_loss,
    input=lambda g, results, target, weight, reduction, ignore_index, label_smoothing: (
        F.cross_entropy_loss_grad(
            g, results[1], target, weight, None, None, reduction, ignore_index, label_smoothing
        )
    ),
    unrounded=True,
)
