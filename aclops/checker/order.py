"""What is ordered before what, by vector clocks, and the memory that unfinished work uses.

Work counts as unfinished until the host has learnt otherwise, however long ago it ran. Nothing
here therefore depends on timing. All the host's threads share what one of them has learnt, since
they may order themselves by means that we cannot see.
"""

from __future__ import annotations

import itertools
import weakref
from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from aclops.checker.footprints import Use
from aclops.checker.regions import Region
from aclops.checker.reports import Operation
from aclops.executor.stream import Stream
from aclops.executor.tasks import Task


class Point(NamedTuple):
    """Task number `tick` of a lane, and the latest task of each other lane that it follows."""

    lane: Lane
    tick: int
    after: Mapping[Lane, int]

    @property
    def past(self) -> dict[Lane, int]:
        return {**self.after, self.lane: self.tick}

    def follows(self, other: Point) -> bool:
        seen = self.tick if other.lane is self.lane else self.after.get(other.lane, 0)
        return seen >= other.tick


class Access(NamedTuple):
    use: Use
    operation: Operation
    point: Point
    owner: Callable[[], object]


class Lane:
    """A stream's accesses that the host has not waited for. Of equal ones it keeps the latest."""

    def __init__(self) -> None:
        self.tick = self.finished = 0
        self.after: Mapping[Lane, int] = {}  # shared by points, so replaced and never changed
        self.accesses: OrderedDict[tuple[Region, bool], Access] = OrderedDict()
        # By the bits of their extent, which bounds how far before an address a match can start.
        self._sorted: dict[int, list[tuple[Region, bool]]] = {}

    def add(self, access: Access) -> None:
        key = region, _ = access.use.region, access.use.writes
        if self.accesses.pop(key, None) is None:
            insort(self._sorted.setdefault(_bits(region), []), key)
        self.accesses[key] = access

    def finish(self, tick: int) -> None:
        self.finished = max(self.finished, tick)
        while self.accesses and next(iter(self.accesses.values())).point.tick <= tick:
            key, _ = self.accesses.popitem(last=False)
            keys = self._sorted[_bits(key[0])]
            del keys[bisect_left(keys, key)]

    def near(self, region: Region) -> Iterator[Access]:
        for bits, keys in list(self._sorted.items()):
            first = bisect_left(keys, region.low - (1 << bits), key=_low)
            for key in keys[first : bisect_left(keys, region.high, first, key=_low)]:
                if access := self.accesses.get(key):
                    yield access


def _bits(region: Region) -> int:
    return (region.high - region.low).bit_length()


def _low(key: tuple[Region, bool]) -> int:
    return key[0].low


class Order:
    def __init__(self) -> None:
        self.lanes: weakref.WeakKeyDictionary[Stream, Lane] = weakref.WeakKeyDictionary()
        self.points: weakref.WeakKeyDictionary[Task, Point] = weakref.WeakKeyDictionary()
        self._busy: dict[Lane, None] = {}

    def place(self, task: Task, stream: Stream) -> Point:
        lane = self.lanes.get(stream) or self.lanes.setdefault(stream, Lane())
        for earlier in task.follows:
            if point := self.points.get(earlier):
                ticks = itertools.chain(lane.after.items(), point.past.items())
                # Sorted, so that the later tick of a lane is the one that stays.
                merged = dict(sorted(ticks, key=lambda pair: pair[1]))
                lane.after = {k: t for k, t in merged.items() if t > k.finished and k is not lane}
        lane.tick += 1
        point = self.points[task] = Point(lane, lane.tick, lane.after)
        return point

    def point_of(self, stream: Stream, task: Task | None) -> Point | None:
        """For None, the end of the stream. Work from before the check has no point."""
        if task is not None:
            return self.points.get(task)
        lane = self.lanes.get(stream)
        return Point(lane, lane.tick, lane.after) if lane else None

    def add(self, access: Access) -> None:
        access.point.lane.add(access)
        self._busy[access.point.lane] = None

    def finish(self, past: Mapping[Lane, int]) -> None:
        """The host has learnt that these tasks are done."""
        for lane, tick in past.items():
            lane.finish(tick)
            if not lane.accesses:
                self._busy.pop(lane, None)

    def is_written(self, region: Region) -> bool:
        """Whether unfinished work writes any of it."""
        near = (access for lane in list(self._busy) for access in lane.near(region))
        return any(
            a.use.writes and a.owner() is not None and region.meets(a.use.region) for a in near
        )

    def clashes(self, use: Use, point: Point | None) -> Iterator[Access]:
        """The accesses that nothing orders with a use at that point, or for None, on the host."""
        for lane in list(self._busy):
            if point and (lane is point.lane or point.after.get(lane, 0) >= lane.tick):
                continue
            for access in lane.near(use.region):
                if (
                    (use.writes or access.use.writes)
                    and not (point and (point.follows(access.point) or access.point.follows(point)))
                    and access.owner() is not None
                    and use.region.meets(access.use.region)
                ):
                    yield access
