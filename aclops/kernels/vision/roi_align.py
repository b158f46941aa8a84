"""Resamples boxes of channels-last images to one size, and the gradient of that.

An output pixel is the mean of a grid of samples. Vectors run along the channels.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    BOOL, INT64, DType, Plan, Ptr, Value, Var, View, at, ceil_div, constant, greater, index,
    lanes_of, lesser, loop, muladd, vectors, when, where,
)  # fmt: skip
from aclops.codegen.math.rounding import ceil, floor, trunc
from aclops.kernels.elementwise.copy import dense, dense_output, zero
from aclops.kernels.iter.cursors import strips
from aclops.kernels.spans import ranged, run_ranges, stop_if

CROPS = ("bilinear", "nearest", "bilinear_v2")
ALIGN = "align"
_MOST_SAMPLES = 2.0**30
_CHANNEL_BLOCK = 64  # in one item of the gradient
_FAULT = "a box names image {0}, but there are {1}"


class Method(NamedTuple):
    """For ALIGN, a box's edges are `low * scale - shift` and `(high + extra) * scale - shift`."""

    mode: str
    fill: float = 0  # where no sample is in the image
    scale: float = 1
    shift: float = 0
    extra: float = 0
    least: float = float("-inf")  # size of a box
    samples: int = 1  # along each axis of an output pixel, or 0 for about one to a pixel
    round_down: bool = False  # that number, though not below 1


Taps = list[tuple[Value, Value]]  # pixels and their weights


class _Axis:
    """How one box is sampled along an axis of `length` pixels, for `size` outputs."""

    def __init__(
        self, mode: str, how: Any, low: Value, high: Value, length: Value, size: Value
    ) -> None:
        self._mode, self._length, dtype = mode, length, low.dtype
        self._last, parts = (length - 1).to(dtype), size.to(dtype)
        self.count = constant(1, dtype)
        if mode == ALIGN:
            self._start = low * how.scale - how.shift
            extent = greater(how.least, (high + how.extra) * how.scale - how.shift - self._start)
            self._step, self._is_adaptive = extent / parts, how.samples == 0
            whole = where(how.round_down != 0, greater(floor(self._step), 1), ceil(self._step))
            adaptive = lesser(greater(whole, 0), _MOST_SAMPLES)
            self.count = where(self._is_adaptive, adaptive, how.samples)
        elif mode == "bilinear_v2":
            self._start, end = (trunc(edge * length.to(dtype)) for edge in (low, high))
            self._end = lesser(greater(end - self._start, 0), _MOST_SAMPLES)
            self._step = (self._end + 1) / parts
        else:
            self._start = where(size > 1, low * self._last, 0.5 * (low + high) * self._last)
            self._step = where(size > 1, (high - low) * self._last / (parts - 1), 0)

    def _pixel(self, place: Value) -> Value:
        inside = lesser(greater(place, 0), self._last).to(INT64)
        return lesser(inside, self._length - 1)  # a long axis may have been rounded up

    def _between(self, place: Value) -> Taps:
        share = place - floor(place)
        return [(self._pixel(floor(place)), 1 - share), (self._pixel(ceil(place)), share)]

    def samples(self, output: Value) -> Iterator[Taps]:
        """A loop over those samples of an output that lie in the image."""
        number = output.to(self._start.dtype)
        if self._mode == ALIGN:
            yield from self._aligned(self._start + number * self._step)
        elif self._mode == "bilinear_v2":
            place = lesser(greater((number + 0.5) * self._step - 0.5, 0), self._end)
            share, sides = place - floor(place), (floor(place), ceil(place))
            below, above = (self._pixel(self._start + side) for side in sides)
            yield [(below, 1 - share), (above, share)]
        else:
            place = self._start + number * self._step
            with when((place >= 0) & (place <= self._last)):
                nearest = floor(place) + (place - floor(place) >= 0.5).to(place.dtype)
                is_blend = self._mode == "bilinear"
                yield self._between(place) if is_blend else [(self._pixel(nearest), self.count)]

    def _aligned(self, start: Value) -> Iterator[Taps]:
        # A box far larger than the image takes only as long as its part inside.
        density, is_long = self.count / self._step, self._is_adaptive & (self._step > 1)
        first, stop = (
            where(is_long, lesser(greater(bound, 0), self.count), otherwise).to(INT64)
            for bound, otherwise in (
                ((-1 - start) * density - 2, 0.0),
                ((self._last + 1 - start) * density + 2, self.count),
            )
        )
        for k in loop(first, stop):
            place = start + (k.to(start.dtype) + 0.5) * self._step / self.count
            with when((place >= -1) & (place <= self._last + 1)):
                yield self._between(lesser(greater(place, 0), self._last))


class _Job:
    """The operands of a step. A box is (y1, x1, y2, x2) for a crop, and (x1, y1, x2, y2) else."""

    def __init__(self, mode: str, real: DType, boxes: Value, numbers: Value, sizes: Value) -> None:
        self._mode, self._boxes = mode, at(boxes, real)
        self.how = Method(mode, *(at(numbers, real)[k] for k in range(len(Method._fields) - 1)))
        self.images, self.height, self.width, self.channels, self.boxes, self.rows, self.columns = (
            at(sizes, INT64)[k] for k in range(7)
        )

    def axes(self, box: Value) -> tuple[_Axis, _Axis, Value]:
        """Down, across, and the weight of a sample."""
        edges, y = self._boxes + 4 * box, int(self._mode == ALIGN)
        down = _Axis(self._mode, self.how, edges[y], edges[y + 2], self.height, self.rows)
        across = _Axis(self._mode, self.how, edges[1 - y], edges[3 - y], self.width, self.columns)
        return down, across, 1 / greater(down.count * across.count, 1)

    def taps(self, image: Value, down: Taps, across: Taps) -> Taps:
        """The offsets of a sample's pixels, and their weights."""
        return [
            (((image * self.height + y) * self.width + x) * self.channels, a * b)
            for y, a in down
            for x, b in across
        ]


@ranged
def _sample_regions(
    begin: Value, end: Value, fault: Ptr, images: Value, boxes: Value, owners: Value,
    numbers: Value, sizes: Value, out: Value, *, mode: str, source: DType, result: DType,
) -> None:  # fmt: skip
    """An item is a row of one box."""
    real = result.compute
    job = _Job(mode, real, boxes, numbers, sizes)
    for item in loop(begin, end):
        box, row = item // job.rows, item % job.rows
        image = at(owners, INT64)[box]
        stop_if((image < 0) | (image >= job.images), fault, image, job.images)
        down, across, weight = job.axes(box)
        for channel, lanes, mask in strips(job.channels, lanes_of(real)):
            for column in loop(0, job.columns):
                total, is_hit = Var(constant(0, real, lanes)), Var(constant(False, BOOL))
                for ys in down.samples(row):
                    for xs in across.samples(column):
                        is_hit.value, blend = True, None
                        for offset, share in job.taps(image, ys, xs):
                            x = (at(images, source) + (offset + channel)).load(lanes, mask).to(real)
                            blend = x * share if blend is None else muladd(x, share, blend)
                        assert blend is not None
                        total.value += blend
                place = at(out, result) + ((item * job.columns + column) * job.channels + channel)
                place.store(where(is_hit.value, total.value * weight, job.how.fill), mask)


@ranged
def _spread_regions(
    begin: Value, end: Value, fault: Ptr, grads: Value, boxes: Value, owners: Value,
    numbers: Value, sizes: Value, out: Value, *, mode: str, real: DType,
) -> None:  # fmt: skip
    """An item is a block of one image's channels, which takes its boxes in order."""
    job, lanes = _Job(mode, real, boxes, numbers, sizes), 2 * lanes_of(real)
    blocks = (job.channels + (_CHANNEL_BLOCK - 1)) // index(_CHANNEL_BLOCK)
    for item in loop(begin, end):
        image, first = item // blocks, item % blocks * _CHANNEL_BLOCK
        count = lesser(job.channels - first, _CHANNEL_BLOCK)
        for box in loop(0, job.boxes):
            owner = at(owners, INT64)[box]
            stop_if((owner < 0) | (owner >= job.images), fault, owner, job.images)
            with when(owner == image):
                down, across, weight = job.axes(box)
                for row in loop(0, job.rows):
                    for ys in down.samples(row):
                        for column in loop(0, job.columns):
                            pixel = (box * job.rows + row) * job.columns + column
                            given = at(grads, real) + (pixel * job.channels + first)
                            for xs in across.samples(column):
                                taps = job.taps(image, ys, xs)
                                _add(at(out, real) + first, given, taps, weight, count, lanes)


def _add(sums: Ptr, given: Ptr, taps: Taps, weight: Value, count: Value, lanes: int) -> None:
    for i, mask in vectors(count, lanes):
        term = (given + i).load(lanes, mask) * weight
        for offset, share in taps:
            place = sums + (offset + i)
            place.store(muladd(term, share, place.load(lanes, mask)), mask)


def _operands(
    plan: Plan, images: View, crops: View, boxes: View, owners: View, how: Method
) -> list[View]:
    real = crops.dtype.compute
    return [
        dense(plan, boxes, real), dense(plan, owners, INT64), plan.constant(how[1:], real),
        plan.constant([*images.shape, *crops.shape[:3]], INT64),
    ]  # fmt: skip


def _pixel_cost(channels: int, how: Method) -> float:
    return (how.samples or 3) ** 2 * (4 + 0.25 * channels)


def sample_regions(
    plan: Plan, out: View, images: View, boxes: View, owners: View, how: Method
) -> None:
    """`images` is (N, H, W, C), and `out` (K, rows, columns, C). `owners` has each box's image."""
    count, rows, columns, channels = out.shape
    inputs = [dense(plan, images), *_operands(plan, images, out, boxes, owners, how)]
    body = _sample_regions(mode=how.mode, source=images.dtype, result=out.dtype)
    with dense_output(plan, out) as crops:
        cost = columns * _pixel_cost(channels, how)
        run_ranges(plan, body, count * rows, cost, inputs, [crops], _FAULT)


def spread_regions(
    plan: Plan, out: View, grads: View, boxes: View, owners: View, how: Method
) -> None:
    """The adjoint of `sample_regions`."""
    real, (images, *_, channels) = grads.dtype.compute, out.shape
    inputs = [dense(plan, grads, real), *_operands(plan, out, grads, boxes, owners, how)]
    items = images * ceil_div(channels, _CHANNEL_BLOCK)
    cost = 2 * grads.size // channels * _pixel_cost(channels, how) / items
    with dense_output(plan, out, real) as sums:
        zero(plan, sums)
        body = _spread_regions(mode=how.mode, real=real)
        run_ranges(plan, body, items, cost, inputs, [sums], _FAULT)
