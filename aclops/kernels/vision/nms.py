"""Greedy non-maximum suppression, and the IoU of boxes: for `nms`, `batched_nms` and `iou`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.dsl import (
    INT32, INT64, In, Out, Plan, Ptr, Struct, Value, Var, View, constant, fold, greater, iota,
    lanes_of, lesser, loop, traced_kernel, vectors, when, where,
)  # fmt: skip
from aclops.kernels.elementwise.copy import copy, dense, dense_output, number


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


class _Sizes(Struct):
    classes: Value
    boxes: Value
    most: Value


def _best(scores: Ptr, count: Value) -> Value:
    """The first place of the greatest score, or -1 if all are -inf."""
    lanes = lanes_of(scores.dtype)
    top, place = Var(constant(-math.inf, scores.dtype, lanes)), Var(constant(-1, INT32, lanes))
    for i, mask in vectors(count, lanes):
        x = (scores + i).load(lanes, mask)
        is_better = x > top.value if mask is None else (x > top.value) & mask
        top.value = where(is_better, x, top.value)
        place.value = where(is_better, iota(lanes, INT32) + i.to(INT32), place.value)
    is_top = top.value == fold(top.value, greater)
    return fold(where(is_top, place.value, count.to(INT32)), lesser).to(INT64)


@traced_kernel
def _batched_nms(
    begin: Value, end: Value, edges: In, scores: In, sizes: _Sizes, thresholds: In, work: Out,
    numbers: Out, out: Out,
) -> None:  # fmt: skip
    """An item is one class of one image. Its work grows with its candidates times its results."""
    size, most, lanes = sizes.boxes, sizes.most, lanes_of(edges.dtype)
    overlap, least = thresholds[0], thresholds[1]
    for item in loop(begin, end):
        *rows, live = (work + (5 * item + k) * size for k in range(5))
        boxes, own, count = edges + item // sizes.classes * 4 * size, numbers + item * size, Var(0)
        for box in loop(0, size):
            with when((score := scores[item * size + box]) > least):
                live[count.value], own[count.value] = score, box
                for k, row in enumerate(rows):
                    row[count.value] = boxes[4 * box + k]
                count.value += 1
        for place in loop(0, most):
            best = _best(live, count.value)
            out[item * most + place] = constant(-1, INT64)
            count.value = where(best < 0, 0, count.value)
            with when(count.value > 0):
                out[item * most + place], kept = own[best], [row[best] for row in rows]
                live[best] = constant(-math.inf, live.dtype)
                for i, mask in vectors(count.value, lanes):
                    others = [(row + i).load(lanes, mask) for row in rows]
                    is_covered, marks = iou(kept, others, 0, False) > overlap, live + i
                    marks.store(where(is_covered, -math.inf, marks.load(lanes, mask)), mask)


def select_boxes(
    plan: Plan, out: View, boxes: View, scores: View, overlap: float, least: float
) -> None:
    """Lists the best boxes of each row of (B, C, N) scores, from (B, N, 4) boxes."""
    (images, classes, count), most, real = scores.shape, out.shape[2], boxes.dtype.compute
    items, thresholds = images * classes, plan.scratch([2], real)
    for k, value in enumerate((overlap, least)):
        copy(plan, thresholds.select(0, k), number(plan, value, real))
    edges, scores = dense(plan, boxes, real), dense(plan, scores, real)
    work, numbers = plan.scratch([items, 5, count], real), plan.scratch([items, count], INT32)
    sizes = _Sizes(classes=classes, boxes=count, most=most)
    with dense_output(plan, out) as kept:
        plan.launch(
            _batched_nms, items, count * (1 + 0.05 * most), edges=edges, scores=scores,
            sizes=sizes, thresholds=thresholds, work=work, numbers=numbers, out=kept,
        )  # fmt: skip
