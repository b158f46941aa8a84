"""Scatters values within their planes: the gradient of max pooling, and unpooling."""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    INT64, UINT8, UINT64, DType, Plan, Value, Var, View, at, ceil_div, constant, index, lanes_of,
    lesser, loop, report, routine, vectors, when, where,
)  # fmt: skip
from aclops.codegen.legacy import In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.pool_resize.layout import channels_last, prefers_channels_last

_CLEAR_AHEAD = 2048  # elements
_MIN_ITEMS = 4


@routine
def scatter_plane(
    out: Value, values: Value, indices: Value, sums: Value, width: Value, sizes: Value,
    fault: Value, *, dtype: DType, index_type: DType, adds: bool, interleaved: bool,
) -> None:  # fmt: skip
    """One plane, or `width` interleaved ones. 16-bit sums are kept in `sums` until the end.

    The target is cleared just ahead of the indices, so that it passes through the cache once.
    """
    count, size, channels = (at(sizes, INT64)[k] for k in range(3))
    if not interleaved:
        width = channels = index(1)
    work = dtype.compute if adds else dtype
    target, pitch = (at(out, work), channels) if work is dtype else (at(sums, work), width)
    lanes, cleared = lanes_of(work), Var(0)

    def clear(stop: Value) -> None:
        start, is_run = cleared.value, pitch == width
        for pixel in loop(start, where(is_run, start + 1, stop)):
            for c, mask in vectors(where(is_run, stop - start, 1) * width, lanes):
                (target + (pixel * pitch + c)).store(constant(0, work, lanes), mask)
        cleared.value = stop

    for pixel in loop(0, count):
        for c in loop(0, width):
            place = Var(at(indices, index_type)[pixel * channels + c].to(INT64))
            value = Var(at(values, dtype)[pixel * channels + c])
            with when(place.value.bits(UINT64) >= cleared.value.bits(UINT64), rare=True):
                with when(place.value.bits(UINT64) >= size.bits(UINT64)):
                    report(at(fault, INT64), place.value, size)
                    place.value, value.value = 0, 0
                ahead = lesser(place.value + 1 + index(_CLEAR_AHEAD) // width, size)
                with when(ahead > cleared.value):
                    clear(ahead)
            cell = target + (place.value * pitch + c)
            cell[0] = cell[0] + value.value if adds else value.value
    clear(size)
    if work is not dtype:
        is_run = width == channels
        for pixel in loop(0, where(is_run, index(1), size)):
            for c, mask in vectors(where(is_run, size * width, width), lanes):
                total = (target + (pixel * width + c)).load(lanes, mask)
                (at(out, dtype) + (pixel * channels + c)).store(total, mask)


@kernel
def scatter_planes(
    begin: int, end: int, out: Out, values: In, indices: In, sums: Out, sizes: In, block: int,
    item_size: int, index_size: int, body: int, fault: In,
) -> None:  # fmt: skip
    count, size, channels = sizes[0], sizes[1], sizes[2]
    blocks = (channels + block - 1) // block
    for item in range(begin, end):
        plane, channel = item // blocks, item % blocks * block
        read, write = plane * count * channels + channel, plane * size * channels + channel
        call(
            body, out + write * item_size, values + read * item_size, indices + read * index_size,
            sums, min(block, channels - channel), sizes, fault,
        )  # fmt: skip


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
    body = scatter_plane(dtype=dtype, index_type=indices.dtype, adds=adds, interleaved=channels > 1)
    fault = plan.fault(f"{indices.name} holds {{0}}, but a plane has only {{1}} elements")
    sources = dense(plan, values).as_bytes(), dense(plan, indices).as_bytes()
    with dense_output(plan, out) as target:
        plan.step(
            scatter_planes, planes * ceil_div(channels, block),
            10 + block * (0.6 * count + 0.06 * size), target.as_bytes(), *sources, sums,
            [count, size, channels], block, dtype.size, indices.dtype.size, body, fault,
        )  # fmt: skip
