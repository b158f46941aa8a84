"""MaxPool*, AvgPool*, AdaptiveAvgPool2D, ResizeBilinear and ResizeNearestNeighbor."""

from __future__ import annotations

from typing import Any

import aclops
from aclops.core.view import Shape
from aclops.mindspore.framework.attributes import (
    boolean,
    natural,
    one_of,
    optional,
    positive,
    several,
    tensor,
    wrong_value,
)
from aclops.mindspore.framework.primitive import Builtin, attribute
from aclops.mindspore.nn.windows import only_when_padding, pairs, spatial
from aclops.ops.conventions import TO_NCHW, TO_NHWC, same_padding

SECTION = "Neural network"
_PAD_MODE = one_of("valid", "same", "pad")
_NONE = (0,), (0,)


class _Pool2D(Builtin):
    kernel_size = attribute(spatial(2), 1)
    strides = attribute(spatial(2), 1)
    pad_mode = attribute(one_of("valid", "same"), "valid")
    data_format = attribute(one_of("NCHW", "NHWC"), "NCHW")

    def _pooled(self, pool: Any, x: Any) -> Any:
        x, is_last = tensor(x, "x", (), 4), self.data_format == "NHWC"
        x, kernel, strides = x.transpose(TO_NCHW) if is_last else x, self.kernel_size, self.strides
        before, after = same_padding(x.shape, kernel, strides) if self.pad_mode == "same" else _NONE
        # The last flag asks a mean not to count the padding, and a maximum for no indices.
        out = pool(x, kernel, strides, before, after, False, False)
        return out.transpose(TO_NHWC) if is_last else out


class AvgPool(_Pool2D):
    """The mean of each window, in which padding does not count."""

    def _compute(self, x: Any) -> Any:
        return self._pooled(aclops.asymmetric_avg_pool, x)


class MaxPool(_Pool2D):
    """The maximum of each window. It takes floats only."""

    def _compute(self, x: Any) -> Any:
        return self._pooled(aclops.asymmetric_max_pool, x)


class MaxPoolWithArgmax(_Pool2D):
    """`MaxPool`, and each maximum's int32 index in its flattened sample. "same" also pads in
    front, as MindSpore documents and its CPU kernel does not."""

    def _prepare(self) -> None:
        # With the channels as a third pooled axis, an index runs over the whole sample.
        self._window = [
            (*sizes, 1) if self.data_format == "NHWC" else (1, *sizes)
            for sizes in (self.kernel_size, self.strides)
        ]

    def _compute(self, x: Any) -> Any:
        x, (kernel, strides) = tensor(x, "x", (), 4), self._window
        before, after = same_padding(x.shape, kernel, strides) if self.pad_mode == "same" else _NONE
        return tuple(aclops.asymmetric_max_pool(x, kernel, strides, before, after, False, True))


class _Pool3D(Builtin):
    kernel_size = attribute(spatial(3), 1)
    strides = attribute(spatial(3), 1)
    pad_mode: str

    def _padding(self, x: Any, pad: Shape) -> tuple[Shape, Shape]:
        shape = tensor(x, "x", (), 5).shape
        if self.pad_mode == "same":
            return same_padding(shape, self.kernel_size, self.strides)
        return pad[::2], pad[1::2]


class AvgPool3D(_Pool3D):
    """The mean of each window over three axes. Padding counts, also with "same", unless
    `count_include_pad` is off. A `divisor_override` of 0 is none."""

    pad_mode = attribute(_PAD_MODE, "valid")
    pad = attribute(pairs(3), 0)
    ceil_mode = attribute(boolean, False)
    count_include_pad = attribute(boolean, True)
    divisor_override = attribute(natural, 0)
    data_format = attribute(one_of("NCDHW"), "NCDHW")

    def _prepare(self) -> None:
        only_when_padding(self, "pad")

    def _compute(self, x: Any) -> Any:
        before, after = self._padding(x, self.pad)
        return aclops.asymmetric_avg_pool(
            x, self.kernel_size, self.strides, before, after, self.ceil_mode,
            self.count_include_pad, self.divisor_override,
        )  # fmt: skip


class MaxPool3D(_Pool3D):
    """The maximum of each window over three axes. `pad_list` must be less than the kernel."""

    pad_mode = attribute(_PAD_MODE, "VALID")
    pad_list = attribute(pairs(3), 0)
    ceil_mode = attribute(optional(boolean), None)
    data_format = attribute(one_of("NCDHW"), "NCDHW")

    def _prepare(self) -> None:
        only_when_padding(self, "pad_list")
        if self.ceil_mode is not None and self.pad_mode != "pad":
            raise wrong_value("ceil_mode", self.ceil_mode, "None unless pad_mode is 'pad'")

    def _compute(self, x: Any) -> Any:
        before, after = self._padding(x, self.pad_list)
        return aclops.asymmetric_max_pool(
            x, self.kernel_size, self.strides, before, after, bool(self.ceil_mode)
        )


class AdaptiveAvgPool2D(Builtin):
    """The means of `output_size` windows that cover the last two axes. None keeps a length."""

    output_size = attribute(several(optional(positive), 2, bare=2))

    def _compute(self, input_x: Any) -> Any:
        return aclops.adaptive_avg_pool2d(input_x, self.output_size)


class ResizeNearestNeighbor(Builtin):
    """Output i of (N, C, H, W) is input `floor(i * in / out)`, or with `align_corners` the one
    closest to `i * (in - 1) / (out - 1)`."""

    size = attribute(several(positive, 2))
    align_corners = attribute(boolean, False)

    def _compute(self, input_x: Any) -> Any:
        return aclops.resize_image(input_x, self.size, "nearest", self.align_corners)


class ResizeBilinear(Builtin):
    """Resizes (N, C, H, W) linearly, with the positions of `aclops.resize_image`. The result
    keeps the dtype, where MindSpore on Ascend gives float32."""

    size = attribute(several(positive, 2))
    align_corners = attribute(boolean, False)
    half_pixel_centers = attribute(boolean, False)

    def _prepare(self) -> None:
        if self.align_corners and self.half_pixel_centers:
            raise wrong_value("half_pixel_centers", True, "False with align_corners")

    def _compute(self, x: Any) -> Any:
        settings = self.align_corners, self.half_pixel_centers
        return aclops.resize_image(x, self.size, "bilinear", *settings)
