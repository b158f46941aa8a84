"""The gradient of padding, as a gather: for the backward of reflection and replication pads.

Each element sums its own copies in a fixed order, so nothing is scattered and no two threads
write one place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from aclops.codegen.dsl import (
    INT64, In, Out, Plan, Ptr, Struct, Table, Value, Var, View, ceil_div, constant, either, greater,
    lanes_of, lesser, loop, traced_kernel, vectors, when, where,
)  # fmt: skip
from aclops.core.dtypes import Array
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.planes import MAX_PLANE, sum_planes
from aclops.kernels.iter.ndindex import IterSpace, iter_space, ndindices

# Elements in an item, and rough nanoseconds for a row and for an element at a border.
_BLOCK = 4096
_ROW_COST, _BORDER_COST = 4, 1
# Below this width, the borders cost more than going by a table.
_SHORT_ROW = 40


class _Padding(Struct):
    length: Value
    before: Value
    after: Value


class _PaddedAxis(NamedTuple):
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
    out: Ptr, rows: Callable[[], Iterable[Ptr]], axis: _PaddedAxis, first: Value, stop: Value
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


@traced_kernel
def _pad_backward(
    begin: Value, end: Value, space: IterSpace, grad: In, axes: Table[_Padding], rows: Value,
    columns: Value, out: Out, *, reflects: bool,
) -> None:  # fmt: skip
    """An item is some rows and columns of one layer of a volume."""
    depth, height, width = (
        _PaddedAxis(axes[k].length, axes[k].before, axes[k].after, reflects) for k in range(3)
    )

    def sources(volume: Value, z: Value, y: Value, is_plain: bool) -> Iterator[Ptr]:
        for i in [z] if is_plain else depth.copies(z):
            for j in [y] if is_plain else height.copies(y):
                row = (volume * depth.padded + depth.before + i) * height.padded + height.before + j
                yield grad + (row * width.padded + width.before)

    (near, far), (low, high) = depth.plain(), height.plain()
    for across, down, z, volume in ndindices(space, 4, begin, end):
        top, first = down * rows, across * columns
        stop = lesser(first + columns, width.length)
        for y in loop(top, lesser(top + rows, height.length)):
            row = out + ((volume * depth.length + z) * height.length + y) * width.length
            for is_plain in either((z >= near) & (z < far) & (y >= low) & (y < high)):
                _fold_row(row, partial(sources, volume, z, y, is_plain), width, first, stop)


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
    depth, height, width = (length for length, _, _ in axes)
    columns = min(width, _BLOCK)
    rows = min(height, _BLOCK // columns)
    grid = [ceil_div(width, columns), ceil_div(height, rows), depth]
    grid.append(out.size // (depth * height * width))
    items = math.prod(grid)
    cost = (out.size + grad.size) * out.dtype.size * BYTE_COST
    cost += out.size // width * _ROW_COST + abs(grad.size - out.size) * _BORDER_COST
    grad, paddings = dense(plan, grad), [_Padding(length=n, before=b, after=a) for n, b, a in axes]
    with dense_output(plan, out) as sums:
        plan.launch(
            _pad_backward, items, 20 + cost / items, space=iter_space(grid), grad=grad,
            axes=paddings, rows=rows, columns=columns, out=sums, reflects=reflects,
        )  # fmt: skip
