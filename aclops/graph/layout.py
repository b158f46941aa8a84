"""Places a graph's tensors in one workspace, so that those whose lives do not meet share memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from aclops.core.plan import ALIGNMENT, Step, round_up
from aclops.core.view import View
from aclops.graph.tasks import Stages, mentioned

# For a slot: the slot that it turns into, and the bytes to add to its offsets.
Moves = Mapping[int, tuple[int, int]]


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


def relocated(stages: Stages, moves: Moves) -> Stages:
    def moved(view: View) -> View:
        slot, shift = moves.get(view.slot, (view.slot, 0))
        return replace(view, slot=slot, offset=view.offset + shift)

    def step(old: Step) -> Step:
        binding, words = old.binding, list(old.binding.words)
        for place in binding.places:
            words[place], shift = moves.get(words[place], (words[place], 0))
            words[place + 1] += shift
        reads, writes = list(map(moved, binding.reads)), list(map(moved, binding.writes))
        return replace(old, binding=binding._replace(words=words, reads=reads, writes=writes))

    return [list(map(step, stage)) for stage in stages]
