"""Choosing among anchors and detections."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import composite, require
from aclops.npu.functions import F

_MARGIN = 1e-6  # keeps YOLO's targets inside a cell, and their logarithms finite


def _centres_and_sizes(boxes: Any) -> tuple[Any, Any]:
    require(boxes.shape[1:] == (4,), f"boxes have shape {tuple(boxes.shape)}, but must be (N, 4)")
    low, high = boxes.float().split(2, 1)
    return (low + high) / 2, high - low


@composite(
    """npu_anchor_response_flags(Tensor self, int[2] featmap_size, int[2] stride,
    int num_base_anchors) -> Tensor"""
)
def _response_flags(self: Any, featmap_size: Any, stride: Any, num_base_anchors: int) -> Any:
    """1 for the anchors of each cell that holds the centre of a box."""
    x, y = _centres_and_sizes(self)[0].unbind(1)
    flags = self.new_zeros((*featmap_size, num_base_anchors), dtype=torch.uint8)
    flags[(y // stride[1]).long(), (x // stride[0]).long()] = 1
    return flags.flatten()


@composite(
    """npu_yolo_boxes_encode(Tensor self, Tensor gt_bboxes, Tensor stride,
    bool performance_mode=False) -> Tensor"""
)
def _yolo_encode(self: Any, gt_bboxes: Any, stride: Any, performance_mode: bool) -> Any:
    """`performance_mode` allows less accuracy. Each value gives the full one."""
    (centre, size), (goal, goal_size) = _centres_and_sizes(self), _centres_and_sizes(gt_bboxes)
    shift = ((goal - centre) / stride[:, None] + 0.5).clamp(_MARGIN, 1 - _MARGIN)
    return torch.cat([shift, (goal_size / size).clamp(min=_MARGIN).log()], 1).to(self.dtype)


@composite(
    """npu_grid_assign_positive(Tensor self, Tensor overlaps, Tensor box_responsible_flags,
    Tensor max_overlaps, Tensor argmax_overlaps, Tensor gt_max_overlaps, Tensor gt_argmax_overlaps,
    int num_gts, float pos_iou_thr, float min_pos_iou, bool gt_max_assign_all) -> Tensor"""
)
def _assign_positive(
    *, self: Any, overlaps: Any, box_responsible_flags: Any, max_overlaps: Any,
    argmax_overlaps: Any, gt_max_overlaps: Any, gt_argmax_overlaps: Any, num_gts: int,
    pos_iou_thr: float, min_pos_iou: float, gt_max_assign_all: bool,
) -> Any:  # fmt: skip
    """Each responsible anchor gets its box's number, from 1. A box's best anchor is its own."""
    is_responsible = box_responsible_flags.bool()
    assigned = torch.where(is_responsible & (max_overlaps > pos_iou_thr), argmax_overlaps + 1, self)
    if gt_max_assign_all:
        is_best = overlaps == gt_max_overlaps[:, None]
    else:
        is_best = torch.arange(len(self), device=self.device) == gt_argmax_overlaps[:, None]
    claims = (is_best & is_responsible & (gt_max_overlaps[:, None] > min_pos_iou))[:num_gts]
    if not len(claims):
        return assigned
    last = (claims * torch.arange(1, len(claims) + 1, device=self.device)[:, None]).amax(0)
    return torch.where(last > 0, last, assigned)


@composite(
    """npu_random_choice_with_mask(Tensor x, int count=256, int seed=0, int seed2=0)
    -> (Tensor, Tensor)"""
)
def _random_choice(x: Any, count: int, seed: int, seed2: int) -> Any:
    """The places of `count` true elements, in order, and which rows hold one. 0 takes them all."""
    require(count >= 0, f"count is {count}, but must not be negative")
    seeded = torch.Generator("npu").manual_seed(seed or seed2) if seed or seed2 else None
    places = x.nonzero().int()
    count = count or len(places)
    chosen = torch.randperm(len(places), generator=seeded, device=x.device)[:count].sort().values
    rows = torch.constant_pad_nd(places[chosen], (0, 0, 0, count - len(chosen)))
    return rows, torch.arange(count, device=x.device) < len(chosen)


def _survivors(boxes: Any, scores: Any, iou: float, least_score: float, most: int) -> Any:
    """Their indices, from the best. A box is any two opposite corners."""
    require(boxes.shape == (scores.numel(), 4), "there must be N scores, and boxes of shape (N, 4)")
    require(most >= 0, f"the number of boxes to keep is {most}, but must not be negative")
    order = scores.argsort(descending=True, stable=True)
    order = order[scores[order] > least_score]
    corners = torch.cat(boxes[order].unflatten(1, (2, 2)).aminmax(dim=1), 1)
    return order[F.nms_mask(corners.detach(), iou)][:most]


def _with_rows(values: Any, rows: int) -> Any:
    return torch.cat([values, values.new_zeros((rows - len(values), *values.shape[1:]))])


@composite(
    """npu_nms_v4(Tensor self, Tensor scores, Scalar max_output_size, Tensor iou_threshold,
    Tensor scores_threshold, bool pad_to_max_output_size=False) -> (Tensor, Tensor)"""
)
def _nms(
    self: Any, scores: Any, max_output_size: int, iou_threshold: Any, scores_threshold: Any,
    pad_to_max_output_size: bool,
) -> Any:  # fmt: skip
    """As on an NPU, the indices are padded whatever `pad_to_max_output_size` says."""
    limits = float(iou_threshold), float(scores_threshold), max_output_size
    chosen = _survivors(self, scores, *limits).int()
    return _with_rows(chosen, max_output_size), chosen.new_full((), len(chosen))


@composite(
    """npu_batch_nms(Tensor self, Tensor scores, float score_threshold, float iou_threshold,
    int max_size_per_class, int max_total_size, bool change_coordinate_frame=False,
    bool transpose_box=False) -> (Tensor, Tensor, Tensor, Tensor)"""
)
def _batch_nms(
    self: Any, scores: Any, score_threshold: float, iou_threshold: float, max_size_per_class: int,
    max_total_size: int,
) -> Any:  # fmt: skip
    """(B, N, 1 or C, 4) boxes and (B, N, C) scores give boxes, scores, classes and their count."""
    limits, images = (iou_threshold, score_threshold, max_size_per_class), []
    for boxes, rated in zip(self.expand(*scores.shape, 4), scores, strict=True):
        kept = [_survivors(boxes[:, k], rated[:, k], *limits) for k in range(rated.shape[1])]
        rows, classes = torch.cat(kept), torch.cat([at * 0 + k for k, at in enumerate(kept)])
        best = rated[rows, classes].argsort(descending=True, stable=True)[:max_total_size]
        at = rows[best], classes[best]
        found = [_with_rows(x, max_total_size) for x in (boxes[at], rated[at], at[1].to(rated))]
        images.append((*found, rows.new_full((), len(best), dtype=torch.int32)))
    return tuple(torch.stack(each) for each in zip(*images, strict=True))
