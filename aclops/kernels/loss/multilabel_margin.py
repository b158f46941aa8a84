"""The hinge between a sample's labelled classes and its others: for `multilabel_margin_loss`."""

from __future__ import annotations

from aclops.codegen.dsl import (
    Fault, In, Out, Plan, Value, Var, View, constant, greater, lanes_of, lesser, loop, report,
    traced_kernel, vectors, when, where,
)  # fmt: skip
from aclops.kernels.iter.strips import Sums


@traced_kernel
def margin_rows(
    begin: Value, end: Value, scores: In, targets: In, classes: Value, losses: Out, marks: Out,
    fault: Fault,
) -> None:  # fmt: skip
    dtype, lanes = scores.dtype, lanes_of(scores.dtype)
    for row in loop(begin, end):
        x, labels, is_target = (tensor + row * classes for tensor in (scores, targets, marks))
        for i, mask in vectors(classes, lanes):
            (is_target + i).store(constant(0, dtype, lanes), mask)
        count, sums = Var(classes), Sums(1, dtype)
        for k in loop(0, classes):
            label = labels[k]
            is_class = (label >= 0) & (label < classes)
            with when(~is_class & (label != -1), rare=True):
                report(fault, label, classes)
            count.value = lesser(count.value, where(is_class, classes, k))
            with when(k < count.value):
                is_target[label] = 1
        for k in loop(0, count.value):
            margin = 1 - x[labels[k]]
            for piece in sums.pieces(classes):
                hinge = greater(margin + piece.load(x), 0)
                sums.add(piece, where(piece.load(is_target) == 0, hinge, 0))
        losses[row] = sums.results()[0] / classes.to(dtype)


def sum_margins(plan: Plan, losses: View, is_target: View, x: View, labels: View) -> None:
    """All are contiguous, and `labels` is int64."""
    rows, classes = x.shape
    plan.launch(
        margin_rows, rows, 20 + classes * (1 + 0.005 * classes), scores=x, targets=labels,
        classes=classes, losses=losses, marks=is_target,
        fault="target has {0}, but must have -1 or one of the {1} classes",
    )  # fmt: skip
