"""SpMM of a COO matrix, with each row summed in registers: for `sparse_dense_matmul`."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, Fault, In, Out, Plan, Value, Var, View, constant, lanes_of, loop, muladd, stop_if,
    traced_kernel, when,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense, dense_output, zero
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.lookup import below, out_of_range, slices
from aclops.kernels.indexing.segments import Chains, link
from aclops.kernels.indexing.unrolling import Unrolling, unroll


@traced_kernel
def _spmm(
    begin: Value, end: Value, chains: Chains, indices: In, stride: Value, values: In, table: In,
    bound: Value, columns: Value, out: Out, fault: Fault, *, unrolled: Unrolling,
) -> None:  # fmt: skip
    lanes = unrolled.lanes
    for chain in loop(begin, end):
        row = chains.value(chain)
        with when(row >= 0):
            for block in unrolled.cover(columns):
                totals = [Var(constant(0, out.dtype, lanes)) for _ in block]
                for entry in chains.positions(row):
                    k = indices[entry * stride].to(INT64)
                    stop_if(~below(k, bound), fault, k, bound)
                    factor, source = values[entry], table + k * columns
                    for (i, mask), total in zip(block, totals, strict=True):
                        total.value = muladd((source + i).load(lanes, mask), factor, total.value)
                for (i, mask), total in zip(block, totals, strict=True):
                    (out + (row * columns + i)).store(total.value, mask)


def spmm(plan: Plan, out: View, indices: View, values: View, table: View) -> None:
    """Row `indices[j, 0]` of `out` sums `values[j]` times row `indices[j, 1]` of `table`."""
    (bound, columns), dtype = table.shape, table.dtype
    with dense_output(plan, out) as sums:
        zero(plan, sums)
        if not values.size:
            return
        chains = link(plan, slices(sums, 0, indices.select(1, 0), out_of_range(indices, "a row")))
        cost = (1 + values.size / chains.count) * (3 + 2 * columns * dtype.size * BYTE_COST)
        plan.launch(
            _spmm, chains.count, cost, chains=chains, indices=indices.select(1, 1),
            stride=indices.strides[0], values=dense(plan, values), table=dense(plan, table),
            bound=bound, columns=columns, out=sums, fault=out_of_range(indices, "a column"),
            unrolled=unroll(columns, lanes_of(dtype), 8),
        )  # fmt: skip
