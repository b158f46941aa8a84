"""im2col and col2im, for unfold and fold: an image's patches as columns, and their sum back.

A tap is one place in the window. Its column holds a row of values for each row of windows.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aclops.codegen.dsl import (
    BOOL, INT64, In, Out, Plan, Ptr, Struct, Table, Value, View, ceil_div, constant, first_lanes,
    gather, greater, iota, lanes_of, lesser, listed, loop, shuffle, target, traced_kernel, vectors,
)  # fmt: skip
from aclops.codegen.structs import loaded
from aclops.core.dtypes import Array
from aclops.kernels.elementwise.copy import as_bits, dense, dense_output
from aclops.kernels.indexing.planes import MAX_PLANE, spread_planes, sum_planes

# The elements of an image in one item, which stay in the L1 cache while every tap visits them.
_BAND = 4096
_SHORT_ROW = 16


@dataclass(frozen=True)
class Sliding(Struct):
    """How a window moves along one axis."""

    length: int
    taps: int
    dilation: int
    padding: int
    stride: int

    @property
    def places(self) -> int:
        reach = self.dilation * (self.taps - 1) + 1
        return (self.length + 2 * self.padding - reach) // self.stride + 1

    def indices(self) -> Array:
        """The index that each tap reads in each window, or -1 in the padding."""
        taps, places = np.ogrid[: self.taps, : self.places]
        found = taps * self.dilation + places * self.stride - self.padding
        return np.where((found >= 0) & (found < self.length), found, -1)

    def reach(self, tap: Value, start: Any, stop: Any) -> tuple[Value, Value, Value]:
        """A tap's index in the first window, and the windows where it is in a range of indices."""
        origin = tap * self.dilation - self.padding
        first, last = (greater(n - origin + self.stride - 1, 0) for n in (start, stop))
        first, last = (lesser(n // self.stride, self.places) for n in (first, last))
        return origin, first, last


def _bands(begin: Value, end: Value, rows: Any, band: Value) -> Iterator[tuple[Value, ...]]:
    """Each item's plane, and its range of rows."""
    count = (rows + band - 1) // band
    for item in loop(begin, end):
        top = item % count * band
        yield item // count, top, lesser(top + band, rows)


def _spaced(mask: Value, step: int) -> Value:
    """The mask for the same elements, when they are `step` apart."""
    places = range(step * mask.lanes)
    return shuffle(mask, mask, (k // step for k in places)) & listed(
        (k % step == 0 for k in places), BOOL
    )


def _read(source: Ptr, stride: Any, step: int | None, mask: Value) -> Value:
    if step is None:
        addresses = source.address + iota(mask.lanes) * (stride * source.dtype.size)
        return gather(addresses, source.dtype, mask)
    values = source.load(step * mask.lanes, _spaced(mask, step))
    return shuffle(values, values, range(0, values.lanes, step))


@traced_kernel
def _im2col(
    begin: Value, end: Value, source: In, axes: Table[Sliding], band: Value, out: Out, *,
    step: int | None,
) -> None:  # fmt: skip
    down, across, dtype = loaded(axes[0]), loaded(axes[1]), source.dtype
    lanes, height, width = min(lanes_of(dtype), 16 if step else 8), down.places, across.places
    for plane, top, bottom in _bands(begin, end, height, band):
        for i in loop(0, down.taps):
            for j in loop(0, across.taps):
                left, first, last = across.reach(j, 0, across.length)
                tap = (plane * down.taps + i) * across.taps + j
                for x, tail in vectors(width, lanes):
                    before, upto = (greater(lesser(n - x, lanes), 0) for n in (first, last))
                    inside = first_lanes(upto, lanes) & ~first_lanes(before, lanes)
                    for row in loop(top, bottom):
                        y = row * down.stride + i * down.dilation - down.padding
                        start = (plane * down.length + y) * across.length + left + x * across.stride
                        mask = inside & (y >= 0) & (y < down.length)
                        values = _read(source + start, across.stride, step, mask)
                        (out + ((tap * height + row) * width + x)).store(values, tail)


def _add_row(sums: Ptr, terms: Ptr, count: Value, stride: Any, step: int | None) -> None:
    if step is None:
        for x in loop(0, count):
            sums[x * stride] += terms[x]
        return
    lanes = lanes_of(sums.dtype) // step
    for x, tail in vectors(count, lanes):
        values, place = (terms + x).load(lanes, tail), sums + x * step
        if step > 1:
            values = shuffle(values, values, (k // step for k in range(step * lanes)))
            tail = _spaced(constant(True, BOOL, lanes) if tail is None else tail, step)
        place.store(place.load(values.lanes, tail) + values, tail)


@traced_kernel
def _col2im(
    begin: Value, end: Value, source: In, axes: Table[Sliding], band: Value, out: Out, *,
    step: int | None,
) -> None:  # fmt: skip
    down, across, dtype = loaded(axes[0]), loaded(axes[1]), source.dtype
    lanes, height, width = lanes_of(dtype), down.places, across.places
    for plane, top, bottom in _bands(begin, end, down.length, band):
        image = out + plane * down.length * across.length
        for x, tail in vectors((bottom - top) * across.length, lanes):
            (image + (top * across.length + x)).store(constant(0, dtype, lanes), tail)
        for i in loop(0, down.taps):
            above, first_row, last_row = down.reach(i, top, bottom)
            for j in loop(0, across.taps * (first_row < last_row).to(INT64)):
                left, first, last = across.reach(j, 0, across.length)
                tap = (plane * down.taps + i) * across.taps + j
                for row in loop(first_row, last_row):
                    to = (above + row * down.stride) * across.length + left + first * across.stride
                    terms = source + ((tap * height + row) * width + first)
                    _add_row(image + to, terms, last - first, across.stride, step)


def _table(down: Sliding, across: Sliding) -> Array | None:
    """For `planes`, if the image is small and its rows of windows are short."""
    entries = down.taps * down.places * across.taps * across.places
    is_short = across.places < _SHORT_ROW or across.stride > 1
    if not is_short or max(entries, down.length * across.length) > MAX_PLANE:
        return None
    y, x = down.indices()[:, None, :, None], across.indices()[:, None, :]
    return np.where((y < 0) | (x < 0), -1, y * across.length + x)


def _run(plan: Plan, out: View, source: View, axes: Sequence[Sliding], *, folds: bool) -> None:
    down, across = axes
    image, columns = (out, source) if folds else (source, out)
    step = across.stride if across.stride <= 1 + target().has_masks else None
    step = None if step == 2 and out.dtype.is_complex else step
    rows, width = (down.length, across.length) if folds else (down.places, across.places)
    band = ceil_div(_BAND, width)
    items = math.prod(image.shape[:-2]) * ceil_div(rows, band)
    cost = columns.size * ((0.1 if step else 0.5) + 1 / across.places) + 0.03 * image.size
    plan.launch(
        _col2im if folds else _im2col, items, cost / items, source=source, band=band, out=out,
        axes=axes, step=step, name="fold" if folds else "unfold",
    )  # fmt: skip


def unfold_patches(plan: Plan, out: View, image: View, axes: Sequence[Sliding]) -> None:
    """`axes` are the last two of `image`. Padding reads as zero."""
    if (table := _table(*axes)) is not None:
        spread_planes(plan, out, image, table)
        return
    source = dense(plan, image)
    with dense_output(plan, out) as columns:
        _run(plan, *as_bits(columns, source), axes, folds=False)


def fold_patches(plan: Plan, out: View, columns: View, axes: Sequence[Sliding]) -> None:
    """The adjoint of `unfold_patches`. Each element sums its terms in the order of the taps."""
    if (table := _table(*axes)) is not None:
        sum_planes(plan, out, columns, table)
        return
    source = dense(plan, columns)
    with dense_output(plan, out, out.dtype.compute) as image:
        _run(plan, image, source, axes, folds=True)
