"""Products that use the right operand where it lies: those with few rows, and small ones.

Packing a matrix that is read once, or that fits the L1 cache, costs more than it saves.
"""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    INT64, UINT8, Plan, Ptr, View, address_of, ceil_div, round_up, stack, subroutine,
)  # fmt: skip
from aclops.codegen.legacy import Addresses, In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.gemm import gemv
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.boxes import ALL_PARTS, MAX_OPERANDS, byte_strides, enter_batch
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.pack import MOVER_WORDS, NO_MOVER, mover
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS, MAX_STAGED, best_tile
from aclops.kernels.iter.tiling import CURSOR_WORDS

FEW_ROWS = 16
SMALL_BYTES = 64 << 10  # of the right operand
_STREAMS = 6  # rows of a large right operand that are read at once: fewer than a cache has ways
_DOT_BYTES = 8192  # of depth in one chunk
_ITEM_BYTES = 64 << 10  # of the right operand
_SUMS_BYTES = 32 << 10
_MAX_PARTS = 16
_BYTE_CYCLES = 0.06


@subroutine
def _stage(mover: Ptr, panel: Ptr, pitch: int, size: int, cursors: Ptr, rows: int, n: int) -> None:
    """Moves the matrix that the first cursor points at to a panel, and points it there."""
    turned = mover[1]
    if turned:
        cursors[1], cursors[2], rows, n = cursors[2], cursors[1], n, rows
    cursors[3], cursors[4 + turned], cursors[5 - turned] = address_of(panel), pitch, size
    call(mover[0], cursors, rows, n, 0)
    cursors[0], cursors[1], cursors[2] = address_of(panel), pitch, size


@kernel
def multiply_in_place(
    begin: int, end: int, addresses: In, operands: int, strides: In, batch: In, axes: int,
    rows: int, columns: int, depth: int, block_rows: int, block_columns: int, chunk: int,
    parts: int, part_items: int, multiply: In, tile_columns: int, b_axis: int, ahead: int,
    movers: In, epilogue: int, a: Out, a_pitch: int, b: Out, c: Out, pitch: int, size: int,
    fault: In,
) -> None:  # fmt: skip
    """The operands are A, B, the epilogue's sources and the output. `b_axis` has B's pitch."""
    bases, cursors, right = stack(MAX_OPERANDS, INT64), stack(ALL_PARTS, INT64), stack(6, INT64)
    row_blocks, column_blocks = -(-rows // block_rows), -(-columns // block_columns)
    words, chunks, out = 2 + axes, -(-depth // chunk), operands - 1
    top = left = first = stop = steps = 0
    for item in range(begin, end):
        if steps:  # the next matrix of a batch of small ones, found without dividing
            steps -= 1
            for k in range(operands):
                bases[k] += strides[k * words + 2]
        else:
            number, part = item // (column_blocks * row_blocks), item // part_items
            left = item % column_blocks * block_columns
            top = item // column_blocks % row_blocks * block_rows
            first = chunks * part // parts * chunk
            stop = min(chunks * (part + 1) // parts * chunk, depth)
            enter_batch(bases, addresses, operands, strides + 2, words, batch, axes, number)
            if row_blocks * column_blocks == 1 and axes > 1:
                steps = batch[0] - 1 - number % batch[0]
        height, width = min(block_rows, rows - top), min(block_columns, columns - left)
        whole = width if width == block_columns < columns else width - width % tile_columns
        sums, sums_pitch = address_of(c), pitch
        if not epilogue:
            sums_pitch = strides[out * words]
            sums = bases[out] + top * sums_pitch + left * size
        for k in range(first, stop, chunk):
            length, start = min(chunk, stop - k), sums if k > first else 0
            cursors[0] = bases[0] + top * strides[0] + k * strides[1]
            right[0] = bases[1] + k * strides[words] + left * strides[words + 1]
            cursors[1], cursors[2] = strides[0], strides[1]
            right[1], right[2] = strides[words], strides[words + 1]
            if movers[0]:
                _stage(movers, a, a_pitch, size, cursors, height, length)
            if movers[MOVER_WORDS]:
                _stage(movers + MOVER_WORDS, b, pitch, size, right, length, width)
            for edge in range(0 if whole else 1, 2 if whole < width else 1):
                skip = whole * edge
                call(
                    multiply[edge], sums + skip * size, sums_pitch, start and start + skip * size,
                    sums_pitch, cursors[0], cursors[1], cursors[2],
                    right[0] + skip * right[2], right[b_axis],
                    height, width - whole if edge else whole, length, ahead, 0,
                )  # fmt: skip
        if epilogue:
            cursors[0], cursors[1], cursors[2] = sums, sums_pitch, size
            for k in range(2, operands):
                cursor, own = cursors + (k - 1) * CURSOR_WORDS, strides + k * words
                cursor[0] = bases[k] + top * own[0] + left * own[1]
                cursor[1], cursor[2] = own[0], own[1]
            call(epilogue, cursors, height, width, fault)


def is_small(b: View) -> bool:
    return b.shape[-2] * round_up(b.shape[-1], 16) * b.dtype.compute.size <= SMALL_BYTES


def _has_rows(b: View) -> bool:
    return b.strides[-1] == 1 or b.shape[-1] == 1


def _takes_dots(a: View, b: View) -> bool:
    """In a small product, transposing B costs less than summing the lanes of many rows."""
    is_long = not is_small(b) or b.shape[-2] >= 16 * a.shape[-2]
    return b.strides[-2] == 1 and b.strides[-1] != 1 and a.shape[-2] <= FEW_ROWS and is_long


def suits(a: View, b: View) -> bool:
    return is_small(b) or _takes_dots(a, b) or (a.shape[-2] <= FEW_ROWS and _has_rows(b))


def multiply_directly(plan: Plan, out: View, a: View, b: View, epilogue: Epilogue) -> None:
    """For views that have the same batch axes, are not empty, and that `suits` accepts."""
    compute, (*batch, rows, columns), depth = out.dtype.compute, out.shape, a.shape[-1]
    size, by_dots, batches = compute.size, _takes_dots(a, b), math.prod(batch)
    is_streamed = not is_small(b) and not by_dots
    packs_b = not (by_dots or _has_rows(b))
    tile = best_tile(rows, columns, compute if packs_b else b.dtype)
    staged = is_streamed and rows > tile.rows
    height, width, chunk, parts, ahead = rows, columns, even_share(depth, 256, 16), 1, 0
    if by_dots:
        chunk = even_share(depth, _DOT_BYTES // size, 16)
        width = even_share(columns, _ITEM_BYTES // (depth * b.dtype.size), 16)
        ahead = gemv.COLUMNS * b.strides[-1] * b.dtype.size
    elif is_streamed:
        chunk = even_share(depth, MAX_STAGED if staged else _STREAMS)
        width = even_share(columns, (1 + staged) * _SUMS_BYTES // (rows * size), tile.columns)
    else:
        row_bytes = (round_up(columns, 16) + min(depth, chunk)) * size
        height = even_share(rows, max(_SUMS_BYTES // row_bytes, 48 * packs_b), tile.rows)
    blocks = batches * ceil_div(rows, height) * ceil_div(columns, width)
    if not is_small(b):
        most = depth * width * b.dtype.size // _ITEM_BYTES
        parts = max(min(most, _MAX_PARTS // blocks, depth // (8 * rows), depth // chunk), 1)
        parts = 1 << parts.bit_length() - 1

    with plan.scope():
        is_fused = parts == 1 and epilogue.runs_along(out, -1)
        target = out.unsqueeze(0) if is_fused else plan.scratch((parts, *out.shape), compute)
        own = epilogue if is_fused else PLAIN
        operands = [view.expand((parts, *view.shape)) for view in (a, b, *own.sources)] + [target]
        packs_a = a.dtype is not compute or (by_dots and a.strides[-1] != 1)
        is_stored = not (own.is_plain and target.dtype is compute)
        a_pitch, pitch = (round_up(n * size, 64) | 64 for n in (chunk, width))
        cycles = tile.cycles(height, width) * (1 + depth / parts)
        cycles += (depth / parts * (width + height) + height * width) * size * _BYTE_CYCLES
        plan.step(
            multiply_in_place, blocks * parts, 10 + cycles * CYCLE_NANOSECONDS,
            Addresses(operands[:-1], [target]), len(operands),
            [stride for view in operands for stride in byte_strides(view, 2)],
            [*reversed(batch), parts], len(batch) + 1,
            rows, columns, depth, height, width, chunk, parts, blocks,
            [gemv.dots_routine(rows, b.dtype), 0] if by_dots
            else tile.routines(columns, staged=staged),
            1 if by_dots else tile.columns, 1 + by_dots, ahead,
            [
                *(mover(a.dtype, a.strides, compute, (0, 1)) if packs_a else NO_MOVER),
                *(mover(b.dtype, b.strides, compute, (0, 1)) if packs_b else NO_MOVER),
            ],
            own.routine(target, -1) if is_stored else 0,
            plan.scratch((packs_a * height * a_pitch,), UINT8, per_worker=True), a_pitch,
            plan.scratch((packs_b * chunk * pitch,), UINT8, per_worker=True),
            plan.scratch((is_stored * height * pitch,), UINT8, per_worker=True), pitch, size,
            plan.fault(""),
            name="dot products" if by_dots else "streamed product" if is_streamed else "product",
            flops=2 * out.size * depth,
        )  # fmt: skip
        if not is_fused:
            epilogue.finish(plan, out, target)
