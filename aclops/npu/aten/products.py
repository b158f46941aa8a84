"""Matrix products and convolutions."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from aclops.core.status import invalid
from aclops.npu.adapters import check_one_dtype, masked_results
from aclops.npu.binding import binds, overload, writers
from aclops.npu.conventions import as_images
from aclops.npu.functions import F


@binds("mm")
def _mm(self: Any, mat2: Any) -> Any:
    check_one_dtype(self, mat2)
    return F.mm(self, mat2)


@binds("_int_mm")
def _int_mm(self: Any, mat2: Any) -> Any:
    return F.int_mm(self, mat2)


@binds("bmm")
def _bmm(self: Any, mat2: Any) -> Any:
    check_one_dtype(self, mat2)
    if self.shape[:1] != mat2.shape[:1]:
        raise invalid(f"self {tuple(self.shape)} and mat2 {tuple(mat2.shape)} differ in batch")
    return F.bmm(self, mat2)


def _product_writer(name: str, rank: int) -> Any:
    def write(out: Any, self: Any, mat2: Any) -> Any:
        shape, left, right = out.shape, self.shape, mat2.shape
        fits = len(shape) == len(left) == len(right) == rank and shape[:-1] == left[:-1]
        fits = fits and shape[-1] == right[-1] and shape[:-2] == right[:-2]
        if not (fits and out.dtype is self.dtype is mat2.dtype):
            return None
        getattr(F, name)(self, mat2, out=out)
        return out

    return write


writers[overload("mm")] = partial(_product_writer, "mm", 2)
writers[overload("bmm")] = partial(_product_writer, "bmm", 3)


@binds("mv")
def _mv(self: Any, vec: Any) -> Any:
    check_one_dtype(self, vec)
    return F.mv(self, vec)


@binds("dot", "vdot")  # they differ only for complex numbers, which the operator declines
def _dot(self: Any, other: Any) -> Any:
    check_one_dtype(self, other)
    return F.dot(self, other)


def _bind_sum_of_product(name: str) -> None:
    @binds(name)
    def added(self: Any, left: Any, right: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
        check_one_dtype(self, left, right)
        return getattr(F, name)(self, left, right, beta=beta, alpha=alpha)

    @binds(f"{name}_")
    def in_place(self: Any, left: Any, right: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
        check_one_dtype(self, left, right)
        getattr(F, name)(self, left, right, beta=beta, alpha=alpha, out=self)
        return self


for _name in ("addmm", "addmv", "baddbmm", "addbmm"):
    _bind_sum_of_product(_name)


def _bind_with_dtype(name: str) -> None:
    """As on CUDA, 16-bit factors may give their float32 sums. The CPU has no such kernel."""

    @binds(f"{name}.dtype")
    def product(*arguments: Any, **factors: Any) -> Any:
        *addend, left, right, dtype = arguments
        check_one_dtype(left, right)
        if dtype is not left.dtype and (dtype is not torch.float32 or left.itemsize != 2):
            raise RuntimeError(f"out_dtype is {dtype}: use {left.dtype}, or float32 for 16 bits")
        out = left.new_empty((*left.shape[:-1], *right.shape[-1:]), dtype=dtype)
        getattr(F, name)(*addend, left, right, **factors, out=out)
        return out


for _name in ("mm", "bmm", "addmm", "baddbmm"):
    _bind_with_dtype(_name)


@binds("_addmm_activation")
def _addmm_activation(
    self: Any, mat1: Any, mat2: Any, *, use_gelu: bool = False, **factors: Any
) -> Any:
    check_one_dtype(self, mat1, mat2)
    return (F.gelu if use_gelu else F.relu)(F.addmm(self, mat1, mat2, **factors))


@binds("convolution")
def _convolution(input: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    check_one_dtype(input, weight, bias)
    if not input.numel() and all(input.shape[:2]):
        raise invalid(f"input has shape {tuple(input.shape)}, but only N and C may be 0")
    result = as_images(F.convolution(input, weight, bias, *settings), input, weight)
    return result if input.shape[1] else result.new_empty((len(result), 0, *result.shape[2:]))


@binds("_nnpack_spatial_convolution")
def _nnpack_convolution(
    input: Any, weight: Any, bias: Any, padding: Any, stride: Any = (1, 1)
) -> Any:
    return _convolution(input, weight, bias, stride, padding, (1, 1), False, (0, 0), 1)


def _check_kernel_size(weight: Any, kernel_size: Any) -> None:
    if tuple(kernel_size) != weight.shape[2:]:
        raise RuntimeError(f"kernel_size is {kernel_size}, but weight has shape {weight.shape}")


@binds("_slow_conv2d_forward", "slow_conv3d_forward", "slow_conv_dilated2d", "slow_conv_dilated3d")
def _slow(
    input: Any, weight: Any, kernel_size: Any, bias: Any = None, stride: Any = (1,),
    padding: Any = (0,), dilation: Any = (1,),
) -> Any:  # fmt: skip
    _check_kernel_size(weight, kernel_size)
    if input.ndim < weight.ndim:
        return _slow(input[None], weight, kernel_size, bias, stride, padding, dilation)[0]
    groups = max(1, input.shape[1] // max(1, weight.shape[1])) if weight.ndim == 5 else 1
    return _convolution(input, weight, bias, stride, padding, dilation, False, (0,), groups)


@binds("_conv_depthwise2d")
def _depthwise(input: Any, weight: Any, kernel_size: Any, *settings: Any) -> Any:
    _check_kernel_size(weight, kernel_size)
    return _convolution(input, weight, *settings, False, (0,), input.shape[1])


@binds("slow_conv_transpose2d", "slow_conv_transpose3d")
def _slow_transposed(
    input: Any, weight: Any, kernel_size: Any, bias: Any = None, stride: Any = (1,),
    padding: Any = (0,), output_padding: Any = (0,), dilation: Any = (1,),
) -> Any:  # fmt: skip
    _check_kernel_size(weight, kernel_size)
    if input.ndim < weight.ndim:
        settings = kernel_size, bias, stride, padding, output_padding, dilation
        return _slow_transposed(input[None], weight, *settings)[0]
    return _convolution(input, weight, bias, stride, padding, dilation, True, output_padding, 1)


@binds("convolution_backward")
def _convolution_backward(grad: Any, input: Any, weight: Any, _: Any, *rest: Any) -> Any:
    *settings, output_mask = rest
    if not input.shape[1]:  # PyTorch's result had no channels
        outputs = weight.shape[1] * settings[-1] if settings[3] else len(weight)
        grad = grad.new_zeros((len(grad), outputs, *grad.shape[2:]))
    arguments = grad, input, weight, grad.shape[1:2], *settings
    return masked_results(F.convolution_backward, output_mask, *arguments)


@binds("_slow_conv2d_backward.output_mask")
def _slow_backward(
    grad: Any, input: Any, weight: Any, kernel_size: Any, stride: Any, padding: Any, mask: Any
) -> Any:
    _check_kernel_size(weight, kernel_size)
    settings = stride, padding, (1,), False, (0,), 1, mask
    return _convolution_backward(grad, input, weight, None, *settings)
