"""Scatter within planes: for max_unpool and the gradients of max pooling."""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    INT64, UINT8, UINT64, Fault, In, Out, Plan, Ptr, Value, Var, View, at, ceil_div, constant,
    index, lanes_of, lesser, local, loop, report, traced_kernel, vectors, when, where,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.iter.ndindex import IterSpace, advance, iter_space, seek
from aclops.kernels.pool_resize.layout import channels_last, prefers_channels_last

_CLEAR_AHEAD = 2048  # elements
_MIN_ITEMS = 4


def _scatter_plane(
    out: Ptr, values: Ptr, indices: Ptr, sums: Ptr, width: Value, count: Value, size: Value,
    channels: Value, fault: Fault, *, adds: bool,
) -> None:  # fmt: skip
    """One plane, or `width` interleaved ones. 16-bit sums are kept in `sums` until the end.

    The target is cleared just ahead of the indices, so that it passes through the cache once.
    """
    work = out.dtype.compute if adds else out.dtype
    target, pitch = (out, channels) if work is out.dtype else (at(sums, work), width)
    lanes, cleared = lanes_of(work), Var(0)

    def clear(stop: Value) -> None:
        start, is_run = cleared.value, pitch == width
        for pixel in loop(start, where(is_run, start + 1, stop)):
            run, length = target + pixel * pitch, where(is_run, stop - start, 1) * width
            head = lesser(-run.address // work.size & lanes - 1, length)
            for c, mask in vectors(length, lanes, head):
                (run + c).store(constant(0, work, lanes), mask)
        cleared.value = stop

    for pixel in loop(0, count):
        for c in loop(0, width):
            place = Var(indices[pixel * channels + c].to(INT64))
            value = Var(values[pixel * channels + c])
            with when(place.value.bits(UINT64) >= cleared.value.bits(UINT64), rare=True):
                with when(place.value.bits(UINT64) >= size.bits(UINT64)):
                    report(fault, place.value, size)
                    place.value, value.value = 0, 0
                ahead = lesser(place.value + 1 + index(_CLEAR_AHEAD) // width, size)
                with when(ahead > cleared.value):
                    clear(ahead)
            cell = target + (place.value * pitch + c)
            (cell + 2 * _CLEAR_AHEAD).prefetch()  # what is cleared next
            cell[0] = cell[0] + value.value if adds else value.value
    clear(size)
    if work is not out.dtype:
        is_run = width == channels
        for pixel in loop(0, where(is_run, index(1), size)):
            for c, mask in vectors(where(is_run, size * width, width), lanes):
                total = (target + (pixel * width + c)).load(lanes, mask)
                (out + (pixel * channels + c)).store(total, mask)


@traced_kernel
def scatter_planes(
    begin: Value, end: Value, out: Out, values: In, indices: In, sums: Out, grid: IterSpace,
    count: Value, size: Value, channels: Value, block: Value, fault: Fault, *,
    adds: bool, interleaved: bool,
) -> None:  # fmt: skip
    """An item is a block of the channels of a plane."""
    place, channels = local(2, INT64), channels if interleaved else index(1)
    seek(grid, place, begin)
    for _ in loop(begin, end):
        channel, plane = place[0] * block, place[1]
        width = lesser(block, channels - channel) if interleaved else channels
        read, write = plane * count * channels + channel, plane * size * channels + channel
        operands = out + write, values + read, indices + read, sums
        _scatter_plane(*operands, width, count, size, channels, fault, adds=adds)
        advance(grid, place)


def unpool(plan: Plan, out: View, values: View, indices: View, *, adds: bool) -> None:
    """Puts each value at its row-major index in a plane of (N, C, ...), and zeros elsewhere.

    Values with one index are added in order, or else the last one stays.
    """
    count, size = math.prod(values.shape[2:]), math.prod(out.shape[2:])
    planes, channels = out.shape[0] * out.shape[1], 1
    if prefers_channels_last(out, values, indices):
        planes, channels = out.shape[:2]
        out, values, indices = map(channels_last, (out, values, indices))
    dtype = out.dtype if adds else out.dtype.raw
    is_staged = dtype.compute is not dtype
    block = channels
    while block >= 32 and planes * ceil_div(channels, block) < min(_MIN_ITEMS, plan.workers):
        block = ceil_div(block, 32) * 16
    sums = plan.scratch((size * block * dtype.compute.size * is_staged,), UINT8, per_worker=True)
    fault = f"{indices.name} holds {{0}}, but a plane has only {{1}} elements"
    values, indices = dense(plan, values).reinterpret(dtype), dense(plan, indices)
    grid = ceil_div(channels, block), planes
    with dense_output(plan, out) as target:
        plan.launch(
            scatter_planes, math.prod(grid), 10 + block * (0.6 * count + 0.06 * size),
            out=target.reinterpret(dtype), values=values, indices=indices, sums=sums,
            grid=iter_space(grid), count=count, size=size, channels=channels, block=block,
            fault=fault, adds=adds, interleaved=channels > 1,
        )  # fmt: skip
