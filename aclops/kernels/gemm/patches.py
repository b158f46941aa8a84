"""The left operand of a product: a patch of the input, and a table of offsets for each index.

The patch holds what one block of rows reads in one chunk of the depth, with its padding. A[row, k]
lies at the sum of two offsets, so a convolution unfolds nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from aclops.codegen.dsl import INT64, Ptr, View, address_of, round_up, stack, subroutine, zero_bytes
from aclops.kernels.gemm.boxes import COLUMNS, LENGTH, NO_AXIS, PART_WORDS, each_slab

# A kernel knows of each of the input's five axes the fields of its `Reach`, and then these.
MAJOR, STEP, MINOR, DILATION, ORIGIN, SPACING, UNIT = range(7)
SIZE, STRIDE, PITCH, TAP_PITCH, AXIS_WORDS = range(7, 12)
# The axes are followed by the bytes for a step on each axis of the box, in the patch and in the
# input itself, then by the size of the patch and whether the input may be read where it lies.
PATCH_STEPS = 5 * AXIS_WORDS
OWN_STEPS = PATCH_STEPS + LENGTH
PATCH_BYTES = OWN_STEPS + LENGTH
MAY_STAY = PATCH_BYTES + 1
OUTLINE_WORDS = 1 + 5 * 5
_TWO_PARTS = 2 * PART_WORDS


class Reach(NamedTuple):
    """The index on an axis of the input: origin + major * step + minor * dilation.

    `major` and `minor` are axes of the product. An index outside the input reads zero.
    """

    major: int = NO_AXIS
    step: int = 1
    minor: int = NO_AXIS
    dilation: int = 1
    origin: int = 0
    spacing: int = (
        1  # the input counts as having this many places, less one, of zeros between its own
    )
    unit: int = 1  # the patch reaches as far as if the major length were a multiple of this

    def window(self, block: Sequence[int]) -> int:
        places = round_up(block[self.major], self.unit)
        return (places - 1) * self.step + (block[self.minor] - 1) * abs(self.dilation) + 1

    def has_runs(self, block: Sequence[int]) -> bool:
        """Whether the patch has a run for each tap, in place of a window that has wide gaps."""
        if self.major == COLUMNS and self.step > 1:
            return True
        runs = block[self.major] * block[self.minor]
        return self.unit == self.spacing == 1 and 2 * runs - 1 <= self.window(block) > runs

    def extent(self, block: Sequence[int]) -> int:
        runs = block[self.major] * block[self.minor]
        return runs if self.has_runs(block) else self.window(block)


def patch_words(
    x: View, reaches: Sequence[Reach], block: Sequence[int], *, may_stay: bool
) -> tuple[list[int], list[int]]:
    """What the kernel needs, and the patch's strides in elements."""
    size, pitches, span = x.dtype.compute.size, [0] * 5, 1
    for axis in reversed(range(5)):
        # Long rows start on cache lines, and none is so even that rows share cache sets.
        span = round_up(span, 16) if span > 32 or reaches[axis].unit > 1 else span
        pitches[axis] = span = span + 16 * (span * size % 1024 == 0)
        span *= reaches[axis].extent(block)
    words, steps = [], [[0] * LENGTH, [0] * LENGTH]
    for reach, length, stride, pitch in zip(
        reaches, x.shape[-5:], x.strides[-5:], pitches, strict=True
    ):
        stride, pitch = stride * x.dtype.size, pitch * size
        tap_pitch = block[reach.major] * pitch * reach.has_runs(block)
        words += [*reach, length, stride, pitch, tap_pitch]
        packed = (pitch, tap_pitch) if tap_pitch else (pitch * reach.step, pitch * reach.dilation)
        own = stride * reach.step, stride * reach.dilation
        for table, pair in zip(steps, (packed, own), strict=True):
            for axis, step in zip((reach.major, reach.minor), pair, strict=True):
                table[axis] = step if block[axis] > 1 and abs(step) < 1 << 62 else 0
    return [*words, *steps[0], *steps[1], span * size, may_stay], pitches


def patch_size(reaches: Sequence[Reach], block: Sequence[int]) -> int:
    return math.prod(reach.extent(block) for reach in reaches)


@subroutine
def _span(axis: Ptr, box: Ptr) -> tuple[int, int, int]:
    """The index for the box's first element, the lowest index, and the one past the highest."""
    first = axis[ORIGIN] + box[axis[MAJOR]] * axis[STEP] + box[axis[MINOR]] * axis[DILATION]
    places = (box[LENGTH + axis[MAJOR]] + axis[UNIT] - 1) & -axis[UNIT]
    reach = (box[LENGTH + axis[MINOR]] - 1) * axis[DILATION]
    return first, first + min(reach, 0), first + (places - 1) * axis[STEP] + max(reach, 0) + 1


@subroutine
def move_patch(mover: Ptr, patch: Ptr, x: int, axes: Ptr, box: Ptr, lines: Ptr) -> None:
    """Gives the mover the part of the patch that lies inside the input."""
    parts, lengths = stack(_TWO_PARTS, INT64), stack(5, INT64)
    run, runs = 0, 1
    while run < runs:
        rest, runs, is_empty = run, 1, False
        parts[0], parts[PART_WORDS] = x, address_of(patch)
        for k in range(5):
            axis = axes + k * AXIS_WORDS
            first, start, stop = _span(axis, box)
            step, spacing = 1, axis[SPACING]
            if spacing > 1:
                parts[PART_WORDS] += -start % spacing * axis[PITCH]
                start, stop = -(-start // spacing), -(-stop // spacing)
            skipped, count = max(-start, 0), min(stop, axis[SIZE]) - start
            if axis[TAP_PITCH]:
                taps = box[LENGTH + axis[MINOR]]
                tap, rest, runs = rest % taps, rest // taps, runs * taps
                start, step = first + tap * axis[DILATION], axis[STEP]
                skipped = max(-(start // step), 0)
                count = min(box[LENGTH + axis[MAJOR]], -((start - axis[SIZE]) // step))
                parts[PART_WORDS] += tap * axis[TAP_PITCH]
            parts[0] += (start + skipped * step) * axis[STRIDE]
            parts[PART_WORDS] += skipped * spacing * axis[PITCH]
            parts[1 + k], parts[PART_WORDS + 1 + k] = step * axis[STRIDE], spacing * axis[PITCH]
            lengths[k] = count - skipped
            is_empty |= count <= skipped
        if not is_empty:
            each_slab(mover, parts, 2, lengths, lengths[4], lines)
        run += 1


@subroutine
def _replace(word: Ptr, value: int) -> bool:
    differs: bool = word[0] != value
    word[0] = value
    return differs


@subroutine
def fetch_patch(
    mover: Ptr, patch: Ptr, x: int, axes: Ptr, box: Ptr, outline: Ptr
) -> tuple[int, int]:
    """Packs the patch if need be. Gives its first element's address, and which steps apply.

    `outline` remembers where the patch has its zeros. Its first word is 0 while it has none.
    """
    own, packed, is_inside, has_moved = x, address_of(patch), True, False
    for k in range(5):
        axis, known = axes + k * AXIS_WORDS, outline + (1 + 5 * k)
        first, start, stop = _span(axis, box)
        beyond = stop - (axis[SIZE] - 1) * axis[SPACING] - 1
        is_inside &= (start >= 0) & (beyond <= 0) & (axis[SPACING] == 1)
        own += first * axis[STRIDE]
        packed += 0 if axis[TAP_PITCH] else (first - start) * axis[PITCH]
        has_moved |= _replace(known, min(start, 0)) | _replace(known + 1, max(beyond, 0))
        has_moved |= _replace(known + 2, box[LENGTH + axis[MAJOR]])
        has_moved |= _replace(known + 3, box[LENGTH + axis[MINOR]])
        has_moved |= _replace(known + 4, start % axis[SPACING] if axis[SPACING] > 1 else 0)
    if is_inside and axes[MAY_STAY]:
        return own, OWN_STEPS
    if not is_inside and (_replace(outline, 1) or has_moved):
        zero_bytes(patch, axes[PATCH_BYTES])
    move_patch(mover, patch, x, axes, box, axes)
    return packed, PATCH_STEPS


@subroutine
def list_offsets(table: Ptr, lengths: Ptr, steps: Ptr) -> None:
    """Fills in the offset of each place in a box of four axes. Five words before it say which."""
    is_current = table[-1] == address_of(steps)
    for axis in range(4):
        is_current &= table[axis - 5] == lengths[axis]
        table[axis - 5] = lengths[axis]
    if is_current:
        return
    table[-1], table[0], count = address_of(steps), 0, 1
    for axis in range(3, -1, -1):
        for place in range(count, count * lengths[axis]):
            table[place] = table[place - count] + steps[axis]
        count *= lengths[axis]
