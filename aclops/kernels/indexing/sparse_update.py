"""Sparse updates of the rows that indices name, in several tables: for sparse optimisers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.dsl import (
    UINT8, In, Out, Plan, Ptr, Table, Value, Var, View, at, constant, lanes_of, lesser, loop,
    traced_kernel, when,
)  # fmt: skip
from aclops.kernels.elementwise.copy import copy, dense
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.lookup import slices
from aclops.kernels.indexing.segments import Chains, link
from aclops.kernels.indexing.unrolling import Unrolling, unroll
from aclops.kernels.iter.expression import Expression

_AHEAD = 8  # rows
_PREFETCHED_BYTES = 256


@traced_kernel
def _update_chains(
    begin: Value, end: Value, chains: Chains, columns: Value, numbers: Sequence[In], source: In,
    source_stride: Value, tables: Sequence[Out], strides: Table[Value], *,
    expression: Expression, unrolled: Unrolling, coalesce: bool,
) -> None:  # fmt: skip
    lanes, fixed = unrolled.lanes, [number[0] for number in numbers]
    strided = [(table, strides[k]) for k, table in enumerate(tables)]

    def rows(place: Value) -> list[Ptr]:
        return [table + place * stride for table, stride in strided]

    def given(position: Value, i: Value, mask: Value | None) -> Value:
        return (source + (position * source_stride + i)).load(lanes, mask)

    def update(place: Value, i: Value, mask: Value | None, term: Value) -> None:
        targets = [row + i for row in rows(place)]
        results = expression(*fixed, term, *(target.load(lanes, mask) for target in targets))
        assert isinstance(results, tuple)
        for target, result in zip(targets, results, strict=True):
            target.store(result, mask)

    for chain in loop(begin, end):
        place = chains.value(chain)
        for row in rows(chains.value(lesser(chain + _AHEAD, end - 1))):
            for line in loop(0, lesser(columns * row.dtype.size, _PREFETCHED_BYTES), 64):
                (at(row, UINT8) + line).prefetch()
        with when(place >= 0):
            if coalesce:
                for ((i, mask),) in unrolled.cover(columns):
                    total = Var(constant(0, source.dtype.compute, lanes))
                    for position in chains.positions(place):
                        total.value += given(position, i, mask)
                    update(place, i, mask, total.value)
            else:
                for position in chains.positions(place):
                    for ((i, mask),) in unrolled.cover(columns):
                        update(place, i, mask, given(position, i, mask))


def _matrix(plan: Plan, view: View) -> View:
    """With rows that are contiguous: itself if its strides allow, else a copy."""
    shape = view.shape[0], math.prod(view.shape[1:])
    fits = view.can_reshape(shape) and (shape[1] == 1 or view.reshape(shape).strides[1] == 1)
    return (view if fits else dense(plan, view)).reshape(shape)


def update_rows(
    plan: Plan, expression: Expression, tables: Sequence[View], numbers: Sequence[View],
    source: View, indices: View, fault: str, coalesce: bool = False,
) -> None:  # fmt: skip
    """For each k in order, row `indices[k]` of the tables becomes `expression(*numbers, source[k],
    *those rows)`. The numbers are scalars there. A bad index leaves all the tables as they were.
    With `coalesce`, each row is updated once, with the sum of its sources.
    """
    if not source.size:
        return
    source, *matrices = (_matrix(plan, view) for view in (source, *tables))
    chains, columns = link(plan, slices(matrices[0], 0, indices, fault)), source.shape[1]
    item_bytes = sum(view.dtype.size for view in (source, *matrices))
    row_cost = 10 + columns * (0.2 + 2 * BYTE_COST * item_bytes)
    plan.launch(
        _update_chains, chains.count, row_cost * indices.size / chains.count, chains=chains,
        columns=columns, numbers=numbers, source=source, source_stride=source.strides[0],
        tables=matrices, strides=[view.strides[0] for view in matrices], expression=expression,
        unrolled=unroll(columns, lanes_of(tables[0].dtype)), coalesce=coalesce,
    )  # fmt: skip
    for table, matrix in zip(tables, matrices, strict=True):
        if (matrix.slot, matrix.offset) != (table.slot, table.offset):
            copy(plan, table, matrix.reshape(table.shape), f"store {table.name}")
