"""Variance and standard deviation.

They sum the distances from a centre, and their squares, in float64. For narrower inputs the first
element is centre enough: its distance from the mean is at most the square root of the count times
the deviation, and the spare precision absorbs that. For float64 a first pass finds the mean.
"""

from __future__ import annotations

from typing import Any

from aclops.codegen.value import Complex, Value
from aclops.codegen.vector import greater, isnan, sqrt, where
from aclops.core.dtypes import COMPLEX128, FLOAT64, INEXACT
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.tracing import current
from aclops.core.view import View
from aclops.kernels.iter.expression import integer
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import together, total
from aclops.ops.declare import Ints, Real, operator
from aclops.ops.gradients import F, gradient, widened
from aclops.ops.reduce.axes import Reduction, kept, over
from aclops.ops.reduce.sums import mean

_ENTRIES = "self, dim, correction: Integer, keepdim"


def squared(x: Value) -> Value:
    """The square of the modulus."""
    return x.real * x.real + x.imag * x.imag if isinstance(x, Complex) else x * x


def _centre(plan: Plan, reduction: Reduction) -> View:
    input = reduction.input
    if not reduction.count:
        return plan.constant(0, input.dtype)
    if input.dtype.real is not FLOAT64:
        return input.strided(reduction.kept, input.strides)
    means = plan.scratch(reduction.kept, input.dtype, order=input.order)
    mean(input, reduction.axes, True).lower(plan, means)
    return means


def _spread(reduction: Reduction, correction: View, *, root: bool, with_mean: bool) -> Node:
    input, dtype = reduction.input, reduction.input.dtype
    wide = COMPLEX128 if dtype.is_complex else FLOAT64

    def terms(x: Value, centre: Value) -> tuple[Value, Value]:
        distance = x.to(wide) - centre.to(wide)
        return distance, squared(distance)

    def finish(
        distances: Value, squares: Value, centre: Value, count: Value, correction: Value
    ) -> tuple[Value, ...]:
        count, centre = count.to(FLOAT64), centre.to(wide)
        shift = distances / count
        freedom = greater(count - correction.to(FLOAT64), 0)
        variance = greater(0, squares - squared(shift) * count) / freedom
        spread, average = sqrt(variance) if root else variance, centre + shift
        if dtype is wide:  # an infinite mean has no finite distance from anything
            average = where(isnan(shift) & (count > 0), centre, average)
        return (spread, average) if with_mean else (spread,)

    def lower(plan: Plan, *outputs: View) -> None:
        centre = _centre(plan, reduction)
        reduce_axes(
            plan, together(total(wide), total(FLOAT64)),
            [output.reshape(reduction.kept) for output in outputs], [input, centre], reduction.axes,
            terms=terms, finish=finish, extras=[centre, integer(reduction.count), correction],
            work=4, name="moments",
        )  # fmt: skip

    results = [Result(reduction.shape, dtype.real), Result(reduction.shape, dtype)]
    return Node(results[: 1 + with_mean], lower, converts=True)


@operator(f"VarCorrection({_ENTRIES}, out)", dtypes=INEXACT)
def var(
    input: View, dim: Ints | None = None, *, correction: Real = 1, keepdim: bool = False
) -> Node:
    """The variance. It stays accurate when the mean is large."""
    return _spread(over(input, dim, keepdim), correction, root=False, with_mean=False)


@operator(f"Std({_ENTRIES}, out)", dtypes=INEXACT)
def std(
    input: View, dim: Ints | None = None, *, correction: Real = 1, keepdim: bool = False
) -> Node:
    """The standard deviation."""
    return _spread(over(input, dim, keepdim), correction, root=True, with_mean=False)


@operator(f"VarMean({_ENTRIES}, var: Out, mean: Out)", dtypes=INEXACT, returns="var, mean")
def var_mean(
    input: View, dim: Ints | None = None, *, correction: Real = 1, keepdim: bool = False
) -> Node:
    """The variance and the mean."""
    return _spread(over(input, dim, keepdim), correction, root=False, with_mean=True)


@operator(
    f"StdMeanCorrection({_ENTRIES}, std: Out, mean: Out)", dtypes=INEXACT, returns="std, mean"
)
def std_mean(
    input: View, dim: Ints | None = None, *, correction: Real = 1, keepdim: bool = False
) -> Node:
    """The standard deviation and the mean."""
    return _spread(over(input, dim, keepdim), correction, root=True, with_mean=True)


def _spread_gradient(
    grads: Any, results: Any, input: Any, dim: Ints | None, correction: Any, *, root: bool = False
) -> Any:
    count, parts = over(input, dim, True).count, []
    if grads[0] is not None:
        g, spread, *known = (kept(widened(tensor), input, dim) for tensor in (grads[0], *results))
        is_exact = known and results[1].dtype == g.dtype  # a 16-bit mean is too coarse
        average = known[0] if is_exact else F.mean(input, dim, True, dtype=g.dtype)
        slope = F.where(spread == 0, 0, g / spread) if root else 2 * g
        parts.append((input - average) * (slope / current().derive(max, count - correction, 0.0)))
    parts += [kept(widened(g), input, dim) / count for g in grads[1:] if g is not None]
    return sum(parts[1:], parts[0])


for _variance, _deviation in ((var, std), (var_mean, std_mean)):
    gradient(_variance, input=_spread_gradient)
    gradient(
        _deviation,
        input=lambda grads, results, input, dim, correction: _spread_gradient(
            grads, results, input, dim, correction, root=True
        ),
    )
