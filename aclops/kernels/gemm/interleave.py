"""Packs the right operand of a GEMM into panels of NR columns, with KR steps of depth in a word."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.dsl import (
    HALVES, DType, Table, Value, at, first_lanes, greater, interleave, lesser, loop,
    routine, transpose, when, where,
)  # fmt: skip
from aclops.core.dtypes import sized
from aclops.kernels.gemm.pack import Packer, grid
from aclops.kernels.iter.adapters import Grid
from aclops.kernels.iter.tiling import Cursor


def _words(rows: Sequence[Value]) -> Value:
    """Each column's elements side by side."""
    return rows[0] if len(rows) == 1 else interleave(_words(rows[::2]), _words(rows[1::2]))


def _from_rows(
    to: Grid, source: Grid, rows: Value, columns: Value, kr: int, nr: int, lanes: int
) -> None:
    whole_rows, whole = rows & -kr, columns - columns % nr
    run = math.gcd(nr, lanes * kr)  # a register of each row, if the panel is that wide
    for k in loop(0, whole_rows, kr):
        for left in loop(0, whole, nr):
            for lane in range(0, nr, run):
                parts = [source.at(k + n, left + lane).load(run) for n in range(kr)]
                (to.at(k, left) + lane * kr).store(_words(parts))
    for k in loop(where(whole < columns, 0, whole_rows), rows, kr):  # the edges get zeros
        for left in loop(where(k < whole_rows, whole, 0), columns, nr):
            for v in loop(0, nr, lanes):
                count = greater(lesser(columns - left - v, lanes), 0)
                masks = (first_lanes(where(k + n < rows, count, 0), lanes) for n in range(kr))
                parts = [source.at(k + n, left + v).load(lanes, m) for n, m in enumerate(masks)]
                (to.at(k, left) + v * kr).store(_words(parts))


def _from_columns(
    to: Grid, source: Grid, rows: Value, columns: Value, kr: int, nr: int, lanes: int
) -> None:
    """For at least a square of whole words. Past the edge, the last column comes again."""
    word, side = sized("f" if kr * to.dtype.size >= 4 else "u", kr * to.dtype.size), lanes * kr
    for left in loop(0, columns, nr):
        for v in loop(0, nr, lanes):
            lines = [source.at(0, lesser(left + v + n, columns - 1)) for n in range(lanes)]
            for place in loop(0, rows, side):
                k = lesser(place, rows - side)
                square = [(line + k).load(side).to(to.dtype).bits(word) for line in lines]
                for n, words in enumerate(transpose(square)):
                    (at(to.at(k + n * kr, left), word) + v).store(words)


def _one_by_one(
    to: Grid, source: Grid, first: Value | int, rows: Value, columns: Value, kr: int, nr: int
) -> None:
    for k in loop(first, rows + (kr - 1) & -kr):
        for left in loop(0, columns, nr):
            line = to.at(k & -kr, left) + (k & kr - 1)
            for n in loop(0, nr):
                value = source.at(lesser(k, rows - 1), lesser(left + n, columns - 1)).load(1)
                line[n * kr] = where(k < rows, value, 0)


@routine
def _pack_panels(
    cursors: Table[Cursor], rows: Value, columns: Value, step: Value, *,
    old: DType, new: DType, layout: str, kr: int, nr: int, lanes: int,
) -> None:  # fmt: skip
    """The panels are `step` bytes apart for each of their columns."""
    source, to = grid(cursors[0], old), grid(cursors[1], new)
    to = to._replace(row_stride=nr * new.size, stride=step)
    if layout == "rows":
        _from_rows(to, source._replace(stride=old.size), rows, columns, kr, nr, lanes)
        return
    done = where(rows >= lanes * kr, rows & -kr, 0) if layout == "columns" else 0
    if isinstance(done, Value):
        with when(done > 0):
            _from_columns(to, source, done, columns, kr, nr, lanes)
    _one_by_one(to, source, done, rows, columns, kr, nr)


def panel_packer(
    old: DType, strides: Sequence[int], new: DType, kr: int, nr: int, lanes: int
) -> Packer:
    """The strides end with those of the depth and the columns. `nr` is a multiple of `lanes`."""
    layout = "rows" if strides[-1] == 1 else "columns" if strides[-2] == 1 else "any"
    old, new = (old.raw, new.raw) if old is new and old in HALVES else (old, new)
    return Packer(body=_pack_panels(old=old, new=new, layout=layout, kr=kr, nr=nr, lanes=lanes))
