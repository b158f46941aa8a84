"""The gradient of a bias: that of the scores, summed wherever the bias is broadcast."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from aclops.codegen.dsl import Plan, Value, View, fold, loop, when, where
from aclops.kernels.attention.job import AS_COLUMNS, Slabs
from aclops.kernels.attention.panels import Panel
from aclops.kernels.attention.problem import Attention
from aclops.kernels.attention.scores import turned
from aclops.kernels.elementwise.copy import zero
from aclops.kernels.iter.adapters import Grid
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total


def store_slopes(panel: Panel, slopes: Grid, first: Value, count: Value) -> None:
    """Takes the gradients of a panel's scores for some keys."""
    job = panel.job
    to = job.slab("grad_bias", panel.head, panel.top, first)
    to.write(turned(slopes), panel.valid, count)
    with when(job.sums_bias != 0):
        for key in loop(0, count):
            terms = where(panel.inside, panel.load(slopes, key), 0)
            to.grid.at(0, key)[0] += fold(terms, lambda a, b: a + b)


@contextmanager
def bias_gradient(
    plan: Plan, problem: Attention, to: View | None, parts: int
) -> Iterator[tuple[Slabs, dict[str, int]]]:
    """Gives the operand and the number for `store_slopes`, and then finishes the sums.

    Items never add to the same element, so each head of each sequence gets its own copy of a bias
    that they share. One that all queries share is summed as it goes, and takes no more than a row.
    """
    # A softmax does not change if the same is added for all keys.
    if to is None or problem.bias is None or to.shape[-1] == 1:
        if to:
            zero(plan, to)
        yield {"grad_bias": (None, None)}, {"sums_bias": 0}
        return
    is_row, full = to.shape[-2] == 1, problem.bias.shape
    shape = (parts if is_row else 1, *full[:-2], *to.shape[-2:])
    sums = to if shape[1:] == to.shape and not is_row else plan.scratch(shape, problem.compute)
    zero(plan, sums)
    target = sums.expand((parts, *full))
    yield {"grad_bias": (target, None if is_row else AS_COLUMNS)}, {"sums_bias": is_row}
    if sums is not to:
        to = to.unsqueeze(0)
        axes = [axis for axis, length in enumerate(to.shape) if length == 1]
        reduce_axes(plan, total(sums.dtype), [to], [sums], axes, name="gradient of the bias")
