"""Greedy non-maximum suppression, and the IoU of boxes: for `nms` and `iou`."""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.dsl import (
    In, Out, Plan, Value, View, greater, lanes_of, lesser, loop, traced_kernel, vectors, when,
    where,
)  # fmt: skip
from aclops.kernels.elementwise.copy import copy, dense, number


def iou(a: Sequence[Value], b: Sequence[Value], extra: int, over_first: bool) -> Value:
    """The intersection of two boxes (x1, y1, x2, y2), over their union or over the first."""

    def area(x1: Value, y1: Value, x2: Value, y2: Value) -> Value:
        sides = [side + extra if extra else side for side in (x2 - x1, y2 - y1)]
        return greater(0, sides[0]) * greater(0, sides[1])

    shared = area(*map(greater, a[:2], b[:2]), *map(lesser, a[2:], b[2:]))
    whole = area(*a) if over_first else area(*a) + area(*b) - shared
    return where(whole == 0, 0, shared / whole)


@traced_kernel
def _nms(begin: Value, end: Value, edges: In, count: Value, threshold: In, keep: Out) -> None:
    rows, limit, lanes = [edges + k * count for k in range(4)], threshold[0], lanes_of(edges.dtype)
    for k in loop(0, count):
        with when(keep[k] != 0):
            kept = [row[k] for row in rows]
            for i, mask in vectors(count - k - 1, lanes):
                later, marks = (
                    [(r + (k + 1 + i)).load(lanes, mask) for r in rows],
                    keep + k + 1 + i,
                )
                is_covered = iou(kept, later, 0, False) > limit
                marks.store(where(is_covered, 0, marks.load(lanes, mask)), mask)


def nms(plan: Plan, out: View, boxes: View, threshold: float) -> None:
    """Marks each of the (N, 4) boxes that no marked one before it overlaps too much."""
    count, real = boxes.shape[0], boxes.dtype.compute
    edges, keep = dense(plan, boxes.permute((1, 0)), real), plan.scratch([count], real)
    copy(plan, keep, number(plan, 1, real))
    limit = plan.constant(threshold, real)
    plan.launch(_nms, 1, 0.1 * count * count, edges=edges, count=count, threshold=limit, keep=keep)
    copy(plan, out, keep)
