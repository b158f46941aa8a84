"""Depthwise convolution of channels-last images, which reads the input where it lies.

A tile is a few neighbours in a row of the output, and they share the pixels that they load. A table
has the address of each pixel, or that of a row of zeros for the padding. The zeros that a
transposed convolution puts between the pixels are skipped. int8 is summed in float32, exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from aclops.codegen.dsl import (
    FLOAT32, INT32, INT64, DType, In, Out, Plan, Ptr, Shape, Table, Value, Var, View, at, constant,
    greater, iota, lanes_of, lesser, local, loop, muladd, new, round_up, traced_kernel, vectors,
    where,
)  # fmt: skip
from aclops.codegen.structs import loaded
from aclops.kernels.conv.layout import are_repeated, operand
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.boxes import Region, region_of
from aclops.kernels.gemm.epilogue import Epilogue, Finish
from aclops.kernels.gemm.pack import aim
from aclops.kernels.gemm.patches import Reach
from aclops.kernels.iter.cursors import CACHE_LINE
from aclops.kernels.iter.tiling import Cursor

MAX_TAPS, MAX_TILE, _MAX_STEP, _MAX_CHANNELS = 7, 8, 2, 8192
_PITCH = 24  # room for the pixels in a row of a tile's window, in whole vectors
TAP_NANOSECONDS = 0.25  # for a vector
# Sums of int8 start from this float. Its bits then differ from these by their value, up to 2^22.
_BASE, _BASE_BITS = 1.5 * 2**23, 0x4B400000


class Across(NamedTuple):
    """What is compiled in about the filter on one axis."""

    taps: int
    step: int
    spacing: int = 1  # as in `Reach`. A tile starts at a multiple of it.
    phase: int = 0  # the first place of a tile's window that is not an inserted zero

    def places(self, tile: int) -> range:
        return range(self.phase, (tile - 1) * self.step + self.taps, self.spacing)


class Ahead:
    """Prefetches a row in order. The accesses jump about too much for the hardware."""

    def __init__(self, address: Value) -> None:
        self._address = Var(address)

    def advance(self, size: int) -> None:
        for offset in range(0, size, CACHE_LINE):
            at(self._address.value + offset, INT64).prefetch(2)
        self._address.value += size


class Pixels:
    """The inputs of a row of outputs. Rows of inserted zeros are left out."""

    def __init__(
        self, x: Region, shape: Table[int], down: Reach, tap_rows: Value | int,
        item: tuple[Value, Value], zeros: Ptr,
    ) -> None:  # fmt: skip
        self._height, self._width, self._zeros = shape[1], shape[2], zeros
        self._row_stride, self._stride = x.strides[1], x.strides[2]
        self._image, top = x.address + item[0] * x.strides[0], down.origin + item[1] * down.step
        self._rows, self.tap_rows = local(MAX_TAPS, INT64), local(MAX_TAPS, INT64)
        count, shift = Var(0), down.spacing - 1  # it is 1 or 2
        for i in loop(0, tap_rows):
            row = top + i * down.dilation
            self._rows[count.value], self.tap_rows[count.value] = row >> shift, i
            count.value += (row & shift == 0).to(INT64)
        self.count, self._table = count.value, local(MAX_TAPS * _PITCH, INT64)
        below = top + greater(tap_rows * down.dilation, 2) >> shift
        self._ahead = Ahead(self._image + below * self._row_stride)  # the next item's new rows

    def aim(self, left: Value, across: Across, tile: int) -> None:
        """Finds the pixels of a tile whose window starts at `left`."""
        first, words = left + across.phase >> across.spacing - 1, lanes_of(INT64)
        for i in loop(0, self.count):
            row = self._rows[i]
            for j in range(0, len(across.places(tile)), words):
                column = iota(words) + (first + j)
                inside = (column >= 0) & (column < self._width) & (row >= 0) & (row < self._height)
                found = column * self._stride + (self._image + row * self._row_stride)
                (self._table + (i * _PITCH + j)).store(where(inside, found, self._zeros.address))

    def products(
        self, i: Value, across: Across, tile: int, load: Callable[[Value], Value], size: int
    ) -> Iterator[tuple[Value, int, int]]:
        """Each pixel of a row, with each output and tap that take it. A load has `size` bytes."""
        self._ahead.advance(tile * across.step**2 * size // (across.taps * across.spacing))
        for j, place in enumerate(across.places(tile)):
            pixel = load(self._table[i * _PITCH + j])
            for n in range(tile):
                if 0 <= place - n * across.step < across.taps:
                    yield pixel, n, place - n * across.step


def channel_vectors(
    count: Value | int, lanes: int, ragged: bool
) -> Iterator[tuple[Value, Value | None]]:
    return vectors(count, lanes) if ragged else ((c, None) for c in loop(0, count, lanes))


def _compute(dtype: DType) -> DType:
    return dtype.compute if dtype.is_float else FLOAT32


def load_channels(dtype: DType, first: Value, mask: Value | None, pixel: Value) -> Value:
    return (at(pixel, dtype) + first).load(lanes_of(_compute(dtype)), mask).to(_compute(dtype))


@traced_kernel
def _pack_integers(
    begin: Value, end: Value, weight: In, bias: In | None, weights: Out, starts: Out,
    channels: Value, taps: Value, zero_point: Value,
) -> None:  # fmt: skip
    """An item is a channel. Its start takes away the base, and what the zero point adds."""
    for c in loop(begin, end):
        start = Var(constant(-_BASE_BITS, INT32) + (0 if bias is None else bias[c]))
        for tap in loop(0, taps):
            weights[tap * channels + c] = factor = weight[c * taps + tap].to(INT32)
            start.value -= factor * zero_point.to(INT32)
        starts[c] = start.value


@traced_kernel
def _depthwise(
    begin: Value, end: Value, x: Region, x_shape: Table[int], operands: Table[Region],
    shape: Table[int], tap_rows: Value, down: Reach, left: Value, weights: In, bias: In, zeros: In,
    *, dtype: DType, tile: int, across: Across, ragged: bool, finish: Finish,
    repeated: Sequence[bool],
) -> None:  # fmt: skip
    """An item is a row of the output, the last operand."""
    height, width, channels, down = shape[1], shape[2], shape[3], loaded(down)
    lanes, taps, cursor = lanes_of(_compute(dtype)), across.taps, new(Cursor)
    for item in loop(begin, end):
        image, y, cursors = item // height, item % height, []
        for k, access in enumerate(finish.accesses):
            by_image, by_row, by_pixel = (operands[k].strides[axis] for axis in range(3))
            row = operands[k].address + image * by_image + y * by_row
            cursors.append(operand(aim(cursor, row, by_pixel, 0), access, repeated[k]))
        pixels, ahead = Pixels(x, x_shape, down, tap_rows, (image, y), zeros), Ahead(row + by_row)
        for first in loop(0, width, tile):
            pixels.aim(left + first * across.step, across, tile)
            numbers = [lesser(first + n, width - 1) for n in range(tile)]
            for c, mask in channel_vectors(channels, lanes, ragged):
                start = (bias + c).load(lanes, mask)
                base = start if dtype.is_float else constant(_BASE, FLOAT32, lanes)
                sums = [Var(base) for _ in numbers]
                ahead.advance(tile * lanes * finish.accesses[-1].dtype.size)
                load = partial(load_channels, dtype, c, mask)
                for i in loop(0, pixels.count):
                    line = weights + (pixels.tap_rows[i] * taps * channels + c)
                    factors = [(line + t * channels).load(lanes, mask) for t in range(taps)]
                    for pixel, n, t in pixels.products(i, across, tile, load, lanes * dtype.size):
                        sums[n].value = muladd(pixel, factors[t], sums[n].value)
                # The tile's last places may lie past the row, and its last true one goes over them.
                found = (s.value if dtype.is_float else s.value.bits(INT32) + start for s in sums)
                parts = [(n, c, x, mask) for n, x in zip(numbers, found, strict=True)]
                finish.store(cursors, parts[::-1])


def fits(x: View, taps: Shape, reaches: Sequence[Reach]) -> bool:
    """Whether `Pixels` can read an image (N, H, W, C). `taps` and `reaches` are for H and W."""
    return (
        x.strides[-1] == 1 and lanes_of(_compute(x.dtype)) <= x.shape[-1] <= _MAX_CHANNELS
        and max(taps) <= MAX_TAPS and all(r.spacing <= 2 for r in reaches)
        and reaches[1].step <= _MAX_STEP and abs(reaches[1].dilation) == 1
    )  # fmt: skip


def suits(out: View, x: View, weight: View, reaches: Sequence[Reach], epilogue: Epilogue) -> bool:
    """The tensors are (N, H, W, C), the filter is (H, W, C), and `reaches` are for H and W."""
    is_finished = epilogue.is_short and epilogue.runs_along(out, -1)
    return fits(x, weight.shape[:2], reaches) and is_finished


def _packed(
    plan: Plan, weight: View, bias: View | None, compute: DType, zero_point: int, is_constant: bool
) -> tuple[View, View | None]:
    """The filter as (H, W, C), and what the sums start from."""
    if weight.dtype.is_float:
        with plan.once() if plan.is_constant(weight) else nullcontext():
            weight = dense(plan, weight, compute)
        return weight, bias and dense(plan, bias, compute)
    channels = weight.shape[2]
    with plan.once() if is_constant else nullcontext():
        weights, starts = plan.scratch(weight.shape, compute), plan.scratch((channels,), INT32)
        plan.launch(
            _pack_integers, channels, weight.size / channels, weight=dense(plan, weight.move(2, 0)),
            bias=bias and dense(plan, bias), weights=weights, starts=starts, channels=channels,
            taps=weight.size // channels, zero_point=zero_point, name=f"pack {weight.name}",
        )  # fmt: skip
    return weights, starts


def add_depthwise(
    plan: Plan, out: View, x: View, weight: View, bias: View | None,
    reaches: Sequence[Reach], epilogue: Epilogue, zero_point: int = 0, is_constant: bool = False,
) -> None:  # fmt: skip
    """For what `suits` accepts. The bias has an element for each channel.

    An int8 input counts from `zero_point`, and its filter is from -255 to 255. `is_constant` says
    whether that and the bias are.
    """
    (count, height, width, channels), (down, across) = out.shape, reaches
    compute, (tap_rows, taps, _), left = _compute(x.dtype), weight.shape, across.origin
    if across.dilation < 0:
        weight, left = weight.flip(1), left - (taps - 1)
    products, spacing = tap_rows * taps / (down.spacing * across.spacing), int(across.spacing)
    cost = width * channels / lanes_of(compute) * (products + 2) * TAP_NANOSECONDS
    tile = round_up(int(even_share(width, MAX_TILE)), spacing)
    along = Across(int(taps), across.step, spacing, int(-left % spacing))
    with plan.scope():
        weight, bias = _packed(plan, weight, bias, compute, zero_point, is_constant)
        zeros = plan.constant([zero_point] * channels, compute if x.dtype.is_float else x.dtype)
        plan.launch(
            _depthwise, count * height, cost, x=region_of(x), down=down, left=left,
            shape=out.shape, x_shape=x.shape, tap_rows=tap_rows,
            operands=[*map(region_of, epilogue.sources), region_of(out, is_written=True)],
            weights=weight, bias=bias or zeros, zeros=zeros,
            dtype=x.dtype, tile=tile, across=along, repeated=are_repeated(epilogue),
            ragged=bool(channels % lanes_of(compute)), finish=epilogue.in_registers(out.dtype),
            name="depthwise convolution", flops=2 * out.size * products,
        )  # fmt: skip
