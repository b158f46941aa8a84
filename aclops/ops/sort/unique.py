"""Distinct elements and slices. How many there are depends on the data."""

from __future__ import annotations

from aclops.core.dtypes import INT64
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense
from aclops.kernels.sort.engine import sort_rows
from aclops.kernels.sort.lexsort import order_slices, slice_heads, slice_keys
from aclops.kernels.sort.stable_unique import first_appearances
from aclops.kernels.sort.unique import Groups, element_heads, store_groups
from aclops.ops.checks import axis_of, check_rank, require
from aclops.ops.declare import Scalar, operator
from aclops.ops.pointwise import fitting
from aclops.ops.sort.order import SORTABLE, flattened

_NO_DIM = 1000  # how the C form of unique_consecutive says None
_ALL_THREE = "output, inverse_indices, counts"


def _group_elements(plan: Plan, groups: Groups, input: View, *, sorts: bool) -> None:
    order = plan.scratch([input.size], INT64) if sorts and groups.inverse else None
    x = flattened(plan, input) if sorts and not order else dense(plan, input).reshape([input.size])
    if sorts:
        unsorted, x = x, plan.scratch(x.shape, x.dtype)
        sort_rows(plan, x, order, unsorted)
    store_groups(plan, groups, element_heads(plan, x), x, 0, order)


def _group_slices(plan: Plan, groups: Groups, input: View, axis: int, *, sorts: bool) -> None:
    keys = slice_keys(plan, input.move(axis, 0))
    order = order_slices(plan, keys) if sorts else None
    heads = slice_heads(plan, keys, order, has_nans=input.dtype.is_float)
    store_groups(plan, groups, heads, dense(plan, input), axis, order)


def _distinct(
    input: View, dim: int | None, return_inverse: bool, return_counts: bool, *, sorts: bool
) -> Node:
    shape, axis = (input.size,) if dim is None else input.shape, 0
    if dim is not None:
        require(shape, f"dim is {dim}, but {input.name} has no axis")
        axis = axis_of(dim, input.ndim)
        others = shape[:axis] + shape[axis + 1 :]
        require(all(others), f"{input.name} has shape {shape}, but only axis {dim} may be empty")

    def lower(plan: Plan, out: View, inverse: View | None, counts: View | None = None) -> None:
        groups = Groups(out, counts, inverse)
        if not input.size:
            return
        if len(shape) == 1:
            _group_elements(plan, groups, input, sorts=sorts)
        else:
            _group_slices(plan, groups, input, axis, sorts=sorts)

    inverse = Result(input.shape if dim is None else (shape[axis],), INT64)
    results = [
        Result(shape, input.dtype, counted=(axis, 0)),
        inverse if return_inverse else None,
        Result((shape[axis],), INT64, counted=(0, 0)) if return_counts else None,
    ]
    return Node(results, lower)


@operator(
    "Unique2(self, sorted, return_inverse, return_counts, out, inverse_indices: Out?, "
    "counts: Out?)",
    dtypes=SORTABLE,
    returns=_ALL_THREE,
)
def unique(
    input: View,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Node:
    """The distinct elements, or slices along `dim`. They are sorted even if `sorted` is false.

    Every NaN is distinct, and comes last. An output that is not asked for may be null.
    """
    return _distinct(input, dim, return_inverse, return_counts, sorts=True)


@operator(
    "Unique(self, sorted, return_inverse, out, inverse_indices: Out?)",
    dtypes=SORTABLE,
    returns="output, inverse_indices",
)
def _unique_without_counts(input: View, sorted: bool, return_inverse: bool) -> Node:
    """`unique` of the elements, without counts."""
    node = unique(input, sorted, return_inverse)
    return Node(node.results[:2], node.lower)


@operator(
    "UniqueDim(self, sorted, return_inverse, dim, out, inverse_indices: Out?, counts: Out)",
    dtypes=SORTABLE,
    returns=_ALL_THREE,
)
def _unique_dim(input: View, sorted: bool, return_inverse: bool, dim: int) -> Node:
    """`unique` of the slices along `dim`, always with counts."""
    return unique(input, sorted, return_inverse, True, dim)


@operator(
    "UniqueConsecutive(self, return_inverse, return_counts, dim, out, inverse_indices: Out?, "
    "counts: Out?)",
    dtypes=SORTABLE,
    returns=_ALL_THREE,
)
def unique_consecutive(
    input: View, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Node:
    """The first of each run of equal elements, or slices along `dim`. A `dim` of 1000 is None."""
    along = None if dim == _NO_DIM else dim
    return _distinct(input, along, return_inverse, return_counts, sorts=False)


@operator(
    "UniqueInOrder(self, pad?, out, inverse_indices: Out)",
    dtypes=SORTABLE,
    returns="output, inverse_indices",
)
def unique_in_order(input: View, pad: Scalar | None = None) -> Node:
    """The distinct elements of a vector as they first appear, and each element's place among them.

    Every NaN is distinct. With `pad`, that number fills the result up to the length of `input`.
    """
    check_rank(input, 1)

    def lower(plan: Plan, out: View, inverse: View) -> None:
        if pad:
            copy(plan, out, pad, "fill")
        if input.size:
            count = plan.scratch((), INT64) if pad else plan.count()
            first_appearances(plan, out, inverse, count, input)

    values = Result(input.shape, input.dtype, counted=None if pad else (0, 0))
    checks = fitting(input.dtype, pad) if pad else []
    return Node([values, Result(input.shape, INT64)], lower, checks=checks)
