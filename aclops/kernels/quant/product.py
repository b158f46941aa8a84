"""Plans the product, and walks its blocks.

Few rows meet the weights in registers, as they stream by. For more, each thread expands a block
at a time into a panel for the GEMM's micro-kernel.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT64, UINT8, Plan, Ptr, Routine, View, address_of, ceil_div, round_up, stack, subroutine,
    target, zero_bytes,
)  # fmt: skip
from aclops.codegen.legacy import Addresses, In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.old_pack import mover
from aclops.kernels.gemm.old_ukernel import CYCLE_NANOSECONDS, best_tile
from aclops.kernels.quant import routines
from aclops.kernels.quant.routines import Format

_FEW_ROWS = 9, 14  # for weights by rows, and by columns, which a panel must transpose
_ITEM_BYTES = 64 << 10  # of the weights
_SUMS_BYTES = 32 << 10
_STREAM_ROWS = 32
_MAX_PARTS = 16


class Weights(NamedTuple):
    """A matrix of `(integer + offset) * scale`."""

    data: View  # bytes, without gaps along the columns or along the rows
    per_byte: int
    by_columns: bool
    scales: View  # a row for each group of rows
    offsets: View | None
    group: int


class _Blocks(NamedTuple):
    height: int
    width: int
    chunk: int
    tile_rows: int
    body: Routine | int


@subroutine
def _move(
    mover: Ptr, source: int, steps: Ptr, panel: int, pitch: int, size: int, rows: int, n: int
) -> None:
    """`steps` are the bytes between the source's rows and between its columns."""
    cursors, turned = stack(6, INT64), mover[1]
    cursors[0], cursors[1 + turned], cursors[2 - turned] = source, steps[0], steps[1]
    cursors[3], cursors[4 + turned], cursors[5 - turned] = panel, pitch, size
    call(mover[0], cursors, n if turned else rows, rows if turned else n, 0)


@kernel
def multiply_quantised(
    begin: int, end: int, x: In, x_pitch: int, planes: int, w: In, w_pitch: int, per_byte: int,
    by_columns: int, factors: In, factor_count: int, factor_moves: In, bias: In, bias_size: int,
    out: Out, out_size: int, rows: int, columns: int, depth: int, group: int, block_rows: int,
    block_columns: int, chunk: int, parts: int, tile_rows: int, body: int, expand: int, turn: In,
    store: int, size: int, pitch: int, c: Out, staged: Out, staged_size: int, panel: Out,
    turned: Out, fault: In,
) -> None:  # fmt: skip
    """The factors are the scales and perhaps the offsets, each with a mover and two strides."""
    cursors = stack(9, INT64)
    across, down = -(-columns // block_columns), -(-rows // block_rows)
    chunks, scales, offsets = -(-depth // chunk), staged, staged + staged_size
    for item in range(begin, end):
        left, top = item % across * block_columns, item // across % down * block_rows
        height, width = min(block_rows, rows - top), min(block_columns, columns - left)
        part, padded, held = item // (across * down), -(-height // tile_rows) * tile_rows, -1
        k, stop = chunks * part // parts * chunk, min(chunks * (part + 1) // parts * chunk, depth)
        zero_bytes(c, padded * pitch)
        while k < stop:
            # A chunk is whole groups, or lies in one.
            number = k // group
            length = min(min(chunk, stop - k), (number + max(chunk // group, 1)) * group - k)
            for f in range(factor_count if number != held else 0):
                move = factor_moves + 4 * f
                _move(
                    move, factors[f] + number * move[2] + left * move[3], move + 2,
                    address_of(staged) + f * staged_size, pitch, size, -(-length // group), width,
                )  # fmt: skip
            a, held = x + (top * planes * x_pitch + k // planes * size), number
            b = w + (
                left * w_pitch + k // per_byte if by_columns else k * w_pitch + left // per_byte
            )
            if not expand:
                call(
                    body,
                    c,
                    pitch,
                    a,
                    x_pitch,
                    b,
                    w_pitch,
                    scales,
                    offsets,
                    padded,
                    width,
                    length,
                    group,
                )
            else:
                to, to_pitch = (turned, turn[3]) if by_columns else (panel, pitch)
                call(expand, to, to_pitch, pitch, b, w_pitch, scales, offsets, width, length, group)
                if by_columns:
                    _move(
                        turn,
                        address_of(turned),
                        turn + 2,
                        address_of(panel),
                        pitch,
                        size,
                        length,
                        width,
                    )
                call(
                    body,
                    c,
                    pitch,
                    c,
                    pitch,
                    a,
                    x_pitch,
                    size,
                    panel,
                    pitch,
                    height,
                    width,
                    length,
                    0,
                    0,
                )
            k += length
        cursors[0], cursors[1], cursors[2] = address_of(c), pitch, size
        cursors[3], cursors[4], cursors[5] = address_of(bias) + left * bias_size, 0, bias_size
        cursors[6] = address_of(out) + ((part * rows + top) * columns + left) * out_size
        cursors[7], cursors[8] = columns * out_size, out_size
        call(store, cursors, height, width, fault)


def _streamed(rows: int, depth: int, columns: int, weights: Weights, form: Format) -> _Blocks:
    lanes, per, size = form.lanes, form.per_byte, form.dtype.size
    most = 4 - per if target().registers < 32 else 6 - per
    tile_rows = ceil_div(rows, ceil_div(rows, most))
    if weights.by_columns:
        loads = math.gcd(depth, weights.group, (8 if rows == 1 else 4) * lanes) // (lanes * per)
        is_short = weights.group == loads * lanes * per
        body = routines.dot_products(form=form, rows=tile_rows, loads=loads, is_short=is_short)
        width = even_share(
            columns, max(_ITEM_BYTES * per // depth, 64 * (weights.group < depth)), 16
        )
        return _Blocks(rows, width, (16384 if rows <= 2 else 8192) // size, tile_rows, body)
    loads = (8 if tile_rows == 1 else 4) // per
    span = loads * lanes * per
    body = routines.add_rows(form=form, rows=tile_rows, loads=loads, ragged=columns % span != 0)
    width = even_share(columns, _SUMS_BYTES // (max(rows, 2) * size), span)
    return _Blocks(rows, width, _STREAM_ROWS, tile_rows, body)


def _expanded(rows: int, columns: int, form: Format, workers: int) -> _Blocks:
    tile = best_tile(rows, columns, form.dtype)
    blocks = round_up(ceil_div(columns, 160), workers)
    width = even_share(columns, ceil_div(columns, blocks), math.lcm(tile.columns, 2 * form.lanes))
    body = tile.routines(tile.columns)[0]
    return _Blocks(even_share(rows, 256, tile.rows), width, 1024 // form.dtype.size, 1, body)


def _pitch(size: int) -> int:
    """With room for a tile that starts at the end, and not a multiple that clashes in the cache."""
    return round_up(size + 256, 64) | 64


def _packed(plan: Plan, x: View, planes: int, tile_rows: int) -> View:
    """In whole tiles, which repeat the last row. Two planes part the even places from the odd."""
    (rows, depth), dtype = x.shape, x.dtype.compute
    x, extra = x.split(1, depth // planes, planes).move(2, 1), -rows % tile_rows
    pitch = _pitch(depth // planes * dtype.size) // dtype.size
    packed = plan.scratch((rows + extra, planes, pitch), dtype).narrow(2, 0, depth // planes)
    units = plan.constant(routines.UNITS if planes == 2 else [1], dtype).unsqueeze(1)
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
    height, width, chunk, tile_rows, body = (
        _streamed(rows, depth, columns, weights, form)
        if is_streamed
        else _expanded(rows, columns, form, plan.workers)
    )
    chunk = min(chunk - chunk % group if group < chunk else chunk, depth)
    blocks, parts = ceil_div(rows, height) * ceil_div(columns, width), 1
    if is_streamed:
        most = min(depth * width // (per * _ITEM_BYTES), depth // max(chunk, 32 * rows))
        parts = 1 << max(min(most, _MAX_PARTS // blocks), 1).bit_length() - 1
    planes, pitch, turned_pitch = (
        per if is_streamed and by_columns else 1,
        _pitch(width * size),
        _pitch(chunk * size),
    )
    factors = [weights.scales, *filter(None, [weights.offsets])]
    zeros = plan.constant(0, dtype).expand((columns,))
    with plan.together():
        packed = _packed(plan, x, planes, tile_rows)
        added = dense(plan, bias, dtype) if bias and parts == 1 else zeros

    def panel(count: int) -> View:
        return plan.scratch((count,), UINT8, per_worker=True)

    def add_step(sums: View) -> None:
        staged_size = ceil_div(chunk, group) * pitch
        cycles = depth / parts * width * (height + 1) / (2 * form.lanes)
        plan.step(
            multiply_quantised, blocks * parts, 50 + cycles * CYCLE_NANOSECONDS,
            packed.as_bytes(), packed.strides[1] * size, planes,
            weights.data, weights.data.strides[by_columns], per, by_columns,
            Addresses(factors), len(factors),
            [word for f in factors for word in
             (*mover(f.dtype, f.strides, dtype, (0, 1)), *(s * f.dtype.size for s in f.strides))],
            added.as_bytes(), added.strides[0] * size, sums.as_bytes(), sums.dtype.size,
            rows, columns, depth, group, height, width, chunk, parts, tile_rows, body,
            0 if is_streamed else routines.expand(form=form, by_columns=by_columns),
            [] if is_streamed or not by_columns
            else [*mover(dtype, (1, 0), dtype, (0, 1)), size, turned_pitch],
            PLAIN.after_bias(added).routine(sums, -1), size, pitch,
            panel(round_up(height, tile_rows) * pitch), panel(len(factors) * staged_size),
            staged_size, panel(0 if is_streamed else chunk * pitch),
            panel(0 if is_streamed else by_columns * width * turned_pitch), plan.fault(""),
            name="streamed quantised product" if is_streamed else "quantised product",
            flops=2 * rows * columns * depth,
        )  # fmt: skip

    if parts == 1:
        with dense_output(plan, out) as sums:
            add_step(sums)
        return
    sums = plan.scratch((parts, rows, columns), dtype)
    add_step(sums)
    PLAIN.after_bias(bias and bias.expand(out.shape)).finish(plan, out, sums)
