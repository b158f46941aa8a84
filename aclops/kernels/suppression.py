"""The overlap of boxes, and greedy suppression by it."""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.control import loop, vectors, when
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.target import lanes_of
from aclops.codegen.value import Value
from aclops.codegen.vector import greater, lesser, where
from aclops.core.dtypes import DType
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.copy import copy, dense, number
from aclops.kernels.spans import ranged, run_ranges


def overlap(a: Sequence[Value], b: Sequence[Value], extra: int, over_first: bool) -> Value:
    """The intersection of two boxes (x1, y1, x2, y2), over their union or over the first."""

    def area(x1: Value, y1: Value, x2: Value, y2: Value) -> Value:
        sides = [side + extra if extra else side for side in (x2 - x1, y2 - y1)]
        return greater(0, sides[0]) * greater(0, sides[1])

    shared = area(*map(greater, a[:2], b[:2]), *map(lesser, a[2:], b[2:]))
    whole = area(*a) if over_first else area(*a) + area(*b) - shared
    return where(whole == 0, 0, shared / whole)


@ranged
def _suppress(
    begin: Value, end: Value, fault: Ptr, edges: Value, count: Value, threshold: Value, keep: Value,
    *, dtype: DType,
) -> None:  # fmt: skip
    rows, flags = [at(edges, dtype) + k * count for k in range(4)], at(keep, dtype)
    limit, lanes = at(threshold, dtype)[0], lanes_of(dtype)
    for k in loop(0, count):
        with when(flags[k] != 0):
            kept = [row[k] for row in rows]
            for i, mask in vectors(count - k - 1, lanes):
                later, marks = (
                    [(r + (k + 1 + i)).load(lanes, mask) for r in rows],
                    flags + k + 1 + i,
                )
                is_covered = overlap(kept, later, 0, False) > limit
                marks.store(where(is_covered, 0, marks.load(lanes, mask)), mask)


def suppress(plan: Plan, out: View, boxes: View, threshold: float) -> None:
    """Marks each of the (N, 4) boxes that no marked one before it overlaps too much."""
    count, real = boxes.shape[0], boxes.dtype.compute
    edges, keep = dense(plan, boxes.permute((1, 0)), real), plan.scratch([count], real)
    copy(plan, keep, number(plan, 1, real))
    inputs: list[View | int] = [edges, count, plan.constant(threshold, real)]
    run_ranges(plan, _suppress(dtype=real), 1, 0.1 * count * count, inputs, [keep])
    copy(plan, out, keep)
