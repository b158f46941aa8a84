"""The micro-kernel of depthwise convolutions, in which no column meets another."""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, DType, Value, Var, at, ceil_div, constant, either, lanes_of, lesser, loop, muladd,
    routine, when,
)  # fmt: skip
from aclops.kernels.gemm.old_ukernel import Tile
from aclops.kernels.iter.cursors import strips


@routine
def multiply_diagonal(
    c: Value, c_pitch: Value, start: Value, start_pitch: Value,
    a: Value, row_offsets: Value, step_offsets: Value, b: Value, b_pitch: Value,
    height: Value, width: Value, depth: Value, ahead: Value, count: Value, *,
    tile: Tile, uniform: bool,
) -> None:  # fmt: skip
    """Like a listed `multiply`, but A too has a value for each column, and `width` is any number.

    It prefetches nothing: there is too little arithmetic to hide that behind.
    With `uniform`, B has one value for all the columns, and so has a `start` without a pitch.
    """
    dtype, single = tile.dtype, lanes_of(tile.dtype)
    for top in loop(0, height, tile.rows):
        numbers = [lesser(top + r, height - 1) for r in range(tile.rows)]
        origins = [a + at(row_offsets, INT64)[number] for number in numbers]
        for left, lanes, mask in strips(width, single, tile.vectors):
            sums = [Var(constant(0, dtype, lanes)) for _ in numbers]
            for k in loop(0, depth):
                line = at(b + k * b_pitch, dtype)
                other = line[0] if uniform else (line + left).load(lanes, mask)
                place = at(step_offsets, INT64)[k] + left * dtype.size
                for origin, total in zip(origins, sums, strict=True):
                    factor = at(origin + place, dtype).load(lanes, mask)
                    total.value = muladd(factor, other, total.value)
            with when(start != 0):
                for is_one in either(start_pitch == 0) if uniform else [False]:
                    for number, total in zip(numbers, sums, strict=True):
                        old = at(start + number * start_pitch, dtype)
                        total.value += old[0] if is_one else (old + left).load(lanes, mask)
            for number, total in zip(numbers, sums, strict=True):
                (at(c + number * c_pitch, dtype) + left).store(total.value, mask)


def diagonal_tile(rows: int, dtype: DType) -> Tile:
    height = ceil_div(rows, ceil_div(rows, 5)) if rows < 32 else 4
    return Tile(height, 2 if height > 2 else 4, dtype)
