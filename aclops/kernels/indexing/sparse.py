"""The product of a matrix in coordinate form and a dense one. Each row is summed in registers."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, DType, Plan, Ptr, Value, Var, View, at, constant, lanes_of, loop, muladd, repeat_while,
    when,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense, dense_output, zero
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.blocks import Blocks, blocks
from aclops.kernels.indexing.groups import link
from aclops.kernels.indexing.lookup import below, out_of_range, slices
from aclops.kernels.spans import ranged, run_ranges, stop_if


@ranged
def _sum_rows(
    begin: Value, end: Value, fault: Ptr, rows: Value, heads: Value, links: Value,
    indices: Value, stride: Value, values: Value, table: Value, bound: Value, columns: Value,
    out: Value, *, dtype: DType, index_type: DType, row_blocks: Blocks,
) -> None:  # fmt: skip
    lanes = row_blocks.lanes
    for item in loop(begin, end):
        row = at(rows, INT64)[item]
        with when(row >= 0):
            for block in row_blocks.cover(columns):
                totals = [Var(constant(0, dtype, lanes)) for _ in block]
                entry = Var(at(heads, INT64)[row])
                with repeat_while(lambda j=entry: j.value >= 0):  # type: ignore[misc]
                    k = at(indices, index_type)[entry.value * stride].to(INT64)
                    stop_if(~below(k, bound), fault, k, bound)
                    factor, source = at(values, dtype)[entry.value], at(table, dtype) + k * columns
                    for (i, mask), total in zip(block, totals, strict=True):
                        total.value = muladd((source + i).load(lanes, mask), factor, total.value)
                    entry.value = at(links, INT64)[entry.value]
                for (i, mask), total in zip(block, totals, strict=True):
                    (at(out, dtype) + (row * columns + i)).store(total.value, mask)


def multiply(plan: Plan, out: View, indices: View, values: View, table: View) -> None:
    """Row `indices[j, 0]` of `out` sums `values[j]` times row `indices[j, 1]` of `table`."""
    (bound, columns), dtype = table.shape, table.dtype
    with dense_output(plan, out) as sums:
        zero(plan, sums)
        if not values.size:
            return
        chains = link(plan, slices(sums, 0, indices.select(1, 0), out_of_range(indices, "a row")))
        body = _sum_rows(
            dtype=dtype, index_type=indices.dtype, row_blocks=blocks(columns, lanes_of(dtype), 8)
        )
        inputs: list[View | int] = [*chains, indices.select(1, 1), indices.strides[0]]
        inputs += [dense(plan, values), dense(plan, table), bound, columns]
        items = chains.values.size
        cost = (1 + values.size / items) * (3 + 2 * columns * dtype.size * BYTE_COST)
        run_ranges(plan, body, items, cost, inputs, [sums], out_of_range(indices, "a column"))
