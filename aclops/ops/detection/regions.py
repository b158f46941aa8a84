"""Regions of images, resampled to one size."""

from __future__ import annotations

import math
from typing import Any

from aclops.core.dtypes import FLOAT32, FLOATS, INT32, INT64, REALS, UINT16
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.vision.roi_align import ALIGN, CROPS, Method, roi_backward, roi_forward
from aclops.kernels.vision.roi_pool import pool_boxes
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Choice, Ints, operator
from aclops.ops.detection.boxes import check_boxes
from aclops.ops.gradients import F, gradient
from aclops.ops.planes import check_lengths, per_axis

_MOST_SAMPLES = 1024
_CHANNELS_LAST = 0, 2, 3, 1
_SETTINGS = "spatialScale, samplingRatio, aligned, inclusive, roundDown"
_INDICES = {"boxes": FLOATS, "box_index": (INT32, INT64)}


def _aligning(scale: float, samples: int, aligned: bool, inclusive: bool, down: bool) -> Method:
    require(math.isfinite(scale), f"spatial_scale is {scale}, but must be finite")
    limit = f"sampling_ratio is {samples}, but must be at most {_MOST_SAMPLES}"
    require(samples <= _MOST_SAMPLES, limit)
    least = -math.inf if aligned or inclusive else 1
    return Method(ALIGN, 0, scale, aligned / 2, inclusive, least, max(samples, 0), down)


def _check_images(shape: Shape, name: str, first_side: int) -> None:
    is_valid = len(shape) == 4 and min(shape) >= 0
    require(is_valid, f"{name} is {shape}, but must be 4 lengths that are not negative")
    check_lengths(f"the height and width in {name}", shape[first_side : first_side + 2])


def _split(boxes: View) -> tuple[View, View]:
    return boxes.narrow(1, 1, 4), boxes.select(1, 0)


@operator(f"RegionAlign(self, boxes, outputSize, {_SETTINGS}, out)", dtypes=FLOATS)
def roi_align(
    input: View, boxes: View, output_size: Ints, spatial_scale: float = 1.0,
    sampling_ratio: int = -1, aligned: bool = False, *, inclusive: bool = False,
    round_down: bool = False,
) -> Node:  # fmt: skip
    """Pools (K, 5) boxes of (N, C, H, W) images to (K, C, *output_size), by bilinear samples.

    A box is (image, x1, y1, x2, y2); an image out of range is a fault. Each output averages
    `sampling_ratio` samples along each axis, at most 1024. If that is not positive, it takes one to
    a pixel, rounded up, or with `round_down` down to at least 1. `aligned` moves the scaled box
    back by half a pixel, and `inclusive` adds 1 to x2 and y2 before scaling. With neither, a box
    is at least one pixel wide and high.
    """
    _check_images(input.shape, "the shape of input", 2)
    same_dtype(input, boxes)
    shape = check_boxes(boxes, 5), input.shape[1], *per_axis("output_size", output_size, 2)
    how = _aligning(spatial_scale, sampling_ratio, aligned, inclusive, round_down)

    def lower(plan: Plan, out: View) -> None:
        crops, images = out.permute(_CHANNELS_LAST), input.permute(_CHANNELS_LAST)
        roi_forward(plan, crops, images, *_split(boxes), how)

    return Node([Result(shape, input.dtype)], lower)


@operator(f"RegionAlignBackward(gradOutput, boxes, inputSize, {_SETTINGS}, out)", dtypes=FLOATS)
def roi_align_backward(
    grad_output: View, boxes: View, input_size: Ints, spatial_scale: float, sampling_ratio: int,
    aligned: bool, inclusive: bool, round_down: bool,
) -> Node:  # fmt: skip
    """The gradient of `roi_align` for its images."""
    _check_images(input_size, "input_size", 2)
    check_rank(grad_output, 4)
    check_shape(grad_output, (check_boxes(boxes, 5), input_size[1], *grad_output.shape[2:]))
    same_dtype(grad_output, boxes)
    how = _aligning(spatial_scale, sampling_ratio, aligned, inclusive, round_down)

    def lower(plan: Plan, out: View) -> None:
        images, grads = out.permute(_CHANNELS_LAST), grad_output.permute(_CHANNELS_LAST)
        roi_backward(plan, images, grads, *_split(boxes), how)

    return Node([Result(input_size, grad_output.dtype)], lower)


def _cropping(boxes: View, box_index: View, method: int | str, fill: float = 0) -> Method:
    check_shape(box_index, [check_boxes(boxes)])
    listing = ", ".join(f"{name!r} ({k})" for k, name in enumerate(CROPS))
    require(method in (*CROPS, *range(len(CROPS))), f"method is {method!r}, but must be {listing}")
    return Method(method if isinstance(method, str) else CROPS[method], fill)


@operator(
    "CropRegions(self, boxes, boxIndex, cropSize, method, extrapolationValue, out)",
    dtypes=(*REALS, UINT16),
    others=_INDICES,
)
def crop_and_resize(
    input: View, boxes: View, box_index: View, crop_size: Ints, method: Choice = "bilinear",
    extrapolation_value: float = 0.0,
) -> Node:  # fmt: skip
    """Resizes (K, 4) boxes of (N, H, W, C) images to (K, *crop_size, C), in float32.

    A box is (y1, x1, y2, x2), from 0 to 1, in image `box_index`; one out of range is a fault.
    With 'bilinear' (0) and 'nearest' (1) its corners are samples, and samples outside the image
    give `extrapolation_value`. 'bilinear_v2' (2) cuts at whole pixels, resizes between the pixels'
    centres, and repeats the image's edge.
    """
    _check_images(input.shape, "the shape of input", 1)
    how = _cropping(boxes, box_index, method, extrapolation_value)
    shape = boxes.shape[0], *per_axis("crop_size", crop_size, 2), input.shape[3]

    def lower(plan: Plan, out: View) -> None:
        roi_forward(plan, out, input, boxes, box_index, how)

    return Node([Result(shape, FLOAT32)], lower)


@operator(
    "CropRegionsBackward(gradOutput, boxes, boxIndex, inputSize, method, out)",
    dtypes=(FLOAT32,),
    others=_INDICES,
)
def _crop_and_resize_backward(
    grad_output: View, boxes: View, box_index: View, input_size: Ints, method: Choice
) -> Node:
    """The gradient of `crop_and_resize` for its images."""
    _check_images(input_size, "input_size", 1)
    how = _cropping(boxes, box_index, method)
    check_rank(grad_output, 4)
    check_shape(grad_output, (boxes.shape[0], *grad_output.shape[1:3], input_size[3]))

    def lower(plan: Plan, out: View) -> None:
        roi_backward(plan, out, grad_output, boxes, box_index, how)

    return Node([Result(input_size, FLOAT32)], lower)


def _pooled_gradient(
    g: Any, input: Any, boxes: Any, spatial_scale: float, sampling_ratio: int, aligned: bool,
    inclusive: bool, round_down: bool,
) -> Any:  # fmt: skip
    settings = spatial_scale, sampling_ratio, aligned, inclusive, round_down
    return F.roi_align_backward(g, boxes, input.shape, *settings)


gradient(roi_align, input=_pooled_gradient)
gradient(
    crop_and_resize,
    input=lambda g, input, boxes, box_index, method: F._crop_and_resize_backward(
        g, boxes, box_index, input.shape, method
    ),
)


@operator("RegionMaxPool(self, boxes, outputSize, spatialScale, out)", dtypes=FLOATS)
def roi_pool(input: View, boxes: View, output_size: Ints, spatial_scale: float = 1.0) -> Node:
    """As `roi_align`, but each output is the greatest of the whole pixels that its cell touches.

    The scaled corners are rounded, and a box holds both. A cell outside the image gives 0.
    """
    _check_images(input.shape, "the shape of input", 2)
    same_dtype(input, boxes)
    require(math.isfinite(spatial_scale), f"spatial_scale is {spatial_scale}, but must be finite")
    shape = check_boxes(boxes, 5), input.shape[1], *per_axis("output_size", output_size, 2)

    def lower(plan: Plan, out: View) -> None:
        if out.size:
            cells, images = out.permute(_CHANNELS_LAST), input.permute(_CHANNELS_LAST)
            pool_boxes(plan, cells, images, boxes, spatial_scale)

    return Node([Result(shape, input.dtype)], lower)
