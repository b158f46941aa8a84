"""The micro-kernel for few rows times a matrix whose columns have no gaps."""

from __future__ import annotations

from aclops.codegen.dsl import (
    DType, Routine, Value, Var, at, ceil_div, constant, first_lanes, lanes_of, lesser, loop, muladd,
    routine, shuffle, target, vectors, when,
)  # fmt: skip

COLUMNS = 4


def _totals(parts: list[Value]) -> Value:
    """A vector with the sum of each part's lanes."""

    def pairs(a: Value, b: Value, lanes: int) -> Value:
        return shuffle(a, b, range(0, 2 * lanes, 2)) + shuffle(a, b, range(1, 2 * lanes, 2))

    while len(parts) > 1:
        halves = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(a, b, range(2 * a.lanes)) for a, b in halves]
    (joined,) = parts
    while joined.lanes > COLUMNS:
        joined = pairs(joined, joined, joined.lanes // 2)
    return joined


@routine
def dot_products(
    c: Value, c_pitch: Value, start: Value, start_pitch: Value,
    a: Value, a_row: Value, a_step: Value, b: Value, b_pitch: Value,
    height: Value, width: Value, depth: Value, ahead: Value, count: Value, *,
    rows: int, dtype: DType,
) -> None:  # fmt: skip
    """Like `multiply`, but `b_pitch` leads from column to column, and `width` is any number.

    The rows of A have no gaps. It may prefetch what lies `ahead` bytes past each load of B.
    """
    compute, lanes = dtype.compute, lanes_of(dtype)
    for left in loop(0, width, COLUMNS):
        inside = first_lanes(lesser(width - left, COLUMNS), COLUMNS)
        lines = [b + lesser(left + j, width - 1) * b_pitch for j in range(COLUMNS)]
        for top in loop(0, height, rows):
            numbers = [lesser(top + r, height - 1) for r in range(rows)]
            sums = [[Var(constant(0, compute, lanes)) for _ in lines] for _ in numbers]
            for k, mask in vectors(depth, lanes):
                factors = [(at(a + n * a_row, compute) + k).load(lanes, mask) for n in numbers]
                for j, line in enumerate(lines):
                    if not target().follows_streams:
                        (at(line + ahead, dtype) + k).prefetch(2)
                    other = (at(line, dtype) + k).load(lanes, mask)
                    for totals, factor in zip(sums, factors, strict=True):
                        totals[j].value = muladd(factor, other, totals[j].value)
            results = [Var(_totals([total.value for total in totals])) for totals in sums]
            with when(start != 0):
                for number, result in zip(numbers, results, strict=True):
                    old = at(start + number * start_pitch, compute) + left
                    result.value += old.load(COLUMNS, inside)
            for number, result in zip(numbers, results, strict=True):
                (at(c + number * c_pitch, compute) + left).store(result.value, inside)


def dots_routine(rows: int, dtype: DType) -> Routine:
    most = (target().registers - 1) // (COLUMNS + 1)
    return dot_products(rows=ceil_div(rows, ceil_div(rows, most)), dtype=dtype)
