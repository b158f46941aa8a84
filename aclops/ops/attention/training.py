"""FlashAttentionScore, its form for packed sequences, and their gradients."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from aclops.core.dtypes import FLOAT32, FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.status import invalid
from aclops.core.view import View
from aclops.kernels.attention import Gradients, Statistics, attend, attend_backward
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.ops.attention.arguments import NO_LIMIT, Call, checked
from aclops.ops.attention.masks import MASKS, by_pair
from aclops.ops.checks import check_shape, product_type, require
from aclops.ops.declare import LateInts, Real, operator
from aclops.ops.gradients import F, gradient

_REPEATS = 8  # of each statistic
_COMPRESSED_ROWS = 1024  # of an ALiBi bias of which only the last rows are passed
_MASKING = "pse?, drop_mask: UnusedView, padding_mask: UnusedView, atten_mask?"
_LENGTHS = "actual_seq_qlen?, actual_seq_kvlen?"
_SETTINGS = (
    "scale, keep_prob, pre_tokens, next_tokens, num_heads, input_layout, inner_precise, sparse_mode"
)
_INPUTS = f"query, key, value, {_MASKING}, prefix: UnusedInts"
_OUTPUTS = "softmax_max: Out, softmax_sum: Out, softmax_out: UnusedOut, out"
_GRAD_INPUTS = (
    f"query, key, value, grad_out, {_MASKING}, softmax_max?, softmax_sum?, "
    "softmax_in: UnusedView, attention_in?, prefix: UnusedInts"
)
_GRAD_OUTPUTS = "grad_query: Out, grad_key: Out, grad_value: Out, grad_pse: Out?"


def _checked(
    query: View, key: View, value: View, *, keep_prob: float, scale_pse: bool, implicit_mask: bool,
    bias: View | None, mask: View | None, sparse_mode: int, **options: Any,
) -> Call:  # fmt: skip
    require(keep_prob == 1, f"keep_prob is {keep_prob}, but must be 1: drop_mask is not supported")
    if not (mask or implicit_mask) and 0 <= sparse_mode <= 4:
        sparse_mode = 0
    call = checked(query, key, value, bias=bias, mask=mask, sparse_mode=sparse_mode, **options)
    problem = call.problem
    for lengths in filter(None, (problem.query_lengths, problem.key_lengths)):
        require(problem.packed, f"{lengths.name} is set, which needs input_layout TND")
    if bias and problem.packed and bias.shape[-2] == _COMPRESSED_ROWS < bias.shape[-1]:
        raise invalid(f"pse has shape {bias.shape}, but compressed ALiBi is not supported")
    problem = replace(problem, scales_bias=scale_pse, statistics_in_blocks=problem.packed)
    return replace(call, problem=problem)


def _statistics(call: Call, *views: View) -> Statistics:
    """For packed sequences, they must be contiguous."""
    found = [call.statistic(view) for view in views]
    if call.problem.packed:
        found = [view.strided(view.shape, (0, view.shape[3], view.shape[3], 1)) for view in found]
    return Statistics(*found)


@operator(
    f"FlashAttentionScore({_INPUTS}, {_SETTINGS}, {_OUTPUTS})",
    f"FlashAttentionVarLenScore({_INPUTS}, {_LENGTHS}, {_SETTINGS}, {_OUTPUTS})",
    dtypes=FLOATS,
    others={"atten_mask": MASKS},
    in_c={"implicit_mask": False},
    returns="softmax_max, softmax_sum, out",
)
def flash_attention_score(
    query: View, key: View, value: View, num_heads: int, input_layout: str, *,
    pse: View | None = None, atten_mask: View | None = None, scale: Real | None = None,
    sparse_mode: int = 0, pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT,
    actual_seq_qlen: LateInts | None = None, actual_seq_kvlen: LateInts | None = None,
    keep_prob: float = 1.0, inner_precise: int = 0, scale_pse: bool = True,
    implicit_mask: bool = True,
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
    shape is [T, N, 8], but they hold one block of [N, length, 8] for each sequence in turn. The
    workspace does not grow with the sequences. Every `inner_precise` from 0 to 3 gives full
    accuracy. The limit is 2^44 scores. `drop_mask`, `padding_mask`, `prefix` and `softmax_out` are
    not supported and must be null or empty, and so `keep_prob` must be 1. Nor is a `pse` that is
    compressed to its last 1024 rows.
    """
    call = _checked(
        query, key, value, num_heads=num_heads, input_layout=input_layout, scale=scale, bias=pse,
        mask=atten_mask, lengths=(actual_seq_qlen, actual_seq_kvlen), sparse_mode=sparse_mode,
        limits=(pre_tokens, next_tokens), inner_precise=inner_precise, keep_prob=keep_prob,
        scale_pse=scale_pse, implicit_mask=implicit_mask,
    )  # fmt: skip

    def lower(plan: Plan, top: View, summed: View, out: View) -> None:
        call.verify(plan)
        with ExitStack() as stack:
            if call.problem.packed:
                top, summed = (stack.enter_context(dense_output(plan, v)) for v in (top, summed))
            attend(plan, call.problem, call.like_out(out), _statistics(call, top, summed))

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


@operator(
    f"FlashAttentionScoreGrad({_GRAD_INPUTS}, {_SETTINGS}, {_GRAD_OUTPUTS})",
    f"FlashAttentionUnpaddingScoreGrad({_GRAD_INPUTS}, {_LENGTHS}, {_SETTINGS}, {_GRAD_OUTPUTS})",
    dtypes=FLOATS,
    others={"atten_mask": MASKS, "softmax_max": (FLOAT32,), "softmax_sum": (FLOAT32,)},
    in_c={"implicit_mask": False},
    returns="grad_query, grad_key, grad_value, grad_pse",
)
def flash_attention_score_grad(
    query: View, key: View, value: View, grad_out: View, num_heads: int, input_layout: str, *,
    softmax_max: View | None = None, softmax_sum: View | None = None,
    attention_in: View | None = None,
    pse: View | None = None, atten_mask: View | None = None, scale: Real | None = None,
    sparse_mode: int = 0, pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT,
    actual_seq_qlen: LateInts | None = None, actual_seq_kvlen: LateInts | None = None,
    keep_prob: float = 1.0, inner_precise: int = 0, scale_pse: bool = True,
    implicit_mask: bool = True,
) -> Node:  # fmt: skip
    """The gradients of `flash_attention_score`, whose arguments it shares.

    `softmax_max`, `softmax_sum` and `attention_in` are that operator's results. They are computed
    again if one is missing, and for float64, where float32 statistics are too coarse.

    There is a `grad_pse` only with a `pse`, and C may pass a null or an empty vector to go without.
    The workspace grows in proportion to the sequences, plus a `grad_pse` for each head of each
    sequence if they share it. `softmax_in` is not supported, and must be null or empty.
    """
    call = _checked(
        query, key, value, num_heads=num_heads, input_layout=input_layout, scale=scale, bias=pse,
        mask=atten_mask, lengths=(actual_seq_qlen, actual_seq_kvlen), sparse_mode=sparse_mode,
        limits=(pre_tokens, next_tokens), inner_precise=inner_precise, keep_prob=keep_prob,
        scale_pse=scale_pse, implicit_mask=implicit_mask,
    )  # fmt: skip
    problem = call.problem
    for view in filter(None, (grad_out, attention_in)):
        check_shape(view, call.out_shape)
        product_type(query, view)
    for view in filter(None, (softmax_max, softmax_sum)):
        check_shape(view, call.by_query(_REPEATS))

    def lower(
        plan: Plan, to_query: View, to_key: View, to_value: View, to_pse: View | None
    ) -> None:
        call.verify(plan)
        out, statistics = _forward_results(plan, call, softmax_max, softmax_sum, attention_in)
        cached = call.like_key(to_key), call.like_key(to_value)
        to = Gradients(call.like_query(to_query), *cached, to_pse and by_pair(to_pse, problem))
        attend_backward(plan, problem, call.like_out(grad_out), out, statistics, to)

    results = [Result(view.shape, view.dtype) for view in (query, key, value)]
    for_pse = Result(pse.shape, pse.dtype, optional=True) if pse else None
    return Node([*results, for_pse], lower, widens=True, checks=call.checks)


def _gradients(
    grads: Any, results: Any, query: Any, key: Any, value: Any, pse: Any, atten_mask: Any,
    actual_seq_qlen: Any, actual_seq_kvlen: Any, settings: Any,
) -> dict[str, Any]:  # fmt: skip
    is_last_only = grads[0] is None and grads[1] is None
    require(is_last_only, "flash_attention_score has no gradient rule for its statistics")
    found = F.flash_attention_score_grad(
        query, key, value, grads[2], softmax_max=results[0], softmax_sum=results[1],
        attention_in=results[2], pse=pse, atten_mask=atten_mask, actual_seq_qlen=actual_seq_qlen,
        actual_seq_kvlen=actual_seq_kvlen, **settings,
    )  # fmt: skip
    return dict(zip(("query", "key", "value", "pse"), found, strict=False))


gradient(flash_attention_score, _gradients)
