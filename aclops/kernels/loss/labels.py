"""Sparse label sequences: reading them for a loss, and writing a decoder's. All is int64."""

from __future__ import annotations

from aclops.codegen.dsl import report
from aclops.codegen.legacy import In, Out, kernel


@kernel
def list_targets(
    begin: int, end: int, table: Out, targets: Out, owners: In, values: In, frames: In, count: int,
    samples: int, steps: int, blank: int, collapses: int, ignores_longer: int,
    bad_frames: In, bad_owner: In, bad_label: In, too_long: In,
) -> None:  # fmt: skip
    """Fills the table and the targets of `Sequences`. Labels from the blank up end a sequence."""
    k = 0
    for sample in range(samples):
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
        if not 0 <= used <= steps:
            report(bad_frames, sample, used)
            return
        if length > used:
            if not ignores_longer:
                report(too_long, sample, length)
                return
            length = used + 1  # as impossible, and within the lattice
        table[3 * sample], table[3 * sample + 1], table[3 * sample + 2] = used, length, start
    if k < count:
        report(bad_owner, k, owners[k])


@kernel
def list_decoded(
    begin: int, end: int, indices: Out, row: int, column: int, values: Out, stride: int, room: int,
    shape: Out, count: Out, best: In, frames: In, samples: int, steps: int, blank: int, merges: int,
    bad_frames: In, no_room: In,
) -> None:  # fmt: skip
    """`best` has each frame's class, and is (steps, samples)."""
    total = longest = 0
    for sample in range(samples):
        if not 0 <= frames[sample] <= steps:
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
