"""The GEMV microkernels for weights with contiguous columns: dot products with few rows.

Memory is fastest for a few long streams. So the columns of a tile are far apart, and each goes on
where that of the last tile ended. In FRACTAL_NZ the strips are the streams.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    INT32, DType, Fn, Ptr, Routine, Struct, Table, Value, Var, at, ceil_div, constant, first_lanes,
    fold, lane, lesser, loop, muladd, routine, shuffle, target, when,
)  # fmt: skip
from aclops.codegen.structs import loaded
from aclops.kernels.gemm.formats import LINE, Format, prefetch, up_to
from aclops.kernels.gemm.microkernels import widening
from aclops.kernels.gemm.pack import grid
from aclops.kernels.iter.adapters import Grid
from aclops.kernels.iter.tiling import Cursor

COLUMNS = 4
_CHUNK = 2048  # steps of depth that are summed in registers: more would lose accuracy


class Block(Struct):
    """Of the weights. Pitches count bytes. A line is a row or a column, whichever is contiguous."""

    address: Value
    pitch: Value
    strip_pitch: Value
    spread: Value  # plain columns come in pieces, which start so many apart
    last: Value  # the column that stands for any after it
    ahead: Value  # from a load to what it prefetches
    scales: Value  # panels in the same orientation, with an entry for each group
    offsets: Value
    factor_pitch: Value


class GemvUkernel(Fn):
    """C += A B. C and the factors have room for whole tiles, and A is packed by `pack_rows`."""

    def __call__(
        self, c: Cursor, a: Cursor, b: Block, height: int, width: int, depth: int
    ) -> None: ...


class Tile(NamedTuple):
    rows: int
    width: int  # in columns, or in steps along the rows
    passes: int  # over the same weights, for all the rows
    lines: int  # with contiguous rows, how many of them it takes before it stores its sums
    prefetches: int  # into this level of the cache, or not at all for 0


@routine
def pack_rows(
    cursors: Table[Cursor], rows: Value, depth: Value, _: Value, *, dtype: DType, form: Format
) -> None:
    """Converts contiguous rows of A, parts them as the weights are, and fills their last run."""
    source, to = grid(cursors[0], dtype), grid(cursors[1], form.left)
    step, whole = form.step, depth & -form.run
    for row in loop(0, rows):
        for first, stop in ((0, whole), (whole, depth + (form.run - 1) & -form.run)):
            for k in loop(first, stop, step):
                mask = up_to(None if stop is whole else depth - k, step)
                for n, plane in enumerate(form.packed((source.at(row, 0) + k).load(step, mask))):
                    (to.at(row, 0) + (k + n * form.lanes)).store(plane)


def _totals(parts: list[Value]) -> Value:
    """A vector with the sum of each part's lanes. Shuffles within 16 bytes are the cheap ones."""
    count = 1 << (len(parts) - 1).bit_length()
    parts, lanes = parts + parts[-1:] * (count - len(parts)), parts[0].lanes
    block = 16 // parts[0].dtype.size
    if count > block:
        low, high = _totals(parts[: count // 2]), _totals(parts[count // 2 :])
        return shuffle(low, high, range(count))
    even = [k // block * block + 2 * k % block + 2 * k // block % 2 * lanes for k in range(lanes)]
    for _ in range(block.bit_length() - 1):
        pairs = zip(parts[::2], parts[1::2] or parts, strict=True)
        parts = [shuffle(a, b, even) + shuffle(a, b, (k + 1 for k in even)) for a, b in pairs]
    (sums,) = parts
    while (half := sums.lanes // 2) >= block:
        sums = shuffle(sums, sums, range(half)) + shuffle(sums, sums, range(half, 2 * half))
    return shuffle(sums, sums, range(count))


class _Dots:
    """A tile of dot products."""

    def __init__(
        self, form: Format, rows: Sequence[Ptr], columns: Sequence[Value], b: Any = None,
        places: Sequence[Value] = (),
    ) -> None:  # fmt: skip
        """`columns` are addresses. Strips need the block, and factors `places` in its panels."""
        self.form, self.rows, self.columns, self.b, self.places = form, rows, columns, b, places
        self.sums = [form.zeros(len(columns)) for _ in rows]
        # Scaling a run's sums costs less than scaling its weights, but takes more registers.
        self.scales_sums = bool(form.group) and len(rows) <= 2

    def _factor(self, panel: Value, j: int, k: Value) -> Value:
        line = at(panel + self.places[j] * self.b.factor_pitch, self.form.sums)
        factor: Value = line[k // self.form.group if self.form.group else 0]
        return factor

    def _weights(self, j: int, k: Value, skip: int, count: Value | None) -> list[Value]:
        form, b = self.form, self.b
        start = self.columns[j] + form.offset(k, b and b.strip_pitch)
        planes = form.load(start + form.size(skip), None if count is None else count - skip)
        if form.has_offsets:
            offset = self._factor(b.offsets, j, k)
            planes = [muladd(offset, 1 / u, w) for w, u in zip(planes, form.units, strict=True)]
        if form.group and not self.scales_sums:
            planes = [plane * self._factor(b.scales, j, k) for plane in planes]
        return planes

    def _left(self, r: int, k: Value, skip: int, count: Value | None) -> Value:
        form, line = self.form, self.rows[r] + (k + skip)
        if form.kernel.kr > 1:
            return at(line, INT32).load(form.lanes)
        if count is None or len(form.units) > 1:
            return line.load(form.lanes)
        return line.load(form.lanes, up_to(count - skip, form.lanes))

    def add(self, k: Value, length: int, count: Value | None = None) -> None:
        """Takes `length` steps of depth, or only `count` of them."""
        form, skips = self.form, range(0, length, self.form.step)
        rows, columns = range(len(self.rows)), range(len(self.columns))
        for j in columns if self.scales_sums else ():
            planes = [plane for skip in skips for plane in self._weights(j, k, skip, count)]
            for r in rows:
                part = planes[0] * self._left(r, k, 0, count)
                for n, plane in enumerate(planes[1:], 1):
                    part = muladd(plane, self._left(r, k, n * form.lanes, count), part)
                total = self.sums[r][j]
                total.value = muladd(part, self._factor(self.b.scales, j, k), total.value)
        for skip in () if self.scales_sums else skips:
            steps = [self._weights(j, k, skip, count) for j in columns]
            for n, weights in enumerate(zip(*steps, strict=True)):
                for r in rows:
                    left = self._left(r, k, skip + n * form.lanes, count)
                    for total, other in zip(self.sums[r], weights, strict=True):
                        total.value = form.add(total.value, other, left)

    def runs(self, start: Value | int, stop: Value) -> Iterator[Value]:
        """Takes a range of the depth. Gives the start of each whole run."""
        form, whole = self.form, stop & -self.form.run
        for k in loop(start, whole, form.run):
            yield k
            self.add(k, form.run)
        for k in loop(whole, stop, form.step):
            self.add(k, form.step, stop - k)

    def totals(self) -> list[Value]:
        return [_totals([total.value for total in row]) for row in self.sums]


def _subtract_biases(
    form: Format, out: Grid, left: Grid, height: Value, columns: Value, depth: Value
) -> None:
    """Takes from each row of C what the bias of the weights will add to all its columns."""
    bias = constant(form.bias, INT32, form.lanes)
    for row in loop(0, height):
        (total,) = form.zeros(1)
        for k in loop(0, depth, form.step):
            total.value = form.add(total.value, bias, at(left.at(row, k), INT32).load(form.lanes))
        excess = fold(total.value, operator.add)
        for j in loop(0, columns, form.lanes):
            out.at(row, j).store(out.at(row, j).load(form.lanes) - excess)


@routine
def dots_ukernel(
    c: Cursor, a: Cursor, b: Block, height: Value, width: Value, depth: Value, *,
    form: Format, tile: Tile,
) -> None:  # fmt: skip
    """A `GemvUkernel` for contiguous columns. Plain ones are a piece of `width` for each of the
    tile's columns, and these are side by side in C."""
    out, left, b = grid(c, form.sums), grid(a, form.left), loaded(b)
    apart, spread = (1, 1) if form.strip else (width, b.spread)
    if form.bias:
        _subtract_biases(form, out, left, height, width * (1 if form.strip else tile.width), depth)
    for first in loop(0, width, tile.width if form.strip else 1):
        places, fetched = [first + j * apart for j in range(tile.width)], Var(b.ahead)
        numbers = (lesser(first + j * spread, b.last) for j in range(tile.width))
        columns = [b.address + number * b.pitch for number in numbers]
        starts = [0] if form.strip else loop(0, depth, _CHUNK)
        for start, top in ((k, top) for k in starts for top in loop(0, height, tile.rows)):
            rows = [left.at(lesser(top + r, height - 1), 0) for r in range(tile.rows)]
            dots = _Dots(form, rows, columns, b, places)
            for k in dots.runs(start, depth if form.strip else lesser(start + _CHUNK, depth)):
                if tile.prefetches and form.strip:
                    coming = columns[0] + form.offset(k, b.strip_pitch) + b.ahead
                    for skip in range(0, tile.width * form.size(form.strip), LINE):
                        prefetch(coming + skip, tile.prefetches)
                elif tile.prefetches:  # the passes share it, so that memory never idles
                    for column in columns:
                        prefetch(column + fetched.value, tile.prefetches)
                    fetched.value += ceil_div(form.size(form.run), tile.passes)
            for r, sums in enumerate(dots.totals()):
                line = out.at(top + r, 0)
                if form.strip and sums.lanes == tile.width:
                    (line + first).store((line + first).load(sums.lanes) + sums)
                    continue
                for j, place in enumerate(places):
                    line[place] += lane(sums, j)


@routine
def gemv_ukernel(
    c: Cursor, start: Cursor, a: Cursor, b: Cursor, height: Value, width: Value, depth: Value,
    ahead: Value, *, rows: int, dtype: DType, prefetches: bool,
) -> None:  # fmt: skip
    """A `GemmUkernel` for contiguous rows of A and columns of B. `width` is any number.

    It prefetches what lies `ahead` bytes past each load of B.
    """
    form, right = Format(dtype, widening(dtype.compute)), grid(b, dtype)
    out, old, factors = (grid(cursor, dtype.compute) for cursor in (c, start, a))
    for left in loop(0, width, COLUMNS):
        inside = first_lanes(lesser(width - left, COLUMNS), COLUMNS)
        columns = [right.at(0, lesser(left + j, width - 1)).address for j in range(COLUMNS)]
        for top in loop(0, height, rows):
            numbers = [lesser(top + r, height - 1) for r in range(rows)]
            dots = _Dots(form, [factors.at(n, 0) for n in numbers], columns)
            for k in dots.runs(0, depth):
                for column in columns if prefetches else ():
                    prefetch(column + k * dtype.size + ahead)
            results = [Var(sums) for sums in dots.totals()]
            with when(old.address != 0):
                for number, result in zip(numbers, results, strict=True):
                    result.value += (old.at(number, 0) + left).load(COLUMNS, inside)
            for number, result in zip(numbers, results, strict=True):
                (out.at(number, 0) + left).store(result.value, inside)


def best_gemv(rows: int, dtype: DType, *, looks_ahead: bool = False) -> Routine:
    most = (target().registers - 1) // (COLUMNS + 1)
    rows, prefetches = ceil_div(rows, ceil_div(rows, most)), not target().follows_streams
    return gemv_ukernel(rows=int(rows), dtype=dtype, prefetches=prefetches and looks_ahead)
