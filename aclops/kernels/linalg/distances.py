"""Pairwise p-norm distances from differences, in register tiles: for `cdist` and `pdist`."""

from __future__ import annotations

import math
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT64, DType, In, Out, Plan, Ptr, Value, Var, View, ceil_div, constant, greater, isnan,
    lanes_of, lesser, local, loop, muladd, round_up, sqrt, traced_kernel, vectors, where,
)  # fmt: skip
from aclops.codegen.math.exponential import exp2
from aclops.codegen.math.logarithm import log2
from aclops.kernels.elementwise.copy import dense, number
from aclops.kernels.gemm.panels import packed_columns
from aclops.kernels.iter.ndindex import IterSpace, iter_space, seek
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


def _accumulate(
    norm: Norm, sums: Ptr, a: Ptr, panels: Ptr, height: Value, width: Value, depth: Value, p: Value
) -> None:
    """A has rows of `depth`. The other rows are the columns of panels, each a tile wide."""
    span, rows = _VECTORS * lanes_of(a.dtype), 1 if norm.order is None else 4
    for left in loop(0, width, span):
        panel = panels + left * depth
        for first in loop(0, depth, _DEPTH):
            for top in loop(0, height, rows):
                lines = [a + lesser(top + r, height - 1) * depth for r in range(rows)]
                totals = [Var(constant(0, a.dtype, span)) for _ in lines]
                for k in loop(first, lesser(first + _DEPTH, depth)):
                    others = (panel + k * span).load(span)
                    for line, part in zip(lines, totals, strict=True):
                        part.value = norm.add(part.value, others - line[k], p)
                for r, part in enumerate(totals):
                    place = sums + ((top + r) * _COLUMNS + left)
                    place.store(norm.join(where(first > 0, place.load(span), 0), part.value))


@traced_kernel
def _distances(
    begin: Value, end: Value, out: Out, a: In, panels: In, p: In, sums: Out, blocks: IterSpace,
    rows: Value, columns: Value, depth: Value, is_triangle: Value, *, norm: Norm,
) -> None:  # fmt: skip
    """A triangle has only the pairs above the diagonal, one row after another."""
    lanes, block, exponent = lanes_of(a.dtype), local(2, INT64), p[0]
    padded = (columns + (_VECTORS * lanes - 1)) & -_VECTORS * lanes
    for item in loop(begin, end):
        batch = seek(blocks, block, item)
        top, left = block[0] * _ROWS, block[1] * _COLUMNS
        right, bottom = lesser(left + _COLUMNS, columns), lesser(top + _ROWS, rows)
        left = greater(left, top * is_triangle)
        operands = a + (batch * rows + top) * depth, panels + (batch * padded + left) * depth
        _accumulate(norm, sums, *operands, bottom - top, right - left, depth, exponent)
        for row in loop(top, bottom):
            first = greater(left, (row + 1) * is_triangle)
            place = (batch * rows + row) * columns - (row + 1) * (row + 2) // 2 * is_triangle
            source = sums + ((row - top) * _COLUMNS + first - left)
            for i, mask in vectors(right - first, lanes):
                result = norm.finish((source + i).load(lanes, mask), exponent)
                (out + (place + first + i)).store(result, mask)


def distances(plan: Plan, out: View, a: View, b: View, p: float, is_triangle: bool) -> None:
    """The output is dense. The others have the same batch axes, and nothing is empty."""
    dtype, norm = a.dtype.compute, Norm.of(p)
    (*batch, rows, depth), columns, span = a.shape, b.shape[-2], _VECTORS * lanes_of(dtype)
    pairs = min(rows, _ROWS) * round_up(min(columns, _COLUMNS), span)
    with plan.together():
        a, panels = dense(plan, a, dtype), packed_columns(plan, b, span)
    grid = ceil_div(rows, _ROWS), ceil_div(columns, _COLUMNS)
    plan.launch(
        _distances, math.prod((*batch, *grid)), 20 + pairs * (depth + 4) * norm.work * 0.2 / span,
        out=out, a=a, panels=panels, p=number(plan, p, dtype), blocks=iter_space(grid),
        sums=plan.scratch((_ROWS, _COLUMNS), dtype, per_worker=True), rows=rows, columns=columns,
        depth=depth, is_triangle=is_triangle, norm=norm,
    )  # fmt: skip
