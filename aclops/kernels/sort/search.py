"""Binary search with a query in each lane: for `searchsorted`, `isin` and `multinomial`."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT32, INT64, Plan, Value, Var, View, any_lane, at, gather, index, lane, lanes_of, repeat_while,
    when, where,
)  # fmt: skip
from aclops.codegen.halves import rounded
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Position, active, integer

# Each step waits for a gather, so several vectors of queries go at once.
_CHAINS = 4


def row_starts(table: View) -> Position:
    """The address of each row along the last axis, to broadcast over queries."""
    return Position(
        table.narrow(table.ndim - 1, 0, 1) if table.ndim > 1 else table.select(0, 0), table
    )


def search(plan: Plan, out: View, table: View, queries: View, *, right: bool) -> None:
    """Stores the place of each query in its row of `table`, which is contiguous.

    It probes what PyTorch's search does, so the two agree on NaN and on unsorted rows too.
    """
    dtype, is_shared = table.dtype, table.ndim == 1
    counter = INT32 if table.shape[-1] <= INT32.limits[1] else INT64

    def is_before(middle: Value, query: Value) -> Value:
        return ~(middle > query if right else middle >= query)

    def descend_together(query: Value, row: Value, length: Value) -> tuple[Value, Value]:
        """Takes the steps on which all lanes agree, as for ordered queries, with plain loads."""
        low, left, agree = Var(0), Var(length), Var(length > 0)
        with repeat_while(lambda: agree.value):
            half = left.value >> 1
            after = is_before(at(row, dtype)[low.value + half], query)
            some, others = any_lane(active(after)), any_lane(active(~after))
            with when(~others):
                low.value, left.value = low.value + half + 1, left.value - half - 1
            with when(~some):
                left.value = half
            agree.value = (some != others) & (left.value > 0)
        return low.value, left.value

    def bisect(query: Value, row: Value, length: Value) -> Value:
        query, start, count = rounded(query, dtype), index(0), lane(length, 0)
        if is_shared:
            row = lane(row, 0)
            start, count = descend_together(query, row, count)
        low, left = (Var(x.to(counter).spread(query.lanes)) for x in (start, count))
        longest = Var(count)
        with repeat_while(lambda: longest.value > 0):
            half, is_open = left.value >> 1, active(left.value > 0)
            middle = gather(row + (low.value + half).to(INT64) * dtype.size, dtype, is_open)
            after = is_open & is_before(middle, query)
            low.value = where(after, low.value + half + 1, low.value)
            left.value = where(after, left.value - half - 1, half)
            longest.value >>= 1
        return low.value

    map_elements(
        plan, bisect, [out], [queries, row_starts(table), integer(table.shape[-1])],
        work=100 * table.shape[-1].bit_length(), lanes=_CHAINS * lanes_of(INT64), name="search",
    )  # fmt: skip
