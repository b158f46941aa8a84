"""The convolution and pooling layers."""

from __future__ import annotations

from typing import Any

from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.initializer import initializer
from aclops.mindspore.api.nn.activations import Applying
from aclops.mindspore.api.nn.cell import Cell
from aclops.mindspore.api.parameter import Parameter
from aclops.mindspore.api.primitives import fresh, operator
from aclops.mindspore.api.tensor import Tensor
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d", "AvgPool1d", "AvgPool2d", "Conv1d", "Conv1dTranspose", "Conv2d",
    "Conv2dTranspose", "Conv3d", "Conv3dTranspose", "MaxPool1d", "MaxPool2d",
]  # fmt: skip


class _Convolution(Cell):
    """As in MindSpore, the default is "same" padding and no bias."""

    _title, _is_transposed, _is_line = "Conv2D", False, False

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1,
        pad_mode: str = "same", padding: Any = 0, dilation: Any = 1, group: int = 1,
        has_bias: bool = False, weight_init: Any = "normal", bias_init: Any = "zeros",
        data_format: str | None = None, **more: Any,
    ) -> None:  # fmt: skip
        super().__init__()
        with naming(self.cls_name):
            self.in_channels = check.positive(in_channels, "in_channels")
            self.out_channels = check.positive(out_channels, "out_channels")
            self.has_bias = check.boolean(has_bias, "has_bias")
            if in_channels % check.positive(group, "group") or out_channels % group:
                raise check.wrong_value("group", group, "a divisor of both numbers of channels")
            if self._is_line:
                kernel_size, stride, dilation = ((1, n) for n in (kernel_size, stride, dilation))
                padding = (0, 0, *check.several(check.natural, 2, bare=2)(padding, "padding"))
        more |= {"data_format": data_format} if data_format else {}
        self.conv = conv = fresh(
            self._title, out_channel=out_channels, kernel_size=kernel_size, pad_mode=pad_mode,
            pad=padding, stride=stride, dilation=dilation, group=group, **more,
        )  # fmt: skip
        self.kernel_size, self.stride, self.dilation = conv.kernel_size, conv.stride, conv.dilation
        self.pad_mode, self.padding, self.group = conv.pad_mode, padding, group
        self.format = conv.data_format
        first, second = (out_channels, in_channels)[:: -1 if self._is_transposed else 1]
        shape = [first, *self.kernel_size]
        shape.insert(3 if self.format == "NHWC" else 1, second // group)
        if self._is_line and isinstance(weight_init, Tensor) and weight_init.ndim == 3:
            weight_init = weight_init.expand_dims(2)
        self.weight = Parameter(initializer(weight_init, shape))
        self.bias = Parameter(initializer(bias_init, [out_channels])) if has_bias else None
        self.bias_add = fresh("BiasAdd", self.format)

    def _convolved(self, x: Any) -> Any:
        return self.conv(x, self.weight)

    def construct(self, x: Any) -> Any:
        if self._is_line and x.ndim != 3:
            raise ValueError(f"For {self.cls_name!r}: x has shape {x.shape}, but must have rank 3")
        x = F.squeeze(self._convolved(x.expand_dims(2)), 2) if self._is_line else self._convolved(x)
        return x if self.bias is None else self.bias_add(x, self.bias)

    def extend_repr(self) -> str:
        names = "kernel_size", "stride", "pad_mode", "padding", "dilation", "group", "has_bias"
        text = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"input_channels={self.in_channels}, output_channels={self.out_channels}, {text}"


class Conv2d(_Convolution):
    pass


class Conv1d(_Convolution):
    """As in MindSpore 1.10, its weight has an axis of length 1 before the kernel's."""

    _is_line = True


class Conv3d(_Convolution):
    _title = "Conv3D"


class Conv2dTranspose(_Convolution):
    _title, _is_transposed = "Conv2DTranspose", True

    def _convolved(self, x: Any) -> Any:
        sizes, pad = [], self.conv.pad
        for k, length in enumerate(x.shape[1:3] if self.format == "NHWC" else x.shape[2:4]):
            over = (self.kernel_size[k] - 1) * self.dilation[k] + 1 - self.stride[k]
            extra = {"same": 0, "valid": max(over, 0), "pad": over - pad[2 * k] - pad[2 * k + 1]}
            sizes.append(length * self.stride[k] + extra[self.pad_mode])
        sizes.insert(2 if self.format == "NHWC" else 0, self.out_channels)
        return self.conv(x, self.weight, (x.shape[0], *sizes))


class Conv1dTranspose(Conv2dTranspose):
    _is_line = True


class Conv3dTranspose(_Convolution):
    _title, _is_transposed = "Conv3DTranspose", True

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1,
        pad_mode: str = "same", padding: Any = 0, dilation: Any = 1, group: int = 1,
        output_padding: Any = 0, *rest: Any, **named: Any,
    ) -> None:  # fmt: skip
        super().__init__(
            in_channels, out_channels, kernel_size, stride, pad_mode, padding, dilation, group,
            *rest, in_channel=in_channels, output_padding=output_padding, **named,
        )  # fmt: skip


class _Pool(Applying):
    def __init__(
        self, kernel_size: Any = 1, stride: Any = 1, pad_mode: str = "valid",
        data_format: str = "NCHW",
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, data_format)
        self.kernel_size, self.stride, self.pad_mode = kernel_size, stride, pad_mode.upper()

    def extend_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, pad_mode={self.pad_mode}"


class MaxPool2d(_Pool):
    _title = "MaxPool"


class AvgPool2d(_Pool):
    _title = "AvgPool"


class _LinePool(_Pool):
    def __init__(self, kernel_size: int = 1, stride: int = 1, pad_mode: str = "valid") -> None:
        super().__init__((1, kernel_size), (1, stride), pad_mode)

    def construct(self, x: Any) -> Any:
        return F.squeeze(self.op(x.expand_dims(2)), 2)


class MaxPool1d(_LinePool):
    _title = "MaxPool"


class AvgPool1d(_LinePool):
    _title = "AvgPool"


class AdaptiveAvgPool2d(Applying):
    _title = "AdaptiveAvgPool2D"


class _Adaptive(Cell):
    _operator: str
    _settings: tuple[Any, ...] = ()

    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size

    def construct(self, x: Any) -> Any:
        return operator(self._operator, x, self.output_size, *self._settings)


class AdaptiveAvgPool1d(_Adaptive):
    _operator = "adaptive_avg_pool1d"


class AdaptiveAvgPool3d(_Adaptive):
    _operator = "adaptive_avg_pool3d"


class AdaptiveMaxPool1d(_Adaptive):
    _operator = "adaptive_max_pool1d"


class AdaptiveMaxPool2d(_Adaptive):
    _operator = "adaptive_max_pool2d"

    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self._settings = (return_indices,)
