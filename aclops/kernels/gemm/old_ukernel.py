"""The micro-kernel under matrix products, convolutions and attention."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    INT64, DType, Ptr, Routine, Value, Var, at, ceil_div, constant, first_lanes, lanes_of, lesser,
    local, loop, muladd, routine, target, when,
)  # fmt: skip
from aclops.kernels.gemm.epilogue import Finish
from aclops.kernels.iter.cursors import cursors_at

_MAX_ROWS = 8  # each row takes a general register for its address
_MAX_VECTORS = 4
MAX_STAGED, RUN = 64, 4
CYCLE_NANOSECONDS = 0.3


@routine
def multiply(
    c: Value, c_pitch: Value, start: Value, start_pitch: Value,
    a: Value, a_row: Value, a_step: Value, b: Value, b_pitch: Value,
    height: Value, width: Value, depth: Value, ahead: Value, count: Value, *,
    rows: int, vectors: int, dtype: DType, ragged: bool,
    listed: int = 0, in_runs: bool = False, staged: bool = False, finish: Finish | None = None,
) -> None:  # fmt: skip
    """C = start + A B. B has `dtype`, the others its compute type, and pitches count bytes.

    A[row, k] is at `a + row * a_row + k * a_step`, and `depth` is at least 1. `width` is whole
    tiles, or with `ragged` one tile whose last vector is partial. `start` may be C, or 0 for none.
    It is added last, so long sums are summed in blocks.

    With `listed`, `a_row` and `a_step` are tables of offsets, and B is one tile of that pitch,
    which is read whole: a mask would take a register that the sums need.
    It then also prefetches the `count` lines listed at `ahead`.
    `in_runs` says that A has no gaps within any `RUN` steps that start at a multiple of it.
    With `staged`, it copies each tile of B to the stack, because the rows of a large matrix can
    share a set of the cache, and prefetches further along them. `depth` is `MAX_STAGED` at most.
    With `finish`, `c` has the cursors of that epilogue, which stores the results.
    """
    compute, lanes = dtype.compute, lanes_of(dtype)
    columns = vectors * lanes
    panel = local(MAX_STAGED * columns, compute) if staged else at(b, dtype)
    cursors = cursors_at(c, finish.accesses) if finish else []
    masks: list[Value | None] = [None] * vectors
    if ragged:
        masks[-1] = first_lanes(width - (vectors - 1) * lanes, lanes)

    def read(line: Ptr, *, whole: bool = False) -> list[Value]:
        return [(line + v * lanes).load(lanes, None if whole else m) for v, m in enumerate(masks)]

    def offset(table: Value, number: Value) -> Any:
        return at(table, INT64)[number] if listed else table * number

    def step(
        k: Value, place: Value, left: Value, origins: list[Value], sums: list[list[Var]]
    ) -> None:
        line = (
            panel + k * (listed or columns)
            if listed or staged
            else at(b + k * b_pitch, dtype) + left
        )
        right = read(line, whole=staged or bool(listed))
        for origin, totals in zip(origins, sums, strict=True):
            factor = at(origin + place, compute)[0]
            for total, other in zip(totals, right, strict=True):
                total.value = muladd(factor, other, total.value)

    # Unrolling pays for the loop, which costs as much for any tile.
    unroll = RUN if rows * vectors <= 12 else RUN // 2
    unrolled = depth & -unroll if listed or staged else 0
    tiles, fetched = (height + (rows - 1)) // rows, Var(0)
    share = lesser((count + tiles - 1) // tiles + (unroll - 1) & -unroll, unrolled)
    for left in loop(0, width, columns):
        for k in loop(0, depth) if staged else ():
            line = at(b + k * b_pitch, dtype) + left
            for column in range(0, columns, 64 // dtype.size):
                (line + (2 * columns + column)).prefetch(2)
            for v, part in enumerate(read(line)):
                (panel + (k * columns + v * lanes)).store(part)
        for top in loop(0, height, rows):
            # Past the edge, the last row is computed and stored again.
            numbers = [lesser(top + r, height - 1) for r in range(rows)]
            origins = [a + offset(a_row, number) for number in numbers]
            sums = [[Var(constant(0, compute, lanes)) for _ in masks] for _ in numbers]
            for number in numbers if listed else ():
                for cursor in cursors:
                    cursor.prefetch(number, left, columns + 1)
                for column in () if finish else range(0, columns + 1, 64 // compute.size):
                    (at(c + number * c_pitch, compute) + left + column).prefetch(2)
            # A tile's first steps fetch its share of the lines, so that the others spend nothing.
            head = lesser(share, count - fetched.value & -unroll) if listed else 0
            for k in loop(0, head) if listed else ():
                at(at(ahead, INT64)[fetched.value + k], dtype).prefetch(2)
                step(k, offset(a_step, k), left, origins, sums)
            fetched.value += head
            for k in loop(head, unrolled, unroll) if listed or staged else ():
                first = offset(a_step, k)
                for n in range(unroll):
                    place = first + n * compute.size if in_runs else offset(a_step, k + n)
                    step(k + n, place, left, origins, sums)
            for k in loop(unrolled, depth):
                step(k, offset(a_step, k), left, origins, sums)
            with when(start != 0):
                for number, totals in zip(numbers, sums, strict=True):
                    olds = read(at(start + number * start_pitch, compute) + left)
                    for total, old in zip(totals, olds, strict=True):
                        total.value += old
            parts = [
                (number, left + v * lanes, total.value, masks[v])
                for number, totals in zip(numbers, sums, strict=True)
                for v, total in enumerate(totals)
            ]
            if finish:
                finish.store(cursors, parts)
            for number, position, result, mask in () if finish else parts:
                (at(c + number * c_pitch, compute) + position).store(result, mask)


class Tile(NamedTuple):
    """The part of C that stays in registers."""

    rows: int
    vectors: int
    dtype: DType  # of B

    @property
    def columns(self) -> int:
        return self.vectors * lanes_of(self.dtype)

    def routines(self, columns: int, **settings: Any) -> list[Routine | int]:
        """`multiply` for the whole tiles of a row, and for the rest. 0 where there is none."""
        lanes, rest = lanes_of(self.dtype), columns % self.columns
        shapes = [(self.vectors * (columns >= self.columns), 0), (ceil_div(rest, lanes), rest)]
        settings |= {"rows": self.rows, "dtype": self.dtype}
        return [n and multiply(vectors=n, ragged=bool(m % lanes), **settings) for n, m in shapes]

    def cycles(self, rows: int, columns: int) -> float:
        """For each step of depth: two multiply-adds a cycle, and a little for each load."""

        def one(vectors: int) -> float:
            return vectors and max(self.rows * vectors, 8) / 2 + (self.rows + 2 * vectors) / 8

        whole, rest = divmod(ceil_div(columns, lanes_of(self.dtype)), self.vectors)
        return ceil_div(rows, self.rows) * (whole * one(self.vectors) + one(rest))


@lru_cache(1024)
def best_tile(rows: int, columns: int, dtype: DType) -> Tile:
    """The tile that wastes least on a block of C. Every tile gives the same bits."""
    spare = target().registers - (1 if target().has_fma else 2)
    # Each height is compiled, so only few rows get odd ones.
    heights = range(1, _MAX_ROWS + 1) if rows <= 64 else (4, 6, _MAX_ROWS)
    widths = range(1, min(_MAX_VECTORS, ceil_div(columns, lanes_of(dtype))) + 1)
    tiles = [Tile(r, v, dtype) for v in widths for r in heights if (r + 1) * v <= spare]
    if rows == 1 and columns >= 8 * _MAX_VECTORS * lanes_of(dtype):  # B needs no registers then
        return Tile(1, 2 * _MAX_VECTORS, dtype)
    return min(tiles, key=lambda tile: tile.cycles(rows, columns))
