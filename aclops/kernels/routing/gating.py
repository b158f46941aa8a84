"""Top-k gating, for the moe_gating operators: scores, groups and choice in one pass over a row.

Scores become integer keys with the same order, and each choice is a vector search for the greatest.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    FLOAT32, INT32, In, Out, Plan, Ptr, Struct, Value, Var, at, constant, fold, greater,
    iota, isnan, lanes_of, lesser, loop, traced_kernel, vectors, when, where,
)  # fmt: skip
from aclops.codegen.math.exponential import exp, sigmoid

_TAKEN, _TOP = INT32.limits  # no key is as low as the first


class Gate(NamedTuple):
    """What is compiled in."""

    scores: str  # "softmax" or "sigmoid"; or "logits", whose softmax is taken after the choice
    grouping: int = 0  # a group's score is the sum of so many of its best; 0 for no groups


class Settings(Struct):
    experts: Any
    k: Any
    groups: Any
    kept_groups: Any
    scale: float
    eps: float


def _single(number: Any) -> Value:
    rounded: Value = number.to(FLOAT32)
    return rounded


def _key(x: Value) -> Value:
    bits = (x + 0.0).bits(INT32)
    return where(isnan(x), _TOP, bits ^ (bits >> 31 & _TOP))


def _score(key: Value) -> Value:
    bits: Value = key ^ (key >> 31 & _TOP)
    return bits.bits(FLOAT32)


def _each(count: Value) -> Iterator[tuple[Value, int, Value | None]]:
    lanes = lanes_of(FLOAT32)
    return ((i, lanes, mask) for i, mask in vectors(count, lanes))


def _or_else(x: Value, mask: Value | None, other: float) -> Value:
    return x if mask is None else where(mask, x, other)


def _take_best(keys: Ptr, count: Value) -> tuple[Value, Value]:
    """The first place of the greatest key, and that key, which it removes."""
    best, places = (Var(constant(n, INT32, lanes_of(FLOAT32))) for n in (_TAKEN, 0))
    for i, lanes, mask in _each(count):
        key = _or_else((keys + i).load(lanes, mask), mask, _TAKEN)
        places.value = where(key > best.value, iota(lanes, INT32) + i.to(INT32), places.value)
        best.value = greater(key, best.value)
    top = fold(best.value, greater)
    place = fold(where(best.value == top, places.value, _TOP), lesser)
    keys[place] = _TAKEN
    return place, top


def _softmax(to: Ptr, row: Ptr, count: Value) -> None:
    top, total = (Var(constant(n, FLOAT32, lanes_of(FLOAT32))) for n in (float("-inf"), 0))
    for i, lanes, mask in _each(count):
        top.value = greater(_or_else((row + i).load(lanes, mask), mask, float("-inf")), top.value)
    peak = fold(top.value, greater)
    for i, lanes, mask in _each(count):
        power = exp((row + i).load(lanes, mask) - peak)
        total.value += _or_else(power, mask, 0)
        (to + i).store(power, mask)
    divisor = fold(total.value, operator.add)
    for i, lanes, mask in _each(count):
        (to + i).store((to + i).load(lanes, mask) / divisor, mask)


def _drop_groups(keys: Ptr, ranks: Ptr, settings: Settings, terms: int) -> None:
    size = settings.experts // settings.groups
    for group in loop(0, settings.groups):
        own = keys + group * size
        best = [_take_best(own, size) for _ in range(terms)]
        ranks[group] = _key(sum((_score(key) for _, key in best[1:]), _score(best[0][1])))
        for place, key in best:
            own[place] = key
    for _ in loop(0, settings.kept_groups):
        _take_best(ranks, settings.groups)
    for group in loop(0, settings.groups):
        with when(ranks[group] != _TAKEN):
            for i, lanes, mask in _each(size):
                (keys + (group * size + i)).store(constant(_TAKEN, INT32, lanes), mask)


@traced_kernel
def _gate_rows(
    begin: Value, end: Value, x: In, bias: In | None, finished: In | None, weights: Out,
    chosen: Out, all_scores: Out | None, scratch: Out, settings: Settings, *, gate: Gate,
) -> None:  # fmt: skip
    experts, k = settings.experts, settings.k
    keys, picked = at(scratch + experts, INT32), scratch + 2 * experts
    for row in loop(begin, end):
        logits, total = x + row * experts, Var(constant(0, FLOAT32))
        scores = scratch if all_scores is None else all_scores + row * experts
        if gate.scores == "softmax":
            _softmax(scores, logits, experts)
        for i, lanes, mask in _each(experts):
            score = ((scores if gate.scores == "softmax" else logits) + i).load(lanes, mask)
            score = sigmoid(score) if gate.scores == "sigmoid" else score
            (scores + i).store(score, mask)
            score = score if bias is None else score + (bias + i).load(lanes, mask)
            (keys + i).store(_key(score), mask)
        if gate.grouping:
            _drop_groups(keys, at(picked, INT32), settings, gate.grouping)
        for j in loop(0, k):
            place, _ = _take_best(keys, experts)
            picked[j] = scores[place]
            total.value += picked[j]
            if finished is not None:
                place = where(finished[row], experts.to(INT32), place)
            chosen[row * k + j] = place
        if gate.scores == "logits":
            _softmax(picked, picked, k)
        for j in loop(0, k):
            share = picked[j]
            if gate.scores == "sigmoid":
                share /= total.value + _single(settings.eps)
            weights[row * k + j] = share * _single(settings.scale)


def gate_rows(plan: Plan, gate: Gate, settings: Settings, rows: int, **views: Any) -> None:
    """The views are the kernel's, and contiguous."""
    scratch = plan.scratch((3, settings.experts), FLOAT32, per_worker=True)
    cost = settings.experts * (0.8 + 0.06 * settings.k) + 10 * (settings.k + 2 * settings.groups)
    plan.launch(
        _gate_rows, rows, cost, scratch=scratch, settings=settings, gate=gate, name="gating",
        **views,
    )  # fmt: skip


@traced_kernel
def gating_gradient(
    begin: Value, end: Value, out: Out, scores: In, grad: In, chosen: In, scratch: Out,
    settings: Settings, *, is_sigmoid: bool,
) -> None:  # fmt: skip
    """The scratch is a row of float32, and `chosen` an index without -1."""
    experts, k = settings.experts, settings.k
    for row in loop(begin, end):
        own, (total, dot) = scores + row * experts, (Var(constant(0, FLOAT32)) for _ in range(2))
        for j in loop(row * k, (row + 1) * k):
            total.value += own[chosen[j]]
            dot.value += grad[j] * own[chosen[j]]
        divisor = total.value + _single(settings.eps)
        for i, lanes, mask in _each(experts):
            first = constant(0, FLOAT32) if is_sigmoid else -dot.value
            (scratch + i).store(first.spread(lanes), mask)
        for j in loop(row * k, (row + 1) * k):
            scratch[chosen[j]] += (
                (grad[j] - dot.value / divisor) / divisor if is_sigmoid else grad[j]
            )
        for i, lanes, mask in _each(experts):
            score = (own + i).load(lanes, mask)
            slope = score * (1 - score) if is_sigmoid else score
            found = (scratch + i).load(lanes, mask) * slope * _single(settings.scale)
            (out + (row * experts + i)).store(found, mask)
