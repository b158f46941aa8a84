"""Top-k and top-p sampling: keeps the likeliest tokens of each row, and picks one."""

from __future__ import annotations

import math

from aclops.codegen.math.exponential import exp
from aclops.codegen.value import Value
from aclops.codegen.vector import lesser, where
from aclops.core.dtypes import FLOAT32, HALVES, INT32, INT64, UINT8, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan, round_up
from aclops.core.view import View
from aclops.kernels.elementwise.copy import number, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.indexing.gather_scatter import gather, scatter
from aclops.kernels.indexing.lookup import Lookup
from aclops.kernels.iter.expression import Expression, Position, integer, positions
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.kernels.sort.engine import sort_rows
from aclops.kernels.sort.nucleus import truncate
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import Real, operator
from aclops.ops.outputs import computed
from aclops.ops.reduce.extremes import argmax
from aclops.ops.scan import cumsum

_VALUES = (FLOAT32, *HALVES)
_COUNTS = (INT32, INT64)
_MOST_K = 1024


class _Rows:
    """Steps on matrices of the logits' shape, and on columns with one value for each row."""

    def __init__(self, plan: Plan, logits: View) -> None:
        self.plan, self.shape = plan, logits.shape
        self.width, self.ranks = integer(logits.shape[1]), positions(logits.shape, (0, 1))
        self.sorted, self.tokens = (plan.scratch(self.shape, d) for d in (logits.dtype, INT32))
        sort_rows(plan, self.sorted, self.tokens, logits, descending=True)

    def map(
        self, expression: Expression, dtype: DType, *sources: View | Position,
        width: int = 0,
    ) -> View:  # fmt: skip
        out = self.plan.scratch((self.shape[0], width or self.shape[1]), dtype)
        map_elements(self.plan, expression, [out], sources, work=15, name="truncate")
        return out

    def at(self, table: View, places: View) -> View:
        out = self.plan.scratch(places.shape, table.dtype)
        gather(self.plan, out, Lookup(table, 1, places, "a rank is {0}, outside [0, {1})"))
        return out

    def sums(self, terms: View) -> View:
        return computed(self.plan, cumsum(terms, 1, dtype=terms.dtype))[0]


def _columns(logits: View, *vectors: View | None) -> list[View | None]:
    check_rank(logits, 2)
    require(0 < logits.shape[1] < 1 << 31, f"logits has shape {logits.shape}, with no valid width")
    for view in filter(None, vectors):
        check_shape(view, logits.shape[:1])
    return [view and view.unsqueeze(1) for view in vectors]


def _weight(x: Value, top: Value) -> Value:
    return where(x == top, 1, exp(x - top))


@operator("ApplyTopKTopP(logits, p?, k?, out)", dtypes=_VALUES, others={"k": _COUNTS})
def apply_top_k_top_p(logits: View, p: View | None = None, k: View | None = None) -> Node:
    """Each row of logits, with -inf for all but its `k` greatest and their equals, and then for its
    least ones whose probabilities sum to at most `1 - p`. The greatest always stays.

    `p` and `k` have a value for each row. A `k` outside 1 to the width is a fault.
    """
    _columns(logits, p, k)
    require(p or k, "p and k are both null, but one must be given")
    result = Result(logits.shape, logits.dtype)
    return Node([result], lambda plan, out: truncate(plan, out, logits, k, p), selects=True)


def _limit(k: Value, most: Value, width: Value) -> Value:
    """Past the width, if `k` does not apply."""
    return where((k.to(INT64) >= 1) & (k.to(INT64) <= lesser(most, width)), k.to(INT64), width + 1)


def _stays(
    rank: Value, limit: Value, chance: Value, sums: Value, first: Value, p: Value, min_p: Value
) -> Value:
    likely = (min_p <= 0) | (min_p < 1) & (chance >= first * min_p)
    return (rank == 0) | (rank < limit) & ((p >= 1) | (p > 0) & (sums - chance < p)) & likely


def _candidates(
    rows: _Rows, limit: View, p: View, min_p: View, *, are_logits: bool
) -> tuple[View, View]:
    """By rank: the probability of each token, and whether it stays."""

    def weight(x: Value, top: Value, rank: Value, limit: Value) -> Value:
        return where(rank < limit, _weight(x, top) if are_logits else x, 0)

    chances = rows.map(weight, FLOAT32, rows.sorted, rows.sorted.narrow(1, 0, 1), rows.ranks, limit)
    if are_logits:
        whole = rows.plan.scratch(limit.shape, FLOAT32)
        reduce_axes(rows.plan, total(FLOAT32), [whole], [chances], [1], name="sum of the weights")
        map_elements(rows.plan, lambda w, whole: w / whole, [chances], [chances, whole])
    sources = rows.ranks, limit, chances, rows.sums(chances), chances.narrow(1, 0, 1), p, min_p
    return chances, rows.map(_stays, UINT8, *sources)


def _places(rows: _Rows, stays: View, limit: View, p: View, min_p: View) -> View:
    """By rank: where each token is listed, or -1. Rows that need no sort keep their own order."""
    flags = rows.plan.scratch(rows.shape, INT32)
    scatter(rows.plan, Lookup(flags, 1, rows.tokens, ""), rows.map(lambda x: x, INT32, stays))
    counts = rows.at(rows.sums(flags), rows.tokens)

    def place(stays: Value, rank: Value, count: Value, *settings: Value) -> Value:
        limit, width, p, min_p = settings
        is_unsorted = (limit > width) & (p >= 1) & (min_p < 1)
        return where(stays == 0, -1, where(is_unsorted, count.to(INT64) - 1, rank))

    return rows.map(place, INT32, stays, rows.ranks, counts, limit, rows.width, p, min_p)


_SAMPLED = "logits_select_idx: Out, logits_top_kp_select: Out?"


@operator(
    f"TopKTopPSample(logits, top_k, top_p, q?, eps, is_need_logits, top_k_guess, {_SAMPLED})",
    "TopKTopPSampleV2(logits, top_k, top_p, q?, min_ps?, eps, is_need_logits, top_k_guess, ks_max, "
    f"input_is_logits, is_need_sample_result, {_SAMPLED}, logits_idx: Out?, "
    "logits_sort_masked: Out?)",
    dtypes=_VALUES, others={"top_k": _COUNTS}, returns="token, kept, listed, probabilities",
)  # fmt: skip
def top_k_top_p_sample(
    logits: View, top_k: View, top_p: View, q: View | None = None, min_ps: View | None = None,
    eps: Real = 1e-8, is_need_logits: bool = False, top_k_guess: int = 32, ks_max: int = 1024,
    input_is_logits: bool = True, is_need_sample_result: bool = False,
) -> Node:  # fmt: skip
    """Lists the likeliest tokens of each row, and picks the one with the greatest probability over
    `abs(q) + eps`. `q` follows the list. Without it, the likeliest is picked.

    `top_k` applies if it is from 1 to `ks_max`, which is rounded up to a multiple of 8 and is at
    most 1024. Probabilities are the softmax of those tokens, or the input if not `input_is_logits`.
    A token stays if those before it sum to less than `top_p`, and it is at least `min_ps` times as
    likely as the first, which always stays. The list is in order of probability, or in that of
    the tokens if only a `min_ps` below 1 applies.

    `is_need_logits` adds the input, with -inf for the logits of the others, or 0 for their
    probabilities. `is_need_sample_result` adds the list and its probabilities, padded with zeros.
    `top_k_guess` is a hint about speed, and changes no result.
    """
    k, p, min_p = _columns(logits, top_k, top_p, min_ps)
    assert k and p
    require(min(top_k_guess, ks_max) > 0, "top_k_guess and ks_max must be positive")
    if q:
        check_shape(q, logits.shape)
    absent = -math.inf if input_is_logits else 0.0

    def alone(chance: Value, p: Value) -> Value:
        return where(p <= 0, 1, chance) if input_is_logits else chance

    def lower(plan: Plan, token: View, kept: View | None, *lists: View | None) -> None:
        rows, floor = _Rows(plan, logits), min_p or number(plan, 0, FLOAT32)
        most = integer(min(round_up(ks_max, 8), _MOST_K))
        limit = rows.map(_limit, INT64, k, most, rows.width, width=1)
        chances, stays = _candidates(rows, limit, p, floor, are_logits=input_is_logits)
        if kept:
            values = rows.map(lambda x, s: where(s == 0, absent, x), FLOAT32, rows.sorted, stays)
            scatter(plan, Lookup(kept, 1, rows.tokens, ""), values)
        places = _places(rows, stays, limit, p, floor)
        listed = lists[0] or plan.scratch(logits.shape, INT64)
        odds = lists[1] or plan.scratch(logits.shape, FLOAT32)
        entries = rows.map(lambda x: x, INT64, rows.tokens), rows.map(alone, FLOAT32, chances, p)
        for target, source in zip((listed, odds), entries, strict=True):
            zero(plan, target)
            scatter(plan, Lookup(target, 1, places, ""), source)
        if q:
            odds = rows.map(lambda x, q, eps: x / (abs(q) + eps.to(FLOAT32)), FLOAT32, odds, q, eps)
        (best,) = computed(plan, argmax(odds, 1, True))
        gather(plan, token.unsqueeze(1), Lookup(listed, 1, best, "a rank is {0}, outside [0, {1})"))

    matrix = Result(logits.shape, FLOAT32)
    lists = [Result(logits.shape, INT64), matrix] if is_need_sample_result else [None, None]
    return Node(
        [Result(logits.shape[:1], INT64), matrix if is_need_logits else None, *lists], lower
    )
