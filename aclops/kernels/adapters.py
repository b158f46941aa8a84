"""Routines that move a tile between a strided tensor and rows without gaps.

They move bits, so there is one for each item size and pattern of strides.
"""

from __future__ import annotations

from aclops.codegen.control import either, loop, vectors
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.target import lanes_of, target
from aclops.codegen.traced import Routine, routine
from aclops.codegen.value import Value
from aclops.codegen.vector import first_lanes, lesser, shuffle, transpose, where
from aclops.core.dtypes import DType

# The most rows that are transposed in registers at once.
_MAX_SQUARE = 16


def _read(source: Ptr, step: int, lanes: int, mask: Value | None) -> Value:
    """A vector whose elements are `step` apart, for steps of -1 to 2."""
    if step == 0:
        return source.load(1).spread(lanes)
    if step == 1:
        return source.load(lanes, mask)
    if step == -1:
        backwards = range(lanes - 1, -1, -1)
        mask = None if mask is None else shuffle(mask, mask, backwards)
        values = (source + (1 - lanes)).load(lanes, mask)
        return shuffle(values, values, backwards)
    # The second load starts one early, so that it ends with the last element wanted.
    assert mask is None
    low, high = source.load(lanes), (source + (lanes - 1)).load(lanes)
    return shuffle(low, high, (2 * k + (2 * k >= lanes) for k in range(lanes)))


def _move_each(to: Ptr, to_step: Value | int, source: Ptr, step: Value | int, count: Value) -> None:
    whole = count & -4
    for i in loop(0, whole, 4):
        for k in range(4):
            to[(i + k) * to_step] = source[(i + k) * step]
    for i in loop(whole, count):
        to[i * to_step] = source[i * step]


@routine
def _gather_rows(
    tile: Value, pitch: Value, tensor: Value, row_stride: Value, stride: Value,
    rows: Value, columns: Value, *, dtype: DType, step: int | None,
) -> None:  # fmt: skip
    lanes = lanes_of(dtype)
    for row in loop(0, rows):
        to, source = at(tile + row * pitch, dtype), at(tensor + row * row_stride, dtype)
        if step is None:
            _move_each(to, 1, source, stride // dtype.size, columns)
        elif step == 2:
            whole = columns & -lanes
            for i in loop(0, whole, lanes):
                (to + i).store(_read(source + 2 * i, step, lanes, None))
            _move_each(to + whole, 1, source + 2 * whole, 2, columns - whole)
        else:
            for i, mask in vectors(columns, lanes):
                (to + i).store(_read(source + i * step, step, lanes, mask), mask)


@routine
def _scatter_rows(
    tile: Value, pitch: Value, tensor: Value, row_stride: Value, stride: Value,
    rows: Value, columns: Value, *, dtype: DType,
) -> None:  # fmt: skip
    for row in loop(0, rows):
        to, source = at(tensor + row * row_stride, dtype), at(tile + row * pitch, dtype)
        _move_each(to, stride // dtype.size, source, 1, columns)


@routine
def _gather_columns(
    tile: Value, pitch: Value, tensor: Value, row_stride: Value, stride: Value,
    rows: Value, columns: Value, *, dtype: DType,
) -> None:  # fmt: skip
    """For a tensor whose columns have no gaps: transposes squares in registers."""
    side = min(lanes_of(dtype), _MAX_SQUARE)
    for column in loop(0, columns, side):
        for row in loop(0, rows, side):
            height, width = lesser(rows - row, side), lesser(columns - column, side)
            to = tile + row * pitch + column * dtype.size
            source = tensor + column * stride + row * dtype.size
            for whole in either((height == side) & (width == side)):
                if not whole and not target().has_masks:
                    for k in loop(0, height):
                        start = at(source, dtype) + k
                        _move_each(at(to + k * pitch, dtype), 1, start, stride // dtype.size, width)
                    continue
                # Past the edge, the last column is read again, and the first row is written
                # again: the rows go in reverse, so its own values land last.
                down = None if whole else first_lanes(height, side)
                across = None if whole else first_lanes(width, side)
                offsets = [k if whole else lesser(k, width - 1) for k in range(side)]
                square = transpose(
                    [at(source + k * stride, dtype).load(side, down) for k in offsets]
                )
                for n in reversed(range(side)):
                    line = n if whole else where(height > n, n, 0)
                    at(to + line * pitch, dtype).store(square[n], across)


def gatherer(dtype: DType, row_stride: int, stride: int, rows: int, columns: int) -> Routine:
    """A routine `(tile, pitch, tensor, row_stride, stride, rows, columns)` that fills a tile.

    Here the strides count elements, and the sizes are typical ones. The routine's count bytes.
    """
    if stride in (-1, 0, 1, 2):
        return _gather_rows(dtype=dtype.raw, step=stride)
    if row_stride == 1 and rows >= 3 and columns >= 3 and dtype.size <= 8:
        return _gather_columns(dtype=dtype.raw)
    return _gather_rows(dtype=dtype.raw, step=None)


def scatterer(dtype: DType) -> Routine:
    """A routine with the arguments of a `gatherer` that empties a tile into a tensor."""
    return _scatter_rows(dtype=dtype.raw)
