"""Running sums, products and extremes along an axis."""

from __future__ import annotations

from typing import Any

from aclops.codegen.target import lanes_of
from aclops.core.dtypes import (
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INEXACT,
    NUMBERS,
    ORDERED,
    STANDARD,
    DType,
)
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.iter.cursors import numbering
from aclops.kernels.reduce.reducers import extreme_and_index, product, total
from aclops.kernels.rowwise.scan import scan
from aclops.ops.checks import axis_of, check_dtype, ranked, require
from aclops.ops.declare import Number, operator
from aclops.ops.gradients import F, alike, gradient, last_order, wide_gradient, zeros
from aclops.ops.reduce.extremes import index_result
from aclops.ops.reduce.sums import accumulated

# A running total passes its rounding on to all that follow, so these accumulate in double.
_WIDER = {FLOAT32: FLOAT64, COMPLEX64: COMPLEX128}


def _running(input: View, dim: int, dtype: DType | None, *, multiply: bool) -> Node:
    axis = axis_of(dim, input.ndim)
    result, convert = accumulated(input, dtype)
    check_dtype("the result", result, NUMBERS)
    wide, regroups = _WIDER.get(result, result), None
    if multiply and result in INEXACT:
        # Neighbours alone may overflow where the running product does not. Eight float32 factors
        # fit a double.
        wide = COMPLEX128 if result.is_complex else FLOAT64
        regroups = 1 if result is wide else min(8, lanes_of(wide))

    def lower(plan: Plan, out: View) -> None:
        reducer = product(wide) if multiply else total(wide)
        operands = [ranked(out)], [ranked(input)]
        scan(plan, reducer, *operands, axis, terms=convert, regroups=regroups)

    return Node([Result(input.shape, result)], lower, in_place=[input], converts=True)


@operator("Cumsum(self, dim, dtype, out)", dtypes=STANDARD)
def cumsum(input: View, dim: int, *, dtype: DType | None = None) -> Node:
    """The running sum. As in PyTorch, float32 accumulates in float64."""
    return _running(input, dim, dtype, multiply=False)


@operator("Cumprod(self, dim: Number, dtype, out)", dtypes=STANDARD)
def cumprod(input: View, dim: int, *, dtype: DType | None = None) -> Node:
    """The running product. Floats accumulate in float64."""
    given: Number = dim  # in C it is a scalar, of any type
    require(isinstance(given, int), f"dim is {given}, but must be an integer")
    return _running(input, dim, dtype, multiply=True)


def _running_extreme(input: View, dim: int, *, largest: bool) -> Node:
    axis, source = axis_of(dim, input.ndim), ranked(input)
    numbers = numbering(source.shape, [axis])
    reducer = extreme_and_index(input.dtype, numbers.dtype, largest=largest, last=True)

    def lower(plan: Plan, *outputs: View) -> None:
        scan(plan, reducer, list(map(ranked, outputs)), [source, numbers], axis, work=4)

    results = [Result(input.shape, input.dtype), index_result(input.shape, numbers)]
    return Node(results, lower, converts=True)


@operator("Cummax(self, dim, values: Out, indices: Out)", dtypes=ORDERED, returns="values, indices")
def cummax(input: View, dim: int) -> Node:
    """The running maximum and its latest index. NaN is greater than any number."""
    return _running_extreme(input, dim, largest=True)


@operator("Cummin(self, dim, values: Out, indices: Out)", dtypes=ORDERED, returns="values, indices")
def cummin(input: View, dim: int) -> Node:
    """The running minimum and its latest index. NaN is less than any number."""
    return _running_extreme(input, dim, largest=False)


def _sum_from_end(g: Any, dim: int) -> Any:
    return F.flip(F.cumsum(F.flip(g, dim), dim), dim)


def _cumprod_gradient(g: Any, out: Any, input: Any, dim: int) -> Any:
    """The first zero gets the products without it, and what follows it gets nothing."""
    x = alike(last_order(input, "cumprod"), g)
    count = F.cumsum(x == 0, dim)
    is_first = (x == 0) & (count == 1)
    of_zero = _sum_from_end(g * F.cumprod(F.where(is_first, 1, x), dim), dim)
    return F.where(count == 0, _sum_from_end(g * out, dim) / x, F.where(is_first, of_zero, 0))


gradient(cumsum, input=_sum_from_end)
wide_gradient(cumprod, input=_cumprod_gradient, unrounded=True)
for _infer in (cummax, cummin):
    gradient(
        _infer,
        input=lambda g, dim, results: F.scatter_add(zeros(g.shape, g.dtype), dim, results[1], g),
    )
