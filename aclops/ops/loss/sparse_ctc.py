"""Connectionist temporal classification with sparse labels, where the last class is the blank."""

from __future__ import annotations

from aclops.codegen.vector import where
from aclops.core.dtypes import FLOATS, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.iter.expression import positions
from aclops.kernels.loss import ctc
from aclops.kernels.loss.ctc_labels import Labelling, LabelStrides, list_decoded, list_targets
from aclops.kernels.loss.logsumexp import log_partition
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import operator
from aclops.ops.gradients import gradient
from aclops.ops.loss.classes import LABELS
from aclops.ops.reduce import extremes


def _sizes(logits: View, lengths: View) -> tuple[int, int, int]:
    """The frames, the samples and the blank."""
    check_rank(logits, 3)
    steps, samples, classes = logits.shape
    require(classes, f"{logits.name} has shape {logits.shape}, but must have classes")
    check_shape(lengths, (samples,))
    return steps, samples, classes - 1


def _bad_length(lengths: View, steps: int) -> str:
    return f"{lengths.name}[{{0}}] is {{1}}, but must be from 0 to {steps}"


@operator(
    "SparseCtcLoss(logits, labels_indices, labels_values, sequence_length, collapse_repeated, "
    "merge_repeated, ignore_longer, loss: Out, grad_logits: Out)",
    dtypes=FLOATS,
    others=dict.fromkeys(("labels_indices", "labels_values", "sequence_length"), LABELS),
    returns="loss, grad_logits",
)
def sparse_ctc_loss(
    logits: View, labels_indices: View, labels_values: View, sequence_length: View,
    collapse_repeated: bool = False, merge_repeated: bool = True, ignore_longer: bool = False,
) -> Node:  # fmt: skip
    """Each sample's `ctc_loss` of logits (T, N, C), and its gradient. The blank is the last class.

    The labels are in the order of their samples, which the first column of `labels_indices` gives.
    Labels from the blank up may only trail a sequence, and are dropped. `collapse_repeated` first
    joins equal neighbours. Without `merge_repeated`, each frame that is not blank is a label.

    A sample with no alignment has an infinite loss and a zero gradient. Bad labels and lengths fail
    at synchronise, and so do more labels than frames, unless `ignore_longer` is set.
    """
    (steps, samples, blank), wide = _sizes(logits, sequence_length), logits.dtype.compute
    check_rank(labels_values, 1)
    count = labels_values.size
    check_shape(labels_indices, (count, 2))

    def lower(plan: Plan, loss: View, grad: View) -> None:
        table, targets = plan.scratch((samples, 3), INT64), plan.scratch((count,), INT64)
        given = labels_indices.select(1, 0), labels_values, sequence_length
        owners, values, frames = (dense(plan, view, INT64) for view in given)
        rules = Labelling(
            samples=samples, steps=steps, blank=blank, collapses=collapse_repeated, count=count,
            ignores_longer=ignore_longer,
        )  # fmt: skip
        plan.launch(
            list_targets, 1, 2 * count + samples, rules=rules, table=table, targets=targets,
            owners=owners, values=values, frames=frames,
            bad_frames=_bad_length(sequence_length, steps),
            bad_owner=f"labels_indices[{{0}}] has sample {{1}}, out of order or not of {samples}",
            bad_label="sample {0} has the label {1}, which is negative or follows a blank",
            too_long="sample {0} has {1} labels, which is more than its sequence_length",
        )  # fmt: skip
        log_probs = plan.scratch(logits.shape, wide)
        if steps:
            log_partition(plan, logits, log_probs)
        states = 2 * min(count, steps + 1) + 1
        sequences = ctc.Sequences(log_probs, targets, table, blank, states)
        with dense_output(plan, loss, wide) as losses, dense_output(plan, grad, wide) as slopes:
            ctc.forward_backward(plan, sequences, losses, slopes, merges=merge_repeated)

    results = [Result((samples,), logits.dtype), Result(logits.shape, logits.dtype)]
    return Node(results, lower, converts=True)


@operator(
    "CtcGreedyDecode(logits, sequence_length, merge_repeated, indices: Out, values: Out, "
    "shape: Out, cost: Out)",
    dtypes=FLOATS,
    others={"sequence_length": LABELS},
    returns="indices, values, shape, cost",
)
def ctc_greedy_decode(logits: View, sequence_length: View, merge_repeated: bool = True) -> Node:
    """The first best class of each frame of (T, N, C), less the blanks, which are the last class.

    The labels come as a sparse int64 matrix with a row for each sample. `cost` is (N, 1): minus the
    sum of the best scores. A length that is not from 0 to T fails at synchronise.
    """
    steps, samples, blank = _sizes(logits, sequence_length)

    def lower(plan: Plan, indices: View, values: View, shape: View, cost: View) -> None:
        tops, best = (plan.scratch((steps, samples), dtype) for dtype in (logits.dtype, INT64))
        frames = dense(plan, sequence_length, INT64)
        if best.size:
            extremes.max(logits, 2).lower(plan, tops, best)
        (row, column), room = indices.strides, min(indices.shape[0], values.size)
        strides = LabelStrides(row=row, column=column, value=values.strides[0])
        rules = Labelling(
            samples=samples, steps=steps, blank=blank, collapses=merge_repeated, count=room
        )
        with dense_output(plan, shape) as size:
            plan.launch(
                list_decoded, 1, 2 * best.size, rules=rules, indices=indices, values=values,
                strides=strides, shape=size, count=plan.count(), best=best, frames=frames,
                bad_frames=_bad_length(sequence_length, steps),
                no_room="there are {0} labels, but indices and values have room for {1}",
            )  # fmt: skip
        reduce_axes(
            plan, total(logits.dtype.compute), [cost.select(1, 0)],
            [tops, positions((steps, 1)), frames], [0],
            terms=lambda top, step, length: where(step < length, -top, 0), name="cost",
        )  # fmt: skip

    most, only = steps * samples, (INT64,)
    lists = [Result(shape, INT64, None, only, (0, 0)) for shape in ((most, 2), (most,))]
    return Node(
        [*lists, Result((2,), INT64, None, only), Result((samples, 1), logits.dtype)], lower
    )


gradient(sparse_ctc_loss, logits=lambda g, results: g[:, None] * results[1])
