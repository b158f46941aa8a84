"""Conv2D, Conv3D, Conv2DTranspose and Conv3DTranspose."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import aclops
from aclops.core.view import Shape
from aclops.mindspore.framework.attributes import (
    natural,
    one_dtype,
    one_of,
    optional,
    positive,
    wrong_value,
)
from aclops.mindspore.framework.layouts import lengths
from aclops.mindspore.framework.primitive import Builtin, attribute
from aclops.mindspore.nn.windows import only_when_padding, pairs, spatial
from aclops.ops.conventions import TO_NCHW, TO_NHWC, same_padding, spans_of

SECTION = "Neural network"
_PAD_MODE = one_of("valid", "same", "pad")


class _Convolution(Builtin):
    out_channel: int
    kernel_size: Shape
    pad_mode: str
    pad: Shape
    stride: Shape
    dilation: Shape
    group: int
    data_format: str

    def _prepare(self) -> None:
        only_when_padding(self, "pad")
        self._spans = spans_of(self.kernel_size, self.dilation)
        self._padding = None if self.pad_mode == "same" else (self.pad[::2], self.pad[1::2])

    def _operands(self, x: Any, weight: Any) -> tuple[Any, Any]:
        """With their channels first."""
        if not x.ndim == weight.ndim == len(self._spans) + 2:
            raise ValueError(f"the input and weight must have rank {len(self._spans) + 2}")
        one_dtype(x=x, weight=weight)
        if self.data_format == "NHWC":
            x, weight = x.transpose(TO_NCHW), weight.transpose(TO_NCHW)
        if weight.shape[2:] != self.kernel_size:
            raise wrong_value("kernel_size", self.kernel_size, f"weight's, {weight.shape[2:]}")
        return x, weight

    def _compute(self, x: Any, weight: Any) -> Any:
        x, weight = self._operands(x, weight)
        if len(weight) != self.out_channel:
            raise wrong_value("out_channel", self.out_channel, f"weight's, {len(weight)}")
        before, after = self._padding or same_padding(x.shape, self._spans, self.stride)
        out = aclops.asymmetric_convolution(
            x, weight, self.stride, before, after, self.dilation, False, self.group
        )
        return out.transpose(TO_NHWC) if self.data_format == "NHWC" else out


class Conv2D(_Convolution):
    """Cross-correlation without a bias. `pad` is (top, bottom, left, right). With "NHWC" the
    weight is (out, height, width, in / group)."""

    out_channel = attribute(positive)
    kernel_size = attribute(spatial(2))
    mode = attribute(one_of(1), 1)
    pad_mode = attribute(_PAD_MODE, "valid")
    pad = attribute(pairs(2), 0)
    stride = attribute(spatial(2), 1)
    dilation = attribute(spatial(2), 1)
    group = attribute(positive, 1)
    data_format = attribute(one_of("NCHW", "NHWC"), "NCHW")


class Conv3D(_Convolution):
    """`Conv2D` over three axes. `pad` is (head, tail, top, bottom, left, right)."""

    out_channel = attribute(positive)
    kernel_size = attribute(spatial(3))
    mode = attribute(one_of(1), 1)
    pad_mode = attribute(_PAD_MODE, "valid")
    pad = attribute(pairs(3), 0)
    stride = attribute(spatial(3), 1)
    dilation = attribute(spatial(3), 1)
    group = attribute(positive, 1)
    data_format = attribute(one_of("NCDHW"), "NCDHW")


@lru_cache(maxsize=1024)
def _cropping(
    shape: Shape, size: Shape, spans: Shape, strides: Shape, padding: tuple[Shape, Shape] | None
) -> tuple[Shape, Shape]:
    """What the transpose loses at each end to have `size`. Its convolution must have `shape`."""
    before, after = padding or same_padding(size, spans, strides)
    crops = []
    for a, stride in enumerate(strides):
        crops.append((shape[2 + a] - 1) * stride + spans[a] - before[a] - size[2 + a])
        if not 0 <= after[a] - crops[a] < stride or size[0] != shape[0]:
            raise ValueError("a convolution of input_size must give the shape of dout")
    return before, tuple(crops)


class Conv2DTranspose(_Convolution):
    """The gradient of a `Conv2D` for its input, which has the shape `input_size`. A `pad_list`
    that is not all zeros replaces the mode's padding. `out_channel` may be that of either side."""

    out_channel = attribute(positive)
    kernel_size = attribute(spatial(2))
    pad_mode = attribute(_PAD_MODE, "valid")
    pad = attribute(pairs(2), 0)
    pad_list = attribute(optional(pairs(2)), None)
    mode = attribute(one_of(1), 1)
    stride = attribute(spatial(2), 1)
    dilation = attribute(spatial(2), 1)
    group = attribute(positive, 1)
    data_format = attribute(one_of("NCHW", "NHWC"), "NCHW")

    def _prepare(self) -> None:
        super()._prepare()
        if self.pad_list and any(self.pad_list):
            self._padding = self.pad_list[::2], self.pad_list[1::2]

    def _compute(self, dout: Any, weight: Any, input_size: Any) -> Any:  # type: ignore[override]
        dout, weight = self._operands(dout, weight)
        if len(size := lengths(input_size, "input_size")) != 4:
            raise wrong_value("input_size", input_size, "of length 4")
        if self.data_format == "NHWC":
            size = size[0], size[3], size[1], size[2]
        sides = len(weight), weight.shape[1] * self.group
        if size[1] != sides[1]:
            raise ValueError(f"input_size has {size[1]} channels, but weight gives {sides[1]}")
        if self.out_channel not in sides:
            raise wrong_value("out_channel", self.out_channel, f"one of weight's, {sides}")
        before, after = _cropping(dout.shape, size, self._spans, self.stride, self._padding)
        out = aclops.asymmetric_convolution(
            dout, weight, self.stride, before, after, self.dilation, True, self.group
        )
        return out.transpose(TO_NHWC) if self.data_format == "NHWC" else out


class Conv3DTranspose(_Convolution):
    """The transpose of a `Conv3D`. An axis of n becomes `n * stride` with "same", and that plus
    what the dilated kernel has over the stride with "valid"."""

    in_channel = attribute(positive)
    out_channel = attribute(positive)
    kernel_size = attribute(spatial(3))
    mode = attribute(one_of(1), 1)
    pad_mode = attribute(_PAD_MODE, "valid")
    pad = attribute(pairs(3), 0)
    stride = attribute(spatial(3), 1)
    dilation = attribute(spatial(3), 1)
    group = attribute(positive, 1)
    output_padding = attribute(spatial(3, natural, 0), 0)
    data_format = attribute(one_of("NCDHW"), "NCDHW")

    def _prepare(self) -> None:
        super()._prepare()
        only_when_padding(self, "output_padding")
        ends = []
        for a, extra in enumerate(self.output_padding):
            if extra >= max(self.stride[a], self.dilation[a]):
                wanted = "less than the stride or the dilation"
                raise wrong_value("output_padding", self.output_padding, wanted)
            over = self._spans[a] - self.stride[a]
            if self.pad_mode == "pad":
                ends.append((self.pad[2 * a], self.pad[2 * a + 1] - extra))
            elif self.pad_mode == "same" and over > 0:
                ends.append((over // 2, over - over // 2))
            else:
                ends.append((0, min(over, 0)))
        self._before, self._after = zip(*ends, strict=True)

    def _compute(self, dout: Any, weight: Any) -> Any:
        dout, weight = self._operands(dout, weight)
        sides = len(weight), weight.shape[1] * self.group
        if sides != (self.in_channel, self.out_channel):
            raise ValueError(f"in_channel and out_channel must be those of weight, {sides}")
        return aclops.asymmetric_convolution(
            dout, weight, self.stride, self._before, self._after, self.dilation, True, self.group
        )
