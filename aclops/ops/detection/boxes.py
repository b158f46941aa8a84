"""Arithmetic on boxes. A box is a row (x1, y1, x2, y2)."""

from __future__ import annotations

import math

from aclops.codegen.math.exponential import exp
from aclops.codegen.math.logarithm import log
from aclops.codegen.value import Value
from aclops.codegen.vector import greater, lesser, maximum, minimum
from aclops.core.dtypes import BOOL, FLOATS, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense, number
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Expression
from aclops.kernels.vision.nms import iou, nms, select_boxes
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Floats, Real, operator

_MEANS, _STDS = (0.0,) * 4, (1.0,) * 4


def check_boxes(boxes: View, width: int = 4) -> int:
    """Their number."""
    is_valid = boxes.ndim == 2 and boxes.shape[1] == width
    require(is_valid, f"{boxes.name} has shape {boxes.shape}, but must have shape (N, {width})")
    return boxes.shape[0]


def _edges(boxes: View) -> list[View]:
    return [boxes.select(1, k) for k in range(4)]


@operator("BoxIou(boxes1, boxes2, inclusive, overFirst, out)", dtypes=FLOATS)
def box_iou(
    boxes1: View, boxes2: View, *, inclusive: bool = False, over_first: bool = False
) -> Node:
    """The intersection over the union, for each pair of (N, 4) and (M, 4) boxes, as (N, M).

    With `inclusive` a box holds its last pixel, so its width is x2 - x1 + 1. `over_first` divides
    by the area of the box from `boxes1`. A box without area gives 0.
    """
    shape = check_boxes(boxes1), check_boxes(boxes2)
    same_dtype(boxes1, boxes2)

    def lower(plan: Plan, out: View) -> None:
        first, second = (
            _edges(dense(plan, boxes.permute((1, 0)), out.dtype.compute).permute((1, 0)))
            for boxes in (boxes1, boxes2)
        )
        map_elements(
            plan, lambda *x: iou(x[:4], x[4:], int(inclusive), over_first), [out],
            [*(edge.unsqueeze(1) for edge in first), *second], work=19, name="box_iou",
        )  # fmt: skip

    return Node([Result(shape, boxes1.dtype)], lower)


@operator("Iou(bboxes, gtboxes, mode, float eps, aligned, out)", dtypes=FLOATS)
def padded_iou(
    bboxes: View, gtboxes: View, mode: str = "iou", eps: Real = 0.01, aligned: bool = False
) -> Node:
    """`box_iou` as an NPU has it: `eps` is added to the boxes' sides, but not to those they share.

    The `mode` "iof" divides by the area of the box from `gtboxes`. `aligned` is refused: the shape
    of its result is not documented.
    """
    require(mode in ("iou", "iof"), f"mode is {mode!r}, but must be 'iou' or 'iof'")
    require(not aligned, "aligned is set, but must be false: its result is not documented")
    is_union = mode == "iou"

    def ratio(eps: Value, *edges: Value) -> Value:
        a, b, eps = edges[:4], edges[4:], eps.to(edges[0].dtype)
        width, height = (
            greater(0, lesser(a[k + 2], b[k + 2]) - greater(a[k], b[k])) for k in (0, 1)
        )
        first, second = ((box[2] - box[0] + eps) * (box[3] - box[1] + eps) for box in (a, b))
        return width * height / (first + second - width * height if is_union else second)

    def lower(plan: Plan, out: View) -> None:
        columns = _edges(dense(plan, gtboxes.permute((1, 0))).permute((1, 0)))
        sources = [eps, *(edge.unsqueeze(1) for edge in _edges(bboxes)), *columns]
        map_elements(plan, ratio, [out], sources, work=22, name="iou")

    return Node(box_iou(bboxes, gtboxes).results, lower, converts=True)


def _coded(
    expression: Expression, anchors: View, other: View, means: Floats, stds: Floats, *more: float
) -> Node:
    check_shape(other, (check_boxes(anchors), 4))
    same_dtype(anchors, other)
    for name, values in (("means", means), ("stds", stds)):
        require(len(values) == 4, f"{name} is {list(values)}, but must have 4 entries")

    def lower(plan: Plan, out: View) -> None:
        numbers = [number(plan, x, out.dtype.compute) for x in (*means, *stds, *more)]
        sources = [*_edges(anchors), *_edges(other), *numbers]
        lanes = 32 // out.dtype.compute.size  # the many operands fill the registers as it is
        map_elements(
            plan, expression, _edges(out), sources, work=70, lanes=lanes, name="box coding"
        )

    return Node([Result(anchors.shape, anchors.dtype)], lower)


def _centre_and_size(low: Value, high: Value) -> tuple[Value, Value]:
    return (low + high) * 0.5, high - low + 1


def _encode(*x: Value) -> tuple[Value, ...]:
    shifts, growths = [], []
    for axis in (0, 1):
        (centre, size), (moved, grown) = (
            _centre_and_size(x[k], x[k + 2]) for k in (axis, 4 + axis)
        )
        shifts.append((moved - centre) / size)
        growths.append(log(grown / size))
    return tuple((d - x[8 + k]) / x[12 + k] for k, d in enumerate([*shifts, *growths]))


def _decode(*x: Value) -> tuple[Value, ...]:
    deltas, (limit, *bounds) = [x[4 + k] * x[12 + k] + x[8 + k] for k in range(4)], x[16:]
    edges = {}
    for axis in (0, 1):
        centre, size = _centre_and_size(x[axis], x[axis + 2])
        moved = centre + size * deltas[axis]
        half = size * exp(minimum(maximum(deltas[2 + axis], -limit), limit)) * 0.5
        for k, edge in ((axis, moved - half + 0.5), (axis + 2, moved + half - 0.5)):
            edges[k] = minimum(maximum(edge, 0), bounds[axis])
    return tuple(edges[k] for k in range(4))


@operator("BoxEncode(anchors, boxes, means, stds, out)", dtypes=FLOATS)
def box_encode(anchors: View, boxes: View, means: Floats = _MEANS, stds: Floats = _STDS) -> Node:
    """The deltas that lead from each anchor to its box, less `means` and over `stds`.

    They are the shifts of the centre in units of the anchor's width and height, then the
    logarithms of the ratios of the widths and of the heights. A width is x2 - x1 + 1.
    """
    return _coded(_encode, anchors, boxes, means, stds)


@operator("BoxDecode(anchors, deltas, maxShape, means, stds, ratioClip, out)", dtypes=FLOATS)
def box_decode(
    anchors: View, deltas: View, max_shape: Floats, means: Floats = _MEANS, stds: Floats = _STDS,
    ratio_clip: float = 0.016,
) -> Node:  # fmt: skip
    """The inverse of `box_encode`, with coordinates clipped from 0 to `max_shape`, (height, width).

    A side grows or shrinks by at most the factor `ratio_clip`.
    """
    require(len(max_shape) == 2, f"max_shape is {list(max_shape)}, but must have 2 entries")
    require(ratio_clip > 0, f"ratio_clip is {ratio_clip}, but must be positive")
    return _coded(
        _decode, anchors, deltas, means, stds, abs(math.log(ratio_clip)), *max_shape[::-1]
    )


@operator("NmsMask(boxes, iouThreshold, out)", dtypes=FLOATS)
def nms_mask(boxes: View, iou_threshold: float) -> Node:
    """Non-maximum suppression of (N, 4) boxes that are sorted from the best to the worst.

    It is true for each box whose `box_iou` with no earlier kept box is above the threshold.
    """
    result = Result((check_boxes(boxes),), BOOL)
    return Node([result], lambda plan, out: nms(plan, out, boxes, iou_threshold))


@operator("BatchedNms(boxes, scores, maxBoxes, iouThreshold, scoreThreshold, out)", dtypes=FLOATS)
def batched_nms(
    boxes: View, scores: View, max_boxes: int, iou_threshold: float,
    score_threshold: float = -math.inf,
) -> Node:  # fmt: skip
    """Non-maximum suppression of (B, N, 4) boxes, for each class of the (B, C, N) scores.

    It gives (B, C, max_boxes) numbers of boxes, from the best score down, and then -1. Only scores
    above `score_threshold` take part, and the first of equal ones wins. See `nms_mask`.
    """
    check_rank(scores, 3)
    check_shape(boxes, (scores.shape[0], scores.shape[2], 4))
    same_dtype(boxes, scores)
    require(max_boxes >= 0, f"max_boxes is {max_boxes}, but must not be negative")
    require(scores.shape[2] < 1 << 31, "there are 2^31 boxes or more")

    def lower(plan: Plan, out: View) -> None:
        if out.size:
            select_boxes(plan, out, boxes, scores, iou_threshold, score_threshold)

    return Node([Result((*scores.shape[:2], max_boxes), INT64)], lower)
