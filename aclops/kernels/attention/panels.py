"""Flash attention's panels, forward and backward: queries side by side in vector lanes.

With a query in each lane, the softmax needs no sums across lanes, and the keys and the values are
the left operand of every product, whose elements the microkernel broadcasts one by one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from aclops.codegen.dsl import (
    DType, Table, Value, constant, greater, index, lanes_of, lesser, loop, target, when, where,
    zero_bytes,
)  # fmt: skip
from aclops.kernels.attention.arguments import Buffer, Operand, Slab, is_set
from aclops.kernels.attention.dropout import Dropout, add_dropout
from aclops.kernels.attention.launch import AS_COLUMNS, AS_ROWS, Launch
from aclops.kernels.attention.problem import Attention
from aclops.kernels.attention.scores import (
    ScoreArguments, lanes_below, multiply, shifted, transposed,
)  # fmt: skip
from aclops.kernels.gemm.microkernels import Microkernel, microkernel_for
from aclops.kernels.gemm.ukernel import CYCLE_NANOSECONDS, GemmUkernel, RegisterTile, best_tile
from aclops.kernels.iter.adapters import Grid

_LONG = 512  # from this many queries on, wide panels waste little at a causal edge
_KEY_BLOCKS = 192, 96, 48  # multiples of every tile's height
_KEY_BYTES, _SCORE_BYTES = 128 << 10, 24 << 10


class PanelArguments(ScoreArguments):
    key_block: Value
    products: Table[GemmUkernel]  # for a whole panel and for half; then the same for the scores
    half: Value  # the columns of that
    in_words: Value  # the queries and the keys are a microkernel's words, which `key_size` counts
    query_panels: Buffer
    state: Buffer
    dropout: Dropout

    if TYPE_CHECKING:  # not a field
        first_bit: Value


P = TypeVar("P", bound=PanelArguments)


def _tile(vectors: int, dtype: DType) -> RegisterTile:
    return best_tile(_KEY_BLOCKS[0], vectors * lanes_of(dtype), dtype)


def panel_tile(problem: Attention) -> RegisterTile:
    queries, lanes = problem.typical[0], lanes_of(problem.compute)
    most = 4 if target().registers >= 32 and (queries >= _LONG or lanes <= 4) else 2
    return _tile(1 if queries <= lanes else 2 if queries <= 2 * lanes else most, problem.compute)


def key_block_of(problem: Attention, score_bytes: int) -> int:
    """How many keys to take at a time, if each has so many bytes of scores in the L1 cache."""
    size = sum(problem.sizes) * problem.compute.size
    fitting = (n for n in _KEY_BLOCKS if n * size <= _KEY_BYTES and n * score_bytes <= _SCORE_BYTES)
    return next(fitting, _KEY_BLOCKS[-1])


def score_kernel(problem: Attention) -> Microkernel | None:
    """One that takes the queries and the keys in words. The weights are too fine for it."""
    query, key = problem.query, problem.key
    if key.dtype.kind != "f" or problem.key_rope or key.shape[-1] != problem.sizes[0]:
        return None
    kernel = microkernel_for(query.dtype, key.dtype, problem.compute)
    fits = kernel.kr > 1 and query.strides[-1] == key.strides[-1] == 1
    return kernel if fits and problem.sizes[0] % kernel.kr == 0 else None


def add_panels(
    launch: Launch, tile: RegisterTile, block: int, key_block: int, pitch: int,
    kernel: Microkernel | None = None,
) -> float:  # fmt: skip
    """For blocks of so many queries and keys, with rows of scores `pitch` bytes apart.

    Gives the nanoseconds for two products.
    """
    problem, compute = launch.problem, launch.problem.compute
    half = _tile(max(tile.vectors // 2, 1), compute)
    modes: list[dict[str, Microkernel]] = [{}, {"kernel": kernel} if kernel else {}]
    products = [t.ukernels(t.columns, **mode)[0] for mode in modes for t in (tile, half)]
    launch.reads(None if kernel else AS_COLUMNS, query=problem.query)
    launch.reads_cached(None if kernel else AS_ROWS, key=problem.key, key_rope=problem.key_rope)
    if kernel:
        launch.in_words(AS_COLUMNS, "query", problem.query.dtype)
        launch.in_words(AS_ROWS, "key", problem.key.dtype)
        launch.set(key_size=problem.sizes[0] // kernel.kr)
    launch.reads(AS_COLUMNS, bias=problem.bias, mask=problem.mask)
    launch.reads_cached(AS_ROWS, value=problem.value)
    launch.set(block=block, key_block=key_block)
    add_dropout(launch)
    launch.set(products=products, half=half.columns, in_words=bool(kernel))
    queries = block // tile.columns * problem.sizes[0]
    launch.buffers(tile.columns * compute.size, query_panels=queries)
    launch.buffers(launch.key_pitch, key_rows=key_block)
    launch.buffers(launch.value_pitch, value_rows=key_block)
    launch.buffers(pitch, scores=key_block + 1, flags=key_block * bool(problem.mask))
    cycles = (problem.scores / 2 + 8 * problem.rows) * (sum(problem.sizes) + 24)
    return cycles / lanes_of(compute) * CYCLE_NANOSECONDS


@dataclass
class Panel(Generic[P]):
    """The queries of `head` from `top` on. Its matrices have a column for each."""

    args: P
    width: int
    head: Value
    top: Value
    number: Value  # within its block

    def __post_init__(self) -> None:
        self.stored, self.valid = self.args.counts(self.top, self.width)
        self.inside = lanes_below(self.valid, self.width)

    def matrix(self, buffer: Buffer, rows: Value | int) -> Grid:
        """This panel's share of a buffer."""
        whole = buffer._replace(row_stride=self.width * buffer.dtype.size)  # as a constant
        return shifted(whole, self.number * rows)

    def load(self, matrix: Grid, row: Value | int) -> Value:
        return matrix.at(row, 0).load(self.width)

    def uniform(self, number: float) -> Value:
        return constant(number, self.args.dtype, self.width)

    def update(self, matrix: Grid, rows: Value | int, change: Callable[[Value], Value]) -> None:
        for row in loop(0, rows):
            matrix.at(row, 0).store(change(self.load(matrix, row)))

    def clear(self, matrix: Grid, first: Value | int, stop: Value) -> None:
        for row in loop(first, stop):
            matrix.at(row, 0).store(self.uniform(0))

    def multiply(
        self, c: Grid, a: Grid, b: Grid, rows: Value, depth: Value, *, adds: Value | bool = True,
        gives_scores: bool = False,
    ) -> None:  # fmt: skip
        """The last panel of a sequence may leave out half of its columns."""
        args, is_half = self.args, self.valid <= self.args.half
        body = args.products[index(is_half) + 2 * gives_scores]
        width = where(is_half, args.half, self.width)
        multiply(body, c, a, b, rows, width, depth, adds=adds, ahead=args.scale_address)

    def read(self, slab: Slab, to: Grid, rows: Value | int) -> None:
        """Transposes an operand, with zeros past the end of the sequence."""
        with when(self.valid < self.width):
            zero_bytes(to.at(0, 0), to.row_stride * rows)
        slab.read(transposed(to), self.valid, rows)

    def write(self, operand: Operand, matrix: Grid) -> None:
        self.args.by_query(operand, self.head, self.top).write(transposed(matrix), self.stored)

    def read_queries(self) -> None:
        args, queries = self.args, self.matrix(self.args.query_panels, self.args.key_size)
        self.read(args.by_query(args.query, self.head, self.top), queries, args.key_size)
        self.update(queries, where(args.in_words != 0, 0, args.key_size), lambda x: x * args.scale)

    def _cut_band(self, scores: Grid, first: Value, stop: Value) -> None:
        """Only the keys near the edges of the band are hidden from some of the queries."""
        low, high = self.top + self.args.low, self.top + self.args.high
        for key in loop(greater(first, high + 1), stop):
            is_hidden, old = lanes_below(key - high, self.width), self.load(scores, key - first)
            scores.at(key - first, 0).store(where(is_hidden, -math.inf, old))
        for key in loop(first, lesser(stop, low + (self.width - 1))):
            is_seen, old = lanes_below(key - low + 1, self.width), self.load(scores, key - first)
            scores.at(key - first, 0).store(where(is_seen, old, -math.inf))

    @contextmanager
    def scores(self, to: Grid, start: Value) -> Iterator[tuple[Value, Value]]:
        """Scores the block of keys at `start`. The body runs if the panel sees any of them.

        It gets the first row that has scores, and the number of such rows.
        """
        args = self.args
        first, stop = args.seen(self.top, self.valid)
        first, stop = greater(first, start), lesser(stop, start + args.key_block)
        skip, count = first - start, stop - first
        scores, has_bias = shifted(to, skip), is_set(args.combine)
        with when(count > 0):
            with when(has_bias):
                args.read_bias(transposed(scores), self.head, self.top, first, self.valid, count)
            with args.unless_excluded(scores, count, self.valid):
                self.clear(scores, 0, where(has_bias | (args.key_size > 0), 0, count))
                a, b = shifted(args.key_rows, skip), self.matrix(args.query_panels, args.key_size)
                self.multiply(scores, a, b, count, args.key_size, adds=has_bias, gives_scores=True)
                self._cut_band(scores, first, stop)
                yield skip, count


def panels(args: P, width: int, head: Value, top: Value, rows: Value) -> Iterator[Panel[P]]:
    """A loop over those of a block of queries."""
    for number in loop(0, (rows + (width - 1)) // width):
        yield Panel(args, width, head, top + number * width, number)


def key_blocks(args: PanelArguments, head: Value, top: Value, rows: Value) -> Iterator[Value]:
    """A loop over the blocks of keys and values that some queries see, which it packs.

    The blocks start at the same places for all queries, so their sums do too.
    """
    first, stop = args.seen(top, rows)
    for start in loop(first - first % args.key_block, stop, args.key_block):
        count = lesser(stop - start, args.key_block)
        for run in args.runs(start, count, count):
            for operand, group, to in (
                (args.key, args.key_group, args.key_rows),
                (args.key_rope, args.key_group, shifted(args.key_rows, 0, args.rope_start)),
                (args.value, args.value_group, args.value_rows),
            ):
                args.read_run(operand, head // group, run, shifted(to, run.skip))
        yield start
