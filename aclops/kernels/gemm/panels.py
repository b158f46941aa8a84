"""Moves blocks of a rank-3 tensor, of any float type and strides, to and from float32 panels.

A panel has a row for each pair of the first two indices, and the third along the row.
"""

from __future__ import annotations

from aclops.codegen.control import loop, vectors
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.system import address_of, zero_bytes
from aclops.codegen.target import lanes_of
from aclops.codegen.traced import call, routine, subroutine
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOAT32, DType
from aclops.core.plan import round_up
from aclops.core.view import View
from aclops.kernels import adapters

# What a kernel knows of a tensor: strides in bytes, the first length, and how to move it.
OUTER, MIDDLE, INNER, LENGTH, ALONG_OUTER, ADAPTER, CONVERTER, IS_LARGE = range(8)
_MAX_DIRECT_PITCH = 1024
_LARGE_BYTES = 256 << 10  # a smaller tensor soon lies in the L2 cache


@routine
def convert_rows(
    to: Value, to_pitch: Value, source: Value, pitch: Value, rows: Value, columns: Value, *,
    old: DType, new: DType, pads: bool,
) -> None:  # fmt: skip
    """With `pads`, it fills the last vector of each row with zeros."""
    lanes = lanes_of(FLOAT32)
    is_one_run = (pitch == columns * old.size) & (to_pitch == columns * new.size)
    rows, columns = where(is_one_run, 1, rows), where(is_one_run, rows * columns, columns)
    for row in loop(0, rows):
        target, origin = at(to + row * to_pitch, new), at(source + row * pitch, old)
        for i, mask in vectors(columns, lanes):
            (target + i).store((origin + i).load(lanes, mask), None if pads else mask)


def describe(view: View, *, is_read: bool) -> list[int]:
    """The facts that `pack` or `unpack` needs."""
    outer, middle, inner = view.strides
    along_outer = view.shape[1] == 1 or (view.shape[0] > 1 and abs(outer) < abs(middle))
    adapter = converter = 0
    if inner != 1:
        stride = outer if along_outer else middle
        mover = (
            adapters.gatherer(view.dtype, stride, inner, 16, 16)
            if is_read
            else adapters.scatterer(view.dtype)
        )
        adapter = mover.address
    if inner == 1 or view.dtype is not FLOAT32:
        old, new = (view.dtype, FLOAT32) if is_read else (FLOAT32, view.dtype)
        converter = convert_rows(old=old, new=new, pads=is_read).address
    strides = [stride * view.dtype.size for stride in view.strides]
    is_large = view.size * view.dtype.size >= _LARGE_BYTES
    return [*strides, view.shape[0], along_outer, adapter, converter, is_large]


def pitch_for(columns: int) -> int:
    """Floats from row to row: whole cache lines, and never so even that rows share cache sets."""
    pitch = round_up(columns, 16)
    return pitch if pitch % 128 else pitch + 16


@subroutine
def as_panel(
    tensor: Ptr, facts: Ptr, first: int, outers: int, second: int, middles: int, third: int
) -> tuple[int, int]:
    """The address and the pitch in bytes, if a block can be used where it lies. Else zeros."""
    outer, middle = facts[OUTER], facts[MIDDLE]
    pitch = outer if middles == 1 else middle
    is_even = outer == middles * pitch and 0 < pitch <= _MAX_DIRECT_PITCH
    if (
        facts[INNER] == 4
        and not facts[ADAPTER]
        and is_even
        and 0 <= first <= facts[LENGTH] - outers
    ):
        return address_of(tensor) + first * outer + second * middle + 4 * third, pitch
    return 0, 0


@subroutine
def _slabs(
    facts: Ptr, outers: int, middles: int, pitch: int
) -> tuple[int, int, int, int, int, int]:
    """Cuts a block into slabs of evenly spaced rows.

    Gives the number of slabs and of rows in each, and for each of the two its stride in the
    tensor and in the panel.
    """
    outer, middle = facts[OUTER], facts[MIDDLE]
    if facts[ALONG_OUTER] or (middles == 1 and not facts[ADAPTER]):
        return middles, outers, middle, pitch, outer, middles * pitch
    if outer == middles * middle:
        return 1, outers * middles, 0, 0, middle, pitch
    return outers, middles, outer, middles * pitch, middle, pitch


@subroutine
def pack(
    panel: Ptr, pitch: int, tensor: Ptr, facts: Ptr,
    first: int, outers: int, second: int, middles: int, third: int, columns: int,
) -> None:  # fmt: skip
    """Fills a panel, whose pitch counts floats. First indices outside the tensor give zeros."""
    before = min(max(-first, 0), outers)
    inside = max(min(first + outers, facts[LENGTH]) - first - before, 0)
    span = middles * pitch
    if inside < outers:
        zero_bytes(panel, 4 * before * span)
        zero_bytes(panel + (before + inside) * span, 4 * (outers - before - inside) * span)
    origin = address_of(tensor) + (first + before) * facts[OUTER] + second * facts[MIDDLE]
    slabs, rows, slab_stride, slab_pitch, stride, step = _slabs(facts, inside, middles, 4 * pitch)
    for slab in range(slabs if inside else 0):
        source = origin + third * facts[INNER] + slab * slab_stride
        to, source_pitch = address_of(panel + before * span) + slab * slab_pitch, stride
        if facts[ADAPTER]:
            # 16-bit values wait in the second half of their row, and widen from the front.
            raw = to + (2 * min((columns + 15) & -16, pitch) if facts[CONVERTER] else 0)
            call(facts[ADAPTER], raw, step, source, stride, facts[INNER], rows, columns)
            source, source_pitch = raw, step
        if facts[CONVERTER]:
            call(facts[CONVERTER], to, step, source, source_pitch, rows, columns)


@subroutine
def unpack(
    panel: Ptr, pitch: int, tensor: Ptr, facts: Ptr,
    first: int, outers: int, second: int, middles: int, third: int, columns: int,
) -> None:  # fmt: skip
    """Stores a panel in the tensor, and may spoil the panel."""
    origin = address_of(tensor) + first * facts[OUTER] + second * facts[MIDDLE]
    slabs, rows, slab_stride, slab_pitch, stride, step = _slabs(facts, outers, middles, 4 * pitch)
    for slab in range(slabs):
        to = origin + third * facts[INNER] + slab * slab_stride
        source = address_of(panel) + slab * slab_pitch
        if not facts[ADAPTER]:
            call(facts[CONVERTER], to, stride, source, step, rows, columns)
            continue
        if facts[CONVERTER]:
            call(facts[CONVERTER], source, step, source, step, rows, columns)
        call(facts[ADAPTER], source, step, to, stride, facts[INNER], rows, columns)
