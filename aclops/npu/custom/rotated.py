"""Rotated boxes. The last of a box's five numbers is its angle, in degrees."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import choice, composite, require

_PAIRS_AT_ONCE = 1 << 16  # each takes about 1 KB


def _centred(boxes: Any, has_corners: bool) -> Any:
    """As (x, y, width, height, angle), in float32."""
    require(boxes.shape[-1:] == (5,), f"boxes have shape {tuple(boxes.shape)}, but need 5 columns")
    low, high, angle = boxes.float().split(2, -1)
    return torch.cat([(low + high) / 2, high - low, angle], -1) if has_corners else boxes.float()


def _turned(x: Any, y: Any, degrees: Any) -> Any:
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos], -1)


def _shared_area(first: Any, second: Any) -> Any:
    """The outline of the first, pressed into the second, encloses what they share.

    It is cut where it crosses a side of the second, so its pieces stay straight.
    """
    (x, y, width, height, angle), (u, v, _, _, turn) = (
        boxes.unsqueeze(-2).unbind(-1) for boxes in (first, second)
    )
    across, down = first.new_tensor([[1, -1, -1, 1], [1, 1, -1, -1]]) / 2
    corners = _turned(across * width, down * height, angle - turn) + _turned(x - u, y - v, -turn)
    edges, limit = corners.roll(-1, -2) - corners, second[..., None, 2:4].abs() / 2
    cuts = [((side - corners) / edges).nan_to_num() for side in (limit, -limit)]
    cuts = torch.cat([torch.zeros_like(edges[..., :1]), *cuts], -1).clamp(0, 1).sort().values
    points = (corners.unsqueeze(-2) + cuts.unsqueeze(-1) * edges.unsqueeze(-2)).flatten(-3, -2)
    xs, ys = points.minimum(limit).maximum(-limit).unbind(-1)
    return ((xs + xs.roll(-1, -1)) * (ys.roll(-1, -1) - ys)).sum(-1).abs() / 2


def _overlaps(first: Any, second: Any) -> Any:
    rows = max(1, _PAIRS_AT_ONCE // max(1, second[..., 0].numel()))
    parts = first.unsqueeze(-2).split(rows, -3)
    return torch.cat([_shared_area(part, second.unsqueeze(-3)) for part in parts], -2)


def _iou(first: Any, second: Any, mode: int = 0) -> Any:
    shared = _overlaps(first, second)
    rows, columns = first[..., None, 2:4].prod(-1), second[..., None, :, 2:4].prod(-1)
    whole = choice("mode", mode, {0: rows + columns - shared, 1: rows})
    return torch.where((rows > 0) & (columns > 0), shared / whole, 0)


@composite("npu_rotated_overlaps(Tensor self, Tensor query_boxes, bool trans=False) -> Tensor")
def _rotated_overlaps(self: Any, query_boxes: Any, trans: bool) -> Any:
    return _overlaps(_centred(self, trans), _centred(query_boxes, trans)).to(self.dtype)


@composite(
    """npu_rotated_iou(Tensor self, Tensor query_boxes, bool trans=False, int mode=0,
    bool is_cross=True, float v_threshold=0.0, float e_threshold=0.0) -> Tensor"""
)
def _rotated_iou(self: Any, query_boxes: Any, trans: bool, mode: int) -> Any:
    """Mode 1 divides by the area of the box from `self`."""
    return _iou(_centred(self, trans), _centred(query_boxes, trans), mode).to(self.dtype)


@composite(
    """npu_nms_rotated(Tensor self, Tensor scores, float iou_threshold, float scores_threshold=0,
    int max_output_size=-1, int mode=0) -> (Tensor, Tensor)"""
)
def _nms(
    self: Any, scores: Any, iou_threshold: float, scores_threshold: float, max_output_size: int,
    mode: int,
) -> Any:  # fmt: skip
    """In mode 1 the boxes are corners, and turn the other way."""
    require(self.shape == (scores.numel(), 5), "there must be N scores, and boxes of shape (N, 5)")
    order = scores.argsort(descending=True, stable=True)
    order = order[scores[order] >= scores_threshold]
    boxes = _centred(self[order], choice("mode", mode, {0: False, 1: True}))
    boxes[:, 4] *= -1 if mode else 1
    hides = (_iou(boxes, boxes) > iou_threshold).triu(1)
    kept = hides.new_ones(len(order))
    # Each round settles at least one more box.
    while not kept.equal(settled := ~(hides & kept[:, None]).any(0)):
        kept = settled
    chosen = order[kept][: None if max_output_size < 0 else max_output_size].int()
    return chosen, chosen.new_full((1,), len(chosen))


def _parts(boxes: Any) -> tuple[Any, Any, Any]:
    """The centres, sizes and slopes of (B, 5, N) boxes that are given by their corners."""
    centre, size, angle = _centred(boxes.mT, True).split(2, -1)
    return centre, size, angle.deg2rad().tan()


@composite("npu_rotated_box_encode(Tensor self, Tensor gt_bboxes, Tensor weight) -> Tensor")
def _encode(self: Any, gt_bboxes: Any, weight: Any) -> Any:
    (centre, size, slope), goal = _parts(self), _parts(gt_bboxes)
    deltas = torch.cat([(goal[0] - centre) / size, (goal[1] / size).log(), goal[2] - slope], -1)
    return (deltas * weight.to(deltas)).mT.contiguous().to(self.dtype)


@composite("npu_rotated_box_decode(Tensor self, Tensor deltas, Tensor weight) -> Tensor")
def _decode(self: Any, deltas: Any, weight: Any) -> Any:
    centre, size, slope = _parts(self)
    shift, growth, tilt = (deltas.mT.float() / weight.to(centre)).split(2, -1)
    centre, half = centre + shift * size, size * growth.exp() / 2
    boxes = torch.cat([centre - half, centre + half, (slope + tilt).atan().rad2deg()], -1)
    return boxes.mT.contiguous().to(self.dtype)
