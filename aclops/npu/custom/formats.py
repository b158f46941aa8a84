"""An NPU's storage formats.

Tensors here are always strided. A cast keeps the values, which are all that operators show.
Where internal formats are allowed it also labels the storage, since programs assert on the format.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Any

import torch

from aclops.npu.custom.define import composite, require
from aclops.npu.module.absent import without_effect
from aclops.npu.module.settings import config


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
    base = {4: Format.NCHW, 5: Format.NCDHW}.get(self.ndim, Format.ND)
    return getattr(self.untyped_storage(), "_npu_format", None) or base


@composite("npu_format_cast_.acl_format(Tensor(a!) self, int acl_format) -> Tensor(a!)")
def _cast_in_place(self: Any, acl_format: int) -> Any:
    require(acl_format in list(Format), f"acl_format is {acl_format}, which is not a format")
    is_internal = acl_format not in (Format.UNDEFINED, Format.NCHW, Format.ND, Format.NCDHW)
    if is_internal and not config.allow_internal_format:
        without_effect("a cast to an internal format", "allow_internal_format is False")
    is_labelled = is_internal and config.allow_internal_format
    self.untyped_storage()._npu_format = Format(acl_format) if is_labelled else None
    return self


@composite(
    """npu_format_cast(Tensor self, int acl_format, int? customize_dtype=None,
    int? input_dtype=None) -> Tensor"""
)
def _cast(self: Any, acl_format: int) -> Any:
    return self if acl_format == _format(self) else _cast_in_place(self.clone(), acl_format)


@composite("npu_format_cast.Tensor(Tensor self, Tensor dst) -> Tensor")
def _cast_like(self: Any, dst: Any) -> Any:
    return _cast(self, _format(dst))


@composite(
    """empty_with_format(int[] size, *, ScalarType? dtype=None, Layout? layout=None,
    Device? device=None, bool? pin_memory=None, int acl_format=2) -> Tensor"""
)
def _empty(size: Any, dtype: Any, device: Any, acl_format: int) -> Any:
    return _cast_in_place(torch.empty(size, dtype=dtype, device=device or "npu"), acl_format)
