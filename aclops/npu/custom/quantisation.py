"""Quantisation to integers, and products with quantised weights."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import choice, composite, dtype_of, kernel, require
from aclops.npu.functions import F

_INTEGERS = {
    torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32,
    torch.int8: torch.int8, torch.uint8: torch.uint8, torch.int32: torch.int32,
}  # fmt: skip


@kernel(
    """npu_quantize(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1,
    bool div_mode=True) -> Tensor""",
    lambda self, dtype: self.new_empty(self.shape, dtype=_INTEGERS[dtype_of(dtype)]),
)
def _quantize(
    self: Any, scales: Any, zero_points: Any, dtype: int, axis: int, div_mode: bool
) -> Any:
    integer = choice("dtype", dtype_of(dtype), _INTEGERS)
    if div_mode:
        return F.quantize(self, scales, zero_points, integer, axis)
    require(integer is torch.int8, f"dtype is {integer}, but without div_mode must be int8")
    # Here the scales multiply, and lie along the last axis unless `axis` counts from the end.
    shape = (-1, *[1] * (-1 - min(axis, -1)))
    scaled = self.float() * scales.reshape(shape)
    scaled = scaled if zero_points is None else scaled + zero_points.reshape(shape)
    return scaled.round().clamp(-128, 127).to(integer)


@composite(
    """npu_anti_quant(Tensor x, Tensor scale, *, Tensor? offset=None, int? dst_dtype=None,
    int? src_dtype=None) -> Tensor"""
)
def _anti_quant(x: Any, scale: Any, offset: Any, dst_dtype: Any, src_dtype: Any) -> Any:
    source = x.dtype if src_dtype is None else dtype_of(src_dtype)
    require(x.dtype == source == torch.int8, f"x holds {source}, but only int8 is supported")
    shifted = x.float() if offset is None else x.float() + offset
    return (shifted * scale).to(torch.float16 if dst_dtype is None else dtype_of(dst_dtype))


@composite(
    """npu_dynamic_quant(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None,
    int? dst_type=None, str quant_mode="pertoken", float dst_type_max=0.0) -> (Tensor, Tensor)"""
)
def _dynamic_quant(input: Any, smooth_scales: Any, dst_type: Any) -> Any:
    """Rows as int8, and the scale of each, which takes its greatest size to 127."""
    target = torch.int8 if dst_type is None else dtype_of(dst_type)
    require(target is torch.int8, f"dst_type is {target}, but only int8 is supported")
    rows = input.float() if smooth_scales is None else input.float() * smooth_scales
    scale = rows.abs().amax(-1) / 127
    return (rows / scale.masked_fill(scale == 0, 1).unsqueeze(-1)).round().to(target), scale


@composite(
    """_npu_quant_rms_norm(Tensor input, Tensor gamma, Tensor beta, Tensor scale, Tensor offset,
    Tensor(a!) output, float eps=1e-5) -> ()"""
)
def _quantised_rms_norm(
    input: Any, gamma: Any, beta: Any, scale: Any, offset: Any, output: Any, eps: float
) -> None:
    require(output.dtype is torch.int8, f"output has dtype {output.dtype}, but must have int8")
    normal = torch.rms_norm(input.float(), input.shape[-1:], gamma.float().flatten(), eps) + beta
    output.copy_((normal / scale + offset).round().clamp(-128, 127))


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


def _fake_product(x: Any, weight: Any) -> Any:
    is_packed_by_row = weight.dtype is torch.int32 and weight.shape[0] == x.shape[-1]
    return x.new_empty((*x.shape[:-1], weight.shape[1] * (8 if is_packed_by_row else 1)))


@kernel(
    """npu_weight_quant_batchmatmul(Tensor x, Tensor weight, Tensor antiquant_scale,
    Tensor? antiquant_offset=None, Tensor? quant_scale=None, Tensor? quant_offset=None,
    Tensor? bias=None, int antiquant_group_size=0, int inner_precise=0, int? weight_dtype=None)
    -> Tensor""",
    _fake_product,
)
def _weight_quant_matmul(
    x: Any, weight: Any, antiquant_scale: Any, antiquant_offset: Any, bias: Any,
    antiquant_group_size: int, inner_precise: int,
) -> Any:  # fmt: skip
    """`inner_precise` allows less accuracy. Each value gives the full one."""
    return F.weight_quant_batch_matmul_v2(
        x, weight, antiquant_scale, antiquant_offset, None, None, bias, antiquant_group_size
    )
