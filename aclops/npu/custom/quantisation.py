"""Calibration of scales, and the packing of signs."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import composite, require


@composite(
    """npu_ifmr(Tensor data, Tensor data_min, Tensor data_max, Tensor cumsum, float min_percentile,
    float max_percentile, float search_start, float search_end, float search_step,
    bool with_offset) -> (Tensor, Tensor)"""
)
def _calibrate(
    *, data: Any, data_min: Any, data_max: Any, cumsum: Any, min_percentile: float,
    max_percentile: float, search_start: float, search_end: float, search_step: float,
    with_offset: bool,
) -> Any:  # fmt: skip
    """The scale and offset for int8 that lose least, among multiples of a percentile's."""
    data, shares = data.float(), cumsum / data.numel()
    low, high = (
        torch.lerp(data_min.float(), data_max.float(), (shares < share).sum() / len(cumsum))
        for share in (1 - min_percentile, max_percentile)
    )
    factors = torch.arange(search_start, search_end, search_step, device=data.device).float()
    low, high = (low.clamp(max=0), high.clamp(min=0)) if with_offset else (low.abs(), high.abs())
    scales = (high * factors - low) / 255 if with_offset else high.maximum(low) * factors / 127
    scales = scales.masked_fill(scales < torch.finfo(torch.float32).eps, 1)
    offsets = -128 - (low / scales).round() if with_offset else torch.zeros_like(scales)
    losses = [
        ((((data / scale).round() + offset).clamp(-128, 127) - offset) * scale).dist(data)
        for scale, offset in zip(scales, offsets, strict=True)
    ]
    best = torch.stack(losses).argmin(0, True)
    return scales[best], offsets[best]


def packed_bits(flags: Any) -> Any:
    """Eight to a byte, from its lowest bit. Zeros complete the last."""
    rows = torch.constant_pad_nd(flags.byte(), (0, -len(flags) % 8)).view(-1, 8)
    return (rows << torch.arange(8, device=flags.device)).sum(1).byte()


def unpacked_bits(packed: Any) -> Any:
    return (packed[:, None] >> torch.arange(8, device=packed.device) & 1).flatten()


@composite("npu_sign_bits_pack(Tensor self, int size) -> Tensor")
def _pack_signs(self: Any, size: int) -> Any:
    require(self.ndim == 1, f"the input has rank {self.ndim}, but must have rank 1")
    return packed_bits(self >= 0).view(size, -1)


@composite("npu_sign_bits_unpack(Tensor input, int size, ScalarType dtype) -> Tensor")
def _unpack_signs(input: Any, size: int, dtype: Any) -> Any:
    require(input.ndim == 1 and input.dtype is torch.uint8, "input must be a vector of uint8")
    return (unpacked_bits(input) * 2 - 1).to(dtype).view(size, -1)
