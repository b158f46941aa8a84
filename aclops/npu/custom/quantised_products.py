"""Products with one quantised factor, or two."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import composite, kernel, ops, require
from aclops.npu.custom.inferred import code_of, inferred, viewed_as
from aclops.npu.functions import F


def group_size_of(group_sizes: Any) -> int:
    m, n, k = sizes = group_sizes if group_sizes and len(group_sizes) == 3 else (0, 0, 0)
    require(
        (not group_sizes or sizes is group_sizes) and 0 <= min(sizes) <= max(sizes) < 1 << 16,
        f"group_sizes is {group_sizes}, but must be three sizes from 0 to 65535",
    )
    return int(m << 32 | n << 16 | k)


@inferred(
    """npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None,
    Tensor? pertoken_scale=None, Tensor? bias=None, int? output_dtype=None, int? x1_dtype=None,
    int? x2_dtype=None, int? pertoken_scale_dtype=None, int? scale_dtype=None,
    int[]? group_sizes=None, Tensor? y_scale=None) -> Tensor"""
)
def _quant_matmul(
    f: Any, *, x1: Any, x2: Any, scale: Any, offset: Any, pertoken_scale: Any, bias: Any,
    output_dtype: Any, x1_dtype: Any, x2_dtype: Any, pertoken_scale_dtype: Any, scale_dtype: Any,
    group_sizes: Any,
) -> Any:  # fmt: skip
    is_a8w4 = x1.dtype is torch.int8 and x2.dtype is torch.int32
    return f.quant_matmul(
        viewed_as(x1, x1_dtype), viewed_as(x2, x2_dtype), viewed_as(scale, scale_dtype),
        viewed_as(pertoken_scale, pertoken_scale_dtype), bias, code_of(output_dtype),
        x2_offset=None if is_a8w4 else offset, y_offset=offset if is_a8w4 else None,
        group_size=group_size_of(group_sizes),
    )  # fmt: skip


@inferred(
    """npu_quant_matmul_gelu(Tensor x1, Tensor x2, Tensor x1_scale, Tensor x2_scale, *,
    Tensor? bias=None, str? approximate='gelu_erf') -> Tensor"""
)
def _quant_matmul_gelu(
    f: Any, x1: Any, x2: Any, x1_scale: Any, x2_scale: Any, bias: Any, approximate: Any
) -> Any:
    is_bfloat = any(t is not None and t.dtype is torch.bfloat16 for t in (x2_scale, bias))
    dtype = code_of(torch.bfloat16 if is_bfloat else torch.float16)
    return f.fused_quant_matmul(x1, x2, x2_scale, x1_scale, bias, dtype, approximate or "gelu_erf")


@inferred(
    """npu_quant_matmul_reduce_sum(Tensor x1, Tensor x2, *, Tensor? x1_scale=None,
    Tensor? x2_scale=None) -> Tensor"""
)
def _quant_matmul_reduce_sum(f: Any, x1: Any, x2: Any, x1_scale: Any, x2_scale: Any) -> Any:
    return f.quant_matmul_reduce_sum(x1, x2, x2_scale, x1_scale, code_of(torch.bfloat16))


_ADDED = """Tensor x1, Tensor x2, Tensor x2_scale, *, Tensor? x1_scale=None,
    int[]? group_sizes=None, int? x1_dtype=None, int? x2_dtype=None, int? x1_scale_dtype=None,
    int? x2_scale_dtype=None"""


@kernel(f"npu_add_quant_matmul_(Tensor(a!) self, {_ADDED}) -> Tensor(a!)", lambda self: self)
def _add_quant_matmul_in_place(self: Any, group_sizes: Any, **given: Any) -> Any:
    names = "x1", "x2", "x2_scale", "x1_scale"
    factors = (viewed_as(given[name], given[f"{name}_dtype"]) for name in names)
    F.quant_matmul_add_(self, *factors, group_size=group_size_of(group_sizes))
    return self


@composite(f"npu_add_quant_matmul(Tensor self, {_ADDED}) -> Tensor")
def _add_quant_matmul(self: Any, **given: Any) -> Any:
    return ops.npu_add_quant_matmul_(self.clone(), **given)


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
    factors = antiquant_scale, antiquant_offset, None, None, bias
    return F.weight_quant_batch_matmul_v2(x, weight, *factors, antiquant_group_size, inner_precise)
