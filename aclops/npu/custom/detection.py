"""Boxes and regions."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import choice, composite, kernel, like
from aclops.npu.functions import F

_CODING = ", ".join(f"float {name}{k}" for name in ("means", "stds") for k in range(4))
_MARGIN = 0.01  # an NPU adds it to the sides of the two boxes, but not of their intersection


def _coding(given: dict[str, Any]) -> list[list[float]]:
    return [[given[f"{name}{k}"] for k in range(4)] for name in ("means", "stds")]


@kernel(
    f"npu_bounding_box_encode(Tensor anchor_box, Tensor ground_truth_box, {_CODING}) -> Tensor",
    lambda anchor_box: like(anchor_box),
)
def _encode(anchor_box: Any, ground_truth_box: Any, **coding: Any) -> Any:
    return F.box_encode(anchor_box, ground_truth_box, *_coding(coding))


@kernel(
    f"""npu_bounding_box_decode(Tensor rois, Tensor deltas, {_CODING}, int[1] max_shape,
    float wh_ratio_clip) -> Tensor""",
    lambda rois: like(rois),
)
def _decode(rois: Any, deltas: Any, max_shape: Any, wh_ratio_clip: float, **coding: Any) -> Any:
    last_pixel = [length - 1 for length in max_shape]
    return F.box_decode(rois, deltas, last_pixel, *_coding(coding), wh_ratio_clip)


@composite("npu_iou(Tensor bboxes, Tensor gtboxes, int mode=0) -> Tensor")
@composite("npu_ptiou(Tensor bboxes, Tensor gtboxes, int mode=0) -> Tensor")
def _iou(bboxes: Any, gtboxes: Any, mode: int) -> Any:
    """A row for each of `gtboxes`. Mode 0 divides by the union, and 1 by the row's box."""
    rows, columns = gtboxes.float().unsqueeze(1), bboxes.float()
    sides = rows[..., 2:].minimum(columns[:, 2:]) - rows[..., :2].maximum(columns[:, :2])
    shared = sides.clamp(min=0).prod(-1)
    first, second = ((b[..., 2:] - b[..., :2] + _MARGIN).prod(-1) for b in (rows, columns))
    return (shared / choice("mode", mode, {0: first + second - shared, 1: first})).to(bboxes.dtype)


@kernel(
    "npu_nms_with_mask(Tensor input, Scalar iou_threshold) -> (Tensor, Tensor, Tensor)",
    lambda input: (
        like(input[:, :5]),
        *(input.new_empty(input.shape[0], dtype=dtype) for dtype in (torch.int32, torch.uint8)),
    ),
)
def _nms_with_mask(input: Any, iou_threshold: float) -> Any:
    """Each row is a box and its score, and they go from the best to the worst."""
    kept = F.nms_mask(input[:, :4], iou_threshold).to(torch.uint8)
    return input[:, :5].clone(), torch.arange(len(kept), dtype=torch.int32, device="npu"), kept


@kernel(
    """npu_roi_align(Tensor self, Tensor rois, float spatial_scale, int pooled_height,
    int pooled_width, int sample_num, int roi_end_mode) -> Tensor""",
    lambda self, rois, pooled_height, pooled_width: self.new_empty(
        (rois.shape[0], self.shape[1], pooled_height, pooled_width)
    ),
)
def _roi_align(
    self: Any, rois: Any, spatial_scale: float, pooled_height: int, pooled_width: int,
    sample_num: int, roi_end_mode: int,
) -> Any:  # fmt: skip
    inclusive = choice("roi_end_mode", roi_end_mode, {0: False, 1: True})
    settings = (pooled_height, pooled_width), spatial_scale, sample_num
    return F.roi_align(self, rois, *settings, inclusive=inclusive, round_down=True)
