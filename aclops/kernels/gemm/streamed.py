"""Few rows times a large matrix, as in decoding: the weights stream by once, in any format."""

from __future__ import annotations

import math
from contextlib import nullcontext
from typing import Any

from aclops.codegen.dsl import (
    INT64, UINT8, Address, Fault, OutAddress, Plan, Table, View, Written, ceil_div, count_of,
    kernel, new, new_table, pointer, round_up, stack, zero_bytes,
)  # fmt: skip
from aclops.core.plan import Streams
from aclops.core.sizes import apply
from aclops.kernels.elementwise.copy import dense, unbroadcast
from aclops.kernels.gemm.axpy import axpy_ukernel, spare_rows
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.boxes import byte_strides
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.formats import Format, Weights
from aclops.kernels.gemm.gemv import Block, GemvUkernel, Tile, dots_ukernel, pack_rows
from aclops.kernels.gemm.pack import Packer, aim, pack, packer, panel
from aclops.kernels.gemm.split_k import MatrixBlocks, enter_block, partial_sums
from aclops.kernels.gemm.streamed_blocking import Blocks, choose_blocks, choose_format, choose_tile
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS
from aclops.kernels.iter.ndindex import MAX_AXES, iter_space, offset_of
from aclops.kernels.iter.tiling import MAX_OPERANDS, Cursor, TileBody

FEW_ROWS = 16
_AHEAD = 768  # bytes that a microkernel prefetches along a stream, for each pass
_IDLE_BYTES = 128 << 10  # that a waiting thread prefetches
_BYTE_CYCLES = 0.1


class _Matrix(Cursor):
    address: Address


class _Factor(_Matrix):
    packer: Packer
    panel: OutAddress


class _Streamed(MatrixBlocks):
    all_columns: int  # an item has the same block of each piece of `columns`
    ukernel: GemvUkernel
    b: Block
    b_step: int  # from one chunk of the depth to the next
    group: int
    by_columns: bool
    pack_a: Packer
    a: OutAddress
    a_pitch: int
    a_size: int
    c: OutAddress
    c_bytes: int
    store: TileBody


@kernel
def multiply_streamed(
    begin: int, end: int, job: _Streamed, matrices: Table[_Matrix], factors: Table[_Factor],
    fault: Fault,
) -> None:  # fmt: skip
    """The matrices are A, B, the epilogue's sources and the output. The factors: any scales, and
    any offsets."""
    place, cursors = stack(MAX_AXES, INT64), new_table(Cursor, MAX_OPERANDS)
    a, source, to, size = new(Cursor), new(Cursor), new(Cursor), job.size
    b: Any = job.b
    held, x = (0, 0, 0), matrices[0]
    if count_of(factors):
        b.scales, b.offsets = factors[0].panel, factors[count_of(factors) - 1].panel
    across, down = (b.factor_pitch, size) if job.by_columns else (size, b.factor_pitch)
    for item in range(begin, end):
        _, left, height, width, first, stop = enter_block(job, place, item)
        rows = x.address + offset_of(job.items, place, 0) + first * x.column_stride
        if (rows, first, height) != held:
            held = rows, first, height
            aim(source, rows, x.row_stride, x.column_stride)
            pack(job.pack_a, source, aim(a, job.a, job.a_pitch, job.a_size), height, stop - first)
        zero_bytes(pointer(job.c, UINT8), job.c_bytes)
        weights = matrices[1].address + offset_of(job.items, place, 1)
        b.last = job.all_columns - 1 - left
        for k in range(first, stop, job.kc):
            length = min(job.kc, stop - k)
            for f in range(count_of(factors)):
                step, stride = factors[f].row_stride, factors[f].column_stride
                for piece, column in enumerate(range(left, job.all_columns, job.columns)):
                    address = factors[f].address + k // job.group * step + column * stride
                    aim(to, factors[f].panel + piece * width * across, down, across)
                    groups, count = -(-length // job.group), min(width, job.all_columns - column)
                    pack(factors[f].packer, aim(source, address, step, stride), to, groups, count)
            b.address = weights + k // job.kc * job.b_step
            aim(a, job.a + (k - first) * job.a_size, job.a_pitch, job.a_size)
            job.ukernel(aim(cursors[0], job.c, job.pitch, size), a, b, height, width, length)
        for piece, column in enumerate(range(left, job.all_columns, job.columns)):
            cursors[0].address = job.c + piece * width * size
            for k in range(2, count_of(matrices)):
                step, stride = matrices[k].row_stride, matrices[k].column_stride
                address = matrices[k].address + offset_of(job.items, place, k) + column * stride
                aim(cursors[k - 1], address, step, stride)
            job.store(cursors, height, min(width, job.all_columns - column), fault)


def _pitch(size: int) -> int:
    """An odd number of cache lines, which spreads the rows over the cache."""
    return round_up(size, 64) // 128 * 128 + 64


def _with_rows(plan: Plan, a: View) -> View:
    if a.strides[-1] == 1 or a.shape[-1] == 1:
        return a
    once = unbroadcast(a)
    return dense(plan, once.expand((*once.shape[:-1], a.shape[-1]))).expand(a.shape)


class _Layout:
    """Where the blocks of the weights lie, in bytes."""

    def __init__(self, weights: Weights, form: Format, cut: Blocks) -> None:
        b, strips = weights.data, weights.strips
        self.whole = strips.split(b) if strips else b
        self.pitch = b.strides[-1 if form.by_columns else -2] * b.dtype.size
        self.strip_pitch = strips.pitch(b) * b.dtype.size if strips else 0
        along, lines = (cut.kc, cut.nc) if form.by_columns else (cut.nc, cut.kc)
        run = along // form.strip * self.strip_pitch if strips else form.size(along)
        steps = run, lines * self.pitch
        self.down: int = steps[not form.by_columns]
        self.across: int = steps[form.by_columns]
        self.is_cut = not strips and run < b.shape[-2 if form.by_columns else -1] * b.dtype.size

    def streams(self, form: Format, tile: Tile, cut: Blocks, chunks: int, size: int) -> Streams:
        """For items that differ only in their columns, or only in their split."""
        if form.strip:
            count, spread = 4, self.strip_pitch
        elif form.by_columns:
            count, spread = cut.pieces, cut.spread * self.pitch
        else:
            count, spread = tile.lines, cut.kc // tile.lines * self.pitch
        item = self.across if cut.splits == 1 else chunks * self.down
        return Streams(self.whole, count, spread, item, apply(min, size, _IDLE_BYTES) // count)


def _factor(plan: Plan, view: View, form: Format, size: int) -> _Factor:
    to = (1, 0) if form.by_columns else (0, 1)
    down, across = (stride * view.dtype.size for stride in view.strides)
    return _Factor(
        address=view, row_stride=down, column_stride=across, panel=panel(plan, size),
        packer=packer(view.dtype, view.strides, form.sums, to),
    )  # fmt: skip


def multiply(plan: Plan, out: View, a: View, weights: Weights, epilogue: Epilogue) -> None:
    """For views that have the same batch axes, and are not empty. Factors have no batch."""
    (*batch, rows, columns), depth = out.shape, a.shape[-1]
    mc = even_share(rows, FEW_ROWS)
    form = choose_format(weights, a.dtype, epilogue.sums(out), mc)
    tile, others, size = choose_tile(form, mc), [ceil_div(rows, mc), *batch[::-1]], form.sums.size
    cut = choose_blocks(form, tile, (mc, depth, columns), math.prod(others), plan.workers)
    (pieces, spread, nc, kc, splits), b = cut, _Layout(weights, form, cut)
    blocks, chunks = [ceil_div(spread, nc), *others, splits], ceil_div(ceil_div(depth, kc), splits)

    room, groups = pieces * nc + 2 * tile.width * form.step, ceil_div(kc, form.group or kc)
    pitch, a_pitch = _pitch(room * size), _pitch(chunks * kc * form.left.size)
    factor_pitch, lines = (groups * size, room) if form.by_columns else (pitch, groups)
    block = Block(
        pitch=b.pitch, strip_pitch=b.strip_pitch, spread=spread, factor_pitch=factor_pitch,
        ahead=b.pitch if b.is_cut else _AHEAD * tile.passes, address=0, last=0, scales=0, offsets=0,
    )  # fmt: skip
    share = form.size(depth * columns) // plan.workers
    is_ordered = math.prod(others) == 1 and (splits == 1 or blocks[0] == 1)
    cycles = (
        depth / splits * pieces * nc * (form.size(2) * _BYTE_CYCLES + (mc + 1) / form.lanes) / 2
    )

    is_fused = splits == 1 and epilogue.runs_along(out, -1)
    own = epilogue if is_fused else PLAIN.of(a)
    whole = nullcontext(out.unsqueeze(0))
    with plan.scope(), whole if is_fused else partial_sums(plan, out, splits, epilogue) as sums:
        inputs = _with_rows(plan, a), weights.data, *own.sources
        matrices, strides = [], []
        for k, view in enumerate([*(view.expand((splits, *view.shape)) for view in inputs), sums]):
            across, down, *rest = reversed(byte_strides(view))
            strides.append([b.across, 0, *rest] if k == 1 else [0, down * mc, *rest])
            address = Written(view) if view is sums else b.whole if k == 1 else view
            matrices.append(_Matrix(address=address, row_stride=down, column_stride=across))
        c_bytes = (tile.rows * tile.passes + spare_rows(form, tile)) * pitch
        job = _Streamed(
            items=iter_space(blocks, strides), rows=rows, all_columns=columns, columns=spread,
            depth=depth, mc=mc, nc=nc, kc=kc, size=size, pitch=pitch, b=block, b_step=b.down,
            ukernel=(dots_ukernel if form.by_columns else axpy_ukernel)(form=form, tile=tile),
            group=form.group or depth, by_columns=form.by_columns, a_size=form.left.size,
            pack_a=Packer(body=pack_rows(dtype=a.dtype, form=form)), a=panel(plan, mc, a_pitch),
            a_pitch=a_pitch, c=panel(plan, c_bytes), c_bytes=c_bytes, store=own.routine(sums, -1),
        )  # fmt: skip
        given = filter(None, [weights.scales, weights.offsets])
        factors = [_factor(plan, view, form, lines * factor_pitch) for view in given]
        plan.launch(
            multiply_streamed, math.prod(blocks), 50 + cycles * CYCLE_NANOSECONDS, job=job,
            matrices=matrices, factors=factors,
            streams=b.streams(form, tile, cut, chunks, share) if is_ordered else None,
            name="streamed product", flops=2 * out.size * depth,
        )  # fmt: skip
