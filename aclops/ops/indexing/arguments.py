"""Checks of indices that the operators of this family share."""

from __future__ import annotations

from aclops.core.dtypes import INT32, INT64, ORDERED, DTypes
from aclops.core.view import View
from aclops.kernels.indexing.lookup import out_of_range
from aclops.ops.checks import check_dtype, check_rank, ranked, require

INDEX: DTypes = (INT32, INT64)


def vector(index: View) -> View:
    check_rank(index, 0, 1)
    return ranked(index)


def check_index(index: View) -> None:
    """As in PyTorch, the empty index of a gather or a scatter may have any dtype."""
    if index.size:
        check_dtype(index.name, index.dtype, INDEX)


def check_reachable(index: View, bound: int, what: str) -> None:
    """No kernel runs on an empty tensor, so none could report this."""
    require(bound or not index.size, f"{index.name} has elements, but {what} has none")


def axis_fault(index: View, input: View, axis: int, wraps: bool = False) -> str:
    """The message for an index that is out of range on an axis, which must have elements."""
    what = f"axis {axis} of {input.name}"
    check_reachable(index, ranked(input).shape[axis], what)
    return out_of_range(index, what, wraps)


def check_covers(view: View, index: View, free_axis: int | None = None) -> None:
    """`view` has an element for each of `index`, on all axes but one."""
    lengths, needed = ranked(view).shape, ranked(index).shape
    fits = len(lengths) == len(needed) and all(
        axis == free_axis or n >= needed[axis] for axis, n in enumerate(lengths)
    )
    where = "any axis" if free_axis is None else f"any axis but {free_axis}"
    require(
        fits or not index.size,
        f"{index.name} has shape {index.shape}, but must have the rank of {view.name} "
        f"{view.shape}, and not be longer on {where}",
    )


def check_single(value: View, input: View) -> None:
    """A value to fill `input` with: a scalar, or a 0-d tensor that is complex only if it is."""
    check_rank(value, 0)
    if not value.is_scalar and not input.dtype.is_complex:
        check_dtype(value.name, value.dtype, ORDERED)
