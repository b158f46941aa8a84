"""What every reduction works out first: its axes and the shape of its results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aclops.core.dtypes import DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.iter.cursors import Source
from aclops.kernels.iter.expression import Expression
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import Reducer
from aclops.ops.checks import axes_of, require
from aclops.ops.gradients import F, widened, zeros


@dataclass(frozen=True)
class Reduction:
    input: View
    axes: tuple[int, ...]
    keepdim: bool

    @property
    def kept(self) -> Shape:
        """The shape of the input, with 1 on the reduced axes."""
        return tuple(1 if axis in self.axes else n for axis, n in enumerate(self.input.shape))

    @property
    def shape(self) -> Shape:
        """The shape of a result."""
        return tuple(n for axis, n in enumerate(self.kept) if self.keepdim or axis not in self.axes)

    @property
    def count(self) -> int:
        """The number of elements that go into each result."""
        return math.prod(self.input.shape[axis] for axis in self.axes)

    def require_elements(self) -> None:
        """For a reduction that has no identity."""
        name, shape = self.input.name, self.input.shape
        require(self.count, f"{name} has shape {shape}, but the reduced axes must not be empty")

    def node(
        self,
        reducer: Reducer,
        *results: DType | Result,
        terms: Expression | None = None,
        finish: Expression | None = None,
        others: Sequence[Source] = (),
        extras: Sequence[Source] = (),
        work: float = 1,
    ) -> Node:
        """One pass over the input and `others`. The keywords are those of `reduce_axes`."""

        def lower(plan: Plan, *outputs: View | None) -> None:
            reduce_axes(
                plan, reducer, [output for output in outputs if output], [self.input, *others],
                self.axes, terms=terms, finish=finish, extras=extras, work=work,
            )  # fmt: skip

        described = [Result(self.shape, r) if isinstance(r, DType) else r for r in results]
        return Node(described, lower, converts=True)


def over(input: View, dim: Sequence[int] | int | None, keepdim: bool) -> Reduction:
    """As in PyTorch, no `dim` and an empty list both mean all the axes."""
    dims = (dim,) if isinstance(dim, int) else dim or range(input.ndim)
    axes = axes_of(dims, input.ndim)
    return Reduction(input, axes if input.ndim else (), keepdim)


def kept(result: Any, input: Any, dim: Sequence[int] | int | None) -> Any:
    """A traced result or its gradient, with 1 on the reduced axes."""
    return result.reshape(over(input, dim, True).kept)


def shared(g: Any, out: Any, input: Any, dim: Sequence[int] | None) -> Any:
    """The gradient of a result that is one of the elements. Equal ones get equal shares."""
    value = kept(out, input, dim)
    is_chosen = (input == value) | ((input != input) & (value != value))
    return F.where(is_chosen, kept(widened(g), input, dim) / F.sum(is_chosen, dim, True), 0)


def placed(g: Any, input: Any, dim: int | None, results: Sequence[Any]) -> Any:
    """The gradient of values that come with their indices along `dim`, or without it alone."""
    values, indices = results
    if dim is None:
        return shared(g, values, input, None)
    if g.ndim < input.ndim:
        g, indices = kept(g, input, dim), kept(indices, input, dim)
    return F.scatter(zeros(input.shape, g.dtype), dim, indices, g)
