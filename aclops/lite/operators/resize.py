"""Resizing images."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F, current
from aclops.core.view import Shape
from aclops.lite.errors import check_size, need, unsupported
from aclops.lite.operators.declare import Role, Site, integer, integers, operator
from aclops.lite.operators.windows import planes
from aclops.ops.conventions import TO_NHWC

_LINEAR, _NEAREST, _CUBIC = range(3)
_ASYMMETRIC, _ALIGNED, _CENTRED = range(3)
_USUAL_COEFFICIENT = -0.75
_MAX_LENGTH = 1 << 20  # an axis has a table


def _size(at: Site, x: Any, target: Array | None) -> Shape:
    if target is None or not target.size:
        return at.new_height, at.new_width
    lengths = x.shape[1:3]
    if target.size == 1:  # Caffe's zoom factor, which divides the gaps between pixels
        return tuple((n - 1) * integer(target, "the zoom factor") + 1 for n in lengths)
    need(target.size in (2, 4), f"the target has {target.size} entries, but must have 1, 2 or 4")
    pair = target.ravel()[1:3] if target.size == 4 else target.ravel()
    if pair.dtype.kind != "f":
        return integers(pair, "the target")
    need((np.abs(pair) < _MAX_LENGTH).all(), f"the scales are {pair.tolist()}")
    return tuple(_closest(np.array(lengths, np.float32) * pair.astype(np.float32)).tolist())


def _closest(values: Array) -> Array:
    return np.floor(values.astype(np.float64) + 0.5).astype(np.int64)


def _positions(mode: int, inputs: int, outputs: int) -> Any:
    i = np.arange(outputs)
    if mode == _ALIGNED:
        return i * (inputs - 1) / max(outputs - 1, 1)
    return (
        np.maximum((i + 0.5) * inputs / outputs - 0.5, 0)
        if mode == _CENTRED
        else i * inputs / outputs
    )


def _nearest(mode: int, inputs: int, outputs: int) -> Array:
    """Lite divides by a float32 scale, whose rounding decides between two pixels."""
    i, ends = np.arange(outputs, dtype=np.float32), int(mode == _ALIGNED)
    scale = np.float32(max(outputs - ends, 1)) / np.float32(max(inputs - ends, 1))
    if mode == _ALIGNED:
        return _closest(i / scale)
    return np.floor((i + 0.5) / scale - 0.5 if mode == _CENTRED else i / scale).astype(np.int64)


def _is_exact(mode: int, inputs: int, outputs: int) -> bool:
    """Whether no position is rounded, so that the window engine picks the same pixels."""
    ratio, rest = divmod(max(inputs, outputs), min(inputs, outputs))
    return mode == _ASYMMETRIC and not rest and ratio.bit_count() == 1


def _along(at: Site, x: Any, axis: int, outputs: int) -> Any:
    """From tables, for the conventions that the window engine lacks."""
    inputs = x.shape[axis]
    positions = _positions(at.coordinate_transform_mode, inputs, outputs)
    is_nearest, mode = at.method == _NEAREST, at.coordinate_transform_mode
    cells = _nearest(mode, inputs, outputs) if is_nearest else np.floor(positions)

    def tap(shift: int) -> Any:
        return F.index_select(x, axis, np.clip(cells + shift, 0, inputs - 1).astype(np.int32))

    def weight(shift: int) -> Any:
        d, a = np.abs(positions - cells - shift), at.cubic_coeff
        keys = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2)
        return keys.astype(x.dtype).reshape(-1, *[1] * (3 - axis))

    if is_nearest:
        return tap(0)
    with np.errstate(all="ignore"):
        return reduce(F.add, (tap(shift) * weight(shift) for shift in range(-1, 3)))


@operator(
    "Resize", known=[1], method=range(3), coordinate_transform_mode=range(3),
    ignores="new_height new_width cubic_coeff exclude_outside extrapolation_value nearest_mode",
)  # fmt: skip
def _resize(at: Site, x: Any, target: Array | None = None) -> Any:
    image, size, mode = planes(x), _size(at, x, target), at.coordinate_transform_mode
    fits = min(size) > 0 and max(size) <= _MAX_LENGTH and x.size
    need(fits, f"cannot resize {list(x.shape)} to {list(size)}; lengths are from 1 to 2^20")
    check_size("the result", (*image.shape[:2], *size), x.itemsize)
    if at.method == _CUBIC and at.exclude_outside:
        raise unsupported("exclude_outside")
    axes = zip(image.shape[2:], size, strict=True)
    if at.method == _LINEAR or (at.method == _NEAREST and all(_is_exact(mode, *n) for n in axes)):
        method = "bilinear" if at.method == _LINEAR else "nearest"
        y = F.resize_image(image, size, method, mode == _ALIGNED, mode == _CENTRED)
    elif at.method == _CUBIC and mode == _ALIGNED and at.cubic_coeff == _USUAL_COEFFICIENT:
        y = F.upsample_bicubic2d(image, size, True)
    else:
        need(at.method == _NEAREST or x.dtype.kind == "f", f"the input is {x.dtype}, not a float")
        return _along(at, _along(at, x, 2, size[1]), 1, size[0])
    return y.transpose(TO_NHWC)


@operator("ResizeGrad", role=Role.GRADIENT, method=(_LINEAR, _NEAREST))
def _resize_gradient(at: Site, dy: Any, original: Any) -> Any:
    """The second input is the image from before, or a constant with its height and width."""
    image, listed = planes(dy, "dy"), at.constant(1)
    is_size = listed is not None and listed.size == 2 and listed.ndim == 1
    size = integers(np.asarray(listed), "the size") if is_size else planes(original).shape[2:]
    check_size("the result", shape := (*image.shape[:2], *size), dy.itemsize)
    like = F.expand(current().zeros((shape[1], 1, 1), dy.dtype), shape)
    method = "bilinear" if at.method == _LINEAR else "nearest"
    dx = F.resize_image_backward(image, like, image.shape[2:], method, at.align_corners)
    return dx.transpose(TO_NHWC)
