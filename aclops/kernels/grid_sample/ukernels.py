"""The ukernels of `grid_sample` and its gradients, which apply the taps of a block of points."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from operator import add
from typing import Any

from aclops.codegen.dsl import (
    HALVES, INT32, INT64, DType, Fn, Ptr, Struct, Value, Var, at, constant, first_lanes, fold,
    gather, greater, index, lanes_of, lesser, local, loop, muladd, routine, target, vectors, where,
)  # fmt: skip
from aclops.codegen.halves import widen
from aclops.codegen.structs import loaded
from aclops.kernels.grid_sample.taps import BLOCK, Taps


class PointBlock(Struct):
    """Pitches count elements: between planes if the layout is channels-first, or else pixels."""

    points: Any
    channels: Any
    image: Any
    image_pitch: Any
    values: Any  # the results, or their gradients
    values_pitch: Any
    taps: Any
    blank: Any  # a pixel of zeros, for the taps outside the image
    grad_grid: Any


class Blend(Fn):
    def __call__(self, block: PointBlock) -> Any: ...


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
    """Only Intel's AVX-512 gathers faster than single loads."""
    dtype = plane.dtype
    if target().has_masks and not target().is_zen and dtype not in HALVES:
        return gather(plane.address + pixels.load(lanes).to(INT64) * dtype.size, dtype)
    stored = at(plane, dtype.raw if dtype in HALVES else dtype)
    found = constant(0, stored.dtype, lanes)
    for k in range(lanes):
        found = found.like(f"insertelement {found}, {stored[pixels[k]]}, i32 {k}")
    return widen(found, dtype) if dtype in HALVES else found


def _points(
    block: PointBlock, taps: Taps, image_type: DType, dtype: DType
) -> Iterator[tuple[Value, list[Ptr], Ptr]]:
    """A loop over channels-last points. Gives each one's number, its taps' pixels, its values."""
    image = at(block.image, image_type)
    for i in loop(0, block.points):
        numbers = [taps.pixels(t)[i].to(INT64) for t in range(taps.count_)]
        pixels = [
            at(where(n < 0, block.blank, (image + n * block.image_pitch).address), image_type)
            for n in numbers
        ]
        yield i, pixels, at(block.values, dtype) + i * block.values_pitch


@routine
def blend_planes(block: PointBlock, *, dtype: DType, taps: int) -> None:
    """Channels-first: a vector of points at a time."""
    block, found = loaded(block), Taps(block.taps, taps, dtype.compute)
    count, lanes, safe = block.points, lanes_of(dtype), local(taps * BLOCK, INT32)
    for i in loop(0, count, lanes):
        for t in range(taps):
            (safe + (t * BLOCK + i)).store(greater((found.pixels(t) + i).load(lanes), 0))
    for c in loop(0, block.channels):
        plane = at(block.image, dtype) + c * block.image_pitch
        for i in loop(0, count, lanes):
            samples = [
                where(
                    (found.pixels(t) + i).load(lanes) < 0, 0,
                    _gathered(plane, safe + (t * BLOCK + i), lanes),
                )
                for t in range(taps)
            ]  # fmt: skip
            total = _weighted(samples, [(found.weights(t) + i).load(lanes) for t in range(taps)])
            mask = first_lanes(lesser(count - i, lanes), lanes)
            (at(block.values, dtype) + (c * block.values_pitch + i)).store(total, mask)


@routine
def blend_pixels(block: PointBlock, *, dtype: DType, taps: int, lanes: int, short: bool) -> None:
    """Channels-last: a vector of channels at a time. `short` promises that one holds them all."""
    block, found = loaded(block), Taps(block.taps, taps, dtype.compute)
    for i, pixels, values in _points(block, found, dtype, dtype):
        weights = [found.weights(t)[i] for t in range(taps)]
        # The last vector of a long pixel overlaps the one before.
        for start in [index(0)] if short else loop(0, block.channels, lanes):
            c = start if short else lesser(start, block.channels - lanes)
            mask = first_lanes(block.channels, lanes) if short else None
            samples = [(pixel + c).load(lanes, mask) for pixel in pixels]
            (values + c).store(_weighted(samples, weights), mask)


@routine
def spread_pixels(block: PointBlock, *, dtype: DType, taps: int, lanes: int, short: bool) -> None:
    """Adds gradients to an image of the compute type, whose pixels are padded to whole vectors."""
    block, found = loaded(block), Taps(block.taps, taps, dtype.compute)
    for i, pixels, values in _points(block, found, dtype.compute, dtype):
        weights = [found.weights(t)[i] for t in range(taps)]
        for c, mask in _channels(block.channels, lanes, short):
            gradient = (values + c).load(lanes, mask)
            for pixel, weight in zip(pixels, weights, strict=True):
                (pixel + c).store(muladd(gradient, weight, (pixel + c).load(lanes)))


@routine
def grid_slopes(
    block: PointBlock, *, dtype: DType, taps: int, lanes: int, short: bool, rank: int
) -> None:
    block, found = loaded(block), Taps(block.taps, taps, dtype.compute)
    for i, pixels, values in _points(block, found, dtype, dtype):
        products = [Var(constant(0, dtype, lanes)) for _ in range(taps)]
        for c, mask in _channels(block.channels, lanes, short):
            gradient = (values + c).load(lanes, mask)
            for pixel, product in zip(pixels, products, strict=True):
                product.value = muladd((pixel + c).load(lanes, mask), gradient, product.value)
        for a in range(rank):
            slopes = [found.weights(t, a)[i] for t in range(taps)]
            total = _weighted((product.value for product in products), slopes)
            at(block.grad_grid, dtype)[i * rank + a] = fold(total, add)
