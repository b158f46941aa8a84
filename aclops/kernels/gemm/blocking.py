"""Chooses the blocks of a product.

An item of work is a block of the output. It packs both operands itself, a chunk of the depth at a
time, so there is no shared packing step and the workspace is only each thread's panels. Chunks
and parts depend on the problem alone, so any thread count gives the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from aclops.codegen.dsl import DType, Shape, ceil_div, lanes_of, round_up
from aclops.kernels.gemm.boxes import COLUMNS, DEPTH, ROWS
from aclops.kernels.gemm.depthwise import diagonal_tile
from aclops.kernels.gemm.patches import Reach, patch_size
from aclops.kernels.gemm.old_ukernel import Tile, best_tile
from aclops.kernels.gemm.winograd import OUTPUTS, PRODUCTS, TAPS

_PATCH_BYTES = 384 << 10  # it is read slowly enough to come from the L3 cache in part
_SUMS_BYTES = 512 << 10
_CHUNK_BYTES = 1536  # of depth
_MAX_TAPS = 64  # in one chunk
# Cycles to pack or store a float that comes from beyond L2, and to start a chunk.
_MOVE_CYCLES, _CHUNK_CYCLES = 0.8, 600
# Threads neither start nor run evenly, which costs this part of an item.
_UNEVEN = 0.1
# A small output has too few blocks for the threads, so its sums are cut into this many parts at
# most, which together have this many elements at most.
_MAX_PARTS, _PARTS_ELEMENTS = 32, 1 << 18


class Problem(NamedTuple):
    shape: Shape  # on the axes of a box
    batches: int
    reaches: tuple[Reach, ...]
    fastest: Shape  # the axes of the rows and the depth, in the order in which a box takes them
    dtype: DType
    run: int  # for a diagonal product, the columns that are best moved together; else 0
    is_winograd: bool
    is_packed: bool  # the right operand is in panels already

    @property
    def is_diagonal(self) -> bool:
        return self.run > 0


class Blocks(NamedTuple):
    block: Shape
    tile: Tile
    items: int  # in one part
    chunks: int
    parts: int
    cycles: float  # of one block in one part


def even_share(total: int, most: int, unit: int = 1) -> int:
    """The length of near-equal parts of about `most` at most, in whole units."""
    return min(round_up(ceil_div(total, ceil_div(total, max(most, 1))), unit), total)


def _shares(total: int, most: int, least: int) -> Iterator[int]:
    """Lengths worth trying for the parts of `total`."""
    counts = {ceil_div(total, max(most >> shift, least)) for shift in range(5)}
    counts |= {more for count in counts for more in (count + 1, 2 * count, 3 * count)}
    yield from sorted({max(ceil_div(total, count), min(least, total)) for count in counts})


def _fill(problem: Problem, first: int, target: int, unit: int, widest: int) -> list[int]:
    """A box of about `target` places on four axes. It takes the taps of a filter first."""
    taps = {reach.minor for reach in problem.reaches}
    axes = [a for a in problem.fastest if first <= a < first + 4 and problem.shape[a] > 1]
    box, places = [1] * 4, 1
    for axis in sorted(axes, key=lambda axis: axis not in taps):
        most, step = min(target // places, widest), unit if places == 1 else 1
        if problem.is_winograd and axis == first:
            most, step = max(most, OUTPUTS), OUTPUTS
        elif axis in taps:
            most, step = max(_MAX_TAPS, target * problem.is_diagonal) // places, 1
        elif (
            taps.intersection(axes) and not problem.is_diagonal
        ):  # channels, which move in whole vectors
            step = lanes_of(problem.dtype)
        box[axis - first] = even_share(problem.shape[axis], most, step)
        places, widest = places * box[axis - first], target
    return box


def _count(shape: Sequence[int], block: Sequence[int], axes: Sequence[int]) -> int:
    return math.prod(ceil_div(shape[axis], block[axis]) for axis in axes)


def _chunk_cycles(problem: Problem, block: Shape, tile: Tile, chunks: int) -> float:
    rows, depth, width = math.prod(block[:DEPTH]), math.prod(block[DEPTH:COLUMNS]), block[COLUMNS]
    patch, size = float(patch_size(problem.reaches, block)), problem.dtype.size
    moves, sums = patch + depth * width * (0.4 if problem.is_packed else 1), float(rows * width)
    cycles = tile.cycles(rows, width) * (depth + 2)
    if problem.is_winograd:
        cycles = tile.cycles(ceil_div(rows, OUTPUTS), width) * (depth + 8) * PRODUCTS / TAPS
        moves, patch, sums = 2 * moves, 2.5 * patch, 1.5 * sums
    # Sums that leave the cache between chunks cost a little, as they are prefetched.
    moves += sums * (1 / chunks + 0.1 * (chunks > 1 and sums * size > _SUMS_BYTES))
    cycles += moves * _MOVE_CYCLES * size / 4 + _CHUNK_CYCLES
    return cycles * math.pow(max(1, patch * size / _PATCH_BYTES), 0.3)


@lru_cache(256)
def choose_blocks(problem: Problem, workers: int) -> Blocks:
    shape, dtype = problem.shape, problem.dtype
    rows, columns = math.prod(shape[:DEPTH]), shape[COLUMNS]
    target = _CHUNK_BYTES // dtype.size
    has_halo = any(shape[reach.minor] > 1 for reach in problem.reaches)
    chunk = _fill(problem, DEPTH, target, 16, target // 4 if has_halo else target)
    chunks = _count(shape[DEPTH:], chunk, range(4))
    outputs, depth = problem.batches * rows * columns, math.prod(shape[DEPTH:COLUMNS])
    parts = min(chunks // 2, _MAX_PARTS, _PARTS_ELEMENTS // outputs)
    parts = min(parts, depth // (8 * math.isqrt(outputs)))  # a part must be worth its own output
    parts = 1 if problem.is_winograd or parts < 4 else 1 << parts.bit_length() - 1

    tile = best_tile(ceil_div(rows, OUTPUTS) if problem.is_winograd else rows, columns, dtype)
    tile = diagonal_tile(rows, dtype) if problem.is_diagonal else tile
    is_wide = has_halo and shape[problem.fastest[0]] > 128
    boxes = {
        tuple(_fill(problem, ROWS, height, tile.rows, widest))
        for height in _shares(rows, 1024, 24)
        for widest in (height, height // 6)[: 1 + is_wide]
    }
    widths = {min(round_up(n, tile.columns), columns) for n in _shares(columns, 1024, tile.columns)}
    if problem.is_diagonal:  # it is bound by memory, which likes long runs
        widths = {even_share(columns, problem.run, tile.columns)}
    candidates = []
    for block in sorted((*box, *chunk, width, 1) for box in boxes for width in widths):
        count = problem.batches * _count(shape, block, [*range(DEPTH), COLUMNS])
        cycles = _chunk_cycles(problem, block, tile, chunks // parts) * chunks / parts
        candidates.append(Blocks(block, tile, count, chunks, parts, cycles))

    def makespan(blocks: Blocks) -> float:
        return (ceil_div(blocks.items * parts, workers) + _UNEVEN * (workers > 1)) * blocks.cycles

    return min(candidates, key=makespan)
