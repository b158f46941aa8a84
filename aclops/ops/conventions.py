"""TensorFlow's padding and strided slices, which MindSpore and its Lite models both follow."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from aclops.core.view import Shape

TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)


def spans_of(kernel: Shape, dilation: Shape) -> Shape:
    return tuple((taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True))


@lru_cache(maxsize=1024)
def same_padding(shape: Shape, spans: Shape, strides: Shape) -> tuple[Shape, Shape]:
    """Before and after the last axes, for `ceil(length / stride)` windows."""
    axes = zip(shape[-len(spans) :], spans, strides, strict=True)
    both = [max(span - 1 - (length - 1) % stride, 0) for length, span, stride in axes]
    return tuple(pads // 2 for pads in both), tuple(pads - pads // 2 for pads in both)


@lru_cache(256)
def strided_key(masks: Shape, begin: Shape, end: Shape, strides: Shape) -> tuple[Any, ...]:
    """NumPy's key for a strided slice. The masks are begin, end, ellipsis, new axis and shrink."""
    if not len(begin) == len(end) == len(strides) or 0 in strides:
        raise ValueError("begin, end and strides must have one length, and no stride may be 0")
    key: list[Any] = []
    for k, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        no_start, no_stop, is_rest, is_new, shrinks = (mask >> k & 1 for mask in masks)
        taken = slice(None if no_start else start, None if no_stop else stop, step)
        key.append(... if is_rest else None if is_new else start if shrinks else taken)
    # With an ellipsis, NumPy gives a 0-d array in place of a scalar.
    return tuple(key) if ... in key else (*key, ...)
