"""Operators that write by integer indices. Repeated indices act in the order of a serial loop."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from aclops.core.dtypes import INT64, NUMBERS, ORDERED, STANDARD
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.indexing import gather_scatter, reductions
from aclops.kernels.indexing.linear_index import by_number
from aclops.kernels.indexing.lookup import Lookup, elements, reshaped, slices
from aclops.ops.checks import axis_of, check_dtype, check_shape, ranked, require, same_dtype
from aclops.ops.declare import Ints, Operand, Scalar, operator
from aclops.ops.gradients import F, gradient, scaled, zeros
from aclops.ops.indexing.arguments import (
    INDEX,
    axis_fault,
    check_covers,
    check_index,
    check_reachable,
    check_single,
    vector,
)
from aclops.ops.indexing.scatter_gradients import scattered
from aclops.ops.pointwise import fitting

_INDEXED = {"index": INDEX}
_REDUCTIONS = ("sum", "prod", "amax", "amin", "mean")


def updating(
    input: View, update: Callable[[Plan, View], None], checks: Sequence[Check] = ()
) -> Node:
    """The result is `input` after `update(plan, tensor)`. In place, nothing is copied."""

    def lower(plan: Plan, out: View) -> None:
        copy(plan, out, input)
        update(plan, out.named(input.name))

    order = input.order if all(input.strides) else None
    return Node([Result(input.shape, input.dtype, order)], lower, in_place=[input], checks=checks)


def _reduction(reduce: Any, choices: Mapping[Any, str | None]) -> str | None:
    allowed = ", ".join(map(repr, choices))
    require(reduce in choices, f"reduce is {reduce!r}, but must be one of {allowed}")
    return choices[reduce]


def _scatter_elements(
    input: View, dim: int, index: View, src: View, reduction: str | None, include_self: bool = True
) -> Node:
    axis = axis_of(dim, input.ndim)
    fault = axis_fault(index, input, axis)
    check_index(index)
    check_covers(input, index, axis)
    if not src.is_scalar:
        same_dtype(input, src)
        check_covers(src, index)
    needs = {"amax": ORDERED, "amin": ORDERED, "mean": NUMBERS}.get(reduction or "", STANDARD)
    check_dtype(input.name, input.dtype, needs if index.size or reduction == "mean" else STANDARD)

    def locate(table: View) -> Lookup:
        return elements(table, axis, ranked(index), fault)

    def update(plan: Plan, out: View) -> None:
        if index.size:
            source = src if src.is_scalar else src.strided(ranked(index).shape, ranked(src).strides)
            reductions.scatter_reduce(plan, ranked(out), locate, source, reduction, include_self)

    return updating(input, update, fitting(input.dtype, src))


@operator(dtypes=STANDARD)
def scatter(input: View, dim: int, index: View, src: Operand, *, reduce: str | None = None) -> Node:
    """Writes a tensor or a number where `index` says along `dim`. The last of equal indices wins.

    `reduce` may be "add" or "multiply".
    """
    reduction = _reduction(reduce, {None: None, "add": "sum", "multiply": "prod"})
    return _scatter_elements(input, dim, index, src, reduction)


@operator(
    "Scatter(self, dim, index, src, reduce, out)",
    "ScatterValue(self, dim, index, value=src: Scalar, reduce, out)",
    dtypes=STANDARD,
    inplace=True,
)
def _scatter(input: View, dim: int, index: View, src: Operand, reduce: int) -> Node:
    """`scatter`, where `reduce` is 0 to overwrite, 1 to add or 2 to multiply."""
    reduction = _reduction(reduce, {0: None, 1: "sum", 2: "prod"})
    return _scatter_elements(input, dim, index, src, reduction)


@operator("ScatterAdd(self, dim, index, src, out)", dtypes=STANDARD)
def scatter_add(input: View, dim: int, index: View, src: View) -> Node:
    """Adds `src` where `index` says along `dim`."""
    return _scatter_elements(input, dim, index, src, "sum")


@operator(dtypes=STANDARD)
def scatter_reduce(
    input: View, dim: int, index: View, src: View, reduce: str, *, include_self: bool = True
) -> Node:
    """Reduces `src` where `index` says along `dim`: "sum", "prod", "amax", "amin" or "mean"."""
    reduction = _reduction(reduce, {name: name for name in _REDUCTIONS})
    return _scatter_elements(input, dim, index, src, reduction, include_self)


@operator(
    "ScatterReduce(self, dim, index, src, reduce, include_self, out)",
    dtypes=STANDARD,
    inplace=True,
)
def _scatter_reduce(
    input: View, dim: int, index: View, src: View, reduce: int, include_self: bool
) -> Node:
    """`scatter_reduce`, where `reduce` counts from 0: overwrite, sum, prod, amax, amin, mean."""
    reduction = _reduction(reduce, dict(enumerate((None, *_REDUCTIONS))))
    return _scatter_elements(input, dim, index, src, reduction, include_self)


def _scatter_slices(
    input: View, dim: int, index: View, source: View, reduction: str | None, alpha: View | None
) -> Node:
    axis, index = axis_of(dim, input.ndim), vector(index)
    fault, shape = axis_fault(index, input, axis), ranked(input).shape
    same_dtype(input, source)
    check_shape(ranked(source), (*shape[:axis], index.size, *shape[axis + 1 :]))

    def locate(table: View) -> Lookup:
        return slices(table, axis, index, fault)

    def update(plan: Plan, out: View) -> None:
        reductions.scatter_reduce(plan, ranked(out), locate, source, reduction, factor=alpha)

    return updating(input, update, fitting(input.dtype, alpha) if alpha else ())


@operator(
    "IndexAdd(self, dim, index, source, alpha, out)",
    "IndexAddV2(self, dim, index, source, alpha, mode: UnusedInt, out)",
    dtypes=STANDARD,
    others=_INDEXED,
)
def index_add(input: View, dim: int, index: View, source: View, *, alpha: Scalar = 1) -> Node:
    """Adds `alpha * source` to the slices that `index` names along `dim`."""
    return _scatter_slices(input, dim, index, source, "sum", alpha)


@operator(
    "IndexCopy(self, dim, index, source, out)", dtypes=STANDARD, others=_INDEXED, inplace=True
)
def index_copy(input: View, dim: int, index: View, source: View) -> Node:
    """Copies `source` to the slices that `index` names along `dim`. The last of equals wins."""
    return _scatter_slices(input, dim, index, source, None, None)


@operator(
    "IndexFill(self, dim, index, value: Scalar, out)",
    dtypes=STANDARD,
    others=_INDEXED,
    inplace=True,
)
def index_fill(input: View, dim: int, index: View, value: Operand) -> Node:
    """Fills the slices that `index` names along `dim`."""
    axis, index = axis_of(dim, input.ndim), vector(index)
    fault = axis_fault(index, input, axis, wraps=True)
    check_single(value, input)

    def update(plan: Plan, out: View) -> None:
        gather_scatter.scatter(plan, slices(ranked(out), axis, index, fault, wraps=True), value)

    return updating(input, update, fitting(input.dtype, value))


@operator("IndexFillTensor(self, dim, index, value, out)", dtypes=STANDARD, inplace=True)
def _index_fill_tensor(input: View, dim: int, index: Ints, value: Scalar) -> Node:
    """`index_fill` with indices on the host, which phase one checks."""
    axis = axis_of(dim, input.ndim)
    bound = ranked(input).shape[axis]
    for number in index:
        require(-bound <= number < bound, f"index has {number}, outside [-{bound}, {bound})")

    def update(plan: Plan, out: View) -> None:
        lookup = slices(ranked(out), axis, plan.constant(index, INT64), "", wraps=True)
        gather_scatter.scatter(plan, lookup, value)

    return updating(input, update, fitting(input.dtype, value))


@operator("InplacePut(selfRef, index, source, accumulate)", dtypes=STANDARD, others=_INDEXED)
def put(input: View, index: View, source: View, accumulate: bool = False) -> Node:
    """Writes or adds `source` at the elements with these row-major numbers."""
    same_dtype(input, source)
    check_reachable(index, input.size, input.name)
    require(
        source.size == index.size,
        f"{source.name} has {source.size} elements, but must have {index.size}, like {index.name}",
    )

    def update(plan: Plan, out: View) -> None:
        values, reduction = reshaped(plan, source, (source.size,)), "sum" if accumulate else None
        reductions.scatter_reduce(plan, out, lambda t: by_number(plan, t, index), values, reduction)

    return updating(input, update)


gradient(
    scatter, lambda g, dim, index, src, reduce: scattered(g, dim, index, src, reduce, bool(reduce))
)
gradient(scatter_add, lambda g, dim, index, src: scattered(g, dim, index, src, "add", True))
gradient(scatter_reduce, scattered)
gradient(
    index_add,
    input=lambda g: g,
    source=lambda g, dim, index, alpha: scaled(F.index_select(g, dim, index), alpha),
)
gradient(
    index_copy,
    input=lambda g, dim, index: F.index_fill(g, dim, index, 0),
    source=lambda g, dim, index: F.index_select(g, dim, index),
)
gradient(
    index_fill,
    input=lambda g, dim, index: F.index_fill(g, dim, index, 0),
    value=lambda g, dim, index: F.where(
        F.index_fill(zeros(g.shape, "bool"), dim, index, True), g, 0
    ),
)
gradient(
    put,
    input=lambda g, index, accumulate: (
        g if accumulate else F.put(g, index, zeros(index.shape, g.dtype))
    ),
    source=lambda g, index, source: F.take(g, index).reshape(source.shape),
)
