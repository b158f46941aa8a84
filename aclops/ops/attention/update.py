"""Merges the results of attention over separate parts of the keys."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

from aclops.codegen.math.exponential import exp
from aclops.codegen.math.logarithm import log
from aclops.codegen.value import Value
from aclops.codegen.vector import maximum, where
from aclops.core.dtypes import FLOAT32, FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.attention.scores import finite, reciprocal
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.attention.caches import INDICES
from aclops.ops.attention.layouts import Layout
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Views, operator

_AT_ONCE = 8  # parts in one pass


def _shares(tops: Sequence[Value], totals: Sequence[Value | int]) -> tuple[Value, ...]:
    """The greatest score of all, their total, and each part's share of that."""
    top = reduce(maximum, tops)
    parts = [exp(own - finite(top)) * total for own, total in zip(tops, totals, strict=True)]
    total = reduce(add, parts)
    return top, total, *(part * reciprocal(total) for part in parts)


def _blend(*values: Value) -> Value:
    """The parts, and then their shares. One without a share may hold anything."""
    count = len(values) // 2
    pairs = zip(values[:count], values[count:], strict=True)
    return reduce(add, (where(share == 0, 0, part * share) for part, share in pairs))


def _merge(plan: Plan, out: View, to_lse: View, parts: Sequence[View], lse: Sequence[View]) -> None:
    compute = parts[0].dtype.compute

    def weigh(*logs: Value) -> tuple[Value, ...]:
        top, total, *shares = _shares([x.to(compute) for x in logs], [1] * len(logs))
        return top + log(total), *shares

    shares = [plan.scratch(to_lse.shape, compute) for _ in parts]
    map_elements(plan, weigh, [to_lse, *shares], lse, work=20 * len(lse), name="shares")
    sources = [*parts, *(share.unsqueeze(share.ndim) for share in shares)]
    map_elements(plan, _blend, [out], sources, work=3 * len(parts), name="blend")


@operator(
    "AttentionUpdate(lse, local_out, update_type, out, lse_out: Out?)",
    dtypes=FLOATS,
    others={"lse": (FLOAT32,)},
    returns="out, lse_out",
)
def attention_update(lse: Views, local_out: Views, update_type: int = 0) -> Node:
    """Attention over all the keys, from each part's result and its log(sum(exp(scores))).

    Each `lse` is shaped like its `local_out` without the last axis, and is -inf where the part has
    no key. With `update_type` 1 there is also the `lse` of the whole.
    """
    require(update_type in (0, 1), f"update_type is {update_type}, but must be 0 or 1")
    require(
        len(lse) == len(local_out) > 0,
        f"lse has {len(lse)} tensors and local_out {len(local_out)}, but they must be pairs",
    )
    first = local_out[0]
    require(first.ndim, f"{first.name} must have at least one axis")
    same_dtype(*local_out)
    for logs, part in zip(lse, local_out, strict=True):
        check_shape(part, first.shape)
        check_shape(logs, first.shape[:-1])

    def lower(plan: Plan, out: View, lse_out: View | None) -> None:
        parts, logs = list(local_out), list(lse)
        while len(parts) > _AT_ONCE:
            parts.append(plan.scratch(first.shape, first.dtype.compute))
            logs.append(plan.scratch(lse[0].shape, first.dtype.compute))
            _merge(plan, parts[-1], logs[-1], parts[:_AT_ONCE], logs[:_AT_ONCE])
            del parts[:_AT_ONCE], logs[:_AT_ONCE]
        _merge(plan, out, lse_out or plan.scratch(lse[0].shape, FLOAT32), parts, logs)

    whole = Result(lse[0].shape, FLOAT32) if update_type else None
    return Node([Result(first.shape, first.dtype), whole], lower, widens=True)


_STATISTICS = "prev_softmax_max", "prev_softmax_sum", "cur_softmax_max", "cur_softmax_sum"


@operator(
    "RingAttentionUpdateV2(prev_attn_out, prev_softmax_max, prev_softmax_sum, cur_attn_out, "
    "cur_softmax_max, cur_softmax_sum, actual_seq_qlen?, input_layout, input_softmax_layout, out, "
    "softmax_max: Out, softmax_sum: Out)",
    dtypes=FLOATS,
    others={"actual_seq_qlen": INDICES, **dict.fromkeys(_STATISTICS, (FLOAT32,))},
    returns="out, softmax_max, softmax_sum",
)
def ring_attention_update(
    prev_attn_out: View, prev_softmax_max: View, prev_softmax_sum: View, cur_attn_out: View,
    cur_softmax_max: View, cur_softmax_sum: View, actual_seq_qlen: View | None = None,
    input_layout: str = "SBH", input_softmax_layout: str = "",
) -> Node:  # fmt: skip
    """Merges two results of `flash_attention_score` for the same queries, with their statistics.

    With SBH the statistics are [B, N, S, 8]. With TND they are [T, N, 8] in that order, which
    `input_softmax_layout="TND"` must confirm. So the result does not depend on `actual_seq_qlen`.
    """
    layouts = input_layout, input_softmax_layout
    require(
        layouts in (("SBH", ""), ("SBH", "SBH"), ("TND", "TND")),
        f"input_layout and input_softmax_layout are {layouts}, but must be SBH, or both TND",
    )
    given = prev_softmax_max, prev_softmax_sum, cur_softmax_max, cur_softmax_sum
    check_rank(prev_attn_out, 3)
    check_rank(prev_softmax_max, 4 if input_layout == "SBH" else 3)
    check_shape(cur_attn_out, prev_attn_out.shape)
    same_dtype(prev_attn_out, cur_attn_out)
    layout, heads = Layout(input_layout, 1), prev_softmax_max.shape[1]
    row = math.prod(prev_attn_out.shape[2 if input_layout == "SBH" else 1 :])
    require(heads and not row % heads, f"{prev_attn_out.shape} cannot be cut into {heads} heads")
    parts = [layout.heads_first(view, heads) for view in (prev_attn_out, cur_attn_out)]
    shape = layout.of_statistics.shape(parts[0].shape[:3], 8)
    for view in given:
        check_shape(view, shape)

    compute = prev_attn_out.dtype.compute

    def weigh(*statistics: Value) -> tuple[Value, ...]:
        wide = [x.to(compute) for x in statistics]
        return _shares(wide[::2], wide[1::2])

    def lower(plan: Plan, out: View, top: View, total: View) -> None:
        shares = [plan.scratch(shape, compute) for _ in parts]
        map_elements(plan, weigh, [top, total, *shares], given, work=40, name="shares")
        shares = [layout.of_statistics.heads_first(view, 0).narrow(3, 0, 1) for view in shares]
        out = layout.heads_first(out, heads)
        map_elements(plan, _blend, [out], [*parts, *shares], work=6, name="blend")

    statistic = Result(shape, FLOAT32)
    results = [Result(prev_attn_out.shape, prev_attn_out.dtype), statistic, statistic]
    return Node(results, lower, widens=True)
