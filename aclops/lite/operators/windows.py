"""Convolutions, pools and their gradients. An NHWC tensor goes in as a permuted view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aclops.core.dtypes import Array
from aclops.core.tracing import F, current
from aclops.core.view import Shape
from aclops.lite.errors import check_size, need
from aclops.lite.operators.declare import Site, integers, operator
from aclops.lite.operators.elementwise import activated, biased
from aclops.mindspore.windows import TO_NCHW, TO_NHWC, same_padding, spans_of

_LISTED, _SAME = 0, 1
_NO_PADDING = (0, 0), (0, 0)


def planes(x: Any, name: str = "the input") -> Any:
    need(x.ndim == 4, f"{name} has shape {list(x.shape)}, but must have rank 4")
    return x.transpose(TO_NCHW)


def _pair(at: Site, name: str, absent: int = 1) -> Shape:
    given = at.attributes[name]
    need(len(given) in (0, 1, 2, 4), f"{name} is {list(given)}, but must have 2 or 4 entries")
    pair: Shape = (tuple(given) * 2)[-2:] or (absent, absent)
    need(min(pair) >= absent, f"{name} is {list(given)}, but must be at least {absent}")
    return pair


def _padding(
    at: Site, listed: Sequence[int], shape: Shape, spans: Shape, strides: Shape
) -> tuple[Shape, Shape]:
    """Before and after the last two axes."""
    if at.pad_mode == _SAME:
        return same_padding(shape, spans, strides)
    if at.pad_mode != _LISTED or not listed:
        return _NO_PADDING
    need(len(listed) == 4 and min(listed) >= 0, f"the padding is {list(listed)}, not 4 widths")
    return tuple(listed[::2]), tuple(listed[1::2])


def _geometry(at: Site, x: Shape, weight: Shape) -> tuple[Any, ...]:
    """The settings of `asymmetric_convolution`."""
    strides, gaps = _pair(at, "stride"), _pair(at, "dilation")
    before, after = _padding(at, at.pad_list, x, spans_of(weight[2:], gaps), strides)
    return strides, before, after, gaps, False, at.group or 1


@operator("Conv2DFusion")
def _convolution(at: Site, x: Any, weight: Any, bias: Any = None) -> Any:
    x, weight = planes(x), planes(weight, "the weight")
    settings = _geometry(at, x.shape, weight.shape)
    y = F.asymmetric_convolution(x, weight, *settings, cube_math_type=int(not at.training))
    return activated(at, biased(y.transpose(TO_NHWC), bias))


@operator("Conv2dTransposeFusion")
def _transposed(at: Site, x: Any, weight: Any, bias: Any = None) -> Any:
    x, weight = planes(x), planes(weight, "the weight")
    strides, gaps = _pair(at, "stride"), _pair(at, "dilation")
    spans, extras = spans_of(weight.shape[2:], gaps), _pair(at, "output_paddings", 0)
    # In the mode "same" the output has a multiple of the stride, and any multiple pads alike.
    before, after = _padding(at, at.pad_list, strides, spans, strides)
    if at.pad_mode == _SAME:
        extras = tuple(max(stride - span, 0) for stride, span in zip(strides, spans, strict=True))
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
    settings, mask = _geometry(at, x.shape, weight.shape), (which == 0, which == 1)
    found = F.asymmetric_convolution_backward(planes(dy, "dy"), x, weight, *settings, mask)
    return activated(at, found.transpose(TO_NHWC))


@operator("Conv2DBackpropInputFusion", known=[2])
def _input_gradient(at: Site, dy: Any, weight: Any, shape: Array) -> Any:
    return _gradient(at, dy, _blank(shape, dy), planes(weight, "the weight"), 0)


@operator("Conv2DBackpropFilterFusion", known=[2])
def _filter_gradient(at: Site, dy: Any, x: Any, shape: Array) -> Any:
    return _gradient(at, dy, planes(x), _blank(shape, dy), 1)


def _window(at: Site, x: Any) -> tuple[Any, ...]:
    """The settings that the asymmetric pools share."""
    if at.attributes.get("global"):
        return x.shape[2:], (1, 1), *_NO_PADDING, False
    need(at.kernel_size, "kernel_size is missing")
    kernel, strides = _pair(at, "kernel_size"), _pair(at, "strides")
    padding = _padding(at, at.attributes.get("pad", ()), x.shape, kernel, strides)
    return kernel, strides, *padding, at.pad_mode != _SAME and at.attributes.get("round_mode") == 1


@operator("MaxPoolFusion", round_mode=(0, 1))
def _max_pool(at: Site, x: Any) -> Any:
    x = planes(x)
    return activated(at, F.asymmetric_max_pool(x, *_window(at, x)).transpose(TO_NHWC))


@operator("AvgPoolFusion", round_mode=(0, 1))
def _avg_pool(at: Site, x: Any) -> Any:
    x = planes(x)
    return activated(at, F.asymmetric_avg_pool(x, *_window(at, x), False).transpose(TO_NHWC))


@operator("MaxPoolGrad")
def _max_pool_gradient(at: Site, x: Any, _: Any, dy: Any) -> Any:
    x = planes(x)
    places = F.asymmetric_max_pool(x, *_window(at, x), True)[1]
    dx = F.asymmetric_max_pool_backward(planes(dy, "dy"), x, places, *_window(at, x))
    return dx.transpose(TO_NHWC)


@operator("AvgPoolGrad")
def _avg_pool_gradient(at: Site, x: Any, _: Any, dy: Any) -> Any:
    x = planes(x)
    dx = F.asymmetric_avg_pool_backward(planes(dy, "dy"), x, *_window(at, x), False)
    return dx.transpose(TO_NHWC)
