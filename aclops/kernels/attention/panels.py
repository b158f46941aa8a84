"""Panels: a few queries side by side in the lanes of some vectors.

With a query in each lane, the softmax needs no sums across lanes, and the keys and the values are
the left operand of every product, whose elements the micro-kernel broadcasts one by one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from aclops.codegen.dsl import (
    DType, Value, ceil_div, constant, greater, lanes_of, lesser, loop, target, when, where,
    zero_bytes,
)  # fmt: skip
from aclops.kernels.attention.job import AS_COLUMNS, AS_ROWS, Job, Slab, Slabs, pitch_of
from aclops.kernels.attention.problem import Attention
from aclops.kernels.attention.scores import (
    addresses_of, combiner, lanes_below, moved, multiply, read_bias, turned, unless_excluded,
)  # fmt: skip
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS, Tile, best_tile
from aclops.kernels.iter.adapters import Grid

_LONG = 512  # from this many queries on, wide panels waste little at a causal edge
_KEY_BLOCKS = 192, 96, 48  # multiples of every tile's height
_KEY_BYTES, _SCORE_BYTES = 128 << 10, 24 << 10


def _tile(vectors: int, dtype: DType) -> Tile:
    return best_tile(_KEY_BLOCKS[0], vectors * lanes_of(dtype), dtype)


def panel_tile(problem: Attention) -> Tile:
    queries, lanes = problem.typical[0], lanes_of(problem.compute)
    most = 4 if target().registers >= 32 and (queries >= _LONG or lanes <= 4) else 2
    return _tile(min(most, 1 << (ceil_div(queries, lanes) - 1).bit_length()), problem.compute)


def key_block_of(problem: Attention, score_bytes: int) -> int:
    """How many keys to take at a time, if each has so many bytes of scores in the L1 cache."""
    size = sum(problem.sizes) * problem.compute.size
    return next(
        (n for n in _KEY_BLOCKS if n * size <= _KEY_BYTES and n * score_bytes <= _SCORE_BYTES),
        _KEY_BLOCKS[-1],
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
    half = _tile(max(tile.vectors // 2, 1), compute)
    product, half_product = (addresses_of(t, t.columns)[0] for t in (tile, half))
    reads = {
        "query": (problem.query, AS_COLUMNS), "key": (problem.key, AS_ROWS),
        "value": (problem.value, AS_ROWS), "bias": (problem.bias, AS_COLUMNS),
        "mask": (problem.mask, AS_COLUMNS),
    }  # fmt: skip
    numbers = {
        "block": block, "key_block": key_block, "key_pitch": key_pitch, "value_pitch": value_pitch,
        "product": product, "half_product": half_product, "half": half.columns,
        "combine": combiner(problem),
    }  # fmt: skip
    buffers = {
        "query_panels": block * key_size * compute.size, "key_rows": key_block * key_pitch,
        "value_rows": key_block * value_pitch, "scores": (key_block + 1) * pitch,
        "flags": key_block * pitch * bool(problem.mask),
    }  # fmt: skip
    cycles = (problem.scores / 2 + 8 * problem.rows) * (key_size + value_size + 24)
    return Common(reads, numbers, buffers, cycles / lanes_of(compute) * CYCLE_NANOSECONDS)


@dataclass
class Panel:
    """The queries of `head` from `top` on. Its matrices have a column for each."""

    job: Job
    width: int
    head: Value
    top: Value
    number: Value  # within its block

    def __post_init__(self) -> None:
        self.stored, self.valid = self.job.counts(self.top, self.width)
        self.inside = lanes_below(self.valid, self.width)

    def matrix(self, name: str, rows: Value | int) -> Grid:
        """This panel's share of a buffer."""
        whole = self.job.rows(name, self.width * self.job.dtype.size)
        return moved(whole, self.number * rows)

    def load(self, matrix: Grid, row: Value | int) -> Value:
        return matrix.at(row, 0).load(self.width)

    def uniform(self, number: float) -> Value:
        return constant(number, self.job.dtype, self.width)

    def update(self, matrix: Grid, rows: Value | int, change: Callable[[Value], Value]) -> None:
        for row in loop(0, rows):
            matrix.at(row, 0).store(change(self.load(matrix, row)))

    def clear(self, matrix: Grid, first: Value | int, stop: Value) -> None:
        for row in loop(first, stop):
            matrix.at(row, 0).store(self.uniform(0))

    def multiply(
        self, c: Grid, a: Grid, b: Grid, rows: Value, depth: Value, *, adds: Value | bool = True
    ) -> None:
        """The last panel of a sequence may leave out half of its columns."""
        job, is_half = self.job, self.valid <= self.job.half
        body, width = (
            where(is_half, job.half_product, job.product),
            where(is_half, job.half, self.width),
        )
        multiply(body, c, a, b, rows, width, depth, adds=adds)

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
            is_hidden, old = lanes_below(key - high, self.width), self.load(scores, key - first)
            scores.at(key - first, 0).store(where(is_hidden, -math.inf, old))
        for key in loop(first, lesser(stop, low + (self.width - 1))):
            is_seen, old = lanes_below(key - low + 1, self.width), self.load(scores, key - first)
            scores.at(key - first, 0).store(where(is_seen, old, -math.inf))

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
                self.clear(scores, 0, where(has_bias | (job.key_size > 0), 0, count))
                a, b = moved(keys, skip), self.matrix("query_panels", job.key_size)
                self.multiply(scores, a, b, count, job.key_size, adds=has_bias)
                self._cut_band(scores, first, stop)
                yield skip, count


def panels(job: Job, width: int, head: Value, top: Value, rows: Value) -> Iterator[Panel]:
    """A loop over those of a block of queries."""
    for number in loop(0, (rows + (width - 1)) // width):
        yield Panel(job, width, head, top + number * width, number)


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
