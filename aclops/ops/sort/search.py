"""Searches in sorted sequences."""

from __future__ import annotations

from aclops.codegen.pointer import gather
from aclops.codegen.value import Value
from aclops.core.dtypes import INT32, INT64, REALS, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import result_type
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import active, fail_where, integer
from aclops.kernels.sort.search import row_starts, search
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import Operand, operator


def _in_order(plan: Plan, sequence: View, sorter: View, dtype: DType) -> View:
    table, ordered = dense(plan, sequence, dtype), plan.scratch(sequence.shape, dtype)

    def pick(place: Value, row: Value, length: Value) -> Value:
        is_inside = (place >= 0) & (place < length)
        fail_where(~is_inside, place, length)
        return gather(row + place * dtype.size, dtype, active(is_inside))

    map_elements(
        plan, pick, [ordered], [sorter, row_starts(table), integer(table.shape[-1])],
        work=40, fault="sorter has the index {0}, but the sequence has length {1}", name="order",
    )  # fmt: skip
    return ordered


@operator(
    "SearchSorted(sorted_sequence, self=input, out_int32, right, sorter?, out)",
    "SearchSorteds(sorted_sequence, self=input: Scalar, out_int32, right, sorter?, out)",
    dtypes=REALS,
    others={"sorter": (INT64,)},
)
def searchsorted(
    sorted_sequence: View,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: View | None = None,
) -> Node:
    """Where each value goes in a sorted last axis. A `sorter` index out of range is a fault."""
    name, shape = sorted_sequence.name, sorted_sequence.shape
    require(side in (None, "left", "right"), f"side is {side!r}, but must be 'left' or 'right'")
    require(not right or side != "left", "side is 'left', but right is true")
    require(shape, f"{name} has shape (), but must have an axis")
    require(
        len(shape) == 1 or shape[:-1] == input.shape[:-1],
        f"{name} has shape {shape} and {input.name} {input.shape}, "
        "but all axes before the last must match",
    )
    require(
        not out_int32 or shape[-1] < INT32.limits[1],
        f"out_int32 is true, but {name} has length {shape[-1]}",
    )
    if sorter is not None:
        check_shape(sorter, shape)
    dtype = result_type(sorted_sequence, input)

    def lower(plan: Plan, out: View) -> None:
        if sorter is None:
            table = dense(plan, sorted_sequence, dtype)
        else:
            table = _in_order(plan, sorted_sequence, sorter, dtype)
        search(plan, out, table, input, right=right or side == "right")

    return Node([Result(input.shape, INT32 if out_int32 else INT64)], lower, converts=True)


@operator("Bucketize(self, boundaries, out_int32, right, out)", dtypes=REALS)
def bucketize(
    input: Operand, boundaries: View, *, out_int32: bool = False, right: bool = False
) -> Node:
    """The bucket of each value, between sorted boundaries."""
    check_rank(boundaries, 1)
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
