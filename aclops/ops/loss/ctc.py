"""The loss of connectionist temporal classification."""

from __future__ import annotations

import math
from itertools import accumulate
from typing import Any

import numpy as np

from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOATS, INT32, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.loss import ctc
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import Choice, Ints, operator
from aclops.ops.gradients import F, alike, gradient
from aclops.ops.loss.reduction import MEAN, NONE, incoming, named, store_loss

_TARGETS = {"targets": (INT32, INT64)}
_INPUTS = "log_probs, targets, input_lengths, target_lengths"


class _Batch:
    def __init__(
        self, log_probs: View, targets: View, frames: Ints, labels: Ints, blank: int
    ) -> None:
        check_rank(log_probs, 3)
        check_rank(targets, 1, 2)
        steps, self.size, classes = log_probs.shape
        require(0 <= blank < classes, f"blank is {blank}, but there are {classes} classes")
        for name, lengths, most in (
            ("input_lengths", frames, steps),
            ("target_lengths", labels, targets.shape[-1]),
        ):
            require(
                len(lengths) == self.size, f"{name} has {len(lengths)} entries, not {self.size}"
            )
            for length in lengths:
                require(0 <= length <= most, f"{name} has {length}, but must be from 0 to {most}")
        check_shape(targets, (self.size, targets.shape[1]) if targets.ndim == 2 else (sum(labels),))
        spans = [targets.shape[1]] * self.size if targets.ndim == 2 else labels
        self._table = list(zip(frames, labels, accumulate(spans, initial=0), strict=False))
        self._log_probs, self._targets, self._blank = log_probs, targets, blank
        self.wide = log_probs.dtype.compute
        self.lattice: Shape = self.size, steps, 2 * max(labels, default=0) + 1

    def sequences(self, plan: Plan) -> ctc.Sequences:
        return ctc.Sequences(
            dense(plan, self._log_probs, self.wide), dense(plan, self._targets, INT64),
            plan.constant(self._table, INT64), self._blank, self.lattice[2],
        )  # fmt: skip


@operator(dtypes=FLOATS, others=_TARGETS)
def ctc_loss(
    log_probs: View, targets: View, input_lengths: Ints, target_lengths: Ints, blank: int = 0,
    reduction: Choice = "mean", zero_infinity: bool = False,
) -> Node:  # fmt: skip
    """Minus the log-probability of all alignments of each target. `log_probs` is (T, N, C).

    The lengths are part of the plan. A label that is not a class fails at synchronise.
    """
    is_single, how = log_probs.ndim == 2, named(reduction)
    batched = log_probs.unsqueeze(1) if is_single else log_probs
    targets = targets.unsqueeze(0) if is_single and targets.ndim == 1 else targets
    batch = _Batch(batched, targets, input_lengths, target_lengths, blank)
    shape = () if is_single else (batch.size,)

    def term(loss: Value, divisor: Value) -> Value:
        return (where(loss == math.inf, 0, loss) if zero_infinity else loss) / divisor

    def lower(plan: Plan, out: View) -> None:
        losses = plan.scratch(shape, batch.wide)
        ctc.forward(plan, batch.sequences(plan), losses, None)
        divisors = [max(length, 1) if how == MEAN else 1 for length in target_lengths]
        sources = [losses, plan.constant(divisors, batch.wide).reshape(shape)]
        store_loss(plan, out, term, sources, shape, how, batch.wide)

    return Node([Result(shape if how == NONE else (), log_probs.dtype)], lower, converts=True)


@operator(
    f"CtcLoss({_INPUTS}, blank, zero_infinity, neg_log_likelihood: Out, log_alpha: Out)",
    dtypes=FLOATS,
    others=_TARGETS,
    returns="neg_log_likelihood, log_alpha",
)
def ctc_loss_forward(
    log_probs: View, targets: View, input_lengths: Ints, target_lengths: Ints, blank: int = 0,
    zero_infinity: bool = False,
) -> Node:  # fmt: skip
    """Each sample's `ctc_loss`, and the forward variables. For 16 bits both are float32.

    `log_alpha` is (N, T, 2 * longest target + 1), with -inf past a sample's lengths. As in
    PyTorch, `zero_infinity` has no effect here: the gradient needs to see an infinite loss.
    """
    batch = _Batch(log_probs, targets, input_lengths, target_lengths, blank)

    def lower(plan: Plan, losses: View, log_alpha: View) -> None:
        with dense_output(plan, losses) as packed, dense_output(plan, log_alpha) as lattice:
            ctc.forward(plan, batch.sequences(plan), packed, lattice)

    return Node([Result((batch.size,), batch.wide), Result(batch.lattice, batch.wide)], lower)


@operator(
    f"CtcLossBackward(grad, {_INPUTS}, neg_log_likelihood, log_alpha, blank, zero_infinity,"
    " grad_input: Out)",
    dtypes=FLOATS,
    others=_TARGETS,
)
def ctc_loss_backward(
    grad: View, log_probs: View, targets: View, input_lengths: Ints, target_lengths: Ints,
    neg_log_likelihood: View, log_alpha: View, blank: int = 0, zero_infinity: bool = False,
) -> Node:  # fmt: skip
    """The gradient of `ctc_loss_forward`. As in PyTorch, it assumes normalised `log_probs`."""
    batch = _Batch(log_probs, targets, input_lengths, target_lengths, blank)
    grads = incoming(grad, NONE, (batch.size,)).expand((batch.size,))
    check_shape(neg_log_likelihood, (batch.size,))
    check_shape(log_alpha, batch.lattice)

    def lower(plan: Plan, out: View) -> None:
        given = [dense(plan, view, batch.wide) for view in (grads, neg_log_likelihood, log_alpha)]
        with dense_output(plan, out, batch.wide) as packed:
            ctc.backward(plan, batch.sequences(plan), packed, given, zero_infinity)

    return Node([Result(log_probs.shape, log_probs.dtype)], lower, converts=True)


def _with_saved(log_probs: Any, targets: Any, settings: dict[str, Any]) -> Any:
    how, is_single = named(settings.pop("reduction")), log_probs.ndim == 2
    targets = targets[None] if is_single and targets.ndim == 1 else targets
    losses = F.ctc_loss_forward(
        log_probs[:, None] if is_single else log_probs, targets, **settings
    )[0]
    losses = F.where(losses == math.inf, 0, losses) if settings["zero_infinity"] else losses
    if how == MEAN:
        losses = (losses / np.maximum(settings["target_lengths"], 1).astype(np.int64)).mean()
    return alike(losses if how == NONE and not is_single else losses.sum(), log_probs)


gradient(ctc_loss, through=_with_saved)
gradient(
    ctc_loss_forward,
    log_probs=lambda g, log_probs, targets, results, settings: F.ctc_loss_backward(
        g, log_probs, targets, neg_log_likelihood=results[0], log_alpha=results[1], **settings
    ),
)
