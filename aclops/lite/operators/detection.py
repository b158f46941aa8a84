"""What detectors end with: anchors, regions, and the suppression of overlapping boxes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F, current
from aclops.lite.errors import check_size, need
from aclops.lite.file.records import FLOAT32
from aclops.lite.operators.declare import Counted, Site, integer, integers, operator, scalar
from aclops.lite.operators.indexing import as_indices
from aclops.lite.operators.windows import planes
from aclops.ops.conventions import TO_NHWC

_SAME_RATIO = 1e-6


def _corners(centres: Any, sizes: Any) -> Any:
    return F.cat([centres - sizes / 2, centres + sizes / 2], -1)


@operator("NonMaxSuppression", known=[2, 3, 4], counted=True, center_point_box=(0, 1))
def _suppression(
    at: Site, boxes: Any, scores: Any, most: Array | None = None, overlap: Array | None = None,
    least: Array | None = None,
) -> Counted:  # fmt: skip
    """Rows of (image, class, box), or the boxes alone for one list. The limit is for all rows."""
    fits = boxes.ndim in (2, 3) and boxes.shape[-1] == 4 and 1 <= scores.ndim <= 3
    need(fits, f"the boxes have shape {list(boxes.shape)}, and the scores {list(scores.shape)}")
    is_list, limit = (
        boxes.ndim == 2,
        0 if most is None or not most.size else integer(most, "the limit"),
    )
    boxes, scores = (x[(None,) * (3 - x.ndim)] for x in (boxes, scores))
    a, b = boxes[..., :2], boxes[..., 2:]
    boxes = _corners(a, b) if at.center_point_box else F.cat([F.minimum(a, b), F.maximum(a, b)], 2)
    thresholds = (
        0 if x is None or not x.size else scalar(x, "a threshold") for x in (overlap, least)
    )
    limit = max(min(limit, scores.size), 0)
    kept = F.batched_nms(boxes, scores, min(limit, scores.shape[2]), *thresholds)
    # A stable sort brings the places that hold a box to the front.
    places = F.argsort((kept < 0).reshape(-1).astype(np.int32), 0, stable=True)[:limit]
    found, count = F.take(kept, places), F.clamp_max((kept >= 0).sum(), limit)
    if is_list:
        return Counted(found.astype(np.int32), count)
    row, classes = places // max(kept.shape[2], 1), max(kept.shape[1], 1)
    return Counted(F.stack([row // classes, row % classes, found], 1).astype(np.int32), count)


def _decoded(at: Site, deltas: Any, anchors: Any) -> Any:
    need(len(at.scale) >= 4 and all(at.scale[:4]), f"scale is {list(at.scale)}, not 4 divisors")
    height, width, x, y = at.scale[:4]
    centres = deltas[:, :2] / np.array([y, x], FLOAT32) * anchors[:, 2:] + anchors[:, :2]
    sizes = F.exp(deltas[:, 2:4] / np.array([height, width], FLOAT32)) * anchors[:, 2:]
    return _corners(centres, sizes)


def _survivors(at: Site, boxes: Any, scores: Any, most: int) -> Any:
    """For each row of scores. One that equals the threshold takes part."""
    least = float(np.nextafter(np.float32(at.nms_score_threshold), np.float32(-np.inf)))
    return F.batched_nms(boxes[None], scores[None], most, at.nms_iou_threshold, least)[0]


def _by_class(at: Site, boxes: Any, scores: Any) -> tuple[Any, Any, Any]:
    """The boxes' numbers, or -1, with their classes and scores."""
    need(at.detections_per_class > 0, f"detections_per_class is {at.detections_per_class}")
    most = min(at.detections_per_class, at.max_detections, len(boxes))
    kept = _survivors(at, boxes, scores.T, most)
    found = F.where(kept < 0, -math.inf, F.gather(scores.T, 1, F.clamp_min(kept, 0)))
    best, places = F.topk(found.reshape(-1), min(at.max_detections, found.size))
    return F.take(kept, places), places // most, best


def _by_box(at: Site, boxes: Any, scores: Any) -> tuple[Any, Any, Any]:
    """The same, where each box competes with its best score, and gives its best classes."""
    kept = _survivors(at, boxes, scores.max(1)[None], min(at.max_detections, len(boxes)))[0]
    each = min(at.max_classes_per_detection, scores.shape[1])
    best, classes = F.topk(F.index_select(scores, 0, F.clamp_min(kept, 0)), each)
    return F.expand(kept[:, None], best.shape).reshape(-1), classes.reshape(-1), best.reshape(-1)


@operator(
    "DetectionPostProcess", ignores="input_size detections_per_class out_quantized"
)  # fmt: skip
def _post_process(at: Site, deltas: Any, scores: Any, anchors: Any) -> Any:
    """Boxes, classes, scores and their number, padded with zeros. Backgrounds come first."""
    count, size = anchors.size // 4, at.max_detections * at.max_classes_per_detection
    fits = deltas.shape == (1, count, 4) and scores.ndim == 3 and scores.shape[:2] == (1, count)
    shapes = [list(x.shape) for x in (deltas, scores, anchors)]
    need(fits and count, f"the boxes, the scores and the anchors have the shapes {shapes}")
    need(0 < at.num_classes <= scores.shape[2], f"num_classes is {at.num_classes}")
    need(size > 0 < at.max_detections, "max_detections and its classes must be positive")
    check_size("the result", (size, 4), FLOAT32.itemsize)
    boxes = _decoded(at, deltas[0].astype(FLOAT32, copy=False), anchors.reshape(-1, 4))
    scores = scores[0, :, -at.num_classes :].astype(FLOAT32, copy=False)
    kept, classes, best = (_by_class if at.use_regular_nms else _by_box)(at, boxes, scores)
    chosen = F.index_select(boxes, 0, F.clamp_min(kept, 0))
    table = F.cat([chosen, classes.astype(FLOAT32)[:, None], best[:, None]], 1)
    table = F.constant_pad_nd(F.where(kept[:, None] < 0, 0.0, table), (0, 0, 0, size - len(kept)))
    number = (kept >= 0).sum().astype(FLOAT32)
    return table[None, :, :4], table[None, :, 4], table[None, :, 5], number[None]


def _prior_sizes(at: Site) -> list[tuple[float, float]]:
    """Widths and heights."""
    ratios, smalls, larges = [1.0], at.min_sizes, at.max_sizes
    fits = (
        smalls
        and len(larges) in (0, len(smalls))
        and max(map(len, (smalls, at.aspect_ratios))) <= 8
    )
    need(fits, "it needs 1 to 8 min_sizes, as many max_sizes or none, and up to 8 aspect_ratios")
    need(
        all(0 < n < math.inf for n in (*smalls, *larges, *at.aspect_ratios)),
        "a size is not positive",
    )
    flips = at.flip
    for ratio in at.aspect_ratios:
        if all(abs(ratio - other) >= _SAME_RATIO for other in ratios):
            ratios += [ratio, 1 / ratio] if flips else [ratio]
    sizes = []
    for k, small in enumerate(smalls):
        sizes += [
            (side, side) for side in (small, *(math.sqrt(small * n) for n in larges[k : k + 1]))
        ]
        sizes += [(small * math.sqrt(ratio), small / math.sqrt(ratio)) for ratio in ratios[1:]]
    return sizes


@operator("PriorBox")
def _prior_box(at: Site, features: Any, image: Any) -> Any:
    """Caffe's anchors for each cell, and then their variances."""
    cells, whole = planes(features).shape[2:], planes(image, "the image").shape[2:]
    need(min(*cells, *whole) > 0 and len(at.variances) == 4, "it needs pixels, and 4 variances")
    height, width = max(at.image_size_h, 0) or whole[0], max(at.image_size_w, 0) or whole[1]
    steps = max(at.step_h, 0) or height / cells[0], max(at.step_w, 0) or width / cells[1]
    y, x = (
        (F.arange(n, dtype=FLOAT32) + at.offset) * step
        for n, step in zip(cells, steps, strict=True)
    )
    centres = F.stack([F.expand(x, cells), F.expand(y[:, None], cells)], 2)[:, :, None]
    with np.errstate(over="ignore"):
        sizes = np.array(_prior_sizes(at), FLOAT32)
    boxes = _corners(centres, sizes) / np.array([width, height] * 2, FLOAT32)
    variances = F.expand(
        current().tensor(np.array(at.variances, FLOAT32), "variances"), boxes.shape
    )
    return F.stack([F.clamp(boxes, 0, 1) if at.clip else boxes, variances]).reshape(1, -1, 1, 2)


@operator("CropAndResize", known=[3], ignores="method")
def _crop_and_resize(at: Site, x: Any, boxes: Any, images: Any, size: Array) -> Any:
    """Lite interpolates whatever the method."""
    lengths, images = integers(size, "the size"), as_indices(images)
    return F.crop_and_resize(x, boxes, images, lengths, "bilinear", at.extrapolation_value)


@operator("ROIPooling")
def _roi_pooling(at: Site, x: Any, boxes: Any) -> Any:
    """A box is (image, y1, x1, y2, x2), so the image goes in with its axes swapped."""
    size = at.pooled_w, at.pooled_h
    return F.roi_pool(planes(x).mT, boxes.reshape(-1, 5), size, at.scale).mT.transpose(TO_NHWC)
