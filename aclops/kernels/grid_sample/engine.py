"""Plans grid sampling and its gradients. Images are (N, C, ...), and grids (N, ..., rank)."""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen.dsl import (
    UINT8, Plan, Routine, View, ceil_div, lanes_of, round_up, target, zero_bytes,
)  # fmt: skip
from aclops.codegen.legacy import Addresses, In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.elementwise.copy import copy, dense, dense_output, zero
from aclops.kernels.grid_sample.blends import blend_pixels, blend_planes, grid_slopes, spread_pixels
from aclops.kernels.grid_sample.taps import BLOCK, Sampling, locate
from aclops.kernels.pool_resize.layout import channels_last

# Rough nanoseconds to gather one element, to transpose one, and to apply one tap to a vector.
_GATHER_COST, _TRANSPOSE_COST, _TAP_COST = 0.35, 0.25, 0.9
_POINTS = 4 * BLOCK  # in an item


@kernel
def warp_points(
    begin: int, end: int, tensors: In, strides: In, scratch: Out, blank_at: int, blank_bytes: int,
    points: int, point_step: int, channels: int, channel_step: int, sizes: In, pitches: In,
    find: int, use: int,
) -> None:  # fmt: skip
    """The tensors are the image, the values, the grid and its gradient.

    Each has strides in bytes for a batch, a point and a channel. Taps outside the image land on a
    blank pixel in the scratch.
    """
    blank = scratch + blank_at
    zero_bytes(blank, blank_bytes)
    spans, parts = -(-points // point_step), -(-channels // channel_step)
    for item in range(begin, end):
        n, first, c = item // (spans * parts), item // parts % spans, item % parts * channel_step
        image = tensors[0] + n * strides[0] + c * strides[2]
        stop = min((first + 1) * point_step, points)
        for p in range(first * point_step, stop, BLOCK):
            count = min(BLOCK, stop - p)
            values = tensors[1] + n * strides[3] + p * strides[4] + c * strides[5]
            point = n * strides[6] + p * strides[7]
            call(find, tensors[2] + point, count, scratch, sizes)
            width = min(channel_step, channels - c)
            call(use, image, values, scratch, count, width, pitches, blank, tensors[3] + point)


def _flat(view: View) -> View:
    """(N, ..., C) as (N, points, C)."""
    return view.reshape((view.shape[0], math.prod(view.shape[1:-1]), view.shape[-1]))


def _add_step(
    plan: Plan, use: Routine, how: Sampling, aligned: bool, image: View, values: View, grid: View,
    written: View, cost: float, steps: tuple[int, int] | None = None, *,
    slopes: bool = False, planar: bool = False,
) -> None:  # fmt: skip
    """All views have their channels or coordinates as the last axis. `cost` is for a point."""
    tensors = [_flat(view) for view in (image, values, grid)]
    batch, points, channels = tensors[1].shape
    point_step, channel_step = steps or (_POINTS, channels)
    strides = [stride * view.dtype.size for view in tensors for stride in view.strides]
    blank_bytes = max(channels * image.dtype.size, 64)
    scratch = plan.scratch((how.buffer_bytes + blank_bytes,), UINT8, per_worker=True)
    pitches = [view.strides[2 if planar else 1] for view in tensors[:2]]
    plan.step(
        warp_points, batch * ceil_div(points, point_step) * ceil_div(channels, channel_step),
        min(points, point_step) * (cost + 0.3 * how.taps),
        Addresses([image, values, grid], [written]), strides, scratch, how.buffer_bytes,
        blank_bytes, points, point_step, channels, channel_step,
        [aligned, *image.shape[1:-1]], pitches,
        locate(dtype=grid.dtype, how=how, slopes=slopes), use, name=use.name,
    )  # fmt: skip


def _settings(x: View, how: Sampling, *, unmasked: bool = False) -> dict[str, Any]:
    """For the loops over channels. A few get a short vector, which they fill if `unmasked`."""
    channels, most = x.shape[1], lanes_of(x.dtype)
    lanes = min(most, 1 << (channels.bit_length() - 1 if unmasked else (channels - 1).bit_length()))
    short = channels < lanes
    return {"dtype": x.dtype, "taps": how.taps, "lanes": lanes, "short": short}


def _pixel_cost(x: View, how: Sampling) -> float:
    return how.taps * _TAP_COST * ceil_div(x.shape[1], lanes_of(x.dtype))


def sample(plan: Plan, out: View, x: View, grid: View, how: Sampling, aligned: bool) -> None:
    """Works in the layout that costs less, copies included. Both give the same bits."""
    grid, points = dense(plan, grid), out.size // out.shape[1]
    per_point = _pixel_cost(x, how), how.taps * _GATHER_COST * x.shape[1]
    last, first = (
        points * cost + _TRANSPOSE_COST * sum(v.size for v in views if not v.is_contiguous)
        for cost, views in zip(per_point, (map(channels_last, (x, out)), (x, out)), strict=True)
    )
    if first < last:
        body, image = blend_planes(dtype=x.dtype, taps=how.taps), channels_last(dense(plan, x))
        with dense_output(plan, out) as planes:
            values = channels_last(planes)
            _add_step(
                plan, body, how, aligned, image, values, grid, values, per_point[1], planar=True
            )
    else:
        body = blend_pixels(**_settings(x, how, unmasked=not target().has_masks))
        image = dense(plan, channels_last(x))
        with dense_output(plan, channels_last(out)) as values:
            _add_step(plan, body, how, aligned, image, values, grid, values, per_point[0])


def sample_gradients(
    plan: Plan, grad_x: View | None, grad_grid: View | None, grad: View, x: View, grid: View,
    how: Sampling, aligned: bool,
) -> None:  # fmt: skip
    """One thread adds all the points of an image, in order, for its share of the channels."""
    for out in (grad_x, grad_grid):
        if out and (not grad.size or (out is grad_grid and how.mode == "nearest")):
            zero(plan, out)
    if not grad.size:
        return
    grid, values = dense(plan, grid), dense(plan, channels_last(grad))
    settings, cost = _settings(x, how), _pixel_cost(x, how)
    if grad_grid and how.mode != "nearest":
        with plan.scope():
            body, image = grid_slopes(**settings, rank=how.rank), dense(plan, channels_last(x))
            with dense_output(plan, grad_grid) as out:
                _add_step(plan, body, how, aligned, image, values, grid, out, cost + 2, slopes=True)
    if grad_x:
        pixels, (batch, channels), lanes = channels_last(grad_x), x.shape[:2], settings["lanes"]
        shape = *pixels.shape[:-1], round_up(channels, lanes)
        sums = pixels.reshape(shape) if pixels.is_contiguous and pixels.shape == shape else None
        if sums is None or x.dtype is not x.dtype.compute:
            sums = plan.scratch(shape, x.dtype.compute)
        zero(plan, sums)
        parts = min(ceil_div(plan.workers, batch), ceil_div(channels, lanes))
        steps = values.size // (batch * channels), ceil_div(channels, parts * lanes) * lanes
        body = spread_pixels(**settings)
        _add_step(plan, body, how, aligned, sums, values, grid, sums, 2 * cost / parts, steps)
        if sums.slot != pixels.slot or sums.offset != pixels.offset:
            copy(plan, pixels, sums.narrow(sums.ndim - 1, 0, channels))
