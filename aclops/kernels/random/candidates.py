"""Rejection sampling against a hash set: for `sample_candidates`."""

from __future__ import annotations

from aclops.codegen.dsl import (
    FLOAT64, INT64, UINT64, Fault, In, Out, Plan, Ptr, Value, Var, View, constant, interleave, iota,
    lanes_of, lesser, local, loop, repeat_while, stop_if, traced_kernel, when,
)  # fmt: skip
from aclops.codegen.math.exponential import exp
from aclops.codegen.math.logarithm import log
from aclops.codegen.philox import philox
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.indexing.lookup import below
from aclops.kernels.random.engine import State, Stream

_FREE = -1
_GOLDEN = 0x9E3779B97F4A7C15


def _slot(table: Ptr, bits: Value, number: Value) -> Ptr:
    """Where the set of 2^bits slots holds `number`, or would."""
    place = Var((number.bits(UINT64) * _GOLDEN >> (64 - bits).bits(UINT64)).bits(INT64))
    with repeat_while(lambda: (table[place.value] != _FREE) & (table[place.value] != number)):
        place.value = place.value + 1 & (1 << bits) - 1
    return table + place.value


def _classes(words: Value, bound: Value, log_uniform: bool) -> Value:
    unit, span = (words >> 11).bits(INT64).to(FLOAT64) * 2.0**-53, bound.to(FLOAT64)
    exact = exp(unit * log(span + 1)) - 1 if log_uniform else unit * span
    return lesser(exact.to(INT64), bound - 1)


@traced_kernel
def _draw_classes(
    begin: Value, end: Value, stream: Stream, bound: Value, wanted: Value, banned: In | None,
    count: Value, bits: Value, slots: Out, out: Out, tries: Out, fault: Fault, *,
    log_uniform: bool, unique: bool,
) -> None:  # fmt: skip
    left = Var(bound)
    if banned:
        for j in loop(0, count):
            number = banned[j].to(INT64)
            with when(below(number, bound)):
                slot = _slot(slots, bits, number)
                left.value -= (slot[0] == _FREE).to(INT64)
                slot[0] = number
    needed = wanted if unique else constant(1, INT64)
    stop_if(left.value < needed, fault, left.value, needed)

    lanes, found, drawn = lanes_of(UINT64), Var(0), Var(0)
    batch = local(2 * lanes, INT64)
    with repeat_while(lambda: found.value < wanted):
        k = drawn.value & 2 * lanes - 1
        with when(k == 0):
            blocks = (drawn.value >> 1) + iota(lanes)
            words = interleave(*philox(*stream.seed_and_offset(), blocks))
            batch.store(_classes(words, bound, log_uniform))
        slot = _slot(slots, bits, batch[k])
        out[found.value] = batch[k]
        found.value += (slot[0] == _FREE).to(INT64)
        if unique:
            slot[0] = batch[k]
        drawn.value += 1
    tries[0] = drawn.value


def draw_classes(
    plan: Plan, out: View, bound: int, banned: View | None, state: State, *,
    log_uniform: bool, unique: bool,
) -> View:  # fmt: skip
    """Fills `out` with classes below `bound`. Returns the number of draws that it took."""
    count = banned.size if banned else 0
    bits = (min(count + out.size * unique, bound) * 2 + 1).bit_length()
    table, tries = plan.scratch((1 << bits,), INT64), plan.scratch((), INT64)
    copy(plan, table, plan.constant(_FREE, INT64), "fill")
    banned = banned and dense(plan, banned)
    with dense_output(plan, out) as classes:
        plan.launch(
            _draw_classes, 1, 12 * (out.size + count), stream=state.stream(plan), bound=bound,
            wanted=out.size, banned=banned, count=count, bits=bits, slots=table, out=classes,
            tries=tries, log_uniform=log_uniform, unique=unique,
            fault="only {0} classes are not true classes, but {1} must be left to draw from",
        )  # fmt: skip
    return tries
