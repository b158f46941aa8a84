"""The loops that use the taps of a block of points.

Each takes the image, the block's values (results, or their gradients), the taps, the numbers of
points and of channels, the strides in `sizes`, and where the grid's gradient goes.
"""

from __future__ import annotations

from collections.abc import Iterable
from operator import add

from aclops.codegen.control import Var, loop, vectors
from aclops.codegen.pointer import at, gather
from aclops.codegen.target import lanes_of
from aclops.codegen.traced import routine
from aclops.codegen.value import Value, constant, index
from aclops.codegen.vector import first_lanes, fold, lesser, mad
from aclops.core.dtypes import INT64, DType
from aclops.kernels.warp.taps import Taps


def _weighted(values: Iterable[Value], weights: Iterable[Value]) -> Value:
    (value, weight), *rest = zip(values, weights, strict=True)
    total = value * weight
    for value, weight in rest:
        total = mad(value, weight, total)
    return total


def _channels(count: Value, lanes: int, short: bool) -> Iterable[tuple[Value, Value | None]]:
    return [(index(0), first_lanes(count, lanes))] if short else vectors(count, lanes)


@routine
def blend_planes(
    image: Value, values: Value, buffer: Value, count: Value, channels: Value, sizes: Value,
    outside: Value, _: Value, *, dtype: DType, taps: int,
) -> None:  # fmt: skip
    """Channels-first: a vector of points at a time."""
    lanes, block, words = lanes_of(dtype), Taps(buffer, taps, dtype.compute), at(sizes, INT64)
    image_plane, values_plane = words[0], words[1]
    for i in loop(0, count, lanes):
        mask = first_lanes(lesser(count - i, lanes), lanes)
        offsets = [(block.offsets(t) + i).load(lanes) for t in range(taps)]
        weights = [(block.weights(t) + i).load(lanes) for t in range(taps)]
        for c in loop(0, channels):
            plane = image + c * image_plane * dtype.size
            samples = [gather(plane + offset, dtype, offset != outside) for offset in offsets]
            (at(values, dtype) + (c * values_plane + i)).store(_weighted(samples, weights), mask)


@routine
def blend_pixels(
    image: Value, values: Value, buffer: Value, count: Value, channels: Value, sizes: Value,
    _: Value, __: Value, *, dtype: DType, taps: int, lanes: int, short: bool,
) -> None:  # fmt: skip
    """Channels-last: a vector of channels at a time. `short` promises that one holds them all."""
    block, pitch = Taps(buffer, taps, dtype.compute), at(sizes, INT64)[1]
    for i in loop(0, count):
        pixels = [at(image + block.offsets(t)[i], dtype) for t in range(taps)]
        weights = [block.weights(t)[i] for t in range(taps)]
        for c, mask in _channels(channels, lanes, short):
            samples = [(pixel + c).load(lanes, mask) for pixel in pixels]
            (at(values, dtype) + (i * pitch + c)).store(_weighted(samples, weights), mask)


@routine
def spread_pixels(
    image: Value, values: Value, buffer: Value, count: Value, channels: Value, sizes: Value,
    _: Value, __: Value, *, dtype: DType, taps: int, lanes: int, short: bool,
) -> None:  # fmt: skip
    """Adds gradients to an image of the compute type, whose pixels are padded if `short`."""
    block, pitch = Taps(buffer, taps, dtype.compute), at(sizes, INT64)[1]
    for i in loop(0, count):
        pixels = [at(image + block.offsets(t)[i], dtype.compute) for t in range(taps)]
        weights = [block.weights(t)[i] for t in range(taps)]
        for c, mask in _channels(channels, lanes, short):
            gradient = (at(values, dtype) + (i * pitch + c)).load(lanes, mask)
            part = None if short else mask  # a masked store cannot be forwarded to the next load
            for pixel, weight in zip(pixels, weights, strict=True):
                (pixel + c).store(mad(gradient, weight, (pixel + c).load(lanes, part)), part)


@routine
def grid_slopes(
    image: Value, values: Value, buffer: Value, count: Value, channels: Value, sizes: Value,
    _: Value, out: Value, *, dtype: DType, taps: int, lanes: int, short: bool, rank: int,
) -> None:  # fmt: skip
    block, pitch = Taps(buffer, taps, dtype.compute), at(sizes, INT64)[1]
    for i in loop(0, count):
        pixels = [at(image + block.offsets(t)[i], dtype) for t in range(taps)]
        products = [Var(constant(0, dtype, lanes)) for _ in range(taps)]
        for c, mask in _channels(channels, lanes, short):
            gradient = (at(values, dtype) + (i * pitch + c)).load(lanes, mask)
            for pixel, product in zip(pixels, products, strict=True):
                product.value = mad((pixel + c).load(lanes, mask), gradient, product.value)
        for a in range(rank):
            slopes = [block.weights(t, a)[i] for t in range(taps)]
            total = _weighted((product.value for product in products), slopes)
            at(out, dtype)[i * rank + a] = fold(total, add)
