"""The taps of bilinear, nearest and bicubic interpolation at grid points: for `grid_sample`."""

from __future__ import annotations

import itertools
import math
from functools import reduce
from operator import and_, mul
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    INT32, UINT32, DType, Fn, Ptr, Table, Value, Var, at, constant, either, first_lanes, fma,
    greater, index, lanes_of, lesser, loop, routine, shuffle, where,
)  # fmt: skip
from aclops.codegen.value import intrinsic
from aclops.kernels.pool_resize.axes import cubic_slopes, cubic_weights

MODES = ("bilinear", "nearest", "bicubic")
PADDINGS = ("zeros", "border", "reflection")
BLOCK = 64  # points


class Sampling(NamedTuple):
    rank: int
    mode: str
    padding: str

    @property
    def taps(self) -> int:
        return int({"nearest": 1, "bilinear": 2, "bicubic": 4}[self.mode] ** self.rank)

    @property
    def buffer_bytes(self) -> int:
        return self.taps * BLOCK * 8 * (1 + self.rank)


class Taps(NamedTuple):
    """A block's buffer: a row of pixel numbers for each tap, then sets of rows of weights."""

    address: Value | int
    count_: int
    real: DType

    def pixels(self, tap: int) -> Ptr:
        return at(self.address, INT32) + tap * BLOCK

    def weights(self, tap: int, number: int = 0) -> Ptr:
        return at(self.pixels(self.count_), self.real) + (number * self.count_ + tap) * BLOCK


class _Tap(NamedTuple):
    """On one axis."""

    place: Value
    weight: Value
    slope: Value  # of the weight, along the grid's coordinate


def _padded(x: Value, padding: str, length: Value, low: Value, half: Value) -> tuple[Value, Value]:
    """A position brought inside, and its slope. NaN goes to the first pixel."""
    slope = constant(1, x.dtype, x.lanes)
    if padding == "zeros":
        return x, slope
    if padding == "reflection":
        period, distance = 4 * half, abs(x - low)
        phase = fma(-intrinsic("floor", distance / period), period, distance)
        slope = where((x < low) ^ (phase > period - phase), -slope, slope)
        x = lesser(phase, period - phase) + low
    last = (length - 1).to(x.dtype)
    return lesser(greater(x, 0), last), where((x > 0) & (x < last), slope, 0)


def _axis_taps(coordinate: Value, length: Value, aligned: Value, how: Sampling) -> list[_Tap]:
    real = coordinate.dtype
    half, low = (length - aligned).to(real) * 0.5, (aligned - 1).to(real) * 0.5
    x = fma(coordinate + 1, half, low)
    if how.mode == "bicubic":
        cell = intrinsic("floor", x)
        pairs = enumerate(zip(cubic_weights(x - cell), cubic_slopes(x - cell), strict=True), -1)
        return [
            _Tap(_padded(cell + k, how.padding, length, low, half)[0], weight, slope * half)
            for k, (weight, slope) in pairs
        ]
    x, slope = _padded(x, how.padding, length, low, half)
    if how.mode == "nearest":
        return [_Tap(intrinsic("rint", x), constant(1, real, x.lanes), slope * 0)]
    cell = intrinsic("floor", x)
    return [_Tap(cell, 1 - (x - cell), -slope * half), _Tap(cell + 1, x - cell, slope * half)]


def _coordinates(points: Ptr, count: Value, rank: int, lanes: int) -> list[Value]:
    """The slowest axis first."""
    loaded = [Var(constant(0, points.dtype, lanes)) for _ in range(rank)]
    for is_whole in either(count >= lanes):
        for k, run in enumerate(loaded):
            mask = first_lanes(lesser(greater(count * rank - k * lanes, 0), lanes), lanes)
            run.value = (points + k * lanes).load(lanes, None if is_whole else mask)
    runs = [run.value for run in loaded]
    front, back = (shuffle(a, b, range(2 * lanes)) for a, b in (runs[:2], runs[-1:] * 2))
    return [shuffle(front, back, range(a, rank * lanes, rank)) for a in reversed(range(rank))]


class Locate(Fn):
    def __call__(
        self, grid: int, count: int, buffer: int, aligned: int, shape: Table[int]
    ) -> Any: ...


@routine
def locate(
    grid: Value, count: Value, buffer: Value, aligned: Value, shape: Table[Value], *,
    dtype: DType, how: Sampling, slopes: bool,
) -> None:  # fmt: skip
    """A tap that is not in the image has the pixel -1.

    With `slopes` there is a set of weights for each of the grid's coordinates: the derivatives.
    """
    lanes, taps = lanes_of(dtype), Taps(buffer, how.taps, dtype.compute)
    lengths = [shape[axis] for axis in range(how.rank)]
    for i in loop(0, count, lanes):
        point = _coordinates(at(grid, dtype) + i * how.rank, count - i, how.rank, lanes)
        axes = []
        for a, (coordinate, length) in enumerate(zip(point, lengths, strict=True)):
            stride = reduce(mul, lengths[a + 1 :], index(1)).to(UINT32)
            found = _axis_taps(coordinate, length, aligned, how)
            places = [
                where(abs(t.place) < 2.0**31, t.place, -1).to(INT32).bits(UINT32) for t in found
            ]
            axes.append([
                (tap, place * stride, place < length.to(UINT32))
                for tap, place in zip(found, places, strict=True)
            ])  # fmt: skip
        for number, corner in enumerate(itertools.product(*axes)):
            own, offsets, insides = zip(*corner, strict=True)
            inside = reduce(and_, insides)
            (taps.pixels(number) + i).store(where(inside, sum(offsets), -1))
            for k, varied in enumerate(reversed(range(how.rank)) if slopes else [-1]):
                weight = math.prod(t.slope if a == varied else t.weight for a, t in enumerate(own))
                (taps.weights(number, k) + i).store(where(inside, weight, 0))
