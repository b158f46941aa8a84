"""Attention for inference: over a prompt, for one more token, and the form that does both."""

from __future__ import annotations

from aclops.codegen.math.logarithm import log
from aclops.codegen.value import Value
from aclops.core.dtypes import FLOAT32, FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.attention import Statistics, attend
from aclops.kernels.map import map_elements
from aclops.ops.attention.arguments import MASKS, NO_LIMIT, Call, checked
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


def _only(tensors: View | tuple[View, ...], name: str) -> View:
    entries = tensors if isinstance(tensors, tuple) else (tensors,)
    require(
        len(entries) == 1,
        f"{name} has {len(entries)} tensors, but only a list of one has a documented meaning",
    )
    require(not entries[0].is_scalar, f"{name} is a number, not a tensor")
    return entries[0]


def _log_sum_exp(top: Value, total: Value) -> Value:
    return top + log(total)


def _node(call: Call, *extra: Result | None) -> Node:
    problem, layout = call.problem, call.layout

    def lower(plan: Plan, out: View, lse: View | None = None) -> None:
        parts = [plan.scratch(lse.shape, problem.compute) for _ in range(2)] if lse else []
        statistics = Statistics(*map(layout.statistic, parts)) if lse else None
        attend(plan, problem, call.like_query(out), statistics)
        if lse:
            map_elements(plan, _log_sum_exp, [lse], parts, work=20, name="log-sum-exp")

    return Node([Result(call.out_shape, problem.query.dtype), *extra], lower, checks=call.checks)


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
    """The result of `flash_attention_score`, with `pse_shift` as its `pse`, for padded sequences.

    The lists have the number of queries and of keys in each sequence, or one number for all. With
    TND they say where each sequence ends. They are bound at launch, so new lengths replan nothing.
    Keys and values past the length are never read, and queries past it give zeros.
    `num_key_value_heads` is the key's number of heads, or 0 to take it from the shapes.

    The tensors for quantisation and `padding_mask` have no documented meaning, and must be null.
    """
    call = checked(
        query, key, value, num_heads=num_heads, input_layout=input_layout, scale=scale,
        bias=pse_shift, mask=atten_mask, lengths=(actual_seq_lengths, actual_seq_lengths_kv),
        key_heads=num_key_value_heads, sparse_mode=sparse_mode, limits=(pre_tokens, next_tokens),
        inner_precise=inner_precise,
    )  # fmt: skip
    return _node(call)


@operator(
    f"IncreFlashAttentionV4({_INPUTS}, {_QUANTISATION}, {_CACHE}, kv_padding_size: UnusedView, "
    "num_heads, scale, input_layout, num_key_value_heads, block_size: UnusedInt, inner_precise, "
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
    The tensors for quantisation, paging and padding have no documented meaning and must be null,
    and `block_size` must be 0.
    """
    require(input_layout != "TND", "input_layout is TND, but this operator has no packed form")
    call = checked(
        query, _only(key, "key"), _only(value, "value"), num_heads=num_heads,
        input_layout=input_layout, scale=scale, bias=pse_shift, mask=atten_mask,
        lengths=(None, actual_seq_lengths), key_heads=num_key_value_heads,
        inner_precise=inner_precise,
    )  # fmt: skip
    positions = call.problem.query.shape[2]
    require(positions == 1, f"query {query.shape} has {positions} positions, but must have 1")
    return _node(call)


@operator(
    f"FusedInferAttentionScoreV2({_INPUTS}, actual_seq_lengths_kv?, {_QUANTISATION}, {_CACHE}, "
    f"{_EXTRAS}, actual_shared_prefix_len: UnusedInts, {_SETTINGS}, sparse_mode, inner_precise, "
    "block_size: UnusedInt, antiquant_mode: UnusedInt, softmax_lse_flag, "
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

    With `softmax_lse_flag` it also gives each query's log(sum(exp(scores))), as float32
    [B, N, S, 1] or [T, N, 1]; that is -inf for a query that sees no key. The arguments for
    quantisation, paging, padding and shared prefixes have no documented meaning, and must be null
    or 0.
    """
    call = checked(
        query, _only(key, "key"), _only(value, "value"), num_heads=num_heads,
        input_layout=input_layout, scale=scale, bias=pse_shift, mask=atten_mask,
        lengths=(actual_seq_lengths, actual_seq_lengths_kv), key_heads=num_key_value_heads,
        sparse_mode=sparse_mode, limits=(pre_tokens, next_tokens), inner_precise=inner_precise,
    )  # fmt: skip
    lse = Result(call.layout.by_query(call.problem, 1), FLOAT32)
    return _node(call, lse if softmax_lse_flag else None)
