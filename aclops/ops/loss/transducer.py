"""The loss of a recurrent transducer."""

from __future__ import annotations

import math

from aclops.codegen.math.exponential import exp
from aclops.codegen.pointer import gather
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOATS, INT32, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense_output, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Position, active, fail_where, integer, positions
from aclops.kernels.loss.logsumexp import log_partition
from aclops.kernels.loss.rnnt import Lattice
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import operator
from aclops.ops.gradients import gradient
from aclops.ops.loss.classes import LABELS


def _bounded(value: Value, least: Value, most: Value) -> Value:
    fail_where((value.to(INT64) < least) | (value.to(INT64) > most), value.to(INT64))
    return value


def _lengths(plan: Plan, given: View, least: int, most: int) -> View:
    checked = plan.scratch(given.shape, INT64)
    fault = f"{given.name} has {{0}}, but must be from {least} to {most}"
    map_elements(plan, _bounded, [checked], [given, integer(least), integer(most)], fault=fault)
    return checked


def _used(label: Value, node: Value, count: Value, most: Value) -> Value:
    return _bounded(where(node < count, label, 0), most - most, most)


def _slope(
    x: Value, top: Value, logarithm: Value, by_blank: Value, by_label: Value, place: Value,
    blank: Value, label: Value,
) -> Value:  # fmt: skip
    reached, place = by_blank + by_label, place.to(INT32)
    taken = where(place == blank.to(INT32), by_blank, 0) + where(place == label, by_label, 0)
    return where(reached == 0, 0, exp(x - top - logarithm) * reached - taken)


@operator(
    "RnntLoss(logits, targets, logit_lengths, target_lengths, blank, loss: Out, grad_logits: Out)",
    dtypes=FLOATS,
    others=dict.fromkeys(("targets", "logit_lengths", "target_lengths"), LABELS),
    returns="loss, grad_logits",
)
def rnnt_loss(
    logits: View, targets: View, logit_lengths: View, target_lengths: View, blank: int = 0
) -> Node:
    """Each sample's transducer loss, and its gradient. `logits` is (N, T, U + 1, C).

    `targets` is (N, U), and there are fewer than 2^31 classes. What lies past a sample's lengths is
    ignored. A bad length, or a label that is not a class, fails at synchronise.
    """
    check_rank(logits, 4)
    (samples, steps, nodes, classes), wide = logits.shape, logits.dtype.compute
    require(
        steps and nodes and classes < 1 << 31,
        f"{logits.name} has shape {logits.shape}, but needs a frame, a node and under 2^31 classes",
    )
    require(0 <= blank < classes, f"blank is {blank}, but there are {classes} classes")
    check_shape(targets, (samples, nodes - 1))
    check_shape(logit_lengths, (samples,))
    check_shape(target_lengths, (samples,))

    def moves(first: Value, stride: Value, label: Value, *others: Value) -> tuple[Value, Value]:
        blank, top, logarithm, step, frames, node, count = others
        found = []
        for chosen, is_inside in ((blank, node <= count), (label.to(INT64), node < count)):
            is_used = active((step < frames) & is_inside)
            score = gather((first + chosen * stride).spread(is_used.lanes), logits.dtype, is_used)
            found.append(where(is_used, score - top - logarithm, -math.inf))
        return found[0], found[1]

    def lower(plan: Plan, loss: View, grad: View) -> None:
        frames = _lengths(plan, logit_lengths, 1, steps).split(0, samples, 1, 1)
        counts = _lengths(plan, target_lengths, 0, nodes - 1).split(0, samples, 1, 1)
        labels = plan.scratch((samples, 1, nodes), INT32)
        zero(plan, labels)
        map_elements(
            plan, _used, [labels.narrow(2, 0, nodes - 1)],
            [targets.unsqueeze(1), positions((nodes - 1,)), counts, integer(classes - 1)],
            fault=f"{targets.name} has the label {{0}}, but there are {classes} classes",
        )  # fmt: skip
        partition = log_partition(plan, logits, None)
        lattice = Lattice(plan, samples, steps, nodes, wide)
        sources: list[View | Position] = [
            Position(logits.select(3, 0), logits), integer(logits.strides[3] * logits.dtype.size),
            labels, integer(blank), *(view.select(3, 0) for view in partition),
            positions((steps, 1)), frames, positions((nodes,)), counts,
        ]  # fmt: skip
        map_elements(plan, moves, [lattice.blanks, lattice.labels], sources, work=40, name="moves")
        with dense_output(plan, loss, wide) as losses:
            lattice.solve(losses, frames, counts)
        flows = lattice.blanks.unsqueeze(3), lattice.labels.unsqueeze(3)
        sources = [logits, *partition, *flows, positions((classes,)), integer(blank)]
        map_elements(
            plan, _slope, [grad], [*sources, labels.unsqueeze(3)], work=25, name="loss gradient"
        )

    results = [Result((samples,), logits.dtype), Result(logits.shape, logits.dtype)]
    return Node(results, lower, converts=True)


gradient(rnnt_loss, logits=lambda g, results: g[:, None, None, None] * results[1])
