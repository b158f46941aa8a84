"""Interpolation at the points of a grid, in blocks: for `grid_sample` and its gradients.

Images are (N, C, ...), and grids (N, ..., rank).
"""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen.dsl import (
    INT64, UINT8, Address, Out, OutAddress, Plan, Routine, Struct, Table, View, Written, address_of,
    ceil_div, kernel, lanes_of, new, round_up, stack, target, zero_bytes,
)  # fmt: skip
from aclops.kernels.elementwise.copy import copy, dense, dense_output, zero
from aclops.kernels.grid_sample.taps import BLOCK, Locate, Sampling, locate
from aclops.kernels.grid_sample.ukernels import (
    Blend, PointBlock, blend_pixels, blend_planes, grid_slopes, spread_pixels,
)  # fmt: skip
from aclops.kernels.iter.ndindex import IterSpace, advance, iter_space, seek
from aclops.kernels.pool_resize.layout import channels_last

# Rough nanoseconds to gather one element, to transpose one, and to apply one tap to a vector.
_GATHER_COST, _TRANSPOSE_COST, _TAP_COST = 0.35, 0.25, 0.9
_POINTS = 4 * BLOCK  # in an item


class _Strided(Struct):
    """A tensor (N, points, C). The strides count bytes."""

    address: Address
    batch: int
    point: int
    channel: int
    pitch: int  # as a `PointBlock` has it


class _Sampler(Struct):
    locate: Locate
    blend: Blend
    aligned: bool
    shape: Table[int]  # of an image
    points: int
    point_step: int
    channels: int
    channel_step: int


@kernel
def _sample_points(
    begin: int, end: int, space: IterSpace, sampler: _Sampler, image: _Strided, values: _Strided,
    grid: _Strided, grad_grid: OutAddress, taps: OutAddress, blank: Out, blank_bytes: int,
) -> None:  # fmt: skip
    """An item is a range of channels, of a range of points, of one image."""
    zero_bytes(blank, blank_bytes)
    block, place = new(PointBlock), stack(3, INT64)
    block.image_pitch, block.values_pitch = image.pitch, values.pitch
    block.taps, block.blank = taps, address_of(blank)
    seek(space, place, begin)
    for _ in range(begin, end):
        c, first, n = place[0] * sampler.channel_step, place[1] * sampler.point_step, place[2]
        block.channels = min(sampler.channel_step, sampler.channels - c)
        block.image = image.address + n * image.batch + c * image.channel
        stop = min(first + sampler.point_step, sampler.points)
        for p in range(first, stop, BLOCK):
            count, point = min(BLOCK, stop - p), n * grid.batch + p * grid.point
            sampler.locate(grid.address + point, count, taps, sampler.aligned, sampler.shape)
            block.points, block.grad_grid = count, grad_grid + point
            block.values = values.address + n * values.batch + p * values.point + c * values.channel
            sampler.blend(block)
        advance(space, place)


def _add_step(
    plan: Plan, blend: Routine, how: Sampling, aligned: bool, image: View, values: View, grid: View,
    written: View, cost: float, steps: tuple[int, int] | None = None, *,
    slopes: bool = False, planar: bool = False,
) -> None:  # fmt: skip
    """All views have their channels or coordinates as the last axis. `cost` is for a point.

    `written` is the grid's gradient with `slopes`, and else the image or the values.
    """

    def strided(view: View) -> _Strided:
        flat = view.reshape((view.shape[0], math.prod(view.shape[1:-1]), view.shape[-1]))
        batch, point, channel = (stride * view.dtype.size for stride in flat.strides)
        return _Strided(
            address=Written(view) if view is written else view, batch=batch, point=point,
            channel=channel, pitch=flat.strides[2 if planar else 1],
        )  # fmt: skip

    batch, points, channels = values.shape[0], math.prod(values.shape[1:-1]), values.shape[-1]
    point_step, channel_step = steps or (_POINTS, channels)
    sampler = _Sampler(
        locate=locate(dtype=grid.dtype, how=how, slopes=slopes), blend=blend, aligned=aligned,
        shape=image.shape[1:-1], points=points, point_step=point_step, channels=channels,
        channel_step=channel_step,
    )  # fmt: skip
    blank_bytes = max(channels * image.dtype.size, 64)
    taps, blank = (
        plan.scratch([n], UINT8, per_worker=True) for n in (how.buffer_bytes, blank_bytes)
    )
    shape = [ceil_div(channels, channel_step), ceil_div(points, point_step), batch]
    plan.launch(
        _sample_points, math.prod(shape), min(points, point_step) * (cost + 0.3 * how.taps),
        space=iter_space(shape), sampler=sampler, image=strided(image), values=strided(values),
        grid=strided(grid), grad_grid=written if slopes else None, taps=taps, blank=blank,
        blank_bytes=blank_bytes, name=blend.name,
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
        shares = min(ceil_div(plan.workers, batch), ceil_div(channels, lanes))
        steps = values.size // (batch * channels), ceil_div(channels, shares * lanes) * lanes
        body = spread_pixels(**settings)
        _add_step(plan, body, how, aligned, sums, values, grid, sums, 2 * cost / shares, steps)
        if sums.slot != pixels.slot or sums.offset != pixels.offset:
            copy(plan, pixels, sums.narrow(sums.ndim - 1, 0, channels))
