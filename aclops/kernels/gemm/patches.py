"""The A operand of an indirect GEMM: a patch of the input, and tables of offsets into it.

The patch holds what one block of rows reads in one chunk of the depth, with its padding. A[row, k]
lies at the sum of two offsets, so a convolution unfolds nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from aclops.codegen.dsl import (
    INT64, UINT8, OutAddress, Plan, Ptr, Struct, Table, View, address_of, fill_bytes, new_table,
    pointer, round_up, stack, subroutine,
)  # fmt: skip
from aclops.core.sizes import apply
from aclops.kernels.gemm.boxes import COLUMNS, NO_AXIS, Box, Region, each_slab
from aclops.kernels.gemm.microkernels import Microkernel
from aclops.kernels.gemm.pack import Packer, packer, panel


@dataclass(unsafe_hash=True)
class Reach(Struct):
    """The index on an axis of the input: origin + major * step + minor * dilation.

    `major` and `minor` are axes of the product. An index outside the input reads zero.
    """

    major: int = NO_AXIS
    step: int = 1
    minor: int = NO_AXIS
    dilation: int = 1
    origin: int = 0
    spacing: int = 1  # the elements count as lying this far apart, with zeros between them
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


@dataclass
class _PatchAxis(Reach):
    length: int = 0  # in the input, like the stride
    stride: int = 0
    pitch: int = 0
    tap_pitch: int = 0
    # What decided where the last patch had its zeros. A thread has its own copy of these.
    before: int = 0
    beyond: int = 0
    places: int = 0
    taps: int = 0
    phase: int = 0


class Patch(Struct):
    axes: Table[_PatchAxis]
    steps: Table[int]  # the bytes for a step on each axis of the box, or a word on the depth's last
    own_steps: Table[int]  # the same in the input
    may_stay: bool  # the input may be read where it lies
    packer: Packer
    address: OutAddress
    size: int
    zero: int  # the byte that it is padded with


class Offsets(Struct):
    """The offset of each place in a box of four axes, and what the thread last made them for."""

    address: OutAddress
    steps: int = 0
    lengths: Annotated[Table[int], 4] = None  # type: ignore[assignment]


def _pitch(span: int, size: int, is_aligned: bool) -> int:
    """Long rows start on cache lines, and none is so even that rows share cache sets."""
    line = max(64 // size, 16)
    span = round_up(span, line) if span > 2 * line or is_aligned else span
    return span + line * (span * size % 1024 == 0)


def plan_patch(
    plan: Plan, x: View, reaches: Sequence[Reach], block: Sequence[int], kernel: Microkernel, *,
    may_stay: bool,
) -> Patch:  # fmt: skip
    size, pitches, span = kernel.left.size, [0] * 5, 1
    for axis in reversed(range(5)):
        pitches[axis] = span = apply(_pitch, span, size, not axis and reaches[0].unit > 1)
        span *= reaches[axis].extent(block)
    axes, steps, source, to = [], [[0] * (NO_AXIS + 1) for _ in range(2)], [], []
    for k, (reach, pitch) in enumerate(zip(reaches, pitches, strict=True), -5):
        length, stride, has_runs = x.shape[k], x.strides[k], reach.has_runs(block)
        source.append(stride * (reach.step if has_runs else 1))
        to.append(pitch * reach.spacing)
        stride, pitch = stride * x.dtype.size, pitch * size
        tap_pitch = block[reach.major] * pitch * has_runs
        fields = *vars(reach).values(), length, stride, pitch, tap_pitch
        axes.append(_PatchAxis(*fields))
        packed = (pitch, tap_pitch) if has_runs else (pitch * reach.step, pitch * reach.dilation)
        own = stride * reach.step, stride * reach.dilation
        for table, pair in zip(steps, (packed, own), strict=True):
            for axis, step in zip((reach.major, reach.minor), pair, strict=True):
                table[axis] = step if block[axis] > 1 and abs(step) < 1 << 62 else 0
    for table in steps:
        table[COLUMNS - 1] *= kernel.kr
    return Patch(
        axes=axes, steps=steps[0], own_steps=steps[1], may_stay=may_stay, size=span * size,
        packer=packer(x.dtype, source, kernel.left, to), address=panel(plan, span, size),
        zero=kernel.zero,
    )  # fmt: skip


@subroutine
def _span(axis: _PatchAxis, box: Box) -> tuple[int, int, int]:
    """The index for the box's first element, the lowest index, and the one past the highest."""
    first = axis.origin + box.start[axis.major] * axis.step + box.start[axis.minor] * axis.dilation
    places = (box.length[axis.major] + axis.unit - 1) & -axis.unit
    reach = (box.length[axis.minor] - 1) * axis.dilation
    return first, first + min(reach, 0), first + (places - 1) * axis.step + max(reach, 0) + 1


@subroutine
def pack_patch(packer: Packer, patch: Patch, x: int, box: Box, context: Any) -> None:
    """Gives the packer the part of the patch that lies inside the input."""
    regions, lengths = new_table(Region, 2), stack(5, INT64)
    source, to, run, runs = regions[0], regions[1], 0, 1
    while run < runs:
        rest, runs, is_empty = run, 1, False
        source.address, to.address = x, patch.address
        for k in range(5):
            axis = patch.axes[k]
            first, start, stop = _span(axis, box)
            step, spacing = 1, axis.spacing
            if spacing > 1:
                to.address += -start % spacing * axis.pitch
                start, stop = -(-start // spacing), -(-stop // spacing)
            skipped, count = max(-start, 0), min(stop, axis.length) - start
            if axis.tap_pitch:
                taps = box.length[axis.minor]
                tap, rest, runs = rest % taps, rest // taps, runs * taps
                start, step = first + tap * axis.dilation, axis.step
                skipped = max(-(start // step), 0)
                count = min(box.length[axis.major], -((start - axis.length) // step))
                to.address += tap * axis.tap_pitch
            source.address += (start + skipped * step) * axis.stride
            to.address += skipped * spacing * axis.pitch
            source.strides[k], to.strides[k] = step * axis.stride, spacing * axis.pitch
            lengths[k] = count - skipped
            is_empty |= count <= skipped
        if not is_empty:
            each_slab(packer, regions, 2, lengths, lengths[4], context)
        run += 1


@subroutine
def fetch_patch(patch: Patch, x: int, box: Box) -> tuple[int, Ptr]:
    """Packs the patch if need be. Gives its first element's address, and the steps that apply."""
    own, packed, is_inside, has_moved = x, patch.address, True, False
    for k in range(5):
        axis = patch.axes[k]
        first, start, stop = _span(axis, box)
        before, beyond = min(start, 0), max(stop - (axis.length - 1) * axis.spacing - 1, 0)
        is_inside &= (before == 0) & (beyond == 0) & (axis.spacing == 1)
        own += first * axis.stride
        packed += 0 if axis.tap_pitch else (first - start) * axis.pitch
        places, taps = box.length[axis.major], box.length[axis.minor]
        phase = start % axis.spacing if axis.spacing > 1 else 0
        has_moved |= (axis.before != before) | (axis.beyond != beyond) | (axis.phase != phase)
        has_moved |= (axis.places != places) | (axis.taps != taps)
        axis.before, axis.beyond, axis.phase = before, beyond, phase
        axis.places, axis.taps = places, taps
    if is_inside and patch.may_stay:
        return own, patch.own_steps
    if has_moved and not is_inside:
        fill_bytes(pointer(patch.address, UINT8), patch.zero, patch.size)
    pack_patch(patch.packer, patch, x, box, 0)
    return packed, patch.steps


@subroutine
def list_offsets(table: Offsets, lengths: Ptr, steps: Ptr) -> Ptr:
    offsets: Ptr = pointer(table.address, INT64)
    is_current = table.steps == address_of(steps)
    for axis in range(4):
        is_current &= table.lengths[axis] == lengths[axis]
        table.lengths[axis] = lengths[axis]
    table.steps, offsets[0], count = address_of(steps), 0, 1
    for axis in range(-1 if is_current else 3, -1, -1):
        for place in range(count, count * lengths[axis]):
            offsets[place] = offsets[place - count] + steps[axis]
        count *= lengths[axis]
    return offsets
