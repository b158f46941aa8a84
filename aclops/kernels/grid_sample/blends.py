"""The loops that use the taps of a block of points.

Each takes the image, the block's values (results, or their gradients), the taps, the numbers of
points and of channels, the strides of the first two, a pixel of zeros for the taps outside the
image, and where the grid's gradient goes.
"""

from __future__ import annotations

from collections.abc import Iterable
from operator import add

from aclops.codegen.dsl import (
    HALVES, INT32, INT64, DType, Ptr, Value, Var, at, constant, first_lanes, fold, gather, greater,
    index, lanes_of, lesser, local, loop, muladd, routine, target, vectors, where,
)  # fmt: skip
from aclops.codegen.halves import widen
from aclops.kernels.grid_sample.taps import BLOCK, Taps


def _weighted(values: Iterable[Value], weights: Iterable[Value]) -> Value:
    (value, weight), *rest = zip(values, weights, strict=True)
    total = value * weight
    for value, weight in rest:
        total = muladd(value, weight, total)
    return total


def _channels(count: Value, lanes: int, short: bool) -> Iterable[tuple[Value, Value | None]]:
    if lanes == 1:
        return ((c, None) for c in loop(0, count))
    return [(index(0), first_lanes(count, lanes))] if short else vectors(count, lanes)


def _gathered(plane: Ptr, pixels: Ptr, lanes: int) -> Value:
    """Only AVX-512 gathers faster than single loads on every maker's cores."""
    dtype = plane.dtype
    if target().has_masks and dtype not in HALVES:
        return gather(plane.address + pixels.load(lanes).to(INT64) * dtype.size, dtype)
    stored = at(plane, dtype.raw if dtype in HALVES else dtype)
    found = constant(0, stored.dtype, lanes)
    for k in range(lanes):
        found = found.like(f"insertelement {found}, {stored[pixels[k]]}, i32 {k}")
    return widen(found, dtype) if dtype in HALVES else found


def _pixels(block: Taps, i: Value, image: Ptr, pitch: Value, blank: Value) -> list[Ptr]:
    numbers = [block.pixels(t)[i].to(INT64) for t in range(block.count_)]
    return [at(where(n < 0, blank, (image + n * pitch).address), image.dtype) for n in numbers]


@routine
def blend_planes(
    image: Value, values: Value, buffer: Value, count: Value, channels: Value, strides: Value,
    _: Value, __: Value, *, dtype: DType, taps: int,
) -> None:  # fmt: skip
    """Channels-first: a vector of points at a time."""
    lanes, block, words = lanes_of(dtype), Taps(buffer, taps, dtype.compute), at(strides, INT64)
    image_plane, values_plane, safe = words[0], words[1], local(taps * BLOCK, INT32)
    for i in loop(0, count, lanes):
        for t in range(taps):
            (safe + (t * BLOCK + i)).store(greater((block.pixels(t) + i).load(lanes), 0))
    for c in loop(0, channels):
        plane = at(image, dtype) + c * image_plane
        for i in loop(0, count, lanes):
            samples = [
                where(
                    (block.pixels(t) + i).load(lanes) < 0, 0,
                    _gathered(plane, safe + (t * BLOCK + i), lanes),
                )
                for t in range(taps)
            ]  # fmt: skip
            total = _weighted(samples, [(block.weights(t) + i).load(lanes) for t in range(taps)])
            mask = first_lanes(lesser(count - i, lanes), lanes)
            (at(values, dtype) + (c * values_plane + i)).store(total, mask)


@routine
def blend_pixels(
    image: Value, values: Value, buffer: Value, count: Value, channels: Value, strides: Value,
    blank: Value, __: Value, *, dtype: DType, taps: int, lanes: int, short: bool,
) -> None:  # fmt: skip
    """Channels-last: a vector of channels at a time. `short` promises that one holds them all."""
    block, pitch = Taps(buffer, taps, dtype.compute), at(strides, INT64)[1]
    image_pitch = at(strides, INT64)[0]
    for i in loop(0, count):
        pixels = _pixels(block, i, at(image, dtype), image_pitch, blank)
        weights = [block.weights(t)[i] for t in range(taps)]
        # The last vector of a long pixel overlaps the one before.
        for start in [index(0)] if short else loop(0, channels, lanes):
            c = start if short else lesser(start, channels - lanes)
            mask = first_lanes(channels, lanes) if short else None
            samples = [(pixel + c).load(lanes, mask) for pixel in pixels]
            (at(values, dtype) + (i * pitch + c)).store(_weighted(samples, weights), mask)


@routine
def spread_pixels(
    image: Value, values: Value, buffer: Value, count: Value, channels: Value, strides: Value,
    blank: Value, __: Value, *, dtype: DType, taps: int, lanes: int, short: bool,
) -> None:  # fmt: skip
    """Adds gradients to an image of the compute type, whose pixels are padded to whole vectors."""
    block, pitch = Taps(buffer, taps, dtype.compute), at(strides, INT64)[1]
    image_pitch = at(strides, INT64)[0]
    for i in loop(0, count):
        pixels = _pixels(block, i, at(image, dtype.compute), image_pitch, blank)
        weights = [block.weights(t)[i] for t in range(taps)]
        for c, mask in _channels(channels, lanes, short):
            gradient = (at(values, dtype) + (i * pitch + c)).load(lanes, mask)
            for pixel, weight in zip(pixels, weights, strict=True):
                (pixel + c).store(muladd(gradient, weight, (pixel + c).load(lanes)))


@routine
def grid_slopes(
    image: Value, values: Value, buffer: Value, count: Value, channels: Value, strides: Value,
    blank: Value, out: Value, *, dtype: DType, taps: int, lanes: int, short: bool, rank: int,
) -> None:  # fmt: skip
    block, pitch = Taps(buffer, taps, dtype.compute), at(strides, INT64)[1]
    image_pitch = at(strides, INT64)[0]
    for i in loop(0, count):
        pixels = _pixels(block, i, at(image, dtype), image_pitch, blank)
        products = [Var(constant(0, dtype, lanes)) for _ in range(taps)]
        for c, mask in _channels(channels, lanes, short):
            gradient = (at(values, dtype) + (i * pitch + c)).load(lanes, mask)
            for pixel, product in zip(pixels, products, strict=True):
                product.value = muladd((pixel + c).load(lanes, mask), gradient, product.value)
        for a in range(rank):
            slopes = [block.weights(t, a)[i] for t in range(taps)]
            total = _weighted((product.value for product in products), slopes)
            at(out, dtype)[i * rank + a] = fold(total, add)
