"""Histograms."""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen.value import Value, constant
from aclops.codegen.vector import greater, lesser, where
from aclops.core.dtypes import FLOAT32, FLOAT64, FLOATS, INT32, INT64, INTEGERS, ORDERED, REALS
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.cursors import Source
from aclops.kernels.iter.expression import fail_where, integer
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.histogram import histogram
from aclops.kernels.reduce.reducers import greatest, least, together
from aclops.ops.checks import check_rank, check_shape, require
from aclops.ops.declare import Scalar, operator


def _measure_bins(aclops: Any, input: Any, minlength: int, **_: Any) -> dict[str, int]:
    if input.dtype.kind not in "iu" or not input.size or minlength < 0:
        return {}
    return {"minlength": max(minlength, int(aclops.amax(input)) + 1)}


def _checked_bin(x: Value, bins: Value, *weight: Value) -> tuple[Value, ...]:
    x = x.to(INT64)
    outside = (x < 0) | (x >= bins)
    fail_where(outside, x, bins)
    return where(outside, -1, x), *weight


@operator(
    "Bincount(self, weights?, minlength, out)",
    dtypes=INTEGERS,
    others={"weights": ORDERED},
    measure=_measure_bins,
)
def bincount(input: View, weights: View | None = None, minlength: int = 0) -> Node:
    """How often each value occurs, or the sum of its weights, taken in float64.

    In C the output may have any length from `minlength` up: spare bins are zero, and
    `aclGetViewShape` gives the length needed. A value that is negative or has no bin is a fault.
    """
    check_rank(input, 1)
    require(minlength >= 0, f"minlength is {minlength}, but must not be negative")
    if weights:
        check_shape(weights, input.shape)
    weighted = weights is not None and input.size > 0  # PyTorch gives int64 for no elements
    dtype = INT64 if not weighted else FLOAT32 if weights and weights.dtype is FLOAT32 else FLOAT64

    def lower(plan: Plan, out: View) -> None:
        short = f"{out.name} has length {out.size}, but must have at least minlength, {minlength}"
        require(out.size >= minlength, short)
        rows: list[Source] = [dense(plan, input), integer(out.size)]
        rows += [dense(plan, weights)] if weights else []
        fault = f"{input.name} holds {{0}}, but must not be negative, and must be less than {{1}}"
        tops = histogram(plan, _checked_bin, out, rows, weighted=bool(weights), fault=fault)
        reduce_axes(
            plan, greatest(INT64), [plan.count()], [tops], [0], extras=[integer(minlength)],
            finish=lambda top, least: greater(top + 1, least), name="count",
        )  # fmt: skip

    accepts = tuple(other for other in REALS if other.rung >= dtype.rung)
    return Node([Result((minlength,), dtype, None, accepts, (0, 0))], lower, converts=True)


def _range(lowest: Value, highest: Value, low: Value, high: Value) -> tuple[Value, Value]:
    """The ends of the bins, given those of the data and those that the caller asked for."""
    dtype, given = lowest.dtype, low.to(FLOAT64) != high.to(FLOAT64)
    low, high = where(given, low.to(dtype), lowest), where(given, high.to(dtype), highest)
    fail_where(~((abs(low) < math.inf) & (abs(high) < math.inf)))
    # An empty range is widened by 1, or by more where adding 1 would change nothing.
    margin = where(low == high, greater(abs(low) * 2.0 ** (-23 if dtype is FLOAT32 else -52), 1), 0)
    return low - margin, high + margin


@operator("Histc(self, bins, min, max, out)", dtypes=FLOATS)
def histc(input: View, bins: int = 100, min: Scalar = 0, max: Scalar = 0) -> Node:
    """The number of elements in each of `bins` equal bins from `min` to `max`.

    If the two are equal the range is that of the data, and it is a fault if that is not finite.
    Counts are exact until they are stored.
    """
    require(bins > 0, f"bins is {bins}, but must be positive")
    require(not (min.dtype.is_complex or max.dtype.is_complex), "min and max must be real")
    dtype, largest = input.dtype.compute, input.dtype.compute.limits[1]
    whole = INT32 if bins < 1 << 30 else INT64

    def place(x: Value, low: Value, high: Value, bins: Value) -> Value:
        count = bins.to(whole)
        # A power of two changes no bin, and keeps a huge range from overflowing.
        scale = where(greater(abs(low), abs(high)) > 2.0**64, constant(2.0**-48, dtype), 1)
        exact = (x * scale - low * scale) * count.to(dtype) / (high * scale - low * scale)
        inside = (x >= low) & (x <= high) & (exact < math.inf)
        return where(inside, lesser(exact.to(whole), count - 1), constant(-1, whole))

    def lower(plan: Plan, out: View) -> None:
        row = dense(plan, input.permute(input.order)).reshape((input.size,))
        low, high = plan.scratch((), dtype), plan.scratch((), dtype)
        if input.size:
            reduce_axes(
                plan, together(least(dtype), greatest(dtype)), [low, high], [row], [0],
                terms=lambda x: (x, x), finish=_range, extras=[min, max], work=4, name="range",
                fault=f"the range of {input.name} is not finite",
            )  # fmt: skip
        histogram(plan, place, out, [row, low, high, integer(bins)])

    ordered = Check(
        [min, max],
        lambda low, high: low == high or -largest <= low < high <= largest,
        "min is {0} and max is {1}, but they must be finite and in order",
    )
    return Node([Result((bins,), input.dtype)], lower, converts=True, checks=[ordered])


def _checked_range(low: Value, high: Value) -> Value:
    width = high.to(FLOAT64) - low.to(FLOAT64)
    fail_where(~((width > 0) & (width < math.inf)))
    return width


def _nearest_bin(x: Value, low: Value, width: Value, bins: Value) -> Value:
    count = bins.to(FLOAT64)
    exact = (x.to(FLOAT64) - low.to(FLOAT64)) * count / width
    return where(x == x, lesser(greater(exact, 0), count - 1).to(INT32), constant(-1, INT32))


@operator("HistogramFixedWidth(self, range, bins, out)", dtypes=REALS)
def histogram_fixed_width(input: View, range: View, bins: int) -> Node:
    """The int32 counts in `bins` equal bins from `range[0]` to `range[1]`.

    Elements outside count in the first or the last bin, and NaN in none. It is a fault if the
    range is not finite and rising.
    """
    require(0 < bins < 1 << 31, f"bins is {bins}, but must be from 1 to 2^31 - 1")
    require(input.size < 1 << 31, f"{input.name} must have fewer than 2^31 elements")
    check_shape(range, (2,))

    def lower(plan: Plan, out: View) -> None:
        row = dense(plan, input.permute(input.order)).reshape((input.size,))
        low, high, width = range.select(0, 0), range.select(0, 1), plan.scratch((), FLOAT64)
        fault = f"{range.name} must be finite, and its first element below its second"
        map_elements(plan, _checked_range, [width], [low, high], fault=fault, name="range")
        histogram(plan, _nearest_bin, out, [row, low, width, integer(bins)])

    return Node([Result((bins,), INT32)], lower, converts=True)
