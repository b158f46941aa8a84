"""Takes one tile of outputs at a time through all the passes.

Tensors are (planes, depth, height, width, channels) without gaps. After each pass but the last, a
tile lies in a buffer, which has values and then perhaps indices.
"""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT32, INT64, Ptr, Value, address_of, pointer, stack, subroutine, traced,
)  # fmt: skip
from aclops.codegen.legacy import In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.pool_resize.passes import JOB_WORDS, Job

AXES = 4
_JOBS_WORDS = 2 * JOB_WORDS
# The words of an axis. The pitch is 0 if it has no table.
_INPUTS, _OUTPUTS, _TILE, _PITCH, _REPEAT, _DILATION, _INDEX_STEP, _AXIS_WORDS = range(8)
# The words of a pass, which folds `_SPAN` axes from `_AXIS` outwards. `_NARROW` is the routine for
# runs that are shorter than `_LANES`.
_AXIS, _SPAN, _BODY, _LANES, _NARROW, _SOURCE_SIZE, _TARGET_SIZE, _INDEX_SIZE = range(8)
_PASS_WORDS = 8
# Where groups of a job's words start.
_ROWS, _STEPS, _RANGES, _TABLE, _SOURCE_END = map(
    Job._fields.index, ("rows", "source_step", "first", "table", "source_end")
)


@traced
def _put(words: Ptr, *values: Value) -> None:
    for k, value in enumerate(values):
        words[k] = value


@subroutine
def _inputs_of(axis: Ptr, table: int, first: int, last: int) -> tuple[int, int]:
    """The range of inputs that a range of outputs takes."""
    if last - first == axis[_OUTPUTS]:
        return 0, axis[_INPUTS]
    if not axis[_PITCH]:
        return first, last
    starts, dilation = pointer(table, INT32), axis[_DILATION]
    low, high = axis[_INPUTS], 0
    # Only dilated windows can be out of order.
    for o in range(first, last, 1 if dilation > 1 else max(last - first - 1, 1)):
        start, taps = starts[o * axis[_REPEAT]] + 0, starts[axis[_PITCH] + o * axis[_REPEAT]]
        low, high = min(low, start), max(high, start + max((taps - 1) * dilation + 1, 0))
    return low, high


@subroutine
def _place(axes: Ptr, side: int, corner: Ptr, channels: int, strides: Ptr) -> int:
    """Stores the strides of the input or the output, and gives the offset of a corner."""
    span, offset = channels, 0
    for a in range(AXES - 1, -1, -1):
        strides[a] = span
        offset += corner[a] * span
        span *= axes[a * _AXIS_WORDS + side]
    return offset


@subroutine
def _merge(
    axis: int, span: int, lengths: Ptr, reads: Ptr, writes: Ptr, run: int, loops: Ptr
) -> int:
    """Joins the other axes into the run, which it returns, and three loops from the inside out.

    A loop is its length, and its strides in the source and the target.
    """
    for k in range(9):
        loops[k] = 1
    used = 0
    for a in range(AXES - 1, -1, -1):
        if axis - span < a <= axis or lengths[a] == 1:
            continue
        inner = loops + 3 * max(used - 1, 0)
        if a > axis and not used and reads[a] == run and writes[a] == run:
            run *= lengths[a]
        elif used and reads[a] == inner[0] * inner[1] and writes[a] == inner[0] * inner[2]:
            inner[0] *= lengths[a]
        else:
            outer = loops + 3 * used
            outer[0], outer[1], outer[2] = lengths[a], reads[a], writes[a]
            used += 1
    return run


@kernel
def window_tiles(
    begin: int, end: int, x: In, outputs: In, buffers: Out, tables: In, axes: In, passes: In,
    count: int, channels: int, x_bytes: int, buffer_bytes: int, indices_at: int,
) -> None:  # fmt: skip
    first, last, low = stack(AXES, INT64), stack(AXES, INT64), stack(AXES, INT64)
    lengths, reads, writes = stack(AXES, INT64), stack(AXES, INT64), stack(AXES, INT64)
    job, loops = stack(_JOBS_WORDS, INT64), stack(9, INT64)
    for item in range(begin, end):
        rest = item
        for a in range(AXES - 1, -1, -1):
            axis = axes + a * _AXIS_WORDS
            tiles = (axis[_OUTPUTS] + axis[_TILE] - 1) // axis[_TILE]
            first[a], rest = rest % tiles * axis[_TILE], rest // tiles
            last[a] = min(first[a] + axis[_TILE], axis[_OUTPUTS])
            low[a], high = _inputs_of(axis, tables[a], first[a], last[a])
            lengths[a] = high - low[a]
        source = address_of(x) + _place(axes, _INPUTS, low, channels, reads) * passes[_SOURCE_SIZE]
        source_indices, job[_SOURCE_END] = 0, address_of(x) + x_bytes
        for number in range(count):
            step = passes + number * _PASS_WORDS
            for k in range(step[_SPAN]):
                a, own = step[_AXIS] - k, job + k * JOB_WORDS
                axis = axes + a * _AXIS_WORDS
                _put(own + _RANGES, first[a], last[a], low[a], low[a] + lengths[a])
                _put(own + _TABLE, tables[a], axis[_PITCH], axis[_DILATION], axis[_INDEX_STEP])
                lengths[a] = last[a] - first[a]
            if number == count - 1:
                offset = _place(axes, _OUTPUTS, first, channels, writes)
                out = outputs[0] + offset * step[_TARGET_SIZE]
                out_indices = outputs[1] + offset * step[_INDEX_SIZE]
            else:
                span = channels
                for b in range(AXES - 1, -1, -1):
                    writes[b], span = span, span * lengths[b]
                out = address_of(buffers) + number * buffer_bytes
                out_indices = out + indices_at
            run = _merge(step[_AXIS], step[_SPAN], lengths, reads, writes, channels, loops)
            _put(job + _ROWS, loops[0], loops[1], loops[2], run)
            for k in range(step[_SPAN]):
                _put(job + k * JOB_WORDS + _STEPS, reads[step[_AXIS] - k], writes[step[_AXIS] - k])
            body = step[_BODY] if run >= step[_LANES] else step[_NARROW]
            for i in range(loops[6] if run else 0):
                for j in range(loops[3]):
                    read = (i * loops[7] + j * loops[4]) * step[_SOURCE_SIZE]
                    write = i * loops[8] + j * loops[5]
                    values = out + write * step[_TARGET_SIZE]
                    indices = out_indices + write * step[_INDEX_SIZE]
                    call(body, source + read, values, source_indices + read, indices, job)
            source, source_indices, job[_SOURCE_END] = out, out_indices, out + indices_at
            for b in range(AXES):
                reads[b] = writes[b]
