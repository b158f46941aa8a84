"""Multi-pass normalisation with shifted moments, in any layout: layer, RMS, group, batch norm."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from aclops.codegen.dsl import DType, Plan, Shape, Value, View, ceil_div, greater, muladd, sqrt
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.elementwise.map import Map, map_elements
from aclops.kernels.iter.expression import Expression, Position, integer
from aclops.kernels.norm import interleaved
from aclops.kernels.norm.problem import Backward, Forward
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import Reducer, together, total

_WITHIN = (2, 3)
# The mean of one part in so many is at most the root of that many deviations from the whole mean.
_SAMPLE = 16


def _totals(dtype: DType, count: int = 2) -> Reducer:
    return together(total(dtype), total(dtype)) if count == 2 else total(dtype)


def _scratch(plan: Plan, x: View, count: int, shape: Shape | None = None) -> list[View]:
    """Arrays in the compute type, by default with a value for each set."""
    return [plan.scratch(shape or (*x.shape[:2], 1, 1), x.dtype.compute) for _ in range(count)]


def _is_interleaved(x: View) -> bool:
    """Whether the runs of a set lie side by side, as the channels of a channels-last image do."""
    return min(x.shape[2:]) > 1 and x.strides[2] == 1


def _per_run(plan: Plan, x: View, statistic: View) -> View:
    """A statistic repeated for each run, where that lets vectors span several sets."""
    if not _is_interleaved(x):
        return statistic
    (repeated,) = _scratch(plan, x, 1, (*x.shape[:3], 1))
    copy(plan, repeated, statistic)
    return repeated


def _sum_sets(
    plan: Plan, outputs: Sequence[View], sources: Sequence[View], count: int,
    terms: Expression | None, finish: Expression, extras: Sequence[View | Position],
) -> None:  # fmt: skip
    x, reducer = sources[0], _totals(sources[0].dtype, count)
    if _is_interleaved(x):
        runs = _scratch(plan, x, count, (*x.shape[:3], 1))
        reduce_axes(plan, reducer, runs, sources, [3], terms=terms, work=3, name="sum channels")
        sources, terms = runs, None
    reduce_axes(
        plan, reducer, outputs, sources, _WITHIN, terms=terms, finish=finish, extras=extras,
        work=3, name="sum sets",
    )  # fmt: skip


def _average(summed: Value, count: Value) -> Value:
    return summed / count.to(summed.dtype)


def _distances(x: Value, centre: Value) -> tuple[Value, Value]:
    return x - centre, (x - centre) * (x - centre)


def _spread(first: Value, second: Value, count: Value) -> tuple[Value, Value]:
    shift = _average(first, greater(count, 1))
    return shift, greater(0, _average(second, count) - shift * shift)


def moments(plan: Plan, x: View) -> list[View]:
    """For each set: a centre, the mean's distance from it, and the variance."""
    centre, shift, variance = _scratch(plan, x, 3)
    long = [axis for axis in x.order if axis in _WITHIN and x.shape[axis] >= _SAMPLE]
    sample = x.narrow(long[0], 0, ceil_div(x.shape[long[0]], _SAMPLE)) if long else x
    taken = integer(max(sample.shape[2] * sample.shape[3], 1))
    _sum_sets(plan, [centre], [sample], 1, None, _average, [taken])
    sources, count = [x, _per_run(plan, x, centre)], integer(x.shape[2] * x.shape[3])
    if interleaved.suits([x], sources[1]):
        sums = interleaved.partial_sums(plan, _distances, [x], sources[1])
        _sum_sets(plan, [shift, variance], sums, 2, None, _spread, [count])
    else:
        _sum_sets(plan, [shift, variance], sources, 2, _distances, _spread, [count])
    return [centre, shift, variance]


def inverse_deviation(variance: Value, eps: Value) -> Value:
    return 1 / sqrt(variance + eps.to(variance.dtype))


def statistics(plan: Plan, found: Sequence[View], eps: View, mean: View, rstd: View) -> None:
    """Stores the usual two statistics, given the `moments`."""

    def expression(centre: Value, shift: Value, variance: Value, eps: Value) -> tuple[Value, ...]:
        return centre + shift, inverse_deviation(variance, eps)

    map_elements(plan, expression, [mean, rstd], [*found, eps], work=12, name="statistics")


def _store(
    plan: Plan, expression: Callable[..., Value], out: View, tensors: Sequence[View],
    vectors: Sequence[View], work: float,
) -> None:  # fmt: skip
    def by_rows(plan: Plan) -> None:
        interleaved.store(plan, expression, out, tensors, vectors, work)

    if out.size:
        alone = by_rows if interleaved.suits([out, *tensors], vectors[0]) else None
        plan.add(Map(expression, [out], [*tensors, *vectors], work, name="rescale", alone=alone))


def rescale(
    plan: Plan, out: View, x: View, centre: View, scale: View, offset: View,
    activation: Callable[[Value], Value] | None = None,
) -> None:  # fmt: skip
    def expression(x: Value, centre: Value, scale: Value, offset: Value) -> Value:
        y = muladd(x - centre, scale, offset)
        return activation(y) if activation else y

    _store(plan, expression, out, [x], [centre, scale, offset], 22 if activation else 2)


def _folded(centre: Value, shift: Value, rstd: Value, w: Value, b: Value) -> tuple[Value, ...]:
    return centre, rstd * w, b - shift * rstd * w


def _affine(x: Value, centre: Value, shift: Value, rstd: Value, w: Value, b: Value) -> Value:
    return muladd((x - centre - shift) * rstd, w, b)


def forward(plan: Plan, norm: Forward) -> None:
    x, (mean, rstd) = norm.input, _scratch(plan, norm.input, 2)
    mean, rstd = norm.mean or mean, norm.rstd or rstd
    if norm.addend and norm.summed:
        map_elements(plan, lambda a, b: a + b, [norm.summed], [x, norm.addend], name="add")
        x = norm.summed
    if norm.bias is None:
        _sum_sets(
            plan, [rstd], [x], 1, lambda x: x * x,
            lambda squares, count, eps: inverse_deviation(_average(squares, count), eps),
            [integer(norm.count), norm.eps],
        )  # fmt: skip
        map_elements(
            plan, lambda x, r, w: x * r * w, [norm.out], [x, rstd, norm.weight], name="rescale"
        )
        return
    centre, shift, variance = found = moments(plan, x)
    statistics(plan, found, norm.eps, mean, rstd)
    if norm.variance:
        copy(plan, norm.variance, variance)
    operands = [centre, shift, rstd, norm.weight, norm.bias]
    if norm.by_element:
        map_elements(plan, _affine, [norm.out], [x, *operands], work=4, name="rescale")
        return
    centre, scale, offset = _scratch(plan, x, 3, (*x.shape[:2], norm.weight.shape[2], 1))
    map_elements(plan, _folded, [centre, scale, offset], operands, name="fold parameters")
    rescale(plan, norm.out, x, centre, scale, offset, norm.activation)


def sum_gradients(
    plan: Plan, norm: Backward, sources: Sequence[View], terms: Expression | None = None
) -> None:
    """Sums the terms of the weight's gradient, and of the bias's if there is a mean."""
    wanted = [norm.grad_weight, norm.grad_bias]
    if not any(wanted):
        return
    count = 1 + (norm.mean is not None)
    outputs = [
        view or _scratch(plan, norm.input, 1, norm.weight.shape)[0] for view in wanted[:count]
    ]
    axes = [axis for axis, length in enumerate(norm.weight.shape) if length == 1]
    reducer = _totals(norm.input.dtype, count)
    reduce_axes(plan, reducer, outputs, sources, axes, terms=terms, work=3, name="sum gradients")


def _products(g: Value, x: Value, mean: Value) -> tuple[Value, Value]:
    return g * (x - mean), g


def channel_sums(plan: Plan, grad: View, x: View, mean: View, shape: Shape) -> list[View]:
    """The sums of `grad * (x - mean)` and of `grad`, over the axes where `shape` has 1."""
    sums, axes = _scratch(plan, x, 2, shape), [axis for axis in _WITHIN if shape[axis] == 1]
    sources = [grad, x, mean]
    terms: Expression | None = _products
    if mean.shape == shape and interleaved.suits([grad, x], mean):
        sources, terms = interleaved.partial_sums(plan, _products, [grad, x], mean), None
    reducer = _totals(x.dtype)
    reduce_axes(plan, reducer, sums, sources, axes, terms=terms, work=4, name="sum channels")
    return sums


def project(plan: Plan, out: View, grad: View, x: View, coefficients: Sequence[View]) -> None:
    """Stores the input's gradient. The coefficients are a mean, a scale, a slope and an offset."""

    def expression(
        g: Value, x: Value, mean: Value, scale: Value, slope: Value, offset: Value
    ) -> Value:
        return muladd(g, scale, muladd(x - mean, slope, offset))

    _store(plan, expression, out, [grad, x], coefficients, 3)


def _line(product: Value, summed: Value, rstd: Value, count: Value) -> tuple[Value, Value]:
    """The slope and offset that the statistics add to the input's gradient."""
    return -_average(product, count) * rstd * rstd * rstd, -_average(summed, count) * rstd


def _backward_by_element(plan: Plan, norm: Backward) -> None:
    x, centred = norm.input, norm.mean is not None
    mean = norm.mean or plan.constant(0, x.dtype.compute)
    sum_gradients(
        plan, norm, [norm.grad, x, mean, norm.rstd],
        lambda g, x, mean, rstd: (g * (x - mean) * rstd, g)[: 1 + centred],
    )  # fmt: skip
    if not norm.grad_input:
        return
    line, operands = _scratch(plan, x, 2), [norm.grad, x, mean, norm.weight]
    _sum_sets(
        plan, line, operands, 2, lambda g, x, mean, w: (g * w * (x - mean), g * w), _line,
        [norm.rstd, integer(norm.count)],
    )  # fmt: skip

    def expression(
        g: Value, x: Value, mean: Value, w: Value, rstd: Value, slope: Value, offset: Value
    ) -> Value:
        return muladd(g * w, rstd, muladd(x - mean, slope, offset if centred else 0))

    map_elements(
        plan, expression, [norm.grad_input], [*operands, norm.rstd, *line], work=4, name="project"
    )


def backward(plan: Plan, norm: Backward) -> None:
    if norm.by_element or not norm.mean:
        _backward_by_element(plan, norm)
        return
    x, shape = norm.input, (*norm.input.shape[:2], norm.weight.shape[2], 1)
    sums = channel_sums(plan, norm.grad, x, _per_run(plan, x, norm.mean), shape)
    sum_gradients(plan, norm, [*sums, norm.rstd], lambda product, g, rstd: (product * rstd, g))
    if not norm.grad_input:
        return
    line, coefficients = _scratch(plan, x, 2), _scratch(plan, x, 4, shape)
    _sum_sets(
        plan, line, [*sums, norm.weight], 2, lambda product, g, w: (product * w, g * w), _line,
        [norm.rstd, integer(norm.count)],
    )  # fmt: skip
    map_elements(
        plan, lambda mean, rstd, w, *line: (mean, rstd * w, *line), coefficients,
        [norm.mean, norm.rstd, norm.weight, *line], name="fold parameters",
    )  # fmt: skip
    project(plan, norm.grad_input, norm.grad, x, coefficients)
