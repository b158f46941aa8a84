"""Sparse int64 labels: read for `sparse_ctc_loss`, and written by `ctc_greedy_decode`."""

from __future__ import annotations

from aclops.codegen.dsl import Fault, In, Out, Struct, assign, kernel, report, struct_at
from aclops.kernels.loss.ctc import Extent


class Labelling(Struct):
    samples: int
    steps: int
    blank: int
    collapses: bool  # equal neighbours are one label
    count: int  # of the labels, or of the room for them
    ignores_longer: bool = False


class LabelStrides(Struct):
    """Of the indices, and of the values."""

    row: int
    column: int
    value: int


@kernel
def list_targets(
    begin: int, end: int, rules: Labelling, table: Out, targets: Out, owners: In, values: In,
    frames: In, bad_frames: Fault, bad_owner: Fault, bad_label: Fault, too_long: Fault,
) -> None:  # fmt: skip
    """Fills the table and the targets of `Sequences`. Labels from the blank up end a sequence."""
    k, count, blank, collapses = 0, rules.count, rules.blank, rules.collapses
    for sample in range(rules.samples):
        start, length, has_ended = k, 0, False
        while k < count and owners[k] == sample:
            label = values[k]
            if label >= blank:
                has_ended = True
            elif label < 0 or has_ended:
                report(bad_label, sample, label)
                return
            elif not (collapses and length and label == values[k - 1]):
                targets[start + length] = label
                length += 1
            k += 1
        used = frames[sample]
        if not 0 <= used <= rules.steps:
            report(bad_frames, sample, used)
            return
        if length > used:
            if not rules.ignores_longer:
                report(too_long, sample, length)
                return
            length = used + 1  # as impossible, and within the lattice
        assign(struct_at(table, Extent)[sample], used, length, start)
    if k < count:
        report(bad_owner, k, owners[k])


@kernel
def list_decoded(
    begin: int, end: int, rules: Labelling, indices: Out, values: Out, strides: LabelStrides,
    shape: Out, count: Out, best: In, frames: In, bad_frames: Fault, no_room: Fault,
) -> None:  # fmt: skip
    """`best` has each frame's class, and is (steps, samples)."""
    samples, blank, merges, room = rules.samples, rules.blank, rules.collapses, rules.count
    row, column, stride = strides.row, strides.column, strides.value
    total = longest = 0
    for sample in range(samples):
        if not 0 <= frames[sample] <= rules.steps:
            report(bad_frames, sample, frames[sample])
            return
        length, previous = 0, blank
        for step in range(frames[sample]):
            label = best[step * samples + sample]
            if label != blank and not (merges and label == previous):
                if total < room:
                    indices[total * row], indices[total * row + column] = sample, length
                    values[total * stride] = label
                total, length = total + 1, length + 1
            previous = label
        longest = max(longest, length)
    if total > room:
        report(no_room, total, room)
        return
    shape[0], shape[1], count[0] = samples, longest, total
