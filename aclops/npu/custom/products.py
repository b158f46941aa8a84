"""Matrix products and convolutions."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import composite, out_form

_FILTER = "Tensor input, Tensor weight, Tensor? bias"
_WINDOW = "int[] stride, int[] padding, int[] dilation, int groups"
_TRANSPOSED = "int[] padding, int[] output_padding, int[] stride, int[] dilation, int groups"


@composite("npu_linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor")
def _linear(input: Any, weight: Any, bias: Any) -> Any:
    return torch.nn.functional.linear(input, weight, bias)


@composite("npu_linear_backward(Tensor grad, Tensor input, Tensor weight) -> (Tensor, Tensor)")
def _linear_backward(grad: Any, input: Any, weight: Any) -> Any:
    return grad.mm(weight), grad.t().mm(input)


@composite("npu_bmmV2(Tensor self, Tensor mat2, int[] output_sizes) -> Tensor")
def _bmm(self: Any, mat2: Any, output_sizes: Any) -> Any:
    return (self @ mat2).reshape(output_sizes) if output_sizes else self @ mat2


@composite(f"npu_conv2d({_FILTER}, {_WINDOW}) -> Tensor")
@composite(f"npu_conv3d({_FILTER}, {_WINDOW}) -> Tensor")
@composite(f"npu_convolution({_FILTER}, {_WINDOW}) -> Tensor")
def _convolution(
    input: Any, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Any:
    sides = padding[: input.ndim - 2]  # an NPU reads no more
    return torch.convolution(input, weight, bias, stride, sides, dilation, False, [0], groups)


@composite(f"npu_conv_transpose2d({_FILTER}, {_TRANSPOSED}) -> Tensor")
@composite(f"npu_convolution_transpose({_FILTER}, {_TRANSPOSED}) -> Tensor")
def _transposed_convolution(
    input: Any, weight: Any, bias: Any, padding: Any, output_padding: Any, stride: Any,
    dilation: Any, groups: int,
) -> Any:  # fmt: skip
    window = stride, padding, dilation, True, output_padding, groups
    return torch.convolution(input, weight, bias, *window)


@composite(
    f"""npu_conv2d_backward(Tensor input, Tensor grad_output, Tensor weight, {_WINDOW},
    bool[3] output_mask) -> (Tensor, Tensor, Tensor)"""
)
def _convolution_backward(
    input: Any, grad_output: Any, weight: Any, stride: Any, padding: Any, dilation: Any,
    groups: int, output_mask: Any,
) -> Any:  # fmt: skip
    window = stride, padding[:2], dilation, False, [0, 0], groups
    return torch.ops.aten.convolution_backward(
        grad_output, input, weight, weight.shape[:1], *window, output_mask
    )


out_form("npu_conv2d")
out_form("npu_conv3d")
