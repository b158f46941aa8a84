"""Binary search, with one query in each lane."""

from __future__ import annotations

from aclops.codegen.control import Var, loop
from aclops.codegen.halves import rounded
from aclops.codegen.pointer import gather
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import lane, where
from aclops.core.dtypes import INT64
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.map import Address, active, integer, map_elements


def row_starts(table: View) -> Address:
    """The address of each row along the last axis, to broadcast over queries."""
    return Address(
        table.narrow(table.ndim - 1, 0, 1) if table.ndim > 1 else table.select(0, 0), table
    )


def search(plan: Plan, out: View, table: View, queries: View, *, right: bool) -> None:
    """Stores the place of each query in its row of `table`, which is contiguous.

    It probes what PyTorch's search does, so the two agree on NaN and on unsorted rows too.
    """
    dtype, steps = table.dtype, table.shape[-1].bit_length()

    def bisect(query: Value, row: Value, length: Value, steps: Value) -> Value:
        query = rounded(query, dtype)
        low, left = Var(constant(0, INT64, query.lanes)), Var(length)
        for _ in loop(0, lane(steps, 0)):
            half, is_open = left.value >> 1, active(left.value > 0)
            middle = gather(row + (low.value + half) * dtype.size, dtype, is_open)
            is_after = is_open & ~(middle > query if right else middle >= query)
            low.value = where(is_after, low.value + half + 1, low.value)
            left.value = where(is_after, left.value - half - 1, half)
        return low.value

    sources = [queries, row_starts(table), integer(table.shape[-1]), integer(steps)]
    map_elements(plan, bisect, [out], sources, work=80 * steps, name="search")
