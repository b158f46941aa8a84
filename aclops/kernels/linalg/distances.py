"""Distances between all the pairs of rows, from their differences, in tiles of registers."""

from __future__ import annotations

import math
from typing import NamedTuple

from aclops.codegen.dsl import (
    UINT8, DType, Plan, Value, Var, View, at, ceil_div, constant, greater, isnan, lanes_of, lesser,
    loop, muladd, round_up, routine, sqrt, vectors, where,
)  # fmt: skip
from aclops.codegen.legacy import In, Out, kernel
from aclops.codegen.math.exponential import exp2
from aclops.codegen.math.logarithm import log2
from aclops.codegen.traced import call
from aclops.kernels.elementwise.copy import dense, number
from aclops.kernels.gemm.panels import packed_columns
from aclops.kernels.reduce.reducers import Reducer, greatest, total

_VECTORS = 2  # across a tile
_ROWS, _COLUMNS, _DEPTH = 32, 256, 256  # of an item, and of a block that is summed on its own


def power(size: Value, p: Value) -> Value:
    """For a size that is not negative, and a finite power other than 0."""
    return exp2(p * log2(size))


class Norm(NamedTuple):
    """What is compiled in of p: 0, 1, 2 or infinity, or None for any other."""

    order: float | None

    @classmethod
    def of(cls, p: float) -> Norm:
        return cls(p if p in (0, 1, 2, math.inf) else None)

    @property
    def work(self) -> int:
        return 40 if self.order is None else 3

    def reducer(self, dtype: DType) -> Reducer:
        return greatest(dtype) if self.order == math.inf else total(dtype)

    def term(self, difference: Value, p: Value) -> Value:
        if self.order == 0:
            return where((difference == 0) | isnan(difference), abs(difference), 1)
        if self.order == 2:
            return difference * difference
        return abs(difference) if self.order else power(abs(difference), p)

    def join(self, a: Value, b: Value) -> Value:
        """As integers, the bits of sizes keep their order, and a NaN is the greatest."""
        return greater(a.bits("i"), b.bits("i")).bits("f") if self.order == math.inf else a + b

    def add(self, sums: Value, difference: Value, p: Value) -> Value:
        if self.order == 2:
            return muladd(difference, difference, sums)
        return self.join(sums, self.term(difference, p))

    def finish(self, sums: Value, p: Value) -> Value:
        return power(sums, 1 / p) if self.order is None else sqrt(sums) if self.order == 2 else sums


@routine
def _accumulate(
    sums: Value, a: Value, panels: Value, height: Value, width: Value, depth: Value, p: Value, *,
    norm: Norm, dtype: DType,
) -> None:  # fmt: skip
    """A has rows of `depth`. The other rows are the columns of panels, each a tile wide."""
    lanes, rows, exponent = lanes_of(dtype), 1 if norm.order is None else 4, at(p, dtype)[0]
    span = _VECTORS * lanes
    for left in loop(0, width, span):
        panel = at(panels, dtype) + left * depth
        for first in loop(0, depth, _DEPTH):
            for top in loop(0, height, rows):
                lines = [at(a, dtype) + lesser(top + r, height - 1) * depth for r in range(rows)]
                totals = [Var(constant(0, dtype, span)) for _ in lines]
                for k in loop(first, lesser(first + _DEPTH, depth)):
                    others = (panel + k * span).load(span)
                    for line, part in zip(lines, totals, strict=True):
                        part.value = norm.add(part.value, others - line[k], exponent)
                for r, part in enumerate(totals):
                    place = at(sums, dtype) + ((top + r) * _COLUMNS + left)
                    place.store(norm.join(where(first > 0, place.load(span), 0), part.value))


@routine
def _finish(out: Value, sums: Value, count: Value, p: Value, *, norm: Norm, dtype: DType) -> None:
    lanes, exponent = lanes_of(dtype), at(p, dtype.compute)[0]
    for i, mask in vectors(count, lanes):
        result = norm.finish((at(sums, dtype.compute) + i).load(lanes, mask), exponent)
        (at(out, dtype) + i).store(result, mask)


@kernel
def distance_blocks(
    begin: int, end: int, out: Out, a: In, panels: In, p: In, rows: int, columns: int, depth: int,
    padded: int, is_triangle: int, size: int, out_size: int, accumulate: int, finish: int,
    sums: Out,
) -> None:  # fmt: skip
    """A triangle has only the pairs above the diagonal, one row after another."""
    down, across = -(-rows // _ROWS), -(-columns // _COLUMNS)
    for item in range(begin, end):
        batch, top = item // (down * across), item % down * _ROWS
        left = item // down % across * _COLUMNS
        right, bottom = min(left + _COLUMNS, columns), min(top + _ROWS, rows)
        left = max(left, top * is_triangle)
        call(
            accumulate, sums, a + (batch * rows + top) * depth * size,
            panels + (batch * padded + left) * depth * size, bottom - top, right - left, depth, p,
        )  # fmt: skip
        for row in range(top, bottom):
            first = max(left, (row + 1) * is_triangle)
            place = (batch * rows + row) * columns - (row + 1) * (row + 2) // 2 * is_triangle
            source = sums + ((row - top) * _COLUMNS + first - left) * size
            call(finish, out + (place + first) * out_size, source, right - first, p)


def distances(plan: Plan, out: View, a: View, b: View, p: float, is_triangle: bool) -> None:
    """The output is dense. The others have the same batch axes, and nothing is empty."""
    dtype, norm = a.dtype.compute, Norm.of(p)
    (*batch, rows, depth), columns, span = a.shape, b.shape[-2], _VECTORS * lanes_of(dtype)
    pairs = min(rows, _ROWS) * round_up(min(columns, _COLUMNS), span)
    with plan.together():
        a, panels = dense(plan, a, dtype), packed_columns(plan, b, span)
    plan.step(
        distance_blocks, math.prod(batch) * ceil_div(rows, _ROWS) * ceil_div(columns, _COLUMNS),
        20 + pairs * (depth + 4) * norm.work * 0.2 / span,
        out.as_bytes(), a.as_bytes(), panels.as_bytes(), number(plan, p, dtype).as_bytes(),
        rows, columns, depth, round_up(columns, span), is_triangle, dtype.size, out.dtype.size,
        _accumulate(norm=norm, dtype=dtype), _finish(norm=norm, dtype=out.dtype),
        plan.scratch((_ROWS * _COLUMNS * dtype.size,), UINT8, per_worker=True), name="distances",
    )  # fmt: skip
