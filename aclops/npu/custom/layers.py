"""Fused products and layers."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import kernel, like, named, ops, require
from aclops.npu.custom.inferred import code_of, inferred, viewed_as
from aclops.npu.custom.quantised_products import group_size_of
from aclops.npu.functions import F

_PERMUTATIONS = """int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None,
    int? batch_split_factor=1"""


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


@inferred(
    f"""npu_transpose_batchmatmul(Tensor input, Tensor weight, *, Tensor? bias=None,
    Tensor? scale=None, {_PERMUTATIONS}) -> Tensor"""
)
def _transpose_batchmatmul(
    f: Any, input: Any, weight: Any, perm_x1: Any, perm_x2: Any, perm_y: Any,
    batch_split_factor: Any,
) -> Any:  # fmt: skip
    settings = _given(perm_x1=perm_x1, perm_x2=perm_x2, perm_y=perm_y)
    parts = 1 if batch_split_factor is None else batch_split_factor
    return f.transpose_batch_matmul(input, weight, batch_split_factor=parts, **settings)


@inferred(
    f"""npu_transpose_quant_batchmatmul(Tensor x1, Tensor x2, int dtype, *, Tensor? bias=None,
    Tensor? x1_scale=None, Tensor? x2_scale=None, int[]? group_sizes=None, {_PERMUTATIONS},
    int? x1_dtype=None, int? x2_dtype=None) -> Tensor"""
)
def _transpose_quant_batchmatmul(
    f: Any, x1: Any, x2: Any, dtype: int, x1_scale: Any, x2_scale: Any, group_sizes: Any,
    perm_x1: Any, perm_x2: Any, perm_y: Any, x1_dtype: Any, x2_dtype: Any,
) -> Any:  # fmt: skip
    return f.transpose_quant_batch_matmul(
        viewed_as(x1, x1_dtype), viewed_as(x2, x2_dtype), x1_scale, x2_scale, code_of(dtype),
        group_size_of(group_sizes), **_given(perm_x1=perm_x1, perm_x2=perm_x2, perm_y=perm_y),
    )  # fmt: skip


@inferred(
    """npu_fused_matmul(Tensor x1, Tensor x2, *, Tensor? bias=None, Tensor? x3=None,
    str fused_op_type='') -> Tensor"""
)
def _fused_matmul(f: Any, x1: Any, x2: Any, bias: Any, x3: Any, fused_op_type: str) -> Any:
    return f.fused_matmul(x1, x2, bias, x3, fused_op_type)


def _fake_ffn(x: Any, weight2: Any, output_dtype: Any) -> Any:
    dtype = output_dtype or torch.float16 if x.dtype is torch.int8 else x.dtype
    return x.new_empty((*x.shape[:-1], weight2.shape[-1]), dtype=dtype)


@kernel(
    """npu_ffn(Tensor x, Tensor weight1, Tensor weight2, str activation, *,
    int[]? expert_tokens=None, int[]? expert_tokens_index=None, Tensor? bias1=None,
    Tensor? bias2=None, Tensor? scale=None, Tensor? offset=None, Tensor? deq_scale1=None,
    Tensor? deq_scale2=None, Tensor? antiquant_scale1=None, Tensor? antiquant_scale2=None,
    Tensor? antiquant_offset1=None, Tensor? antiquant_offset2=None, int? inner_precise=None,
    ScalarType? output_dtype=None) -> Tensor""",
    _fake_ffn,
)
def _ffn(expert_tokens: Any, expert_tokens_index: Any, output_dtype: Any, **given: Any) -> Any:
    are_ends = expert_tokens_index is not None
    require(not are_ends or expert_tokens is None, "expert_tokens_index excludes expert_tokens")
    return F.ffn(
        expert_tokens=expert_tokens_index if are_ends else expert_tokens,
        tokens_index_flag=are_ends,
        dtype=output_dtype if given["x"].dtype is torch.int8 else None, **_given(**given),
    )  # fmt: skip


@kernel(
    "npu_masked_causal_conv1d(Tensor input, Tensor weight, *, Tensor? mask=None) -> Tensor",
    lambda input: like(input),
    lambda grad, input, weight, mask: named(
        "input weight", ops.npu_masked_causal_conv1d_backward(grad, input, weight, mask=mask)
    ),
)
def _causal_convolution(input: Any, weight: Any, mask: Any) -> Any:
    return F.masked_causal_conv1d(input, weight, mask)


@kernel(
    """npu_masked_causal_conv1d_backward(Tensor grad_output, Tensor input, Tensor weight, *,
    Tensor? mask=None) -> (Tensor, Tensor)""",
    lambda input, weight: like(input, weight),
)
def _causal_convolution_backward(grad_output: Any, input: Any, weight: Any, mask: Any) -> Any:
    return tuple(F.masked_causal_conv1d_backward(grad_output, input, weight, mask))


_STREAMS = "Tensor x, Tensor? h_res, Tensor h_out, Tensor h_post"


@kernel(
    f"npu_mhc_post({_STREAMS}) -> Tensor",
    lambda x: like(x),
    lambda grad, x, h_res, h_out, h_post: named(
        "x h_res h_out h_post", ops.npu_mhc_post_backward(grad, x, h_res, h_out, h_post)
    ),
)
def _mhc_post(x: Any, h_res: Any, h_out: Any, h_post: Any) -> Any:
    return F.mhc_post(x, h_res, h_out, h_post)


def _mixing(h_post: Any) -> Any:
    return h_post.new_zeros((*h_post.shape, h_post.shape[-1]))


@kernel(
    f"npu_mhc_post_backward(Tensor grad_y, {_STREAMS}) -> (Tensor, Tensor, Tensor, Tensor)",
    lambda x, h_out, h_post: like(x, _mixing(h_post), h_out, h_post),
)
def _mhc_post_backward(grad_y: Any, x: Any, h_res: Any, h_out: Any, h_post: Any) -> Any:
    grad_x, *rest = F.mhc_post_backward(grad_y, x, h_res, h_out, h_post)
    return (grad_x, _mixing(h_post), *rest) if h_res is None else (grad_x, *rest)
