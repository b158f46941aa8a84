"""Depthwise convolution of channels-last images, which reads the input where it lies.

A tile is a few neighbours in a row of the output, and they share the pixels that they load. A table
has the address of each pixel, or that of a row of zeros for the padding.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from aclops.codegen.dsl import (
    INT64, DType, In, Plan, Table, Value, Var, View, at, iota, lanes_of, lesser, local, loop,
    muladd, new, round_up, traced_kernel, vectors, where,
)  # fmt: skip
from aclops.codegen.structs import loaded
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.boxes import Region, region_of
from aclops.kernels.gemm.epilogue import Epilogue, Finish
from aclops.kernels.gemm.pack import aim
from aclops.kernels.gemm.patches import Reach
from aclops.kernels.iter.cursors import CACHE_LINE, Operand
from aclops.kernels.iter.tiling import Cursor

_MAX_TAPS, _MAX_STEP, _MAX_CHANNELS, _MAX_TILE = 7, 2, 8192, 8
_TAP_NANOSECONDS = 0.25  # for a vector


@traced_kernel
def _depthwise(
    begin: Value, end: Value, x: Region, x_shape: Table[int], operands: Table[Region],
    shape: Table[int], tap_rows: Value, down: Reach, left: Value, weights: In, bias: In, zeros: In,
    *, dtype: DType, tile: int, taps: int, step: int, ragged: bool, finish: Finish,
) -> None:  # fmt: skip
    """An item is a row of the output, the last operand. `taps` and `step` are those along it."""
    height, width, channels, down = shape[1], shape[2], shape[3], loaded(down)
    x_height, x_width = x_shape[1], x_shape[2]
    x_image, x_row, x_pixel = (x.strides[axis] for axis in range(3))
    lanes, words = lanes_of(dtype), lanes_of(INT64)
    pixels = (tile - 1) * step + taps
    pitch, fresh = round_up(pixels, words), tile * step * step * lanes * dtype.size // taps
    table, cursor = local(_MAX_TAPS * pitch, INT64), new(Cursor)
    for item in loop(begin, end):
        image, y, cursors = item // height, item % height, []
        for k, access in enumerate(finish.accesses):
            by_image, by_row, by_pixel = (operands[k].strides[axis] for axis in range(3))
            base = operands[k].address + image * by_image + y * by_row
            cursors.append(Operand(aim(cursor, base, by_pixel, 0), access))
        origin, top = x.address + image * x_image, down.origin + y * down.step
        # The loads jump about too much for the hardware to foresee the next item's new rows.
        ahead = Var(origin + (top + tap_rows * down.dilation) * x_row)
        for first in loop(0, width, tile):
            for i in loop(0, tap_rows):
                row = top + i * down.dilation
                for j in range(0, pixels, words):
                    column = iota(words) + (left + first * step + j)
                    is_inside = (column >= 0) & (column < x_width) & (row >= 0) & (row < x_height)
                    found = column * x_pixel + (origin + row * x_row)
                    (table + (i * pitch + j)).store(where(is_inside, found, zeros.address))
            numbers = [lesser(first + n, width - 1) for n in range(tile)]
            whole = ((c, None) for c in loop(0, channels, lanes))
            for c, mask in vectors(channels, lanes) if ragged else whole:
                sums = [Var((bias + c).load(lanes, mask)) for _ in numbers]
                for i in loop(0, tap_rows):
                    for offset in range(0, fresh, CACHE_LINE):
                        at(ahead.value + offset, dtype).prefetch(2)
                    ahead.value += fresh
                    line = weights + (i * taps * channels + c)
                    factors = [(line + t * channels).load(lanes, mask) for t in range(taps)]
                    for j in range(pixels):
                        pixel = (at(table[i * pitch + j], dtype) + c).load(lanes, mask)
                        for n, total in enumerate(sums):
                            if 0 <= j - n * step < taps:
                                total.value = muladd(pixel, factors[j - n * step], total.value)
                # The tile's last places may lie past the row, and its last true one goes over them.
                parts = [(n, c, s.value, mask) for n, s in zip(numbers, sums, strict=True)]
                finish.store(cursors, parts[::-1])


def suits(out: View, x: View, weight: View, reaches: Sequence[Reach], epilogue: Epilogue) -> bool:
    """The tensors are (N, H, W, C), the filter is (H, W, C), and `reaches` are for H and W."""
    across, channels = reaches[1], out.shape[-1]
    return (
        x.strides[-1] == 1 and lanes_of(x.dtype) <= channels <= _MAX_CHANNELS
        and max(weight.shape[:2]) <= _MAX_TAPS and all(r.spacing == 1 for r in reaches)
        and across.step <= _MAX_STEP and abs(across.dilation) == 1
        and epilogue.is_short and epilogue.runs_along(out, -1)
    )  # fmt: skip


def add_depthwise(
    plan: Plan, out: View, x: View, weight: View, bias: View | None,
    reaches: Sequence[Reach], epilogue: Epilogue,
) -> None:  # fmt: skip
    """For what `suits` accepts. The bias has an element for each channel."""
    (count, height, width, channels), (down, across) = out.shape, reaches
    compute, (tap_rows, taps, _), left = x.dtype.compute, weight.shape, across.origin
    if across.dilation < 0:
        weight, left = weight.flip(1), left - (taps - 1)
    cost = width * channels / lanes_of(compute) * (tap_rows * taps + 2) * _TAP_NANOSECONDS
    with plan.scope():
        with plan.once() if plan.is_constant(weight) else nullcontext():
            weight = dense(plan, weight, compute)
        zeros = plan.constant([0] * channels, compute)
        plan.launch(
            _depthwise, count * height, cost, x=region_of(x), down=down, left=left,
            shape=out.shape, x_shape=x.shape, tap_rows=tap_rows,
            operands=[*map(region_of, epilogue.sources), region_of(out, is_written=True)],
            weights=weight, bias=dense(plan, bias, compute) if bias else zeros, zeros=zeros,
            dtype=x.dtype, tile=int(even_share(width, _MAX_TILE)), taps=int(taps), step=across.step,
            ragged=bool(channels % lanes_of(compute)), finish=epilogue.in_registers(out.dtype),
            name="depthwise convolution", flops=2 * out.size * tap_rows * taps,
        )  # fmt: skip
