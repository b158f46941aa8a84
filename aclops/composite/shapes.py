"""Copies in another arrangement."""

from __future__ import annotations

from typing import Any

from aclops.calls.convert import to_int
from aclops.composite import views
from aclops.composite.declare import Tensor, Tensors, axis, integers, moves
from aclops.core.tracing import F, current
from aclops.ops.checks import axes_of, require


@moves
def clone(input: Tensor) -> Tensor:
    """A copy, with the same order of axes in memory."""
    return F.cast(input, input.dtype)


@moves
def hstack(tensors: Tensors) -> Tensor:
    """Side by side."""
    parts = [*map(views.atleast_1d, tensors)]
    return F.cat(parts, int(any(part.ndim > 1 for part in parts[:1])))


@moves
def vstack(tensors: Tensors) -> Tensor:
    """One below the other."""
    return F.cat([*map(views.atleast_2d, tensors)])


@moves
def dstack(tensors: Tensors) -> Tensor:
    """Along the third axis."""
    return F.cat([*map(views.atleast_3d, tensors)], 2)


@moves
def column_stack(tensors: Tensors) -> Tensor:
    """Side by side, with each vector as a column."""
    return F.cat([x if x.ndim > 1 else x.reshape(x.size, 1) for x in tensors], 1)


@moves
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these along its diagonal."""
    require(all(x.ndim <= 2 for x in tensors), "the tensors must have at most 2 axes")
    blocks, rows, left = [*map(views.atleast_2d, tensors)], [], 0
    width = sum(block.shape[1] for block in blocks)
    for block in blocks:
        rows.append(F.constant_pad_nd(block, [left, width - left - block.shape[1]]))
        left += block.shape[1]
    return F.cat(rows)


@moves
def tile(input: Tensor, dims: Any) -> Tensor:
    """Repeated so many times along each of its last axes."""
    counts = integers(dims, "dims")
    return F.repeat(input, [1] * (input.ndim - len(counts)) + counts)


@moves
def flipud(input: Tensor) -> Tensor:
    """With the rows reversed."""
    require(input.ndim, "input has no axis")
    return F.flip(input, [0])


@moves
def fliplr(input: Tensor) -> Tensor:
    """With the columns reversed."""
    return F.flip(input, [1])


@moves
def rot90(input: Tensor, k: int = 1, dims: Any = (0, 1)) -> Tensor:
    """Turned `k` quarters, from the first of two axes towards the second."""
    plane, turns = axes_of(integers(dims, "dims"), input.ndim, "dims"), to_int(k, "k") % 4
    require(len(plane) == 2, f"dims is {dims}, but must be two axes")
    flipped = F.flip(input, [[], plane[1:], plane, plane[:1]][turns]) if turns else clone(input)
    return flipped.swapaxes(*plane) if turns % 2 else flipped


def _plane(rank: int, dim1: Any, dim2: Any) -> list[int]:
    return list(axes_of([to_int(dim1, "dim1"), to_int(dim2, "dim2")], rank, "dim1 and dim2"))


@moves
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy of the diagonal of two axes, as the last axis."""
    x, offset = (
        views.movedim(input, _plane(input.ndim, dim1, dim2), (-2, -1)),
        to_int(offset, "offset"),
    )
    x = x[..., max(-offset, 0) :, max(offset, 0) :]
    side = min(x.shape[-2:])
    return views.flatten(x[..., :side, :side], -2)[..., :: side + 1].copy()


@moves
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices of zeros, with the last axis on a diagonal."""
    require(input.ndim, "input has no axis")
    above, below = max(to_int(offset, "offset"), 0), max(-offset, 0)
    mask, zero = F.eye(input.shape[-1], dtype="bool"), current().zeros((), input.dtype)
    square = F.constant_pad_nd(F.where(mask, input[..., None], zero), [above, below, below, above])
    return views.movedim(square, (-2, -1), _plane(square.ndim, dim1, dim2))


@moves
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix of zeros, with all the elements on a diagonal."""
    return diag_embed(views.flatten(input), offset)


def _shuffled(input: Tensor, inner: list[int], order: list[int], result: list[int]) -> Tensor:
    batch = input.shape[: axis(input, -3, "the axis of channels")]
    moved = views.movedim(input.reshape(*batch, *inner), [k - 5 for k in order], [*range(-5, 0)])
    return moved.copy().reshape(*batch, *result)


def _image(input: Tensor, factor: Any, name: str) -> tuple[int, ...]:
    require(input.ndim >= 3, f"input has shape {input.shape}, but needs 3 axes or more")
    require(to_int(factor, name) > 0, f"{name} is {factor}, but must be positive")
    return (*input.shape[-3:], factor)


@moves
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Moves squares of channels into the height and the width."""
    c, h, w, r = _image(input, upscale_factor, "upscale_factor")
    require(c % r**2 == 0, f"input has {c} channels, which {r} squared does not divide")
    return _shuffled(input, [c // r**2, r, r, h, w], [0, 3, 1, 4, 2], [c // r**2, h * r, w * r])


@moves
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The reverse of `pixel_shuffle`."""
    c, h, w, r = _image(input, downscale_factor, "downscale_factor")
    require(h % r == w % r == 0, f"input has a size of {h} x {w}, which {r} does not divide")
    return _shuffled(input, [c, h // r, r, w // r, r], [0, 2, 4, 1, 3], [c * r**2, h // r, w // r])
