"""Attention for inference, and the merging of its results."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import composite, kernel, like, optional, out_form
from aclops.npu.functions import F

_INPUTS = "Tensor query, Tensor key, Tensor value, *"
_MASKS = optional("padding_mask atten_mask pse_shift")
_SCALES = "dequant_scale1 quant_scale1 dequant_scale2 quant_scale2 quant_offset2"
_CACHE = """antiquant_scale antiquant_offset key_antiquant_scale key_antiquant_offset
    value_antiquant_scale value_antiquant_offset block_table query_padding_size kv_padding_size
    key_shared_prefix value_shared_prefix"""
_FUSED = f"""{_INPUTS}, {optional("pse_shift atten_mask")}, SymInt[]? actual_seq_lengths=None,
    SymInt[]? actual_seq_lengths_kv=None, {optional(_SCALES)}, {optional(_CACHE)},
    SymInt[]? actual_shared_prefix_len=None,
    {optional("query_rope key_rope key_rope_antiquant_scale")}, int num_heads=1, float scale=1.0,
    int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout="BSH",
    int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0,
    int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0,
    bool softmax_lse_flag=False"""
_FACTORS = """dequant_scale_query dequant_scale_key dequant_offset_key dequant_scale_value
    dequant_offset_value dequant_scale_key_rope quant_scale_out quant_offset_out quant_scale_p"""
_TYPED = """query key value query_rope key_rope key_shared_prefix value_shared_prefix
    dequant_scale_query dequant_scale_key dequant_scale_value dequant_scale_key_rope out"""
_FUSED_V2 = f"""{_INPUTS}, {optional("query_rope key_rope pse_shift atten_mask")},
    SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_kvlen=None,
    {optional(f"block_table {_FACTORS} learnable_sink")}, int num_query_heads=1,
    int num_key_value_heads=0, float softmax_scale=1.0, int pre_tokens=2147483647,
    int next_tokens=2147483647, str input_layout="BSH", int sparse_mode=0, int block_size=0,
    int query_quant_mode=0, int key_quant_mode=0, int value_quant_mode=0, int inner_precise=0,
    bool return_softmax_lse=False, {", ".join(f"int? {n}_dtype=None" for n in _TYPED.split())}"""


def _fake_with_lse(
    query: Any, value: Any, num_heads: int, input_layout: str, num_key_value_heads: int,
    softmax_lse_flag: bool, block_table: Any, key: Any = None,
) -> Any:  # fmt: skip
    own, _, other = input_layout.partition("_")
    lengths = {"B": 1} | dict(zip(own, query.shape, strict=True), N=num_heads)
    size = value.shape[-1] * (value.shape[2] if value.ndim == 5 else 1)
    if value.ndim == 3 and ("H" in own or block_table is not None):
        head = lengths["H"] // num_heads if "H" in own else lengths["D"]
        size //= num_key_value_heads or (num_heads if key is None else key.shape[2] // head)
    lengths |= {"D": size, "H": num_heads * size}
    shape = [*(lengths[axis] for axis in ("TN" if "T" in own else "BNS")), 1]
    lse = query.new_empty(shape if softmax_lse_flag else 0, dtype=torch.float32)
    return query.new_empty([lengths[axis] for axis in other or own]), lse


def _fake_v2(
    query: Any, value: Any, num_query_heads: int, input_layout: str, num_key_value_heads: int,
    return_softmax_lse: bool, block_table: Any, key: Any = None,
) -> Any:  # fmt: skip
    settings = num_query_heads, input_layout, num_key_value_heads, return_softmax_lse
    return _fake_with_lse(query, value, *settings, block_table, key)


def _fake(num_heads: int, input_layout: str, num_key_value_heads: int, **given: Any) -> Any:
    settings = num_heads, input_layout, num_key_value_heads, False, given.get("block_table")
    return _fake_with_lse(given["query"], given["value"], *settings, given["key"])[0]


def _with_lse(found: Any) -> Any:
    return (
        tuple(found)
        if isinstance(found, tuple)
        else (found, found.new_empty(0, dtype=torch.float32))
    )


@kernel(
    f"""npu_prompt_flash_attention({_INPUTS}, {_MASKS}, int[]? actual_seq_lengths=None,
    {optional(_SCALES.replace("dequant", "deq"))}, int num_heads=1, float scale_value=1.0,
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
    {optional(f"antiquant_scale antiquant_offset block_table {_SCALES} kv_padding_size")},
    int num_heads=1, float scale_value=1.0, str input_layout="BSH", int num_key_value_heads=0,
    int block_size=0, int inner_precise=1) -> Tensor""",
    _fake,
)
def _incre_flash_attention(
    query: Any, key: Any, value: Any, *, atten_mask: Any, pse_shift: Any, actual_seq_lengths: Any,
    num_heads: int, scale_value: float, input_layout: str, num_key_value_heads: int,
    block_size: int, inner_precise: int, block_table: Any, antiquant_scale: Any,
    antiquant_offset: Any,
) -> Any:  # fmt: skip
    return F.incre_flash_attention(
        query, key, value, num_heads, input_layout, pse_shift=pse_shift, atten_mask=atten_mask,
        scale=scale_value, actual_seq_lengths=actual_seq_lengths or None,
        num_key_value_heads=num_key_value_heads, inner_precise=inner_precise,
        block_table=block_table, block_size=block_size, antiquant_scale=antiquant_scale,
        antiquant_offset=antiquant_offset,
    )  # fmt: skip


@kernel(f"npu_fused_infer_attention_score({_FUSED}) -> (Tensor, Tensor)", _fake_with_lse)
def _fused_infer_attention_score(
    query: Any, key: Any, value: Any, *, pse_shift: Any, atten_mask: Any, actual_seq_lengths: Any,
    actual_seq_lengths_kv: Any, num_heads: int, scale: float, pre_tokens: int, next_tokens: int,
    input_layout: str, num_key_value_heads: int, sparse_mode: int, inner_precise: int,
    block_size: int, softmax_lse_flag: bool, block_table: Any, antiquant_scale: Any,
    antiquant_offset: Any, key_antiquant_scale: Any, key_antiquant_offset: Any,
    value_antiquant_scale: Any, value_antiquant_offset: Any, query_rope: Any, key_rope: Any,
    key_rope_antiquant_scale: Any,
) -> Any:  # fmt: skip
    return _with_lse(F.fused_infer_attention_score(**locals()))  # the names are the same


@kernel(f"npu_fused_infer_attention_score_v2({_FUSED_V2}) -> (Tensor, Tensor)", _fake_v2)
def _fused_infer_attention_score_v2(
    query: Any, key: Any, value: Any, *, query_rope: Any, key_rope: Any, pse_shift: Any,
    atten_mask: Any, actual_seq_qlen: Any, actual_seq_kvlen: Any, block_table: Any,
    dequant_scale_key: Any, dequant_offset_key: Any, dequant_scale_value: Any,
    dequant_offset_value: Any, dequant_scale_key_rope: Any, learnable_sink: Any,
    num_query_heads: int, num_key_value_heads: int, softmax_scale: float, pre_tokens: int,
    next_tokens: int, input_layout: str, sparse_mode: int, block_size: int, inner_precise: int,
    return_softmax_lse: bool,
) -> Any:  # fmt: skip
    found = F.fused_infer_attention_score(
        query, key, value, num_query_heads, input_layout, pse_shift=pse_shift, scale=softmax_scale,
        atten_mask=atten_mask, sparse_mode=sparse_mode, pre_tokens=pre_tokens,
        next_tokens=next_tokens, actual_seq_lengths=actual_seq_qlen, inner_precise=inner_precise,
        actual_seq_lengths_kv=actual_seq_kvlen, num_key_value_heads=num_key_value_heads,
        softmax_lse_flag=return_softmax_lse, block_table=block_table, block_size=block_size,
        key_antiquant_scale=dequant_scale_key, key_antiquant_offset=dequant_offset_key,
        value_antiquant_scale=dequant_scale_value, value_antiquant_offset=dequant_offset_value,
        query_rope=query_rope, key_rope=key_rope, key_rope_antiquant_scale=dequant_scale_key_rope,
        learnable_sink=learnable_sink,
    )  # fmt: skip
    return _with_lse(found)


def _max_workspace(query: Any, **_settings: Any) -> Any:
    """The caller need provide none, as the operator takes its own from the pool."""
    return query.new_empty(0, dtype=torch.uint8)


for _version, _schema in ("", _FUSED), ("_v2", _FUSED_V2):
    _name = f"npu_fused_infer_attention_score{_version}"
    out_form(_name, "attention_out softmax_lse", "Tensor? workspace=None")
    composite(f"_{_name}_get_max_workspace({_schema}) -> Tensor")(_max_workspace)


@composite(
    f"""_npu_fused_infer_attention_score_infer_output(Tensor query, Tensor value, *,
    str input_layout="BSH", {optional("quant_scale2 block_table")}, int num_heads=1,
    int num_key_value_heads=0, bool softmax_lse_flag=False, Tensor? query_rope=None)
    -> (Tensor, Tensor)"""
)
def _outputs(
    query: Any, value: Any, input_layout: str, block_table: Any, num_heads: int,
    num_key_value_heads: int, softmax_lse_flag: bool, query_rope: Any,
) -> Any:  # fmt: skip
    """`query_rope` would give the dtype if the query were quantised."""
    settings = num_heads, input_layout, num_key_value_heads, softmax_lse_flag
    return _fake_with_lse(query, value, *settings, block_table)


@composite(
    f"""_npu_fused_infer_attention_score_v2_infer_output(Tensor query, Tensor value, *,
    int? query_dtype=None, int? value_dtype=None, str input_layout="BSH",
    {optional("quant_scale_out block_table")}, int num_query_heads=1, int num_key_value_heads=0,
    bool return_softmax_lse=False, Tensor? query_rope=None, int? out_dtype=None)
    -> (Tensor, Tensor)"""
)
def _outputs_v2(
    query: Any, value: Any, input_layout: str, block_table: Any, num_query_heads: int,
    num_key_value_heads: int, return_softmax_lse: bool, query_rope: Any,
) -> Any:  # fmt: skip
    settings = num_query_heads, input_layout, num_key_value_heads, return_softmax_lse
    return _fake_with_lse(query, value, *settings, block_table)


@kernel(
    "npu_attention_update(Tensor[] lse, Tensor[] local_out, int update_type) -> (Tensor, Tensor)",
    lambda lse, local_out, update_type: (like(local_out[0]), like(lse[0]) if update_type else None),
)
def _attention_update(lse: Any, local_out: Any, update_type: int) -> Any:
    found = F.attention_update(lse, local_out, update_type)
    return tuple(found) if update_type else (found, None)


@kernel(
    """npu_ring_attention_update(Tensor prev_attn_out, Tensor prev_softmax_max,
    Tensor prev_softmax_sum, Tensor cur_attn_out, Tensor cur_softmax_max, Tensor cur_softmax_sum, *,
    Tensor? actual_seq_qlen=None, str input_layout="SBH", str input_softmax_layout="")
    -> (Tensor, Tensor, Tensor)""",
    lambda prev_attn_out, cur_softmax_max: like(prev_attn_out, cur_softmax_max, cur_softmax_max),
)
def _ring_attention_update(**given: Any) -> Any:
    return tuple(F.ring_attention_update(**given))
