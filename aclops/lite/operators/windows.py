"""Convolutions, pools and their gradients. An NHWC tensor goes in as a permuted view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F, current
from aclops.core.view import Shape
from aclops.lite.errors import check_size, need
from aclops.lite.operators.declare import Role, Site, integers, operator
from aclops.lite.operators.elementwise import activated, biased
from aclops.ops.conventions import TO_NCHW, TO_NHWC, same_padding, spans_of

_SAME, _VALID = 1, 2
_NO_PADDING = (0, 0), (0, 0)
# The weight gives the sizes, `pad_list` the padding unless the mode does, and `mode` is unused.
_DESCRIPTIVE = "kernel_size in_channel out_channel pad mode"
_WINOGRAD_TAPS, _WINOGRAD_CHANNELS = 3, 64


def planes(x: Any, name: str = "the input") -> Any:
    need(x.ndim == 4, f"{name} has shape {list(x.shape)}, but must have rank 4")
    return x.transpose(TO_NCHW)


def _pair(at: Site, name: str, absent: int = 1) -> Shape:
    given = at.get(name)
    need(len(given) in (0, 1, 2, 4), f"{name} is {list(given)}, but must have 2 or 4 entries")
    pair: Shape = (tuple(given) * 2)[-2:] or (absent, absent)
    need(min(pair) >= absent, f"{name} is {list(given)}, but must be at least {absent}")
    return pair


def _padding(
    at: Site, listed: Sequence[int], shape: Shape, spans: Shape, strides: Shape
) -> tuple[Shape, Shape]:
    """Before and after the last two axes. The list counts in the mode "valid" too."""
    if at.pad_mode == _SAME:
        return same_padding(shape, spans, strides)
    if not listed:
        return _NO_PADDING
    need(len(listed) == 4 and min(listed) >= 0, f"the padding is {list(listed)}, not 4 widths")
    return tuple(listed[::2]), tuple(listed[1::2])


def convolution_settings(at: Site, x: Shape, weight: Shape) -> tuple[Any, ...]:
    """The settings of `asymmetric_convolution`."""
    strides, gaps = _pair(at, "stride"), _pair(at, "dilation")
    before, after = _padding(at, at.pad_list, x, spans_of(weight[2:], gaps), strides)
    return strides, before, after, gaps, False, at.group or 1


@operator("Conv2DFusion", weight=1, ignores=_DESCRIPTIVE)
def _convolution(at: Site, x: Any, weight: Any, bias: Any = None) -> Any:
    x, weight = planes(x), planes(weight, "the weight")
    settings = convolution_settings(at, x.shape, weight.shape)
    rounds = _WINOGRAD_TAPS in weight.shape[2:] and len(weight) >= _WINOGRAD_CHANNELS
    rounds = rounds and weight.shape[1] > 1
    y = F.asymmetric_convolution(
        x, weight, *settings, cube_math_type=int(rounds and at.may_round())
    )
    return activated(at, biased(y.transpose(TO_NHWC), bias))


@operator("Conv2dTransposeFusion", weight=1, ignores=_DESCRIPTIVE)
def _transposed(at: Site, x: Any, weight: Any, bias: Any = None) -> Any:
    x, weight = planes(x), planes(weight, "the weight")
    strides, gaps = _pair(at, "stride"), _pair(at, "dilation")
    spans, extras = spans_of(weight.shape[2:], gaps), _pair(at, "output_paddings", 0)
    # In the mode "same" the output has a multiple of the stride, and any multiple pads alike.
    before, after = _padding(at, at.pad_list, strides, spans, strides)
    if at.pad_mode == _VALID:
        before, after = _NO_PADDING
    if at.pad_mode == _SAME:
        axes = zip(extras, strides, spans, strict=True)
        extras = tuple(extra + max(stride - span, 0) for extra, stride, span in axes)
    after = tuple(pad - extra for pad, extra in zip(after, extras, strict=True))
    y = F.asymmetric_convolution(x, weight, strides, before, after, gaps, True, at.group or 1)
    return activated(at, biased(y.transpose(TO_NHWC), bias))


def _blank(shape: Array, like: Any) -> Any:
    """An operand that gives only its shape, and asks for a result with its channels last."""
    lengths = integers(shape, "the shape")
    need(len(lengths) == 4, f"the shape is {list(lengths)}, but must have 4 entries")
    check_size("the result", lengths, like.itemsize)
    return F.expand(current().zeros((lengths[1], 1, 1), like.dtype), lengths)


def _gradient(at: Site, dy: Any, x: Any, weight: Any, which: int) -> Any:
    settings, mask = convolution_settings(at, x.shape, weight.shape), (which == 0, which == 1)
    found = F.asymmetric_convolution_backward(planes(dy, "dy"), x, weight, *settings, mask)
    return activated(at, found.transpose(TO_NHWC))


@operator("Conv2DBackpropInputFusion", known=[2], role=Role.GRADIENT, ignores=_DESCRIPTIVE)
def _input_gradient(at: Site, dy: Any, weight: Any, shape: Array) -> Any:
    return _gradient(at, dy, _blank(shape, dy), planes(weight, "the weight"), 0)


@operator("Conv2DBackpropFilterFusion", known=[2], role=Role.GRADIENT, ignores=_DESCRIPTIVE)
def _filter_gradient(at: Site, dy: Any, x: Any, shape: Array) -> Any:
    return _gradient(at, dy, planes(x), _blank(shape, dy), 1)


def pool_window(at: Site, x: Any) -> tuple[Shape, Shape, Shape, Shape]:
    """The kernel, the strides and the padding, which reaches to the end of the last window.

    Lite has at least one window, and on rounding up keeps one that begins after the input.
    """
    is_global, rounds_up = at.get("global"), at.get("round_mode") and at.pad_mode != _SAME
    need(is_global or at.kernel_size, "kernel_size is missing")
    kernel, strides = x.shape[2:] if is_global else _pair(at, "kernel_size"), _pair(at, "strides")
    before, after = _padding(at, at.get("pad", ()), x.shape, kernel, strides)
    ends = []
    for n, size, stride, first, last in zip(
        x.shape[2:], kernel, strides, before, after, strict=True
    ):
        spare = first + n + last - size
        ends.append(last + (-spare if spare < 0 else -spare % stride if rounds_up else 0))
    return kernel, strides, before, tuple(ends)


def _has_empty_window(x: Any, *window: Shape) -> bool:
    return any(
        first >= size or (first + n + last - size) // stride * stride >= first + n
        for n, size, stride, first, last in zip(x.shape[2:], *window, strict=True)
    )


@operator("MaxPoolFusion", ignores="kernel_size strides pad pad_mode round_mode", round_mode=(0, 1))
def _max_pool(at: Site, x: Any) -> Any:
    image = planes(x)
    whole = image.shape[2:], (1, 1), *_NO_PADDING
    kernel, strides, before, after = whole if at.get("global") else pool_window(at, image)
    if any(pad >= size for pad, size in zip(before + after, kernel * 2, strict=True)):
        # A window with nothing in it gives the lowest float.
        need(x.dtype.kind == "f", f"the input is {x.dtype}, not a float")
        widths = 0, 0, before[1], after[1], before[0], after[0]
        padded = F.constant_pad_nd(x, widths, float(np.finfo(x.dtype).min))
        check_size("the padded input", padded.shape, x.itemsize)
        image, (before, after) = planes(padded), _NO_PADDING
    y = F.asymmetric_max_pool(image, kernel, strides, before, after)
    return activated(at, y.transpose(TO_NHWC))


@operator("AvgPoolFusion", ignores="kernel_size", round_mode=(0, 1))
def _avg_pool(at: Site, x: Any) -> Any:
    x = planes(x)
    window = pool_window(at, x)
    y = F.asymmetric_avg_pool(x, *window, False, False)
    need(not _has_empty_window(x, *window), "a window lies outside the input, and has no mean")
    return activated(at, y.transpose(TO_NHWC))


@operator("MaxPoolGrad", role=Role.GRADIENT)
def _max_pool_gradient(at: Site, x: Any, _: Any, dy: Any) -> Any:
    x = planes(x)
    places = F.asymmetric_max_pool(x, *pool_window(at, x), False, True)[1]
    dx = F.asymmetric_max_pool_backward(planes(dy, "dy"), x, places, *pool_window(at, x))
    return dx.transpose(TO_NHWC)


@operator("AvgPoolGrad", role=Role.GRADIENT)
def _avg_pool_gradient(at: Site, x: Any, _: Any, dy: Any) -> Any:
    """It divides by the whole window, although the pool leaves the padding out."""
    x = planes(x)
    dx = F.asymmetric_avg_pool_backward(planes(dy, "dy"), x, *pool_window(at, x), False, True)
    return dx.transpose(TO_NHWC)


@operator("AdderFusion", ignores=_DESCRIPTIVE, group=(0, 1))
def _adder(at: Site, x: Any, weight: Any, bias: Any = None) -> Any:
    """A convolution whose terms are negated distances in place of products."""
    x, weight = planes(x), planes(weight, "the weight")
    strides, before, after, gaps, *_ = convolution_settings(at, x.shape, weight.shape)
    padded = F.constant_pad_nd(x, (before[1], after[1], before[0], after[0]))
    patches = F.unfold(padded, weight.shape[2:], gaps, (0, 0), strides).mT
    rows = (padded.shape[2] - spans_of(weight.shape[2:], gaps)[0]) // strides[0] + 1
    y = -F.cdist(patches, weight.reshape(len(weight), patches.shape[2]), 1.0)
    return activated(at, biased(y.reshape(len(x), rows, y.shape[1] // rows, len(weight)), bias))


@operator("DeConv2DGradFilter", role=Role.GRADIENT, ignores=_DESCRIPTIVE)
def _transposed_filter_gradient(at: Site, dy: Any, x: Any) -> Any:
    """That of the convolution from dy to x, but as (out / group, height, width, in)."""
    image, channels = planes(dy, "dy"), planes(x).shape[1]
    shape = channels, image.shape[1] // max(at.group, 1), *_pair(at, "kernel_size")
    return _gradient(at, x, image, _blank(np.array(shape), dy), 1).swapaxes(0, 3)
