"""Quantisation and dequantisation, alone and after an activation."""

from __future__ import annotations

from typing import Any

import torch

from aclops.core.dtypes import INT4, INT8, INT32
from aclops.npu.custom.define import choice, require
from aclops.npu.custom.inferred import code_of, inferred, typed, viewed_as

_MODES = {0: "static", 1: "dynamic"}
_ROUNDINGS = dict(enumerate(("rint", "round", "floor", "ceil", "trunc")))
_DYNAMIC = """(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None,
    int? dst_type=None, str quant_mode="pertoken", float dst_type_max=0.0)"""


def _define_dynamic(name: str, results: int) -> None:
    @inferred(f"{name}{_DYNAMIC} -> ({', '.join(['Tensor'] * results)})", differentiable=())
    def quantise(
        f: Any, input: Any, smooth_scales: Any, group_index: Any, dst_type: Any, quant_mode: str
    ) -> Any:
        code = code_of(dst_type)
        y, *rest = f.dynamic_quant(
            input, smooth_scales, group_index, code, results == 2, quant_mode
        )
        return typed(y, code), *rest


_define_dynamic("npu_dynamic_quant", 2)
_define_dynamic("npu_dynamic_quant_asymmetric", 3)


@inferred(
    """npu_quantize(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1,
    bool div_mode=True) -> Tensor""",
    differentiable=(),
)
def _quantize(
    f: Any, self: Any, scales: Any, zero_points: Any, dtype: int, axis: int, div_mode: bool
) -> Any:
    code = code_of(dtype)
    if div_mode:
        require(dtype not in (16, 285), "dtype has 4 bits, so div_mode must be False")
        return f.quantize(self.contiguous(), scales, zero_points, code, axis)
    # Here the scales lie along the last axis, unless `axis` counts from the end.
    return typed(f.ascend_quant(self, scales, zero_points, dst_type=code, axis=min(axis, -1)), code)


@inferred(
    """npu_anti_quant(Tensor x, Tensor scale, *, Tensor? offset=None, int? dst_dtype=None,
    int? src_dtype=None) -> Tensor"""
)
def _anti_quant(f: Any, x: Any, scale: Any, offset: Any, dst_dtype: Any, src_dtype: Any) -> Any:
    matches = code_of(src_dtype, x.dtype) == code_of(x.dtype)
    require(matches, f"src_dtype is {src_dtype}, which a tensor of {x.dtype} cannot hold")
    return f.ascend_anti_quant(x, scale, offset, code_of(dst_dtype, torch.float16))


@inferred(
    """npu_group_quant(Tensor x, Tensor scale, Tensor group_index, *, Tensor? offset=None,
    ScalarType? dst_dtype=None) -> Tensor""",
    differentiable=(),
)
def _group_quant(f: Any, x: Any, scale: Any, group_index: Any, offset: Any, dst_dtype: Any) -> Any:
    return typed(f.group_quant(x, scale, group_index, offset, code := code_of(dst_dtype)), code)


@inferred(
    """npu_dequant_bias(Tensor x, Tensor weight_scale, Tensor? activation_scale, Tensor? bias, *,
    ScalarType? output_dtype=None) -> Tensor"""
)
def _dequant_bias(
    f: Any, x: Any, weight_scale: Any, activation_scale: Any, bias: Any, output_dtype: Any
) -> Any:
    dtype = code_of(output_dtype, torch.float16)
    return f.dequant_bias(x, weight_scale, activation_scale, bias, dtype)


@inferred(
    "npu_trans_quant_param(Tensor scale, Tensor? offset=None, int? round_mode=0) -> Tensor",
    differentiable=(),
)
def _trans_quant_param(f: Any, scale: Any) -> Any:
    return f.trans_quant_param(scale)


@inferred(
    "npu_convert_weight_to_int4pack(Tensor weight, int inner_k_tiles=0) -> Tensor",
    differentiable=(),
)
def _pack_int4(f: Any, weight: Any) -> Any:
    require(weight.dtype is torch.int32, f"weight has dtype {weight.dtype}, but must have int32")
    values = weight.float()
    return f.ascend_quant(values, values.new_ones(()), dst_type=INT32.code)


@inferred(
    """npu_dequant_swiglu_quant(Tensor x, *, Tensor? weight_scale=None,
    Tensor? activation_scale=None, Tensor? bias=None, Tensor? quant_scale=None,
    Tensor? quant_offset=None, Tensor? group_index=None, bool activate_left=False, int quant_mode=0,
    int? dst_type=None, int? round_mode=None, int? activate_dim=None, int swiglu_mode=0,
    float clamp_limit=7.0, float glu_alpha=1.702, float glu_bias=1.0) -> (Tensor, Tensor)""",
    differentiable=(),
)
def _dequant_swiglu_quant(
    f: Any, *, x: Any, weight_scale: Any, activation_scale: Any, bias: Any, quant_scale: Any,
    quant_offset: Any, group_index: Any, activate_left: bool, quant_mode: int, dst_type: Any,
    round_mode: Any, activate_dim: Any, swiglu_mode: int, clamp_limit: float, glu_alpha: float,
    glu_bias: float,
) -> Any:  # fmt: skip
    y, scale = f.dequant_swiglu_quant(
        x, weight_scale, activation_scale, bias, quant_scale, quant_offset, group_index,
        activate_left, choice("quant_mode", quant_mode, _MODES), code := code_of(dst_type),
        choice("round_mode", round_mode or 0, _ROUNDINGS),
        -1 if activate_dim is None else activate_dim, swiglu_mode, clamp_limit, glu_alpha, glu_bias,
    )  # fmt: skip
    return typed(y, code), scale


@inferred(
    """npu_swiglu_quant(Tensor x, *, Tensor? smooth_scales=None, Tensor? offsets=None,
    Tensor? group_index=None, bool activate_left=False, int quant_mode=0, int group_list_type=0,
    ScalarType? dst_type=None) -> (Tensor, Tensor)""",
    differentiable=(),
)
def _swiglu_quant(
    f: Any, x: Any, smooth_scales: Any, offsets: Any, group_index: Any, activate_left: bool,
    quant_mode: int, group_list_type: int, dst_type: Any,
) -> Any:  # fmt: skip
    mode = choice("quant_mode", quant_mode, _MODES)
    dtype = choice("dst_type", dst_type or torch.int8, {torch.int8: INT8, torch.quint4x2: INT4})
    factors = smooth_scales, offsets, group_index
    return tuple(f.swi_glu_quant(x, *factors, activate_left, mode, group_list_type, dtype.code))


@inferred(
    """npu_clipped_swiglu(Tensor x, *, Tensor? group_index=None, int dim=-1, float alpha=1.702,
    float limit=7.0, float bias=1.0, bool interleaved=True) -> Tensor"""
)
def _clipped_swiglu(
    f: Any, x: Any, group_index: Any, dim: int, alpha: float, limit: float, bias: float,
    interleaved: bool,
) -> Any:  # fmt: skip
    return f.clipped_swiglu(x, group_index, dim, alpha, limit, bias, interleaved)


@inferred(
    """npu_gelu_quant(Tensor self, *, Tensor? input_scale=None, Tensor? input_offset=None,
    str approximate='none', str quant_mode='dynamic', int? dst_type=None, str round_mode='rint')
    -> (Tensor, Tensor)""",
    differentiable=(),
)
def _gelu_quant(
    f: Any, self: Any, input_scale: Any, input_offset: Any, approximate: str, quant_mode: str,
    dst_type: Any, round_mode: str,
) -> Any:  # fmt: skip
    code = code_of(dst_type)
    found = f.gelu_quant(self, input_scale, input_offset, approximate, quant_mode, round_mode, code)
    y, scale = found if quant_mode == "dynamic" else (found, None)
    return typed(y, code), scale


@inferred(
    """npu_dynamic_block_quant(Tensor x, *, float min_scale=0.0, str round_mode="rint",
    int dst_type=1, int row_block_size=1, int col_block_size=128, float dst_type_max=0.0)
    -> (Tensor y, Tensor scale)""",
    differentiable=(),
)
def _block_quant(
    f: Any, x: Any, round_mode: str, dst_type: int, row_block_size: int, col_block_size: int
) -> Any:
    code = code_of(dst_type)
    y, scale = f.dynamic_block_quant(x, 0.0, round_mode, code, row_block_size, col_block_size)
    return typed(y, code), scale


@inferred(
    """npu_dynamic_mx_quant(Tensor input, *, int axis=-1, str round_mode="rint", int dst_type=296,
    int block_size=32, int? scale_alg=0, float dst_type_max=0.0, float max_low_bound=0.0)
    -> (Tensor, Tensor)""",
    differentiable=(),
)
def _mx_quant(
    f: Any, input: Any, axis: int, round_mode: str, dst_type: int, block_size: int, scale_alg: Any
) -> Any:
    code = code_of(dst_type)
    y, scale = f.dynamic_mx_quant(input, axis, round_mode, code, block_size, scale_alg or 0)
    return typed(y, code), scale


@inferred(
    """npu_dynamic_mx_quant_with_dual_axis(Tensor input, *, str round_mode="rint", int dst_type=296,
    int scale_alg=0, float? dst_type_max=0.0) -> (Tensor, Tensor, Tensor, Tensor)""",
    differentiable=(),
)
def _dual_mx_quant(f: Any, input: Any, round_mode: str, dst_type: int, scale_alg: int) -> Any:
    code = code_of(dst_type)
    y1, scale1, y2, scale2 = f.dynamic_mx_quant_with_dual_axis(input, round_mode, code, scale_alg)
    return typed(y1, code), scale1, typed(y2, code), scale2


@inferred(
    """npu_anti_mx_quant(Tensor x, Tensor mxscale, *, int? axis=-1, int? dst_type=15,
    int? src_type=292) -> Tensor"""
)
def _anti_mx_quant(f: Any, x: Any, mxscale: Any, axis: Any, dst_type: Any, src_type: Any) -> Any:
    codes = viewed_as(x, src_type or torch.float4_e2m1fn_x2)
    fits = x.dtype in (codes.dtype, torch.uint8)
    require(fits, f"x has dtype {x.dtype}, but src_type stands for {codes.dtype}")
    scales, dtype = viewed_as(mxscale, torch.float8_e8m0fnu), code_of(dst_type, torch.bfloat16)
    return f.anti_mx_quant(codes, scales, -1 if axis is None else axis, dtype)


@inferred(
    """npu_swiglu_mx_quant(Tensor x, *, Tensor? group_index=None, int activate_dim=-1,
    bool activate_left=False, int swiglu_mode=0, float clamp_limit=7.0, float glu_alpha=1.702,
    float glu_bias=1.0, int group_mode=0, int axis=-1, int dst_type=296, str round_mode="rint",
    int scale_alg=0, float max_dtype_value=0) -> (Tensor, Tensor)""",
    differentiable=(),
)
def _swiglu_mx_quant(
    f: Any, x: Any, activate_dim: int, activate_left: bool, swiglu_mode: int, clamp_limit: float,
    glu_alpha: float, glu_bias: float, axis: int, dst_type: int, round_mode: str, scale_alg: int,
) -> Any:  # fmt: skip
    gate = activate_dim, activate_left, swiglu_mode, clamp_limit, glu_alpha, glu_bias
    y, scale = f.swiglu_mx_quant(x, *gate, axis, code := code_of(dst_type), round_mode, scale_alg)
    return typed(y, code), scale


@inferred(
    """npu_kronecker_quant(Tensor x, Tensor kronecker_p1, Tensor kronecker_p2,
    float? clip_ratio=None, int? dst_dtype=None, float? dst_type_max=None)
    -> (Tensor out, Tensor quant_scale)""",
    differentiable=(),
)
def _kronecker_quant(
    f: Any, x: Any, kronecker_p1: Any, kronecker_p2: Any, clip_ratio: Any, dst_dtype: Any,
    dst_type_max: Any,
) -> Any:  # fmt: skip
    ratio, code = 1.0 if clip_ratio is None else clip_ratio, code_of(dst_dtype, torch.int32)
    return tuple(f.flat_quant(x, kronecker_p1, kronecker_p2, ratio, dst_type_max or 0.0, code))
