"""Quantisation and dequantisation, alone and after an activation."""

from __future__ import annotations

from typing import Any

import torch

from aclops.core.dtypes import INT4, INT8, INT32
from aclops.npu.custom.define import choice, require
from aclops.npu.custom.inferred import code_of, inferred, typed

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
        return f.quantize(self, scales, zero_points, code, axis)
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
