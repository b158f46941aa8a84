"""Weight-only quantised GEMM microkernels: an integer stands for `(weight + offset) * scale`.

Pitches count bytes. The scales and the offsets are panels with a row for each `group` of the
depth. Those panels and the sums have room for whole vectors, but the weights and x do not.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT8, INT32, DType, Fn, Ptr, Value, Var, at, constant, fold, index, interleave, lanes_of,
    lesser, loop, muladd, routine, vectors, where,
)  # fmt: skip
from aclops.kernels.iter.tiling import Cursor

COLUMNS = 4  # of a tile of dot products
# The two values of a byte are not shifted down, which saves a fifth of the time.
UNITS = 2.0**-28, 2.0**-4


class QuantUkernel(Fn):
    def __call__(
        self, tile_c: Cursor, x: int, x_pitch: int, w: int, w_pitch: int,
        scales: int, offsets: int, height: int, width: int, depth: int, group: int,
    ) -> None: ...  # fmt: skip


class Dequantiser(Fn):
    def __call__(
        self, panel: int, panel_pitch: int, pitch: int, w: int, w_pitch: int,
        scales: int, offsets: int, width: int, depth: int, group: int,
    ) -> None: ...  # fmt: skip


class Format(NamedTuple):
    dtype: DType  # of the arithmetic
    per_byte: int
    has_offsets: bool

    @property
    def lanes(self) -> int:
        return lanes_of(self.dtype)

    def decode(self, address: Value, mask: Value | None) -> list[Value]:
        """A byte in each lane: its value, or its two values in their `UNITS`."""
        words = at(address, INT8).load(self.lanes, mask).to(INT32)
        parts = [words] if self.per_byte == 1 else [words << 28, words & -16]
        return [part.to(self.dtype) for part in parts]

    def in_order(self, parts: list[Value]) -> list[Value]:
        """What `decode` gives, as vectors of consecutive values."""
        if len(parts) == 1:
            return parts
        (first, second), half = (p * u for p, u in zip(parts, UNITS, strict=True)), self.lanes // 2
        return [interleave(first, second, k, half) for k in (0, half)]

    def zeros(self, count: int) -> list[Var]:
        return [Var(constant(0, self.dtype, self.lanes)) for _ in range(count)]

    def floats(self, address: Value) -> Ptr:
        return at(address, self.dtype)


def _groups(depth: Value, group: Value, pitch: Value) -> Iterator[tuple[Value, Value, Value]]:
    """The start and the end of each group, and the place of its row of scales."""
    row = Var(0)
    for first in loop(0, depth, group):
        yield first, lesser(first + group, depth), row.value
        row.value += pitch


class _Dots:
    """A tile of dot products, each with the sums of its current group and of those before."""

    def __init__(self, form: Format, planes: list[Ptr], lines: list[Value], ahead: Value) -> None:
        self.form, self.planes, self.lines, self.ahead = form, planes, lines, ahead
        rows = len(planes) // form.per_byte
        self.totals, self.parts = ([form.zeros(COLUMNS) for _ in range(rows)] for _ in range(2))
        self.x_sums = form.zeros(rows)

    def add(self, i: Value, mask: Value | None, prefetches: bool) -> None:
        form, per = self.form, self.form.per_byte
        factors = [(plane + i).load(form.lanes, mask) for plane in self.planes]
        for k, factor in enumerate(factors):
            x_sum = self.x_sums[k // per]
            x_sum.value = muladd(factor, 1 / UNITS[k % 2] if per == 2 else 1, x_sum.value)
        for j, line in enumerate(self.lines):
            if prefetches:
                at(line + self.ahead + i, INT8).prefetch(2)
            for half, weights in enumerate(form.decode(line + i, mask)):
                for parts, factor in zip(self.parts, factors[half::per], strict=True):
                    parts[j].value = muladd(factor, weights, parts[j].value)

    def end_group(self, scales: Ptr, offsets: Ptr) -> None:
        for totals, parts, x_sum in zip(self.totals, self.parts, self.x_sums, strict=True):
            for j, (total, part) in enumerate(zip(totals, parts, strict=True)):
                if self.form.has_offsets:
                    part.value = muladd(x_sum.value, offsets[j], part.value)
                total.value, part.value = muladd(part.value, scales[j], total.value), 0
            x_sum.value = 0


@routine
def gemv_ukernel(
    tile_c: Cursor, x: Value, x_pitch: Value, w: Value, w_pitch: Value,
    scales: Value, offsets: Value, height: Value, width: Value, depth: Value, group: Value, *,
    form: Format, rows: int, loads: int, is_short: bool,
) -> None:  # fmt: skip
    """Adds to C, for contiguous columns.

    For 4 bits a row of x is two, its even and its odd places, each times its unit.
    `height` is whole tiles. Unless `loads` is 0, each group is whole runs of that many vectors,
    and just one if it `is_short`.
    """
    c, pitch = index(tile_c.address), index(tile_c.row_stride)
    lanes, per = form.lanes, form.per_byte
    depth, group = depth >> per - 1, group >> per - 1
    for left in loop(0, width, COLUMNS):
        lines = [w + lesser(left + j, width - 1) * w_pitch for j in range(COLUMNS)]
        for top in loop(0, height, rows):
            planes = [form.floats(x + (top * per + r) * x_pitch) for r in range(rows * per)]
            tile = _Dots(form, planes, lines, COLUMNS * w_pitch)
            for first, stop, row in _groups(depth, group, pitch):
                runs = loop(first, stop, loads * lanes) if loads else ()
                for start in [first] if is_short else runs:
                    for k in range(loads):
                        tile.add(start + k * lanes, None, not k)
                for place, mask in () if loads else vectors(stop - first, lanes):
                    tile.add(first + place, mask, True)
                tile.end_group(form.floats(scales + row) + left, form.floats(offsets + row) + left)
            for r, totals in enumerate(tile.totals):
                line = form.floats(c + (top + r) * pitch) + left
                for j, total in enumerate(totals):
                    line[j] += fold(total.value, lambda a, b: a + b)


@routine
def axpy_ukernel(
    tile_c: Cursor, x: Value, x_pitch: Value, w: Value, w_pitch: Value,
    scales: Value, offsets: Value, height: Value, width: Value, depth: Value, group: Value, *,
    form: Format, rows: int, loads: int, ragged: bool,
) -> None:  # fmt: skip
    """Adds to C, for contiguous rows. A tile is `loads` vectors of bytes wide.

    `height` is whole tiles, and unless it is `ragged` so is `width`.
    """
    c, pitch = index(tile_c.address), index(tile_c.row_stride)
    lanes, per = form.lanes, form.per_byte
    count, coming, column = width >> per - 1, Var(w + depth * w_pitch), Var(0)

    def tile(left: Value, loads: int, mask: Value | None) -> None:
        for top in loop(0, height, rows):
            for first, stop, row in _groups(depth, group, pitch):
                sums = [form.zeros(loads * per) for _ in range(rows)]
                x_sums = form.zeros(rows)
                for k in loop(first, stop):
                    line = w + k * w_pitch + left
                    factors = [form.floats(x + (top + r) * x_pitch)[k] for r in range(rows)]
                    # The next block is fetched in the order of memory.
                    at(coming.value + column.value, INT8).prefetch(2)
                    is_end = column.value + loads * lanes >= count
                    coming.value += where(is_end, w_pitch, 0)
                    column.value = where(is_end, 0, column.value + loads * lanes)
                    for x_sum, factor in zip(x_sums, factors, strict=True):
                        x_sum.value += factor
                    for v in range(loads):
                        for n, weights in enumerate(form.decode(line + v * lanes, mask), v * per):
                            for parts, factor in zip(sums, factors, strict=True):
                                parts[n].value = muladd(factor, weights, parts[n].value)
                for r, parts in enumerate(sums):
                    for v in range(0, loads * per, per):
                        ordered = form.in_order([p.value for p in parts[v : v + per]])
                        for n, part in enumerate(ordered, v):
                            place = left * per + n * lanes
                            if form.has_offsets:
                                offset = (form.floats(offsets + row) + place).load(lanes)
                                part = muladd(x_sums[r].value, offset, part)
                            scale = (form.floats(scales + row) + place).load(lanes)
                            total = form.floats(c + (top + r) * pitch) + place
                            total.store(muladd(part, scale, total.load(lanes)))

    whole = count - count % (loads * lanes)
    for left in loop(0, whole, loads * lanes):
        tile(left, loads, None)
    for i, mask in vectors(count - whole, lanes) if ragged else ():
        tile(whole + i, 1, mask)


@routine
def dequantise(
    panel: Value, panel_pitch: Value, pitch: Value, w: Value, w_pitch: Value, scales: Value,
    offsets: Value, width: Value, depth: Value, group: Value, *, form: Format, by_columns: bool,
) -> None:  # fmt: skip
    """Fills a panel with the values of a block, in the same orientation."""
    lanes, per = form.lanes, form.per_byte
    for first, stop, row in _groups(depth, group, pitch):
        lines, run = ((0, width), (first, stop)) if by_columns else ((first, stop), (0, width))
        for line in loop(*lines):
            source = w + line * w_pitch + (run[0] >> per - 1)
            for i, mask in vectors(run[1] - run[0] >> per - 1, lanes):
                at(source + i + 8 * w_pitch, INT8).prefetch(1)
                for n, values in enumerate(form.in_order(form.decode(source + i, mask))):
                    place = run[0] + i * per + n * lanes
                    column, count = (line, 1) if by_columns else (place, lanes)
                    if form.has_offsets:
                        values += (form.floats(offsets + row) + column).load(count)
                    values *= (form.floats(scales + row) + column).load(count)
                    (form.floats(panel + line * panel_pitch) + place).store(values)
