"""The GEMV microkernel: dot products of few rows with a matrix whose columns are contiguous."""

from __future__ import annotations

from aclops.codegen.dsl import (
    DType, Routine, Value, Var, at, ceil_div, constant, first_lanes, lanes_of, lesser, loop, muladd,
    routine, shuffle, target, vectors, when,
)  # fmt: skip
from aclops.kernels.gemm.pack import grid
from aclops.kernels.iter.tiling import Cursor

COLUMNS = 4


def _totals(parts: list[Value]) -> Value:
    """A vector with the sum of each part's lanes."""
    while len(parts) > 1:
        halves = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(a, b, range(2 * a.lanes)) for a, b in halves]
    (joined,) = parts
    while joined.lanes > COLUMNS:
        even, odd = (shuffle(joined, joined, range(k, joined.lanes, 2)) for k in (0, 1))
        joined = even + odd
    return joined


@routine
def gemv_ukernel(
    c: Cursor, start: Cursor, a: Cursor, b: Cursor, height: Value, width: Value, depth: Value,
    ahead: Value, *, rows: int, dtype: DType,
) -> None:  # fmt: skip
    """A `GemmUkernel` for contiguous rows of A and columns of B. `width` is any number.

    It may prefetch what lies `ahead` bytes past each load of B.
    """
    lanes, right = lanes_of(dtype), grid(b, dtype)
    out, old, factor_rows = (grid(cursor, dtype.compute) for cursor in (c, start, a))
    for left in loop(0, width, COLUMNS):
        inside = first_lanes(lesser(width - left, COLUMNS), COLUMNS)
        lines = [right.at(0, lesser(left + j, width - 1)) for j in range(COLUMNS)]
        for top in loop(0, height, rows):
            numbers = [lesser(top + r, height - 1) for r in range(rows)]
            sums = [[Var(constant(0, dtype.compute, lanes)) for _ in lines] for _ in numbers]
            for k, mask in vectors(depth, lanes):
                factors = [(factor_rows.at(n, 0) + k).load(lanes, mask) for n in numbers]
                for j, line in enumerate(lines):
                    if not target().follows_streams:
                        (at(line.address + ahead, dtype) + k).prefetch(2)
                    other = (line + k).load(lanes, mask)
                    for totals, factor in zip(sums, factors, strict=True):
                        totals[j].value = muladd(factor, other, totals[j].value)
            results = [Var(_totals([total.value for total in totals])) for totals in sums]
            with when(old.address != 0):
                for number, result in zip(numbers, results, strict=True):
                    result.value += (old.at(number, 0) + left).load(COLUMNS, inside)
            for number, result in zip(numbers, results, strict=True):
                (out.at(number, 0) + left).store(result.value, inside)


def best_gemv(rows: int, dtype: DType) -> Routine:
    most = (target().registers - 1) // (COLUMNS + 1)
    return gemv_ukernel(rows=int(ceil_div(rows, ceil_div(rows, most))), dtype=dtype)
