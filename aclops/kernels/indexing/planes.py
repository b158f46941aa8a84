"""Gather and scatter-add of small planes by one table: for `im2col`, `col2im` and pad gradients.

It serves where rows are too short for vectors. The table has an entry for each element of a large
plane: its place in a small one, or -1 for none.
"""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT32, In, Out, Plan, Value, View, constant, greater, lanes_of, local, loop, traced_kernel,
    vectors, where,
)  # fmt: skip
from aclops.core.dtypes import Array
from aclops.kernels.elementwise.copy import as_bits, dense, dense_output

# The most elements in either plane.
MAX_PLANE = 2048
_ENTRY_COST = 0.5


@traced_kernel
def _spread_planes(
    begin: Value, end: Value, source: In, table: In, small: Value, large: Value, out: Out
) -> None:
    for plane in loop(begin, end):
        values, to = source + plane * small, out + plane * large
        for k in loop(0, large):
            place = table[k]
            to[k] = where(place < 0, 0, values[greater(place, 0)])


@traced_kernel
def _sum_planes(
    begin: Value, end: Value, source: In, table: In, small: Value, large: Value, out: Out
) -> None:
    dtype, lanes = source.dtype, lanes_of(source.dtype)
    # The sum at -1 takes the terms that belong nowhere.
    sums = local(MAX_PLANE + 2 * lanes, dtype.compute) + lanes
    for plane in loop(begin, end):
        terms, to = source + plane * large, out + plane * small
        for i in loop(-lanes, small, lanes):
            (sums + i).store(constant(0, dtype, lanes))
        for k in loop(0, large):
            sums[table[k]] += terms[k]
        for i, mask in vectors(small, lanes):
            (to + i).store((sums + i).load(lanes), mask)


def _run(plan: Plan, out: View, source: View, table: Array, *, sums: bool) -> None:
    planes = (source if sums else out).size // table.size
    small = (out if sums else source).size // planes
    assert max(small, table.size) <= MAX_PLANE
    source, places = dense(plan, source), plan.constant(table.ravel(), INT32)
    with dense_output(plan, out) as result:
        result, source = (result, source) if sums else as_bits(result, source)
        plan.launch(
            _sum_planes if sums else _spread_planes, planes, 5 + _ENTRY_COST * table.size,
            source=source, table=places, small=small, large=table.size, out=result,
        )  # fmt: skip


def spread_planes(plan: Plan, out: View, source: View, table: Array) -> None:
    """Each element of `out` copies its place in `source`, or is zero."""
    _run(plan, out, source, table, sums=False)


def sum_planes(plan: Plan, out: View, source: View, table: Array) -> None:
    """Each element of `out` is the sum of those of `source` that have its place, in their order."""
    _run(plan, out, source, table, sums=True)
