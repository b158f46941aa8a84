"""Runs of equal values: of each element of a tensor, or of each position in a list of counts."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, DType, Plan, Ptr, Value, Var, View, at, ceil_div, first_lanes, lanes_of, lesser, loop,
    vectors,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.blocks import Blocks, blocks
from aclops.kernels.indexing.lookup import below
from aclops.kernels.indexing.marks import sum_counts
from aclops.kernels.spans import ranged, run_ranges, stop_if

_BLOCK = 1024


@ranged
def _repeat_elements(
    begin: Value, end: Value, fault: Ptr, source: Value, times: Value, out: Value, *,
    dtype: DType, run_blocks: Blocks,
) -> None:  # fmt: skip
    for k in loop(begin, end):
        run, value = at(out, dtype) + k * times, at(source, dtype)[k].spread(run_blocks.lanes)
        for ((i, mask),) in run_blocks.cover(times):
            (run + i).store(value, mask)


def repeat_elements(plan: Plan, out: View, source: View) -> None:
    """Fills a contiguous `out` with a run of each element of `source`, in row-major order."""
    times, dtype = out.size // source.size, out.dtype.raw
    body = _repeat_elements(dtype=dtype, run_blocks=blocks(times, lanes_of(dtype)))
    cost = 0.3 + times * dtype.size * BYTE_COST
    run_ranges(plan, body, source.size, cost, [dense(plan, source), times], [out])


@ranged
def _sum_blocks(
    begin: Value, end: Value, fault: Ptr, counts: Value, size: Value, total: Value, sums: Value, *,
    dtype: DType,
) -> None:  # fmt: skip
    for block in loop(begin, end):
        partial = Var(0)
        for i in loop(block * _BLOCK, lesser((block + 1) * _BLOCK, size)):
            count = at(counts, dtype)[i].to(INT64)
            stop_if(~below(count, total + 1), fault, count, total)
            partial.value += count
        at(sums, INT64)[block] = partial.value


@ranged
def _fill_runs(
    begin: Value, end: Value, fault: Ptr, counts: Value, size: Value, starts: Value, out: Value, *,
    dtype: DType, result: DType,
) -> None:  # fmt: skip
    lanes, done = lanes_of(result), Var(at(starts, INT64)[begin])
    stop = at(starts, INT64)[end]
    for i in loop(begin * _BLOCK, lesser(end * _BLOCK, size)):
        count, run = at(counts, dtype)[i].to(INT64), at(out, result) + done.value
        # Most runs fit one vector, whose excess the next covers. No branch depends on their length.
        run.store(i.spread(lanes), first_lanes(lesser(stop - done.value, lanes), lanes))
        for j, mask in vectors(count - lanes, lanes):
            (run + (lanes + j)).store(i.spread(lanes), mask)
        done.value += count


def fill_runs(plan: Plan, out: View, counts: View) -> None:
    """Both are vectors, and the counts must add up to the length of `out`."""
    size, total, name = counts.size, out.size, counts.name
    items, counts = ceil_div(size, _BLOCK), dense(plan, counts)
    starts = plan.scratch((items + 1,), INT64)
    fault = f"{name} has the value {{0}}, but must be from 0 to the output's size, {{1}}"
    body = _sum_blocks(dtype=counts.dtype)
    run_ranges(plan, body, items, 0.4 * _BLOCK, [counts, size, total], [starts], fault)
    sum_counts(plan, starts, (total, total), f"{name} adds up to {{0}}, but output_size is {{1}}")
    body, cost = _fill_runs(dtype=counts.dtype, result=out.dtype), size + 0.1 * total
    with dense_output(plan, out) as runs:
        run_ranges(plan, body, items, cost / max(items, 1), [counts, size, starts], [runs])
