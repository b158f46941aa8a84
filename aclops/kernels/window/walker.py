"""Takes one tile of outputs at a time through all the passes.

Tensors are (planes, depth, height, width, channels) without gaps. Between passes a tile stays in
one of two buffers, each of which has values and then indices.
"""

from __future__ import annotations

from aclops.codegen.kernel import In, Out, kernel
from aclops.codegen.pointer import Ptr
from aclops.codegen.system import address_of, pointer, stack
from aclops.codegen.traced import call, subroutine
from aclops.core.dtypes import INT32, INT64
from aclops.kernels.window.passes import JOB_WORDS

AXES = 4
# The words of an axis. The pitch is 0 if it has no table.
_INPUTS, _OUTPUTS, _TILE, _PITCH, _REPEAT, _DILATION, _INDEX_STEP, _AXIS_WORDS = range(8)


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
def _merge(axis: int, lengths: Ptr, reads: Ptr, writes: Ptr, run: int, loops: Ptr) -> int:
    """Joins the other axes into the run, which it returns, and three loops from the inside out."""
    for k in range(9):
        loops[k] = 1
    used = 0
    for a in range(AXES - 1, -1, -1):
        if a == axis or lengths[a] == 1:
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
    count: int, channels: int, buffer_bytes: int,
) -> None:  # fmt: skip
    """A pass is its axis, its routine, and the sizes of its source, target and target's indices."""
    first, last, low = stack(AXES, INT64), stack(AXES, INT64), stack(AXES, INT64)
    lengths, reads, writes = stack(AXES, INT64), stack(AXES, INT64), stack(AXES, INT64)
    job, loops = stack(JOB_WORDS, INT64), stack(9, INT64)
    for item in range(begin, end):
        rest = item
        for a in range(AXES - 1, -1, -1):
            axis = axes + a * _AXIS_WORDS
            tiles = (axis[_OUTPUTS] + axis[_TILE] - 1) // axis[_TILE]
            first[a], rest = rest % tiles * axis[_TILE], rest // tiles
            last[a] = min(first[a] + axis[_TILE], axis[_OUTPUTS])
            low[a], high = _inputs_of(axis, tables[a], first[a], last[a])
            lengths[a] = high - low[a]
        source = address_of(x) + _place(axes, _INPUTS, low, channels, reads) * passes[2]
        source_indices = 0
        for number in range(count):
            step = passes + 5 * number
            a, axis = step[0], axes + step[0] * _AXIS_WORDS
            job[6], job[7], job[8], job[9] = first[a], last[a], low[a], low[a] + lengths[a]
            job[10], job[11] = tables[a], axis[_PITCH]
            job[12], job[13] = axis[_DILATION], axis[_INDEX_STEP]
            lengths[a] = last[a] - first[a]
            if number == count - 1:
                offset = _place(axes, _OUTPUTS, first, channels, writes)
                out, out_indices = outputs[0] + offset * step[3], outputs[1] + offset * step[4]
            else:
                span = channels
                for b in range(AXES - 1, -1, -1):
                    writes[b], span = span, span * lengths[b]
                out = address_of(buffers) + number * buffer_bytes
                out_indices = out + buffer_bytes // 2
            job[3] = _merge(a, lengths, reads, writes, channels, loops)
            job[0], job[1], job[2] = loops[0], loops[1], loops[2]
            job[4], job[5] = reads[a], writes[a]
            for i in range(loops[6]):
                for j in range(loops[3]):
                    read = (i * loops[7] + j * loops[4]) * step[2]
                    write = i * loops[8] + j * loops[5]
                    call(
                        step[1], source + read, out + write * step[3], source_indices + read,
                        out_indices + write * step[4], job,
                    )  # fmt: skip
            source, source_indices = out, out_indices
            for b in range(AXES):
                reads[b] = writes[b]
