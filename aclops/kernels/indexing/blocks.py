"""Covers rows with unrolled vectors, so that a short row costs no loop."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from aclops.codegen.dsl import Value, ceil_div, first_lanes, index, loop

# Each vector's position in the row, and its mask.
Block: TypeAlias = list[tuple[Value, Value | None]]


class Blocks(NamedTuple):
    """What is compiled in about the length of a row: a few classes, and not the length."""

    lanes: int
    width: int  # the vectors in each block before the last, or 0 if there are none
    rest: int  # the vectors in the last block
    is_partial: bool  # whether the last vector needs a mask

    def cover(self, columns: Value) -> Iterator[Block]:
        lanes, span = self.lanes, self.width * self.lanes
        last = (columns - 1) & -span if span else index(0)
        if span:
            for start in loop(0, last, span):
                yield [(start + k, None) for k in range(0, span, lanes)]
        starts = [last + k * lanes for k in range(self.rest)]
        mask = first_lanes(columns - starts[-1], lanes) if self.is_partial else None
        yield [*((start, None) for start in starts[:-1]), (starts[-1], mask)]


def blocks(columns: int, lanes: int, width: int = 1) -> Blocks:
    """For at least one column, and powers of two as the most lanes and vectors in a block."""
    lanes = min(lanes, 1 << (columns - 1).bit_length())
    count = ceil_div(columns, lanes)
    return Blocks(lanes, width * (count > width), (count - 1) % width + 1, columns % lanes > 0)
