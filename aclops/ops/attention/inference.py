"""Attention for inference: over a prompt, for one more token, and the form that does both."""

from __future__ import annotations

from aclops.codegen.math.logarithm import log
from aclops.codegen.value import Value
from aclops.core.dtypes import FLOAT32, FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.attention import Statistics, attend
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.attention.arguments import NO_LIMIT, Call, checked
from aclops.ops.attention.layouts import PLAIN
from aclops.ops.attention.masks import MASKS
from aclops.ops.checks import require
from aclops.ops.declare import LateInts, Operands, Real, operator


def _unused(names: str) -> str:
    return ", ".join(f"{name}: UnusedView" for name in names.split())


_INPUTS = "query, key, value, pse_shift?, atten_mask?, actual_seq_lengths?"
_QUANTISATION = _unused("dequant_scale1 quant_scale1 dequant_scale2 quant_scale2 quant_offset2")
_CACHE = _unused("antiquant_scale antiquant_offset block_table")
_EXTRAS = _unused(
    "query_padding_size kv_padding_size key_antiquant_scale key_antiquant_offset "
    "value_antiquant_scale value_antiquant_offset key_shared_prefix value_shared_prefix"
)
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
    problem = call.problem

    def lower(plan: Plan, out: View, lse: View | None = None) -> None:
        parts = [plan.scratch(lse.shape, problem.compute) for _ in range(2)] if lse else []
        statistics = Statistics(*map(call.statistic, parts)) if lse else None
        call.verify(plan)
        attend(plan, problem, call.like_out(out), statistics)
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
    "num_heads, scale, input_layout, num_key_value_heads, block_size: int, inner_precise, "
    "out)",
    dtypes=FLOATS,
    others={"atten_mask": MASKS},
)
def incre_flash_attention(
    query: View, key: Operands, value: Operands, num_heads: int, input_layout: str, *,
    pse_shift: View | None = None, atten_mask: View | None = None, scale: Real | None = None,
    actual_seq_lengths: LateInts | None = None, num_key_value_heads: int = 0,
    inner_precise: int = 0,
) -> Node:  # fmt: skip
    """`prompt_flash_attention` for one new token, where `actual_seq_lengths` counts the keys.

    The key and the value are each a tensor or a list of one. They may be a cache of any capacity.
    The tensors for quantisation, paging and padding are not supported, and must be null.
    `block_size` belongs to paging, so it may have any value.
    """
    require(input_layout != "TND", "input_layout is TND, but this operator has no packed form")
    call = checked(
        query, _only(key, "key"), _only(value, "value"), num_heads=num_heads,
        input_layout=input_layout, scale=scale, bias=pse_shift, mask=atten_mask,
        lengths=(None, actual_seq_lengths), key_heads=num_key_value_heads,
        inner_precise=inner_precise, may_be_padded=True,
    )  # fmt: skip
    positions = call.problem.query.shape[2]
    require(positions == 1, f"query {query.shape} has {positions} positions, but must have 1")
    return _node(call)


@operator(
    f"FusedInferAttentionScoreV2({_INPUTS}, actual_seq_lengths_kv?, {_QUANTISATION}, {_CACHE}, "
    f"{_EXTRAS}, actual_shared_prefix_len: UnusedInts, {_SETTINGS}, sparse_mode, inner_precise, "
    "block_size: int, antiquant_mode: UnusedInt, softmax_lse_flag, "
    "key_antiquant_mode: UnusedInt, value_antiquant_mode: UnusedInt, out, softmax_lse: Out?)",
    dtypes=FLOATS,
    others={"atten_mask": MASKS},
    returns="out, softmax_lse",
)
def fused_infer_attention_score(
    query: View, key: Operands, value: Operands, num_heads: int, input_layout: str, *,
    pse_shift: View | None = None, atten_mask: View | None = None, scale: Real | None = None,
    sparse_mode: int = 0, pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT,
    actual_seq_lengths: LateInts | None = None, actual_seq_lengths_kv: LateInts | None = None,
    num_key_value_heads: int = 0, inner_precise: int = 0, softmax_lse_flag: bool = False,
) -> Node:  # fmt: skip
    """`prompt_flash_attention`, where the key and the value are each a tensor or a list of one.

    With one query, unless the sequences are packed, it is `incre_flash_attention`: as on an NPU,
    `sparse_mode`, `pre_tokens`, `next_tokens` and `actual_seq_lengths` then have no effect.

    It also takes the layouts NSD and NTD. In BSH_BNSD, BSND_BNSD, BSH_NBSD, BSND_NBSD, BNSD_NBSD,
    NTD_TND and TND_NTD, the second name is that of the result.

    With `softmax_lse_flag` it also gives each query's log(sum(exp(scores))), as float32
    [B, N, S, 1] or [T, N, 1]; that is -inf for a query that sees no key. The arguments for
    quantisation, paging, padding and shared prefixes are not supported, and must be null or 0.
    Only `block_size` may have any value.
    """
    call = checked(
        query, _only(key, "key"), _only(value, "value"), num_heads=num_heads,
        input_layout=input_layout, scale=scale, bias=pse_shift, mask=atten_mask,
        lengths=(actual_seq_lengths, actual_seq_lengths_kv), key_heads=num_key_value_heads,
        sparse_mode=sparse_mode, limits=(pre_tokens, next_tokens), inner_precise=inner_precise,
        layouts=_FUSED_LAYOUTS, may_be_padded=True, decodes=True,
    )  # fmt: skip
    lse = Result(call.by_query(1), FLOAT32)
    return _node(call, lse if softmax_lse_flag else None)
