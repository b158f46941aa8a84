"""Resizing images."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F
from aclops.core.view import Shape
from aclops.lite.errors import check_size, need, unsupported
from aclops.lite.operators.declare import Site, integers, operator
from aclops.lite.operators.windows import planes
from aclops.mindspore.windows import TO_NHWC

_LINEAR, _NEAREST, _CUBIC = range(3)
_ASYMMETRIC, _ALIGNED, _CENTRED = range(3)
_USUAL_COEFFICIENT = -0.75
_MAX_LENGTH = 1 << 20  # an axis has a table


def _size(at: Site, x: Any, target: Array | None) -> Shape:
    if target is None or not target.size:
        return at.new_height, at.new_width
    need(target.size in (2, 4), f"the target has {target.size} entries, but must have 2 or 4")
    pair = target.ravel()[1:3] if target.size == 4 else target.ravel()
    if pair.dtype.kind != "f":
        return integers(pair, "the target")
    need((np.abs(pair) < _MAX_LENGTH).all(), f"the scales are {pair.tolist()}")
    return tuple(math.floor(n * scale) for n, scale in zip(x.shape[1:3], pair, strict=True))


def _positions(mode: int, inputs: int, outputs: int) -> Any:
    i = np.arange(outputs)
    if mode == _ALIGNED:
        return i * (inputs - 1) / max(outputs - 1, 1)
    return (i + 0.5) * inputs / outputs - 0.5 if mode == _CENTRED else i * inputs / outputs


def _along(at: Site, x: Any, axis: int, outputs: int) -> Any:
    """From tables, for the conventions that the window engine lacks."""
    inputs = x.shape[axis]
    positions = _positions(at.coordinate_transform_mode, inputs, outputs)
    cells = np.floor(positions)

    def tap(shift: int) -> Any:
        return F.index_select(x, axis, np.clip(cells + shift, 0, inputs - 1).astype(np.int32))

    def weight(shift: int) -> Any:
        d, a = np.abs(positions - cells - shift), at.cubic_coeff or _USUAL_COEFFICIENT
        keys = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2)
        return keys.astype(x.dtype).reshape(-1, *[1] * (3 - axis))

    if at.method == _NEAREST:
        return tap(0)
    with np.errstate(all="ignore"):
        return reduce(F.add, (tap(shift) * weight(shift) for shift in range(-1, 3)))


@operator(
    "Resize", known=[1], method=range(3), coordinate_transform_mode=range(3),
    preserve_aspect_ratio=[False],
)  # fmt: skip
def _resize(at: Site, x: Any, target: Array | None = None) -> Any:
    image, size, mode = planes(x), _size(at, x, target), at.coordinate_transform_mode
    fits = min(size) > 0 and max(size) <= _MAX_LENGTH and x.size
    need(fits, f"cannot resize {list(x.shape)} to {list(size)}; lengths are from 1 to 2^20")
    check_size("the result", (*image.shape[:2], *size), x.itemsize)
    if at.method == _CUBIC and at.exclude_outside:
        raise unsupported("exclude_outside")
    if at.method == _LINEAR or (at.method == _NEAREST and mode != _CENTRED):
        method = "bilinear" if at.method == _LINEAR else "nearest"
        y = F.resize_image(image, size, method, mode == _ALIGNED, mode == _CENTRED)
    elif at.method == _CUBIC and mode != _ASYMMETRIC and at.cubic_coeff in (0, _USUAL_COEFFICIENT):
        y = F.upsample_bicubic2d(image, size, mode == _ALIGNED)
    else:
        need(at.method == _NEAREST or x.dtype.kind == "f", f"the input is {x.dtype}, not a float")
        return _along(at, _along(at, x, 2, size[1]), 1, size[0])
    return y.transpose(TO_NHWC)
