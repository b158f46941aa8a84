"""The vector loops of the element-wise map, over one tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from aclops.codegen.dsl import (
    BOOL, FLOAT32, UINT8, UINT16, DType, Ptr, Table, Value, Var, at, constant, either,
    finish_streaming, first_lanes, index, interleave, iota, lesser, loop, repeat_while, target,
    where,
)  # fmt: skip
from aclops.core.dtypes import BFLOAT16
from aclops.kernels.iter.tiling import Cursor

# Each source's dtype, or None for an address, and whether it is uniform along a row.
Sources: TypeAlias = Sequence[tuple[DType | None, bool]]
# Gives the outputs' vectors from those of the sources, and the mask if they have one.
Compute: TypeAlias = Callable[[Sequence[Value], Value | None], Sequence[Value]]
# The operands to prefetch, each with whether in a later row, and not further along this one.
Fetched: TypeAlias = Sequence[tuple[int, bool]]

_LINE, _AHEAD, _ROWS_AHEAD = 64, 1024, 4


def _load(place: Ptr, lanes: int, mask: Value | None) -> Value:
    """LLVM carries bfloat16 packed into the next turn of a loop, where AVX2 extends it slowly."""
    if place.dtype is not BFLOAT16 or mask is not None or target().has_masks:
        return place.load(lanes, mask)
    return interleave(constant(0, UINT16, lanes), at(place, UINT16).load(lanes)).bits(FLOAT32)


class _Row:
    """The operands in one row of a tile."""

    def __init__(
        self, table: list[list[Value]], row: Value, sources: Sources, outputs: Sequence[DType]
    ) -> None:
        starts = [address + row * row_stride for address, row_stride, _ in table]
        self._sources = [
            (starts[k] if dtype is None else at(starts[k], dtype), table[k][2])
            for k, (dtype, _) in enumerate(sources)
        ]
        self._fixed = {
            k: start[0] if isinstance(start, Ptr) else start
            for k, (start, _) in enumerate(self._sources)
            if sources[k][1]
        }
        self._pitches = [row_stride for _, row_stride, _ in table]
        self.targets = [at(starts[len(sources) + k], dtype) for k, dtype in enumerate(outputs)]

    def load(self, i: Value, lanes: int, mask: Value | None = None) -> list[Value]:
        return [
            self._fixed[k].spread(lanes) if k in self._fixed
            else _load(start + i, lanes, mask) if isinstance(start, Ptr)
            else start + i * stride + iota(lanes) * stride
            for k, (start, stride) in enumerate(self._sources)
        ]  # fmt: skip

    def prefetch(self, i: Value, lanes: int, fetched: Fetched) -> None:
        starts = [*(start for start, _ in self._sources), *self.targets]
        for k, by_rows in fetched:
            start = starts[k]
            assert isinstance(start, Ptr)
            ahead = at(start + i, UINT8) + (_ROWS_AHEAD * self._pitches[k] if by_rows else _AHEAD)
            for offset in range(0, lanes * start.dtype.size, _LINE):
                (ahead + offset).prefetch(2 if by_rows else 1)

    def store(
        self, i: Value, results: Sequence[Value], mask: Value | None = None, *, stream: bool = False
    ) -> None:
        for to, result in zip(self.targets, results, strict=True):
            (to + i).store(result, mask, stream=stream)


def _is_inner(row: Ptr, i: Value, last: Value, span: int) -> Value:
    """Whether vector `i` shares no cache line with the first or the last, which cannot stream.

    A line that is both streamed and stored takes as long as dozens of others.
    """
    low, high = (row + span).address + _LINE - 1, (row + last).address
    return ((row + i).address >= low & -_LINE) & ((row + (i + span)).address <= high & -_LINE)


def _cover(
    row: _Row, compute: Compute, columns: Value, span: int, stream: bool, fetched: Fetched
) -> None:
    """Covers at least `span` columns without masks, as the first and the last vector overlap.

    Each vector is loaded before the one before it is stored, so an output may be an input.
    """
    # A store across two cache lines costs double, so long rows align the output.
    size = row.targets[0].dtype.size
    excess = row.targets[0].address // size & min(span, _LINE // size) - 1
    ahead = Var(span - where(columns >= (2 if stream else 8) * span, excess, 0))
    position, last = Var(0), columns - span
    values = [Var(value) for value in row.load(index(0), span)]
    more = Var(constant(True, BOOL))
    with repeat_while(lambda: more.value):
        i, results = position.value, compute([value.value for value in values], None)
        position.value, more.value = lesser(ahead.value, last), i < last
        ahead.value += span
        row.prefetch(i, span, fetched)
        for value, loaded in zip(values, row.load(position.value, span), strict=True):
            value.value = loaded
        for streams in either(_is_inner(row.targets[0], i, last, span)) if stream else [False]:
            row.store(i, results, stream=streams)


def cover_tile(
    cursors: Table[Cursor], rows: Value, columns: Value, sources: Sources, outputs: Sequence[DType],
    compute: Compute, lanes: int, span: int, stream: bool, fetched: Fetched,
) -> None:  # fmt: skip
    """Vectors have `span` elements. Rows shorter than that take masked ones of `lanes`."""
    each = (cursors[k] for k in range(len(sources) + len(outputs)))
    table: list[Any] = [
        (cursor.address, cursor.row_stride, cursor.column_stride) for cursor in each
    ]
    for is_long in either(columns >= span):
        if is_long:
            for number in loop(0, rows):
                _cover(
                    _Row(table, number, sources, outputs), compute, columns, span, stream, fetched
                )
            continue
        for i in loop(0, columns, lanes):
            mask = first_lanes(lesser(columns - i, lanes), lanes)
            for number in loop(0, rows):
                row = _Row(table, number, sources, outputs)
                row.store(i, compute(row.load(i, lanes, mask), mask), mask)
    if stream:
        finish_streaming()
