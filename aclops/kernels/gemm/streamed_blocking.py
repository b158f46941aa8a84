"""Chooses how a streamed product reads its weights: the format, the tile, the blocks, the streams.

The chunks of depth and the splits depend on the problem alone, as they decide the bits.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from aclops.codegen.dsl import INT32, DType, Shape, ceil_div, lanes_of, round_up, target
from aclops.core.dtypes import BFLOAT16, INT4
from aclops.core.sizes import apply
from aclops.kernels.gemm.blocking import even_share
from aclops.kernels.gemm.formats import GRANULE, LINE, Format, Weights
from aclops.kernels.gemm.gemv import COLUMNS, Tile
from aclops.kernels.gemm.microkernels import microkernel_for, widening
from aclops.kernels.gemm.split_k import split_count

_BUSY_ROWS = 3  # fewer only wait for memory
_STREAMS = 8  # no more than a set of the L1 cache has ways
_DEPTH = 1 << 15  # of a chunk. Cutting a stream costs a quarter of its speed.
# The range of an item's weights, for each row. Starting one idles memory for half a microsecond.
_ITEM_BYTES = 128 << 10, 1 << 20
_AHEAD, _NEAR_AHEAD = 768, 2048  # into the L2 cache, for each pass; and into the L1 cache
_SUMS_BYTES = 128 << 10
_MAX_SPLITS, _LEAST_SPLIT_BYTES, _SPLIT_BYTES = 16, 64 << 10, 2 << 20


class Blocks(NamedTuple):
    """The columns are cut into pieces of `spread`, and an item takes NC of each."""

    pieces: int
    spread: int
    nc: int
    kc: int
    splits: int


def choose_format(weights: Weights, left: DType, sums: DType, rows: int) -> Format:
    stored, by_columns, is_busy = weights.data.dtype, weights.by_columns, rows >= _BUSY_ROWS
    strip = weights.strips.width * (1 + (stored is INT4)) if weights.strips else 0
    kernel = microkernel_for(left, stored, sums)
    if not (by_columns and (is_busy or sums is INT32)) or 0 < strip < kernel.kr * lanes_of(sums):
        kernel = widening(sums)
    # Pairs of bfloat16 take fewer instructions, but more registers.
    is_paired = stored is INT4 or (stored is BFLOAT16 and by_columns and not (is_busy or strip))
    has_offsets = weights.offsets is not None
    return Format(stored, kernel, by_columns, strip, int(weights.group), has_offsets, is_paired)


def _prefetch_level(form: Format, rows: int, passes: int) -> int:
    if target().prefers_near:
        if rows > 1 and not (form.by_columns or form.strip or form.group):
            return 0
        # Quantised weights for many rows leave A too little of the L1 cache.
        return 2 if rows >= _BUSY_ROWS and form.stored.is_float != form.sums.is_float else 1
    if form.strip and form.by_columns and target().follows_streams:
        return 1 if target().prefetches_near else 0
    if form.strip:
        return 2
    if form.group and not form.by_columns:  # its rows are too many streams for the hardware
        return 2
    if target().prefetches_near:
        return 1
    is_light = not form.by_columns or (form.stored.size >= 4 and passes == 1)
    return 0 if is_light and target().follows_streams else 2


def choose_tile(form: Format, rows: int) -> Tile:
    registers, planes = target().registers, len(form.units)
    passes = int(ceil_div(rows, 4 if registers < 32 else 8))
    mr = int(ceil_div(rows, passes))
    level = _prefetch_level(form, mr, passes)
    if form.by_columns:  # a column takes registers for its sums, its planes and its scale
        spare = registers - 1 - form.kernel.temporaries
        spare -= mr * target().is_arm  # where A is loaded two vectors at a time
        each = mr + planes + (0 if not form.group else 2 if mr == 2 else 1)
        each += 5 * bool(form.group and target().is_arm)  # which widens in several steps
        # Then fewer streams are faster.
        only_waits = level == mr == 1 and form.stored.is_float and not form.strip
        only_waits &= target().follows_streams
        return Tile(mr, 2 if only_waits else max(min(spare // each, COLUMNS), 2), passes, 0, level)
    vectors = min(registers // 2 // mr, 8)
    if target().is_arm:  # which takes no operand from memory, so A's factors need registers too
        vectors = min(registers // 4 // mr or 2, 4 if form.group else 8)
    count = 1 << max(vectors // planes, 1).bit_length() - 1
    if form.strip:
        return Tile(mr, count, passes, GRANULE if form.group else 64, level)
    if form.group:
        return Tile(mr, count, passes, 2 * _STREAMS, level)
    if mr == 1 and form.stored.is_float:
        lines = _STREAMS // 2 if target().follows_streams else _STREAMS
        return Tile(mr, max(LINE // form.size(form.step), 2), passes, lines, level)
    return Tile(mr, count, passes, _STREAMS, level)


def prefetch_distance(form: Format, tile: Tile) -> int:
    """In bytes along a stream."""
    if tile.prefetches != 1 or form.strip:
        return _AHEAD * tile.passes
    return _NEAR_AHEAD * (2 if form.by_columns and tile.width == 2 else 1)


def choose_blocks(form: Format, tile: Tile, shape: Shape, batches: int, workers: int) -> Blocks:
    (rows, depth, columns), unit = shape, math.lcm(form.group or 1, form.strip or 1, form.run)
    size, pieces = form.size(depth * columns), 1
    across = math.lcm(tile.width * (1 if form.by_columns else form.step), form.strip or 8)
    if form.by_columns != bool(form.strip):  # the streams run along the depth
        pieces, across = (tile.width, 8) if form.by_columns else (1, across)
        few, many = (ceil_div(size, rows * n) for n in _ITEM_BYTES[::-1])
        count, kc = apply(max, few, apply(min, many, 8 * workers)), _DEPTH
        most = _MAX_SPLITS // (batches * ceil_div(columns, pieces * across) ** 2)
    else:  # along the columns, which are therefore cut as seldom as can be
        count = ceil_div(rows * columns * form.sums.size, _SUMS_BYTES)
        kc = _STREAMS * form.strip or (256 if form.group else 1024)
        most = apply(
            min, apply(max, size // (count * _SPLIT_BYTES), 2), _MAX_SPLITS // (batches * count)
        )
    # A split must be worth its own sums, and the step that adds them.
    worth = apply(min, size // _LEAST_SPLIT_BYTES, form.size(depth) // (32 * rows), depth // unit)
    splits = split_count(apply(min, most, worth))
    kc = round_up(ceil_div(depth, round_up(ceil_div(depth, kc), splits)), unit)
    splits = apply(min, splits, ceil_div(depth, kc))
    others, spread = batches * splits, ceil_div(columns, pieces)
    if size >= 2 * _LEAST_SPLIT_BYTES:
        count = ceil_div(round_up(count * others, workers), others)
    return Blocks(pieces, spread, even_share(spread, ceil_div(spread, count), across), kc, splits)
