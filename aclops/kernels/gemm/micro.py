"""The micro-kernel. It knows no dtypes, edges or strides of tensors: packing absorbs those."""

from __future__ import annotations

from typing import NamedTuple

from aclops.codegen.control import Var, loop
from aclops.codegen.pointer import at
from aclops.codegen.target import lanes_of, target
from aclops.codegen.traced import Routine, routine
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import lesser, mad
from aclops.core.dtypes import FLOAT32, INT64
from aclops.core.plan import round_up

_MAX_ROWS = 8  # each row takes a general register for its address
_MAX_VECTORS = 4
_HIDES_PREFETCH = 12  # a smaller tile is limited by its loads


@routine
def multiply(
    c: Value, c_pitch: Value, start: Value, start_pitch: Value,
    a: Value, a_row: Value, a_step: Value, a_tap: Value, b: Value,
    height: Value, last: Value, taps: Value, depth: Value, lines: Value, count: Value, *,
    rows: int, vectors: int,
) -> None:  # fmt: skip
    """C = start + A B, for one panel of B, in whole tiles. No tile starts after row `last`.

    A[row, tap, k] is at `a + row * a_row + tap * a_tap + k * a_step`, and B is [tap, k, column]
    without gaps. `start` may be C. It is added last, so long sums are summed in blocks.
    It prefetches `count` listed lines at an even pace. With none, it reads the first entry.
    """
    lanes = lanes_of(FLOAT32)
    pace, progress = (count << 16) // ((height + (rows - 1)) // rows * taps * depth), Var(0)
    for place in loop(0, height, rows):
        top = lesser(place, last)
        sums = [[Var(constant(0, FLOAT32, lanes)) for _ in range(vectors)] for _ in range(rows)]
        for tap in loop(0, taps):
            left = [a + (top + r) * a_row + tap * a_tap for r in range(rows)]
            panel = at(b, FLOAT32) + tap * depth * (vectors * lanes)
            for k in loop(0, depth):
                if rows * vectors >= _HIDES_PREFETCH:
                    at(at(lines, INT64)[progress.value >> 16], FLOAT32).prefetch(2)
                    progress.value += pace
                line = panel + k * (vectors * lanes)
                right = [(line + v * lanes).load(lanes) for v in range(vectors)]
                for r in range(rows):
                    factor = at(left[r] + k * a_step, FLOAT32)[0]
                    for total, column in zip(sums[r], right, strict=True):
                        total.value = mad(factor, column, total.value)
        for r in range(rows):
            old = at(start + (top + r) * start_pitch, FLOAT32)
            new = at(c + (top + r) * c_pitch, FLOAT32)
            for v, total in enumerate(sums[r]):
                (new + v * lanes).store(total.value + (old + v * lanes).load(lanes))


class Tile(NamedTuple):
    """The part of C that stays in registers."""

    rows: int
    vectors: int

    @property
    def columns(self) -> int:
        return self.vectors * lanes_of(FLOAT32)

    @property
    def routine(self) -> Routine:
        return multiply(rows=self.rows, vectors=self.vectors)

    def cycles(self, rows: int, columns: int) -> float:
        """For each step of depth: two multiply-adds a cycle, and a little for each load."""
        tiles = (
            round_up(rows, self.rows) * round_up(columns, self.columns) / (self.rows * self.columns)
        )
        return tiles * (max(self.rows * self.vectors, 8) / 2 + (self.rows + self.vectors) / 8)


def best_tile(rows: int, columns: int) -> Tile:
    """The tile that wastes least on a block of C. Every tile gives the same bits."""
    spare = target().registers - (1 if target().has_fma else 2)
    widths = range(1, _MAX_VECTORS + 1)
    tiles = [Tile(r, v) for v in widths for r in (4, 6, _MAX_ROWS) if (r + 1) * v <= spare]
    return min(tiles, key=lambda tile: tile.cycles(rows, columns))
