"""Depthwise convolution of channels-last images, which reads the input where it lies.

A tile is a few neighbours in a row of the output, and they share the pixels that they load. A table
has the address of each pixel, or that of a row of zeros for the padding.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from aclops.codegen.dsl import (
    INT64, Address, DType, In, InAddress, Plan, Struct, Table, Value, Var, View, Written, at, iota,
    lanes_of, lesser, local, loop, muladd, new, round_up, traced_kernel, vectors, where,
)  # fmt: skip
from aclops.codegen.structs import held
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.boxes import byte_strides
from aclops.kernels.gemm.epilogue import Epilogue, Finish
from aclops.kernels.gemm.pack import aim
from aclops.kernels.gemm.patches import Reach
from aclops.kernels.iter.cursors import CACHE_LINE, Operand
from aclops.kernels.iter.tiling import Cursor

_MAX_TAPS, _MAX_STEP, _MAX_CHANNELS, _MAX_TILE = 7, 2, 8192, 8
_TAP_NANOSECONDS = 0.25  # for a vector


class _Images(Struct):
    address: Address
    height: int
    width: int
    image_stride: int
    row_stride: int
    pixel_stride: int


class _Window(Struct):
    tap_rows: int
    row_step: int
    dilation: int
    top: int
    left: int


@traced_kernel
def _depthwise(
    begin: Value, end: Value, x: _Images, operands: Table[_Images], window: _Window,
    channels: Value, weights: In, bias: In, zeros: InAddress, *,
    dtype: DType, tile: int, taps: int, step: int, ragged: bool, finish: Finish,
) -> None:  # fmt: skip
    """An item is a row of the output, the last operand. `taps` and `step` are those along it."""
    x, window, out = held(x), held(window), operands[len(finish.accesses) - 1]
    height, width, tap_rows = out.height, out.width, window.tap_rows
    lanes, words = lanes_of(dtype), lanes_of(INT64)
    pixels = (tile - 1) * step + taps
    pitch, fresh = round_up(pixels, words), tile * step * step * lanes * dtype.size // taps
    table, cursor = local(_MAX_TAPS * pitch, INT64), new(Cursor)
    for item in loop(begin, end):
        image, y, cursors = item // height, item % height, []
        for k, access in enumerate(finish.accesses):
            own = operands[k]
            base = own.address + image * own.image_stride + y * own.row_stride
            cursors.append(Operand(aim(cursor, base, own.pixel_stride, 0), access))
        origin, top = x.address + image * x.image_stride, window.top + y * window.row_step
        # The loads jump about too much for the hardware to foresee the next item's new rows.
        ahead = Var(origin + (top + tap_rows * window.dilation) * x.row_stride)
        for first in loop(0, width, tile):
            for i in loop(0, tap_rows):
                row = top + i * window.dilation
                for j in range(0, pixels, words):
                    column = iota(words) + (window.left + first * step + j)
                    is_inside = (column >= 0) & (column < x.width) & (row >= 0) & (row < x.height)
                    found = column * x.pixel_stride + (origin + row * x.row_stride)
                    (table + (i * pitch + j)).store(where(is_inside, found, zeros))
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

    def images(view: View, address: View | Written) -> _Images:
        (image, row, pixel, _), (_, height, width, _) = byte_strides(view), view.shape
        strides = {"image_stride": image, "row_stride": row, "pixel_stride": pixel}
        return _Images(address=address, height=height, width=width, **strides)

    window = _Window(
        tap_rows=tap_rows, row_step=down.step, dilation=down.dilation, top=down.origin, left=left
    )
    cost = width * channels / lanes_of(compute) * (tap_rows * taps + 2) * _TAP_NANOSECONDS
    with plan.scope():
        with plan.once() if plan.is_constant(weight) else nullcontext():
            weight = dense(plan, weight, compute)
        zeros = plan.constant([0] * channels, compute)
        plan.launch(
            _depthwise, count * height, cost, x=images(x, x), window=window, channels=channels,
            operands=[*(images(s, s) for s in epilogue.sources), images(out, Written(out))],
            weights=weight, bias=dense(plan, bias, compute) if bias else zeros, zeros=zeros,
            dtype=x.dtype, tile=int(even_share(width, _MAX_TILE)), taps=int(taps), step=across.step,
            ragged=bool(channels % lanes_of(compute)), finish=epilogue.in_registers(out.dtype),
            name="depthwise convolution", flops=2 * out.size * tap_rows * taps,
        )  # fmt: skip
