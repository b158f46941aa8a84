"""The gradient of a depthwise filter, from channels-last images where they lie.

Each piece of the rows has sums of its own, which the reduce engine adds.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from aclops.codegen.dsl import (
    DType, In, Out, Plan, Table, Value, Var, View, ceil_div, constant, lanes_of, lesser, loop,
    muladd, round_up, traced_kernel,
)  # fmt: skip
from aclops.codegen.structs import loaded
from aclops.core.sizes import apply
from aclops.kernels.conv.depthwise import (
    MAX_TILE, TAP_NANOSECONDS, Across, Ahead, Pixels, channel_vectors, fits, load_channels,
)  # fmt: skip
from aclops.kernels.conv.layout import Window
from aclops.kernels.gemm.boxes import Region, region_of
from aclops.kernels.gemm.patches import Reach
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total

# A piece has about this many pixels for each tap, so its sums are small beside the images.
_PIXELS = 32
# With fewer pieces, the channels are cut into blocks too.
_FEW_PIECES, _BLOCK = 16, 64


@traced_kernel
def _sum_pieces(
    begin: Value, end: Value, x: Region, x_shape: Table[int], grad: Region, shape: Table[int],
    cuts: Table[int], down: Reach, left: Value, sums: Out, zeros: In,
    *, dtype: DType, tile: int, across: Across, ragged: bool,
) -> None:  # fmt: skip
    """`cuts` has the filter's rows, a piece's rows, a block's channels and the count of blocks."""
    count, height, width, channels = (shape[axis] for axis in range(4))
    tap_rows, rows, block, blocks = (cuts[k] for k in range(4))
    lanes, taps, down, whole = lanes_of(dtype), across.taps, loaded(down), width - width % tile
    by_image, by_row, by_pixel = (grad.strides[axis] for axis in range(3))
    for item in loop(begin, end):
        piece, start = item // blocks, item % blocks * block
        own = sums + (piece * tap_rows * taps * channels + start)
        length = lesser(block, channels - start)
        for tap in loop(0, tap_rows * taps):
            for c, mask in channel_vectors(length, lanes, ragged):
                (own + (tap * channels + c)).store(constant(0, dtype, lanes), mask)
        for row in loop(piece * rows, lesser((piece + 1) * rows, count * height)):
            image, y = row // height, row % height
            pixels = Pixels(x, x_shape, down, tap_rows, (image, y), zeros)
            origin = grad.address + image * by_image + y * by_row
            ahead = Ahead(origin + by_row)
            for low, high, size in [(0, whole, tile), (whole, width, 1)][: 1 + (tile > 1)]:
                for first in loop(low, high, size):
                    pixels.aim(left + first * across.step, across, size)
                    for c, mask in channel_vectors(length, lanes, ragged):
                        ahead.advance(size * lanes * dtype.size)
                        load = partial(load_channels, dtype, start + c, mask)
                        grads = [load(origin + (first + n) * by_pixel) for n in range(size)]
                        for i in loop(0, tap_rows):
                            parts = [Var(constant(0, dtype, lanes)) for _ in range(taps)]
                            found = pixels.products(i, across, size, load, lanes * dtype.size)
                            for pixel, n, t in found:
                                parts[t].value = muladd(pixel, grads[n], parts[t].value)
                            for t, part in enumerate(parts):
                                cell = own + ((i * taps + t) * channels + c)
                                cell.store(cell.load(lanes, mask) + part.value, mask)


def _tile(width: int) -> int:
    """The pixels whose gradients stay in registers. Those that are left over go one by one."""
    return min(range(min(MAX_TILE, width), 0, -1), key=lambda n: width // n + width % n)


def add_depthwise_gradient(
    plan: Plan, out: View, x: View, grad: View, windows: Sequence[Window]
) -> bool:
    """For views by group. Says whether they are of that kind, and else adds nothing."""
    if max(*out.shape[1:4], x.shape[3], grad.shape[3]) > 1 or windows[0].pad:
        return False
    x, grad = (view.select(2, 0).select(2, 0).move(0, 3) for view in (x, grad))
    out, reaches = out.select(1, 0).select(1, 0).select(1, 0), [w.reach(0, 0) for w in windows[1:]]
    if not fits(x, out.shape[1:], reaches) or grad.strides[-1] != 1 or grad.dtype is not x.dtype:
        return False
    (count, height, width, channels), (_, tap_rows, taps) = grad.shape, out.shape
    compute, lanes = x.dtype.compute, lanes_of(x.dtype)
    rows = min(ceil_div(_PIXELS * tap_rows * taps, width), count * height)
    pieces = ceil_div(count * height, rows)
    block = _BLOCK if pieces < _FEW_PIECES else round_up(channels, lanes)
    blocks = ceil_div(channels, block)
    tile = int(apply(_tile, width))
    with plan.scope():
        sums = plan.scratch((pieces, tap_rows, taps, channels), compute)
        plan.launch(
            _sum_pieces, pieces * blocks,
            rows * width * block / lanes * tap_rows * taps * TAP_NANOSECONDS,
            x=region_of(x), x_shape=x.shape, grad=region_of(grad), shape=grad.shape,
            cuts=(tap_rows, rows, block, blocks), down=reaches[0], left=reaches[1].origin,
            sums=sums, zeros=plan.constant([0] * channels, compute), dtype=x.dtype, tile=tile,
            across=Across(int(taps), reaches[1].step), ragged=bool(channels % lanes),
            name="depthwise filter gradient", flops=2 * grad.size * tap_rows * taps,
        )  # fmt: skip
        reduce_axes(plan, total(compute), [out.move(0, 2)], [sums], (0,), name="sum of the pieces")
    return True
