"""The horizontal pass of pooling and resizing: it permutes each tap's inputs into output lanes.

It can fold the height too, as it loads. It goes down one column of outputs at a time, in a band of
rows that stays in the first cache, so that the lanes are set up once for the band.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT32, INT64, UINT32, Ptr, Table, Value, Var, at, first_lanes, fold, greater, index, lanes_of,
    lesser, loop, mask_bits, repeat_while, routine, target, trailing_zeros, when, where,
)  # fmt: skip
from aclops.kernels.pool_resize.axes import Fold
from aclops.kernels.pool_resize.lookup import lookup
from aclops.kernels.pool_resize.tables import TableRows
from aclops.kernels.pool_resize.taps import AxisSpan, Output, Total, Types

_BAND_BYTES, _MIN_BAND = 16 << 10, 16


class Variant(NamedTuple):
    """What is compiled in."""

    kind: Fold
    types: Types
    group: int  # taps at a time
    one_group: bool
    certain: int  # every window has so many taps
    paired: bool  # a group comes from two registers; else each tap loads one of its own
    rows: int | None  # if the height is folded too, the taps that every window has there
    more_rows: bool  # whether some have more
    fetch: bool  # whether to prefetch the next band


class _Ahead:
    """Prefetches the next band in order, which the hardware cannot guess from the columns."""

    def __init__(self, start: Ptr, count: Value) -> None:
        self.line, self.end = Var((start + count).address), (start + 2 * count).address

    def advance(self) -> None:
        """By as much as two registers hold."""
        for _ in range(0, 2 * target().vector_bytes, 64):
            at(self.line.value, INT64).prefetch(2)
            self.line.value = lesser(self.line.value + 64, self.end)


class _Column:
    """As many outputs, from entry `j` on, as the registers have inputs for."""

    def __init__(self, span: AxisSpan, how: Variant, j: Value) -> None:
        self.span, self.how, self.j, self.lanes = span, how, j, lanes_of(how.types.work)
        table = self.table = TableRows.at(span.table, span.pitch, how.types.work)
        lanes, left = self.lanes, span.last * span.run - j
        self.step, self.base = span.dilation * span.run, table.starts[j].to(INT64) * span.run
        self.places = (table.places + j).load(lanes) - self.base.to(INT32)
        room = 2 * lanes - (how.group - 1) * self.step if how.paired else index(lanes)
        fits = self.places.bits(UINT32) < room.to(UINT32)
        self.count = lesser(trailing_zeros(~mask_bits(fits)), left)
        self.taps, own = (table.taps + j).load(lanes), first_lanes(self.count, lanes)
        self.most = fold(where(own, self.taps, 0), greater).to(INT64)
        self.starts = (table.starts + j).load(lanes).to(how.types.whole)
        self.scale = (table.weights + j).load(lanes) if how.kind is Fold.SCALED else None
        self.weights = [self._weight(index(k)) for k in range(how.group * how.one_group)]
        # Without masks in hardware, lanes past the count are stored, and again by the next column.
        self.mask = own if target().has_masks else first_lanes(lesser(left, lanes), lanes)

    def _weight(self, tap: Value) -> Value | None:
        if self.how.kind is not Fold.WEIGHTED:
            return None
        row = lesser(tap, greater(self.most - 1, 0))
        weights: Ptr = self.table.weights + (row * self.span.pitch + self.j)
        return weights.load(self.lanes)

    def _load(self, row: Ptr, place: Value, masked: bool) -> Value:
        span, lanes = self.span, self.lanes
        inside = first_lanes(lesser(greater(span.high * span.run - place, 0), lanes), lanes)
        vector: Value = (row + (place - span.low * span.run)).load(
            lanes, inside if masked else None
        )
        return vector.to(self.how.types.work)

    def _rows(
        self, row: Ptr, down: Output | None, ahead: _Ahead, compact: bool
    ) -> Iterator[tuple[Value | int, Ptr]]:
        """Each tap of the height, and its input row."""
        certain = 1 if down is None else 0 if compact else self.how.rows or 0
        more = loop(certain, down.taps) if down and (compact or self.how.more_rows) else ()
        for taps in (range(certain), more):
            for tap in taps:
                found = row + down.offset(tap) if down else row
                if self.how.fetch and not compact:
                    ahead.advance()
                yield tap, found

    def fold(self, row: Ptr, down: Output | None, ahead: _Ahead, compact: bool) -> Total:
        """`compact` code has masks and is not unrolled."""
        how, lanes, masked = self.how, self.lanes, compact or target().has_masks
        size, is_fixed = 1 if compact else how.group, how.one_group and not compact
        total = Total(how.kind, how.types, lanes, self.starts + (down.position(0) if down else 0))

        def groups() -> Iterator[tuple[Value, list[Value]]]:
            """The first tap of each, and where its registers come from."""
            for tap in [index(0)] if is_fixed else loop(0, self.most, size):
                steps = [0, lanes] if how.paired else [k * self.step for k in range(size)]
                yield tap, [self.base + tap * self.step + step for step in steps]

        def add(tap: Value, registers: list[Value], offset: Value | int, leads: bool) -> None:
            for k in range(size):
                places = self.places + (k * self.step).to(INT32) if how.paired else self.places
                value = lookup(registers if how.paired else [registers[k]], places)
                position = (
                    self.starts + ((tap + k) * self.span.dilation).to(how.types.whole) + offset
                )
                valid = None if is_fixed and k < how.certain else (tap + k).to(INT32) < self.taps
                weight = self.weights[k] if is_fixed else self._weight(tap + k)
                total.add(value, position, weight, valid, is_first=leads and is_fixed and k == 0)

        if down is None or how.kind is Fold.ARGMAX:  # ties go to the first in row-major order
            for rise, line in self._rows(row, down, ahead, compact):
                for tap, places in groups():
                    registers = [self._load(line, place, masked) for place in places]
                    add(tap, registers, down.position(rise) if down else 0, _is_zero(rise))
            return total
        for tap, places in groups():
            sums = [down.total(lanes) for _ in places]
            for rise, line in self._rows(row, down, ahead, compact):
                weight = down.weight(rise)
                for each, place in zip(sums, places, strict=True):
                    each.add(self._load(line, place, masked), None, weight, is_first=_is_zero(rise))
            add(tap, [each.total.value for each in sums], 0, True)
        return total


def _is_zero(tap: Value | int) -> bool:
    return isinstance(tap, int) and tap == 0


def _rows_up_to(offset: Value, pitch: Value) -> Value:
    return where(offset < 0, 0, offset // greater(pitch, 1) + 1)


def _share(count: Value, most: Value) -> Value:
    """The size of equal shares of `count` that are not much over `most`."""
    return (count - 1) // greater(count // most, 1) + 1


@routine
def horizontal(
    source: Value, out: Value, _: Value, indices: Value, spans: Table[AxisSpan], *, how: Variant
) -> None:
    """If the height is folded too, the rows of the width's span are planes."""
    span, types, lanes = spans[0].loaded(), how.types, lanes_of(how.types.work)
    height = None if how.rows is None else spans[-1].loaded()
    x, targets = at(source, types.source), types.targets(out, indices)
    begin, end = span.first * span.run, span.last * span.run
    width = (span.high - span.low) * span.run
    tall, deep = (
        (height.last - height.first, height.high - height.low) if height else (index(1),) * 2
    )
    plane_bytes = deep * width * types.source.size + tall * (end - begin) * types.target.size
    band = greater(_BAND_BYTES * tall // plane_bytes, _MIN_BAND)
    planes, rows = _share(span.rows, greater(band // tall, 1)), _share(tall, band)
    advance = planes * span.source_row
    if height:
        advance = where(planes > 1, advance, rows * deep // tall * height.source_step)
    # Where masks are slow, rows are read past their ends, as far as the source goes.
    reach = width + how.group * span.dilation * span.run + 2 * lanes
    readable = (span.source_end - source) // types.source.size - reach
    plane_reach = (deep - 1) * height.source_step if height else index(0)
    safe_planes = (
        span.rows if target().has_masks else _rows_up_to(readable - plane_reach, span.source_row)
    )

    def store(
        column: _Column, ahead: _Ahead, plane: Value, down: Output | None, compact: bool
    ) -> None:
        total = column.fold(x + plane * span.source_row, down, ahead, compact)
        offset = plane * span.target_row + column.j - begin + (down.place if down else 0)
        scale = column.scale
        if scale is not None and down and down.scale is not None:
            scale *= down.scale
        total.store(targets, offset, scale, column.mask)

    def descend(column: _Column, ahead: _Ahead, first: Value, top: Value) -> None:
        stop = lesser(first + planes, span.rows)
        if not height:
            for plane in loop(first, lesser(stop, safe_planes)):
                store(column, ahead, plane, None, False)
            for plane in () if target().has_masks else loop(greater(first, safe_planes), stop):
                store(column, ahead, plane, None, True)
            return
        start, bottom = height.first + top, height.first + lesser(top + rows, tall)
        for plane in loop(first, stop):
            safe = Var(bottom)
            with when(plane >= safe_planes, rare=True):
                for o in loop(start, bottom):
                    down = Output(height, o, how.kind, types)
                    lowest = plane * span.source_row + down.offset(down.taps - 1)
                    safe.value = where(lowest > readable, lesser(o, safe.value), safe.value)
            for o in loop(start, safe.value):
                store(column, ahead, plane, Output(height, o, how.kind, types), False)
            for o in () if target().has_masks else loop(safe.value, bottom):
                store(column, ahead, plane, Output(height, o, how.kind, types), True)

    for first in loop(0, span.rows, planes):
        for top in loop(0, tall, rows):
            corner = first * span.source_row + (
                top * deep // tall * height.source_step if height else 0
            )
            j, ahead = Var(begin), _Ahead(x + corner, advance)
            with repeat_while(lambda: j.value < end):  # noqa: B023
                column = _Column(span, how, j.value)
                descend(column, ahead, first, top)
                j.value += column.count
