"""Lexicographic merge sort and comparison of whole slices: for `unique` along an axis."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, UINT8, In, Out, Plan, Ptr, Value, View, ceil_div, kernel, subroutine, where,
)  # fmt: skip
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import positions
from aclops.kernels.sort.keys import bits_type, is_nan, key_of

_NAN_KEY = INT64.limits[1]


def slice_keys(plan: Plan, x: View) -> View:
    """An int64 key for each element, in one row for each slice along the first axis."""
    dtype, keys = x.dtype, plan.scratch(x.shape, INT64)

    def key(bits: Value) -> Value:
        wide = key_of(bits, dtype).to(INT64)
        return where(is_nan(bits, dtype), _NAN_KEY, wide) if dtype.is_float else wide

    map_elements(plan, key, [keys], [x.reinterpret(bits_type(dtype))], work=8, name="keys")
    return keys.reshape([x.shape[0], x.size // x.shape[0]])


@subroutine
def _precedes(a: Ptr, b: Ptr, width: int) -> bool:
    k = 0
    while k < width - 1 and a[k] == b[k]:
        k += 1
    return bool(a[k] < b[k])


@kernel
def merge_runs(
    begin: int, end: int, keys: In, width: int, order: In, merged: Out, count: int, run: int
) -> None:
    for pair in range(begin, end):
        a = 2 * pair * run
        middle, stop = min(a + run, count), min(a + 2 * run, count)
        b = middle
        for k in range(a, stop):
            take_b = a == middle
            if a < middle and b < stop:
                take_b = _precedes(keys + order[b] * width, keys + order[a] * width, width)
            merged[k] = order[b if take_b else a]
            a, b = a + 1 - take_b, b + take_b


def order_slices(plan: Plan, keys: View) -> View:
    """The numbers of the rows in dictionary order, by a stable merge sort."""
    count, width = keys.shape
    order, spare = plan.scratch([count], INT64), plan.scratch([count], INT64)
    map_elements(plan, lambda number: number, [order], [positions([count])], name="number")
    for level in range((count - 1).bit_length()):
        run = 1 << level
        plan.launch(
            merge_runs, ceil_div(count, 2 * run), 20 * run,
            keys=keys, width=width, order=order, merged=spare, count=count, run=run,
        )  # fmt: skip
        order, spare = spare, order
    return order


@kernel
def compare_slices(
    begin: int, end: int, keys: In, width: int, order: In | None, has_nans: bool, heads: Out
) -> None:
    for k in range(begin + 1, end + 1):
        a = keys + (k - 1 if order is None else order[k - 1]) * width
        b = keys + (k if order is None else order[k]) * width
        same = 0
        while same < width and a[same] == b[same] and not (has_nans and a[same] == _NAN_KEY):
            same += 1
        heads[k] = same < width


def slice_heads(plan: Plan, keys: View, order: View | None, *, has_nans: bool) -> View:
    """Flags the rows, taken in `order`, that differ from the one before. NaN equals nothing."""
    count, width = keys.shape
    heads = plan.scratch([count], UINT8)
    with plan.together():
        copy(plan, heads.narrow(0, 0, 1), plan.constant(1, UINT8))
        plan.launch(
            compare_slices, count - 1, 5 + 0.2 * width,
            keys=keys, width=width, order=order, has_nans=has_nans, heads=heads,
        )  # fmt: skip
    return heads
