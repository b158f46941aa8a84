"""Pooling and resizing of planes in one pass, row by row: for small windows on a regular pattern.

Windows at a constant stride need only constant shuffles. Single taps on an axis that grows take
one permute, as a vector has its inputs in one register. Memory is read and written in order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import cycle
from typing import NamedTuple

import numpy as np

from aclops.codegen.dsl import (
    INT32, INT64, UINT32, DType, Ptr, Table, Value, at, either, greater, index, lanes_of, lesser,
    listed, loop, routine, shuffle, target, when, where,
)  # fmt: skip
from aclops.codegen.vector import cheap_order, in_order
from aclops.kernels.pool_resize.axes import Fold, WindowAxis
from aclops.kernels.pool_resize.lookup import lookup
from aclops.kernels.pool_resize.tables import TableRows, WindowTable
from aclops.kernels.pool_resize.taps import AxisSpan, Output, Total, Types
from aclops.kernels.pool_resize.vertical import FEW_TAPS


class Pattern(NamedTuple):
    """The windows along a row."""

    lanes: int
    stride: int  # 1 or 2; or 0 if the table has their starts
    before: int  # the taps of the first that lie in the padding
    taps: int
    whole: range  # the taps that every window has


def pattern_of(axis: WindowAxis, table: WindowTable, work: DType) -> Pattern | None:
    """That of the width, if it has one."""
    fewest, most, widest = table.counts[0], table.counts[-1], lanes_of(work)
    if table.windows is None or axis.dilation > 1 or not 1 <= fewest <= most <= FEW_TAPS:
        return None
    starts, stops = table.windows[0], table.windows.sum(0)
    count, inputs = len(starts), int(axis.inputs)
    lanes, stride = min(widest, 1 << count.bit_length() - 1), round(axis.scale)
    if stride in (1, 2) and lanes >= min(4, widest) and axis.fold is not Fold.PICK:
        before = (count - 1) * stride - int(starts[-1])
        origins = np.arange(count) * stride - before
        ends = np.minimum(origins + most, inputs)
        if 0 <= before < most and (starts == origins.clip(0)).all() and (stops == ends).all():
            return Pattern(lanes, stride, before, most, range(before, int(ends[-1] - origins[-1])))
    grows = axis.fold in (Fold.PICK, Fold.WEIGHTED) and most == 1 and lanes == widest
    is_near = grows and (stops[lanes - 1 :] - starts[: count - lanes + 1]).max() <= lanes
    if is_near and target().has_permutes:
        return Pattern(lanes, 0, 0, most, range(fewest))
    return None


class _Row:
    """One row of outputs. `heights` has the fewest and the most taps of the height."""

    def __init__(
        self, span: AxisSpan, down: Output | None, x: Ptr, plane: Value, kind: Fold,
        types: Types, heights: tuple[int, int],
    ) -> None:  # fmt: skip
        self.span, self.down, self.kind, self.types = span, down, kind, types
        self.table, self.heights = TableRows.at(span.table, span.pitch, types.work), heights
        self.pitch = down.span.source_step * down.span.dilation if down else index(0)
        self.rise = down.span.index_step * down.span.dilation if down else index(0)
        self.weights = [down.weight(k) for k in range(heights[1])] if down else []
        # The offsets of its first and last row of inputs, and of its outputs.
        self.top = plane * span.source_row + (down.offset(0) if down else 0)
        taps = down.taps if down and heights[0] < heights[1] else heights[0]
        self.bottom = self.top + (taps - 1) * self.pitch
        self.source: Ptr = x + (self.top - span.low)
        self.place = plane * span.target_row - span.first + (down.place if down else 0)

    def _lines(self) -> Iterator[tuple[int, Ptr]]:
        for k in range(self.heights[1]):
            is_certain = k < self.heights[0] or not self.down
            with nullcontext() if is_certain or not self.down else when(self.down.taps > k):
                yield k, self.source + k * self.pitch

    def _folded(self, place: Value, lanes: int) -> Value:
        """Consecutive inputs, with the height folded."""
        if not self.down:
            return (self.source + place).load(lanes).to(self.types.work)
        total = self.down.total(lanes)
        for k, line in self._lines():
            value = (line + place).load(lanes).to(self.types.work)
            if k or self.kind is Fold.WEIGHTED:
                total.add(value, None, self.weights[k])
            else:
                total.total.value = value
        return total.total.value

    def _readers(self, lanes: int) -> Iterator[tuple[int, Callable[[Value], Value]]]:
        """An index needs the taps in row-major order. All other folds do the height first."""
        if self.kind is not Fold.ARGMAX:
            yield 0, lambda place: self._folded(place, lanes)
            return
        for k, line in self._lines():
            yield k, lambda place, line=line: (line + place).load(lanes)  # type: ignore[misc]

    def _weight(self, tap: Value | int, j: Value, lanes: int) -> Value:
        weights: Ptr = self.table.weights + (tap * self.span.pitch + j)
        return weights.load(lanes)

    def _finished(self, total: Total, starts: Value, order: list[int]) -> Total:
        if total.index is not None:
            top = self.down.position(0) if self.down else 0
            total.index.value += starts.to(self.types.whole) + top
        for each in filter(None, (total.total, total.index)):
            each.value = in_order(each.value, order)
        return total

    def one(self, j: Value) -> Total:
        """A single output, which reads nothing but its own taps."""
        start, whole = self.table.starts[j].to(INT64), self.types.whole
        total = Total(self.kind, self.types, 1, index(0))
        for rise, read in self._readers(1):
            for k in loop(0, self.table.taps[j].to(INT64)):
                weight = self._weight(k, j, 1) if self.kind is Fold.WEIGHTED else None
                total.add(read(start + k), (rise * self.rise + k).to(whole), weight)
        return self._finished(total, start, [0])

    def sliding(self, j: Value, pattern: Pattern) -> Total:
        lanes, stride, before, taps, whole = pattern
        # The output that each lane works on. Weights come in the plain order.
        order = cheap_order(lanes, self.types.work, 1 if self.kind is Fold.WEIGHTED else stride)
        origin = j * stride - before
        starts = listed((n * stride for n in order), INT32) + origin.to(INT32)
        skipped = greater(-starts, 0) if before else index(0)
        total = Total(self.kind, self.types, lanes, skipped)
        for rise, read in self._readers(lanes):
            for k in range(taps):
                if k % stride == 0:
                    registers = [read(origin + (k + n * lanes)) for n in range(stride)]
                picks = (n * stride + k % stride for n in order)
                value, weight = shuffle(registers[0], registers[-1], picks), None
                if self.kind is Fold.WEIGHTED:
                    weight = self._weight(k, j, lanes)
                    for n in range(1, min(before, k) + 1):
                        weight = where(skipped == n, self._weight(k - n, j, lanes), weight)
                inside = starts >= -k if k < whole.start else None
                if k >= whole.stop:
                    inside = (starts + k).bits(UINT32) < self.span.high.to(UINT32)
                position = (rise * self.rise + k).to(self.types.whole).spread(lanes)
                is_first = rise == k == 0 and inside is None
                total.add(value, position, weight, inside, is_first=is_first)
        return self._finished(total, starts, order)

    def growing(self, j: Value, pattern: Pattern) -> Total:
        lanes, total = pattern.lanes, Total(self.kind, self.types, pattern.lanes, index(0))
        starts = (self.table.starts + j).load(lanes)
        register = self._folded(self.table.starts[j].to(INT64), lanes)
        weight = self._weight(0, j, lanes) if self.kind is Fold.WEIGHTED else None
        total.add(lookup([register], starts - shuffle(starts, starts, [0] * lanes)), None, weight)
        return total

    def store(self, total: Total, targets: tuple[Ptr, Ptr], j: Value) -> None:
        scale = self._weight(0, j, total.total.value.lanes) if self.kind is Fold.SCALED else None
        if scale is not None and self.down and self.down.scale is not None:
            scale *= self.down.scale
        total.store(targets, self.place + j, scale)


@routine
def by_rows(
    source: Value, out: Value, _: Value, indices: Value, spans: Table[AxisSpan], *,
    kind: Fold, types: Types, pattern: Pattern, heights: tuple[int, int] | None,
) -> None:  # fmt: skip
    """If the height is folded too, the rows of the width's span are planes."""
    span, targets, lanes = spans[0].loaded(), types.targets(out, indices), pattern.lanes
    height, size = spans[-1].loaded() if heights else None, types.source.size
    x, vector = at(source, types.source), _Row.sliding if pattern.stride else _Row.growing
    # Vectors read past the ends of a row, so the first and last rows of the source go without them.
    reach = span.high - span.low + (pattern.taps + 1 if pattern.stride else lanes)
    earliest = (span.source_start - source) // size + pattern.before
    latest = where(span.last - span.first < lanes, -1, (span.source_end - source) // size - reach)
    band = 2 if height and not pattern.stride else 1  # rows that share the work on the table

    def row_at(plane: Value, o: Value) -> _Row:
        down = Output(height, lesser(o, height.last - 1), kind, types) if height else None
        return _Row(span, down, x, plane, kind, types, heights or (1, 1))

    def cover(rows: list[_Row], *, repeats: bool) -> None:
        for i in loop(span.first, span.last, lanes):
            j = lesser(i, span.last - lanes)
            totals = [vector(row, j, pattern) for row in (rows[:1] if repeats else rows)]
            for row, total in zip(rows, cycle(totals)):
                row.store(total, targets, j)

    for plane in loop(0, span.rows):
        for o in loop(height.first, height.last, band) if height else [index(0)]:
            rows = [row_at(plane, o + n) for n in range(band)]
            one, other = rows[0], rows[-1]
            top, bottom = lesser(one.top, other.top), greater(one.bottom, other.bottom)
            for is_safe in either((top >= earliest) & (bottom <= latest)):
                if not is_safe:
                    for j in loop(span.first, span.last):
                        for row in rows:
                            row.store(row.one(j), targets, j)
                    continue
                may_repeat = band > 1 and kind is Fold.PICK
                for repeats in either(one.top == other.top) if may_repeat else [False]:
                    cover(rows, repeats=repeats)
