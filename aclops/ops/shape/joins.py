"""Joining, splitting and rolling. Each is one stage, however many parts it has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

from aclops.core.dtypes import DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan, ceil_div
from aclops.core.promotion import promote
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.concat import copy_pieces
from aclops.kernels.elementwise.copy import copy, dense, dense_output, zero
from aclops.ops.checks import axis_of, check_shape, require, same_dtype
from aclops.ops.declare import Ints, Views, operator
from aclops.ops.gradients import F, gradient, zeros
from aclops.ops.shape.copies import like

# A broadcast axis may have any length, so the number of parts needs a limit of its own.
_MAX_PARTS = 1 << 16


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _parts(whole: View, axis: int, lengths: Sequence[int]) -> list[View]:
    starts = accumulate(lengths, initial=0)
    return [whole.narrow(axis, start, n) for start, n in zip(starts, lengths, strict=False)]


def _axis(view: View, dim: int) -> int:
    require(view.ndim, f"{view.name} has rank 0, but must have an axis")
    return axis_of(dim, view.ndim)


def _common_dtype(tensors: Views) -> DType:
    require(tensors, "tensors is empty, but must hold a tensor")
    return reduce(promote, (view.dtype for view in tensors))


def _joined(sources: Sequence[View], axis: int, dtype: DType, name: str) -> Node:
    lengths = [view.shape[axis] for view in sources]

    def lower(plan: Plan, out: View) -> None:
        copy_pieces(plan, list(zip(_parts(out, axis, lengths), sources, strict=True)), out, name)

    # Channels-last parts give a channels-last whole.
    last = (0, *range(2, sources[0].ndim), 1)
    is_last = sources[0].ndim in (4, 5) and all(like(view).order == last for view in sources)
    shape = _with_length(sources[0].shape, axis, sum(lengths))
    return Node([Result(shape, dtype, last if is_last else None)], lower)


@operator("Cat(tensors, dim, out)")
def cat(tensors: Views, dim: int = 0) -> Node:
    """Joins tensors along an axis that they have. Those of shape (0,) are left out."""
    dtype = _common_dtype(tensors)
    sources = [view for view in tensors if view.shape != (0,)]
    if not sources:
        return _joined(tensors, 0, dtype, "cat")
    axis = _axis(sources[0], dim)
    for view in sources:
        length = view.shape[axis] if axis < view.ndim else 1
        check_shape(view, _with_length(sources[0].shape, axis, length))
    return _joined(sources, axis, dtype, "cat")


@operator("Stack(tensors, dim, out)")
def stack(tensors: Views, dim: int = 0) -> Node:
    """Joins tensors of one shape along a new axis."""
    dtype = _common_dtype(tensors)
    axis = axis_of(dim, tensors[0].ndim + 1)
    for view in tensors:
        check_shape(view, tensors[0].shape)
    return _joined([view.unsqueeze(axis) for view in tensors], axis, dtype, "stack")


def _copy_chunks(plan: Plan, target: View, source: View, axis: int) -> None:
    """The axis of `source` is two in `target`, chunks and their length. Zeros fill it up."""
    count, length = target.shape[axis : axis + 2]
    whole, rest = divmod(source.shape[axis], length)
    copy(plan, target.narrow(axis, 0, whole), source.split(axis, whole, length))
    if whole < count:
        filled, spare = _parts(target.select(axis, whole), axis, [rest, length - rest])
        copy(plan, filled, source.narrow(axis, whole * length, rest))
        zero(plan, spare)
        zero(plan, target.narrow(axis, whole + 1, count - whole - 1))


@operator("ChunkCat(tensors, dim, num_chunks, out)")
def chunk_cat(tensors: Views, dim: int, num_chunks: int) -> Node:
    """Cuts each tensor into chunks along `dim`, and joins those of each number, flattened.

    Zeros fill an axis up to a multiple of `num_chunks`, as in `torch._chunk_cat`.
    """
    dtype = _common_dtype(tensors)
    same_dtype(*tensors)
    require(num_chunks > 0, f"num_chunks is {num_chunks}, but must be positive")
    axis = _axis(tensors[0], dim)
    lead = tensors[0].shape[:axis]
    for view in tensors:
        require(view.size, f"{view.name} has shape {view.shape}, but must not be empty")
        require(
            _axis(view, dim) == axis and view.shape[:axis] == lead,
            f"{view.name} has shape {view.shape}, but must have {lead} before dim {dim}",
        )
    chunks = [(ceil_div(v.shape[axis], num_chunks), *v.shape[axis + 1 :]) for v in tensors]
    widths = [math.prod(chunk) for chunk in chunks]

    def lower(plan: Plan, out: View) -> None:
        with plan.together():
            for part, view, chunk in zip(
                _parts(out, axis + 1, widths), tensors, chunks, strict=True
            ):
                _copy_chunks(plan, part.split(axis + 1, *chunk), view, axis)

    return Node([Result((*lead, num_chunks, sum(widths)), dtype)], lower, converts=True)


@operator("SplitWithSize(self, split_sizes, dim, out: Outs)", returns="*out")
def split_with_sizes(input: View, split_sizes: Ints, dim: int = 0) -> Node:
    """Copies of the parts of `input` that have these lengths along `dim`."""
    axis = _axis(input, dim)
    require(
        min(split_sizes, default=0) >= 0 and sum(split_sizes) == input.shape[axis],
        f"split_sizes is {list(split_sizes)}, but must be lengths that sum to {input.shape[axis]}",
    )
    parts = _parts(input, axis, split_sizes)

    def lower(plan: Plan, outs: Views) -> None:
        copy_pieces(plan, list(zip(outs, parts, strict=True)), input, "split")

    results = [Result(part.shape, input.dtype) for part in parts]
    return Node([results], lower, converts=True, views=parts)


@operator(
    "SplitTensor(self, split_size=split_size_or_sections: int, dim, out: Outs)", returns="*out"
)
def split(tensor: View, split_size_or_sections: Ints, dim: int = 0) -> Node:
    """Copies of the parts of `tensor`. One size, even in a list, is the length of every part."""
    sizes = split_size_or_sections
    sizes = (sizes,) if isinstance(sizes, int) else sizes
    if len(sizes) != 1:
        return split_with_sizes(tensor, sizes, dim)
    size, length = sizes[0], tensor.shape[_axis(tensor, dim)]
    require(size > 0 or size == length, f"split_size is {size}, but must be positive")
    whole, rest = divmod(length, size or 1)
    require(whole <= _MAX_PARTS, f"split_size gives {whole} parts; the limit is {_MAX_PARTS}")
    return split_with_sizes(tensor, (size,) * whole + (rest,) * bool(rest or not whole), dim)


def _roll(plan: Plan, out: View, input: View, shifts: Sequence[int]) -> None:
    pieces = [(out, input)]
    for axis, (shift, n) in enumerate(zip(shifts, input.shape, strict=True)):
        if shift := shift % n:
            pieces = [
                (target.narrow(axis, to, length), source.narrow(axis, start, length))
                for target, source in pieces
                for to, start, length in ((shift, 0, n - shift), (0, n - shift, shift))
            ]
    copy_pieces(plan, pieces, out, "roll")


@operator("Roll(self, shifts, dims, out)")
def roll(input: View, shifts: Ints, dims: Ints = ()) -> Node:
    """Rotates along `dims`, or without them as if flattened."""
    require(
        len(shifts) == (len(dims) or 1),
        f"shifts is {list(shifts)}, but must have one entry for each of dims, or one without dims",
    )
    totals = [0] * input.ndim
    for shift, dim in zip(shifts, dims if input.size else (), strict=False):
        totals[_axis(input, dim)] += shift

    def lower(plan: Plan, out: View) -> None:
        if dims:
            _roll(plan, out, input, totals)
            return
        source = dense(plan, input).reshape([input.size])
        with dense_output(plan, out) as target:
            _roll(plan, target.reshape([input.size]), source, shifts)

    return Node([like(input) if dims else Result(input.shape, input.dtype)], lower)


def _cat_gradients(g: Any, tensors: Any, dim: int) -> list[Any]:
    lengths = [tensor.shape[dim] for tensor in tensors if tensor.size]
    parts = iter(F.split_with_sizes(g, lengths, dim) if g.size else ())
    return [next(parts) if tensor.size else None for tensor in tensors]


def _split_gradient(g: Any, out: Any, dim: int) -> Any:
    pairs = zip(g, out, strict=True)
    return F.cat([zeros(part.shape, part.dtype) if d is None else d for d, part in pairs], dim)


gradient(cat, tensors=_cat_gradients)
gradient(
    stack,
    tensors=lambda g, dim: [g[(*[slice(None)] * (dim % g.ndim), k)] for k in range(g.shape[dim])],
)
gradient(split_with_sizes, input=_split_gradient)
gradient(split, tensor=_split_gradient)
gradient(roll, input=lambda g, shifts, dims: F.roll(g, [-shift for shift in shifts], dims))
