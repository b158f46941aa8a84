"""Batch norm."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from aclops.codegen.value import Value
from aclops.core.dtypes import FLOAT64, FLOATS
from aclops.core.node import Check, Node
from aclops.core.plan import Plan
from aclops.core.status import invalid
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Position, integer
from aclops.kernels.norm import passes
from aclops.ops.checks import require
from aclops.ops.declare import Bools, Real, Updated, operator
from aclops.ops.gradients import F, gradient, those
from aclops.ops.norm.arrangement import Arrangement, Stage, backward, by_channels, forward


def check_running(how: Arrangement, mean: View | None, var: View | None) -> None:
    require(bool(mean) == bool(var), "running_mean and running_var must both be given, or neither")
    how.check_parameters(mean, var)


def _blend(
    old_mean: Value, old_var: Value, mean: Value, var: Value, count: Value, momentum: Value
) -> tuple[Value, ...]:
    count = count.to(FLOAT64)
    pairs = (old_mean, mean.to(FLOAT64)), (old_var, var.to(FLOAT64) * count / (count - 1))
    return tuple(old.to(FLOAT64) * (1 - momentum) + new * momentum for old, new in pairs)


def track(
    plan: Plan,
    running: list[View],
    mean: View,
    variance: View,
    count: View | Position,
    momentum: View,
) -> None:
    """Moves the running mean and variance towards those of a batch, less the variance's bias."""
    sources = [*running, mean, variance, count, momentum]
    map_elements(plan, _blend, running, sources, work=20, name="running statistics")


def with_statistics(
    how: Arrangement, weight: View | None, bias: View | None, mean: View, spread: View,
    eps: View | None,
) -> Node:  # fmt: skip
    """Uses known statistics. `spread` is the variance, or without `eps` the inverse deviation."""
    how.check_parameters(weight, bias, mean, spread)

    def scaling(w: Value, spread: Value, *eps: Value) -> Value:
        return w * (passes.inverse_deviation(spread, *eps) if eps else spread)

    def lower(plan: Plan, out: View, *_: None) -> None:
        with Stage(plan, how) as stage:
            with plan.together():
                x, w = stage.tensor(how.input), stage.parameter(weight, 1)
                centre, given, offset = map(stage.parameter, (mean, spread, bias))
            scale = plan.scratch(w.shape, w.dtype)
            map_elements(
                plan, scaling, [scale], [w, given, *filter(None, [eps])], name="fold parameters"
            )
            passes.rescale(plan, stage.output(out), x, centre, scale, offset)

    return Node([how.result()], lower, in_place=[how.input])


@operator(dtypes=FLOATS)
def batch_norm(
    input: View,
    running_mean: Updated | None,
    running_var: Updated | None,
    weight: View | None = None,
    bias: View | None = None,
    training: bool = False,
    momentum: Real = 0.1,
    eps: Real = 1e-5,
) -> Node:
    """Normalises each channel, on axis 1. The arguments are those of `torch.nn.functional`.

    Training uses the batch's statistics and updates the running ones. It stays accurate when the
    mean is large. The parameters may have any floating dtype.
    """
    node = native_batch_norm(
        input, weight, bias, running_mean, running_var, training, momentum, eps
    )
    require(
        not training or input.size != input.shape[1] or not input.size,
        f"input has shape {input.shape}, but training needs more than one value for each channel",
    )
    rule = "be positive in training" if training else "not be negative"
    check = Check(
        [eps], lambda eps: eps > 0 if training else eps >= 0, f"eps is {{0}}, but must {rule}"
    )
    return replace(node, results=node.results[:1], checks=[check])


@operator(
    "BatchNorm(input, weight?, bias?, running_mean?, running_var?, training, momentum, eps,"
    " out, save_mean: Out?, save_invstd: Out?)",
    dtypes=FLOATS,
    returns="out, save_mean, save_invstd",
)
def native_batch_norm(
    input: View, weight: View | None, bias: View | None, running_mean: Updated | None,
    running_var: Updated | None, training: bool, momentum: Real, eps: Real,
) -> Node:  # fmt: skip
    """`batch_norm`, with the batch's mean and inverse deviation. For 16 bits those are float32.

    Outside training there is only the first result, and the other outputs are left alone.
    """
    how, running = by_channels(input), [view for view in (running_mean, running_var) if view]
    check_running(how, running_mean, running_var)
    if not training:
        require(running, "running_mean and running_var must be given unless training")
        node = with_statistics(how, weight, bias, running[0], running[1], eps)
        return replace(node, results=[*node.results, None, None], only_read=running)
    normalise = forward(how, weight, bias, eps)

    def lower(plan: Plan, out: View, mean: View | None = None, rstd: View | None = None) -> None:
        if not (running and input.size):
            normalise(plan, out, mean, rstd)
            return
        shape, wide = how.statistic_shape, input.dtype.compute
        mean, variance = mean or plan.scratch(shape, wide), plan.scratch(shape, wide)
        normalise(plan, out, mean, rstd, None, variance)
        track(plan, running, mean, variance, integer(input.size // mean.size), momentum)

    return Node(
        [how.result(), how.statistic(), how.statistic()], lower, in_place=how.in_place(input)
    )


def _frozen_backward(
    node: Node, how: Arrangement, grad: View, given: list[View | None], eps: View
) -> Node:
    """Outside training the statistics are constants, so the input's gradient is a mere product."""

    def lower(plan: Plan, grad_input: View | None, *others: View | None) -> None:
        with Stage(plan, how) as stage:
            w, mean, variance = (stage.parameter(view, 1) for view in given)
            rstd = plan.scratch(w.shape, w.dtype)
            map_elements(plan, passes.inverse_deviation, [rstd], [variance, eps], name="statistics")
            if any(others):
                backward(how, grad, mean, rstd, None, None, [True] * 3).lower(plan, None, *others)
            if grad_input:
                operands = [stage.tensor(grad), rstd, w]
                out = stage.output(grad_input)
                map_elements(plan, lambda g, r, w: g * (r * w), [out], operands, name="rescale")

    return replace(node, lower=lower)


@operator(
    "BatchNormBackward(grad_out, input, weight?, running_mean?, running_var?, save_mean?,"
    " save_invstd?, train, eps, output_mask, grad_input: Out?, grad_weight: Out?, grad_bias: Out?)",
    dtypes=FLOATS,
    returns="grad_input, grad_weight, grad_bias",
)
def batch_norm_backward(
    grad_out: View, input: View, weight: View | None, running_mean: View | None,
    running_var: View | None, save_mean: View | None, save_invstd: View | None, train: bool,
    eps: Real = 1e-5, output_mask: Bools = (True, True, True),
) -> Node:  # fmt: skip
    """The gradients of `batch_norm` that `output_mask` asks for.

    With `train` it uses the saved statistics, and otherwise the running ones and `eps`.
    """
    how = by_channels(input)
    check_running(how, running_mean, running_var)
    mean, spread = (save_mean, save_invstd) if train else (running_mean, running_var)
    if mean is None or spread is None:
        needed = "save_mean and save_invstd" if train else "running_mean and running_var"
        raise invalid(f"{needed} must be given when train is {train}")
    node = backward(how, grad_out, mean, spread, weight, None, output_mask)
    return node if train else _frozen_backward(node, how, grad_out, [weight, mean, spread], eps)


def _training_gradients(g: Any, input: Any, weight: Any, results: Any, wanted: Any) -> Any:
    if not input.size:  # its statistics are NaN
        return dict.fromkeys(wanted)
    saved = g, input, weight, None, None, *results[1:], True
    return those(
        wanted, "input weight bias", lambda m: F.batch_norm_backward(*saved, output_mask=m)
    )


def _frozen_gradients(
    g: Any, input: Any, weight: Any, running_mean: Any, running_var: Any, eps: Any, wanted: Any
) -> Any:
    saved = g, input, weight, running_mean, running_var, None, None, False, eps
    return those(wanted, "input weight bias", lambda mask: F.batch_norm_backward(*saved, mask))


def _with_saved(
    input: Any, weight: Any, bias: Any, running_mean: Any, running_var: Any, settings: Any
) -> Any:
    results = F.native_batch_norm(input, weight, bias, running_mean, running_var, **settings)
    return results.out if settings["training"] else results


gradient(batch_norm, through=_with_saved)
gradient(native_batch_norm, lambda training: _training_gradients if training else _frozen_gradients)
