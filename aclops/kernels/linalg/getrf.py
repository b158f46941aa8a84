"""Gaussian elimination of large matrices with partial pivoting, in panels of a few columns (getrf).

A stage applies the steps of the latest panels to later ones, and factorises the first of those.
"""

from __future__ import annotations

import math

from aclops.codegen.dsl import (
    INT64, Out, Plan, Ptr, Value, Var, View, at, ceil_div, greater, lanes_of, lesser, loop, muladd,
    traced_kernel, when, where,
)  # fmt: skip
from aclops.kernels.linalg.rows import Panel, nanoseconds, stage_period, tiles


def _swap(panel: Panel, i: Value, j: Value) -> None:
    upper, lower = panel.load(i), panel.load(j)
    panel.store(i, lower)
    panel.store(j, upper)


def _apply(panel: Panel, known: Panel, pivots: Ptr, top: Value, n: Value) -> None:
    stop = lesser(top + panel.width, n)
    for i in loop(top, stop):
        _swap(panel, i, pivots[i])
    for tile in tiles(panel, top, stop, lambda i: known.at(i) + -top, 1):
        tile.take(top, tile.top)
        tile.store(panel.load, lambda _, row: row)
    for tile in tiles(panel, stop, n, lambda i: known.at(i) + -top, 1):
        tile.take(top, stop)
        tile.store(panel.load)


def _factorise(panel: Panel, pivots: Ptr, diagonal: Ptr, top: Value, n: Value) -> None:
    """A column of zeros is left as it is."""
    lanes, columns, best = panel.lanes, panel.columns(), Var(top)
    largest = Var(abs(panel.at(top)[0]))

    def consider(i: Value, j: Value | int) -> None:
        with when((size := abs(panel.at(i)[j])) > largest.value, rare=True):
            best.value, largest.value = i, size

    for i in loop(top + 1, n):
        consider(i, 0)
    for v in range(panel.vectors):  # the vectors before it are finished
        for j in loop(v * lanes, lesser((v + 1) * lanes, n - top)):
            row, place = top + j, j.to(diagonal.dtype)
            pivots[row] = best.value
            _swap(panel, row, best.value)
            diagonal[row] = pivot = panel.at(row)[j]
            divisor, head = where(pivot == 0, 1, pivot), panel.load(row)[v:]
            following = lesser(j + 1, panel.width - 1)
            best.value, largest.value = row + 1, -1
            for i in loop(row + 1, n):
                factor, olds = panel.at(i)[j] / divisor, panel.load(i)[v:]
                news = [muladd(-factor, x, old) for x, old in zip(head, olds, strict=True)]
                news[0] = where(
                    columns[v] > place, news[0], where(columns[v] < place, olds[0], factor)
                )
                Panel(panel.start + v * lanes, panel.vectors).store(i, news)
                consider(i, following)


@traced_kernel
def _eliminate(
    begin: Value, end: Value, a: Out, b: Out, pivots: Out, diagonals: Out, n: Value, panels: Value,
    first: Value, busy: Value, period: Value, *, vectors: int,
) -> None:  # fmt: skip
    """An item is one of `busy` panels of a matrix, from the `first` on. Those of B follow A's."""
    width = vectors * lanes_of(a.dtype)
    for item in loop(begin, end):
        matrix, own = item // busy, first + item % busy * period
        place, top = (matrix * panels + own % panels) * n * width, first * width
        panel = Panel(at(where(own < panels, a.address, b.address), a.dtype) + place, vectors)
        for block in loop(greater(first - period, 0), lesser(first, panels)):
            known = Panel(a + (matrix * panels + block) * n * width, vectors)
            _apply(panel, known, pivots + matrix * n, block * width, n)
        with when((own == first) & (own < panels)):
            _factorise(panel, pivots + matrix * n, diagonals + matrix * n, top, n)


def eliminate(plan: Plan, a: View, b: View | None = None) -> tuple[View, View]:
    """Leaves U in the upper triangle of A, and takes the same steps on B. Both are packed alike.

    For each matrix it gives the diagonal of U, and the row with which each row was swapped.
    """
    (*batch, panels, n, width), dtype = a.shape, a.dtype
    diagonals, pivots = (plan.scratch((*batch, n), kind) for kind in (dtype, INT64))
    vectors, period = width // lanes_of(dtype), stage_period(panels, plan.workers)
    for first in range(panels + period * bool(b)):
        busy = ceil_div(panels * (2 if b else 1) - first, period) if first else 1
        rows = n - max(first - period, 0) * width
        plan.launch(
            _eliminate, math.prod(batch) * busy, period * nanoseconds(rows, width, vectors),
            a=a, b=b or a, pivots=pivots, diagonals=diagonals, n=n, panels=panels, first=first,
            busy=busy, period=period, vectors=vectors, name="eliminate",
        )  # fmt: skip
    return diagonals, pivots
