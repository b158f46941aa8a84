"""Boxes and regions."""

from __future__ import annotations

import math
from typing import Any

import torch

from aclops.npu.custom.define import choice, composite, kernel, like, ops, require
from aclops.npu.functions import F

_CODING = ", ".join(f"float {name}{k}" for name in ("means", "stds") for k in range(4))
_MARGIN = 0.01  # an NPU adds it to the sides of the two boxes, but not of their intersection
_TINY = 1e-9  # keeps boxes without area from dividing by 0
_PAIRS = "Tensor self, Tensor gtboxes, bool trans=False"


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


class _Pairs:
    """Two (4, N) tensors of boxes, as corners or else as centres and sizes. Results are (1, N)."""

    def __init__(self, first: Any, second: Any, has_centres: bool) -> None:
        shapes = tuple(first.shape), tuple(second.shape)
        require(shapes == ((4, first.shape[-1]),) * 2, f"boxes {shapes} must both be (4, N)")
        low, high = torch.stack([first.float(), second.float()]).split(2, 1)
        if has_centres:
            low, high = low - high / 2, low + high / 2
        self.sides, self.hull = high - low, high.amax(0) - low.amin(0)
        shared = (high.amin(0) - low.amax(0)).clamp(min=0).prod(0, True)
        self.union = self.sides.prod(1).sum(0, True) - shared + _TINY
        self.iou = shared / self.union
        apart = ((low + high).diff(dim=0)[0] / 2).square().sum(0, True)
        self.diou = self.iou - apart / (self.hull.square().sum(0, True) + _TINY)


@composite(f"npu_giou({_PAIRS}, bool is_cross=False, int mode=0) -> Tensor")
def _generalised_iou(self: Any, gtboxes: Any, trans: bool) -> Any:
    """Unlike the others, it gives a column."""
    pairs = _Pairs(self, gtboxes, trans)
    return (pairs.iou - 1 + pairs.union / (pairs.hull.prod(0, True) + _TINY)).T.to(self.dtype)


@composite(f"npu_diou({_PAIRS}, bool is_cross=False, int mode=0) -> Tensor")
def _distance_iou(self: Any, gtboxes: Any, trans: bool) -> Any:
    return _Pairs(self, gtboxes, trans).diou.to(self.dtype)


@composite(
    f"npu_ciou({_PAIRS}, bool is_cross=True, int mode=0, bool atan_sub_flag=False) -> Tensor"
)
def _complete_iou(self: Any, gtboxes: Any, trans: bool, is_cross: bool, atan_sub_flag: bool) -> Any:
    """`atan_sub_flag` keeps a term for the gradient, which autograd does as needed."""
    require(not is_cross, "aclops does not support is_cross of npu_ciou: pass False")
    pairs = _Pairs(self, gtboxes, trans)
    angles = (pairs.sides[:, 0] / (pairs.sides[:, 1] + _TINY)).atan()
    unlike = (2 / math.pi * angles.diff(dim=0)).square()
    weight = (unlike / (1 - pairs.iou + unlike + _TINY)).detach()
    return (pairs.diou - weight * unlike).to(self.dtype)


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
    lambda grad, self, rois, spatial_scale, sample_num, roi_end_mode: {
        "self": ops.npu_roi_alignbk(
            grad, rois, self.shape, *grad.shape[:1:-1], spatial_scale, sample_num, roi_end_mode
        )
    },
)
def _roi_align(
    self: Any, rois: Any, spatial_scale: float, pooled_height: int, pooled_width: int,
    sample_num: int, roi_end_mode: int,
) -> Any:  # fmt: skip
    inclusive = choice("roi_end_mode", roi_end_mode, {0: False, 1: True})
    settings = (pooled_height, pooled_width), spatial_scale, sample_num
    return F.roi_align(self, rois, *settings, inclusive=inclusive, round_down=True)


@kernel(
    """npu_roi_alignbk(Tensor self, Tensor rois, int[] xdiff_shape, int pooled_width,
    int pooled_height, float spatial_scale, int sample_num, int? roi_end_mode=None) -> Tensor""",
    lambda self, xdiff_shape: self.new_empty(xdiff_shape),
)
def _roi_align_backward(
    self: Any, rois: Any, xdiff_shape: Any, pooled_width: int, pooled_height: int,
    spatial_scale: float, sample_num: int, roi_end_mode: int | None,
) -> Any:  # fmt: skip
    size = pooled_height, pooled_width
    require(
        self.shape[2:] == size, f"the gradient has shape {tuple(self.shape)}, but must be {size}"
    )
    inclusive = choice("roi_end_mode", roi_end_mode, {0: False, 1: True, None: True})
    settings = spatial_scale, sample_num, False, inclusive, True
    return F.roi_align_backward(self, rois, xdiff_shape, *settings)
