"""Draws classes one after another, and passes over those that a hash set already holds."""

from __future__ import annotations

from aclops.codegen.dsl import (
    FLOAT64, INT64, UINT64, DType, Plan, Ptr, Value, Var, View, at, constant, interleave, iota,
    lanes_of, lesser, local, loop, repeat_while, when,
)  # fmt: skip
from aclops.codegen.math.exponential import exp
from aclops.codegen.math.logarithm import log
from aclops.codegen.philox import philox
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.indexing.lookup import below
from aclops.kernels.random.engine import State
from aclops.kernels.spans import ranged, run_ranges, stop_if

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


@ranged
def _draw_classes(
    begin: Value, end: Value, fault: Ptr, seed: Value, offset: Value, bound: Value, wanted: Value,
    banned: Value, count: Value, bits: Value, table: Value, out: Value, tries: Value, *,
    dtype: DType, log_uniform: bool, unique: bool,
) -> None:  # fmt: skip
    slots, left = at(table, INT64), Var(bound)
    for j in loop(0, count):
        number = at(banned, dtype)[j].to(INT64)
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
            words = interleave(*philox(at(seed, INT64)[0], at(offset, INT64)[0], blocks))
            batch.store(_classes(words, bound, log_uniform))
        slot = _slot(slots, bits, batch[k])
        at(out, dtype)[found.value] = batch[k]
        found.value += (slot[0] == _FREE).to(INT64)
        if unique:
            slot[0] = batch[k]
        drawn.value += 1
    at(tries, INT64)[0] = drawn.value


def draw_classes(
    plan: Plan, out: View, bound: int, banned: View | None, state: State, *,
    log_uniform: bool, unique: bool,
) -> View:  # fmt: skip
    """Fills `out` with classes below `bound`. Returns the number of draws that it took."""
    count = banned.size if banned else 0
    bits = (min(count + out.size * unique, bound) * 2 + 1).bit_length()
    table, tries = plan.scratch((1 << bits,), INT64), plan.scratch((), INT64)
    copy(plan, table, plan.constant(_FREE, INT64), "fill")
    inputs: list[View | int] = [state.seed, state.offset, bound, out.size]
    inputs += [dense(plan, banned) if banned else 0, count, bits]
    body = _draw_classes(dtype=out.dtype, log_uniform=log_uniform, unique=unique)
    fault = "only {0} classes are not true classes, but {1} must be left to draw from"
    with dense_output(plan, out) as classes:
        run_ranges(plan, body, 1, 12 * (out.size + count), inputs, [table, classes, tries], fault)
    return tries
