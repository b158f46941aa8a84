"""The gradient of reflection and replication padding.

Each element sums its own copies in a fixed order, so nothing is scattered and no two threads
write one place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from aclops.codegen.dsl import (
    INT64, DType, Plan, Ptr, Value, Var, View, at, ceil_div, constant, either, greater, lanes_of,
    lesser, loop, vectors, when, where,
)  # fmt: skip
from aclops.core.dtypes import Array
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.planes import MAX_PLANE, sum_planes
from aclops.kernels.spans import ranged, run_ranges

# Elements in an item, and rough nanoseconds for a row and for an element at a border.
_BLOCK = 4096
_ROW_COST, _BORDER_COST = 4, 1
# Below this width, the borders cost more than going by a table.
_SHORT_ROW = 40


class _Axis(NamedTuple):
    """Indices count from the start of the input, so those of the padding before it are negative."""

    length: Value
    before: Value
    after: Value
    reflects: bool

    @property
    def padded(self) -> Value:
        return self.before + self.length + self.after

    def holds(self, index: Value) -> Value:
        return (index >= -self.before) & (index < self.length + self.after)

    def plain(self) -> tuple[Value, Value]:
        """The range of the indices that are their own and only copy."""
        start, stop = (
            where(width > 0, width + 1 if self.reflects else 1, -width)
            for width in (self.before, self.after)
        )
        return start, self.length - stop

    def copies(self, i: Value, *, unrolled: bool = False) -> Iterator[Value]:
        """Loops over the indices that the padding fills from `i`, itself included."""
        last = self.length - 1
        if not self.reflects:
            start = where(i == 0, -self.before, greater(i, -self.before))
            stop = where(i == last, last + self.after, lesser(i, last + self.after))
            yield from loop(start, stop + 1)
            return
        for k in (constant(n, INT64) for n in range(3)) if unrolled else loop(0, 3):
            index = where(k == 0, i, where(k == 1, -i, 2 * last - i))
            with when(((k == 0) | (index != i)) & self.holds(index)):
                yield index


def _fold_row(
    out: Ptr, rows: Callable[[], Iterable[Ptr]], axis: _Axis, first: Value, stop: Value
) -> None:
    """Sums some columns of the rows, each of which points at its index 0."""
    lanes = lanes_of(out.dtype)
    low, high = axis.plain()
    low = lesser(greater(low, first), stop)
    high = greater(lesser(high, stop), low)
    for i, mask in vectors(high - low, lanes):
        total = Var(constant(0, out.dtype, lanes))
        for row in rows():
            total.value += (row + (low + i)).load(lanes, mask)
        (out + (low + i)).store(total.value, mask)
    for k in loop(first, stop - (high - low)):
        column, total = where(k < low, k, k + (high - low)), Var(constant(0, out.dtype))
        for row in rows():
            for index in axis.copies(column, unrolled=True):
                total.value += row[index]
        out[column] = total.value


def _fold_block(
    out: Value, grad: Value, sizes: Value, layer: Value, top: Value, bottom: Value,
    first: Value, stop: Value, dtype: DType, reflects: bool,
) -> None:  # fmt: skip
    """Some rows and columns of one layer of the output. Layers count through all the volumes."""
    depth, height, width = (
        _Axis(at(sizes, INT64)[k], at(sizes, INT64)[k + 1], at(sizes, INT64)[k + 2], reflects)
        for k in (0, 3, 6)
    )
    z = layer % depth.length
    front = layer // depth.length * depth.padded + depth.before

    def source(z: Value, y: Value) -> Ptr:
        row = (front + z) * height.padded + height.before + y
        return at(grad, dtype) + (row * width.padded + width.before)

    def only(y: Value) -> Callable[[], Iterable[Ptr]]:
        return lambda: [source(z, y)]

    def every(y: Value) -> Callable[[], Iterable[Ptr]]:
        return lambda: (source(i, j) for i in depth.copies(z) for j in height.copies(y))

    (near, far), (low, high) = depth.plain(), height.plain()
    for y in loop(top, bottom):
        row = at(out, dtype) + (layer * height.length + y) * width.length
        for is_plain in either((z >= near) & (z < far) & (y >= low) & (y < high)):
            _fold_row(row, only(y) if is_plain else every(y), width, first, stop)


@ranged
def _pad_gradient(
    begin: Value, end: Value, fault: Ptr, grad: Value, sizes: Value, rows: Value, columns: Value,
    out: Value, *, dtype: DType, reflects: bool,
) -> None:  # fmt: skip
    height, width = at(sizes, INT64)[3], at(sizes, INT64)[6]
    down, across = (height + rows - 1) // rows, (width + columns - 1) // columns
    for item in loop(begin, end):
        top, first = item // across % down * rows, item % across * columns
        block = top, lesser(top + rows, height), first, lesser(first + columns, width)
        _fold_block(out, grad, sizes, item // (down * across), *block, dtype, reflects)


def _table(axes: Sequence[tuple[int, ...]], reflects: bool) -> Array:
    """The place that each element of the padded axes is a copy of."""
    places = np.zeros((), np.int64)
    for n, before, after in axes:
        i = np.arange(-before, n + after)
        copied = n - 1 - abs(n - 1 - abs(i)) if reflects else i.clip(0, n - 1)
        places = np.add.outer(places * n, copied)
    return places


def fold_borders(
    plan: Plan, out: View, grad: View, widths: Sequence[tuple[int, int]], *, reflects: bool
) -> None:
    """`widths` is the padding of the last one, two or three axes."""
    axes = [(n, *pair) for n, pair in zip(out.shape[-len(widths) :], widths, strict=True)]
    volumes = math.prod(axis[0] for axis in axes), math.prod(map(sum, axes))
    if max(volumes) <= MAX_PLANE and out.shape[-1] < _SHORT_ROW:
        sum_planes(plan, out, grad, _table(axes, reflects))
        return
    # The batch stands in for an axis that is not padded.
    axes = [(1, 0, 0), (math.prod(out.shape[: -len(widths)]), 0, 0), *axes][-3:]
    height, width = axes[1][0], axes[2][0]
    columns = min(width, _BLOCK)
    rows = min(height, _BLOCK // columns)
    items = out.size // (height * width) * ceil_div(height, rows) * ceil_div(width, columns)
    cost = (out.size + grad.size) * out.dtype.size * BYTE_COST
    cost += out.size // width * _ROW_COST + abs(grad.size - out.size) * _BORDER_COST
    body = _pad_gradient(dtype=out.dtype, reflects=reflects)
    sources = dense(plan, grad), plan.constant(axes, INT64), rows, columns
    with dense_output(plan, out) as sums:
        run_ranges(plan, body, items, 20 + cost / items, sources, [sums])
