"""The gradient of attention's bias: that of the scores, summed where the bias is broadcast."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aclops.codegen.dsl import Plan, Value, View, fold, loop, when, where
from aclops.kernels.attention.arguments import ABSENT, Operand, is_set
from aclops.kernels.attention.launch import AS_COLUMNS, Launch
from aclops.kernels.attention.panels import Panel, PanelArguments
from aclops.kernels.attention.scores import transposed
from aclops.kernels.elementwise.copy import zero
from aclops.kernels.iter.adapters import Grid
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total


class BiasGradientArguments(PanelArguments):
    grad_bias: Operand = ABSENT
    sums_bias: bool = False


def store_slopes(panel: Panel[Any], slopes: Grid, first: Value, count: Value) -> None:
    """Takes the gradients of a panel's scores for some keys."""
    args: BiasGradientArguments = panel.args
    to = args.by_pair(args.grad_bias, panel.head, panel.top, first)
    to.write(transposed(slopes), panel.valid, count)
    with when(is_set(args.sums_bias)):
        for key in loop(0, count):
            terms = where(panel.inside, panel.load(slopes, key), 0)
            to.grid.at(0, key)[0] += fold(terms, lambda a, b: a + b)


@contextmanager
def bias_gradient(plan: Plan, launch: Launch, to: View | None, splits: int) -> Iterator[None]:
    """Sets the fields for `store_slopes`, and after the step finishes the sums.

    Items never add to the same element, so each head of each sequence gets its own copy of a bias
    that they share. One that all queries share is summed as it goes, and takes no more than a row.
    """
    problem = launch.problem
    # A softmax does not change if the same is added for all keys.
    if to is None or problem.bias is None or to.shape[-1] == 1:
        if to:
            zero(plan, to)
        yield
        return
    is_row, full = to.shape[-2] == 1, problem.bias.shape
    shape = (splits if is_row else 1, *full[:-2], *to.shape[-2:])
    sums = to if shape[1:] == to.shape and not is_row else plan.scratch(shape, problem.compute)
    zero(plan, sums)
    launch.writes(None if is_row else AS_COLUMNS, grad_bias=sums.expand((splits, *full)))
    launch.set(sums_bias=is_row)
    yield
    if sums is not to:
        to = to.unsqueeze(0)
        axes = [axis for axis, length in enumerate(to.shape) if length == 1]
        reduce_axes(plan, total(sums.dtype), [to], [sums], axes, name="gradient of the bias")
