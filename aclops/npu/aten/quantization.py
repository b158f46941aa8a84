"""Fake quantisation, for training."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.binding import binds
from aclops.npu.declared import bind_as
from aclops.npu.functions import F

bind_as("fake_quant_per_channel_affine_cachemask", "fake_quantize_per_channel_affine_cachemask")


@binds("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def _with_tensors(self: Any, scale: Any, zero_point: Any, enabled: Any, *limits: int) -> Any:
    return F.fake_quant_per_tensor_affine_cachemask(
        self, scale, zero_point, float(enabled), *limits
    )


@binds("fake_quantize_per_tensor_affine_cachemask")
def _with_numbers(self: Any, scale: float, zero_point: int, *limits: int) -> Any:
    scales = self.new_full((), scale, dtype=torch.float32)
    return _with_tensors(self, scales, self.new_full((), zero_point, dtype=torch.int32), 1, *limits)
