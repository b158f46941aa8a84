"""Chooses the blocks of a temporal convolution.

An item of work is a block of the output. It packs both operands itself, a chunk of the depth at a
time, so there is no shared packing step and the workspace is only each thread's panels. Chunks
depend on the problem alone, and blocks never split a sum, so any thread count gives the same bits.
"""

from __future__ import annotations

from collections.abc import Iterator

from aclops.codegen.traced import subroutine
from aclops.core.plan import ceil_div, round_up

# The panels of one thread should stay in its L2 cache.
CACHE_FLOATS = (640 << 10) // 4
DEPTH = 384  # of one chunk
MAX_TAPS = 16  # in one chunk
# Cycles to pack or store a float that comes from beyond L2, and to start an item.
MOVE_CYCLES, ITEM_CYCLES = 0.25, 1000
CYCLE_NANOSECONDS = 0.33


def even_share(total: int, most: int, unit: int = 1) -> int:
    """The length of near-equal parts of about `most` at most, in whole units."""
    return round_up(ceil_div(total, ceil_div(total, max(most, 1))), unit)


def shares(total: int, unit: int, most: int) -> Iterator[int]:
    """Lengths worth trying for the parts of `total`."""
    units, seen = ceil_div(total, unit), set()
    for length in (most, most // 2, most // 4, most // 8):
        parts = ceil_div(total, max(length, unit))
        for count in (parts, parts + 1, 2 * parts, 3 * parts, 4 * parts):
            seen.add(ceil_div(units, count) * unit)
    yield from sorted(seen)


def time_and_batch(times: int, batch: int, taps: int, rows: int, unit: int = 1) -> tuple[int, int]:
    """A block of about `rows` rows, long enough in time that the filter's overlap is small."""
    span = min(times, max(rows // batch, min(8 * (taps - 1), rows), 1))
    width = even_share(batch, rows // span)
    return even_share(times, max(rows // width, unit), unit), width


@subroutine
def locate_chunk(number: int, outers: int, inners: int, outer: int, inner: int) -> tuple[int, ...]:
    """The start and length on each axis of a chunk of `outer` by `inner`, counted row by row."""
    across = -(-inners // inner)
    first, second = number // across * outer, number % across * inner
    return first, min(outer, outers - first), second, min(inner, inners - second)


def makespan(items: int, cycles: float, workers: int) -> float:
    """With a part of an item more, because threads neither start nor run evenly."""
    return (ceil_div(items, workers) + (0.6 if workers > 1 else 0)) * (cycles + ITEM_CYCLES)
