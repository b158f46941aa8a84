"""Sorting, and selection by rank."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.core.dtypes import COMPLEXES, EVERY, FLOAT32, INT64, REALS, WIDE_UNSIGNED, without
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense
from aclops.kernels.sort.engine import Ranks, sort_rows
from aclops.kernels.sort.row_sort import FIXED, MEDIAN, NAN_MEDIAN
from aclops.ops.checks import axis_of, require
from aclops.ops.declare import operator
from aclops.ops.gradients import gradient
from aclops.ops.reduce.axes import placed

SORTABLE = without(EVERY, *COMPLEXES)
_BOTH = "values, indices"


def flattened(plan: Plan, x: View) -> View:
    """The elements along one axis, in any order."""
    return dense(plan, x.permute(x.order)).reshape([x.size])


def _length(input: View, dim: int) -> int:
    return (input.shape or (1,))[axis_of(dim, input.ndim)]


def _ranked(
    input: View, dim: int, ranks: Ranks, *, descending: bool = False, keepdim: bool = True
) -> Node:
    """The values and indices of some ranks along an axis."""
    axis = axis_of(dim, input.ndim)
    kept = [ranks.wanted] if keepdim and input.ndim else []
    shape = (*input.shape[:axis], *kept, *input.shape[axis + 1 :])

    def last(view: View) -> View:
        return view.move(axis, view.ndim - 1) if kept else view.unsqueeze(view.ndim)

    def lower(plan: Plan, values: View | None, indices: View) -> None:
        rows = input.move(axis, input.ndim - 1) if input.ndim else input.unsqueeze(0)
        sort_rows(plan, values and last(values), last(indices), rows, ranks, descending=descending)

    return Node([Result(shape, input.dtype), Result(shape, INT64)], lower, selects=True)


@operator(
    "Sort(self, stable, dim, descending, values: Out, indices: Out)", dtypes=SORTABLE, returns=_BOTH
)
def sort(input: View, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Node:
    """Sorts along an axis, with NaN as the greatest value. It is stable whatever `stable` says."""
    return _ranked(input, dim, Ranks(0, _length(input, dim)), descending=descending)


@operator("Argsort(self, dim, descending, out)", dtypes=SORTABLE)
def argsort(input: View, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Node:
    """The indices that `sort` gives."""
    node = sort(input, dim, descending, stable=stable)
    return Node(node.results[1:], lambda plan, out: node.lower(plan, None, out))


@operator(
    "Topk(self, k, dim, largest, sorted, values: Out, indices: Out)",
    dtypes=REALS,
    python_dtypes=WIDE_UNSIGNED,
    returns=_BOTH,
)
def topk(input: View, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Node:
    """The `k` largest or smallest elements along an axis.

    They are in order even if `sorted` is false. Of equal elements, the first ones are taken.
    """
    length = _length(input, dim)
    require(0 <= k <= length, f"k is {k}, but must be from 0 to {length}")
    # As in PyTorch, a 0-d tensor gives its element even for a `k` of 0.
    return _ranked(input, dim, Ranks(0, k if input.ndim else 1), descending=largest)


def _nonempty_length(input: View, dim: int) -> int:
    length = _length(input, dim)
    require(length, f"{input.name} has shape {input.shape}, but axis {dim} must not be empty")
    return length


@operator("Kthvalue(self, k, dim, keepdim, values: Out, indices: Out)", dtypes=REALS, returns=_BOTH)
def kthvalue(input: View, k: int, dim: int = -1, keepdim: bool = False) -> Node:
    """The `k`-th smallest element along an axis, counted from 1 in the order of a stable sort."""
    length = _nonempty_length(input, dim)
    require(1 <= k <= length, f"k is {k}, but must be from 1 to {length}")
    return _ranked(input, dim, Ranks(k - 1, 1), keepdim=keepdim)


def _middle(input: View, length: int, rule: int) -> Ranks:
    return Ranks((length - 1) // 2, 1, rule if input.dtype.is_float else FIXED)


def _of_all(input: View, rule: int, others: Sequence[None] = ()) -> Node:
    def lower(plan: Plan, out: View, *_: None) -> None:
        if input.size:
            ranks = _middle(input, input.size, rule)
            sort_rows(plan, out.unsqueeze(0), None, flattened(plan, input), ranks)
        else:
            copy(plan, out, plan.constant(math.nan, FLOAT32))

    return Node([Result((), input.dtype), *others], lower, selects=True)


def _median(input: View, dim: int | None, keepdim: bool, rule: int) -> Node:
    if dim is None:
        require(not keepdim, "keepdim is true, but that needs a dim")
        return _of_all(input, rule, [None])
    return _ranked(input, dim, _middle(input, _nonempty_length(input, dim), rule), keepdim=keepdim)


@operator("MedianDim(self, dim, keepdim, values: Out, indices: Out)", dtypes=REALS, returns=_BOTH)
def median(input: View, dim: int | None = None, keepdim: bool = False) -> Node:
    """The lower median, or NaN if there is one. With `dim`, also its index."""
    return _median(input, dim, keepdim, MEDIAN)


@operator(
    "NanMedianDim(self, dim, keepdim, values: Out, indices: Out)", dtypes=REALS, returns=_BOTH
)
def nanmedian(input: View, dim: int | None = None, keepdim: bool = False) -> Node:
    """The lower median of the elements that are not NaN. With `dim`, also its index."""
    return _median(input, dim, keepdim, NAN_MEDIAN)


@operator("Median(self, out)", dtypes=REALS)
def _median_of_all(input: View) -> Node:
    """`median` without `dim`."""
    return _of_all(input, MEDIAN)


@operator("NanMedian(self, out)", dtypes=REALS)
def _nanmedian_of_all(input: View) -> Node:
    """`nanmedian` without `dim`."""
    return _of_all(input, NAN_MEDIAN)


for _infer in (sort, topk, kthvalue, median, nanmedian):
    gradient(_infer, input=lambda g, input, dim, results: placed(g, input, dim, results))
