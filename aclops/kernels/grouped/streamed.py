"""Few rows of one group, as in decoding: its weights stream past the GEMV microkernels."""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen.dsl import (
    UINT8, DType, Fault, OutAddress, Plan, Struct, Table, View, ceil_div, count_of, new, pointer,
    round_up, subroutine, zero_bytes,
)  # fmt: skip
from aclops.core.sizes import apply
from aclops.kernels.gemm.axpy import axpy_ukernel, spare_rows
from aclops.kernels.gemm.gemv import Block, GemvUkernel, dots_ukernel, pack_rows
from aclops.kernels.gemm.pack import Packer, aim, pack, packer, panel
from aclops.kernels.gemm.streamed_blocking import choose_format, choose_tile, prefetch_distance
from aclops.kernels.grouped.schedule import RowBlock
from aclops.kernels.grouped.stacks import (
    Matrices, Results, StackedWeights, WeightMatrices, element, store, weight,
)  # fmt: skip
from aclops.kernels.iter.tiling import Cursor

NC = 4096
_HEIGHTS = (1, 2, 3, 4, 6, 8, 12, 16)  # that have a microkernel each
_SLACK = 256  # columns, for the whole tiles at an edge
_DEPTH, _AXPY_DEPTH = 8192, 1024  # of a chunk


class _Height(Struct):
    """How so many rows, or fewer, are multiplied."""

    rows: int
    ukernel: GemvUkernel
    pack_a: Packer
    a_size: int
    c_rows: int
    pieces: int  # of the columns, which are streams of their own
    ahead: int


class Streaming(Struct):
    heights: Table[_Height]
    kc: int
    group: int
    a: OutAddress
    a_pitch: int
    c: OutAddress
    packers: Table[Packer]  # of the scales and of the offsets
    panels: Table[OutAddress]
    factor_pitch: int


@subroutine
def multiply_few(
    job: Streaming, block: RowBlock, left: int, width: int, x: Matrices, b: WeightMatrices,
    factors: Table[Matrices], results: Results, fault: Fault,
) -> None:  # fmt: skip
    given: Any = new(Block)
    source, to, c, size, number = new(Cursor), new(Cursor), new(Cursor), results.size, 0
    while job.heights[number].rows < block.height:
        number += 1
    own, group, pitch = job.heights[number], block.group, (width + _SLACK) * size & -128 | 64
    given.pitch, given.strip_pitch, given.ahead = b.pitch, b.strip_pitch, own.ahead
    given.spread, given.last = -(-width // own.pieces), width - 1
    given.scales, given.offsets, given.factor_pitch = job.panels[0], job.panels[1], job.factor_pitch
    down, across = (size, job.factor_pitch) if b.by_columns else (job.factor_pitch, size)
    zero_bytes(pointer(job.c, UINT8), own.c_rows * pitch)
    for k in range(0, block.stop, job.kc):
        depth = min(job.kc, block.stop - k)
        for f in range(count_of(job.packers)):
            if job.packers[f].body:
                each = factors[f]
                address = element(each, group, k // job.group, left)
                aim(source, address, each.row_stride, each.column_stride)
                aim(to, job.panels[f], down, across)
                pack(job.packers[f], source, to, -(-depth // job.group), width)
        aim(source, element(x, 0, block.top, k), x.row_stride, x.column_stride)
        pack(own.pack_a, source, aim(to, job.a, job.a_pitch, own.a_size), block.height, depth)
        given.address = weight(b, group, k, left)
        own.ukernel(aim(c, job.c, pitch, size), to, given, block.height, given.spread, depth)
    store(results, job.c, pitch, group, block.top, left, block.height, width, fault)


def plan_streaming(
    plan: Plan, x: View, weights: StackedWeights, sums: DType, rows: int, nc: int
) -> Streaming:
    """For groups of up to so many rows, and `nc` columns at a time. The rows of x are contiguous.

    It applies no scale that serves a whole column.
    """
    first, depth, heights = weights.first, x.shape[1], []
    for count in _HEIGHTS:
        form = choose_format(first, x.dtype, sums, count)
        tile = choose_tile(form, count)
        heights.append(_Height(
            rows=count, a_size=form.left.size, ahead=prefetch_distance(form, tile),
            ukernel=(dots_ukernel if form.by_columns else axpy_ukernel)(form=form, tile=tile),
            pack_a=Packer(body=pack_rows(dtype=x.dtype, form=form)),
            c_rows=tile.rows * tile.passes + spare_rows(form, tile),
            pieces=tile.width if form.by_columns and not form.strip else 1,
        ))  # fmt: skip
        if count >= rows:
            break
    most = _DEPTH if first.by_columns and not first.strips else _AXPY_DEPTH
    kc = round_up(apply(min, depth, most), math.lcm(64, int(first.group) or 1))
    groups, room, a_pitch = ceil_div(kc, first.group or kc), nc + _SLACK + 16, kc * sums.size + 64
    factors = first.scales if first.group else None, first.offsets
    layout = (1, 0) if first.by_columns else (0, 1)
    return Streaming(
        heights=heights, kc=kc, group=first.group or depth, a_pitch=a_pitch,
        a=panel(plan, heights[-1].rows, a_pitch),
        c=panel(plan, max(each.c_rows for each in heights), room, sums.size),
        packers=[view and packer(view.dtype, view.strides, sums, layout) for view in factors],
        panels=[view and panel(plan, groups, room, sums.size) for view in factors],
        factor_pitch=(groups if first.by_columns else room) * sums.size,
    )  # fmt: skip
