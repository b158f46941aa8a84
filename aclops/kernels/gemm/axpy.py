"""The GEMV microkernel for weights with contiguous rows: it adds a few of them at a time to C."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from aclops.codegen.dsl import (
    Ptr, Value, Var, at, constant, index, lesser, local, loop, muladd, routine, when, where,
)  # fmt: skip
from aclops.codegen.structs import loaded
from aclops.kernels.gemm.formats import LINE, Format, prefetch
from aclops.kernels.gemm.gemv import Block, Tile
from aclops.kernels.gemm.pack import grid
from aclops.kernels.iter.tiling import Cursor


class _Turn(NamedTuple):
    """Rows of B, all of one group."""

    first: Value
    lines: Callable[[], Iterable[tuple[Value, Value | int]]]  # each, and its place in `left`
    left: Callable[[Value], Ptr]  # the factors of a row of A


def spare_rows(form: Format, tile: Tile) -> int:
    """Zeros below C, where a chunk is summed first: a few terms at a time would lose accuracy."""
    is_needed = form.sums.is_float and not (form.by_columns or form.strip)
    return tile.rows * tile.passes * is_needed


class _Axpy:
    def __init__(
        self, c: Cursor, a: Cursor, b: Block, height: Value, width: Value, form: Format, tile: Tile
    ) -> None:
        self.c, self.a, self.b = grid(c, form.sums), grid(a, form.left), loaded(b)
        self.spare = spare_rows(form, tile)
        self.height, self.width, self.form, self.tile = height, width, form, tile
        self.coming, self.column = Var(0), Var(0)

    def _in_place(self, first: Value, stop: Value) -> _Turn:
        return _Turn(first, lambda: ((k, k) for k in loop(first, stop)), self._row)

    def _row(self, number: Value) -> Ptr:
        return self.a.at(lesser(number, self.height - 1), 0)

    def turns(self, depth: Value) -> Iterator[_Turn]:
        """Plain rows are unrolled, so that each load follows one stream. Unless they share their
        scales they are far apart, and each goes on where that of the last turn ended."""
        form, count, rows = self.form, self.tile.lines, self.tile.rows * self.tile.passes
        if form.strip:
            for first in loop(0, depth, count):
                yield self._in_place(first, lesser(first + count, depth))
            return
        turns, factors = depth // count, local(rows * count, form.left)
        for turn in loop(0, turns):
            first, apart = (turn * count, 1) if form.group else (turn, turns)
            lines = [(first + n * apart, n) for n in range(count)]
            for row in loop(0, rows):
                for k, n in lines:
                    factors[row * count + n] = self._row(row)[k]
            self.coming.value = self.b.address + (first + count) * self.b.pitch
            self.column.value = 0
            yield _Turn(first, lines.copy, lambda r: factors + r * count)
        with when(turns * count < depth):
            yield self._in_place(turns * count, depth)

    def tiles(self) -> Iterator[tuple[Value, int, Value | None]]:
        """Each one's first column and its steps, and at the edge the columns that are left."""
        step, count = self.form.step, self.tile.width
        whole = self.width - self.width % (count * step)
        yield from ((left, count, None) for left in loop(0, whole, count * step))
        yield from ((left, 1, self.width - left) for left in loop(whole, self.width, step))

    def _ahead(self) -> Iterator[Value] | None:
        """A group's rows are too many streams, so a tile fetches a run of the next turn's."""
        form, tile = self.form, self.tile
        if form.strip or not form.group:
            return None
        first, span = self.coming.value + self.column.value, form.size(tile.width * form.step)
        column, length = self.column.value + tile.lines * span // tile.passes, form.size(self.width)
        self.coming.value += where(column >= length, self.b.pitch, 0)
        self.column.value = where(column >= length, column - length, column)
        return (first + n * min(span, LINE) // tile.passes for n in itertools.count())

    def _starts(self, left: Value, count: int) -> list[Value]:
        """A tile is whole strips, or lies in one."""
        form, b = self.form, self.b
        first = b.address + form.offset(left, b.strip_pitch)
        parts = (divmod(n * form.step, form.strip or count * form.step) for n in range(count))
        return [first + strips * b.strip_pitch + form.size(rest) for strips, rest in parts]

    def add(self, turn: _Turn, left: Value, count: int, columns: Value | None) -> None:
        form, tile, b, starts = self.form, self.tile, self.b, self._starts(left, count)
        places = [left + n * form.step for n in range(count)]
        line_bytes, pitch = (
            min(form.size(form.strip) or LINE, LINE),
            form.size(form.strip) or b.pitch,
        )
        group = turn.first // form.group * b.factor_pitch if form.group else 0

        def factors(panel: Value) -> list[Value]:
            return [(at(panel + group, form.sums) + place).load(form.step) for place in places]

        for top in loop(0, self.height, tile.rows) if tile.passes > 1 else [index(0)]:
            rows, ahead = [turn.left(top + r) for r in range(tile.rows)], self._ahead()
            sums = [[form.zeros(len(form.units)) for _ in places] for _ in rows]
            offsets = [form.parted(x, -1) for x in factors(b.offsets)] if form.has_offsets else []
            for k, place in turn.lines():
                for n, start in enumerate(starts):
                    if tile.prefetches and not form.size(n * form.step) % line_bytes:
                        prefetch(next(ahead) if ahead else start + k * pitch + b.ahead)
                    for plane, weights in enumerate(form.load(start + k * pitch, columns)):
                        weights = weights + offsets[n][plane] if offsets else weights
                        for row, totals in zip(rows, sums, strict=True):
                            total, factor = totals[n][plane], row[place].spread(form.lanes)
                            total.value = form.add(total.value, weights, factor)
            scales = factors(b.scales) if form.group else []
            for r, totals in enumerate(sums):
                for n, planes in enumerate(totals):
                    line = self.c.at(self.spare + top + r, 0) + places[n]
                    old, part = line.load(form.step), form.in_order([p.value for p in planes])
                    line.store(muladd(part, scales[n], old) if scales else part + old)

    def carry(self) -> None:
        """Adds the spare rows to C, and clears them."""
        lanes = self.form.lanes
        for row in loop(0, self.height):
            for left in loop(0, self.width, lanes):
                total, part = self.c.at(row, left), self.c.at(self.spare + row, left)
                total.store(total.load(lanes) + part.load(lanes))
                part.store(constant(0, self.form.sums, lanes))


@routine
def axpy_ukernel(
    c: Cursor, a: Cursor, b: Block, height: Value, width: Value, depth: Value, *,
    form: Format, tile: Tile,
) -> None:  # fmt: skip
    """A `GemvUkernel`. `tile.width` is a power of two, and `tile.lines` divides a group."""
    work = _Axpy(c, a, b, height, width, form, tile)
    if form.strip:
        for columns in work.tiles():
            for turn in work.turns(depth):
                work.add(turn, *columns)
    else:
        for turn in work.turns(depth):
            for columns in work.tiles():
                work.add(turn, *columns)
    if work.spare:
        work.carry()
