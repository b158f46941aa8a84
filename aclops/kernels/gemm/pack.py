"""GEMM packing: moves a slab between a tensor and a panel, and converts it on the way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any

from aclops.codegen.dsl import (
    HALVES, INT8, INT64, UINT8, DType, Plan, Ptr, Struct, Table, Value, Var, View, address_of,
    assign, either, first_lanes, greater, index, iota, lanes_of, lesser, loop, new_table, routine,
    shuffle, struct_at, target, traced, vectors, when, where,
)  # fmt: skip
from aclops.kernels.iter.adapters import Grid, move_each, move_transposed
from aclops.kernels.iter.tiling import Cursor, TileBody

_MAX_LINES = 6144
_LARGE_BYTES = 256 << 10  # a smaller tensor soon lies in the L2 cache


class Packer(Struct):
    """Call it with `pack`. One that planning gave as None does nothing."""

    body: TileBody  # with the source and the target; or it is an epilogue
    is_transposed: bool = False  # the body takes the slab's rows as its columns


class LineList(Struct):
    """The addresses of cache lines, with slack for a vector."""

    count: int
    lines: Annotated[Table[int], _MAX_LINES + 16]


@traced
def aim(cursor: Cursor, address: Any, row_stride: Any, column_stride: Any) -> Cursor:
    """Sets the cursor, and gives it."""
    assign(cursor, address, row_stride, column_stride)
    return cursor


@traced
def run_packer(
    packer: Packer, cursors: Table[Cursor], count: Any, rows: Any, columns: Any, context: Any
) -> None:
    """It may swap the strides in the cursors."""
    swaps = index(packer.is_transposed) != 0
    for k in loop(0, where(swaps, index(count), 0)):
        aim(cursors[k], cursors[k].address, cursors[k].column_stride, cursors[k].row_stride)
    rows, columns = where(swaps, index(columns), rows), where(swaps, index(rows), columns)
    with when(address_of(packer.body) != 0):
        packer.body(cursors, rows, columns, address_of(context))


@traced
def pack(packer: Packer, source: Cursor, to: Cursor, rows: Any, columns: Any) -> None:
    """Moves a slab that is not empty."""
    cursors: Any = new_table(Cursor, 2)
    cursors[0], cursors[1] = source, to
    run_packer(packer, cursors, 2, rows, columns, 0)


def panel(plan: Plan, *factors: int) -> View:
    """Each thread's own scratch, of as many bytes as the product."""
    return plan.scratch((math.prod(factors),), UINT8, per_worker=True)


def grid(cursor: Any, dtype: DType) -> Grid:
    """Reads a cursor once, in traced code."""
    return Grid(cursor.address, cursor.row_stride, cursor.column_stride, dtype)


class _BiasedPtr(Ptr):
    def store(self, value: Value, mask: Value | None = None, *, stream: bool = False) -> None:
        super().store(value ^ -128, mask, stream=stream)


class _Biased(Grid):
    """Signed bytes are stored plus 128."""

    def at(self, row: Value | int, column: Value | int) -> Ptr:
        return _BiasedPtr(self.dtype, super().at(row, column).ref)


def _copy_rows(to: Grid, source: Grid, rows: Value, columns: Value, run: int) -> None:
    """It moves `run` elements at a time, a few vectors."""
    lanes, old, new = min(map(lanes_of, (source.dtype, to.dtype))), source.stride, to.stride
    is_one_run = (columns * old == source.row_stride) & (columns * new == to.row_stride)
    rows, columns = where(is_one_run, 1, rows), where(is_one_run, rows * columns, columns)
    whole = columns - columns % run
    if target().has_masks:  # such as the pixels of an RGB image
        few = min(lanes, 16 // source.dtype.size)  # a longer vector would often span two lines
        with when(columns <= few):
            used = first_lanes(columns, few)
            for row in loop(0, rows):
                to.at(row, 0).store(source.at(row, 0).load(few, used), used)
        rows = where(columns <= few, 0, rows)
    for is_tile in either(columns == run):
        for row in loop(0, rows):
            for i in [index(0)] if is_tile else loop(0, whole, run):
                for k in range(0, run, lanes):
                    to.at(row, i + k).store(source.at(row, i + k).load(lanes))
            for i, mask in () if is_tile else vectors(columns - whole, lanes):
                to.at(row, whole + i).store(source.at(row, whole + i).load(lanes, mask), mask)


def _copy_every_other(to: Grid, source: Grid, rows: Value, columns: Value) -> None:
    lanes = lanes_of(source.dtype)
    for is_long in either(columns >= lanes):
        if not is_long:
            move_each(to, source, rows, columns)
            continue
        for row in loop(0, rows):
            for place in loop(0, columns, lanes):
                # The second load starts one early, so that it ends with the last element wanted.
                i = lesser(place, columns - lanes)
                low, high = ((source.at(row, i) + skip).load(lanes) for skip in (0, lanes - 1))
                wanted = (2 * k + (2 * k >= lanes) for k in range(lanes))
                to.at(row, i).store(shuffle(low, high, wanted))


@routine
def _pack(
    cursors: Table[Cursor], rows: Value, columns: Value, _: Value, *,
    old: DType, new: DType, layout: str, run: int = 0,
) -> None:  # fmt: skip
    """`layout` says which strides of the source are known, if the target's rows are contiguous."""
    source, to = grid(cursors[0], old), grid(cursors[1], new)
    to = _Biased(*to) if (old, new) == (INT8, UINT8) else to
    line = to._replace(stride=new.size)
    if layout == "rows":
        _copy_rows(line, source._replace(stride=old.size), rows, columns, run)
    elif layout == "columns":
        move_transposed(line, source._replace(row_stride=old.size), rows, columns)
    elif layout == "every other":
        _copy_every_other(line, source._replace(stride=2 * old.size), rows, columns)
    else:
        move_each(to, source, rows, columns)


def packer(old: DType, source: Sequence[int], new: DType, to: Sequence[int], nr: int = 0) -> Packer:
    """`source` and `to` are strides in elements, which end with those of the rows and columns.

    `nr` is the usual number of columns, if that is a few whole vectors. From INT8 to UINT8, it
    adds 128.
    """
    old, new = (old.raw, new.raw) if old is new and old in HALVES else (old, new)

    def chosen(swaps: int, layout: str, run: int = 0) -> Packer:
        return Packer(body=_pack(old=old, new=new, layout=layout, run=run), is_transposed=swaps)

    for swaps in (0, 1):
        if source[-1 - swaps] == 1 and to[-1 - swaps] == 1:
            return chosen(swaps, "rows", nr or 4 * min(lanes_of(old), lanes_of(new)))
    for swaps in (0, 1):
        if source[swaps - 2] == 1 and to[-1 - swaps] == 1:
            return chosen(swaps, "columns")
    if (source[-1], to[-1]) == (2, 1):
        return chosen(0, "every other")
    return chosen(abs(source[-2] * to[-2]) < abs(source[-1] * to[-1]), "any")


def list_lines(listing: LineList, slab: Grid, rows: Value, columns: Value) -> None:
    (origin, pitch, stride, _), lanes = slab, lanes_of(INT64)
    is_one_run, used = index(pitch) == columns * stride, Var(listing.count)
    size = where(is_one_run, rows, 1) * columns * stride
    # Where rows start at different places in a line, each gets the most that it could need.
    count = (where(index(pitch) & 63 == 0, origin & 63, 63) + size + 63) >> 6
    count = lesser(count, _MAX_LINES - used.value)
    rows = lesser(where(is_one_run, 1, rows), (_MAX_LINES - used.value) // greater(count, 1))
    for row in loop(0, rows):
        first = origin + row * pitch + iota(lanes) * 64
        (listing.lines + used.value).store(first)
        for i in loop(lanes, count, lanes):
            (listing.lines + (used.value + i)).store(first + i * 64)
        used.value += count
    listing.count = used.value  # type: ignore[assignment]


@routine
def _list_lines(cursors: Table[Cursor], rows: Value, columns: Value, context: Value) -> None:
    list_lines(struct_at(context, LineList), grid(cursors[0], UINT8), rows, columns)


def lister(view: View) -> Packer | None:
    """A packer that only lists a slab's cache lines, for the microkernel to fetch as it works.

    Packing on its own waits for memory most of the time. This hides that wait behind arithmetic.
    """
    for swaps in (0, 1):
        if 0 < view.strides[-1 - swaps] <= 2 and view.size * view.dtype.size > _LARGE_BYTES:
            return Packer(body=_list_lines(), is_transposed=swaps)
    return None
