"""Chooses the cache blocks (MC, NC, KC) of a blocked GEMM, for products and convolutions.

An item of work is a block of the output. A chunk of the depth at a time, it packs its patch of A,
and the panels of B unless those are shared. Chunks and splits depend on the problem alone, so any
thread count gives the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, cast

from aclops.codegen.dsl import DType, Shape, ceil_div, lanes_of, round_up
from aclops.core.sizes import apply
from aclops.kernels.gemm.boxes import COLUMNS, DEPTH, ROWS
from aclops.kernels.gemm.microkernels import Microkernel
from aclops.kernels.gemm.patches import Reach
from aclops.kernels.gemm.split_k import split_count
from aclops.kernels.gemm.ukernel import RegisterTile, best_tile
from aclops.kernels.gemm.winograd import OUTPUTS, PRODUCTS, TAPS

_PATCH_BYTES = 384 << 10  # it is read slowly enough to come from the L3 cache in part
_SUMS_BYTES = 512 << 10
_CHUNK_BYTES = 1536  # of depth
_MANY_ROWS = 240  # whole tiles of any height
_LARGE = 1 << 30  # multiply-adds, beside which planning takes no time
_MAX_TAPS = 64  # in one chunk
# Cycles to pack or store a float that comes from beyond L2, and to start a chunk.
_MOVE_CYCLES, _CHUNK_CYCLES = 0.8, 600
# Threads neither start nor run evenly, which costs this part of an item.
_UNEVEN = 0.15
# A small output has too few blocks for the threads, so its depth gets this many splits at
# most, which together have this many elements at most.
_MAX_SPLITS, _SPLIT_ELEMENTS = 32, 1 << 18


class Problem(NamedTuple):
    shape: Shape  # on the axes of a box
    batches: int
    reaches: tuple[Reach, ...]
    fastest: Shape  # the axes of the rows and the depth, in the order in which a box takes them
    kernel: Microkernel
    run: int  # for a diagonal product, the columns that are best moved together; else 0
    is_winograd: bool
    is_packed: bool  # the right operand is in panels already

    @property
    def dtype(self) -> DType:
        return self.kernel.sums

    @property
    def is_diagonal(self) -> bool:
        return self.run > 0

    @property
    def has_halo(self) -> bool:
        return any(self.shape[reach.minor] > 1 for reach in self.reaches)


class Blocks(NamedTuple):
    block: Shape
    tile: RegisterTile
    items: int  # in one split
    chunks: int
    splits: int
    cycles: float  # of one block in one split


def even_share(total: int, most: int, unit: int = 1) -> int:
    """The length of near-equal parts of about `most` at most, in whole units."""
    share = round_up(ceil_div(total, ceil_div(total, apply(max, most, 1))), unit)
    return cast(int, apply(min, share, total))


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
        elif taps.intersection(axes) and not problem.is_diagonal:
            step = lanes_of(problem.dtype)  # channels, which move in whole vectors
        box[axis - first] = even_share(problem.shape[axis], most, step)
        places, widest = places * box[axis - first], target
    return box


def _chunk_cycles(problem: Problem, block: Shape, tile: RegisterTile, chunks: int) -> float:
    rows, depth, width = math.prod(block[:DEPTH]), math.prod(block[DEPTH:COLUMNS]), block[COLUMNS]
    patch, size = 1.0 * math.prod(r.extent(block) for r in problem.reaches), problem.dtype.size
    moves, sums = patch + depth * width * (0.4 if problem.is_packed else 1), 1.0 * rows * width
    cycles = tile.cycles(rows, width) * (depth + 2)
    if problem.is_winograd:
        cycles = tile.cycles(ceil_div(rows, OUTPUTS), width) * (depth + 8) * PRODUCTS / TAPS
        moves, patch, sums = 2 * moves, 2.5 * patch, 1.5 * sums
    # Sums that leave the cache between chunks cost a little, as they are prefetched.
    moves += sums * (1 / chunks + 0.1 * (chunks > 1 and sums * size > _SUMS_BYTES))
    cycles += moves * _MOVE_CYCLES * size / 4 + _CHUNK_CYCLES
    slowing: float = max(1, patch * size / _PATCH_BYTES) ** 0.3
    return cycles * slowing


def _depth_blocks(problem: Problem) -> tuple[list[int], int, int]:
    """A chunk of the depth, the number of chunks, and that of splits. These decide the bits."""
    shape, target = problem.shape, _CHUNK_BYTES // problem.dtype.size
    chunk = _fill(problem, DEPTH, target, 16, target // 4 if problem.has_halo else target)
    chunks, depth = math.prod(map(ceil_div, shape[DEPTH:], chunk)), math.prod(shape[DEPTH:COLUMNS])
    outputs = problem.batches * math.prod(shape[:DEPTH]) * shape[COLUMNS]
    most = min(chunks // 2, _MAX_SPLITS, _SPLIT_ELEMENTS // outputs)
    splits = 1 if problem.is_winograd or most < 4 else split_count(most)
    while splits > 1 and (depth // (8 * splits) + 1) ** 2 <= outputs:  # not worth its own output
        splits = splits // 2 if splits > 4 else 1
    return chunk, chunks, splits


def _items(problem: Problem, block: Sequence[int]) -> int:
    counts = (ceil_div(problem.shape[axis], block[axis]) for axis in (*range(DEPTH), COLUMNS))
    return problem.batches * math.prod(counts)


@lru_cache(256)
def _search(problem: Problem, tile: RegisterTile, workers: int) -> tuple[Any, ...]:
    """The best block's lengths, and last its cycles."""
    shape, (chunk, chunks, splits) = problem.shape, _depth_blocks(problem)
    rows, columns = math.prod(shape[:DEPTH]), shape[COLUMNS]
    is_wide = problem.has_halo and shape[problem.fastest[0]] > 128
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
        cycles = _chunk_cycles(problem, block, tile, chunks // splits) * chunks / splits
        turns = ceil_div(_items(problem, block) * splits, workers) + _UNEVEN * (workers > 1)
        candidates.append((turns * cycles, (*block, cycles)))
    return min(candidates)[1]


def _rounded(length: int) -> int:
    return length if length <= 16 else round_up(length, 1 << length.bit_length() - 3)


def _scaled(length: int, rounded: int, block: int, unit: int) -> int:
    """A block that cuts the length as often as this one cuts the rounded length."""
    share = round_up(ceil_div(length, ceil_div(rounded, block)), 1 if block % unit else unit)
    return min(share, length)


def choose_blocks(problem: Problem, workers: int) -> Blocks:
    """Unless the problem is large, it is cut as one whose lengths are rounded up to three bits.

    So a new length seldom needs a new search. A recorded plan calls what is applied here again.
    """
    shape, dtype, (chunk, chunks, splits) = problem.shape, problem.dtype, _depth_blocks(problem)
    rows, columns = math.prod(shape[:DEPTH]), shape[COLUMNS]
    if problem.is_diagonal:
        mr = int(even_share(rows, 5)) if rows < 32 else 4
        tile = RegisterTile(mr, 2 if mr > 2 else 4, dtype)
    else:  # a constant's panels are as wide for any rows, so that all shapes share one packing
        kernel, is_packed = problem.kernel, problem.is_packed
        vectors = best_tile(_MANY_ROWS, columns, dtype, 0, kernel).vectors if is_packed else 0
        rows = ceil_div(rows, OUTPUTS) if problem.is_winograd else rows
        tile = best_tile(rows, columns, dtype, vectors, kernel)
    is_large, sizes = problem.batches * math.prod(shape) >= _LARGE, (problem.batches, *shape)
    batches, *lengths = sizes if is_large else [apply(_rounded, n) for n in sizes]
    reaches = tuple(replace(reach, origin=0) for reach in problem.reaches)
    form = problem._replace(shape=(), batches=0, reaches=reaches)

    @lru_cache(64)
    def best(k: int, batches: int, *lengths: int) -> Any:
        return _search(form._replace(shape=lengths, batches=batches), tile, workers)[k]

    fastest = next((a for a in problem.fastest if shape[a] > 1), None)
    units = {fastest: tile.rows, COLUMNS: tile.columns}
    units |= {ROWS: OUTPUTS} if problem.is_winograd else {}
    block, cycles = [1] * DEPTH + [*chunk, 1, 1], apply(best, -1, batches, *lengths)
    for a in (a for a in (*range(DEPTH), COLUMNS) if shape[a] > 1):
        block[a] = found = apply(best, a, batches, *lengths)
        if not is_large:
            block[a] = apply(_scaled, shape[a], lengths[a], found, units.get(a, 1))
    cycles *= math.prod(sizes) / (batches * math.prod(lengths))
    return Blocks(tuple(block), tile, _items(problem, block), chunks, splits, cycles)
