"""Depthwise convolution of channels-first images, and the gradient of its filter.

An item is a band of one plane's rows. It copies its inputs into a *patch* that has the padding, and
vectors run along the rows of that. The zeros that a transposed convolution inserts are skipped.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import product
from operator import add
from typing import NamedTuple

from aclops.codegen.dsl import (
    THREAD_BYTES, DType, In, Out, Plan, Ptr, Struct, Table, ThreadBuffer, Value, Var, View, at,
    ceil_div, constant, either, first_lanes, fold, greater, index, interleave, lanes_of,
    lesser, loop, muladd, new, round_up, shuffle, traced_kernel, vectors, where, zero_bytes,
)  # fmt: skip
from aclops.codegen.structs import loaded
from aclops.codegen.vector import cheap_order, in_order
from aclops.core.sizes import apply
from aclops.kernels.conv.depthwise import MAX_TAPS, TAP_NANOSECONDS, Across, Ahead
from aclops.kernels.conv.layout import Output, Window
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.gemm.boxes import Region, region_of
from aclops.kernels.gemm.epilogue import Finish
from aclops.kernels.gemm.pack import aim
from aclops.kernels.iter.cursors import Operand
from aclops.kernels.iter.strips import pieces
from aclops.kernels.iter.tiling import Cursor
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total

_PATCH_BYTES = 16 << 10  # unless its rows are very long
_MIN_HEIGHT = 4  # fewer rows would leave a tile mostly empty
_SUMS = 8  # vectors of them in a tile


class _Bands(Struct):
    """The tensors are (N, C, H, W)."""

    x: Region
    x_height: Value
    x_width: Value
    channels: Value
    height: Value  # of the output
    width: Value
    band: Value  # its rows in an item
    bands: Value
    top: Value  # the input's row and column at the first patch's corner
    left: Value
    rows: Value  # of a patch
    pitch: Value


def _plane(tensor: Region, image: Value, channel: Value) -> Value:
    return tensor.address + image * tensor.strides[0] + channel * tensor.strides[1]


class _Item(NamedTuple):
    number: Value
    image: Value
    channel: Value
    first: Value  # the rows of the output
    last: Value
    ahead: Ahead  # on the inputs that follow

    def plane(self, tensor: Region) -> Value:
        return _plane(tensor, self.image, self.channel)


def _items(
    begin: Value, end: Value, bands: _Bands, down: Across, dtype: DType, patch: Ptr
) -> Iterator[_Item]:
    """Fills the patch for each."""
    lanes, by_row, start = lanes_of(dtype), bands.x.strides[2], greater(bands.left, 0)
    length = greater(lesser(bands.x_width, bands.left + bands.pitch - lanes) - start, 0)
    zero_bytes(patch, bands.rows * bands.pitch * patch.dtype.size)
    for number in loop(begin, end):
        plane, first = number // bands.bands, number % bands.bands * bands.band
        image, channel = plane // bands.channels, plane % bands.channels
        source, top = _plane(bands.x, image, channel), bands.top + first * down.step // down.spacing
        for k in loop(0, bands.rows):
            row, line = top + k, patch + (k * bands.pitch + start - bands.left)
            for is_inside in either((row >= 0) & (row < bands.x_height)):
                run = at(source + row * by_row, dtype) + start
                for piece in pieces(index(0), length, lanes):
                    value = piece.load(run) if is_inside else constant(0, dtype, lanes)
                    (line + piece.position).store(value)
        ahead = Ahead(source + lesser(top + bands.rows, bands.x_height) * by_row)
        yield _Item(number, image, channel, first, lesser(first + bands.band, bands.height), ahead)


def _tap(line: Ptr, across: Across, place: int) -> Value:
    """A vector of the inputs at one place of their windows, in `cheap_order` for the step."""
    lanes, number = lanes_of(line.dtype), place // across.spacing
    start, order = number - number % across.step, cheap_order(lanes, line.dtype, across.step)
    loads = [(line + (start + k * lanes)).load(lanes) for k in range(across.step)]
    return shuffle(loads[0], loads[-1], (n * across.step + number - start for n in order))


def _uses(axis: Across, tile: int, tap: int) -> Iterator[tuple[int, int]]:
    """The outputs of a tile for which a tap is no inserted zero, each with its place from the
    tile's first input."""
    for n in range(tile):
        if (place := n * axis.step + tap - axis.phase) % axis.spacing == 0:
            yield n, place


@traced_kernel
def _convolve_planes(
    begin: Value, end: Value, bands: _Bands, operands: Table[Region], weights: In, bias: In | None,
    buffer: ThreadBuffer, *, dtype: DType, down: Across, across: Across, tile: int, finish: Finish,
) -> None:  # fmt: skip
    """The output is the last operand. A tile has a vector for each row and phase of the width."""
    bands, patch, cursor = loaded(bands), at(buffer, dtype.compute), new(Cursor)
    lanes = lanes_of(dtype)
    fresh = tile * down.step * across.step * lanes * dtype.size // down.spacing
    span, order = lanes * across.spacing, cheap_order(lanes, patch.dtype, across.step)
    for item in _items(begin, end, bands, down, dtype, patch):
        cursors = [
            Operand(aim(cursor, item.plane(operands[k]), operands[k].strides[2], 0), access)
            for k, access in enumerate(finish.accesses)
        ]
        factors = weights + item.channel * down.taps * across.taps
        start = (bias[item.channel] if bias else constant(0, dtype)).spread(lanes)
        for y in loop(item.first, item.last, tile):
            lines = patch + (y - item.first) * down.step // down.spacing * bands.pitch
            numbers = [lesser(y + n, item.last - 1) for n in range(tile)]
            written = Ahead(cursors[-1].pointer(y + tile).address)
            for j in loop(0, bands.width, span):
                item.ahead.advance(fresh)
                written.advance(tile * span * finish.accesses[-1].dtype.size)
                corner = lines + j * across.step // across.spacing
                sums = [[start] * across.spacing for _ in range(tile)]
                for t, i in product(range(across.taps), range(down.taps)):
                    factor = factors[i * across.taps + t]
                    for (p, place), (n, row) in product(
                        _uses(across, across.spacing, t), _uses(down, tile, i)
                    ):
                        value = _tap(corner + row // down.spacing * bands.pitch, across, place)
                        sums[n][p] = muladd(value, factor, sums[n][p])
                joined = [interleave(s[0], s[1]) if s[1:] else in_order(s[0], order) for s in sums]
                for is_whole in either(j + span <= bands.width):
                    mask = None if is_whole else first_lanes(bands.width - j, span)
                    # The tile's last rows may lie past the band, and its last true one covers them.
                    parts = [(row, j, s, mask) for row, s in zip(numbers, joined, strict=True)]
                    finish.store(cursors, parts[::-1])


@traced_kernel
def _sum_planes(
    begin: Value, end: Value, bands: _Bands, grad: Region, sums: Out, buffer: ThreadBuffer,
    *, dtype: DType, down: Across, across: Across,
) -> None:  # fmt: skip
    """Each item gets a sum for each tap. As many rows of taps go together as fill a tile."""
    bands, patch, lanes = loaded(bands), at(buffer, dtype.compute), lanes_of(dtype)
    order, group = cheap_order(lanes, patch.dtype, across.step), ceil_div(_SUMS, across.taps)
    for item in _items(begin, end, bands, down, dtype, patch):
        plane, by_row = item.plane(grad), grad.strides[2]
        for first in range(0, down.taps, group):
            taps = list(product(range(first, min(first + group, down.taps)), range(across.taps)))
            parts = [Var(constant(0, dtype, lanes)) for _ in taps]
            for y in loop(item.first, item.last):
                row = at(plane + y * by_row, dtype)
                lines = patch + (y - item.first) * down.step * bands.pitch
                for j, mask in vectors(bands.width, lanes):
                    if not first:
                        item.ahead.advance(down.step * across.step * lanes * dtype.size)
                    g = (row + j).load(lanes, mask)
                    for (i, t), part in zip(taps, parts, strict=True):
                        value = _tap(lines + (i * bands.pitch + j * across.step), across, t)
                        if mask is not None:  # zero times an infinite input would be NaN
                            value = where(shuffle(mask, mask, order), value, 0)
                        part.value = muladd(value, shuffle(g, g, order), part.value)
            for (i, t), part in zip(taps, parts, strict=True):
                sums[(item.number * down.taps + i) * across.taps + t] = fold(part.value, add)


def _planes(view: View) -> View:
    """(N, C, H, W), for a view by group."""
    return view.select(2, 0).select(2, 0).move(0, 1)


class _Cut(NamedTuple):
    bands: _Bands
    down: Across
    across: Across
    tile: int
    per_plane: int  # bands
    items: int
    nanoseconds: float  # of one
    flops: float


def _cut(out: View, x: View, weight: View, windows: Sequence[Window]) -> _Cut | None:
    """For views by group, if they are of this kind."""
    if x.ndim > 6 or max(*weight.shape[1:4], x.shape[3], out.shape[3]) > 1 or windows[0].pad:
        return None
    (*_, height, width), lanes, size = out.shape, lanes_of(x.dtype), x.dtype.compute.size
    if not x.dtype.is_float or x.strides[-1] != 1 or out.strides[-1] != 1:
        return None
    if height < _MIN_HEIGHT or 2 * width <= lanes or max(weight.shape[-2:]) > MAX_TAPS:
        return None
    axes, corner = [], []
    for taps, window in zip(map(int, weight.shape[-2:]), windows[1:], strict=True):
        if abs(window.dilation) > 1 or window.stride * window.spacing > 2:
            return None
        origin, spacing = -window.pad - (taps - 1) * (window.dilation < 0), int(window.spacing)
        axes.append(Across(taps, int(window.stride), spacing, int(-origin % spacing)))
        corner.append(ceil_div(origin, spacing))
    down, across = axes
    tile = _SUMS // max(across.spacing, 1 + (down.taps * across.taps > 9))
    # A vector more, which the copy and the last loads may touch.
    columns = round_up(width, lanes * across.spacing) * across.step + across.taps
    pitch = round_up(columns // across.spacing + 1, lanes) + lanes
    most = apply(max, _PATCH_BYTES * down.spacing // (pitch * size * down.step), tile)
    band = round_up(ceil_div(height, ceil_div(height, most)), tile)
    rows = ceil_div((band - 1) * down.step + down.taps - down.phase, down.spacing)
    if rows * pitch * size > THREAD_BYTES:
        return None
    count, products = (
        ceil_div(height, band),
        down.taps * across.taps / down.spacing / across.spacing,
    )
    bands = _Bands(
        x=region_of(_planes(x)), x_height=x.shape[-2], x_width=x.shape[-1], channels=x.shape[0],
        height=height, width=width, band=band, bands=count, top=corner[0], left=corner[1],
        rows=rows, pitch=pitch,
    )  # fmt: skip
    cost = 20 + band * ceil_div(width, lanes) * (products + 4) * TAP_NANOSECONDS
    items = x.shape[0] * x.shape[1] * count
    return _Cut(bands, down, across, tile, count, items, cost, 2 * out.size * products)


def add_planes(plan: Plan, out: Output, x: View, weight: View, windows: Sequence[Window]) -> bool:
    """For views by group. Says whether they are of this kind, and else adds nothing."""
    cut, compute = _cut(out.view, x, weight, windows), x.dtype.compute
    if not (cut and out.epilogue.is_short and out.epilogue.runs_along(out.view, -1)):
        return False
    target, bias, epilogue = out.viewed(_planes)
    for axis in (-2, -1):
        weight = weight.flip(weight.ndim + axis) if windows[axis].dilation < 0 else weight
    with plan.scope():
        with plan.once() if plan.is_constant(weight) else nullcontext():
            weight = dense(plan, weight, compute)
        bias = bias and dense(plan, bias.strided(bias.shape[1:2], bias.strides[1:2]), compute)
        plan.launch(
            _convolve_planes, cut.items, cut.nanoseconds, bands=cut.bands,
            operands=[*map(region_of, epilogue.sources), region_of(target, is_written=True)],
            weights=weight, bias=bias, dtype=x.dtype, down=cut.down, across=cut.across,
            tile=cut.tile, finish=epilogue.in_registers(target.dtype),
            name="depthwise convolution", flops=cut.flops,
        )  # fmt: skip
    return True


def add_planes_gradient(
    plan: Plan, out: View, x: View, grad: View, windows: Sequence[Window]
) -> bool:
    """The same for the gradient of the filter."""
    if grad.dtype is not x.dtype or not (cut := _cut(grad, x, out, windows)):
        return False
    (channels, count), compute = x.shape[:2], x.dtype.compute
    with plan.scope():
        sums = plan.scratch((count, channels, cut.per_plane, *out.shape[-2:]), compute)
        plan.launch(
            _sum_planes, cut.items, cut.nanoseconds, bands=cut.bands,
            grad=region_of(_planes(grad)), sums=sums, dtype=x.dtype, down=cut.down,
            across=cut.across, name="depthwise filter gradient", flops=cut.flops,
        )  # fmt: skip
        filters = _planes(out).select(0, 0)
        reduce_axes(plan, total(compute), [filters], [sums], (0, 2), name="sum of the bands")
    return True
