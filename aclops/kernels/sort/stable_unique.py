"""Stable deduplication by sorting, for `unique_in_order`."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, Fault, In, Out, Plan, Value, Var, View, at, either, loop, stop_if, traced_kernel, where,
)  # fmt: skip
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.sort.engine import sort_rows
from aclops.kernels.sort.unique import element_heads


@traced_kernel
def _number_firsts(
    begin: Value, end: Value, x: In, order: In, heads: In, length: Value, room: Value,
    out: Out, numbers: Out, count: Out, fault: Fault,
) -> None:  # fmt: skip
    """The sort is stable, so the head of a run is the first of its value."""
    first, found, raw = Var(0), Var(0), x.dtype.raw
    for j in loop(0, length):
        place = order[j]
        first.value = where(heads[j] != 0, place, first.value)
        numbers[place] = first.value
    for i in loop(0, length):
        for is_new in either(numbers[i] == i):
            if is_new:
                stop_if(found.value >= room, fault, room)
                at(out, raw)[found.value], numbers[i] = at(x, raw)[i], found.value
                found.value += 1
            else:
                numbers[i] = numbers[numbers[i]]
    count[0] = found.value


def first_appearances(plan: Plan, out: View, inverse: View, count: View, x: View) -> None:
    """Stores them at the front of `out`, and leaves the rest of it as it is."""
    x = dense(plan, x)
    ordered, order = plan.scratch(x.shape, x.dtype), plan.scratch(x.shape, INT64)
    sort_rows(plan, ordered, order, x)
    heads = element_heads(plan, ordered)
    fault = f"the result has more than the {{0}} entries that {out.name} has room for"
    with dense_output(plan, out) as firsts, dense_output(plan, inverse) as numbers:
        if not out.is_contiguous:
            copy(plan, firsts, out)
        plan.launch(
            _number_firsts, 1, 4 * x.size, x=x, order=order, heads=heads, length=x.size,
            room=out.size, out=firsts, numbers=numbers, count=count, fault=fault,
        )  # fmt: skip
