"""Packs all the panels of a GEMM's right operand in a step of their own, for the threads to share.

They lie in the order in which a block of rows reads them: chunk by chunk of the depth, and within
a chunk by columns. A dtype that the microkernel widens stays narrow, so they are no larger than
the operand but for the padding of the last panel.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any

from aclops.codegen.dsl import (
    INT64, DType, OutAddress, Plan, Struct, Table, View, ceil_div, dense_strides, kernel, lanes_of,
    new, new_table, round_up, stack, subroutine,
)  # fmt: skip
from aclops.kernels.elementwise.copy import unbroadcast
from aclops.kernels.gemm.boxes import (
    COLUMNS, DEPTH, Box, Region, each_slab, panel_region, region_of, tensor_region,
)  # fmt: skip
from aclops.kernels.gemm.interleave import panel_packer
from aclops.kernels.gemm.microkernels import Microkernel
from aclops.kernels.gemm.pack import Packer
from aclops.kernels.iter.ndindex import (
    MAX_AXES, IterSpace, batch_space, iter_space, offset_of, seek,
)  # fmt: skip

_SPAN = 64  # columns in an item, about
_BYTE_NANOSECONDS = 0.1


class PanelLayout(Struct):
    kr: int
    nr: int
    size: int  # of an element
    # Only where all the panels are packed: the operand's shape, in whole words and panels.
    depth: Annotated[Table[int], 4] = None  # type: ignore[assignment]
    columns: int = 0


def layout_of(shape: Sequence[int], dtype: DType, kr: int, nr: int) -> PanelLayout:
    *outer, inner, columns = shape[-5:]
    depth = [*outer, round_up(inner, kr)]
    return PanelLayout(kr=kr, nr=nr, size=dtype.size, depth=depth, columns=round_up(columns, nr))


@subroutine
def padded_depth(layout: PanelLayout, box: Box) -> int:
    length, kr = box.length + DEPTH, layout.kr
    depth: int = length[0] * length[1] * length[2] * ((length[3] + kr - 1) & -kr)
    return depth


@subroutine
def panel_offset(layout: PanelLayout, box: Box, column: int) -> int:
    """Among all the panels, the bytes before the one for a chunk and a column."""
    before, face = 0, 1
    for axis in range(4):
        before = before * layout.depth[axis] + face * box.start[DEPTH + axis]
        face *= box.length[DEPTH + axis]
    depth: int = padded_depth(layout, box)
    return (before * layout.columns + column * depth) * layout.size


@subroutine
def pack_chunk(
    packer: Packer, layout: PanelLayout, to: int, source: Region, base: int, box: Box,
    column: int, width: int, context: Any,
) -> None:  # fmt: skip
    """Gives the packer some columns of the box's chunk, and their panels."""
    pair, lengths = new_table(Region, 2), stack(4, INT64)
    for axis in range(4):
        lengths[axis] = box.length[DEPTH + axis]
    lengths[3] = (lengths[3] + layout.kr - 1) & -layout.kr
    tensor_region(pair, base, source, box.start + DEPTH, column)
    panel_region(pair + 1, to, lengths, layout.nr * layout.size, layout.size)
    each_slab(packer, pair, 2, box.length + DEPTH, width, context)


@kernel
def _prepack(
    begin: int, end: int, source: Region, panels: OutAddress, packer: Packer, layout: PanelLayout,
    shape: Table[int], block: Table[int], blocks: IterSpace, batch: IterSpace,
) -> None:  # fmt: skip
    """The shape and the block are those of the depth and the columns."""
    box, place = new(Box), stack(MAX_AXES, INT64)
    for item in range(begin, end):
        number = seek(blocks, place, item)
        for axis in range(5):
            box.start[DEPTH + axis] = start = place[4 - axis] * block[axis]
            box.length[DEPTH + axis] = min(block[axis], shape[axis] - start)
        seek(batch, place, number)
        column, step = box.start[COLUMNS], padded_depth(layout, box) * layout.size
        to = panels + offset_of(batch, place, 1) + panel_offset(layout, box, column)
        base = source.address + offset_of(batch, place, 0)
        pack_chunk(packer, layout, to, source, base, box, column, box.length[COLUMNS], step)


def prepacked(plan: Plan, right: View, kernel: Microkernel, chunk: Sequence[int], nr: int) -> View:
    """The panels, under the operand's shape. Only the strides of the batch axes mean anything."""
    batch, shape = unbroadcast(right).shape[:-5], right.shape[-5:]
    dtype = right.dtype if right.dtype.size < kernel.right.size else kernel.right
    layout, block = layout_of(shape, dtype, kernel.kr, nr), (*chunk, round_up(_SPAN, nr))
    memory = plan.scratch((*batch, math.prod(layout.depth) * layout.columns), dtype)  # type: ignore[call-overload]
    panels = memory.strided((*batch, *shape), (*memory.strides[:-1], *dense_strides(shape)))
    source, counts = right.strided(panels.shape, right.strides), [*map(ceil_div, shape, block)]
    items, lanes = math.prod((*batch, *counts)), lanes_of(kernel.sums)
    plan.launch(
        _prepack, items, memory.size * dtype.size * _BYTE_NANOSECONDS / items,
        source=region_of(source), panels=memory, layout=layout, shape=shape, block=block,
        packer=panel_packer(right.dtype, right.strides, dtype, kernel.kr, nr, lanes),
        blocks=iter_space(counts[::-1]), batch=batch_space([source, panels], 5),
        name=f"pack {right.name}",
    )  # fmt: skip
    return panels.expand(right.shape)
