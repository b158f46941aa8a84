"""Routines that move a slab between a float tensor and a panel, and convert it on the way.

They are called as the map engine's bodies are, with the cursors of the source and the target, so
an epilogue can stand in for one. A mover is two words: the routine, and whether the slab is turned
for it, with its rows as the columns.
"""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.dsl import (
    INT64, DType, Value, Var, View, at, either, greater, index, iota, lanes_of, lesser, loop,
    routine, shuffle, vectors, where,
)  # fmt: skip
from aclops.kernels.iter.adapters import Grid, move_each, move_transposed

MOVER_WORDS = 2
NO_MOVER = [0, 0]
# A list of cache lines starts with its length. The last words are slack for a vector.
MAX_LINES = 6144
LIST_WORDS = 1 + MAX_LINES + 16
_LARGE_BYTES = 256 << 10  # a smaller tensor soon lies in the L2 cache


def _grids(cursors: Value, old: DType, new: DType) -> tuple[Grid, Grid]:
    words = at(cursors, INT64)
    return Grid(words[0], words[1], words[2], old), Grid(words[3], words[4], words[5], new)


@routine
def _straight(
    cursors: Value, rows: Value, columns: Value, _: Value, *, old: DType, new: DType, run: int
) -> None:
    """It moves `run` elements at a time, a few vectors."""
    (source, to), lanes = _grids(cursors, old, new), lanes_of(old)
    source, to = source._replace(stride=old.size), to._replace(stride=new.size)
    is_one_run = (columns * old.size == source.row_stride) & (columns * new.size == to.row_stride)
    rows, columns = where(is_one_run, 1, rows), where(is_one_run, rows * columns, columns)
    whole = columns - columns % run
    for is_tile in either(columns == run):
        for row in loop(0, rows):
            for i in [index(0)] if is_tile else loop(0, whole, run):
                for k in range(0, run, lanes):
                    to.at(row, i + k).store(source.at(row, i + k).load(lanes))
            for i, mask in () if is_tile else vectors(columns - whole, lanes):
                to.at(row, whole + i).store(source.at(row, whole + i).load(lanes, mask), mask)


@routine
def _transposing(
    cursors: Value, rows: Value, columns: Value, _: Value, *, old: DType, new: DType
) -> None:
    source, to = _grids(cursors, old, new)
    source, to = source._replace(row_stride=old.size), to._replace(stride=new.size)
    move_transposed(to, source, rows, columns)


@routine
def _every_other(
    cursors: Value, rows: Value, columns: Value, _: Value, *, old: DType, new: DType
) -> None:
    (source, to), lanes = _grids(cursors, old, new), lanes_of(old)
    source, to = source._replace(stride=2 * old.size), to._replace(stride=new.size)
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
def _scattered(
    cursors: Value, rows: Value, columns: Value, _: Value, *, old: DType, new: DType
) -> None:
    source, to = _grids(cursors, old, new)
    move_each(to, source, rows, columns)


def mover(
    old: DType, source: Sequence[int], new: DType, to: Sequence[int], tile: int = 0
) -> list[int]:
    """`source` and `to` are strides in elements, which end with those of the rows and columns.

    `tile` is the usual number of columns, if that is a few whole vectors.
    """
    for turned in (0, 1):
        if source[-1 - turned] == 1 and to[-1 - turned] == 1:
            return [_straight(old=old, new=new, run=tile or 4 * lanes_of(old)).address, turned]
    for turned in (0, 1):
        if source[turned - 2] == 1 and to[-1 - turned] == 1:
            return [_transposing(old=old, new=new).address, turned]
    if (source[-1], to[-1]) == (2, 1):
        return [_every_other(old=old, new=new).address, 0]
    turned = abs(source[-2] * to[-2]) < abs(source[-1] * to[-1])
    return [_scattered(old=old, new=new).address, turned]


@routine
def _list_lines(cursors: Value, rows: Value, columns: Value, lines: Value) -> None:
    words, listed, lanes = at(cursors, INT64), at(lines, INT64), lanes_of(INT64)
    is_one_run = columns * words[2] == words[1]
    size = where(is_one_run, rows, 1) * columns * words[2]
    origin, pitch, used = words[0], words[1], Var(listed[0])
    # Where rows start at different places in a line, each gets the most that it could need.
    count = (where(pitch & 63 == 0, origin & 63, 60) + size + 63) >> 6
    count = lesser(count, MAX_LINES - used.value)
    rows = lesser(where(is_one_run, 1, rows), (MAX_LINES - used.value) // greater(count, 1))
    for row in loop(0, rows):
        first = origin + row * pitch + iota(lanes) * 64
        (listed + (1 + used.value)).store(first)
        for i in loop(lanes, count, lanes):
            (listed + (1 + used.value + i)).store(first + i * 64)
        used.value += count
    listed[0] = used.value


def lister(view: View) -> list[int]:
    """A mover that only lists a slab's cache lines, for the micro-kernel to fetch as it works.

    Packing on its own waits for memory most of the time. This hides that wait behind arithmetic.
    """
    for turned in (0, 1):
        if 0 < view.strides[-1 - turned] <= 2 and view.size * view.dtype.size > _LARGE_BYTES:
            return [_list_lines().address, turned]
    return NO_MOVER
