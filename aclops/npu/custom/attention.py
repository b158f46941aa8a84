"""Attention for training, and its gradient. All versions come to one pair of kernels.

`gen_mask_parallel` and `sync` say how to schedule a dropout mask, which here is made on the stream.
`numels` is its size, which the tensors give too.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import torch

from aclops.npu.custom.define import choice, composite, kernel, like, named, ops, optional, require
from aclops.npu.functions import F

_QKV, _HEADS = "Tensor query, Tensor key, Tensor value", "int head_num, str input_layout"
_MASKS, _ROPES = optional("pse padding_mask atten_mask"), optional("query_rope key_rope")
_SAVED = optional("softmax_max softmax_sum softmax_in attention_in")
_BAND = """float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647,
    int inner_precise=0"""
_BAND_V2 = _BAND.replace("tockens", "tokens")
_LISTS = """int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None,
    int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False"""
_SINK = 'str softmax_layout="", Tensor? sink=None'
_REST = f"{_LISTS}, {_SINK}"
_REST_V2 = f"{_LISTS}, int pse_type=1, int[]? q_start_idx=None, int[]? kv_start_idx=None, {_SINK}"
_REST_V3 = _REST.replace("int[]? actual", "Tensor? actual")
_OWN_MASK = "Tensor? dropout_mask=None, int seed=0, int offset=0"
_RESULTS = "(Tensor, Tensor, Tensor, Tensor, int, int, int)"
_GRAD_INPUTS = f"{_QKV}, Tensor dy, {_HEADS}, *, {_MASKS}, {_SAVED}"
_SEEDS = "int seed=0, int offset=0, int numels=0"
# The kernels take what `aclops.flash_attention_score` does.
_SHARED = f"""int num_heads, str input_layout, {optional("pse atten_mask drop_mask sink")},
    {_ROPES}, float scale=1., {_BAND_V2}, int[]? actual_seq_qlen=None,
    int[]? actual_seq_kvlen=None, int sparse_mode=0, int pse_type=1, str softmax_layout=''"""
_DIFFERENTIABLE = "query key value pse query_rope key_rope sink"
_RENAMED = {
    "head_num": "num_heads", "scale_value": "scale", "pre_tockens": "pre_tokens",
    "next_tockens": "next_tokens", "dy": "grad_out", "dropout_mask": "drop_mask",
}  # fmt: skip
# The axes that a statistic has before its last.
_STATISTICS = {
    "BSH": "BNS", "SBH": "BNS", "BSND": "BNS", "SBND": "BNS", "BNSD": "BNS", "TND": "TN",
}  # fmt: skip


def _lengths(tensor: Any, heads: int, layout: str) -> dict[str, Any]:
    choice("input_layout", layout, _STATISTICS)
    require(tensor.ndim == len(layout), f"{layout} does not fit the shape {tuple(tensor.shape)}")
    return dict(zip(layout, tensor.shape, strict=True), N=heads)


def _fake(query: Any, key: Any, value: Any, num_heads: int, input_layout: str) -> Any:
    lengths = _lengths(query, num_heads, input_layout)
    shape = [*(lengths[axis] for axis in _STATISTICS[input_layout]), 8]
    statistic = query.new_empty(shape, dtype=torch.float32)
    out = query.new_empty((*query.shape[:-1], query.shape[-1] * value.shape[-1] // key.shape[-1]))
    return out, statistic, like(statistic)


def _gradients(
    grad: Any, results: Any, query: Any, key: Any, value: Any, num_heads: int, input_layout: str,
    *, pse: Any, atten_mask: Any, drop_mask: Any, sink: Any, query_rope: Any, key_rope: Any,
    scale: float, keep_prob: float, pre_tokens: int, next_tokens: int, actual_seq_qlen: Any,
    actual_seq_kvlen: Any, sparse_mode: int, softmax_layout: str,
) -> Any:  # fmt: skip
    given = dict(locals())
    saved = named("attention_in softmax_max softmax_sum", given.pop("results"))
    saved["grad_out"] = given.pop("grad")
    return named(_DIFFERENTIABLE, ops._flash_attention_score_grad(**given, **saved))


@kernel(f"_flash_attention_score({_QKV}, {_SHARED}) -> (Tensor, Tensor, Tensor)", _fake, _gradients)
def _score(**given: Any) -> Any:
    top, total, out = F.flash_attention_score(**given, implicit_mask=False)
    return out, top, total


def _fake_gradients(**given: Any) -> Any:
    tensors = map(given.get, _DIFFERENTIABLE.split())
    return like(*(given["query"].new_empty(0) if x is None else x for x in tensors))


@kernel(
    f"""_flash_attention_score_grad({_QKV}, Tensor grad_out, {_SHARED},
    {optional("softmax_max softmax_sum attention_in")})
    -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)""",
    _fake_gradients,
)
def _score_grad(**given: Any) -> Any:
    found, query = F.flash_attention_score_grad(**given, implicit_mask=False), given["query"]
    tensors = (getattr(found, f"grad_{name}", None) for name in _DIFFERENTIABLE.split())
    return tuple(query.new_empty(0) if x is None else x for x in tensors)


def _shared(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of any version, as the kernels take them."""
    for name in "padding_mask", "prefix", "q_start_idx", "kv_start_idx", "softmax_in":
        value = given.pop(name, None)
        if value.numel() if torch.is_tensor(value) else value:
            raise NotImplementedError(f"aclops does not support {name} of npu_fusion_attention")
    for name in "actual_seq_qlen", "actual_seq_kvlen":
        given[name] = (
            given[name].tolist() if torch.is_tensor(given[name]) else given[name]
        ) or None
    layouts = {"": "", "TND": "same_as_input"}
    given["softmax_layout"] = choice("softmax_layout", given["softmax_layout"], layouts)
    given["input_layout"] = given["input_layout"].upper()
    unused = "gen_mask_parallel", "sync", "numels"
    return {_RENAMED.get(name, name): value for name, value in given.items() if name not in unused}


def _scores(given: dict[str, Any]) -> Any:
    """How many a dropout mask must cover."""
    keep, heads, layout = given["keep_prob"], given["num_heads"], given["input_layout"]
    require(0 < keep <= 1, f"keep_prob is {keep}, but must be above 0 and at most 1")
    queries, keys = (_lengths(given[name], heads, layout) for name in ("query", "key"))
    if layout != "TND":
        return queries["B"] * heads * queries["S"] * keys["S"]
    ends = (pairwise([0, *(given[f"actual_seq_{n}len"] or ())]) for n in ("q", "kv"))
    return heads * sum(max(b - a, 0) * max(d - c, 0) for (a, b), (c, d) in zip(*ends, strict=False))


def _fusion_attention(seed: int = 0, offset: int = 0, **given: Any) -> Any:
    """`seed` and `offset` describe the caller's own mask."""
    given = _shared(given)
    count = _scores(given) if given["keep_prob"] != 1 else 0
    if count and given.get("drop_mask") is None:
        drawn = ops._npu_dropout_draw_mask(given["query"].detach(), [count], 1 - given["keep_prob"])
        given["drop_mask"], seed, offset = drawn
    results = ops._flash_attention_score(**given)
    return *results, results[0].new_empty(0), seed, offset, count


def _fusion_attention_grad(seed: Any, offset: Any, **given: Any) -> Any:
    given = _shared(given)
    if given["keep_prob"] != 1:
        require(seed is not None and offset is not None, "keep_prob needs the seed and the offset")
        mask = [_scores(given)], 1 - given["keep_prob"], int(seed), int(offset)
        given["drop_mask"] = ops._npu_dropout_gen_mask(given["query"].detach(), *mask)
    return ops._flash_attention_score_grad(**given)


def _without_ropes(**given: Any) -> Any:
    found = _fusion_attention_grad(**given)
    return *found[:4], found[6]


@composite(
    f"""npu_fusion_attention_v3({_QKV}, {_HEADS}, {_MASKS}, float scale=1., {_BAND}, {_REST_V3})
    -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"""
)
def _fusion_attention_v3(**given: Any) -> Any:
    """The seed and the offset are on the CPU, where a capture can read them."""
    *results, seed, offset, _ = _fusion_attention(**given)
    return *results, *(torch.full((1,), n, dtype=torch.int64, device="cpu") for n in (seed, offset))


composite(
    f"""npu_fusion_attention({_QKV}, {_HEADS}, {_MASKS}, float scale=1., {_BAND}, {_REST},
    {_OWN_MASK}) -> {_RESULTS}"""
)(_fusion_attention)
composite(
    f"""npu_fusion_attention_v2({_QKV}, {_HEADS}, *, {_MASKS}, {_ROPES}, float scale=1., {_BAND_V2},
    {_REST_V2}, {_OWN_MASK}) -> {_RESULTS}"""
)(_fusion_attention)
composite(
    f"""npu_fusion_attention_grad({_GRAD_INPUTS}, float scale_value=1., {_BAND}, {_SEEDS}, {_REST})
    -> (Tensor, Tensor, Tensor, Tensor, Tensor)"""
)(_without_ropes)
composite(
    f"""npu_fusion_attention_grad_v2({_GRAD_INPUTS}, {_ROPES}, float scale_value=1., {_BAND_V2},
    {_SEEDS}, {_REST_V2}) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"""
)(_fusion_attention_grad)
composite(
    f"""npu_fusion_attention_grad_v3({_GRAD_INPUTS}, float scale_value=1., {_BAND},
    {optional("seed offset")}, {_REST_V3}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"""
)(_without_ropes)


@composite(
    """npu_multi_head_attention(Tensor query, Tensor key, Tensor value, Tensor query_weight,
    Tensor key_weight, Tensor value_weight, Tensor attn_mask, Tensor out_proj_weight,
    Tensor? query_bias, Tensor? key_bias, Tensor? value_bias, Tensor? out_proj_bias,
    Tensor? dropout_mask, int attn_head_num, int attn_dim_per_head, int src_len, int tgt_len,
    float dropout_prob, bool softmax_use_float)
    -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"""
)
def _multi_head(
    attn_mask: Any, dropout_mask: Any, attn_head_num: int, attn_dim_per_head: int, src_len: int,
    tgt_len: int, dropout_prob: float, softmax_use_float: bool, **given: Any,
) -> Any:  # fmt: skip
    """The inputs have a row for each token. It also gives each step's result."""

    def project(name: str, rows: Any) -> Any:
        return ops.npu_linear(rows, given[f"{name}_weight"], given[f"{name}_bias"])

    q, k, v = (
        project(name, given[name]).view(-1, n, attn_head_num, attn_dim_per_head).transpose(1, 2)
        for name, n in (("query", tgt_len), ("key", src_len), ("value", src_len))
    )
    q = q * attn_dim_per_head**-0.5
    weights = (q @ k.mT + attn_mask).softmax(-1, torch.float32 if softmax_use_float else None)
    if dropout_mask is None:
        kept, mask = ops._npu_dropout(weights.to(q.dtype), dropout_prob)
    else:
        kept, mask = ops.npu_dropout_do_mask(weights.to(q.dtype), dropout_mask, dropout_prob)
    context = (kept @ v).transpose(1, 2).flatten(2).flatten(0, 1)
    return project("out_proj", context), mask, q, k, v, weights, kept, context
