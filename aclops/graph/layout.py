"""Places a graph's tensors in one workspace, so that those whose lives do not meet share memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from aclops.core import frame
from aclops.core.plan import ALIGNMENT, Binding, Origin, Step, round_up
from aclops.core.view import View

Stages = list[list[Step]]
# For a slot: the slot that it turns into, and the bytes to add to its offsets.
Moves = Mapping[int, tuple[int, int]]


def slots(views: Iterable[View]) -> set[int]:
    return {view.slot for view in views} - {frame.ZERO}


def mentioned(stage: Sequence[Step]) -> set[int]:
    return slots([view for step in stage for view in (*step.binding.reads, *step.binding.writes)])


def lifetimes(stages: Stages) -> dict[int, tuple[int, int]]:
    """The first and the last stage that use each slot."""
    found: dict[int, tuple[int, int]] = {}
    for number, stage in enumerate(stages):
        for slot in mentioned(stage):
            found[slot] = found.get(slot, (number,))[0], number
    return found


def offsets(
    lives: Mapping[int, tuple[int, int]], sizes: Mapping[int, int]
) -> tuple[dict[int, int], int]:
    """Each slot's offset, and the whole size. The largest go first, into the lowest gap."""
    order = sorted(lives, key=lambda slot: (-sizes[slot], lives[slot], slot))
    placed = np.zeros((4, len(order)), np.int64)  # sorted by their offsets
    (first, last, low, high), found = placed, {}
    for k, slot in enumerate(order):
        (start, end), size, offset = lives[slot], round_up(sizes[slot], ALIGNMENT), 0
        met = np.flatnonzero((first[:k] <= end) & (last[:k] >= start))
        if met.size and low[met[0]] < size:
            floors = np.maximum.accumulate(high[met])
            gaps = np.flatnonzero(low[met[1:]] - floors[:-1] >= size)
            offset = int(floors[gaps[0] if gaps.size else -1])
        place = np.searchsorted(low[:k], offset, "right")
        placed[:, place + 1 : k + 1] = placed[:, place:k]
        placed[:, place], found[slot] = (start, end, offset, offset + size), offset
    return found, int(high.max(initial=0))


def relocated(stages: Stages, moves: Moves, origin: Origin | None = None) -> Stages:
    def moved(v: View) -> View:
        if v.slot not in moves:
            return v
        slot, shift = moves[v.slot]
        offset = v.offset + shift
        return View(slot, v.dtype, v.shape, v.strides, offset, v.pitch, v.is_scalar, v.name)

    def step(old: Step) -> Step:
        name, address, words, reads, writes, places, reached = old.binding
        words, reads, writes = list(words), list(map(moved, reads)), list(map(moved, writes))
        for place in places:
            if words[place] in moves:
                words[place], shift = moves[words[place]]
                words[place + 1] += shift
        binding = Binding(name, address, words, reads, writes, places, reached)
        work = old.items, old.nanoseconds, old.flops, old.slabs
        return Step(old.name, binding, *work, origin or old.origin)

    return [list(map(step, stage)) for stage in stages]
