"""Attention for inference. `block_size` belongs to paging, which `block_table` would ask for."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import composite, kernel, out_form
from aclops.npu.functions import F


def _optional(names: str) -> str:
    return ", ".join(f"Tensor? {name}=None" for name in names.split())


_INPUTS = "Tensor query, Tensor key, Tensor value, *"
_MASKS = _optional("padding_mask atten_mask pse_shift")
_SCALES = "dequant_scale1 quant_scale1 dequant_scale2 quant_scale2 quant_offset2"
_CACHE = """antiquant_scale antiquant_offset key_antiquant_scale key_antiquant_offset
    value_antiquant_scale value_antiquant_offset block_table query_padding_size kv_padding_size
    key_shared_prefix value_shared_prefix"""
_FUSED = f"""{_INPUTS}, {_optional("pse_shift atten_mask")}, SymInt[]? actual_seq_lengths=None,
    SymInt[]? actual_seq_lengths_kv=None, {_optional(_SCALES)}, {_optional(_CACHE)},
    SymInt[]? actual_shared_prefix_len=None,
    {_optional("query_rope key_rope key_rope_antiquant_scale")}, int num_heads=1, float scale=1.0,
    int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout="BSH",
    int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0,
    int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0,
    bool softmax_lse_flag=False"""


def _lengths(query: Any, key: Any, value: Any, heads: int, layout: str) -> dict[str, Any]:
    """Of the result's axes, by their letters."""
    found = dict(zip(layout.partition("_")[0], query.shape, strict=True), N=heads)
    size = found["D"] if "D" in found else found["H"] // heads
    size = size * value.shape[-1] // key.shape[-1]
    return {"B": 1} | found | {"D": size, "H": heads * size}


def _fake(query: Any, key: Any, value: Any, num_heads: int, input_layout: str) -> Any:
    lengths = _lengths(query, key, value, num_heads, input_layout)
    return query.new_empty([lengths[axis] for axis in input_layout.rpartition("_")[2]])


def _fake_with_lse(
    query: Any, key: Any, value: Any, num_heads: int, input_layout: str, softmax_lse_flag: bool
) -> Any:
    lengths = _lengths(query, key, value, num_heads, input_layout)
    shape = [*(lengths[axis] for axis in ("TN" if "T" in lengths else "BNS")), 1]
    lse = query.new_empty(shape if softmax_lse_flag else 0, dtype=torch.float32)
    return _fake(query, key, value, num_heads, input_layout), lse


@kernel(
    f"""npu_prompt_flash_attention({_INPUTS}, {_MASKS}, int[]? actual_seq_lengths=None,
    {_optional(_SCALES.replace("dequant", "deq"))}, int num_heads=1, float scale_value=1.0,
    int pre_tokens=2147483647, int next_tokens=0, str input_layout="BSH",
    int num_key_value_heads=0, int[]? actual_seq_lengths_kv=None, int sparse_mode=0) -> Tensor""",
    _fake,
)
def _prompt_flash_attention(
    query: Any, key: Any, value: Any, *, atten_mask: Any, pse_shift: Any, actual_seq_lengths: Any,
    num_heads: int, scale_value: float, pre_tokens: int, next_tokens: int, input_layout: str,
    num_key_value_heads: int, actual_seq_lengths_kv: Any, sparse_mode: int,
) -> Any:  # fmt: skip
    return F.prompt_flash_attention(
        query, key, value, num_heads, input_layout, pse_shift=pse_shift, atten_mask=atten_mask,
        scale=scale_value, sparse_mode=sparse_mode, pre_tokens=pre_tokens, next_tokens=next_tokens,
        actual_seq_lengths=actual_seq_lengths or None, num_key_value_heads=num_key_value_heads,
        actual_seq_lengths_kv=actual_seq_lengths_kv or None,
    )  # fmt: skip


@kernel(
    f"""npu_incre_flash_attention({_INPUTS}, {_MASKS}, SymInt[]? actual_seq_lengths=None,
    {_optional(f"antiquant_scale antiquant_offset block_table {_SCALES} kv_padding_size")},
    int num_heads=1, float scale_value=1.0, str input_layout="BSH", int num_key_value_heads=0,
    int block_size=0, int inner_precise=1) -> Tensor""",
    _fake,
)
def _incre_flash_attention(
    query: Any, key: Any, value: Any, *, atten_mask: Any, pse_shift: Any, actual_seq_lengths: Any,
    num_heads: int, scale_value: float, input_layout: str, num_key_value_heads: int,
    block_size: int, inner_precise: int,
) -> Any:  # fmt: skip
    return F.incre_flash_attention(
        query, key, value, num_heads, input_layout, pse_shift=pse_shift, atten_mask=atten_mask,
        scale=scale_value, actual_seq_lengths=actual_seq_lengths or None,
        num_key_value_heads=num_key_value_heads, inner_precise=inner_precise,
    )  # fmt: skip


@kernel(f"npu_fused_infer_attention_score({_FUSED}) -> (Tensor, Tensor)", _fake_with_lse)
def _fused_infer_attention_score(
    query: Any, key: Any, value: Any, *, pse_shift: Any, atten_mask: Any, actual_seq_lengths: Any,
    actual_seq_lengths_kv: Any, num_heads: int, scale: float, pre_tokens: int, next_tokens: int,
    input_layout: str, num_key_value_heads: int, sparse_mode: int, inner_precise: int,
    block_size: int, softmax_lse_flag: bool,
) -> Any:  # fmt: skip
    found = F.fused_infer_attention_score(
        query, key, value, num_heads, input_layout, pse_shift=pse_shift, atten_mask=atten_mask,
        scale=scale, sparse_mode=sparse_mode, pre_tokens=pre_tokens, next_tokens=next_tokens,
        actual_seq_lengths=actual_seq_lengths or None, num_key_value_heads=num_key_value_heads,
        actual_seq_lengths_kv=actual_seq_lengths_kv or None, inner_precise=inner_precise,
        softmax_lse_flag=softmax_lse_flag,
    )  # fmt: skip
    return tuple(found) if softmax_lse_flag else (found, query.new_empty(0, dtype=torch.float32))


out_form("npu_fused_infer_attention_score", "attention_out softmax_lse", "Tensor? workspace=None")


@composite(f"_npu_fused_infer_attention_score_get_max_workspace({_FUSED}) -> Tensor")
def _max_workspace(query: Any, **_settings: Any) -> Any:
    """The caller need provide none, as the operator takes its own from the pool."""
    return query.new_empty(0, dtype=torch.uint8)
