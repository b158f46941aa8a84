"""FlashAttentionScore, its form for packed sequences, and their gradients."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from operator import mul
from typing import Any

import numpy as np

from aclops.codegen.math.exponential import exp
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOAT32, FLOATS, UINT8, Array
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.status import invalid
from aclops.core.view import View
from aclops.kernels.attention import Attention, Gradients, Statistics, attend, attend_backward
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.attention.arguments import NO_LIMIT, Call, checked
from aclops.ops.attention.masks import MASKS, by_pair
from aclops.ops.checks import check_shape, product_type, require
from aclops.ops.declare import LateInts, Real, operator
from aclops.ops.gradients import F, gradient

_REPEATS = 8  # of each statistic
_COMPRESSED_ROWS = 1024  # of an ALiBi bias of which only the last rows are passed
_OTHERS = {"atten_mask": MASKS, "drop_mask": (UINT8,)}
_SOFTMAX_LAYOUTS = "", "same_as_input"

# The pieces of the prototypes.
_QKV, _WITH_ROPES = "query, key, value", "query, query_rope?, key, key_rope?, value"
_MASKING = "pse?, drop_mask?, padding_mask: UnusedView, atten_mask?"
_SAVED = f"grad_out, {_MASKING}, softmax_max?, softmax_sum?, softmax_in: UnusedView, attention_in?"
_PREFIX, _STARTS = "prefix: UnusedInts", "q_start_idx: UnusedInts, kv_start_idx: UnusedInts"
_LENGTHS = f"{_PREFIX}, actual_seq_qlen?, actual_seq_kvlen?"
_HEADS = "scale, keep_prob, pre_tokens, next_tokens, num_heads, input_layout"
_SETTINGS = f"{_HEADS}, inner_precise, sparse_mode"
_LATER = f"{_STARTS}, {_SETTINGS}, pse_type"
_SCALES = "d_scale_q: UnusedView, d_scale_k: UnusedView, d_scale_v: UnusedView"
_SEED = "seed: int, offset: int"
_OUTPUTS = "softmax_max: Out, softmax_sum: Out, softmax_out: UnusedOut, out"


def _grads(names: str) -> str:
    required = "query", "key", "value"
    return ", ".join(f"grad_{n}=grad_{n}: Out{'?' * (n not in required)}" for n in names.split())


_GRADS, _ROPE_GRADS = (
    _grads("query key value pse"),
    _grads("query query_rope key key_rope value pse"),
)


def _covers(bits: int, heads: int, query_ends: Array, key_ends: Array) -> bool:
    queries, keys = (np.diff(np.maximum.accumulate(e), prepend=0) for e in (query_ends, key_ends))
    return heads * sum(map(mul, queries.tolist(), keys.tolist())) <= bits


def _with_dropout(call: Call, mask: View | None, keep_prob: float) -> Call:
    problem, checks = call.problem, call.checks
    require(0 < keep_prob <= 1, f"keep_prob is {keep_prob}, but must be above 0 and at most 1")
    if not (mask and mask.size):
        is_idle = keep_prob == 1 or not problem.rows * problem.keys
        require(is_idle, f"keep_prob is {keep_prob}, which needs a drop_mask")
        return call
    message = f"drop_mask has {mask.size} bytes, but needs at least 4, and a bit for each score"
    fits = problem.packed or 8 * mask.size >= problem.rows * problem.keys
    require(fits and mask.size >= 4, message)
    if problem.query_lengths and problem.key_lengths:
        ends = problem.query_lengths, problem.key_lengths
        checks = [*checks, Check(ends, partial(_covers, 8 * mask.size, problem.heads), message)]
    problem = replace(problem, drop_mask=mask, keep_prob=keep_prob)
    return replace(call, problem=problem, checks=checks)


def _checked(
    query: View, key: View, value: View, *, keep_prob: float, scale_pse: bool, implicit_mask: bool,
    bias: View | None, mask: View | None, sparse_mode: int, drop_mask: View | None, pse_type: int,
    softmax_layout: str, **options: Any,
) -> Call:  # fmt: skip
    require(pse_type == 1, f"pse_type is {pse_type}, but only 1 has a documented meaning")
    require(
        softmax_layout in _SOFTMAX_LAYOUTS,
        f"softmax_layout is {softmax_layout!r}, but must be one of {_SOFTMAX_LAYOUTS}",
    )
    if not (mask or implicit_mask) and 0 <= sparse_mode <= 4:
        sparse_mode = 0
    call = checked(query, key, value, bias=bias, mask=mask, sparse_mode=sparse_mode, **options)
    problem = call.problem
    for lengths in filter(None, (problem.query_lengths, problem.key_lengths)):
        require(problem.packed, f"{lengths.name} is set, which needs input_layout TND")
    require(problem.packed or not softmax_layout, "softmax_layout needs input_layout TND")
    if bias and problem.packed and bias.shape[-2] == _COMPRESSED_ROWS < bias.shape[-1]:
        raise invalid(f"pse has shape {bias.shape}, but compressed ALiBi is not supported")
    in_blocks = problem.packed and not softmax_layout
    problem = replace(problem, scales_bias=scale_pse, statistics_in_blocks=in_blocks)
    return _with_dropout(replace(call, problem=problem), drop_mask, keep_prob)


def _prepared(plan: Plan, call: Call) -> Attention:
    problem = call.prepared(plan)
    return replace(problem, drop_mask=problem.drop_mask and dense(plan, problem.drop_mask))


def _statistics(call: Call, *views: View) -> Statistics:
    """If they are in blocks, they must be contiguous."""
    found = [call.statistic(view) for view in views]
    if call.problem.statistics_in_blocks:
        found = [view.strided(view.shape, (0, view.shape[3], view.shape[3], 1)) for view in found]
    return Statistics(*found)


@operator(
    f"FlashAttentionScore({_QKV}, {_MASKING}, {_PREFIX}, {_SETTINGS}, {_OUTPUTS})",
    f"FlashAttentionScoreV2({_QKV}, {_MASKING}, {_PREFIX}, {_LATER}, {_OUTPUTS})",
    f"FlashAttentionScoreV3({_QKV}, {_MASKING}, sink?, {_PREFIX}, {_LATER}, {_OUTPUTS})",
    f"FlashAttentionScoreV4({_QKV}, {_MASKING}, query_rope?, key_rope?, {_SCALES}, sink?, "
    f"{_LENGTHS}, {_STARTS}, {_SETTINGS}, out_dtype: UnusedInt, pse_type, softmax_layout, "
    f"{_SEED}, {_OUTPUTS})",
    f"FlashAttentionVarLenScore({_QKV}, {_MASKING}, {_LENGTHS}, {_SETTINGS}, {_OUTPUTS})",
    f"FlashAttentionVarLenScoreV2({_QKV}, {_MASKING}, {_LENGTHS}, {_LATER}, {_OUTPUTS})",
    f"FlashAttentionVarLenScoreV3({_WITH_ROPES}, {_MASKING}, {_LENGTHS}, {_LATER}, {_OUTPUTS})",
    f"FlashAttentionVarLenScoreV4({_QKV}, {_MASKING}, {_LENGTHS}, {_SETTINGS}, softmax_layout, "
    f"{_OUTPUTS})",
    f"FlashAttentionVarLenScoreV5({_WITH_ROPES}, {_MASKING}, sink?, {_LENGTHS}, {_LATER}, "
    f"softmax_layout, {_OUTPUTS})",
    dtypes=FLOATS,
    others=_OTHERS,
    in_c={"implicit_mask": False},
    returns="softmax_max, softmax_sum, out",
)
def flash_attention_score(
    query: View, key: View, value: View, num_heads: int, input_layout: str, *,
    pse: View | None = None, atten_mask: View | None = None, scale: Real | None = None,
    sparse_mode: int = 0, pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT,
    actual_seq_qlen: LateInts | None = None, actual_seq_kvlen: LateInts | None = None,
    keep_prob: float = 1.0, inner_precise: int = 0, scale_pse: bool = True,
    implicit_mask: bool = True, drop_mask: View | None = None, query_rope: View | None = None,
    key_rope: View | None = None, sink: View | None = None, pse_type: int = 1,
    softmax_layout: str = "",
) -> Node:  # fmt: skip
    """`softmax(scale * (query @ key.T + pse)) @ value`, with the statistics for its gradient.

    `input_layout` is BSH, SBH, BSND, SBND, BNSD or TND: B is the batch, S the positions, N the
    heads, D their size, H is N * D, and T the positions of packed sequences. The key and the value
    may have fewer heads, each shared by neighbouring query heads, and the value may have another D.
    The three may mix 16 and 32-bit floats, and then give float32. `scale` defaults to 1 / sqrt(D).
    With `scale_pse=False` it leaves `pse` alone.

    TND needs both lists, which say where each sequence ends; they are bound at launch. Zeros at the
    end of a list leave sequences out, and the positions that remain give zeros.

    True in `atten_mask` excludes a key. It and `pse` broadcast to [B, N, queries, keys]. Rank 3
    leaves out N, and rank 2 is [queries, keys], or [B, keys] if there is one query. With TND they
    are indexed within each sequence, and cover the longest. A query that sees no key gives zeros.

    | `sparse_mode` | Query i sees the keys that the mask leaves, |
    |---|---|
    | 0 | from i - `pre_tokens` to i + `next_tokens` if there is a mask; all keys if there is none |
    | 1 | all of them; it needs a mask |
    | 2 | up to i |
    | 3 | up to i + d, where d is the sequence's keys less its queries |
    | 4 | from i + d - `pre_tokens` to i + d + `next_tokens` |

    In modes 2 to 4, a mask of 2048 x 2048 stands for the band. It must be the triangle that NPU
    programs pass, true above the diagonal, or the call fails at synchronise. Python needs no mask
    for them. In C, as on an NPU, and with `implicit_mask=False`, a call without a mask sees all the
    keys in every mode.

    `softmax_max` has each query's greatest score, and `softmax_sum` the sum of
    exp(score - greatest). They are float32 [B, N, S, 8], with each value 8 times. With TND their
    shape is [T, N, 8], but they hold one block of [N, length, 8] for each sequence in turn,
    unless `softmax_layout` is "same_as_input". Every `inner_precise` from 0 to 3 gives full
    accuracy. The limit is 2^44 scores, and the workspace holds none of them.

    `query_rope` and `key_rope` continue the heads of the query and the key. `sink` has a score for
    each query head, which joins every softmax and its statistics.

    A `keep_prob` below 1 needs a `drop_mask`, as `dropout_gen_mask` makes it for
    [B, N, queries, keys]. With TND it covers [N, queries, keys] of each sequence in turn. The seed
    and the offset of the fourth version only describe that mask.

    `padding_mask`, `prefix`, `softmax_out`, the start indices and the scales of float8 are not
    supported and must be null or empty. Nor is a `pse_type` other than 1, or a `pse` that is
    compressed to its last 1024 rows.
    """
    call = _checked(
        query, key, value, num_heads=num_heads, input_layout=input_layout, scale=scale, bias=pse,
        mask=atten_mask, lengths=(actual_seq_qlen, actual_seq_kvlen), sparse_mode=sparse_mode,
        limits=(pre_tokens, next_tokens), inner_precise=inner_precise, keep_prob=keep_prob,
        scale_pse=scale_pse, implicit_mask=implicit_mask, drop_mask=drop_mask, sink=sink,
        ropes=(query_rope, key_rope), pse_type=pse_type, softmax_layout=softmax_layout,
    )  # fmt: skip

    def lower(plan: Plan, top: View, summed: View, out: View) -> None:
        problem = _prepared(plan, call)
        with ExitStack() as stack:
            if problem.statistics_in_blocks:
                top, summed = (stack.enter_context(dense_output(plan, v)) for v in (top, summed))
            attend(plan, problem, call.like_out(out), _statistics(call, top, summed))

    statistic = Result(call.by_query(_REPEATS), FLOAT32)
    results = [statistic, statistic, Result(call.out_shape, call.dtype)]
    return Node(results, lower, widens=True, checks=call.checks)


def _forward_results(
    plan: Plan, call: Call, top: View | None, summed: View | None, out: View | None
) -> tuple[View, Statistics]:
    """The caller's, if it gave them all and float32 statistics are precise enough."""
    problem = call.problem
    if top and summed and out and problem.compute is FLOAT32:
        saved = (dense(plan, view) if problem.packed else view for view in (top, summed))
        return call.like_out(out), _statistics(call, *saved)
    out, top, summed = (
        plan.scratch(call.by_query(length), problem.compute) for length in (problem.sizes[1], 1, 1)
    )
    out, statistics = call.statistic(out), _statistics(call, top, summed)
    attend(plan, problem, out, statistics)
    return out, statistics


def _sink_term(g: Value, out: Value, top: Value, summed: Value, sink: Value) -> Value:
    """The sink's weight, times the mean that the softmax's gradient subtracts."""
    weight = exp(sink.to(top.dtype) - top) / summed
    return where(summed > 0, -weight * g * out, 0)


def _sink_gradient(plan: Plan, call: Call, to: View, sink: View, *rows: View) -> None:
    """`rows` are the result's gradient, the result, and its statistics by query."""
    sources = [call.once(view) for view in rows]
    sources[2:] = (view.narrow(3, 0, 1) for view in sources[2:])
    by_head = [view.unsqueeze(1).unsqueeze(1).unsqueeze(0) for view in (to, sink)]
    sources = [view.expand(sources[0].shape) for view in (*sources, by_head[1])]
    reduce_axes(
        plan, total(call.problem.compute), by_head[:1], sources, (0, 2, 3), terms=_sink_term,
        work=20, name="gradient of the sink",
    )  # fmt: skip


@operator(
    f"FlashAttentionScoreGrad({_QKV}, {_SAVED}, {_PREFIX}, {_SETTINGS}, {_GRADS})",
    f"FlashAttentionScoreGradV2({_QKV}, {_SAVED}, {_PREFIX}, {_LATER}, {_GRADS})",
    f"FlashAttentionScoreGradV3({_QKV}, {_SAVED}, sink?, {_PREFIX}, {_LATER}, {_GRADS}, "
    f"{_grads('sink')})",
    f"FlashAttentionScoreGradV4({_QKV}, {_SAVED}, sink?, query_rope?, key_rope?, {_SCALES}, "
    f"d_scale_dy: UnusedView, d_scale_o: UnusedView, {_LENGTHS}, {_STARTS}, {_HEADS}, "
    f"softmax_layout, inner_precise, sparse_mode, pse_type, {_SEED}, out_dtype: UnusedInt, "
    f"{_grads('query key value query_rope key_rope pse sink')})",
    f"FlashAttentionUnpaddingScoreGrad({_QKV}, {_SAVED}, {_LENGTHS}, {_SETTINGS}, {_GRADS})",
    f"FlashAttentionUnpaddingScoreGradV2({_QKV}, {_SAVED}, {_LENGTHS}, {_LATER}, {_GRADS})",
    f"FlashAttentionUnpaddingScoreGradV3({_WITH_ROPES}, {_SAVED}, {_LENGTHS}, {_LATER}, "
    f"{_ROPE_GRADS})",
    f"FlashAttentionUnpaddingScoreGradV4({_QKV}, {_SAVED}, {_LENGTHS}, {_SETTINGS}, {_GRADS}, "
    "softmax_layout)",
    f"FlashAttentionUnpaddingScoreGradV5({_WITH_ROPES}, {_SAVED}, sink?, {_LENGTHS}, {_LATER}, "
    f"softmax_layout, {_ROPE_GRADS}, {_grads('sink')})",
    dtypes=FLOATS,
    others={**_OTHERS, "softmax_max": (FLOAT32,), "softmax_sum": (FLOAT32,)},
    in_c={"implicit_mask": False},
    returns="grad_query, grad_key, grad_value, grad_pse, grad_query_rope, grad_key_rope, grad_sink",
)
def flash_attention_score_grad(
    query: View, key: View, value: View, grad_out: View, num_heads: int, input_layout: str, *,
    softmax_max: View | None = None, softmax_sum: View | None = None,
    attention_in: View | None = None,
    pse: View | None = None, atten_mask: View | None = None, scale: Real | None = None,
    sparse_mode: int = 0, pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT,
    actual_seq_qlen: LateInts | None = None, actual_seq_kvlen: LateInts | None = None,
    keep_prob: float = 1.0, inner_precise: int = 0, scale_pse: bool = True,
    implicit_mask: bool = True, drop_mask: View | None = None, query_rope: View | None = None,
    key_rope: View | None = None, sink: View | None = None, pse_type: int = 1,
    softmax_layout: str = "",
) -> Node:  # fmt: skip
    """The gradients of `flash_attention_score`, whose arguments it shares.

    `softmax_max`, `softmax_sum` and `attention_in` are that operator's results. They are computed
    again if one is missing, and for float64, where float32 statistics are too coarse.

    There is a `grad_pse` only with a `pse`, and likewise for the rotary parts and the sink. C may
    pass a null or an empty vector to go without one of those.
    The workspace grows in proportion to the sequences, plus a `grad_pse` for each head of each
    sequence if they share it. `softmax_in` is not supported, and must be null or empty.
    """
    call = _checked(
        query, key, value, num_heads=num_heads, input_layout=input_layout, scale=scale, bias=pse,
        mask=atten_mask, lengths=(actual_seq_qlen, actual_seq_kvlen), sparse_mode=sparse_mode,
        limits=(pre_tokens, next_tokens), inner_precise=inner_precise, keep_prob=keep_prob,
        scale_pse=scale_pse, implicit_mask=implicit_mask, drop_mask=drop_mask, sink=sink,
        ropes=(query_rope, key_rope), pse_type=pse_type, softmax_layout=softmax_layout,
    )  # fmt: skip
    for view in filter(None, (grad_out, attention_in)):
        check_shape(view, call.out_shape)
        product_type(query, view)
    for view in filter(None, (softmax_max, softmax_sum)):
        check_shape(view, call.by_query(_REPEATS))

    def lower(
        plan: Plan, to_query: View, to_key: View, to_value: View, to_pse: View | None,
        to_query_rope: View | None, to_key_rope: View | None, to_sink: View | None,
    ) -> None:  # fmt: skip
        problem, g = _prepared(plan, call), call.like_out(grad_out)
        whole_key = call.joined(plan, (problem.key, None), (problem.key_rope, None))
        problem = replace(problem, key=whole_key, key_rope=None)
        # The sink's gradient needs each query's statistics where a view can find them.
        recomputes = to_sink and problem.statistics_in_blocks
        if recomputes:
            problem = replace(problem, statistics_in_blocks=False)
        saved = softmax_max, softmax_sum, None if recomputes else attention_in
        out, statistics = _forward_results(plan, replace(call, problem=problem), *saved)
        parts = wholes = [call.like_query(to_query), call.like_key(to_key)]
        if key_rope:
            wholes = [call.scratch(plan, view, problem.sizes[0]) for view in parts]
        to = Gradients(
            wholes[0], wholes[1], call.like_key(to_value), to_pse and by_pair(to_pse, problem)
        )
        attend_backward(plan, problem, g, out, statistics, to)
        ropes = (
            to_query_rope and call.like_query(to_query_rope),
            to_key_rope and call.like_key(to_key_rope),
        )
        for whole, part, rope in zip(wholes, parts, ropes, strict=True) if key_rope else ():
            for view, start in (part, 0), (rope, part.shape[3]):
                if view:
                    copy(plan, call.once(view), call.once(whole).narrow(3, start, view.shape[3]))
        if to_sink and sink:
            _sink_gradient(plan, call, to_sink, sink, g, out, *statistics)

    results = [Result(view.shape, view.dtype) for view in (query, key, value)]
    others = [
        Result(v.shape, v.dtype, optional=True) if v else None
        for v in (pse, query_rope, key_rope, sink)
    ]
    return Node([*results, *others], lower, widens=True, checks=call.checks)


def _gradients(
    grads: Any, results: Any, query: Any, key: Any, value: Any, pse: Any, atten_mask: Any,
    actual_seq_qlen: Any, actual_seq_kvlen: Any, drop_mask: Any, query_rope: Any, key_rope: Any,
    sink: Any, settings: Any,
) -> dict[str, Any]:  # fmt: skip
    is_last_only = grads[0] is None and grads[1] is None
    require(is_last_only, "flash_attention_score has no gradient rule for its statistics")
    found = F.flash_attention_score_grad(
        query, key, value, grads[2], softmax_max=results[0], softmax_sum=results[1],
        attention_in=results[2], pse=pse, atten_mask=atten_mask, actual_seq_qlen=actual_seq_qlen,
        actual_seq_kvlen=actual_seq_kvlen, drop_mask=drop_mask, query_rope=query_rope,
        key_rope=key_rope, sink=sink, **settings,
    )  # fmt: skip
    return {name.removeprefix("grad_"): value for name, value in found._asdict().items()}


gradient(flash_attention_score, _gradients)
