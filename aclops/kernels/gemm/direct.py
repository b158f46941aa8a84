"""GEMM for a small B, which is read where it lies: packing it would cost more than it saves."""

from __future__ import annotations

import math
from contextlib import nullcontext

from aclops.codegen.dsl import (
    INT64, Address, Fault, OutAddress, Plan, Table, View, Written, ceil_div, count_of, kernel, new,
    new_table, round_up, stack,
)  # fmt: skip
from aclops.kernels.gemm import gemv
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.boxes import byte_strides
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.pack import Packer, aim, pack, packer, panel
from aclops.kernels.gemm.split_k import MatrixBlocks, enter_block, partial_sums
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS, GemmUkernel, best_tile
from aclops.kernels.iter.ndindex import MAX_AXES, iter_space, offset_of
from aclops.kernels.iter.tiling import MAX_OPERANDS, Cursor, TileBody

_DOT_ROWS = 16
SMALL_BYTES = 64 << 10  # of the right operand
_SUMS_BYTES = 32 << 10
_BYTE_CYCLES = 0.06


class _Matrix(Cursor):
    address: Address
    batch_stride: int  # on the fastest batch axis


@kernel
def multiply_in_place(
    begin: int, end: int, matrices: Table[_Matrix], job: MatrixBlocks,
    ukernels: Table[GemmUkernel], nr: int, packers: Table[Packer], epilogue: TileBody,
    panels: Table[OutAddress], a_pitch: int, fault: Fault,
) -> None:  # fmt: skip
    """The matrices are A, B, the epilogue's sources and the output. The panels: A, B and C."""
    bases, place = stack(MAX_OPERANDS, INT64), stack(MAX_AXES, INT64)
    cursors, source, start = new_table(Cursor, MAX_OPERANDS), new(Cursor), new(Cursor)
    a, b, c, out, size = new(Cursor), new(Cursor), new(Cursor), count_of(matrices) - 1, job.size
    shape, x, y = job.items.shape, matrices[0], matrices[1]
    height = width = first = stop = steps = 0
    for item in range(begin, end):
        if steps:  # the next matrix of a batch of small ones, found without dividing
            steps -= 1
            for k in range(out + 1):
                bases[k] += matrices[k].batch_stride
        else:
            _, _, height, width, first, stop = enter_block(job, place, item)
            for k in range(out + 1):
                bases[k] = matrices[k].address + offset_of(job.items, place, k)
            if shape[0] * shape[1] == 1 and job.items.axes > 3:
                steps = shape[2] - 1 - place[2]
        whole = width - width % nr
        sums, pitch = (panels[2], job.pitch) if epilogue else (bases[out], matrices[out].row_stride)
        for k in range(first, stop, job.kc):
            length = min(job.kc, stop - k)
            aim(a, bases[0] + k * x.column_stride, x.row_stride, x.column_stride)
            aim(b, bases[1] + k * y.row_stride, y.row_stride, y.column_stride)
            if packers[0].body:
                aim(source, a.address, a.row_stride, a.column_stride)
                pack(packers[0], source, aim(a, panels[0], a_pitch, size), height, length)
            if packers[1].body:
                aim(source, b.address, b.row_stride, b.column_stride)
                pack(packers[1], source, aim(b, panels[1], job.pitch, size), length, width)
            for edge in range(0 if whole else 1, 2 if whole < width else 1):
                b.address += edge * whole * b.column_stride
                aim(c, sums + edge * whole * size, pitch, size)
                aim(start, c.address * (k > first), pitch, size)
                count = width - whole if edge else whole
                ukernels[edge](c, start, a, b, height, count, length, 0)
        if epilogue:
            aim(cursors[0], sums, pitch, size)
            for k in range(2, out + 1):
                aim(cursors[k - 1], bases[k], matrices[k].row_stride, matrices[k].column_stride)
            epilogue(cursors, height, width, fault)


def is_small(b: View) -> bool:
    return b.shape[-2] * round_up(b.shape[-1], 16) * b.dtype.compute.size <= SMALL_BYTES


def _has_rows(b: View) -> bool:
    return b.strides[-1] == 1 or b.shape[-1] == 1


def _takes_dots(a: View, b: View) -> bool:
    """Transposing B costs less than summing the lanes of many rows."""
    rows, is_by_columns = a.shape[-2], b.strides[-2] == 1 and b.strides[-1] != 1
    return is_by_columns and rows <= _DOT_ROWS and b.shape[-2] >= 16 * rows


def multiply_directly(plan: Plan, out: View, a: View, b: View, epilogue: Epilogue) -> None:
    """For views that have the same batch axes, and are not empty."""
    compute, (*batch, rows, columns), depth = out.dtype.compute, out.shape, a.shape[-1]
    size, by_dots = compute.size, _takes_dots(a, b)
    packs_a = a.dtype is not compute or (by_dots and a.strides[-1] != 1)
    packs_b = not (by_dots or _has_rows(b))
    tile = best_tile(rows, columns, compute if packs_b else b.dtype)
    mc, kc = rows, depth
    if not by_dots:
        kc = even_share(depth, 256, 16)
        row_bytes = (round_up(columns, 16) + min(depth, kc)) * size
        mc = even_share(rows, max(_SUMS_BYTES // row_bytes, 48 * packs_b), tile.rows)
    blocks = [1, ceil_div(rows, mc), *reversed(batch), 1]
    cycles = tile.cycles(mc, columns) * (1 + depth)
    cycles += (depth * (columns + mc) + mc * columns) * size * _BYTE_CYCLES
    a_pitch, pitch = (round_up(n * size, 64) // 128 * 128 + 64 for n in (kc, columns))

    is_fused = epilogue.runs_along(out, -1)
    own = epilogue if is_fused else PLAIN
    whole = nullcontext(out.unsqueeze(0))
    with plan.scope(), whole if is_fused else partial_sums(plan, out, 1, epilogue) as sums:
        views = [*(view.unsqueeze(0) for view in (a, b, *own.sources)), sums]
        is_stored = not (own.is_plain and sums.dtype is compute)
        matrices, strides = [], []
        for k, view in enumerate(views):
            across, down, *rest = reversed(byte_strides(view))
            strides.append([0, down * mc * (k != 1), *rest])
            matrices.append(_Matrix(
                address=Written(view) if view is sums else view,
                row_stride=down, column_stride=across, batch_stride=rest[0],
            ))  # fmt: skip
        job = MatrixBlocks(
            items=iter_space(blocks, strides), rows=rows, columns=columns, depth=depth,
            mc=mc, nc=columns, kc=kc, size=size, pitch=pitch,
        )  # fmt: skip
        panels = packs_a * mc * a_pitch, packs_b * kc * pitch, is_stored * mc * pitch
        plan.launch(
            multiply_in_place, math.prod(blocks), 10 + cycles * CYCLE_NANOSECONDS,
            matrices=matrices, job=job, epilogue=own.routine(sums, -1) if is_stored else None,
            nr=1 if by_dots else tile.columns, a_pitch=a_pitch,
            ukernels=[gemv.best_gemv(rows, b.dtype)] if by_dots else tile.ukernels(columns),
            packers=[packer(view.dtype, view.strides, compute, (0, 1)) if is_packed else None
                     for view, is_packed in ((a, packs_a), (b, packs_b))],
            panels=[panel(plan, count) for count in panels],
            name="dot products" if by_dots else "product",
            flops=2 * out.size * depth,
        )  # fmt: skip
