"""The `_npu_*` functions that model servers call. They write to their arguments.

Their lengths are tensors, usually on the CPU, which are read at the call.
"""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import torch

from aclops.npu.custom.caches import cache_mode_of
from aclops.npu.custom.define import composite, kernel, ops, require
from aclops.npu.functions import F

_HEADS = "int num_kv_heads, int num_heads, float scale_value"
_PAGED = f"""Tensor query, Tensor key_cache, Tensor value_cache, {_HEADS}, Tensor block_table,
    Tensor context_lens, Tensor(a!) out"""
_QKV = "Tensor query, Tensor key, Tensor value"
_PACKED = "Tensor seq_len, float scale_value, int num_heads, int num_kv_heads, Tensor(a!) out"


def _by_heads(tokens: Any, heads: int) -> Any:
    return tokens.unflatten(1, (heads, -1)) if tokens.ndim == 2 else tokens


@kernel(f"_npu_paged_attention({_PAGED}, *, Tensor? workspace=None) -> ()", lambda: None)
def _paged_attention(
    query: Any, key_cache: Any, value_cache: Any, num_kv_heads: int, num_heads: int,
    scale_value: float, block_table: Any, context_lens: Any, out: Any, workspace: Any,
) -> None:  # fmt: skip
    """Lengths on the device are read when the work runs. It has no need of the `workspace`."""
    query, out = _by_heads(query, num_heads), _by_heads(out, num_heads)
    require(
        query.shape[1:2] == (num_heads,) and key_cache.shape[2:3] == (num_kv_heads or num_heads,),
        f"query {tuple(query.shape)} and key_cache {tuple(key_cache.shape)} must have "
        f"{num_heads} and {num_kv_heads} heads",
    )
    if not context_lens.is_cpu:
        F.paged_attention(
            query, key_cache, value_cache, block_table, context_lens, scale_value, out=out
        )
        return
    F.incre_flash_attention(
        query.unsqueeze(1), key_cache.transpose(1, 2), value_cache.transpose(1, 2), num_heads,
        "BSND", scale=scale_value, actual_seq_lengths=context_lens.tolist(),
        block_table=block_table, out=out.unsqueeze(1),
    )  # fmt: skip


@composite(f"_npu_paged_attention_get_workspace({_PAGED}) -> Tensor")
def _workspace(query: Any, **_settings: Any) -> Any:
    return query.new_empty(0, dtype=torch.uint8)


@composite(
    f"""_npu_paged_attention_mla(Tensor query, Tensor key_cache, {_HEADS}, Tensor block_table,
    Tensor context_lens, int mla_vheadsize, Tensor(a!) out) -> ()"""
)
def _latent_attention(mla_vheadsize: int, **given: Any) -> None:
    """The values are the first elements of the keys."""
    ops._npu_paged_attention(value_cache=given["key_cache"].narrow(-1, 0, mla_vheadsize), **given)


@kernel(
    """_npu_reshape_and_cache(Tensor key, Tensor value, Tensor(a!) key_cache,
    Tensor(b!) value_cache, Tensor slot_indices) -> ()""",
    lambda: None,
)
def _cache_both(key: Any, value: Any, key_cache: Any, value_cache: Any, slot_indices: Any) -> None:
    F.scatter_pa_kv_cache(
        key, value, key_cache, value_cache, slot_indices, cache_mode_of(key_cache, key)
    )


@kernel(
    "_npu_reshape_and_cache_siso(Tensor key, Tensor(a!) key_cache, Tensor slot_indices) -> ()",
    lambda: None,
)
def _cache_one(key: Any, key_cache: Any, slot_indices: Any) -> None:
    F.scatter_pa_cache(key, key_cache, slot_indices)


@kernel(f"_npu_flash_attention_unpad({_QKV}, {_PACKED}) -> ()", lambda: None)
def _packed_attention(
    *, seq_len: Any, scale_value: float, num_heads: int, num_kv_heads: int, **tensors: Any
) -> None:
    """A mask is added to the scores, except that one of bfloat16 or integers has flags."""
    query, out = (_by_heads(tensors[name], num_heads) for name in ("query", "out"))
    key, value = (_by_heads(tensors[name], num_kv_heads or num_heads) for name in ("key", "value"))
    ends, masks = list(accumulate(seq_len.tolist())), {}
    if (mask := tensors.get("mask")) is not None:
        is_added = mask.is_floating_point() and mask.dtype != torch.bfloat16
        masks = {"pse_shift": mask} if is_added else {"atten_mask": mask.bool()}
    F.prompt_flash_attention(
        query, key, value, num_heads, "TND", scale=scale_value, actual_seq_lengths=ends,
        actual_seq_lengths_kv=ends, num_key_value_heads=num_kv_heads, out=out, **masks,
    )  # fmt: skip


kernel(f"_npu_flash_attention({_QKV}, Tensor mask, {_PACKED}) -> ()", lambda: None)(
    _packed_attention
)


@kernel(
    """_npu_rotary_embedding(Tensor positions, Tensor(a!) query, Tensor(b!) key, int head_size,
    Tensor cos_sin_cache, bool is_neox_style) -> ()""",
    lambda: None,
)
def _rotary_embedding(
    positions: Any, query: Any, key: Any, head_size: int, cos_sin_cache: Any, is_neox_style: bool
) -> None:
    F.rope_with_sin_cos_cache(
        positions.flatten(), query, key, cos_sin_cache, head_size, is_neox_style, out=(query, key)
    )
