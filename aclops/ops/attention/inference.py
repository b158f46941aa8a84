"""Attention for inference: over a prompt, for one more token, and the form that does both."""

from __future__ import annotations

from dataclasses import replace

from aclops.codegen.math.logarithm import log
from aclops.codegen.value import Value
from aclops.core.dtypes import FLOAT32, FLOATS, INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.attention import Statistics, attend
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.indexing.lookup import below
from aclops.kernels.iter.expression import fail_where, integer
from aclops.ops.attention.arguments import NO_LIMIT, Call, checked
from aclops.ops.attention.caches import CACHED, INDICES, Factors, Quantisation, paired
from aclops.ops.attention.layouts import PLAIN
from aclops.ops.attention.masks import MASKS
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import LateInts, Operands, Real, operator


def _unused(names: str) -> str:
    return ", ".join(f"{name}: UnusedView" for name in names.split())


_INPUTS = "query, key, value, pse_shift?, atten_mask?, actual_seq_lengths?"
_QUANTISATION = _unused("dequant_scale1 quant_scale1 dequant_scale2 quant_scale2 quant_offset2")
_CACHE = "antiquant_scale?, antiquant_offset?, block_table?"
_EXTRAS = (
    f"{_unused('query_padding_size kv_padding_size')}, key_antiquant_scale?, "
    "key_antiquant_offset?, value_antiquant_scale?, value_antiquant_offset?, "
    f"{_unused('key_shared_prefix value_shared_prefix')}"
)
_SERVING = dict.fromkeys(("key", "value", "key_rope"), CACHED)
_SERVING |= {"atten_mask": MASKS, "block_table": INDICES}
_SETTINGS = "num_heads, scale, pre_tokens, next_tokens, input_layout, num_key_value_heads"
_PROMPT_LAYOUTS = *PLAIN, "BNSD_BSND"
_FUSED_LAYOUTS = (
    *_PROMPT_LAYOUTS, "BSH_BNSD", "BSND_BNSD", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "NSD", "NTD",
    "NTD_TND", "TND_NTD",
)  # fmt: skip


def _only(tensors: View | tuple[View, ...], name: str) -> View:
    entries = tensors if isinstance(tensors, tuple) else (tensors,)
    require(
        len(entries) == 1,
        f"{name} has {len(entries)} tensors, but only a list of one is supported",
    )
    require(not entries[0].is_scalar, f"{name} is a number, not a tensor")
    return entries[0]


def _log_sum_exp(top: Value, total: Value) -> Value:
    return top + log(total)


def _node(call: Call, *extra: Result | None) -> Node:
    def lower(plan: Plan, out: View, lse: View | None = None) -> None:
        problem, out, scale = call.prepared(plan), call.like_out(out), call.quantisation.value.scale
        parts = [plan.scratch(lse.shape, problem.compute) for _ in range(2)] if lse else []
        statistics = Statistics(*map(call.statistic, parts)) if lse else None
        unscaled = call.scratch(plan, out, out.shape[3]) if scale else out
        attend(plan, problem, unscaled, statistics)
        if scale:
            call.scale_heads(plan, out, unscaled, scale)
        if lse:
            map_elements(plan, _log_sum_exp, [lse], parts, work=20, name="log-sum-exp")

    results = [Result(call.out_shape, call.dtype), *extra]
    return Node(results, lower, widens=True, checks=call.checks)


@operator(
    f"PromptFlashAttentionV3({_INPUTS}, actual_seq_lengths_kv?, {_QUANTISATION}, {_SETTINGS}, "
    "sparse_mode, inner_precise, out)",
    "PromptFlashAttention(query, key, value, padding_mask: UnusedView, atten_mask?, "
    f"actual_seq_lengths?, {_SETTINGS}, out)",
    dtypes=FLOATS,
    others={"atten_mask": MASKS},
)
def prompt_flash_attention(
    query: View, key: View, value: View, num_heads: int, input_layout: str, *,
    pse_shift: View | None = None, atten_mask: View | None = None, scale: Real | None = None,
    sparse_mode: int = 0, pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT,
    actual_seq_lengths: LateInts | None = None, actual_seq_lengths_kv: LateInts | None = None,
    num_key_value_heads: int = 0, inner_precise: int = 0,
) -> Node:  # fmt: skip
    """`softmax(scale * query @ key.T + pse_shift) @ value`, for padded sequences.

    Layouts, masks and modes are as in `flash_attention_score`, but `pse_shift` is not scaled. It
    and the mask may be padded past the queries and the keys. BNSD_BSND takes BNSD and gives BSND.

    The lists have the number of queries and of keys in each sequence, or one number for all, and
    may go on past the batch. With TND they say where each sequence ends. They are bound at launch,
    so new lengths replan nothing. Keys and values past the length are never read, and queries past
    it give zeros. `num_key_value_heads` is the key's number of heads, or 0 to take it from the
    shapes.

    The tensors for quantisation and `padding_mask` are not supported, and must be null.
    """
    call = checked(
        query, key, value, num_heads=num_heads, input_layout=input_layout, scale=scale,
        bias=pse_shift, mask=atten_mask, lengths=(actual_seq_lengths, actual_seq_lengths_kv),
        key_heads=num_key_value_heads, sparse_mode=sparse_mode, limits=(pre_tokens, next_tokens),
        inner_precise=inner_precise, layouts=_PROMPT_LAYOUTS, may_be_padded=True,
    )  # fmt: skip
    return _node(call)


@operator(
    f"IncreFlashAttentionV4({_INPUTS}, {_QUANTISATION}, {_CACHE}, kv_padding_size: UnusedView, "
    "num_heads, scale, input_layout, num_key_value_heads, block_size, inner_precise, out)",
    dtypes=FLOATS,
    others=_SERVING,
)
def incre_flash_attention(
    query: View, key: Operands, value: Operands, num_heads: int, input_layout: str, *,
    pse_shift: View | None = None, atten_mask: View | None = None, scale: Real | None = None,
    actual_seq_lengths: LateInts | None = None, num_key_value_heads: int = 0,
    inner_precise: int = 0, block_table: View | None = None, block_size: int = 0,
    antiquant_scale: View | None = None, antiquant_offset: View | None = None,
) -> Node:  # fmt: skip
    """`prompt_flash_attention` for one new token, where `actual_seq_lengths` counts the keys.

    The key and the value are each a tensor or a list of one. They may be a cache of any capacity,
    which may be paged and quantised as in `fused_infer_attention_score`. `kv_padding_size`, and the
    tensors for a quantised query or result, are not supported and must be null.
    """
    require(input_layout != "TND", "input_layout is TND, but this operator has no packed form")
    factors = paired(Factors(antiquant_scale, antiquant_offset), Factors(), Factors())
    call = checked(
        query, _only(key, "key"), _only(value, "value"), num_heads=num_heads,
        input_layout=input_layout, scale=scale, bias=pse_shift, mask=atten_mask,
        lengths=(None, actual_seq_lengths), key_heads=num_key_value_heads,
        inner_precise=inner_precise, may_be_padded=True, block_table=block_table,
        block_size=block_size, quantisation=Quantisation(*factors),
    )  # fmt: skip
    positions = call.problem.query.shape[2]
    require(positions == 1, f"query {query.shape} has {positions} positions, but must have 1")
    return _node(call)


def _fused(version: int, tensors: str = "", modes: str = "") -> str:
    """Each version adds some tensors and modes."""
    return (
        f"FusedInferAttentionScoreV{version}({_INPUTS}, actual_seq_lengths_kv?, {_QUANTISATION}, "
        f"{_CACHE}, {_EXTRAS}, actual_shared_prefix_len: UnusedInts{tensors}, {_SETTINGS}, "
        "sparse_mode, inner_precise, block_size, antiquant_mode: UnusedInt, softmax_lse_flag, "
        f"key_antiquant_mode: UnusedInt, value_antiquant_mode: UnusedInt{modes}, out, "
        "softmax_lse: Out?)"
    )


_ROPES = ", query_rope?, key_rope?, key_rope_antiquant_scale?"
_SINK = f"{_ROPES}, dequant_scale_query: UnusedView, learnable_sink?"
_STARTS = f"{_SINK}, q_start_idx: UnusedInts, kv_start_idx: UnusedInts"


@operator(
    _fused(2),
    _fused(3, _ROPES),
    _fused(4, _SINK, ", query_quant_mode: UnusedInt"),
    _fused(5, _STARTS, ", query_quant_mode: UnusedInt, pse_type: UnusedInt"),
    dtypes=FLOATS,
    others=_SERVING,
    returns="out, softmax_lse",
)
def fused_infer_attention_score(
    query: View, key: Operands, value: Operands, num_heads: int, input_layout: str, *,
    pse_shift: View | None = None, atten_mask: View | None = None, scale: Real | None = None,
    sparse_mode: int = 0, pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT,
    actual_seq_lengths: LateInts | None = None, actual_seq_lengths_kv: LateInts | None = None,
    num_key_value_heads: int = 0, inner_precise: int = 0, softmax_lse_flag: bool = False,
    block_table: View | None = None, block_size: int = 0,
    antiquant_scale: View | None = None, antiquant_offset: View | None = None,
    key_antiquant_scale: View | None = None, key_antiquant_offset: View | None = None,
    value_antiquant_scale: View | None = None, value_antiquant_offset: View | None = None,
    query_rope: View | None = None, key_rope: View | None = None,
    key_rope_antiquant_scale: View | None = None, learnable_sink: View | None = None,
) -> Node:  # fmt: skip
    """`prompt_flash_attention`, where the key and the value are each a tensor or a list of one.

    With one query, unless the sequences are packed, it is `incre_flash_attention`: as on an NPU,
    `sparse_mode`, `pre_tokens`, `next_tokens` and `actual_seq_lengths` then have no effect.

    It also takes the layouts NSD and NTD. In BSH_BNSD, BSND_BNSD, BSH_NBSD, BSND_NBSD, BNSD_NBSD,
    NTD_TND and TND_NTD, the second name is that of the result.

    With `softmax_lse_flag` it also gives each query's log(sum(exp(scores))), as float32
    [B, N, S, 1] or [T, N, 1]; that is -inf for a query that sees no key.

    With a `block_table`, key j of sequence b is row `j % block_size` of the cache's block
    `block_table[b, j // block_size]`. A cache is [blocks, block_size, N * D],
    [blocks, N, block_size, D] or [blocks, N, D / d, block_size, d], and is read where it lies.
    `actual_seq_lengths_kv` is then required, and counts each sequence's keys even with TND. A block
    that is needed and out of range fails at synchronise. `block_size` may be 0 to take it from the
    shapes, and any number without a table.

    An INT8 cache stands for `(cache + offset) * scale`. Each factor has one element, or N * D.
    `antiquant_scale` and `antiquant_offset` hold those of the key and the value along a first axis.

    `query_rope` and `key_rope` continue the heads of the query and the key, as in multi-head latent
    attention. `learnable_sink` has a score for each query head, which joins every softmax.

    Padding sizes, shared prefixes, start indices, `pse_type`, factors for each token, and a
    quantised query or result are not supported: their tensors must be null, and their modes 0.
    """
    factors = paired(
        Factors(antiquant_scale, antiquant_offset),
        Factors(key_antiquant_scale, key_antiquant_offset),
        Factors(value_antiquant_scale, value_antiquant_offset),
    )
    call = checked(
        query, _only(key, "key"), _only(value, "value"), num_heads=num_heads,
        input_layout=input_layout, scale=scale, bias=pse_shift, mask=atten_mask,
        lengths=(actual_seq_lengths, actual_seq_lengths_kv), key_heads=num_key_value_heads,
        sparse_mode=sparse_mode, limits=(pre_tokens, next_tokens), inner_precise=inner_precise,
        layouts=_FUSED_LAYOUTS, may_be_padded=True, decodes=True, block_table=block_table,
        block_size=block_size, ropes=(query_rope, key_rope), sink=learnable_sink,
        quantisation=Quantisation(*factors, Factors(key_rope_antiquant_scale)),
    )  # fmt: skip
    lse = Result(call.by_query(1), FLOAT32)
    return _node(call, lse if softmax_lse_flag else None)


def _length(given: Value, most: Value) -> Value:
    fail_where(~below(given.to(INT64), most + 1), given, most)
    return given


@operator(dtypes=FLOATS, others={"block_table": INDICES, "context_lens": INDICES})
def paged_attention(
    query: View, key_cache: View, value_cache: View, block_table: View, context_lens: View,
    scale: Real | None = None,
) -> Node:  # fmt: skip
    """Attention of one new token for each sequence, [B, N, D], over its paged cache.

    The caches are [blocks, block_size, heads, D], with a table as in `fused_infer_attention_score`.
    `context_lens` is a tensor that counts each sequence's keys. It is read when the work runs, so a
    captured graph follows it.
    """
    check_rank(query, 3)
    check_shape(context_lens, query.shape[:1])
    for cache in key_cache, value_cache:
        check_rank(cache, 4)
    call = checked(
        query.unsqueeze(1), key_cache.move(2, 1), value_cache.move(2, 1), num_heads=query.shape[1],
        input_layout="BSND", scale=scale, bias=None, mask=None, lengths=(None, context_lens),
        inner_precise=0, block_table=block_table,
    )  # fmt: skip

    def lower(plan: Plan, out: View) -> None:
        lengths = plan.scratch(context_lens.shape, INT64)
        fault = "context_lens has the value {0}, but each length must be from 0 to {1}"
        sources = context_lens, integer(call.problem.keys)
        map_elements(plan, _length, [lengths], sources, fault=fault, name="check the lengths")
        attend(plan, replace(call.problem, key_lengths=lengths), out.unsqueeze(2))

    shape = *query.shape[:2], value_cache.shape[3]
    return Node([Result(shape, call.dtype)], lower, widens=True)
