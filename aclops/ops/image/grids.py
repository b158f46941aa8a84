"""Sampling at the points of a grid, and affine grids."""

from __future__ import annotations

import math
from typing import Any

from aclops.core.dtypes import FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.grid_sample.affine import affine_points
from aclops.kernels.grid_sample.engine import sample, sample_gradients
from aclops.kernels.grid_sample.taps import MODES, PADDINGS, Sampling
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Bools, Ints, operator
from aclops.ops.gradients import F, gradient, those
from aclops.ops.planes import check_lengths, check_plane, resized, spatial_shape

_SETTINGS = "interpolationMode, paddingMode, alignCorners"
_BACKWARD = f"(gradOutput, input, grid, {_SETTINGS}, outputMask, gradInput: Out?, gradGrid: Out?)"


def _choice(name: str, given: int | str, names: tuple[str, ...]) -> str:
    """By its name or by its number."""
    allowed = names if isinstance(given, str) else range(len(names))
    listing = ", ".join(n if isinstance(given, str) else f"{k} ({n})" for k, n in enumerate(names))
    require(given in allowed, f"{name} is {given!r}, but must be one of {listing}")
    return given if isinstance(given, str) else names[given]


def _sampling(input: View, grid: View, rank: int, mode: int | str, padding: int | str) -> Sampling:
    spatial_shape(input, rank, needs_batch=True)
    check_plane(input, rank)
    check_rank(grid, rank + 2)
    check_shape(grid, (input.shape[0], *grid.shape[1:-1], rank))
    same_dtype(input, grid)
    name = "mode" if isinstance(mode, str) else "interpolation_mode"
    modes = MODES if rank == 2 else MODES[:2]
    return Sampling(rank, _choice(name, mode, modes), _choice("padding_mode", padding, PADDINGS))


def _sampled(
    input: View, grid: View, rank: int, mode: int | str, padding: int | str, aligned: bool
) -> Node:
    how = _sampling(input, grid, rank, mode, padding)

    def lower(plan: Plan, out: View) -> None:
        sample(plan, out, input, grid, how, aligned)

    return Node([resized(input, grid.shape[1:-1])], lower)


def _gradients(
    grad_output: View, input: View, grid: View, how: Sampling, aligned: bool, wanted: Bools
) -> Node:
    check_shape(grad_output, (*input.shape[:2], *grid.shape[1:-1]))
    same_dtype(input, grad_output)
    require(len(wanted) == 2, f"output_mask is {list(wanted)}, but must have 2 entries")

    def lower(plan: Plan, grad_input: View | None, grad_grid: View | None) -> None:
        sample_gradients(plan, grad_input, grad_grid, grad_output, input, grid, how, aligned)

    results = resized(input, input.shape[2:]), Result(grid.shape, grid.dtype)
    return Node([r if flag else None for r, flag in zip(results, wanted, strict=True)], lower)


@operator(dtypes=FLOATS)
def grid_sample(
    input: View, grid: View, mode: str = "bilinear", padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Node:  # fmt: skip
    """Samples (N, C, H, W) or (N, C, D, H, W) at the grid's points, (x, y[, z]) from -1 to 1.

    The modes are bilinear, nearest and, in 2-D, bicubic. The paddings are zeros, border and
    reflection. With zeros, a point with a NaN or infinite coordinate gives 0, where PyTorch may
    give NaN. With the others such a coordinate reads the first pixel, except that border takes
    positive infinity to the last, and that bicubic gives NaN. A plane must have fewer than
    2^31 pixels.
    """
    check_rank(input, 4, 5)
    return _sampled(input, grid, input.ndim - 2, mode, padding_mode, bool(align_corners))


@operator(f"GridSampler2D(input, grid, {_SETTINGS}, out)", dtypes=FLOATS)
def grid_sampler_2d(
    input: View, grid: View, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Node:
    """`grid_sample` in 2-D, with its modes and paddings numbered from 0."""
    return _sampled(input, grid, 2, interpolation_mode, padding_mode, align_corners)


@operator(f"GridSampler3D(input, grid, {_SETTINGS}, out)", dtypes=FLOATS)
def grid_sampler_3d(
    input: View, grid: View, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Node:
    """`grid_sampler_2d` in 3-D, which has no bicubic mode."""
    return _sampled(input, grid, 3, interpolation_mode, padding_mode, align_corners)


@operator(f"GridSampler2DBackward{_BACKWARD}", dtypes=FLOATS, returns="grad_input, grad_grid")
def grid_sampler_2d_backward(
    grad_output: View, input: View, grid: View, interpolation_mode: int, padding_mode: int,
    align_corners: bool, output_mask: Bools = (True, True),
) -> Node:  # fmt: skip
    """The gradients of `grid_sampler_2d`. One that the mask leaves out is not written."""
    how = _sampling(input, grid, 2, interpolation_mode, padding_mode)
    return _gradients(grad_output, input, grid, how, align_corners, output_mask)


@operator(f"GridSampler3DBackward{_BACKWARD}", dtypes=FLOATS, returns="grad_input, grad_grid")
def grid_sampler_3d_backward(
    grad_output: View, input: View, grid: View, interpolation_mode: int, padding_mode: int,
    align_corners: bool, output_mask: Bools = (True, True),
) -> Node:  # fmt: skip
    """The gradients of `grid_sampler_3d`. One that the mask leaves out is not written."""
    how = _sampling(input, grid, 3, interpolation_mode, padding_mode)
    return _gradients(grad_output, input, grid, how, align_corners, output_mask)


@operator("AffineGrid(theta, size, alignCorners, out)", dtypes=FLOATS)
def affine_grid(theta: View, size: Ints, align_corners: bool | None = None) -> Node:
    """The grid that matrices (N, 2, 3) or (N, 3, 4) map the pixels of images of `size` to."""
    require(len(size) in (4, 5), f"size is {list(size)}, but must have 4 or 5 entries")
    rank, lengths = len(size) - 2, size[2:]
    check_lengths("the spatial part of size", lengths)
    check_shape(theta, (size[0], rank, rank + 1))

    def lower(plan: Plan, out: View) -> None:
        affine_points(plan, out, theta, bool(align_corners))

    return Node([Result((size[0], *lengths, rank), theta.dtype)], lower)


def _numbered(input: Any, grid: Any, mode: str, padding_mode: str, align_corners: Any) -> Any:
    sampler = F.grid_sampler_2d if input.ndim == 4 else F.grid_sampler_3d
    return sampler(
        input, grid, MODES.index(mode), PADDINGS.index(padding_mode), bool(align_corners)
    )


def _sampler_gradients(g: Any, input: Any, grid: Any, settings: Any, wanted: Any) -> Any:
    backward = F.grid_sampler_2d_backward if input.ndim == 4 else F.grid_sampler_3d_backward
    return those(
        wanted, "input grid", lambda m: backward(g, input, grid, output_mask=m, **settings)
    )


def _theta_gradient(g: Any, size: Ints, align_corners: bool | None) -> Any:
    rank, count = len(size) - 2, math.prod(size[2:])
    g = g.astype("float32") if g.dtype.itemsize == 2 else g  # 16-bit coordinates are too coarse
    unmoved = F.affine_grid(
        F.eye(rank, rank + 1, dtype=g.dtype)[None], (1, *size[1:]), align_corners
    )
    points = F.constant_pad_nd(unmoved.reshape(count, rank), (0, 1), 1)
    return g.reshape(size[0], count, rank).mT @ points


gradient(grid_sample, through=_numbered)
gradient(grid_sampler_2d, _sampler_gradients)
gradient(grid_sampler_3d, _sampler_gradients)
gradient(affine_grid, theta=_theta_gradient)
