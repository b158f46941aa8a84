"""Which bytes of an allocation have been written. The cost goes with layouts, not with bytes."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import numpy as np

from aclops.checker.regions import Axes, Region, dense, strided
from aclops.core.dtypes import Array


class _Intervals:
    """Sorted, and joined wherever they touch."""

    def __init__(self) -> None:
        self.lows: list[int] = []
        self.highs: list[int] = []

    def add(self, low: int, high: int) -> tuple[int, int]:
        """Gives the interval that now holds it."""
        first, last = bisect_left(self.highs, low), bisect_right(self.lows, high)
        if first < last:
            low, high = min(low, self.lows[first]), max(high, self.highs[last - 1])
        self.lows[first:last], self.highs[first:last] = [low], [high]
        return low, high

    def remove(self, low: int, high: int) -> None:
        part = slice(bisect_right(self.highs, low), bisect_left(self.lows, high))
        if low < high and part.start < part.stop:
            ends = (self.lows[part.start], low), (high, self.highs[part.stop - 1])
            kept = [(a, b) for a, b in ends if a < b]
            self.lows[part], self.highs[part] = [a for a, _ in kept], [b for _, b in kept]

    def holds(self, low: int, high: int) -> bool:
        place = bisect_right(self.lows, low)
        return place > 0 and high <= self.highs[place - 1]

    def between(self, low: int, high: int) -> Iterator[tuple[int, int]]:
        part = slice(bisect_right(self.highs, low), bisect_left(self.lows, high))
        return zip(self.lows[part], self.highs[part], strict=True)


def _reach(axes: Axes) -> int:
    return sum((length - 1) * stride for length, stride in axes)


class Written:
    """The first runs of the regions, by their axes. Interleaved views thus join into one."""

    def __init__(self) -> None:
        self._dense = _Intervals()
        self._runs: dict[Axes, _Intervals] = {(): self._dense}

    def add(self, region: Region) -> None:
        if self._dense.holds(region.low, region.high):
            return
        runs = self._runs.setdefault(region.axes, _Intervals())
        low, high = runs.add(region.low, region.low + region.run)
        if region.axes and high - low >= region.axes[0][1]:
            self.add(strided(low, high - low, region.axes))

    def forget(self, low: int, high: int) -> None:
        """A strided region that reaches outside those bytes stays."""
        for axes, runs in self._runs.items():
            runs.remove(low, high - _reach(axes))

    def has_any(self, region: Region) -> bool:
        return any(region.meets(other) for other in self._near(region))

    def has_all(self, region: Region) -> bool:
        runs = self._runs.get(region.axes)
        if self._dense.holds(region.low, region.high):
            return True
        if runs and runs.holds(region.low, region.low + region.run):
            return True
        if not _is_covered(region, list(self._near(region))):
            return False
        self.add(region)  # so that the next read is quick
        return True

    def _near(self, region: Region) -> Iterator[Region]:
        for low, high in self._dense.between(region.low, region.high):
            yield dense(max(low, region.low), min(high, region.high) - max(low, region.low))
        for axes, runs in self._runs.items():
            reach = _reach(axes)
            for low, high in runs.between(region.low - reach, region.high) if axes else ():
                yield Region(low, high + reach, high - low, axes)


def _is_covered(region: Region, others: list[Region]) -> bool:
    """Paints the others on a mask, with a cell for the largest unit that they all respect."""
    if not others:
        return False
    every = [region, *others]
    low, high = min(r.low for r in every), max(r.high for r in every)
    unit = math.gcd(*(n for r in every for n in (r.low - low, r.run, *(s for _, s in r.axes))))
    mask = np.zeros((high - low) // unit, np.bool_)

    def cells(part: Region) -> Array:
        shape = [part.run // unit, *(length for length, _ in part.axes)]
        strides = [1, *(stride // unit for _, stride in part.axes)]
        return np.ndarray(shape[::-1], np.bool_, mask, (part.low - low) // unit, strides[::-1])

    for other in others:
        cells(other)[...] = True
    return bool(cells(region).all())
