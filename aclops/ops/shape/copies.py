"""Operators that copy one view of their input. None returns a view."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np

from aclops.core.dtypes import DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise import copy as engine
from aclops.ops.checks import axes_of, axis_of, check_expands, require
from aclops.ops.declare import Ints, operator
from aclops.ops.gradients import F, gradient, zeros


def like(input: View) -> Result:
    """A result with the shape, dtype and order of axes of `input`."""
    is_turned = all(input.strides) and not input.is_contiguous
    return Result(input.shape, input.dtype, input.order if is_turned else None)


def copied(source: View, result: Result | None = None) -> Node:
    """The node whose result has the elements of `source`."""

    def lower(plan: Plan, out: View) -> None:
        engine.copy(plan, out, source)

    views = [] if result else [source]
    return Node([result or Result(source.shape, source.dtype)], lower, converts=True, views=views)


@operator("Cast(self, dtype, out)")
def cast(input: View, dtype: DType) -> Node:
    """`input` converted to `dtype`. A float outside an integer type's range gives some integer."""
    node = copied(input, Result(input.shape, dtype, like(input).order, accepts=(dtype,)))
    return Node(
        node.results,
        node.lower,
        in_place=[input],
        selects=True,
        views=[input][: dtype is input.dtype],
    )


@operator("InplaceCopy(selfRef, src)")
def copy(input: View, src: View) -> Node:
    """`src`, broadcast and converted to the shape and dtype of `input`."""
    check_expands(src, input.shape)
    return Node([like(input)], copied(src).lower, in_place=[input, src], selects=True)


@operator("Expand(self, size, out)")
def expand(input: View, size: Ints) -> Node:
    """`input` broadcast to `size`, in which -1 keeps an axis as it is."""
    kept = (-1,) * (len(size) - input.ndim) + input.shape
    shape = [old if n == -1 else n for n, old in zip(size, kept, strict=False)]
    require(min(shape, default=0) >= 0, f"size is {list(size)}, which has a negative length")
    check_expands(input, shape)
    return copied(input.expand(shape))


@operator("Permute(self, dims, out)")
def permute(input: View, dims: Ints) -> Node:
    """`input` with its axes in the order `dims`."""
    require(len(dims) == input.ndim, f"dims is {list(dims)}, but must list {input.ndim} axes")
    return copied(input.permute(axes_of(dims, input.ndim, "dims")))


@operator("Flip(self, dims, out)")
def flip(input: View, dims: Ints) -> Node:
    """`input` reversed along `dims`."""
    source = input
    for axis in axes_of(dims, input.ndim, "dims"):
        source = source.flip(axis) if input.ndim else source
    return copied(source)


@operator("Slice(self, dim, start, end, step, out)")
def slice(
    input: View, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Node:
    """`start:end:step` of one axis, for a positive step."""
    require(input.ndim, f"{input.name} has rank 0, but must have an axis")
    require(step > 0, f"step is {step}, but must be positive")
    axis = axis_of(dim, input.ndim)
    taken = range(input.shape[axis])[start:end:step]
    return copied(input.narrow(axis, taken.start, len(taken), step if len(taken) > 1 else 1))


@operator("Repeat(self, repeats, out)")
def repeat(input: View, repeats: Ints) -> Node:
    """`input` tiled `repeats` times along each axis, as from `Tensor.repeat`."""
    require(
        len(repeats) >= input.ndim and min(repeats, default=0) >= 0,
        f"repeats is {list(repeats)}, but must have at least {input.ndim} entries, none negative",
    )
    source = input.expand((1,) * (len(repeats) - input.ndim) + input.shape)

    def lower(plan: Plan, out: View) -> None:
        tiled = source
        for axis in reversed(range(source.ndim)):
            out, tiled = out.split(axis, repeats[axis], source.shape[axis]), tiled.unsqueeze(axis)
        engine.copy(plan, out, tiled, "repeat")

    shape = tuple(n * count for n, count in zip(source.shape, repeats, strict=True))
    return Node([Result(shape, input.dtype)], lower, converts=True)


@operator("ChannelShuffle(self, groups, out)")
def channel_shuffle(input: View, groups: int) -> Node:
    """Splits axis 1 into `groups`, and takes one channel from each in turn."""
    require(input.ndim > 2, f"{input.name} has shape {input.shape}, but must have rank 3 or more")
    channels = input.shape[1]
    require(
        groups > 0 and channels % groups == 0,
        f"groups is {groups}, but must be a positive divisor of the {channels} channels",
    )

    def lower(plan: Plan, out: View) -> None:
        source = input.split(1, groups, channels // groups).move(1, 2)
        engine.copy(plan, out.split(1, channels // groups, groups), source, "shuffle")

    return Node([like(input)], lower, converts=True)


def _slice_gradient(
    g: Any, input: Any, dim: int, start: int | None, end: int | None, step: int
) -> Any:
    whole = zeros(input.shape, g.dtype)
    whole[(*[builtins.slice(None)] * (dim % input.ndim), builtins.slice(start, end, step))] = g
    return whole


def _repeat_gradient(g: Any, input: Any, repeats: Ints) -> Any:
    shape = (1,) * (len(repeats) - input.ndim) + input.shape
    for axis, count in enumerate(repeats):
        if count != 1:
            rest = g.shape[axis + 1 :]
            tiles = g.reshape(math.prod(shape[:axis]), count, shape[axis] * math.prod(rest))
            g = tiles.sum(1, dtype=np.promote_types(g.dtype, np.float32)).reshape(
                *shape[: axis + 1], *rest
            )
    return g


gradient(cast, input=lambda g: g)
gradient(copy, input=lambda: None, src=lambda g: g)
gradient(expand, input=lambda g: g)
gradient(
    permute,
    input=lambda g, dims: g.transpose(sorted(range(g.ndim), key=lambda k: dims[k] % g.ndim)),
)
gradient(flip, input=lambda g, dims: F.flip(g, dims))
gradient(slice, input=_slice_gradient)
gradient(repeat, input=_repeat_gradient)
gradient(channel_shuffle, input=lambda g, groups: F.channel_shuffle(g, g.shape[1] // groups or 1))
