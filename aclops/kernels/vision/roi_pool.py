"""The maxima of a grid of cells over each box, in channels-last images: for `roi_pool`."""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    INT64, Fault, In, Out, Plan, Struct, Value, Var, View, constant, copysign, greater, lanes_of,
    lesser, loop, maximum, stop_if, traced_kernel, where,
)  # fmt: skip
from aclops.codegen.math.rounding import ceil, floor, trunc
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.iter.cursors import strips


class _Sizes(Struct):
    images: Value
    height: Value
    width: Value
    channels: Value
    rows: Value  # of a box's output
    columns: Value


def _span(low: Value, high: Value, cell: Value, cells: Value, length: Value) -> list[Value]:
    """The first pixel of a cell along one axis, and the one after its last."""
    real = low.dtype
    low, high = (trunc(edge + copysign(constant(0.5, real), edge)) for edge in (low, high))
    step = greater(high - low + 1, 1) / cells.to(real)
    ends = floor(cell.to(real) * step) + low, ceil((cell + 1).to(real) * step) + low
    inside = (where(end > 0, lesser(end, length.to(real)), 0) for end in ends)
    return [lesser(end.to(INT64), length) for end in inside]


@traced_kernel
def _roi_pool(
    begin: Value, end: Value, images: In, boxes: In, scale: In, sizes: _Sizes, out: Out,
    fault: Fault,
) -> None:  # fmt: skip
    """An item is one cell."""
    real, height, width, channels = boxes.dtype, sizes.height, sizes.width, sizes.channels
    for item in loop(begin, end):
        line, column = item // sizes.columns, item % sizes.columns
        box = boxes + line // sizes.rows * 5
        image, (x1, y1, x2, y2) = box[0].to(INT64), (box[k] * scale[0] for k in range(1, 5))
        stop_if((image < 0) | (image >= sizes.images), fault, image, sizes.images)
        top, bottom = _span(y1, y2, line % sizes.rows, sizes.rows, height)
        left, right = _span(x1, x2, column, sizes.columns, width)
        for channel, lanes, mask in strips(channels, lanes_of(real)):
            most = Var(constant(-math.inf, real, lanes))
            for y in loop(top, bottom):
                for x in loop(left, right):
                    pixel = images + (((image * height + y) * width + x) * channels + channel)
                    most.value = maximum(most.value, pixel.load(lanes, mask).to(real))
            found = where((top < bottom) & (left < right), most.value, 0)
            (out + (item * channels + channel)).store(found, mask)


def pool_boxes(plan: Plan, out: View, images: View, boxes: View, scale: float) -> None:
    """`images` is (N, H, W, C), `boxes` (K, 5), and `out` (K, rows, columns, C)."""
    (count, rows, columns, channels), (batch, height, width, _) = out.shape, images.shape
    real, cost = images.dtype.compute, 20 + 0.02 * channels * height * width / (rows * columns)
    sizes = _Sizes(
        images=batch, height=height, width=width, channels=channels, rows=rows, columns=columns
    )
    images, boxes = dense(plan, images), dense(plan, boxes, real)
    with dense_output(plan, out) as cells:
        plan.launch(
            _roi_pool, count * rows * columns, cost, images=images, boxes=boxes,
            scale=plan.constant(scale, real), sizes=sizes, out=cells,
            fault="a box names image {0}, but there are {1}",
        )  # fmt: skip
