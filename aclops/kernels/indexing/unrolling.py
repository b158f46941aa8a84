"""Loop unrolling along a row, so that a short row costs no loop: for the indexing kernels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from aclops.codegen.dsl import Value, ceil_div, first_lanes, index, loop

# Each vector's position in the row, and its mask.
Block: TypeAlias = list[tuple[Value, Value | None]]


class Unrolling(NamedTuple):
    """What is compiled in about the length of a row: a few classes, and not the length."""

    lanes: int
    width: int  # the vectors in each block before the last, or 0 if there are none
    rest: int  # the vectors in the last block
    is_partial: bool  # whether the last vector needs a mask
    overlaps: bool = False  # or instead goes back, to end with the row

    def cover(self, columns: Value) -> Iterator[Block]:
        lanes, span = self.lanes, self.width * self.lanes
        last = (columns - 1) & -span if span else index(0)
        if span:
            for start in loop(0, last, span):
                yield [(start + k, None) for k in range(0, span, lanes)]
        starts = [last + k * lanes for k in range(self.rest)]
        mask = first_lanes(columns - starts[-1], lanes) if self.is_partial else None
        end = columns - lanes if self.overlaps else starts[-1]
        yield [*((start, None) for start in starts[:-1]), (end, mask)]


def unroll(columns: int, lanes: int, width: int = 1, *, may_repeat: bool = False) -> Unrolling:
    """For at least one column, and powers of two as the most lanes and vectors in a block.

    `may_repeat` lets columns be covered twice, which is cheaper than a mask, above all on AVX2.
    """
    # Only comparisons, so that a plan for one length holds for the others of its class.
    while lanes > 1 and (columns < lanes if may_repeat else columns <= lanes // 2):
        lanes //= 2
    count = ceil_div(columns, lanes)
    rest = next((k for k in range(1, width) if count % width == k), width)
    is_partial = not may_repeat and columns % lanes > 0
    return Unrolling(lanes, width if count > width else 0, rest, is_partial, may_repeat)
