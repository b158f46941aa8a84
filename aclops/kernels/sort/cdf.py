"""The cumulative sums of weights, for the inverse transform sampling of `multinomial`."""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    FLOAT64, Fault, In, Out, Plan, Value, Var, View, constant, loop, report, traced_kernel, when,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense

BAD_WEIGHT = "row {0} has a weight that is negative, infinite or NaN, at index {1}"
BAD_TOTAL = "the weights of row {0} do not have a positive, finite sum"


def is_weight(x: Value) -> Value:
    return (x >= 0) & (x < math.inf)


@traced_kernel
def _add_weights(
    begin: Value, end: Value, totals: Out, weights: In, length: Value,
    bad_weight: Fault, bad_total: Fault,
) -> None:  # fmt: skip
    for row in loop(begin, end):
        total = Var(constant(0, FLOAT64))
        for i in loop(0, length):
            weight = weights[row * length + i]
            with when(~is_weight(weight), rare=True):
                report(bad_weight, row, i)
            total.value += weight.to(FLOAT64)
            totals[row * length + i] = total.value
        with when((total.value == 0) | ~is_weight(total.value)):
            report(bad_total, row, row)


def running_totals(plan: Plan, weights: View) -> View:
    """The float64 sums along each row of a matrix.

    Unlike a vector scan, it adds in order, so a weight of zero repeats a total exactly and can
    never be drawn.
    """
    (rows, length), totals = weights.shape, plan.scratch(weights.shape, FLOAT64)
    plan.launch(
        _add_weights, rows, length, totals=totals, weights=dense(plan, weights), length=length,
        bad_weight=BAD_WEIGHT, bad_total=BAD_TOTAL,
    )  # fmt: skip
    return totals
