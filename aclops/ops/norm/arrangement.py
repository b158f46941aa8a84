"""Checks a normalisation's arguments, and brings them into the engine's four axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from aclops.codegen.value import Value
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View, squeezed
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.norm import differentiate, normalise
from aclops.kernels.norm.problem import Backward, Forward
from aclops.ops.checks import check_shape, require, same_dtype


@dataclass(frozen=True)
class Arrangement:
    input: View
    shape: Shape  # the input's, in four axes that keep the order of its elements
    order: Shape  # the same axes, as the engine takes them
    parameters: Shape  # in the engine's axes
    by_element: bool
    # The shapes that the caller sees.
    parameter_shape: Shape
    statistic_shape: Shape

    @property
    def statistics(self) -> Shape:
        return self.shape[self.order[0]], self.shape[self.order[1]], 1, 1

    def check_parameters(self, *views: View | None) -> None:
        for view in filter(None, views):
            check_shape(view, self.parameter_shape)

    def check_statistics(self, *views: View) -> None:
        """They may come with or without their axes of length 1."""
        for view in views:
            if squeezed(view.shape) != squeezed(self.statistic_shape):
                check_shape(view, self.statistic_shape)

    def check_alike(self, *views: View | None) -> None:
        for view in filter(None, views):
            check_shape(view, self.input.shape)
            same_dtype(self.input, view)

    def result(self) -> Result:
        """Like the input. A channels-last one stays so."""
        x = self.input
        is_last = (
            not self.by_element and all(x.strides) and x.strides[1] == 1 and not x.is_contiguous
        )
        return Result(x.shape, x.dtype, (0, *range(2, x.ndim), 1) if is_last else None)

    def in_place(self, *tensors: View) -> Sequence[View]:
        """The tensors, unless a statistic, which is stored early, could be the same memory."""
        return tensors if self.input.size > math.prod(self.statistic_shape) else ()

    def statistic(self, *, optional: bool = False) -> Result:
        return Result(self.statistic_shape, self.input.dtype.compute, optional=optional)

    def gradient(self, parameter: View | None) -> Result:
        return Result(self.parameter_shape, (parameter or self.input).dtype)


def by_rows(input: View, trailing: Shape, name: str) -> Arrangement:
    """Layer and RMS norm. `name` says where the trailing axes came from."""
    leading = input.shape[: max(input.ndim - len(trailing), 0)]
    require(
        trailing and leading + trailing == input.shape,
        f"{name} is {trailing}, but must be one or more of the last axes of "
        f"{input.name}, which has shape {input.shape}",
    )
    length, kept = math.prod(trailing), leading + (1,) * len(trailing)
    shape = 1, math.prod(leading), 1, length
    return Arrangement(input, shape, (0, 1, 2, 3), (1, 1, 1, length), True, trailing, kept)


def _image(input: View) -> tuple[int, int, int]:
    require(input.ndim >= 2, f"{input.name} has shape {input.shape}, but must have rank 2 or more")
    return input.shape[0], input.shape[1], math.prod(input.shape[2:])


def by_groups(input: View, groups: int, name: str = "group") -> Arrangement:
    batch, channels, area = _image(input)
    require(
        groups > 0 and channels % groups == 0 and (channels or groups == 1),
        f"{name} is {groups}, but must be a positive divisor of the {channels} channels",
    )
    each = channels // groups
    shape, parameters = (batch, groups, each, area), (1, groups, each, 1)
    return Arrangement(input, shape, (0, 1, 2, 3), parameters, False, (channels,), (batch, groups))


def by_channels(input: View) -> Arrangement:
    batch, channels, area = _image(input)
    shape, parameters = (1, batch, channels, area), (1, channels, 1, 1)
    return Arrangement(input, shape, (0, 2, 1, 3), parameters, False, (channels,), (channels,))


class Stage(ExitStack):
    """Gives the engine its views. Outputs that went through the workspace are stored on exit."""

    def __init__(self, plan: Plan, arrangement: Arrangement) -> None:
        super().__init__()
        self.plan, self._how, self.wide = plan, arrangement, arrangement.input.dtype.compute

    def tensor(self, view: View) -> View:
        view = view if view.can_reshape(self._how.shape) else dense(self.plan, view)
        return view.reshape(self._how.shape).permute(self._how.order)

    def output(self, view: View) -> View:
        fits = view.can_reshape(self._how.shape)
        return self.tensor(view if fits else self.enter_context(dense_output(self.plan, view)))

    def parameter(self, view: View | None, default: float = 0) -> View:
        if view:
            return dense(self.plan, view, self.wide).reshape(self._how.parameters)
        filled = self.plan.scratch(self._how.parameters, self.wide)
        copy(self.plan, filled, self.plan.constant(default, self.wide), "default parameter")
        return filled

    def statistic(self, view: View) -> View:
        return dense(self.plan, view, self.wide).reshape(self._how.statistics)

    def statistic_output(self, view: View | None) -> View | None:
        return view and self._small_output(view, self._how.statistics)

    def gradient(self, view: View | None) -> View | None:
        return view and self._small_output(view, self._how.parameters)

    def _small_output(self, view: View, shape: Shape) -> View:
        return self.enter_context(dense_output(self.plan, view, self.wide)).reshape(shape)


def forward(
    how: Arrangement, weight: View | None, bias: View | None, eps: View, *, centred: bool = True,
    activation: Callable[[Value], Value] | None = None, addend: View | None = None,
) -> Callable[..., None]:  # fmt: skip
    """The function that lowers a normalisation. Only its first output is required."""
    how.check_parameters(weight, bias)
    how.check_alike(addend)

    def lower(
        plan: Plan, out: View, mean: View | None = None, rstd: View | None = None,
        summed: View | None = None, variance: View | None = None,
    ) -> None:  # fmt: skip
        with Stage(plan, how) as stage:
            with plan.together():
                x, other = stage.tensor(how.input), addend and stage.tensor(addend)
                w, b = stage.parameter(weight, 1), stage.parameter(bias) if centred else None
            means, rstds, variances = map(stage.statistic_output, (mean, rstd, variance))
            out = stage.output(out)
            summed = addend and (stage.output(summed) if summed else out)
            job = x, w, how.by_element, means, rstds, b, eps, out, variances, activation
            normalise(plan, Forward(*job, other, summed))

    return lower


def requested(output_mask: Sequence[bool], results: Sequence[Result]) -> list[Result | None]:
    count = len(results)
    require(len(output_mask) == count, f"output_mask has {len(output_mask)} entries, not {count}")
    return [result if wanted else None for result, wanted in zip(results, output_mask, strict=True)]


def backward(
    how: Arrangement, grad: View, mean: View | None, rstd: View, weight: View | None,
    bias: View | None, output_mask: Sequence[bool],
) -> Node:  # fmt: skip
    """The gradients of the input, the weight and, if there is a mean, the bias."""
    how.check_alike(grad)
    how.check_parameters(weight, bias)
    how.check_statistics(*filter(None, (mean, rstd)))
    results = [how.result(), how.gradient(weight), how.gradient(bias or weight)]

    def lower(
        plan: Plan, grad_input: View | None, grad_weight: View | None, grad_bias: View | None = None
    ) -> None:
        with Stage(plan, how) as stage:
            with plan.together():
                x, g, w = stage.tensor(how.input), stage.tensor(grad), stage.parameter(weight, 1)
                means, rstds = mean and stage.statistic(mean), stage.statistic(rstd)
            out = grad_input and stage.output(grad_input)
            parameters = stage.gradient(grad_weight), stage.gradient(grad_bias)
            differentiate(plan, Backward(x, w, how.by_element, means, rstds, g, out, *parameters))

    # A gradient no larger than the parameters' could be the same memory as one of those.
    in_place = [grad] if grad.size > math.prod(how.parameters) else []
    return Node(requested(output_mask, results[: 3 if mean else 2]), lower, in_place=in_place)
