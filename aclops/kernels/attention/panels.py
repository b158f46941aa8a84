"""Panels: a few queries side by side in the lanes of some vectors.

With a query in each lane, the softmax needs no sums across lanes, and the keys and the values are
the left operand of every product, whose elements the micro-kernel broadcasts one by one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from aclops.codegen.control import loop, when
from aclops.codegen.pointer import Ptr
from aclops.codegen.system import zero_bytes
from aclops.codegen.target import lanes_of, target
from aclops.codegen.traced import Routine
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import greater, lesser, where
from aclops.core.plan import ceil_div
from aclops.kernels.adapters import Grid
from aclops.kernels.attention.job import AS_COLUMNS, AS_ROWS, Job, Slab, Slabs, pitch_of
from aclops.kernels.attention.problem import Attention
from aclops.kernels.attention.scores import (
    combiner,
    lanes_below,
    moved,
    multiply,
    read_bias,
    turned,
    unless_excluded,
)
from aclops.kernels.gemm.micro import CYCLE_NANOSECONDS, Tile, best_tile

_LONG = 512  # from this many queries on, wide panels waste little at a causal edge


def panel_tile(problem: Attention) -> Tile:
    queries, lanes = problem.typical[0], lanes_of(problem.compute)
    most = 4 if target().registers >= 32 and (queries >= _LONG or lanes <= 4) else 2
    return best_tile(
        96, lanes * min(most, 1 << (ceil_div(queries, lanes) - 1).bit_length()), problem.compute
    )


class Common(NamedTuple):
    """The arguments of `add_step` that this module's code uses."""

    reads: Slabs
    numbers: dict[str, int]
    buffers: dict[str, int]
    nanoseconds: float  # for two products


def panel_step(problem: Attention, tile: Tile, block: int, key_block: int, pitch: int) -> Common:
    """For blocks of so many queries and keys, with rows of scores `pitch` bytes apart."""
    compute, (key_size, value_size) = problem.compute, problem.sizes
    key_pitch, value_pitch = pitch_of(key_size, compute), pitch_of(value_size, compute)
    product = tile.routines(tile.columns)[0]
    assert isinstance(product, Routine)
    reads = {
        "query": (problem.query, AS_COLUMNS), "key": (problem.key, AS_ROWS),
        "value": (problem.value, AS_ROWS), "bias": (problem.bias, AS_COLUMNS),
        "mask": (problem.mask, AS_COLUMNS),
    }  # fmt: skip
    numbers = {
        "block": block, "key_block": key_block, "key_pitch": key_pitch, "value_pitch": value_pitch,
        "product": product.address, "combine": combiner(problem),
    }  # fmt: skip
    buffers = {
        "query_panels": block * key_size * compute.size, "key_rows": key_block * key_pitch,
        "value_rows": key_block * value_pitch, "scores": key_block * pitch,
        "flags": key_block * pitch * bool(problem.mask),
    }  # fmt: skip
    cycles = (problem.scores / 2 + 8 * problem.rows) * (key_size + value_size + 24)
    return Common(reads, numbers, buffers, cycles / lanes_of(compute) * CYCLE_NANOSECONDS)


@dataclass
class Panel:
    """The queries of `head` from `top` on. Its matrices have a column for each."""

    job: Job
    vectors: int
    head: Value
    top: Value
    number: Value  # within its block

    def __post_init__(self) -> None:
        self.lanes = lanes_of(self.job.dtype)
        self.width = self.vectors * self.lanes
        self.stored, self.valid = self.job.counts(self.top, self.width)

    def matrix(self, name: str, rows: Value | int) -> Grid:
        """This panel's share of a buffer."""
        whole = self.job.rows(name, self.width * self.job.dtype.size)
        return moved(whole, self.number * rows)

    def places(self, matrix: Grid, row: Value | int) -> list[Ptr]:
        return [matrix.at(row, v * self.lanes) for v in range(self.vectors)]

    def load(self, matrix: Grid, row: Value | int) -> list[Value]:
        return [place.load(self.lanes) for place in self.places(matrix, row)]

    def store(self, matrix: Grid, row: Value | int, values: Sequence[Value]) -> None:
        for place, value in zip(self.places(matrix, row), values, strict=True):
            place.store(value)

    def uniform(self, number: float) -> list[Value]:
        return [constant(number, self.job.dtype, self.lanes)] * self.vectors

    def below(self, count: Value) -> list[Value]:
        """Masks of the first queries."""
        return [lanes_below(count - v * self.lanes, self.lanes) for v in range(self.vectors)]

    def update(
        self, matrix: Grid, rows: Value, change: Callable[..., Value], *others: Sequence[Value]
    ) -> None:
        """Replaces each vector by `change` of it and of the others' values for its queries."""
        for row in loop(0, rows):
            self.store(matrix, row, list(map(change, self.load(matrix, row), *others)))

    def read(self, slab: Slab, to: Grid, rows: Value | int) -> None:
        """Transposes an operand, with zeros past the end of the sequence."""
        with when(self.valid < self.width):
            zero_bytes(to.at(0, 0), to.row_stride * rows)
        slab.read(turned(to), self.valid, rows)

    def read_queries(self) -> None:
        queries = self.matrix("query_panels", self.job.key_size)
        self.read(self.job.slab("query", self.head, self.top), queries, self.job.key_size)
        self.update(queries, self.job.key_size, lambda x: x * self.job.scale)

    def _cut_band(self, scores: Grid, first: Value, stop: Value) -> None:
        """Only the keys near the edges of the band are hidden from some of the queries."""
        low, high = self.top + self.job.low, self.top + self.job.high
        for key in loop(greater(first, high + 1), stop):
            hidden, old = self.below(key - high), self.load(scores, key - first)
            self.store(
                scores,
                key - first,
                [where(h, -math.inf, x) for h, x in zip(hidden, old, strict=True)],
            )
        for key in loop(first, lesser(stop, low + (self.width - 1))):
            shown, old = self.below(key - low + 1), self.load(scores, key - first)
            self.store(
                scores,
                key - first,
                [where(s, x, -math.inf) for s, x in zip(shown, old, strict=True)],
            )

    @contextmanager
    def scores(self, to: Grid, keys: Grid, start: Value) -> Iterator[tuple[Value, Value]]:
        """Scores the block of keys at `start`. The body runs if the panel sees any of them.

        It gets the first row that has scores, and the number of such rows.
        """
        job = self.job
        first, stop = job.seen(self.top, self.valid)
        first, stop = greater(first, start), lesser(stop, start + job.key_block)
        skip, count = first - start, stop - first
        scores, has_bias = moved(to, skip), job.combine != 0
        with when(count > 0):
            with when(has_bias):
                read_bias(job, turned(scores), self.head, self.top, first, self.valid, count)
            with unless_excluded(job, scores, count, self.valid):
                for row in loop(0, where(has_bias | (job.key_size > 0), 0, count)):
                    self.store(scores, row, self.uniform(0))
                queries, sizes = (
                    self.matrix("query_panels", job.key_size),
                    (self.width, job.key_size),
                )
                multiply(
                    job.product, scores, moved(keys, skip), queries, count, *sizes, adds=has_bias
                )
                self._cut_band(scores, first, stop)
                yield skip, count


def panels(job: Job, vectors: int, head: Value, top: Value, rows: Value) -> Iterator[Panel]:
    """A loop over those of a block of queries."""
    width = vectors * lanes_of(job.dtype)
    for number in loop(0, (rows + (width - 1)) // width):
        yield Panel(job, vectors, head, top + number * width, number)


def key_blocks(
    job: Job, head: Value, top: Value, rows: Value
) -> Iterator[tuple[Value, Grid, Grid]]:
    """A loop over the keys and the values that some queries see, which it packs.

    The blocks start at the same places for all queries, so their sums do too.
    """
    first, stop = job.seen(top, rows)
    keys, values = job.rows("key_rows", job.key_pitch), job.rows("value_rows", job.value_pitch)
    for start in loop(first - first % job.key_block, stop, job.key_block):
        count = lesser(stop - start, job.key_block)
        job.slab("key", head // job.key_group, start).read(keys, count, job.key_size)
        job.slab("value", head // job.value_group, start).read(values, count, job.value_size)
        yield start, keys, values
