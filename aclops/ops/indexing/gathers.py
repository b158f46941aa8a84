"""Operators that read by integer indices."""

from __future__ import annotations

from typing import Any

from aclops.core.dtypes import STANDARD
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast
from aclops.core.view import View
from aclops.kernels.indexing import gather_scatter
from aclops.kernels.indexing.linear_index import by_number
from aclops.kernels.indexing.lookup import Lookup, elements, reshaped, reshaped_output, slices
from aclops.ops.checks import axis_of, check_rank, ranked, require
from aclops.ops.declare import operator
from aclops.ops.gradients import F, gradient, zeros
from aclops.ops.indexing.arguments import (
    INDEX,
    axis_fault,
    check_covers,
    check_index,
    check_reachable,
    vector,
)


@operator("Gather(self, dim, index, out)", dtypes=STANDARD)
def gather(input: View, dim: int, index: View) -> Node:
    """The elements that `index` names along `dim`."""
    axis = axis_of(dim, input.ndim)
    check_index(index)
    check_covers(input, index, axis)
    fault = axis_fault(index, input, axis)

    def lower(plan: Plan, out: View) -> None:
        lookup = elements(ranked(input), axis, ranked(index), fault)
        gather_scatter.gather(plan, ranked(out), lookup)

    return Node([Result(index.shape, input.dtype)], lower, selects=True)


@operator("TakeAlongDim(self, indices, dim, out)", others={"indices": INDEX})
def take_along_dim(input: View, indices: View, dim: int | None = None) -> Node:
    """`gather`, but the other axes broadcast, and negative indices count from the end.

    An index outside that range is a fault. Without `dim` it is `take`, as a vector.
    """
    if dim is None:
        taken = take(input, indices)
        return Node(
            [Result((indices.size,), input.dtype)],
            lambda plan, out: taken.lower(plan, out.reshape(indices.shape)),
            selects=True,
        )
    require(input.ndim, f"dim is {dim}, but {input.name} has no axis")
    check_rank(indices, input.ndim)
    axis = axis_of(dim, input.ndim)
    fault = axis_fault(indices, input, axis, wraps=True)
    rest = broadcast(input.narrow(axis, 0, 1), indices.narrow(axis, 0, 1))
    table, index = (
        view.expand((*rest[:axis], view.shape[axis], *rest[axis + 1 :]))
        for view in (input, indices)
    )

    def lower(plan: Plan, out: View) -> None:
        gather_scatter.gather(plan, out, Lookup(table, axis, index, fault, wraps=True))

    return Node([Result(index.shape, input.dtype)], lower, selects=True)


def select_slices(input: View, axis: int, index: View) -> Node:
    """The axes of `index` take the place of `axis`."""
    table, fault = ranked(input), axis_fault(index, input, axis)
    shape = (*table.shape[:axis], *index.shape, *table.shape[axis + 1 :]) if input.ndim else ()
    require(
        input.ndim or index.size == 1,
        f"{index.name} has {index.size} elements, but must have 1, as {input.name} is 0-d",
    )

    def lower(plan: Plan, out: View) -> None:
        lookup = slices(table, axis, reshaped(plan, index, (index.size,)), fault)
        with reshaped_output(plan, out, lookup.shape) as rows:
            gather_scatter.gather(plan, rows, lookup)

    return Node([Result(shape, input.dtype)], lower, selects=True)


@operator("IndexSelect(self, dim, index, out)", others={"index": INDEX})
def index_select(input: View, dim: int, index: View) -> Node:
    """The slices that the vector `index` names along `dim`."""
    return select_slices(input, axis_of(dim, input.ndim), vector(index))


@operator("GatherV2(self, dim, index, out)", others={"index": INDEX})
def _gather_v2(input: View, dim: int, index: View) -> Node:
    """`index_select`, but the axes of an index of rank 2 or more take the place of `dim`."""
    return select_slices(input, axis_of(dim, input.ndim), ranked(index))


@operator("GatherV3(self, dim, index, batch_dims: UnusedInt, mode, out)", others={"index": INDEX})
def _gather_v3(input: View, dim: int, index: View, mode: int) -> Node:
    """As aclnnGatherV2. `mode` must be 1, which is all that clients pass."""
    require(mode == 1, f"mode is {mode}, but must be 1: the others are not documented")
    return _gather_v2(input, dim, index)


@operator("Embedding(weight, indices, out)", others={"indices": INDEX})
def embedding(weight: View, indices: View) -> Node:
    """The rows of `weight` that `indices` names. The arguments are ordered as in `torch`."""
    check_rank(weight, 2)
    return select_slices(weight, 0, indices)


@operator("Take(self, index, out)", dtypes=STANDARD, others={"index": INDEX})
def take(input: View, index: View) -> Node:
    """The elements with these row-major numbers."""
    check_reachable(index, input.size, input.name)

    def lower(plan: Plan, out: View) -> None:
        with reshaped_output(plan, out, (out.size,)) as line:
            gather_scatter.gather(plan, line, by_number(plan, input, index))

    return Node([Result(index.shape, input.dtype)], lower, selects=True)


def _along_gradient(g: Any, input: Any, indices: Any, dim: int | None) -> Any:
    if dim is None:
        return F.put(zeros(input.shape, g.dtype), indices, g, True)
    shape = list(g.shape)
    shape[dim] = input.shape[dim]
    places = F.expand(F.where(indices < 0, indices + shape[dim], indices), g.shape)
    return F.scatter_add(zeros(shape, g.dtype), dim, places, g)


gradient(take_along_dim, input=_along_gradient)
gradient(
    gather,
    input=lambda g, input, dim, index: F.scatter_add(zeros(input.shape, g.dtype), dim, index, g),
)
gradient(
    index_select,
    input=lambda g, input, dim, index: F.index_add(zeros(input.shape, g.dtype), dim, index, g),
)
gradient(
    embedding, weight=lambda g, weight, indices: F.embedding_dense_backward(g, indices, len(weight))
)
gradient(take, input=lambda g, input, index: F.put(zeros(input.shape, g.dtype), index, g, True))
