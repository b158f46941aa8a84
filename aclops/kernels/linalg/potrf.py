"""The upper Cholesky factor of large matrices, in panels of a few columns (potrf).

A stage solves the latest blocks of rows in the later panels, and finishes the first of those.
"""

from __future__ import annotations

import math
from functools import partial

from aclops.codegen.dsl import (
    Fault, Out, Plan, Value, View, ceil_div, constant, greater, lanes_of, lesser, loop, sqrt,
    stop_if, traced_kernel, when, where,
)  # fmt: skip
from aclops.kernels.gemm.matmul import transposed
from aclops.kernels.gemm.panels import packed_columns, unpack_columns
from aclops.kernels.linalg.rows import Panel, Row, nanoseconds, panel_vectors, stage_period, tiles

_DEPTH = 96  # rows of two panels, which stay in the L1 cache


@traced_kernel
def _factorise(
    begin: Value, end: Value, u: Out, n: Value, panels: Value, first: Value, busy: Value,
    period: Value, fault: Fault, *, vectors: int,
) -> None:  # fmt: skip
    """An item is one of `busy` panels of a matrix, from the `first` on."""
    width = vectors * lanes_of(u.dtype)

    def solve_block(matrix: Value, own: Value, block: Value) -> None:
        panel, known = (Panel(u + (matrix * panels + k) * n * width, vectors) for k in (own, block))
        top = block * width

        def finish(i: Value, row: Row) -> Row:
            place = i - top
            with when(own == block):
                panel.store(i, row)
                stop_if(~((square := panel.at(i)[place]) > 0), fault, matrix, 0)
                panel.at(i)[place] = sqrt(square)
            root, diagonal = known.at(i)[place], where(own == block, place, -1).to(u.dtype)
            return [
                where(j > diagonal, x / root, where(j == diagonal, root, 0))
                for x, j in zip(row, panel.columns(), strict=True)
            ]

        rows = partial(
            tiles, panel, top, lesser(top + width, n), lambda i: known.start + (i - top), width
        )
        last = top - top % _DEPTH
        for k in loop(0, last, _DEPTH):
            for tile in rows():
                tile.take(k, k + _DEPTH)
                tile.store(panel.load)
        for tile in rows():
            tile.take(last, tile.top)
            tile.store(panel.load, finish)
        for i in loop(top + width, where(own == block, n, 0)):
            panel.store(i, [constant(0, u.dtype, panel.lanes)] * vectors)

    for item in loop(begin, end):
        own = first + item % busy * period
        for block in loop(greater(first - period, 0), where(own == first, first + 1, first)):
            solve_block(item // busy, own, block)


def factorise(plan: Plan, out: View, source: View, fault: str) -> None:
    """It uses only the upper triangle of the source."""
    n, vectors = source.shape[-1], panel_vectors(source.shape[-1])
    width = vectors * lanes_of(source.dtype)
    u = packed_columns(plan, transposed(source), width)
    count, panels = math.prod(source.shape[:-2]), u.shape[-3]
    period = stage_period(panels, plan.workers)
    for first in range(panels):
        busy = ceil_div(panels - first, period) if first else 1
        plan.launch(
            _factorise, count * busy, period * nanoseconds(width, (first + 1) * width, vectors),
            u=u, n=n, panels=panels, first=first, busy=busy, period=period, fault=fault,
            vectors=vectors, name="factorise",
        )  # fmt: skip
    unpack_columns(plan, transposed(out), u)
