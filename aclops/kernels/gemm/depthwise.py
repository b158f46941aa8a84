"""The indirect microkernel of depthwise convolutions, in which no column meets another."""

from __future__ import annotations

from aclops.codegen.dsl import (
    Table, Value, Var, at, constant, either, index, lanes_of, lesser, loop, muladd, routine, when,
)  # fmt: skip
from aclops.kernels.gemm.pack import grid
from aclops.kernels.gemm.ukernel import IndirectA, RegisterTile
from aclops.kernels.iter.cursors import strips
from aclops.kernels.iter.tiling import Cursor


@routine
def depthwise_ukernel(
    c: Table[Cursor], start: Cursor, a: IndirectA, b: Cursor, height: Value, width: Value,
    depth: Value, *, tile: RegisterTile, uniform: bool,
) -> None:  # fmt: skip
    """An `IndirectUkernel` in which A too has a value for each column, and `width` is any number.

    It prefetches nothing: there is too little arithmetic to hide that behind.
    With `uniform`, B has one value for all the columns, and so has a `start` without a pitch.
    """
    dtype, single = tile.dtype, lanes_of(tile.dtype)
    out, olds, right = (grid(cursor, dtype) for cursor in (c[0], start, b))
    base, row_offsets, steps = a.address, a.rows, a.steps
    for top in loop(0, height, tile.rows):
        numbers = [lesser(top + r, height - 1) for r in range(tile.rows)]
        origins = [base + row_offsets[number] for number in numbers]
        for left, lanes, mask in strips(width, single, tile.vectors):
            sums = [Var(constant(0, dtype, lanes)) for _ in numbers]
            for k in loop(0, depth):
                line = right.at(k, 0)
                other = line[0] if uniform else (line + left).load(lanes, mask)
                place = steps[k] + left * dtype.size
                for origin, total in zip(origins, sums, strict=True):
                    factor = at(origin + place, dtype).load(lanes, mask)
                    total.value = muladd(factor, other, total.value)
            with when(olds.address != 0):
                for is_one in either(index(olds.row_stride) == 0) if uniform else [False]:
                    for number, total in zip(numbers, sums, strict=True):
                        old = olds.at(number, 0)
                        total.value += old[0] if is_one else (old + left).load(lanes, mask)
            for number, total in zip(numbers, sums, strict=True):
                (out.at(number, 0) + left).store(total.value, mask)
