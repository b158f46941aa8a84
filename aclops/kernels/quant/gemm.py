"""Weight-only quantised GEMM, for weight_quant_batch_matmul_v2.

Few rows meet the weights in registers, as they stream by. For more, each thread expands a block
at a time into a panel for the GEMM's microkernel.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT64, UINT8, Fault, InAddress, OutAddress, Plan, Routine, Table, View, ceil_div, count_of,
    kernel, new_table, pointer, round_up, stack, target, zero_bytes,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.pack import Packer, aim, pack, packer, panel
from aclops.kernels.gemm.split_k import MatrixBlocks, enter_block, partial_sums, split_count
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS, GemmUkernel, best_tile
from aclops.kernels.iter.ndindex import iter_space
from aclops.kernels.iter.tiling import Cursor, TileBody
from aclops.kernels.quant import ukernels
from aclops.kernels.quant.panels import dequantising_product
from aclops.kernels.quant.ukernels import Dequantiser, Format, QuantUkernel, dequantise

_FEW_ROWS = 9, 14  # for weights by rows, and by columns, which a panel must transpose
_ITEM_BYTES = 64 << 10  # of the weights
_SUMS_BYTES = 32 << 10
_STREAM_ROWS = 32
_MAX_SPLITS = 16
_Blocks = tuple[int, int, int, int, Routine | None]  # MC, NC, KC, MR and the microkernel


class Weights(NamedTuple):
    """A matrix of `(integer + offset) * scale`."""

    data: View  # bytes, contiguous along the columns or along the rows
    per_byte: int
    by_columns: bool
    scales: View  # a row for each group of rows
    offsets: View | None
    group: int


class _Factor(Cursor):
    address: InAddress  # of the scales or the offsets
    packer: Packer
    panel: OutAddress


class _QuantGemm(MatrixBlocks):
    group: int
    mr: int
    planes: int  # for each row of x
    x_pitch: int
    w_pitch: int
    per_byte: int
    by_columns: bool
    bias_stride: int
    out_size: int
    streamed: QuantUkernel  # or else these three:
    dequantise: Dequantiser
    transpose: Packer
    ukernel: GemmUkernel
    store: TileBody
    c: OutAddress
    b: OutAddress
    bt: OutAddress  # B transposed
    bt_pitch: int


@kernel
def multiply_quantised(
    begin: int, end: int, job: _QuantGemm, x: InAddress, w: InAddress, factors: Table[_Factor],
    bias: InAddress, out: OutAddress, fault: Fault,
) -> None:  # fmt: skip
    cursors, place, pitch, size = new_table(Cursor, 3), stack(3, INT64), job.pitch, job.size
    sums, source, to, group, kc = cursors[0], cursors[1], cursors[2], job.group, job.kc
    scales, offsets = factors[0].panel, factors[count_of(factors) - 1].panel
    x_pitch, w_pitch, per = job.x_pitch, job.w_pitch, job.per_byte
    c = aim(sums, job.c, pitch, size).address
    for item in range(begin, end):
        top, left, height, width, k, stop = enter_block(job, place, item)
        padded, held = -(-height // job.mr) * job.mr, -1
        zero_bytes(pointer(c, UINT8), padded * pitch)
        while k < stop:
            number = k // group  # a chunk is whole groups, or lies in one
            length = min(min(kc, stop - k), (number + max(kc // group, 1)) * group - k)
            for f in range(count_of(factors) if number != held else 0):
                factor, down, across = factors[f], factors[f].row_stride, factors[f].column_stride
                aim(source, factor.address + number * down + left * across, down, across)
                aim(to, factor.panel, pitch, size)
                pack(factor.packer, source, to, -(-length // group), width)
            a, held = x + top * job.planes * x_pitch + k // job.planes * size, number
            b = w + (left * w_pitch + k // per if job.by_columns else k * w_pitch + left // per)
            k += length
            if job.streamed:
                job.streamed(
                    sums, a, x_pitch, b, w_pitch, scales, offsets, padded, width, length, group
                )
                continue
            q, q_pitch = (job.bt, job.bt_pitch) if job.by_columns else (job.b, pitch)
            job.dequantise(q, q_pitch, pitch, b, w_pitch, scales, offsets, width, length, group)
            aim(to, job.b, pitch, size)
            pack(job.transpose, aim(source, q, size, q_pitch), to, length, width)
            job.ukernel(sums, sums, aim(source, a, x_pitch, size), to, height, width, length, 0)
        aim(source, bias + left * job.bias_stride, 0, job.bias_stride)
        start = out + ((place[2] * job.rows + top) * job.columns + left) * job.out_size
        aim(to, start, job.columns * job.out_size, job.out_size)
        job.store(cursors, height, width, fault)


def _streamed(rows: int, depth: int, columns: int, weights: Weights, form: Format) -> _Blocks:
    lanes, per, size = form.lanes, form.per_byte, form.dtype.size
    most = 4 - per if target().registers < 32 else 6 - per
    mr = int(ceil_div(rows, ceil_div(rows, most)))
    if weights.by_columns:
        loads = math.gcd(depth, weights.group, (8 if rows == 1 else 4) * lanes) // (lanes * per)
        is_short = weights.group == loads * lanes * per
        body = ukernels.gemv_ukernel(form=form, rows=mr, loads=loads, is_short=is_short)
        most = max(_ITEM_BYTES * per // depth, 64 * (weights.group < depth))
        width = even_share(columns, most, 16)
        return rows, width, (16384 if rows <= 2 else 8192) // size, mr, body
    loads = (8 if mr == 1 else 4) // per
    span = loads * lanes * per
    body = ukernels.axpy_ukernel(form=form, rows=mr, loads=loads, ragged=columns % span != 0)
    width = even_share(columns, _SUMS_BYTES // (max(rows, 2) * size), span)
    return rows, width, _STREAM_ROWS, mr, body


def _expanded(rows: int, columns: int, form: Format, workers: int) -> _Blocks:
    tile = best_tile(rows, columns, form.dtype)
    blocks = round_up(ceil_div(columns, 160), workers)
    width = even_share(columns, ceil_div(columns, blocks), math.lcm(tile.columns, 2 * form.lanes))
    body = tile.ukernels(tile.columns)[0]
    return even_share(rows, 256, tile.rows), width, 1024 // form.dtype.size, 1, body


def _pitch(size: int) -> int:
    """With room for a tile that starts at the end, and not a multiple that clashes in the cache."""
    return round_up(size + 256, 64) | 64


def _packed(plan: Plan, x: View, planes: int, mr: int) -> View:
    """In whole tiles, which repeat the last row. Two planes part the even places from the odd."""
    (rows, depth), dtype = x.shape, x.dtype.compute
    x, extra = x.split(1, depth // planes, planes).move(2, 1), -rows % mr
    pitch = _pitch(depth // planes * dtype.size) // dtype.size
    packed = plan.scratch((rows + extra, planes, pitch), dtype).narrow(2, 0, depth // planes)
    units = plan.constant(ukernels.UNITS if planes == 2 else [1], dtype).unsqueeze(1)
    for first, count, source in ((0, rows, x), (rows, extra, x.narrow(0, rows - 1, 1))):
        part = packed.narrow(0, first, count)
        map_elements(plan, lambda x, unit: x * unit, [part], [source, units], name=f"pack {x.name}")
    return packed


def quantised_product(plan: Plan, out: View, x: View, weights: Weights, bias: View | None) -> None:
    """out = x @ weights + bias, for matrices that are not empty and a bias with one axis."""
    (rows, depth), columns, group = x.shape, out.shape[1], weights.group
    dtype, per, by_columns = x.dtype.compute, weights.per_byte, weights.by_columns
    form, size = Format(dtype, per, weights.offsets is not None), dtype.size
    is_streamed = rows <= _FEW_ROWS[by_columns] and not (by_columns and group < min(16, depth))
    if rows > 8 or not is_streamed:
        dequantising_product(plan, out, x, weights, bias)
        return
    height, width, chunk, mr, body = (
        _streamed(rows, depth, columns, weights, form)
        if is_streamed
        else _expanded(rows, columns, form, plan.workers)
    )
    chunk = min(chunk - chunk % group if group < chunk else chunk, depth)
    blocks, splits = [ceil_div(columns, width), ceil_div(rows, height)], 1
    if is_streamed:
        most = min(depth * width // (per * _ITEM_BYTES), depth // max(chunk, 32 * rows))
        splits = split_count(min(most, _MAX_SPLITS // math.prod(blocks)))
    planes, transposes = per if is_streamed and by_columns else 1, by_columns and not is_streamed
    pitch, bt_pitch = _pitch(width * size), _pitch(chunk * size)
    zeros = plan.constant(0, dtype).expand((columns,))
    with plan.together():
        packed = _packed(plan, x, planes, mr)
        added = dense(plan, bias, dtype) if bias and splits == 1 else zeros
    factors = [
        _Factor(
            row_stride=f.strides[0] * f.dtype.size, column_stride=f.strides[1] * f.dtype.size,
            address=f, packer=packer(f.dtype, f.strides, dtype, (0, 1)),
            panel=panel(plan, ceil_div(chunk, group), pitch),
        )
        for f in filter(None, [weights.scales, weights.offsets])
    ]  # fmt: skip
    epilogue = PLAIN.after_bias(bias and bias.expand(out.shape))
    cycles = depth / splits * width * (height + 1) / (2 * form.lanes)
    whole = dense_output(plan, out)
    with whole if splits == 1 else partial_sums(plan, out, splits, epilogue) as sums:
        job = _QuantGemm(
            items=iter_space([*blocks, splits]), rows=rows, columns=columns, depth=depth,
            group=group, mc=height, nc=width, kc=chunk, mr=mr, size=size, pitch=pitch,
            planes=planes, x_pitch=packed.strides[1] * size, per_byte=per, by_columns=by_columns,
            w_pitch=weights.data.strides[by_columns], bias_stride=added.strides[0] * size,
            out_size=sums.dtype.size, store=PLAIN.after_bias(added).routine(sums, -1),
            streamed=body if is_streamed else None, ukernel=None if is_streamed else body,
            dequantise=None if is_streamed else dequantise(form=form, by_columns=by_columns),
            transpose=packer(dtype, (1, 0), dtype, (0, 1)) if transposes else None,
            c=panel(plan, round_up(height, mr), pitch), bt_pitch=bt_pitch,
            b=panel(plan, not is_streamed, chunk, pitch),
            bt=panel(plan, transposes, width, bt_pitch),
        )  # fmt: skip
        plan.launch(
            multiply_quantised, math.prod(blocks) * splits, 50 + cycles * CYCLE_NANOSECONDS,
            job=job, x=packed, w=weights.data, factors=factors, bias=added, out=sums,
            name="streamed quantised product" if is_streamed else "quantised product",
            flops=2 * rows * columns * depth,
        )  # fmt: skip
