"""Sets of bytes, as strided tensors cover them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from aclops.core.dtypes import UINT8
from aclops.core.overlap import overlap
from aclops.core.view import View

Axes = tuple[tuple[int, int], ...]  # lengths and strides in bytes, from the smallest stride


class Region(NamedTuple):
    """`run` bytes from `low`, repeated along the axes. `high` is the end of the last run."""

    low: int
    high: int
    run: int
    axes: Axes = ()

    def moved(self, distance: int) -> Region:
        return Region(self.low + distance, self.high + distance, self.run, self.axes)

    def meets(self, other: Region) -> bool:
        if self.low >= other.high or other.low >= self.high:
            return False
        if not (self.axes or other.axes):
            return True
        return _interlock(self.run, self.axes, other.run, other.axes, other.low - self.low)


def dense(low: int, size: int) -> Region:
    return Region(low, low + size, size)


def strided(start: int, run: int, axes: Iterable[tuple[int, int]]) -> Region:
    """The simplest form of a layout that is not empty. Strides may have any sign and order."""
    kept: list[tuple[int, int]] = []
    for length, stride in sorted(axes, key=lambda axis: abs(axis[1])):
        if length <= 1 or not stride:
            continue
        start, stride = start + min(0, (length - 1) * stride), abs(stride)
        if not kept and stride <= run:
            run += (length - 1) * stride
        elif kept and stride == kept[-1][0] * kept[-1][1]:
            kept[-1] = kept[-1][0] * length, kept[-1][1]
        else:
            kept.append((length, stride))
    high = start + run + sum((length - 1) * stride for length, stride in kept)
    return Region(start, high, run, tuple(kept))


@lru_cache(1024)
def _interlock(run: int, axes: Axes, other_run: int, other_axes: Axes, distance: int) -> bool:
    def view(run: int, axes: Axes) -> View:
        return View(0, UINT8, *zip((run, 1), *axes, strict=True))  # type: ignore[arg-type]

    return overlap(view(run, axes), view(other_run, other_axes), distance)
