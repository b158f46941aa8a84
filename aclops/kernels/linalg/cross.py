"""Cross products."""

from __future__ import annotations

from aclops.codegen.dsl import (
    DType, Plan, Value, View, at, ceil_div, lanes_of, lesser, loop, routine, shuffle,
)  # fmt: skip
from aclops.codegen.legacy import In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.elementwise.map import BYTE_COST, map_elements

_ITEM = 512  # vectors of three


def _cross(*parts: Value) -> tuple[Value, ...]:
    a, b = parts[:3], parts[3:]
    return tuple(a[k - 2] * b[k - 1] - a[k - 1] * b[k - 2] for k in range(3))


@routine
def _cross_triples(
    out: Value, a: Value, b: Value, first: Value, count: Value, *, dtype: DType
) -> None:
    """For at least a register's length of triples, whose parts stay interleaved."""
    lanes = lanes_of(dtype)

    def turned(x: Value, by: int) -> Value:
        return shuffle(x, x, (k - k % 3 + (k + by) % 3 for k in range(3 * lanes)))

    for i in loop(first, lesser(first + _ITEM, count), lanes):
        start = 3 * lesser(i, count - lanes)
        x, y = ((at(address, dtype) + start).load(3 * lanes) for address in (a, b))
        (at(out, dtype) + start).store(turned(x * turned(y, 1) - turned(x, 1) * y, 1))


@kernel
def cross_interleaved(begin: int, end: int, out: Out, a: In, b: In, count: int, body: int) -> None:
    for item in range(begin, end):
        call(body, out, a, b, item * _ITEM, count)


def cross_products(plan: Plan, out: View, a: View, b: View) -> None:
    """Along the last axis of views that have one shape and dtype."""
    count, views = out.size // 3, (out, a, b)
    if count >= _ITEM and out.dtype.is_float and all(view.is_contiguous for view in views):
        plan.step(
            cross_interleaved, ceil_div(count, _ITEM), 15 * _ITEM * out.dtype.size * BYTE_COST,
            *(view.as_bytes() for view in views), count, _cross_triples(dtype=out.dtype),
        )  # fmt: skip
        return
    parts = [view.select(view.ndim - 1, k) for view in views for k in range(3)]
    map_elements(plan, _cross, parts[:3], parts[3:], work=9, name="cross")
