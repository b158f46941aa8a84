"""The node of an optimiser's step: one pass over a gradient and the state that it updates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from aclops.codegen.math.floats import clamp
from aclops.codegen.value import Value
from aclops.codegen.vector import lane, muladd, where
from aclops.core.dtypes import FLOAT64, REALS
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.indexing.sparse_update import update_rows
from aclops.ops.checks import check_dtype, check_rank, check_shape, one_number, require
from aclops.ops.indexing.arguments import axis_fault

Values: TypeAlias = tuple[Value, ...]


def numbers(settings: Sequence[View]) -> list[View]:
    """Hyper-parameters: real scalars, or tensors of one element."""
    for view in settings:
        check_dtype(view.name, view.dtype, REALS)
    return [one_number(view) for view in settings]


def doubles(values: Sequence[Value]) -> list[Value]:
    """Hyper-parameters as scalars. What depends only on them is computed outside the loop."""
    return [lane(value, 0).to(FLOAT64) for value in values]


def stepping(
    update: Callable[..., Values], state: Sequence[View], grad: View, settings: Sequence[View],
    derive: Callable[..., Values] = lambda *values: values, indices: View | None = None,
    coalesce: bool = False,
) -> Node:  # fmt: skip
    """The state becomes `update(grad, *state, *derive(*settings))`. It starts with the parameter.

    `derive` works in float64, so that `1 - beta` keeps its digits. With `indices`, row k of the
    gradient updates row `indices[k]`; `coalesce` first sums the rows of a repeated index.
    """
    param, settings, fault = state[0], numbers(settings), ""
    for view in state:
        check_shape(view, param.shape)
    if indices:
        check_rank(indices, 1)
        require(param.ndim, f"{param.name} has rank 0, but needs rows for {indices.name} to name")
        fault = axis_fault(indices, param, 0)
    check_shape(grad, (indices.size, *param.shape[1:]) if indices else param.shape)
    count, dtype = len(settings), param.dtype.compute

    def expression(*values: Value) -> Values:
        given = *values[count:], *derive(*doubles(values[:count]))
        return update(*(value.to(dtype) for value in given))

    def lower(plan: Plan) -> None:
        if indices:
            update_rows(plan, expression, state, settings, grad, indices, fault, coalesce)
        else:
            name = update.__name__.strip("_")
            map_elements(plan, expression, state, [*settings, grad, *state], work=16, name=name)

    return Node([], lower)


def blend(average: Value, sample: Value, decay: Value, rest: Value) -> Value:
    """A moving average. `rest` is `1 - decay`."""
    return muladd(average, decay, sample * rest)


def shrunk(x: Value, amount: Value) -> Value:
    """`x`, moved towards 0 by at most `amount`. A negative amount counts as 0."""
    amount = where(amount < 0, 0, amount)
    return x - clamp(x, -amount, amount)
