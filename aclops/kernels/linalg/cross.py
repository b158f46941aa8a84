"""Cross products of interleaved or strided triples: for `linalg_cross`."""

from __future__ import annotations

from aclops.codegen.dsl import (
    In, Out, Plan, Value, View, ceil_div, lanes_of, lesser, loop, shuffle, traced_kernel,
)  # fmt: skip
from aclops.kernels.elementwise.map import BYTE_COST, map_elements

_ITEM = 512  # vectors of three


def _cross(*components: Value) -> tuple[Value, ...]:
    a, b = components[:3], components[3:]
    return tuple(a[k - 2] * b[k - 1] - a[k - 1] * b[k - 2] for k in range(3))


@traced_kernel
def cross_interleaved(begin: Value, end: Value, out: Out, a: In, b: In, count: Value) -> None:
    """For at least a register's length of triples, whose components stay interleaved."""
    lanes = lanes_of(out.dtype)

    def rotated(x: Value) -> Value:
        return shuffle(x, x, (k - k % 3 + (k + 1) % 3 for k in range(3 * lanes)))

    for i in loop(begin * _ITEM, lesser(end * _ITEM, count), lanes):
        start = 3 * lesser(i, count - lanes)
        x, y = ((source + start).load(3 * lanes) for source in (a, b))
        (out + start).store(rotated(x * rotated(y) - rotated(x) * y))


def cross_products(plan: Plan, out: View, a: View, b: View) -> None:
    """Along the last axis of views that have one shape and dtype."""
    count, views = out.size // 3, (out, a, b)
    if count >= _ITEM and out.dtype.is_float and all(view.is_contiguous for view in views):
        items, cost = ceil_div(count, _ITEM), 15 * _ITEM * out.dtype.size * BYTE_COST
        plan.launch(cross_interleaved, items, cost, out=out, a=a, b=b, count=count)
        return
    components = [view.select(view.ndim - 1, k) for view in views for k in range(3)]
    map_elements(plan, _cross, components[:3], components[3:], work=9, name="cross")
