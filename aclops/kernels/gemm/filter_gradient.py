"""The gradient of a temporal filter: for each tap, a product over time and batch."""

from __future__ import annotations

from aclops.codegen.kernel import In, Out, kernel
from aclops.codegen.system import address_of, stack, zero_bytes
from aclops.codegen.traced import call
from aclops.core.dtypes import FLOAT32, INT64
from aclops.core.plan import Plan, ceil_div, round_up
from aclops.core.view import View
from aclops.kernels.copy import zero
from aclops.kernels.gemm import blocking
from aclops.kernels.gemm.ahead import MAX_LINES, list_lines
from aclops.kernels.gemm.blocking import locate_chunk
from aclops.kernels.gemm.micro import best_tile
from aclops.kernels.gemm.panels import describe, pack, pitch_for, unpack
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total

_CHUNK_ROWS = 256
# A small filter has too few blocks for the threads, so its sums are cut into this many parts at
# most, which together have this many elements at most.
_MAX_PARTS, _PARTS_FLOATS = 32, 1 << 18


@kernel
def filter_blocks(
    begin: int, end: int, x: In, x_facts: In, grad: In, grad_facts: In, out: Out, out_facts: In,
    a: Out, b: Out, c: Out, zeros: Out, a_pitch: int, c_pitch: int,
    times: int, batch: int, channels: int, columns: int, taps: int, pad: int, parts: int,
    block_taps: int, block_channels: int, block_columns: int, chunk_times: int, chunk_batch: int,
    multiply: int, tile_columns: int,
) -> None:  # fmt: skip
    """`out` is [part and tap, channel, column]. `block_channels` is whole tiles."""
    column_blocks, channel_blocks = -(-columns // block_columns), -(-channels // block_channels)
    tap_blocks = -(-taps // block_taps)
    chunks = -(-times // chunk_times) * -(-batch // chunk_batch)
    lines = stack(MAX_LINES, INT64)
    lines[0] = address_of(lines)
    zero_bytes(zeros, 4 * tile_columns)
    for item in range(begin, end):
        left, rest = item % column_blocks * block_columns, item // column_blocks
        c0, rest = rest % channel_blocks * block_channels, rest // channel_blocks
        k0, part = rest % tap_blocks * block_taps, rest // tap_blocks
        nk, nc = min(block_taps, taps - k0), min(block_channels, channels - c0)
        width, first = min(block_columns, columns - left), chunks * part // parts
        last = chunks * (part + 1) // parts - 1
        for chunk in range(first, last + 1):
            t0, nt, b0, nb = locate_chunk(chunk, times, batch, chunk_times, chunk_batch)
            pack(a, a_pitch, x, x_facts, t0 + k0 - pad, nt + nk - 1, b0, nb, c0, nc)
            for j in range(0, width, tile_columns):
                nj = min(tile_columns, width - j)
                if nj < tile_columns:  # what was there could be slow subnormals
                    zero_bytes(b, 4 * nt * nb * tile_columns)
                pack(b, tile_columns, grad, grad_facts, t0, nt, b0, nb, left + j, nj)
                if j + nj < width:
                    count = list_lines(
                        lines, 0, grad, grad_facts, t0, nt, b0, nb, left + j + nj, tile_columns
                    )
                else:
                    t1, mt, b1, mb = locate_chunk(chunk + 1, times, batch, chunk_times, chunk_batch)
                    count = list_lines(
                        lines, 0, grad, grad_facts, t1, mt, b1, mb, left, min(tile_columns, width)
                    )
                    count = list_lines(
                        lines, count, x, x_facts, t1 + k0 - pad, mt + nk - 1, b1, mb, c0, nc
                    )
                if chunk == last:
                    count = list_lines(
                        lines, count, out, out_facts, part * taps + k0, nk, c0, nc, left + j, nj
                    )
                for k in range(nk):
                    sums = c + (k * block_channels * c_pitch + j)
                    call(
                        multiply, sums, 4 * c_pitch,
                        zeros if chunk == first else sums, 0 if chunk == first else 4 * c_pitch,
                        a + k * nb * a_pitch, 4, 4 * a_pitch, 0, b, nc, nc, 1, nt * nb,
                        lines + k * (count // nk), count // nk,
                    )  # fmt: skip
        for k in range(nk):
            sums = c + k * block_channels * c_pitch
            unpack(sums, c_pitch, out, out_facts, part * taps + k0 + k, 1, c0, nc, left, width)


def filter_gradient(plan: Plan, out: View, x: View, grad: View, pad: int) -> None:
    """out[k] = the sum over t and b of the outer product of x[t + k - pad, b] and grad[t, b]."""
    (times, batch, columns), (taps, channels, _) = grad.shape, out.shape
    if not (out.size and grad.size):
        zero(plan, out)
        return
    nk = blocking.even_share(taps, blocking.MAX_TAPS)
    nt, nb = blocking.time_and_batch(times, batch, nk, _CHUNK_ROWS)
    chunks, packed = ceil_div(times, nt) * ceil_div(batch, nb), (nt + nk - 1) * nb
    parts = max(1, min(chunks, _MAX_PARTS, _PARTS_FLOATS // out.size))
    parts = 1 << parts.bit_length() - 1
    tile, candidates = best_tile(channels, columns), []
    for height in blocking.shares(channels, tile.rows, 512):
        for width in blocking.shares(columns, tile.columns, 512):
            floats = packed * height + nk * height * width + nt * nb * tile.columns
            moves = packed * height + nt * nb * width
            cycles = tile.cycles(height, width) * nk * nt * nb + moves * blocking.MOVE_CYCLES
            cycles *= ceil_div(chunks, parts) * max(1, floats / blocking.CACHE_FLOATS)
            count = (
                parts * ceil_div(taps, nk) * ceil_div(channels, height) * ceil_div(columns, width)
            )
            candidates.append(
                (blocking.makespan(count, cycles, plan.workers), count, cycles, height, width)
            )
    _, count, cycles, height, width = min(candidates)
    partial = plan.scratch((parts, *out.shape), FLOAT32) if parts > 1 else None
    target = partial.reshape((parts * taps, channels, columns)) if partial else out
    a_pitch, c_pitch = pitch_for(round_up(height, tile.rows)), pitch_for(width)
    panels = [(packed, a_pitch), (nt * nb, tile.columns), (nk * height, c_pitch), (tile.columns,)]
    plan.step(
        filter_blocks, count, cycles * blocking.CYCLE_NANOSECONDS,
        x.as_bytes(), describe(x, is_read=True), grad.as_bytes(), describe(grad, is_read=True),
        target.as_bytes(), describe(target, is_read=False),
        *(plan.scratch(shape, FLOAT32, per_worker=True) for shape in panels), a_pitch, c_pitch,
        times, batch, channels, columns, taps, pad, parts, nk, height, width, nt, nb,
        tile.routine, tile.columns,
        name="filter gradient",
    )  # fmt: skip
    if partial:
        reduce_axes(plan, total(FLOAT32), [out], [partial], (0,), name="sum of the parts")
