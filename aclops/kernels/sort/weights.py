"""Running totals of weights, which a search turns into draws."""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    FLOAT64, INT64, DType, Plan, Ptr, Value, Var, View, at, constant, loop, report, routine, when,
)  # fmt: skip
from aclops.codegen.legacy import In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.elementwise.copy import dense

BAD_WEIGHT = "row {0} has a weight that is negative, infinite or NaN, at index {1}"
BAD_TOTAL = "the weights of row {0} do not have a positive, finite sum"


def is_weight(x: Value) -> Value:
    return (x >= 0) & (x < math.inf)


@routine
def _add_up(
    totals: Value, weights: Value, length: Value, row: Value, bad_weight: Value, bad_total: Value,
    *, dtype: DType,
) -> None:  # fmt: skip
    total = Var(constant(0, FLOAT64))
    for i in loop(0, length):
        weight = at(weights, dtype)[row * length + i]
        with when(~is_weight(weight), rare=True):
            report(at(bad_weight, INT64), row, i)
        total.value += weight.to(FLOAT64)
        at(totals, FLOAT64)[row * length + i] = total.value
    with when((total.value == 0) | ~is_weight(total.value)):
        report(at(bad_total, INT64), row, row)


@kernel
def add_weights(
    begin: int, end: int, body: int, totals: Out, weights: In, length: int,
    bad_weight: Ptr, bad_total: Ptr,
) -> None:  # fmt: skip
    for row in range(begin, end):
        call(body, totals, weights, length, row, bad_weight, bad_total)


def running_totals(plan: Plan, weights: View) -> View:
    """The float64 sums along each row of a matrix.

    Unlike a vector scan, it adds in order, so a weight of zero repeats a total exactly and can
    never be drawn.
    """
    (rows, length), totals = weights.shape, plan.scratch(weights.shape, FLOAT64)
    plan.step(
        add_weights, rows, length, _add_up(dtype=weights.dtype), totals,
        dense(plan, weights).as_bytes(), length, plan.fault(BAD_WEIGHT), plan.fault(BAD_TOTAL),
    )  # fmt: skip
    return totals
