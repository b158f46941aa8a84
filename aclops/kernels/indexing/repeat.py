"""Run-length decoding, with one count or a list of them: for `repeat_interleave`."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, Fault, In, Out, Plan, Value, Var, View, ceil_div, first_lanes, lanes_of, lesser, loop,
    stop_if, traced_kernel, vectors,
)  # fmt: skip
from aclops.kernels.elementwise.copy import as_bits, dense, dense_output
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.bitmask import sum_counts
from aclops.kernels.indexing.lookup import below
from aclops.kernels.indexing.unrolling import Unrolling, unroll

_BLOCK = 1024


@traced_kernel
def _repeat_elements(
    begin: Value, end: Value, source: In, times: Value, out: Out, *, unrolled: Unrolling
) -> None:
    for k in loop(begin, end):
        run, value = out + k * times, source[k].spread(unrolled.lanes)
        for ((i, mask),) in unrolled.cover(times):
            (run + i).store(value, mask)


def repeat_elements(plan: Plan, out: View, source: View) -> None:
    """Fills a contiguous `out` with a run of each element of `source`, in row-major order."""
    times, (out, source) = out.size // source.size, as_bits(out, dense(plan, source))
    plan.launch(
        _repeat_elements, source.size, 0.3 + times * out.dtype.size * BYTE_COST, source=source,
        times=times, out=out, unrolled=unroll(times, lanes_of(out.dtype)),
    )  # fmt: skip


@traced_kernel
def _sum_blocks(
    begin: Value, end: Value, counts: In, size: Value, total: Value, sums: Out, fault: Fault
) -> None:
    for block in loop(begin, end):
        partial = Var(0)
        for i in loop(block * _BLOCK, lesser((block + 1) * _BLOCK, size)):
            count = counts[i].to(INT64)
            stop_if(~below(count, total + 1), fault, count, total)
            partial.value += count
        sums[block] = partial.value


@traced_kernel
def _fill_runs(begin: Value, end: Value, counts: In, size: Value, starts: In, out: Out) -> None:
    lanes, done, stop = lanes_of(out.dtype), Var(starts[begin]), starts[end]
    for i in loop(begin * _BLOCK, lesser(end * _BLOCK, size)):
        count, run = counts[i].to(INT64), out + done.value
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
    plan.launch(
        _sum_blocks, items, 0.4 * _BLOCK, counts=counts, size=size, total=total, sums=starts,
        fault=fault,
    )  # fmt: skip
    sum_counts(plan, starts, (total, total), f"{name} adds up to {{0}}, but output_size is {{1}}")
    cost = (size + 0.1 * total) / max(items, 1)
    with dense_output(plan, out) as runs:
        plan.launch(_fill_runs, items, cost, counts=counts, size=size, starts=starts, out=runs)
