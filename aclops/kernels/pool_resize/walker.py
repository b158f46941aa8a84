"""The tiled loop nest of separable pooling and resizing: each tile goes through all the passes.

Tensors are contiguous (planes, depth, height, width, channels). After each pass but the last, a
tile lies in a buffer, which has values and then perhaps indices.
"""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT32, INT64, InAddress, OutAddress, Ptr, Struct, Table, assign, count_of, kernel, new_table,
    pointer, stack, subroutine,
)  # fmt: skip
from aclops.kernels.iter.ndindex import IterSpace, advance, seek
from aclops.kernels.pool_resize.taps import AxisSpan, PassBody

AXES = 4


class TiledAxis(Struct):
    inputs: int
    outputs: int
    tile: int  # outputs in a tile
    table: InAddress  # None if the axis is left as it is
    pitch: int
    repeat: int
    dilation: int
    index_step: int


class WindowPass(Struct):
    axis: int
    folded: int  # so many axes, from that one outwards
    body: PassBody
    least_run: int
    narrow_body: PassBody  # for shorter runs
    source_size: int
    target_size: int
    index_size: int
    values_at: int  # in the buffers
    indices_at: int


class _Loop(Struct):
    length: int
    source_stride: int
    target_stride: int


@subroutine
def _inputs_of(axis: TiledAxis, first: int, last: int) -> tuple[int, int]:
    """The range of inputs that a range of outputs takes."""
    if last - first == axis.outputs:
        return 0, axis.inputs
    if not axis.table:
        return first, last
    starts, low, high = pointer(axis.table, INT32), axis.inputs, 0
    # Only dilated windows can be out of order.
    for o in range(first, last, 1 if axis.dilation > 1 else max(last - first - 1, 1)):
        start, taps = starts[o * axis.repeat] + 0, starts[axis.pitch + o * axis.repeat]
        low, high = min(low, start), max(high, start + max((taps - 1) * axis.dilation + 1, 0))
    return low, high


@subroutine
def _coalesce(
    step: WindowPass, spans: Table[AxisSpan], lengths: Ptr, run: int, loops: Table[_Loop]
) -> int:
    """Joins the other axes into the run, which it returns, and three loops from the inside out."""
    for k in range(3):
        assign(loops[k], 1, 1, 1)
    used = 0
    for a in range(AXES - 1, -1, -1):
        if step.axis - step.folded < a <= step.axis or lengths[a] == 1:
            continue
        inner, read, write = loops[max(used - 1, 0)], spans[a].source_step, spans[a].target_step
        follows = read == inner.length * inner.source_stride
        if a > step.axis and not used and read == run and write == run:
            run *= lengths[a]
        elif used and follows and write == inner.length * inner.target_stride:
            inner.length *= lengths[a]
        else:
            assign(loops[used], lengths[a], read, write)
            used += 1
    return run


@kernel
def window_tiles(
    begin: int, end: int, x: InAddress, out: OutAddress, indices: OutAddress, buffers: OutAddress,
    grid: IterSpace, axes: Table[TiledAxis], passes: Table[WindowPass], channels: int,
) -> None:  # fmt: skip
    spans, loops = new_table(AxisSpan, AXES), new_table(_Loop, 3)
    place, lengths = stack(AXES, INT64), stack(AXES, INT64)
    seek(grid, place, begin)
    for _ in range(begin, end):
        offset, stride = 0, channels
        for a in range(AXES - 1, -1, -1):
            axis, span = axes[a], spans[a]
            span.table, span.pitch = axis.table, axis.pitch
            span.dilation, span.index_step = axis.dilation, axis.index_step
            span.first = place[AXES - 1 - a] * axis.tile
            span.last = min(span.first + axis.tile, axis.outputs)
            span.low, span.high = _inputs_of(axis, span.first, span.last)
            lengths[a], span.source_step = span.high - span.low, stride
            offset, stride = offset + span.low * stride, stride * axis.inputs
        size = passes[0].source_size
        source, source_indices, source_start, source_end = (
            x + offset * size,
            0,
            x,
            x + stride * size,
        )
        for number in range(count_of(passes)):
            step, is_last = passes[number], number == count_of(passes) - 1
            for a in range(step.axis - step.folded + 1, step.axis + 1):
                lengths[a] = spans[a].last - spans[a].first
            offset, stride = 0, channels
            for a in range(AXES - 1, -1, -1):
                spans[a].target_step, offset = stride, offset + spans[a].first * stride
                stride *= axes[a].outputs if is_last else lengths[a]
            values = out + offset * step.target_size if is_last else buffers + step.values_at
            places = indices + offset * step.index_size if is_last else buffers + step.indices_at
            span, rows, middle, outer = spans[step.axis], loops[0], loops[1], loops[2]
            span.run = _coalesce(step, spans, lengths, channels, loops)
            span.rows, span.source_start, span.source_end = rows.length, source_start, source_end
            span.source_row, span.target_row = rows.source_stride, rows.target_stride
            body = step.body if span.run >= step.least_run else step.narrow_body
            for i in range(outer.length if span.run else 0):
                for j in range(middle.length):
                    read = (i * outer.source_stride + j * middle.source_stride) * step.source_size
                    write = i * outer.target_stride + j * middle.target_stride
                    body(
                        source + read, values + write * step.target_size, source_indices + read,
                        places + write * step.index_size, spans + step.axis,
                    )  # fmt: skip
            source, source_indices, source_start, source_end = values, places, values, places
            for a in range(AXES):
                spans[a].source_step = spans[a].target_step
        advance(grid, place)
