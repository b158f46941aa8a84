"""Cross-correlation over time, as a product whose depth runs over taps and channels.

A block's input is packed once as [time, batch, channel]. Each tap is then the same panel, some
rows further on, so nothing is unfolded.
"""

from __future__ import annotations

from typing import NamedTuple

from aclops.codegen.kernel import In, Out, kernel
from aclops.codegen.system import address_of, stack, zero_bytes
from aclops.codegen.traced import call, subroutine
from aclops.core.dtypes import FLOAT32, INT64
from aclops.core.plan import Plan, ceil_div, round_up
from aclops.core.view import View
from aclops.kernels.copy import copy
from aclops.kernels.gemm import blocking, winograd
from aclops.kernels.gemm.ahead import MAX_LINES, list_lines
from aclops.kernels.gemm.blocking import locate_chunk
from aclops.kernels.gemm.micro import Tile, best_tile
from aclops.kernels.gemm.panels import as_panel, describe, pack, pitch_for, unpack
from aclops.kernels.gemm.winograd import BIAS_PRODUCT, OUTPUTS, PRODUCTS

# With fewer channels or rows, Winograd's transforms cost more than they save.
_WINOGRAD_CHANNELS, _WINOGRAD_ROWS = 96, 96


@subroutine
def _block(item: int, times: int, batch: int, columns: int, blocks: In) -> tuple[int, ...]:
    """A block's start and length in time, batch and columns."""
    column_blocks, batch_blocks = -(-columns // blocks[2]), -(-batch // blocks[1])
    left, rest = item % column_blocks * blocks[2], item // column_blocks
    t0, b0 = rest // batch_blocks * blocks[0], rest % batch_blocks * blocks[1]
    nt, nb = min(blocks[0], times - t0), min(blocks[1], batch - b0)
    return t0, nt, b0, nb, left, min(blocks[2], columns - left)


@kernel
def correlate_blocks(
    begin: int, end: int,
    x: In, x_facts: In, w: In, w_facts: In, bias: In, bias_facts: In, out: Out, out_facts: In,
    a: Out, b: Out, c: Out, starts: Out, a_pitch: int, c_pitch: int,
    v: Out, u: Out, m: Out, transforms: In, is_winograd: int,
    times: int, batch: int, channels: int, columns: int, taps: int, pad: int,
    blocks: In, chunk_channels: int, chunk_taps: int,
    multiply: int, tile_rows: int, tile_columns: int,
) -> None:  # fmt: skip
    """`a`, `b` and `c` are panels of the input, the weights and the output. Winograd's method
    transforms them to `v`, `u` and `m`. `starts` is a row of zeros, then a row for the bias."""
    lines = stack(MAX_LINES, INT64)
    lines[0] = address_of(lines)
    zero_bytes(starts, 8 * c_pitch)
    chunks = -(-taps // chunk_taps) * -(-channels // chunk_channels)
    for item in range(begin, end):
        t0, nt, b0, nb, left, width = _block(item, times, batch, columns, blocks)
        groups = -(-nt // OUTPUTS)
        rows, span = (groups * nb, OUTPUTS * groups) if is_winograd else (nt * nb, nt)
        height, line = -(-rows // tile_rows) * tile_rows, nb * a_pitch
        pack(starts + c_pitch, c_pitch, bias, bias_facts, 0, 1, 0, 1, left, width)
        # With few channels, copying costs as much as multiplying. A sum of one chunk can do
        # without it, if its last tile moves up to stay inside the block.
        source, source_pitch, target, target_pitch, last = 0, 0, 0, 0, rows
        if chunks == 1 and rows >= tile_rows and not is_winograd:
            source, source_pitch = as_panel(x, x_facts, t0 - pad, nt + taps - 1, b0, nb, 0)
            last = rows - tile_rows
            if width % tile_columns == 0:
                target, target_pitch = as_panel(out, out_facts, t0, nt, b0, nb, left)
        packs, unpacks = source == 0, target == 0
        if packs:
            source, source_pitch = address_of(a), 4 * a_pitch
        if unpacks:
            target, target_pitch = address_of(c), 4 * c_pitch
        for chunk in range(chunks):
            k0, nk, c0, nc = locate_chunk(chunk, taps, channels, chunk_taps, chunk_channels)
            if packs:
                pack(a, a_pitch, x, x_facts, t0 + k0 - pad, span + nk - 1, b0, nb, c0, nc)
            for g in range(groups if is_winograd else 0):
                call(
                    transforms[0],
                    v + g * line,
                    height * a_pitch,
                    a + OUTPUTS * g * line,
                    line,
                    line,
                )
            for j in range(0, width, tile_columns):
                nj = min(tile_columns, width - j)
                if nj < tile_columns:  # what was there could be slow subnormals
                    zero_bytes(b, 4 * nk * nc * tile_columns)
                pack(b, tile_columns, w, w_facts, k0, nk, c0, nc, left + j, nj)

                is_last, count = chunk == chunks - 1, 0
                if j + nj < width:
                    count = list_lines(
                        lines, 0, w, w_facts, k0, nk, c0, nc, left + j + nj, tile_columns
                    )
                else:
                    t1, mt, b1, mb, left1, _ = _block(item + is_last, times, batch, columns, blocks)
                    k1, mk, c1, mc = locate_chunk(
                        (chunk + 1) % chunks, taps, channels, chunk_taps, chunk_channels
                    )
                    count = list_lines(lines, 0, w, w_facts, k1, mk, c1, mc, left1, tile_columns)
                    count = list_lines(
                        lines, count, x, x_facts, t1 + k1 - pad, mt + mk - 1, b1, mb, c1, mc
                    )
                if is_last:
                    count = list_lines(lines, count, out, out_facts, t0, nt, b0, nb, left + j, nj)

                start_pitch = 4 * c_pitch if chunk else 0
                if not is_winograd:
                    call(
                        multiply, target + 4 * j, target_pitch,
                        c + j if chunk else starts + (c_pitch + j), start_pitch,
                        source, source_pitch, 4, nb * source_pitch, b,
                        rows, last, nk, nc, lines, count,
                    )  # fmt: skip
                    continue
                size, share = nc * tile_columns, count // PRODUCTS
                call(transforms[1], u, size, b, size, size)
                for p in range(PRODUCTS):
                    sums = m + (p * height * c_pitch + j)
                    start = sums if chunk else starts + (c_pitch * (p == BIAS_PRODUCT) + j)
                    call(
                        multiply, sums, 4 * c_pitch, start, start_pitch, v + p * height * a_pitch,
                        4 * a_pitch, 4, 0, u + p * size,
                        rows, rows, 1, nc, lines + p * share, share,
                    )  # fmt: skip
        if unpacks and not is_winograd:
            unpack(c, c_pitch, out, out_facts, t0, nt, b0, nb, left, width)
        line = nb * c_pitch
        for g in range(groups if is_winograd else 0):
            call(transforms[2], c, line, m + g * line, height * c_pitch, line)
            first = OUTPUTS * g
            unpack(
                c,
                c_pitch,
                out,
                out_facts,
                t0 + first,
                min(OUTPUTS, nt - first),
                b0,
                nb,
                left,
                width,
            )


class _Blocks(NamedTuple):
    cycles: float  # of one block
    count: int
    times: int
    batch: int
    columns: int
    tile: Tile


def _choose_blocks(
    shape: tuple[int, ...], channels: int, taps: int, chunk: int, is_winograd: bool, workers: int
) -> _Blocks:
    times, batch, columns = shape
    unit, products = (OUTPUTS, PRODUCTS) if is_winograd else (1, taps)
    copies = PRODUCTS if is_winograd else 1
    tile = best_tile(ceil_div(times, unit) * batch, columns)
    candidates = []
    wanted = list(blocking.shares(times * batch, 1, 768))
    spans = {blocking.time_and_batch(times, batch, taps, rows, unit) for rows in wanted}
    spans |= {(blocking.even_share(times, rows // batch, unit), batch) for rows in wanted}
    for nt, nb in sorted(spans):
        rows, packed = nt // unit * nb, (nt + taps - 1) * nb
        for width in blocking.shares(columns, tile.columns, 1024):
            floats = packed * chunk + (rows * width + chunk * tile.columns) * copies
            floats += is_winograd * rows * chunk * copies
            moves = channels * (packed + taps * width) * (1 + is_winograd) + nt * nb * width
            if chunk == channels and nb == batch and not is_winograd:  # only its ends are packed
                moves -= channels * packed * max(0, 1 - 2 * (nt + taps) / times)
            cycles = tile.cycles(rows, width) * products * channels + moves * blocking.MOVE_CYCLES
            cycles *= max(1, floats / blocking.CACHE_FLOATS)
            count = ceil_div(times, nt) * ceil_div(batch, nb) * ceil_div(columns, width)
            candidates.append(_Blocks(cycles, count, nt, nb, width, tile))
    return min(
        candidates, key=lambda blocks: blocking.makespan(blocks.count, blocks.cycles, workers)
    )


def correlate(
    plan: Plan, out: View, x: View, weight: View, bias: View | None, pad: int, *, may_round: bool
) -> None:
    """out[t, b] = bias + the sum over k of x[t + k - pad, b] @ weight[k], with zeros outside x.

    `may_round` allows Winograd's method, whose error is a few times larger.
    """
    (times, batch, columns), (taps, channels, _) = out.shape, weight.shape
    bias = (bias or plan.constant(0, FLOAT32)).expand((1, 1, columns))
    if not (out.size and weight.size):
        copy(plan, out, bias, "bias")
        return
    is_winograd = may_round and taps == winograd.TAPS and times >= OUTPUTS
    is_winograd &= min(channels, columns) >= _WINOGRAD_CHANNELS and times * batch >= _WINOGRAD_ROWS
    chunk_taps = blocking.even_share(taps, blocking.MAX_TAPS)
    chunk = min(channels, blocking.even_share(channels, blocking.DEPTH // chunk_taps, 16))
    blocks = _choose_blocks(out.shape, channels, taps, chunk, is_winograd, plan.workers)
    tile, a_pitch, c_pitch = blocks.tile, pitch_for(chunk), pitch_for(blocks.columns)
    rows = blocks.times * blocks.batch
    transformed = is_winograd * PRODUCTS * round_up(rows // OUTPUTS, tile.rows)

    def panel(height: int, pitch: int) -> View:
        return plan.scratch((height, pitch), FLOAT32, per_worker=True)

    plan.step(
        correlate_blocks, blocks.count, blocks.cycles * blocking.CYCLE_NANOSECONDS,
        x.as_bytes(), describe(x, is_read=True), weight.as_bytes(), describe(weight, is_read=True),
        bias.as_bytes(), describe(bias, is_read=True), out.as_bytes(), describe(out, is_read=False),
        panel(rows + (chunk_taps - 1) * blocks.batch + tile.rows, a_pitch),
        panel(chunk_taps * chunk, tile.columns),
        panel(OUTPUTS * blocks.batch if is_winograd else rows + tile.rows, c_pitch),
        panel(2, c_pitch), a_pitch, c_pitch,
        panel(transformed, a_pitch), panel(is_winograd * PRODUCTS * chunk, tile.columns),
        panel(transformed, c_pitch), winograd.transforms() if is_winograd else (), is_winograd,
        times, batch, channels, columns, taps, pad,
        (blocks.times, blocks.batch, blocks.columns), chunk, chunk_taps,
        tile.routine, tile.rows, tile.columns,
        name=f"{'Winograd' if is_winograd else 'direct'} convolution",
    )  # fmt: skip
