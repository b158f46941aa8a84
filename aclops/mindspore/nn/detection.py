"""Images and boxes: NMSWithMask, IOU, ROIAlign, CropAndResize, BoundingBox*, L2Normalize..."""

from __future__ import annotations

from typing import Any

import numpy as np

import aclops
from aclops.core.dtypes import FLOATS, REALS
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute

SECTION = "Image"

_four = check.several(check.number, 4)


class BoundingBoxEncode(Builtin):
    """The deltas from anchors to boxes. A width is x2 - x1 + 1."""

    means: tuple[float, ...] = attribute(_four, (0.0, 0.0, 0.0, 0.0))
    stds: tuple[float, ...] = attribute(_four, (1.0, 1.0, 1.0, 1.0))

    def _compute(self, anchor_box: Any, groundtruth_box: Any) -> Any:
        return aclops.box_encode(anchor_box, groundtruth_box, self.means, self.stds)


class BoundingBoxDecode(Builtin):
    """The boxes that deltas give, clipped from 0 to `max_shape` itself, as on MindSpore's CPU."""

    max_shape: tuple[float, ...] = attribute(check.several(check.number, 2))
    means: tuple[float, ...] = attribute(_four, (0.0, 0.0, 0.0, 0.0))
    stds: tuple[float, ...] = attribute(_four, (1.0, 1.0, 1.0, 1.0))
    wh_ratio_clip: float = attribute(check.within(check.number, 0, ends="()"), 0.016)

    def _compute(self, anchor_box: Any, deltas: Any) -> Any:
        return aclops.box_decode(
            anchor_box, deltas, self.max_shape, self.means, self.stds, self.wh_ratio_clip
        )


def _rows(boxes: Any, name: str, width: int, allowed: Any) -> Any:
    if check.tensor(boxes, name, allowed, 2).shape[1] != width:
        raise ValueError(f"{name} has shape {boxes.shape}, but must have {width} columns")
    return boxes


class CheckValid(Composite):
    """Whether each box lies in the image, whose (height, width, ratio) are `img_metas`."""

    def _compute(self, bboxes: Any, img_metas: Any) -> Any:
        x1, y1, x2, y2 = _rows(bboxes, "bboxes", 4, REALS).T
        if check.tensor(img_metas, "img_metas", REALS).shape != (3,):
            raise ValueError(f"img_metas has shape {img_metas.shape}, but must have shape (3,)")
        # Vectors take part in promotion, and the limits may not fit in a narrow integer.
        wide = img_metas.astype(np.int64) if img_metas.dtype.kind in "iu" else img_metas
        height, width, ratio = wide[:, None]
        return (x1 >= 0) & (y1 >= 0) & (x2 <= width * ratio - 1) & (y2 <= height * ratio - 1)


class CropAndResize(Builtin):
    """Boxes of NHWC images, resized, in float32. It has a gradient for `x` only."""

    method: str = attribute(check.one_of("bilinear", "nearest", "bilinear_v2"), "bilinear")
    extrapolation_value: float = attribute(check.number, 0.0)

    def _compute(self, x: Any, boxes: Any, box_index: Any, crop_size: Any) -> Any:
        size = crop_size.tolist() if isinstance(crop_size, np.ndarray) else crop_size
        if type(size) is not tuple or len(size) != 2:
            size = _two(size, "crop_size")
        return aclops.crop_and_resize(
            x, boxes, box_index, size, self.method, self.extrapolation_value
        )


_two = check.several(check.positive, 2)


def _per_side(value: Any, name: str) -> tuple[int, ...]:
    """An int or (1, 1, depth, height, width), as the last three."""
    given: tuple[int, ...] = check.several(check.positive, 3, 5, bare=3)(value, name)
    if given[:-3] not in ((), (1, 1)):
        raise check.wrong_value(name, value, "1 for the batch and the channels")
    return given[-3:]


class ExtractVolumePatches(Builtin):
    """The windows of NCDHW volumes, as channels: place in the window * C + channel."""

    kernel_size: tuple[int, ...] = attribute(_per_side)
    strides: tuple[int, ...] = attribute(_per_side)
    padding: str = attribute(check.one_of("VALID", "SAME"))

    def _compute(self, input_x: Any) -> Any:
        if self.padding == "SAME":
            sides, widths = check.tensor(input_x, "input_x", (), 5).shape[2:], list[int]()
            for side, size, step in zip(sides, self.kernel_size, self.strides, strict=True):
                total = max((side - 1) // step * step + size - side, 0)
                widths[:0] = total // 2, total - total // 2
            input_x = aclops.constant_pad_nd(input_x, widths) if any(widths) else input_x
        return aclops.volume_patches(input_x, self.kernel_size, self.strides)


class IOU(Builtin):
    """The overlap of each ground-truth box (rows) with each anchor (columns)."""

    mode: str = attribute(check.one_of("iou", "iof"), "iou")

    def _compute(self, anchor_boxes: Any, gt_boxes: Any) -> Any:
        return aclops.box_iou(gt_boxes, anchor_boxes, inclusive=True, over_first=self.mode == "iof")


class L2Normalize(Composite):
    """x / sqrt(max(sum of squares along `axis`, epsilon)). `axis` may name several axes."""

    axis: tuple[int, ...] = attribute(check.several(bare=1), 0)
    epsilon: float = attribute(check.number, 0.0001)

    def _prepare(self) -> None:
        if not self.axis:
            raise check.wrong_value("axis", self.axis, "at least one axis")

    def _compute(self, x: Any) -> Any:
        dtype = check.tensor(x, "x", FLOATS).dtype
        wide = x if dtype.itemsize > 2 else x.astype(np.float32)
        squares = aclops.clamp_min(aclops.sum(wide * wide, self.axis, True), self.epsilon)
        result = wide / aclops.sqrt(squares)
        return result if wide is x else result.astype(dtype)


class NMSWithMask(Composite):
    """The boxes by falling score, 0 to N - 1, and a mask of those kept, as on MindSpore's CPU.

    Boxes with equal scores keep their order, which MindSpore does not promise.
    """

    iou_threshold: float = attribute(check.number, 0.5)

    def _compute(self, bboxes: Any) -> Any:
        order = aclops.argsort(_rows(bboxes, "bboxes", 5, FLOATS)[:, 4], 0, True)
        ranked = aclops.index_select(bboxes, 0, order)
        numbers = aclops.arange(len(bboxes), dtype=np.int32)
        return ranked, numbers, aclops.nms_mask(ranked[:, :4], self.iou_threshold)


class ROIAlign(Builtin):
    """Regions of NCHW features, pooled by bilinear samples. `sample_num` is at most 1024.

    If it is 0 or less, there is a sample for each whole pixel. An output that spans less than one
    takes one sample, where MindSpore's CPU gives NaN.
    """

    pooled_height: int = attribute(check.positive)
    pooled_width: int = attribute(check.positive)
    spatial_scale: float = attribute(check.number)
    sample_num: int = attribute(check.within(check.integer, high=1024), 2)
    roi_end_mode: int = attribute(check.one_of(0, 1), 1)

    def _compute(self, features: Any, rois: Any) -> Any:
        size, inclusive = (self.pooled_height, self.pooled_width), self.roi_end_mode == 1
        settings = size, self.spatial_scale, self.sample_num
        return aclops.roi_align(features, rois, *settings, inclusive=inclusive, round_down=True)
