"""RoI align of channels-last images, and its gradient: for `roi_align` and `crop_and_resize`.

An output pixel is the mean of a grid of samples. Vectors run along the channels.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    BOOL, INT64, Fault, In, Out, Plan, Ptr, Struct, Table, Value, Var, View, ceil_div, constant,
    greater, lanes_of, lesser, loop, muladd, stop_if, traced_kernel, vectors, when, where,
)  # fmt: skip
from aclops.codegen.math.rounding import ceil, floor, trunc
from aclops.codegen.structs import loaded
from aclops.kernels.elementwise.copy import dense, dense_output, zero
from aclops.kernels.iter.cursors import strips
from aclops.kernels.iter.ndindex import IterSpace, iter_space, ndindices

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


class _BoxAxis:
    """How one box is sampled along an axis of `length` pixels, for `size` outputs."""

    def __init__(self, how: Any, low: Value, high: Value, length: Value, size: Value) -> None:
        mode, dtype = how.mode, low.dtype
        self._mode, self._length = mode, length
        self._last, outputs = (length - 1).to(dtype), size.to(dtype)
        self.count = constant(1, dtype)
        if mode == ALIGN:
            self._start = low * how.scale - how.shift
            extent = greater(how.least, (high + how.extra) * how.scale - how.shift - self._start)
            self._step, self._is_adaptive = extent / outputs, how.samples == 0
            whole = where(how.round_down != 0, greater(floor(self._step), 1), ceil(self._step))
            adaptive = lesser(greater(whole, 0), _MOST_SAMPLES)
            self.count = where(self._is_adaptive, adaptive, how.samples)
        elif mode == "bilinear_v2":
            self._start, end = (trunc(edge * length.to(dtype)) for edge in (low, high))
            self._end = lesser(greater(end - self._start, 0), _MOST_SAMPLES)
            self._step = (self._end + 1) / outputs
        else:
            self._start = where(size > 1, low * self._last, 0.5 * (low + high) * self._last)
            self._step = where(size > 1, (high - low) * self._last / (outputs - 1), 0)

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


class _Sizes(Struct):
    images: Value
    height: Value
    width: Value
    channels: Value
    boxes: Value
    rows: Value  # of a box's output
    columns: Value


class _Boxes:
    """A box is (y1, x1, y2, x2) for a crop, and (x1, y1, x2, y2) else."""

    def __init__(self, edges: Ptr, sizes: _Sizes, mode: str, method: Table[float]) -> None:
        self._edges, self.sizes = edges, loaded(sizes)
        numbers: list[Any] = [method[k] for k in range(len(Method._fields) - 1)]
        self.how = Method(mode, *(number.to(edges.dtype) for number in numbers))

    def axes(self, box: Value) -> tuple[_BoxAxis, _BoxAxis, Value]:
        """Down, across, and the weight of a sample."""
        edges, y, sizes = self._edges + 4 * box, int(self.how.mode == ALIGN), self.sizes
        down = _BoxAxis(self.how, edges[y], edges[y + 2], sizes.height, sizes.rows)
        across = _BoxAxis(self.how, edges[1 - y], edges[3 - y], sizes.width, sizes.columns)
        return down, across, 1 / greater(down.count * across.count, 1)

    def taps(self, image: Value, down: Taps, across: Taps) -> Taps:
        """The offsets of a sample's pixels, and their weights."""
        sizes = self.sizes
        return [
            (((image * sizes.height + y) * sizes.width + x) * sizes.channels, a * b)
            for y, a in down
            for x, b in across
        ]


@traced_kernel
def _roi_forward(
    begin: Value, end: Value, space: IterSpace, images: In, edges: In, owners: In, sizes: _Sizes,
    method: Table[float], out: Out, fault: Fault, *, mode: str,
) -> None:  # fmt: skip
    """An item is a row of one box."""
    boxes = _Boxes(edges, sizes, mode, method)
    real, sizes = edges.dtype, boxes.sizes
    for row, box in ndindices(space, 2, begin, end):
        image, first = owners[box], (box * sizes.rows + row) * sizes.columns
        stop_if((image < 0) | (image >= sizes.images), fault, image, sizes.images)
        down, across, weight = boxes.axes(box)
        for channel, lanes, mask in strips(sizes.channels, lanes_of(real)):
            for column in loop(0, sizes.columns):
                total, is_hit = Var(constant(0, real, lanes)), Var(constant(False, BOOL))
                for ys in down.samples(row):
                    for xs in across.samples(column):
                        is_hit.value, blend = True, None
                        for offset, share in boxes.taps(image, ys, xs):
                            x = (images + (offset + channel)).load(lanes, mask).to(real)
                            blend = x * share if blend is None else muladd(x, share, blend)
                        assert blend is not None
                        total.value += blend
                place = out + ((first + column) * sizes.channels + channel)
                place.store(where(is_hit.value, total.value * weight, boxes.how.fill), mask)


@traced_kernel
def _roi_backward(
    begin: Value, end: Value, space: IterSpace, grads: In, edges: In, owners: In, sizes: _Sizes,
    method: Table[float], out: Out, fault: Fault, *, mode: str,
) -> None:  # fmt: skip
    """An item is a block of one image's channels, which takes its boxes in order."""
    boxes = _Boxes(edges, sizes, mode, method)
    lanes, sizes = 2 * lanes_of(out.dtype), boxes.sizes
    for block, image in ndindices(space, 2, begin, end):
        first = block * _CHANNEL_BLOCK
        count = lesser(sizes.channels - first, _CHANNEL_BLOCK)
        for box in loop(0, sizes.boxes):
            owner = owners[box]
            stop_if((owner < 0) | (owner >= sizes.images), fault, owner, sizes.images)
            with when(owner == image):
                down, across, weight = boxes.axes(box)
                for row in loop(0, sizes.rows):
                    for ys in down.samples(row):
                        for column in loop(0, sizes.columns):
                            pixel = (box * sizes.rows + row) * sizes.columns + column
                            given = grads + (pixel * sizes.channels + first)
                            for xs in across.samples(column):
                                taps = boxes.taps(image, ys, xs)
                                _add(out + first, given, taps, weight, count, lanes)


def _add(sums: Ptr, given: Ptr, taps: Taps, weight: Value, count: Value, lanes: int) -> None:
    for i, mask in vectors(count, lanes):
        term = (given + i).load(lanes, mask) * weight
        for offset, share in taps:
            place = sums + (offset + i)
            place.store(muladd(term, share, place.load(lanes, mask)), mask)


def _fields(
    plan: Plan, images: View, crops: View, boxes: View, owners: View, how: Method
) -> dict[str, Any]:
    """Those that both kernels have."""
    (batch, height, width, channels), (count, rows, columns, _) = images.shape, crops.shape
    sizes = _Sizes(
        images=batch, height=height, width=width, channels=channels, boxes=count, rows=rows,
        columns=columns,
    )  # fmt: skip
    return {
        "edges": dense(plan, boxes, crops.dtype.compute), "owners": dense(plan, owners, INT64),
        "sizes": sizes, "method": how[1:], "mode": how.mode, "fault": _FAULT,
    }  # fmt: skip


def _pixel_cost(channels: int, how: Method) -> float:
    return (how.samples or 3) ** 2 * (4 + 0.25 * channels)


def roi_forward(
    plan: Plan, out: View, images: View, boxes: View, owners: View, how: Method
) -> None:
    """`images` is (N, H, W, C), and `out` (K, rows, columns, C). `owners` has each box's image."""
    count, rows, columns, channels = out.shape
    images, fields = dense(plan, images), _fields(plan, images, out, boxes, owners, how)
    cost, space = columns * _pixel_cost(channels, how), iter_space([rows, count])
    with dense_output(plan, out) as crops:
        plan.launch(
            _roi_forward, count * rows, cost, space=space, images=images, out=crops, **fields
        )


def roi_backward(
    plan: Plan, out: View, grads: View, boxes: View, owners: View, how: Method
) -> None:
    """The adjoint of `roi_forward`."""
    real, (images, *_, channels) = grads.dtype.compute, out.shape
    grads, fields = dense(plan, grads, real), _fields(plan, out, grads, boxes, owners, how)
    blocks = ceil_div(channels, _CHANNEL_BLOCK)
    items, space = images * blocks, iter_space([blocks, images])
    cost = 2 * grads.size // channels * _pixel_cost(channels, how) / items
    with dense_output(plan, out, real) as sums:
        zero(plan, sums)
        plan.launch(_roi_backward, items, cost, space=space, grads=grads, out=sums, **fields)
