"""Random permutations and draws from weighted categories, on the sort engine."""

from __future__ import annotations

import math

from aclops.codegen.math.logarithm import log, log1p
from aclops.codegen.value import Value
from aclops.codegen.vector import isnan, lesser, muladd, where
from aclops.core.dtypes import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    REALS,
    UINT32,
    UINT64,
    DType,
)
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Position, fail_where, positions
from aclops.kernels.random.engine import State, draw, map_draws
from aclops.kernels.sort.cdf import BAD_TOTAL, BAD_WEIGHT, is_weight, running_totals
from aclops.kernels.sort.engine import Ranks, sort_rows
from aclops.kernels.sort.search import search
from aclops.ops.checks import check_dtype, check_rank, require
from aclops.ops.declare import Integer, operator
from aclops.ops.random.state import STATE_DTYPES, stored_state

# Keys this wide share a word with any index up to 2^24, and two are equal too rarely to show.
_KEY_BITS = 40
_PRECISIONS = {BFLOAT16: 8, FLOAT16: 11, FLOAT32: 24, FLOAT64: 53}


def _largest_whole(dtype: DType) -> int:
    """The number up to which the type has every integer."""
    return 1 << _PRECISIONS[dtype] if dtype.is_float else int(dtype.limits[1])


@operator("Randperm(n, seed, offset, out)", dtypes=REALS)
def randperm(n: int, *, dtype: DType | None = None, seed: Integer, offset: Integer) -> Node:
    """The numbers below `n` in a random order. The dtype, int64 by default, must hold them all."""
    require(n >= 0, f"n is {n}, but must not be negative")
    accepts = tuple(d for d in REALS if n - 1 <= _largest_whole(d))
    check_dtype("the result", dtype or INT64, accepts)

    def lower(plan: Plan, out: View) -> None:
        keys = plan.scratch([n], INT64)
        draw(plan, keys, State(seed, offset))
        sort_rows(plan, None, out, keys, key_bits=_KEY_BITS)

    return Node([Result((n,), dtype or INT64, accepts=accepts)], lower)


def _below_total(bits: Value, total: Value) -> Value:
    # A subnormal product can round up to the total.
    just_below = (total.bits(INT64) - 1).bits(FLOAT64)
    return lesser((bits >> 11).bits(INT64).to(FLOAT64) * 2.0**-53 * total, just_below)


def _with_replacement(plan: Plan, out: View, weights: View, state: State) -> None:
    totals, points = running_totals(plan, weights), plan.scratch(out.shape, FLOAT64)
    map_draws(
        plan, _below_total, [points], [totals.narrow(1, weights.shape[1] - 1, 1)], state, UINT64
    )
    search(plan, out, totals, points, right=True)


def _score(bits: Value, weight: Value) -> Value:
    """The logarithm of the weight over an exponential variate. It is NaN for a bad weight."""
    # The small variates win, so they are the ones that get the precision of floats near zero.
    uniform = lesser(muladd(bits.to(weight.dtype), 2.0**-32, 2.0**-33), 1 - 2.0**-24)
    return where(is_weight(weight), log(weight) - log(-log1p(-uniform)), math.nan)


def _without_replacement(plan: Plan, out: View, weights: View, state: State) -> None:
    """A race: the categories with the highest scores are drawn, in that order."""
    scores = plan.scratch(weights.shape, weights.dtype.compute)
    best = plan.scratch(out.shape, scores.dtype)
    map_draws(plan, _score, [scores], [weights], state, UINT32, "score")
    sort_rows(plan, best, out, scores, Ranks(0, out.shape[1]), descending=True)

    # NaN sorts first, so the winner of a row shows what is wrong with it.
    def check_weights(score: Value, row: Value, place: Value) -> Value:
        fail_where(isnan(score), row, place)
        return score

    def check_total(score: Value, row: Value) -> Value:
        fail_where(score == -math.inf, row)
        return score

    first, rows = best.select(1, 0), positions(out.shape[:1])
    sources: list[View | Position] = [first, rows, out.select(1, 0)]
    map_elements(plan, check_weights, [first], sources, fault=BAD_WEIGHT, name="check")
    map_elements(plan, check_total, [first], [first, rows], fault=BAD_TOTAL, name="check")


def _sample(input: View, num_samples: int, replacement: bool, state: State) -> Node:
    check_rank(input, 1, 2)
    categories = input.shape[-1]
    require(categories, f"{input.name} has shape {input.shape}, but must have a category")
    require(num_samples > 0, f"num_samples is {num_samples}, but must be positive")
    require(
        replacement or num_samples <= categories,
        f"num_samples is {num_samples}, but must be at most {categories} without replacement",
    )

    def lower(plan: Plan, out: View) -> None:
        drawn, weights = (v if v.ndim == 2 else v.unsqueeze(0) for v in (out, input))
        (_with_replacement if replacement else _without_replacement)(plan, drawn, weights, state)

    return Node([Result((*input.shape[:-1], num_samples), INT64)], lower)


@operator("Multinomial(self, num_samples, replacement, seed, offset, out)", dtypes=FLOATS)
def multinomial(
    input: View, num_samples: int, replacement: bool = False, *, seed: Integer, offset: Integer
) -> Node:
    """Draws indices in proportion to the weights in each row.

    A weight that is negative, infinite or NaN is a fault, as is a row of zeros. Without
    replacement, a category of weight zero is drawn only when no other is left.
    """
    return _sample(input, num_samples, replacement, State(seed, offset))


@operator(
    "MultinomialTensor(self, num_samples, replacement, seed, offset, offset_increment, out)",
    dtypes=FLOATS,
    others=STATE_DTYPES,
)
def _multinomial_tensor(
    input: View, num_samples: int, replacement: bool, seed: View, offset: View,
    offset_increment: Integer,
) -> Node:  # fmt: skip
    """`multinomial`, with the seed and the offset in tensors."""
    return _sample(input, num_samples, replacement, stored_state(seed, offset, offset_increment))
