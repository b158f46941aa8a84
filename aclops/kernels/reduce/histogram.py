"""Privatised histograms, for histc and bincount: a table for each piece, and then their sum."""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.dsl import (
    FLOAT64, INT32, INT64, DType, Fault, Plan, Table, Value, Var, View, ceil_div, constant, fold,
    greater, lesser, local, loop, round_up, routine, vectors, where, zero_bytes,
)  # fmt: skip
from aclops.kernels.iter.cursors import Access, Source, access, evaluate, operands_at, view_of
from aclops.kernels.iter.expression import Expression, integer
from aclops.kernels.iter.tiling import Cursor, Tiling, walk
from aclops.kernels.reduce.engine import common_lanes, reduce_axes
from aclops.kernels.reduce.reducers import total

_PIECE, _MOST_PIECES = 8192, 64
# Bins are worked out for this many elements as vectors, and then counted one by one.
_BATCH = 256


@routine
def count_bins(
    cursors: Table[Cursor], rows: Value, columns: Value, fault: Fault, *,
    expression: Expression, sources: Sequence[Access], dtype: DType, lanes: int,
) -> None:  # fmt: skip
    """After the sources' cursors come the number of bins, the table, and the greatest bin.

    The table starts with an entry for the elements that have no bin.
    """
    others = Access(INT64, is_data=False, uniform=True), Access(dtype), Access(INT64)
    *inputs, size, entries, summary = operands_at(cursors, [*sources, *others])
    table, places, weights = entries.pointer(0), local(_BATCH, INT64), local(_BATCH, dtype)
    zero_bytes(table, (size.read(0, 0, 1, None) + 1) * dtype.size)
    top = Var(constant(-1, INT64, lanes))
    for first in loop(0, columns, _BATCH):
        count = lesser(columns - first, _BATCH)
        for i, mask in vectors(count, lanes):
            values = [source.read(0, first + i, lanes, mask) for source in inputs]
            place, *weight = evaluate(expression, values, mask, fault)
            place = place.to(INT64) if mask is None else where(mask, place.to(INT64), -1)
            top.value = greater(place, top.value)
            (places + i).store(place)
            if weight:
                (weights + i).store(weight[0])
        # The lanes past the end have no bin, so whole pairs can be counted.
        for i in loop(0, count, 2):
            for k in (i, i + 1):
                table[places[k] + 1] += weights[k] if weight else 1
    summary.pointer(0)[0] = fold(top.value, greater)


def histogram(
    plan: Plan, expression: Expression, out: View, sources: Sequence[Source], *,
    weighted: bool = False, fault: str = "", name: str = "histogram",
) -> View:  # fmt: skip
    """Counts the elements in each bin of `out`, or sums their weights in float64.

    `expression(*sources)` gives an element's bin, which must be in range or -1 for none, and if
    `weighted` its weight. The first source is a contiguous row, and the others are such rows or
    single values. Returns the greatest bin of each piece, or -1.
    """
    size, bins = view_of(sources[0]).size, out.size
    # A table must be small beside its piece.
    length = max(_PIECE, 4 * bins, ceil_div(size, _MOST_PIECES))
    pieces = max(size // length, 1)
    length = max(ceil_div(size, pieces), 1)
    dtype = FLOAT64 if weighted else INT32 if length < 1 << 31 else INT64
    tables = plan.scratch((ceil_div(size, length), round_up(bins + 1, 32)), dtype)
    tops = plan.scratch(tables.shape[:1], INT64)

    # Tiles have one row, and the walker finds a piece's table by its first element's number.
    rows = [view_of(source).expand((size,)) for source in (*sources, integer(bins))]
    body = count_bins(
        expression=expression,
        sources=[access(s, row.strides[0]) for s, row in zip(sources, rows, strict=False)],
        dtype=dtype,
        lanes=common_lanes(sources, [INT32]),
    )
    whole, rest = size // length, size % length
    with plan.together():
        for first, count, columns in ((0, whole, length), (whole, int(rest > 0), rest)):
            shape = (columns, count)
            views = [
                row.strided(shape, (step, step * length), first * length * step)
                for row in rows
                for step in row.strides
            ]
            views += [
                v.strided(shape, (0, v.strides[0]), first * v.strides[0]) for v in (tables, tops)
            ]
            if count:
                walk(
                    plan, Tiling(views, 1, 1, columns), len(rows), body, 0.5, fault=fault, name=name
                )
    summed = total(FLOAT64 if weighted else INT64)
    reduce_axes(plan, summed, [out], [tables.narrow(1, 1, bins)], [0], name=f"{name} (sum)")
    return tops
