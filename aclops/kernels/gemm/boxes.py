"""Boxes of a product's axes, and of the tensors that they index.

The rows of a product run over four axes, and so does its depth: in a convolution they are the
output's positions, and the filter's channels and taps. A tensor has five axes after its batch
axes: those of the rows or of the depth, then the columns.
"""

from __future__ import annotations

from aclops.codegen.dsl import INT64, Ptr, View, stack, subroutine
from aclops.codegen.traced import call
from aclops.kernels.iter.tiling import CURSOR_WORDS

MAX_OPERANDS = 32
# The first axis of each kind. The last has length 1, and stands for none.
ROWS, DEPTH, COLUMNS, NO_AXIS = 0, 4, 8, 9
# A box has its start on each axis, its length on each, and the address of each operand's batch.
LENGTH, BASE, BOX_WORDS = 10, 20, 20 + MAX_OPERANDS
# A part of a tensor or of a panel is its address, and five strides in bytes.
PART_WORDS = 6
ALL_PARTS = PART_WORDS * MAX_OPERANDS
_ALL_CURSORS = CURSOR_WORDS * MAX_OPERANDS


def byte_strides(view: View, own: int) -> list[int]:
    """The strides of its last `own` axes, then those of its batch axes from the last."""
    strides = [s * view.dtype.size * (n > 1) for n, s in zip(view.shape, view.strides, strict=True)]
    return [*strides[-own:], *reversed(strides[:-own])]


@subroutine
def enter_batch(
    bases: Ptr, addresses: Ptr, operands: int, strides: Ptr, pitch: int,
    batch: Ptr, axes: int, number: int,
) -> None:  # fmt: skip
    """Stores each operand's address in a batch. `batch` lists the lengths from the last axis."""
    for k in range(operands):
        bases[k] = addresses[k]
    for axis in range(axes):
        place, number = number % batch[axis], number // batch[axis]
        for k in range(operands):
            bases[k] += place * strides[k * pitch + axis]


@subroutine
def locate(box: Ptr, shape: Ptr, block: Ptr, first: int, count: int, number: int) -> int:
    """Sets some axes to the block with this number, and gives what is left of the number."""
    for axis in range(first + count - 1, first - 1, -1):
        start = 0
        if block[axis] < shape[axis]:
            blocks = -(-shape[axis] // block[axis])
            start, number = number % blocks * block[axis], number // blocks
        box[axis], box[LENGTH + axis] = start, min(block[axis], shape[axis] - start)
    return number


@subroutine
def volume(lengths: Ptr) -> int:
    count: int = lengths[0] * lengths[1] * lengths[2] * lengths[3]
    return count


@subroutine
def tensor_part(part: Ptr, base: int, strides: Ptr, starts: Ptr, column: int) -> None:
    part[0], part[5] = base + column * strides[4], strides[4]
    for axis in range(4):
        part[0] += starts[axis] * strides[axis]
        part[1 + axis] = strides[axis]


@subroutine
def panel_part(part: Ptr, address: int, lengths: Ptr, pitch: int, stride: int) -> None:
    """A panel has a row for each place in the box, `pitch` apart."""
    part[0], part[5] = address, stride
    for axis in range(3, -1, -1):
        part[1 + axis] = pitch
        pitch *= lengths[axis]


@subroutine
def each_slab(mover: Ptr, parts: Ptr, count: int, lengths: Ptr, columns: int, extra: Ptr) -> None:
    """Calls a mover on the parts, for as few slabs of evenly spaced rows as they allow."""
    if not mover[0]:
        return
    cursors = stack(_ALL_CURSORS, INT64)
    rows, outer = lengths[3], 3
    while outer:
        is_even = True
        for k in range(count):
            is_even &= parts[k * PART_WORDS + outer] == rows * parts[k * PART_WORDS + 4]
        if not is_even and lengths[outer - 1] > 1:
            break
        outer -= 1
        rows *= lengths[outer]
    turned = mover[1]
    for k in range(count):
        cursors[k * CURSOR_WORDS + 1] = parts[k * PART_WORDS + 4 + turned]
        cursors[k * CURSOR_WORDS + 2] = parts[k * PART_WORDS + 5 - turned]
    if turned:
        rows, columns = columns, rows
    for i in range(lengths[0] if outer > 0 else 1):
        for j in range(lengths[1] if outer > 1 else 1):
            for m in range(lengths[2] if outer > 2 else 1):
                for k in range(count):
                    part = parts + k * PART_WORDS
                    cursors[k * CURSOR_WORDS] = part[0] + i * part[1] + j * part[2] + m * part[3]
                call(mover[0], cursors, rows, columns, extra)
