"""A register tile of rows under elimination: the inner loop of trsm, Cholesky and LU."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from aclops.codegen.dsl import (
    Ptr, Value, Var, constant, iota, lanes_of, lesser, loop, muladd, target, when,
)  # fmt: skip

_MAX_ROWS = 8  # each takes a general register
_MAX_PERIOD = 8
_NARROW_ORDER = 128  # up to this, padding the last panel costs more than a wide tile gains

Row = Sequence[Value]  # its vectors


class Panel(NamedTuple):
    """Dense rows of a few vectors."""

    start: Ptr
    vectors: int

    @property
    def lanes(self) -> int:
        return lanes_of(self.start.dtype)

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def at(self, row: Value) -> Ptr:
        return self.start + row * self.width

    def load(self, row: Value) -> list[Value]:
        return [(self.at(row) + v * self.lanes).load(self.lanes) for v in range(self.vectors)]

    def store(self, row: Value, values: Row) -> None:
        for v, value in enumerate(values):
            (self.at(row) + v * self.lanes).store(value)

    def columns(self) -> list[Value]:
        """The number of each lane's column, as a float."""
        return [iota(self.lanes, self.start.dtype) + v * self.lanes for v in range(self.vectors)]


def panel_vectors(order: int) -> int:
    return 2 if order <= _NARROW_ORDER else 3


def stage_period(panels: int, workers: int) -> int:
    """A panel has work in one of so many stages, and so leaves the cache less often."""
    return min(max(panels // (8 * workers), 1), _MAX_PERIOD)


def nanoseconds(rows: float, depth: float, vectors: int) -> float:
    """To take `depth` rows from each of some others."""
    return rows * (10 + depth * vectors / 4)


class Tile:
    """Each of its rows loses multiples of a panel's. `factors(i)[j * step]` is that of row j."""

    def __init__(
        self, panel: Panel, top: Value, end: Value, factors: Callable[[Value], Ptr],
        step: Value | int,
    ) -> None:  # fmt: skip
        self.panel, self.top, self.end, self.step = panel, top, end, step
        self.rows = [lesser(top + r, end - 1) for r in range(_height(panel.vectors))]
        self.factors = [factors(row) for row in self.rows]
        zero = constant(0, panel.start.dtype, panel.lanes)
        self.sums = [[Var(zero) for _ in range(panel.vectors)] for _ in self.rows]

    def _add(self, first: int, j: Value, known: Row) -> None:
        for factors, totals in zip(self.factors[first:], self.sums[first:], strict=True):
            factor = factors[j * self.step]
            for total, other in zip(totals, known, strict=True):
                total.value = muladd(factor, other, total.value)

    def take(self, first: Value | int, stop: Value) -> None:
        for j in loop(first, stop):
            self._add(0, j, self.panel.load(j))

    def store(
        self, read: Callable[[Value], Row], finish: Callable[[Value, Row], Row] | None = None
    ) -> None:
        """Stores what is left of the rows that `read` gives.

        With `finish` it substitutes: that solves a row, which the later ones then take too.
        """
        for r, (row, totals) in enumerate(zip(self.rows, self.sums, strict=True)):
            with when(self.top + r < self.end):
                rest = [x - total.value for x, total in zip(read(row), totals, strict=True)]
                self.panel.store(row, values := finish(row, rest) if finish else rest)
                if finish:
                    self._add(r + 1, row, values)


def _height(vectors: int) -> int:
    return min((target().registers - 1) // vectors - 1, _MAX_ROWS)


def tiles(
    panel: Panel, first: Value | int, end: Value, factors: Callable[[Value], Ptr], step: Value | int
) -> Iterator[Tile]:
    for top in loop(first, end, _height(panel.vectors)):
        yield Tile(panel, top, end, factors, step)
