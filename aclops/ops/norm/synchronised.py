"""The parts of a batch norm whose batch is spread over several devices."""

from __future__ import annotations

from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOAT64, FLOATS, REALS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.norm import passes
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import together, total
from aclops.ops.checks import check_rank, check_shape
from aclops.ops.declare import Real, Updated, operator
from aclops.ops.norm.arrangement import Stage, by_channels, requested
from aclops.ops.norm.batch import check_running, track, with_statistics


@operator(
    "BatchNormStats(input, eps, mean: Out, invstd: Out)", dtypes=FLOATS, returns="mean, invstd"
)
def batch_norm_stats(input: View, eps: Real) -> Node:
    """Each channel's mean and inverse deviation. For 16 bits they are float32."""
    how = by_channels(input)

    def lower(plan: Plan, *outputs: View) -> None:
        found = passes.moments(plan, Stage(plan, how).tensor(input))
        passes.statistics(plan, found, eps, *(view.reshape(how.statistics) for view in outputs))

    return Node([how.statistic(), how.statistic()], lower, converts=True)


@operator("BatchNormElemt(input, weight?, bias?, mean, invstd, eps, out)", dtypes=FLOATS)
def batch_norm_elemt(
    input: View, weight: View | None, bias: View | None, mean: View, invstd: View, eps: Real
) -> Node:
    """Normalises with given statistics. As in PyTorch `eps` has no effect: `invstd` includes it."""
    return with_statistics(by_channels(input), weight, bias, mean, invstd, None)


def _weighted_mean(count: Value, mean: Value) -> tuple[Value, Value]:
    count = count.to(FLOAT64)
    return where(count == 0, 0, count * mean.to(FLOAT64)), count


def _weighted_variance(count: Value, mean: Value, invstd: Value, whole: Value, eps: Value) -> Value:
    count, distance, deviation = count.to(FLOAT64), mean.to(FLOAT64) - whole, 1 / invstd.to(FLOAT64)
    return where(count == 0, 0, count * (deviation * deviation - eps + distance * distance))


@operator(
    "BatchNormGatherStatsWithCounts(input, mean, invstd, running_mean?, running_var?, momentum,"
    " eps, counts, mean_out: Out, invstd_out: Out)",
    dtypes=FLOATS,
    others={"counts": REALS},
    returns="mean, invstd",
)
def batch_norm_gather_stats_with_counts(
    input: View, mean: View, invstd: View, running_mean: Updated | None,
    running_var: Updated | None, momentum: Real, eps: Real, counts: View,
) -> Node:  # fmt: skip
    """Joins the statistics of several batches, a row for each, and updates the running ones.

    `counts` holds each batch's values per channel. `input` gives only its channels and dtype.
    """
    how = by_channels(input)
    check_running(how, running_mean, running_var)
    check_rank(counts, 1)
    for view in (mean, invstd):
        check_shape(view, (counts.size, input.shape[1]))

    def lower(plan: Plan, mean_out: View, invstd_out: View) -> None:
        whole, count, variance = (plan.scratch(how.statistic_shape, FLOAT64) for _ in range(3))
        sources = [counts.unsqueeze(1), mean]
        reduce_axes(
            plan, together(total(FLOAT64), total(FLOAT64)), [whole, count], sources, [0],
            terms=_weighted_mean, finish=lambda summed, count: (summed / count, count),
        )  # fmt: skip
        reduce_axes(
            plan, total(FLOAT64), [variance], [*sources, invstd, whole, eps], [0],
            terms=_weighted_variance, finish=lambda summed, count: summed / count, extras=[count],
        )  # fmt: skip
        copy(plan, mean_out, whole)
        map_elements(plan, passes.inverse_deviation, [invstd_out], [variance, eps])
        if running_mean and running_var:
            track(plan, [running_mean, running_var], whole, variance, count, momentum)

    return Node([how.statistic(), how.statistic()], lower, converts=True)


@operator(
    "BatchNormReduceBackward(grad_out, input, mean, invstd, weight?, input_g, weight_g, bias_g,"
    " sum_dy: Out?, sum_dy_xmu: Out?, grad_weight: Out?, grad_bias: Out?)",
    dtypes=FLOATS,
    returns="sum_dy, sum_dy_xmu, grad_weight, grad_bias",
)
def batch_norm_backward_reduce(
    grad_out: View, input: View, mean: View, invstd: View, weight: View | None,
    input_g: bool, weight_g: bool, bias_g: bool,
) -> Node:  # fmt: skip
    """Each channel's sums for `batch_norm_backward_elemt`, and the parameters' gradients.

    `input_g` asks for the sums of `grad_out` and of `grad_out * (input - mean)`.
    """
    how = by_channels(input)
    how.check_alike(grad_out)
    how.check_parameters(mean, invstd, weight)

    def lower(plan: Plan, *outputs: View | None) -> None:
        stage = Stage(plan, how)
        operands = stage.tensor(grad_out), stage.tensor(input), stage.statistic(mean)
        sums = passes.channel_sums(plan, *operands, how.statistics)
        product, summed, scaled = (
            v.reshape(mean.shape) for v in (*sums, plan.scratch(mean.shape, stage.wide))
        )
        map_elements(plan, lambda a, b: a * b.to(a.dtype), [scaled], [product, invstd])
        with plan.together():
            for out, source in zip(outputs, (summed, product, scaled, summed), strict=True):
                if out:
                    copy(plan, out, source)

    results: list[Result] = [how.statistic()] * 2 + [how.gradient(weight)] * 2
    return Node(requested((input_g, input_g, weight_g, bias_g), results), lower, converts=True)


def _coefficients(
    invstd: Value, w: Value, sum_dy: Value, sum_dy_xmu: Value, count: Value
) -> tuple[Value, ...]:
    scale, count = invstd * w, count.to(w.dtype)
    return scale, -sum_dy_xmu / count * invstd * invstd * scale, -sum_dy / count * scale


@operator(
    "BatchNormElemtBackward(grad_out, input, mean, invstd, weight?, sum_dy, sum_dy_xmu, count,"
    " grad_input: Out)",
    dtypes=FLOATS,
    others={"count": REALS},
)
def batch_norm_backward_elemt(
    grad_out: View, input: View, mean: View, invstd: View, weight: View | None,
    sum_dy: View, sum_dy_xmu: View, count: View,
) -> Node:  # fmt: skip
    """The input's gradient, from sums over all the batches. `count` has an entry for each."""
    how = by_channels(input)
    how.check_alike(grad_out)
    how.check_parameters(mean, invstd, weight, sum_dy, sum_dy_xmu)
    check_rank(count, 0, 1)

    def lower(plan: Plan, out: View) -> None:
        with Stage(plan, how) as stage:
            whole = plan.scratch((), FLOAT64)
            reduce_axes(plan, total(FLOAT64), [whole], [count.reshape([count.size])], [0])
            centre, *given = (
                stage.parameter(v, 1) for v in (mean, invstd, weight, sum_dy, sum_dy_xmu)
            )
            line = [plan.scratch(how.parameters, stage.wide) for _ in range(3)]
            map_elements(plan, _coefficients, line, [*given, whole], name="fold parameters")
            operands = stage.output(out), stage.tensor(grad_out), stage.tensor(input)
            passes.project(plan, *operands, [centre, *line])

    return Node([how.result()], lower, in_place=[grad_out, input])


@operator(
    "BatchNormReduce(input, sum: Out, square_sum: Out)", dtypes=FLOATS, returns="sum, square_sum"
)
def batch_norm_reduce(input: View) -> Node:
    """Each channel's sum, and its sum of squares. For 16 bits those are float32."""
    shape, wide = by_channels(input).parameter_shape, input.dtype.compute

    def lower(plan: Plan, *sums: View) -> None:
        reduce_axes(
            plan, together(total(wide), total(wide)), sums, [input], [0, *range(2, input.ndim)],
            terms=lambda x: (x, x * x), name="sums of channels",
        )  # fmt: skip

    return Node([Result(shape, wide)] * 2, lower, converts=True)
