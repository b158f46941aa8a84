"""Numbers the distinct elements of a vector in the order in which they first appear."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, UINT8, DType, Plan, Ptr, Value, Var, View, at, either, loop, where,
)  # fmt: skip
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.sort.rows import sort_rows
from aclops.kernels.sort.unique import element_heads
from aclops.kernels.spans import ranged, run_ranges, stop_if


@ranged
def _number_firsts(
    begin: Value, end: Value, fault: Ptr, x: Value, order: Value, heads: Value, length: Value,
    room: Value, out: Value, inverse: Value, count: Value, *, dtype: DType,
) -> None:  # fmt: skip
    """The sort is stable, so the head of a run is the first of its value."""
    numbers, first, found = at(inverse, INT64), Var(0), Var(0)
    for j in loop(0, length):
        place = at(order, INT64)[j]
        first.value = where(at(heads, UINT8)[j] != 0, place, first.value)
        numbers[place] = first.value
    for i in loop(0, length):
        for is_new in either(numbers[i] == i):
            if is_new:
                stop_if(found.value >= room, fault, room)
                at(out, dtype)[found.value], numbers[i] = at(x, dtype)[i], found.value
                found.value += 1
            else:
                numbers[i] = numbers[numbers[i]]
    at(count, INT64)[0] = found.value


def first_appearances(plan: Plan, out: View, inverse: View, count: View, x: View) -> None:
    """Stores them at the front of `out`, and leaves the rest of it as it is."""
    x = dense(plan, x)
    ordered, order = plan.scratch(x.shape, x.dtype), plan.scratch(x.shape, INT64)
    sort_rows(plan, ordered, order, x)
    inputs: list[View | int] = [x, order, element_heads(plan, ordered), x.size, out.size]
    fault = f"the result has more than the {{0}} entries that {out.name} has room for"
    with dense_output(plan, out) as firsts, dense_output(plan, inverse) as numbers:
        if not out.is_contiguous:
            copy(plan, firsts, out)
        body = _number_firsts(dtype=x.dtype.raw)
        run_ranges(plan, body, 1, 4 * x.size, inputs, [firsts, numbers, count], fault)
