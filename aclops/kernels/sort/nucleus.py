"""Top-k and top-p thresholds without a sort, for apply_top_k_top_p.

Each is found by bisection on order-preserving keys. With a small `k`, that runs on a shortlist, as
in `topk`: the elements that reach the k-th best of the winners of `4 k` or more groups.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from aclops.codegen.dsl import (
    FLOAT32, FLOAT64, INT32, INT64, DType, Fault, In, Out, Plan, Ptr, Value, Var, View, at,
    constant, either, fold, greater, index, lanes_of, lesser, loop, mask_bits, repeat_while,
    round_up, stop_if, traced_kernel, trailing_zeros, vectors, when, where,
)  # fmt: skip
from aclops.codegen.math.exponential import exp
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.sort.keys import key_of

_LEAST, _GREATEST = INT32.limits
_SPARE = 64  # entries past a list, which its last vector may touch


def _lanes() -> int:
    return 2 * lanes_of(FLOAT32)


def _key(x: Value) -> Value:
    return key_of(x.bits(INT32), FLOAT32)


def _value(key: Value) -> Value:
    return where(key < 0, _LEAST - key, key).bits(FLOAT32)


def _sum(count: Value, term: Callable[[Value], Value], dtype: DType) -> Value:
    """Over whole vectors: the lists are padded with the least key, and with no weight."""
    total = Var(constant(0, dtype, _lanes()))
    for i in loop(0, count, _lanes()):
        total.value += term(i).to(dtype)
    return fold(total.value, lambda a, b: a + b)


def _bisect(low: Value | int, high: Value | int, holds: Callable[[Value], Value]) -> Value:
    """The least key for which a monotone condition holds, or `high`."""
    first, last = Var(index(low)), Var(index(high))
    with repeat_while(lambda: first.value < last.value):
        middle = first.value + last.value >> 1
        found = holds(middle.to(INT32))
        first.value, last.value = (
            where(found, first.value, middle + 1),
            where(found, middle, last.value),
        )
    return first.value.to(INT32)


def _count(keys: Ptr, count: Value, test: Callable[[Value], Value]) -> Value:
    return _sum(count, lambda i: test((keys + i).load(_lanes())), INT32).to(INT64)


def _kth(keys: Ptr, count: Value, k: Value) -> Value:
    return _bisect(_LEAST, _GREATEST, lambda key: _count(keys, count, lambda x: x > key) < k)


def _shortlist(keys: Ptr, x: Ptr, width: Value, k: Value) -> Value:
    """Lists keys among which are those of the `k` greatest and their equals. Gives their number."""
    lanes, count = _lanes(), Var(width)
    groups = 4 * k + lanes - 1 & -lanes
    for is_short in either(8 * groups <= width):
        if not is_short:
            for i, mask in vectors(width, lanes):
                (keys + i).store(_key((x + i).load(lanes, mask)))
            continue
        winners = at(keys, FLOAT32)
        for i in loop(0, groups, lanes):
            (winners + i).store(constant(-math.inf, FLOAT32, lanes))
        for start in loop(0, width - groups + 1, groups):
            for i in loop(0, groups, lanes):
                (winners + i).store(greater((x + start + i).load(lanes), (winners + i).load(lanes)))
        for i in loop(0, groups, lanes):
            (keys + i).store(_key((winners + i).load(lanes)))
        bound, count.value = _value(_kth(keys, groups, k)), 0
        for i, mask in vectors(width, lanes):
            within = ~((x + i).load(lanes, mask) < bound)
            hits = Var(mask_bits(within if mask is None else within & mask))
            with repeat_while(lambda hits=hits: hits.value != 0):  # type: ignore[misc]
                keys[count.value] = _key(x[i + trailing_zeros(hits.value)])
                hits.value, count.value = hits.value & hits.value - 1, count.value + 1
    (keys + count.value).store(constant(_LEAST, INT32, lanes))
    return count.value


def _nucleus(keys: Ptr, weights: Ptr, count: Value, least: Value, p: Value) -> tuple[Value, Value]:
    """The least key that stays, and how many of its elements do not."""
    lanes, tops = _lanes(), Var(constant(_LEAST, INT32, _lanes()))
    for i in loop(0, count, lanes):
        tops.value = greater(tops.value, (keys + i).load(lanes))
    top = fold(tops.value, greater)

    def weight(key: Value) -> Value:
        return where(key == top, 1, where(key < least, 0, exp(_value(key) - _value(top))))

    def mass(key: Value) -> Value:
        def term(i: Value) -> Value:
            return where((keys + i).load(lanes) > key, 0, (weights + i).load(lanes))

        return _sum(count, term, FLOAT64)

    for i in loop(0, count, lanes):
        (weights + i).store(weight((keys + i).load(lanes)))
    limit = (1 - p.to(FLOAT64)) * mass(top)
    cut = _bisect(least, top, lambda key: mass(key) > limit)
    equals = _count(keys, count, lambda key: key == cut)
    share = (limit - mass(cut - 1)) / weight(cut).to(FLOAT64)
    return cut, lesser(greater(share, 0), (equals - 1).to(FLOAT64)).to(INT64)


def _store(out: Ptr, x: Ptr, width: Value, bound: Value, surplus: Value) -> None:
    """Without what is below the bound, and the first `surplus` that equal it."""
    for i, mask in vectors(width, _lanes()):
        values = (x + i).load(_lanes(), mask)
        (out + i).store(where(values < bound, -math.inf, values), mask)
    dropped, column = Var(0), Var(0)
    with repeat_while(lambda: (dropped.value < surplus) & (column.value < width)):
        with when(x[column.value] == bound):
            out[column.value], dropped.value = -math.inf, dropped.value + 1
        column.value += 1


@traced_kernel
def _truncate(
    begin: Value, end: Value, x: In, out: Out, ks: In | None, ps: In | None, keys: Out,
    weights: Out, width: Value, fault: Fault,
) -> None:  # fmt: skip
    for row in loop(begin, end):
        source, target = x + row * width, out + row * width
        k = ks[row].to(INT64) if ks else width
        stop_if((k < 1) | (k > width), fault, k, width)
        count, least = _shortlist(keys, source, width, k), Var(constant(_LEAST + 1, INT32))
        with when(k < width):
            least.value = _kth(keys, count, k)
        cut, surplus = (
            _nucleus(keys, weights, count, least.value, ps[row]) if ps else (least.value, index(0))
        )
        _store(target, source, width, _value(cut), surplus)


def truncate(plan: Plan, out: View, logits: View, k: View | None, p: View | None) -> None:
    """For a matrix, and vectors with a value for each row. Of equals, the first are dropped."""
    rows, width = logits.shape
    keys, weights = (
        plan.scratch([round_up(width, _SPARE) + _SPARE], dtype, per_worker=True)
        for dtype in (INT32, FLOAT32)
    )
    with dense_output(plan, out) as target:
        plan.launch(
            _truncate, rows, 300 + width * (1 if k else 8), x=dense(plan, logits), out=target,
            ks=k and dense(plan, k), ps=p and dense(plan, p), keys=keys, weights=weights,
            width=width, fault="k has {0}, but must be from 1 to {1}",
        )  # fmt: skip
