"""Routines that move a slab between a float tensor and a panel, and convert it on the way.

They are called as the map engine's bodies are, with the cursors of the source and the target, so
an epilogue can stand in for one. A mover is two words: the routine, and whether the slab is turned
for it, with its rows as the columns.
"""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.control import loop, vectors
from aclops.codegen.pointer import at
from aclops.codegen.target import lanes_of
from aclops.codegen.traced import routine
from aclops.codegen.value import Value
from aclops.codegen.vector import iota, lesser, where
from aclops.core.dtypes import INT64, DType
from aclops.core.view import View
from aclops.kernels.adapters import Grid, move_each, move_transposed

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
    cursors: Value, rows: Value, columns: Value, _: Value, *, old: DType, new: DType
) -> None:
    source, to = _grids(cursors, old, new)
    source, to, lanes = source._replace(stride=old.size), to._replace(stride=new.size), lanes_of(old)
    is_one_run = (columns * old.size == source.row_stride) & (columns * new.size == to.row_stride)
    rows, columns = where(is_one_run, 1, rows), where(is_one_run, rows * columns, columns)
    whole = columns & -(4 * lanes)
    for row in loop(0, rows):
        for i in loop(0, whole, 4 * lanes):
            to.at(row, i).store(source.at(row, i).load(4 * lanes))
        for i, mask in vectors(columns - whole, lanes):
            to.at(row, whole + i).store(source.at(row, whole + i).load(lanes, mask), mask)


@routine
def _transposing(
    cursors: Value, rows: Value, columns: Value, _: Value, *, old: DType, new: DType
) -> None:
    source, to = _grids(cursors, old, new)
    source, to = source._replace(row_stride=old.size), to._replace(stride=new.size)
    move_transposed(to, source, rows, columns)


@routine
def _scattered(
    cursors: Value, rows: Value, columns: Value, _: Value, *, old: DType, new: DType
) -> None:
    source, to = _grids(cursors, old, new)
    move_each(to, source, rows, columns)


def mover(old: DType, source: Sequence[int], new: DType, to: Sequence[int]) -> list[int]:
    """`source` and `to` are strides in elements, which end with those of the rows and columns."""
    for body, read, written in ((_straight, -1, -1), (_transposing, -2, -1)):
        for turned in (0, 1):
            if source[read ^ turned] == 1 and to[written ^ turned] == 1:
                return [body(old=old, new=new).address, turned]
    turned = abs(source[-2] * to[-2]) < abs(source[-1] * to[-1])
    return [_scattered(old=old, new=new).address, turned]


@routine
def _list_lines(cursors: Value, rows: Value, columns: Value, lines: Value) -> None:
    words, listed, lanes = at(cursors, INT64), at(lines, INT64), lanes_of(INT64)
    is_one_run = columns * words[2] == words[1]
    size = where(is_one_run, rows, 1) * columns * words[2]
    for row in loop(0, where(is_one_run, 1, rows)):
        first, used = words[0] + row * words[1], listed[0]
        count = lesser(((first & 63) + size + 63) >> 6, MAX_LINES - used)
        for i in loop(0, count, lanes):
            (listed + (1 + used + i)).store(first + (iota(lanes) + i) * 64)
        listed[0] = used + count


def lister(view: View) -> list[int]:
    """A mover that only lists a slab's cache lines, for the micro-kernel to fetch as it works.

    Packing on its own waits for memory most of the time. This hides that wait behind arithmetic.
    """
    for turned in (0, 1):
        if 0 < view.strides[-1 - turned] <= 2 and view.size * view.dtype.size >= _LARGE_BYTES:
            return [_list_lines().address, turned]
    return NO_MOVER
