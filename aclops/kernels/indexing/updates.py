"""Updates the rows that indices name, in several tables at once: the sparse optimisers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from aclops.codegen.dsl import (
    INT64, UINT8, DType, Plan, Ptr, Value, Var, View, at, constant, lanes_of, lesser, loop,
    repeat_while, when,
)  # fmt: skip
from aclops.kernels.elementwise.copy import copy, dense
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.blocks import Blocks, blocks
from aclops.kernels.indexing.groups import link
from aclops.kernels.indexing.lookup import slices
from aclops.kernels.iter.expression import Expression
from aclops.kernels.spans import ranged, run_ranges

_AHEAD = 8  # rows
_PREFETCHED_BYTES = 256


@ranged
def _update_chains(
    begin: Value, end: Value, fault: Ptr, values: Value, heads: Value, links: Value,
    columns: Value, *words: Value,
    expression: Expression, numbers: Sequence[DType], matrices: Sequence[DType], row_blocks: Blocks,
    coalesce: bool,
) -> None:  # fmt: skip
    """`words` has the numbers' addresses, the matrices' row strides, and their addresses."""
    count, lanes = len(numbers), row_blocks.lanes
    fixed = [at(address, dtype)[0] for address, dtype in zip(words, numbers, strict=False)]
    strides, starts = words[count : -len(matrices)], words[-len(matrices) :]

    def row(k: int, number: Value) -> Ptr:
        return at(starts[k], matrices[k]) + number * strides[k]

    def chain(head: Value) -> Iterator[Value]:
        member = Var(head)
        with repeat_while(lambda: member.value >= 0):
            yield member.value
            member.value = at(links, INT64)[member.value]

    def update(place: Value, i: Value, mask: Value | None, source: Value) -> None:
        targets = [row(k, place) + i for k in range(1, len(matrices))]
        results = expression(*fixed, source, *(target.load(lanes, mask) for target in targets))
        assert isinstance(results, tuple)
        for target, result in zip(targets, results, strict=True):
            target.store(result, mask)

    for item in loop(begin, end):
        place, later = (at(values, INT64)[k] for k in (item, lesser(item + _AHEAD, end - 1)))
        for k in range(1, len(matrices)):
            for line in loop(0, lesser(columns * matrices[k].size, _PREFETCHED_BYTES), 64):
                (at(row(k, later), UINT8) + line).prefetch()
        with when(place >= 0):
            head = at(heads, INT64)[place]
            if coalesce:
                for ((i, mask),) in row_blocks.cover(columns):
                    total = Var(constant(0, matrices[0].compute, lanes))
                    for member in chain(head):
                        total.value += (row(0, member) + i).load(lanes, mask)
                    update(place, i, mask, total.value)
            else:
                for member in chain(head):
                    for ((i, mask),) in row_blocks.cover(columns):
                        update(place, i, mask, (row(0, member) + i).load(lanes, mask))


def _matrix(plan: Plan, view: View) -> View:
    """With rows that have no gaps: itself if its strides allow, else a copy."""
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
    matrices = [_matrix(plan, view) for view in (source, *tables)]
    chains, columns = link(plan, slices(matrices[1], 0, indices, fault)), matrices[0].shape[1]
    body = _update_chains(
        arity=4 + len(numbers) + 2 * len(matrices), expression=expression,
        numbers=[view.dtype for view in numbers], matrices=[view.dtype for view in matrices],
        row_blocks=blocks(columns, lanes_of(tables[0].dtype)), coalesce=coalesce,
    )  # fmt: skip
    strides = [view.strides[0] for view in matrices]
    inputs: list[View | int] = [*chains, columns, *numbers, *strides, matrices[0]]
    row_cost = 10 + columns * (0.2 + 2 * BYTE_COST * sum(view.dtype.size for view in matrices))
    rows = chains.values.size
    run_ranges(plan, body, rows, row_cost * indices.size / rows, inputs, matrices[1:])
    for table, matrix in zip(tables, matrices[1:], strict=True):
        if (matrix.slot, matrix.offset) != (table.slot, table.offset):
            copy(plan, table, matrix.reshape(table.shape), f"store {table.name}")
