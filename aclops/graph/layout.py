"""Places a graph's tensors in one workspace, so that those whose lives do not meet share memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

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
    found = set[int]()
    for step in stage:
        _, _, words, reads, _, places, reached = step.binding
        found.update([words[k] for k in places], [reads[k].slot for k in reached])
    return found - {frame.ZERO}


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
    # A last span is always there, above all others. One that is not placed yet is empty, at 0.
    first, last = np.array([*map(lives.get, order), (0, 1 << 30)], np.int32).T.copy()
    spans, found = np.zeros((2, len(first)), np.int64), {}
    spans[:, -1] = np.iinfo(np.int64).max
    for k, slot in enumerate(order):
        (start, end), size = lives[slot], round_up(sizes[slot], ALIGNMENT)
        met = spans.compress((first <= end) & (last >= start), 1)
        met.sort()  # starts and ends apart, which leaves the gaps as they are
        found[slot] = offset = met.item(1, (met[0, 1:] - met[1, :-1] >= size).argmax())
        spans[0, k], spans[1, k] = offset, offset + size
    return found, int(spans[1, :-1].max(initial=0))


class _Moved(Sequence[View]):
    """Views after their moves. They are made on demand, since a launch needs only the words."""

    __slots__ = ("_moves", "_views")

    def __init__(self, views: Sequence[View], moves: Moves) -> None:
        self._views, self._moves = views, moves

    def __len__(self) -> int:
        return len(self._views)

    def __getitem__(self, number: Any) -> Any:
        view = self._views[number]
        slot, shift = self._moves.get(view.slot, (view.slot, 0))
        return replace(view, slot=slot, offset=view.offset + shift)


def relocated(stages: Stages, moves: Moves, origin: Origin | None = None) -> Stages:
    def step(old: Step) -> Step:
        name, address, words, reads, writes, places, reached = old.binding
        words, views = list(words), (_Moved(reads, moves), _Moved(writes, moves))
        for place in places:
            if words[place] in moves:
                words[place], shift = moves[words[place]]
                words[place + 1] += shift
        binding = Binding(name, address, words, *views, places, reached)
        work = old.items, old.nanoseconds, old.flops, old.slabs
        return Step(old.name, binding, *work, origin or old.origin, old.streams)

    return [list(map(step, stage)) for stage in stages]
