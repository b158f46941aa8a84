"""Few rows times a large matrix, as in decoding: the weights stream by once, in any format."""

from __future__ import annotations

import math
from contextlib import nullcontext
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT32, INT64, UINT8, Address, DType, Fault, OutAddress, Plan, Shape, Table, View, Written, ceil_div, count_of,
    kernel, lanes_of, new, new_table, pointer, round_up, stack, target, zero_bytes,
)  # fmt: skip
from aclops.core.dtypes import INT4
from aclops.core.plan import Streams
from aclops.core.sizes import apply
from aclops.kernels.elementwise.copy import dense, unbroadcast
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.boxes import byte_strides
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.formats import GRANULE, Format
from aclops.kernels.gemm.fractal import Strips
from aclops.kernels.gemm.gemv import Block, GemvUkernel, Tile, axpy_ukernel, dots_ukernel, pack_rows
from aclops.kernels.gemm.microkernels import microkernel_for, widening
from aclops.kernels.gemm.pack import Packer, aim, pack, packer, panel
from aclops.kernels.gemm.split_k import MatrixBlocks, enter_block, partial_sums, split_count
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS
from aclops.kernels.iter.ndindex import MAX_AXES, iter_space, offset_of
from aclops.kernels.iter.tiling import MAX_OPERANDS, Cursor, TileBody

TUNE: dict = {}
FEW_ROWS = 16
_WORD_ROWS = 3  # fewer wait for memory even without a dot-product instruction
_ITEM_BYTES = 256 << 10  # of the weights. Each item starts its streams anew.
_LEAST_BYTES = 64 << 10
_SUMS_BYTES = 128 << 10
_STREAMS = 8  # no more than a set of the L1 cache has ways
_RUN_BYTES = 8192  # a shorter stream is slower
_MAX_SPLITS, _SPLIT_BYTES = 16, 1 << 20
_BYTE_CYCLES = 0.1


class Weights(NamedTuple):
    """A matrix, or batch of them, of `(value + offset) * scale`."""

    data: View  # an element of INT4 is two neighbours on the contiguous axis
    by_columns: bool
    strips: Strips | None = None
    scales: View | None = None  # a row for each group of rows
    offsets: View | None = None
    group: int = 0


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
    a, source, to, b, size = new(Cursor), new(Cursor), new(Cursor), job.b, job.size
    held, x = (0, 0, 0), matrices[0]
    for f in range(count_of(factors)):
        b.offsets = factors[f].panel
        b.scales = factors[0].panel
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


def _format(weights: Weights, left: DType, sums: DType, rows: int) -> Format:
    stored, by_columns = weights.data.dtype, weights.by_columns
    strip = weights.strips.width * (1 + (stored is INT4)) if weights.strips else 0
    kernel = microkernel_for(left, stored, sums)
    is_worth = by_columns and (sums is INT32 or rows >= _WORD_ROWS)
    if not is_worth or 0 < strip < kernel.kr * lanes_of(sums):
        kernel = widening(sums)
    return Format(stored, kernel, by_columns, strip, weights.group, weights.offsets is not None)


def _tile(form: Format, rows: int) -> Tile:
    """Each of its sums takes a register, and so does each vector of weights, or of A."""
    registers, planes = target().registers, len(form.units)
    passes = int(ceil_div(rows, TUNE.get("mr", 4 if registers < 32 else 8)))
    mr = int(ceil_div(rows, passes))
    if form.by_columns:
        spare = registers - 1 - form.kernel.temporaries - mr * bool(form.bias)
        count, lines = min(spare // (mr + planes + bool(form.group)), 4), 0
    else:
        count = max(min(registers // 2 // mr, 8) // planes, 1)
        count = 1 << count.bit_length() - 1
        lines = (GRANULE if form.group else 64) if form.strip else _STREAMS
    return Tile(mr, TUNE.get("count", count), passes, TUNE.get("pf", 1), TUNE.get("near", 0), TUNE.get("lines", lines))


def _blocks(
    form: Format, tile: Tile, shape: Shape, batches: int, workers: int
) -> tuple[int, int, int]:
    """NC, KC and the splits, for a piece. Only NC depends on the workers: the others decide bits."""
    (rows, depth, columns), unit = shape, math.lcm(form.group or 1, form.strip or 1, form.run)
    size = form.size(depth * columns)
    # A split must be worth its own sums, and the step that adds them.
    most = min(size // _LEAST_BYTES, form.size(depth) // (TUNE.get("sp", 128) * rows), depth // unit)
    if form.by_columns and not form.strip:
        splits, kc = min(most, _MAX_SPLITS // (batches * ceil_div(columns, 2))), TUNE.get("kc", 4096)
        nc = even_share(columns, rows * TUNE.get("item", _LEAST_BYTES) // form.size(depth * tile.count), 8)
    else:
        across = math.lcm(tile.count * (1 if form.by_columns else form.step), form.strip or 16)
        if form.strip and not form.by_columns:
            count, kc = max(size // (rows * _ITEM_BYTES), 1), 4096
            splits = min(most, _MAX_SPLITS // (batches * ceil_div(columns, across)))
        else:  # the streams run along the columns, so they are cut as seldom as can be
            count = ceil_div(rows * columns * form.sums.size, TUNE.get("sums", _SUMS_BYTES))
            kc = TUNE.get("kc", _STREAMS * form.strip or (256 if form.group else 1024))
            splits = min(most, max(size // (count * TUNE.get("sb", _SPLIT_BYTES)), 2), _MAX_SPLITS // (batches * count))
        others = batches * split_count(splits)
        count = ceil_div(round_up(count * others, workers), others)
        nc = even_share(columns, ceil_div(columns, count), across)
    splits = split_count(splits)
    kc = round_up(ceil_div(depth, round_up(ceil_div(depth, kc), splits)), unit)
    return nc, kc, apply(min, splits, ceil_div(depth, kc))


def _pitch(size: int) -> int:
    """An odd number of cache lines, which spreads the rows over the cache."""
    return round_up(size, 64) // 128 * 128 + 64


def multiply(plan: Plan, out: View, a: View, weights: Weights, epilogue: Epilogue) -> None:
    """For views that have the same batch axes, and are not empty. Factors have no batch."""
    (*batch, rows, columns), depth, b = out.shape, a.shape[-1], weights.data
    form, strips = _format(weights, a.dtype, epilogue.sums(out), rows), weights.strips
    mc, size = even_share(rows, FEW_ROWS), form.sums.size
    tile = _tile(form, mc)
    others = [ceil_div(rows, mc), *reversed(batch)]
    pieces = tile.count if form.by_columns and not strips else 1
    spread = ceil_div(columns, pieces)
    nc, kc, splits = _blocks(form, tile, (mc, depth, spread), math.prod(others), plan.workers)
    blocks = [ceil_div(spread, nc), *others, splits]

    b_pitch = b.strides[-1 if form.by_columns else -2] * b.dtype.size
    strip_pitch = strips.pitch(b) * b.dtype.size if strips else 0
    along, lines = (kc, nc) if form.by_columns else (nc, kc)
    steps = along // form.strip * strip_pitch if strips else form.size(along), lines * b_pitch
    b_step, b_across = steps if form.by_columns else steps[::-1]
    is_one_run = strips or along >= (depth if form.by_columns else columns)
    ahead = TUNE.get("ahead", 1024) if is_one_run else b_pitch
    if TUNE.get('next'): ahead = b_step
    if form.group and not (form.by_columns or strips):
        ahead = tile.lines * b_pitch
    groups, room = ceil_div(kc, form.group or kc), pieces * nc + 2 * tile.count * form.step
    factor_pitch = groups * size if form.by_columns else _pitch(room * size)
    factors = [
        _Factor(
            address=f, row_stride=f.strides[0] * f.dtype.size,
            column_stride=f.strides[1] * f.dtype.size,
            packer=packer(f.dtype, f.strides, form.sums, (1, 0) if form.by_columns else (0, 1)),
            panel=panel(plan, pieces * nc + tile.count if form.by_columns else groups, factor_pitch),
        )
        for f in filter(None, [weights.scales, weights.offsets])
    ]  # fmt: skip
    cycles = depth / splits * pieces * nc * (form.size(2) / 2 * _BYTE_CYCLES + (mc + 1) / (2 * form.lanes))
    pitch = _pitch(room * size)
    a_pitch = _pitch(ceil_div(ceil_div(depth, kc), splits) * kc * form.left.size)

    is_fused = splits == 1 and epilogue.runs_along(out, -1)
    own = epilogue if is_fused else PLAIN.of(a)
    whole = nullcontext(out.unsqueeze(0))
    with plan.scope(), whole if is_fused else partial_sums(plan, out, splits, epilogue) as sums:
        if a.strides[-1] != 1 and depth > 1:
            a = dense(plan, unbroadcast(a).expand((*unbroadcast(a).shape[:-1], depth))).expand(
                a.shape
            )
        views = [*(view.expand((splits, *view.shape)) for view in (a, b, *own.sources)), sums]
        matrices, strides = [], []
        for k, view in enumerate(views):
            across, down, *rest = reversed(byte_strides(view))
            strides.append(
                [[0, down * mc], [b_across, 0], [0, down * mc]][min(k, 2)] + rest
            )
            address = strips.split(b) if strips and k == 1 else view
            matrices.append(_Matrix(
                address=Written(view) if view is sums else address,
                row_stride=down, column_stride=across,
            ))  # fmt: skip
        c_bytes = tile.rows * tile.passes * pitch
        job = _Streamed(
            items=iter_space(blocks, strides), rows=rows, all_columns=columns, columns=spread, depth=depth, mc=mc,
            nc=nc, kc=kc, size=size, pitch=pitch, b_step=b_step, group=form.group or depth,
            ukernel=(dots_ukernel if form.by_columns else axpy_ukernel)(form=form, tile=tile),
            b=Block(
                address=0, pitch=b_pitch, strip_pitch=strip_pitch, ahead=ahead, scales=0,
                offsets=0, spread=spread, last=0, factor_pitch=factor_pitch,
            ),
            by_columns=form.by_columns, pack_a=Packer(body=pack_rows(dtype=a.dtype, form=form)),
            a=panel(plan, mc, a_pitch), a_pitch=a_pitch, a_size=form.left.size,
            c=panel(plan, c_bytes), c_bytes=c_bytes, store=own.routine(sums, -1),
        )  # fmt: skip
        plan.launch(
            multiply_streamed, math.prod(blocks), 50 + cycles * CYCLE_NANOSECONDS, job=job,
            matrices=matrices, factors=factors, name="streamed product",
            streams=None if not TUNE.get("look", 1) or pieces == 1 else Streams(strips.split(b) if strips else b, pieces, spread * b_pitch, b_across, TUNE.get("look", 48) << 10),
            flops=2 * out.size * depth,
        )  # fmt: skip
