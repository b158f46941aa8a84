"""The vertical pass of pooling and resizing: it combines whole rows, on any axis with runs inside.

A run has at least `lanes` elements. Its last vector overlaps the one before, so none has a mask.
"""

from __future__ import annotations

from collections.abc import Iterator

from aclops.codegen.dsl import Ptr, Table, Value, at, index, lesser, loop, routine, when, where
from aclops.kernels.pool_resize.axes import Fold
from aclops.kernels.pool_resize.taps import AxisSpan, Output, Types

FEW_TAPS = 4
UNROLL = 4  # vectors in work at once, where there are more taps
_LONG_RUN, _BAND = 32, 8  # with runs of fewer vectors, several rows share a window's set-up


def _tap(
    window: Output, source: Value, indices: Value, row: Value, column: Value, tap: Value | int,
    lanes: int,
) -> tuple[Value, Value | None]:  # fmt: skip
    """A vector of one tap's values, and their indices."""
    types, offset = window.types, row * window.span.source_row + window.offset(tap)
    value = (at(source, types.source) + offset + column).load(lanes).to(types.work)
    if types.source_index is None:
        return value, window.position(tap)
    return value, (at(indices, types.whole) + offset + column).load(lanes) + window.position(tap)


def _columns(target: Ptr, run: Value, lanes: int) -> Iterator[Value]:
    """Covers a run. A store across two cache lines costs double, so a long run is aligned."""
    head = (-target.address >> target.dtype.size.bit_length() - 1) & lanes - 1
    head = where(run >= _LONG_RUN * lanes, head, 0)
    paired = head + (run - head & -2 * lanes)
    for i in loop(head, paired, 2 * lanes):
        yield i
        yield i + lanes
    for i in loop(paired, run + where(head > 0, index(lanes), 0), lanes):
        yield where(i < run, lesser(i, run - lanes), 0)


@routine
def vertical_few(
    source: Value, out: Value, source_indices: Value, out_indices: Value, spans: Table[AxisSpan], *,
    kind: Fold, types: Types, lanes: int, counts: tuple[int, ...],
) -> None:  # fmt: skip
    """Has a loop of its own for each of `counts`, the numbers of taps that occur."""
    span, targets = spans[0].loaded(), types.targets(out, out_indices)
    band = where(span.run >= _LONG_RUN * lanes, index(1), _BAND)
    for top in loop(0, span.rows, band):
        for o in loop(span.first, span.last):
            output = Output(span, o, kind, types)
            for count in counts:
                with when(output.taps == count):
                    weights = [output.weight(k) for k in range(count)]
                    for row in loop(top, lesser(top + band, span.rows)):
                        place = row * span.target_row + output.place
                        for i in _columns(targets[0] + place, span.run, lanes):
                            total = output.total(lanes)
                            for k, weight in enumerate(weights):
                                tap = _tap(output, source, source_indices, row, i, k, lanes)
                                total.add(*tap, weight, is_first=k == 0)
                            total.store(targets, place + i, output.scale)


@routine
def vertical_many(
    source: Value, out: Value, source_indices: Value, out_indices: Value, spans: Table[AxisSpan], *,
    kind: Fold, types: Types, lanes: int, wide: bool,
) -> None:  # fmt: skip
    """Works on several vectors of one run if `wide`, and else on one vector of several rows."""
    span, targets = spans[0].loaded(), types.targets(out, out_indices)
    for top in loop(0, span.rows, 1 if wide else UNROLL):
        rows = [top if wide else lesser(top + u, span.rows - 1) for u in range(UNROLL)]
        for o in loop(span.first, span.last):
            output = Output(span, o, kind, types)
            for i in loop(0, span.run, lanes * (UNROLL if wide else 1)):
                columns = [lesser(i + u * lanes * wide, span.run - lanes) for u in range(UNROLL)]
                spots = [(output.total(lanes), *spot) for spot in zip(rows, columns, strict=True)]
                for k in loop(0, output.taps):
                    weight = output.weight(k)
                    for total, row, column in spots:
                        tap = _tap(output, source, source_indices, row, column, k, lanes)
                        total.add(*tap, weight, is_first=k == 0)
                for total, row, column in spots:
                    total.store(
                        targets, row * span.target_row + output.place + column, output.scale
                    )
