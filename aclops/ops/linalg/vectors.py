"""The cross product and the trace."""

from __future__ import annotations

from typing import Any

from aclops.core.dtypes import NUMBERS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast
from aclops.core.view import View
from aclops.kernels.linalg.cross import cross_products
from aclops.ops.checks import axis_of, check_rank, require, same_dtype
from aclops.ops.declare import operator
from aclops.ops.gradients import F, gradient
from aclops.ops.reduce import sums


@operator("LinalgCross(self, other, dim, out)", dtypes=NUMBERS)
def cross(input: View, other: View, dim: int | None = None) -> Node:
    """The cross products along `dim`, by default the first axis of length 3.

    The tensors have one rank and dtype, and their other axes broadcast.
    """
    same_dtype(input, other)
    check_rank(other, input.ndim)
    require(3 in input.shape, f"{input.name} has shape {input.shape}, but needs an axis of 3")
    axis = input.shape.index(3) if dim is None else axis_of(dim, input.ndim)
    for view in (input, other):
        require(
            view.shape[axis] == 3, f"{view.name} has shape {view.shape}, but axis {axis} must be 3"
        )
    shape = broadcast(input, other)

    def lower(plan: Plan, out: View) -> None:
        cross_products(
            plan, *(v.expand(shape).move(axis, len(shape) - 1) for v in (out, input, other))
        )

    return Node([Result(shape, input.dtype)], lower)


@operator("Trace(self, out)", dtypes=NUMBERS)
def trace(input: View) -> Node:
    """The sum of a matrix's diagonal. Integers give int64."""
    check_rank(input, 2)
    return sums.sum(input.diagonal())


def _cross_gradients(g: Any, input: Any, other: Any, dim: int | None) -> dict[str, Any]:
    axis = input.shape.index(3) if dim is None else dim
    return {"input": F.cross(other, g, axis), "other": F.cross(g, input, axis)}


gradient(cross, _cross_gradients, unrounded=True)
gradient(trace, input=lambda g, input: F.where(F.eye(*input.shape, dtype="bool"), g, 0))
