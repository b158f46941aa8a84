"""An NPU's storage formats.

Tensors here are always strided, as they are there when internal formats are not allowed. So a cast
keeps the values, which is all that PyTorch's operators show, and the format stays the base one.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Any

import torch

from aclops.npu.custom.define import composite, require
from aclops.npu.module.absent import without_effect


class Format(IntEnum):
    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47


@composite("get_npu_format(Tensor self) -> int")
def _format(self: Any) -> Format:
    return {4: Format.NCHW, 5: Format.NCDHW}.get(self.ndim, Format.ND)


@composite("npu_format_cast_.acl_format(Tensor(a!) self, int acl_format) -> Tensor(a!)")
def _cast_in_place(self: Any, acl_format: int) -> Any:
    require(acl_format in list(Format), f"acl_format is {acl_format}, which is not a format")
    if acl_format not in (Format.UNDEFINED, Format.NCHW, Format.ND, Format.NCDHW):
        without_effect("a cast to an internal format", "tensors stay strided, with their values")
    return self


@composite(
    """npu_format_cast(Tensor self, int acl_format, int? customize_dtype=None,
    int? input_dtype=None) -> Tensor"""
)
def _cast(self: Any, acl_format: int) -> Any:
    return self if acl_format == _format(self) else _cast_in_place(self, acl_format).clone()


@composite("npu_format_cast.Tensor(Tensor self, Tensor dst) -> Tensor")
def _cast_like(self: Any, dst: Any) -> Any:
    return _cast(self, _format(dst))


@composite(
    """empty_with_format(int[] size, *, ScalarType? dtype=None, Layout? layout=None,
    Device? device=None, bool? pin_memory=None, int acl_format=2) -> Tensor"""
)
def _empty(size: Any, dtype: Any, device: Any, acl_format: int) -> Any:
    return _cast_in_place(torch.empty(size, dtype=dtype, device=device or "npu"), acl_format)
