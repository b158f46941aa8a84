"""The GEMM microkernels, direct, indirect and depthwise: for matmul, convolution and attention."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    FLOAT64, INT32, DType, Fn, Ptr, Routine, Struct, Table, Value, Var, at, ceil_div, constant,
    either, first_lanes, index, lanes_of, lesser, local, loop, muladd, routine, target, when,
)  # fmt: skip
from aclops.core.sizes import apply
from aclops.kernels.gemm.epilogue import Finish
from aclops.kernels.gemm.microkernels import Microkernel, widening
from aclops.kernels.gemm.pack import grid
from aclops.kernels.iter.cursors import operands_at, strips
from aclops.kernels.iter.tiling import Cursor

_MAX_MR = 8  # each row takes a general register for its address
_MAX_VECTORS = 4
RUN = 4
MAX_SPAN = 512  # columns in one call
CYCLE_NANOSECONDS = 0.3


class GemmUkernel(Fn):
    """C = start + A B. B has the tile's dtype, the others its compute type. `depth` is at least 1.

    The rows of C and `start` are contiguous. `start` may be C, or have the address 0 for none.
    It is added last, so long sums are summed in blocks. Each kind has its own use for `ahead`.
    """

    def __call__(
        self, c: Cursor, start: Cursor, a: Cursor, b: Cursor,
        height: int, width: int, depth: int, ahead: int,
    ) -> None: ...  # fmt: skip


class IndirectA(Struct):
    """A[row, k] is at `address + rows[row] + steps[k]`. `count` cache lines are to be fetched."""

    address: int
    rows: Ptr
    steps: Ptr
    lines: Ptr
    count: int


class IndirectUkernel(Fn):
    """Like `GemmUkernel`, but `c` has the sources of an epilogue, and last its output.

    The depth counts words of KR elements.
    """

    def __call__(
        self, c: Table[Cursor], start: Cursor, a: IndirectA, b: Cursor,
        height: int, width: int, depth: int,
    ) -> None: ...  # fmt: skip


class RegisterTile(NamedTuple):
    """The part of C that stays in registers: MR `rows` by NR `columns`."""

    rows: int
    vectors: int
    dtype: DType  # of B

    @property
    def columns(self) -> int:
        return self.vectors * lanes_of(self.dtype)

    def ukernels(self, columns: int, family: Any = None, **modes: Any) -> list[Routine | None]:
        """For the whole tiles of a row, and for its edge. `family` is `gemm_ukernel` by default."""
        lanes, rest, family = lanes_of(self.dtype), columns % self.columns, family or gemm_ukernel
        whole = family(tile=self, ragged=False, **modes) if columns >= self.columns else None
        edge = self._replace(vectors=int(ceil_div(rest, lanes)))
        return [whole, family(tile=edge, ragged=bool(rest % lanes), **modes) if rest else None]

    def cycles(self, rows: int, columns: int) -> float:
        """For each step of depth."""
        across: float = apply(_row_cycles, self.rows, self.vectors, columns, lanes_of(self.dtype))
        return ceil_div(rows, self.rows) * across


def _row_cycles(mr: int, vectors: int, columns: int, lanes: int) -> float:
    """Two multiply-adds a cycle, and a little for each load."""
    whole, rest = divmod(ceil_div(columns, lanes), vectors)
    full, edge = (n and max(mr * n, 8) / 2 + (mr + 2 * n) / 8 for n in (vectors, rest))
    return whole * full + edge


@lru_cache(1024)
def _candidates(
    is_short: bool, count: int, vectors: int, spare: int
) -> list[tuple[int, int, float]]:
    """The tiles for rows of `count` vectors, each with its cycles."""
    # Each height is compiled, so only few rows get odd ones.
    heights = range(1, _MAX_MR + 1) if is_short else (4, 6, _MAX_MR)
    widths = [vectors] if vectors else range(1, min(_MAX_VECTORS, count) + 1)
    fitting = [(mr, v) for v in widths for mr in heights if (mr + 1) * v <= spare]
    return [(mr, v, _row_cycles(mr, v, count, 1)) for mr, v in fitting]


def _best(rows: int, count: int, vectors: int, spare: int) -> int:
    candidates = _candidates(rows <= 64, count, vectors, spare)
    mr, v, _ = min(candidates, key=lambda c: -(-rows // c[0]) * c[2])
    return 16 * mr + v


def best_tile(
    rows: int, columns: int, dtype: DType, vectors: int = 0, kernel: Microkernel | None = None
) -> RegisterTile:
    """The tile, `vectors` wide if given, that wastes least on a block. All give the same bits."""
    if not vectors and rows == 1 and columns >= 8 * _MAX_VECTORS * lanes_of(dtype):
        return RegisterTile(1, 2 * _MAX_VECTORS, dtype)  # B needs no registers then
    spare = target().registers - 1 - (kernel or widening(dtype.compute)).temporaries
    winner = apply(_best, rows, ceil_div(columns, lanes_of(dtype)), vectors, spare)
    return RegisterTile(*divmod(int(winner), 16), dtype)  # a recording guards only the winner


class _Sums:
    """A register tile of sums, as the microkernels trace it."""

    def __init__(
        self, tile: RegisterTile, start: Cursor, width: Value, kernel: Microkernel | None, *,
        ragged: bool,
    ) -> None:  # fmt: skip
        self.tile, self.compute, self.lanes = tile, tile.dtype.compute, lanes_of(tile.dtype)
        self.kernel = kernel or widening(self.compute)
        self.word = self.compute if self.kernel.kr == 1 else INT32
        self.start, self.start_pitch = index(start.address), start.row_stride
        edge = first_lanes(width - (tile.columns - self.lanes), self.lanes) if ragged else None
        self.masks = [*[None] * (tile.vectors - 1), edge]
        # Unrolling pays for the loop, which costs as much for any tile.
        self.unroll = RUN if tile.rows * tile.vectors <= 12 else RUN // 2

    def read(self, line: Ptr, *, whole: bool = False) -> list[Value]:
        masks, lanes = enumerate(self.masks), self.lanes
        return [(line + v * lanes).load(lanes, None if whole else mask) for v, mask in masks]

    def words(self, panel: Ptr, place: Value) -> list[Value]:
        """A whole row of B, from a place that counts words."""
        kr, right = self.kernel.kr, self.kernel.right
        if kr == 1:
            return [part.to(right) for part in self.read(panel + place, whole=True)]
        line, count = at(panel, right.raw) if panel.dtype is right else panel, self.lanes * kr
        parts = [(line + (place * kr + v * count)).load(count) for v in range(self.tile.vectors)]
        return [(part if panel.dtype is right else part.to(right)).bits(INT32) for part in parts]

    def biases(self, panels: Ptr, width: Value, nr: int, depth: Value) -> Ptr:
        """For an A whose bytes have 128 added: minus 128 times the sum of each column of B."""
        bias = constant(0x01010101 * self.kernel.zero, INT32, self.lanes)
        found = local(MAX_SPAN + nr, INT32)
        for left in loop(0, width, nr):
            self.clear(2)  # even and odd steps, as one chain would wait for the instruction
            for first, stop, count in ((0, depth & -2, 2), (depth & -2, depth, 1)):
                for k in loop(first, stop, count):
                    for n, totals in enumerate(self.sums[:count]):
                        right = self.words(panels, left * depth + (k + n) * nr)
                        for total, other in zip(totals, right, strict=True):
                            total.value = self.kernel.add(total.value, bias, other)
            for v, (even, odd) in enumerate(zip(*self.sums, strict=True)):
                (found + (left + v * self.lanes)).store(-(even.value + odd.value))
        return found

    def down(self, height: Value) -> Iterator[list[Value]]:
        """Gives each tile's rows. Past the edge, the last row comes again."""
        for top in loop(0, height, self.tile.rows):
            self.rows = [lesser(top + r, height - 1) for r in range(self.tile.rows)]
            yield self.rows

    def clear(self, rows: int, firsts: Ptr | None = None) -> None:
        """New sums, which start from 0 or from a value for each column."""
        zeros = [constant(0, self.compute, self.lanes)] * self.tile.vectors
        values = self.read(firsts, whole=True) if firsts else zeros
        self.sums = [[Var(value) for value in values] for _ in range(rows)]

    def add(self, origins: list[Value], place: Any, right: list[Value]) -> None:
        for origin, totals in zip(origins, self.sums, strict=True):
            factor = at(origin + place, self.word)[0].spread(self.lanes)
            for total, other in zip(totals, right, strict=True):
                total.value = self.kernel.add(total.value, factor, other)

    def results(self, left: Value) -> list[tuple[Value, Value, Value, Value | None]]:
        """Adds the start. Gives each vector's row, column, sums and mask."""
        with when(self.start != 0):
            for row, totals in zip(self.rows, self.sums, strict=True):
                olds = self.read(at(self.start + row * self.start_pitch, self.compute) + left)
                for total, old in zip(totals, olds, strict=True):
                    total.value += old
        return [
            (row, left + v * self.lanes, total.value, self.masks[v])
            for row, totals in zip(self.rows, self.sums, strict=True)
            for v, total in enumerate(totals)
        ]


@routine
def gemm_ukernel(
    c: Cursor, start: Cursor, a: Cursor, b: Cursor, height: Value, width: Value, depth: Value,
    scale: Value, *, tile: RegisterTile, ragged: bool, kernel: Microkernel | None = None,
) -> None:  # fmt: skip
    """B has contiguous rows. `width` is whole tiles, or one with a partial vector if `ragged`.

    With a `kernel`, the elements of A and B are its words. Those cannot be scaled beforehand, so
    the product is, by the float64 at the address `scale`.
    """
    sums = _Sums(tile, start, width, kernel, ragged=ragged)
    out, factors, right = grid(c, sums.compute), grid(a, sums.compute), grid(b, tile.dtype)
    for left in loop(0, width, tile.columns):
        for rows in sums.down(height):
            origins = [factors.address + factors.row_stride * row for row in rows]
            sums.clear(tile.rows)
            for k in loop(0, depth):
                sums.add(origins, factors.stride * k, sums.read(right.at(k, 0) + left))
            for total in itertools.chain(*sums.sums) if kernel else ():
                total.value *= at(scale, FLOAT64)[0].to(sums.compute)
            for row, column, result, mask in sums.results(left):
                (out.at(row, 0) + column).store(result, mask)


@routine
def indirect_ukernel(
    c: Table[Cursor], start: Cursor, a: IndirectA, b: Cursor, height: Value, width: Value,
    depth: Value, *, tile: RegisterTile, ragged: bool, nr: int, in_runs: bool, finish: Finish,
    kernel: Microkernel, stored: DType,
) -> None:  # fmt: skip
    """B is panels, `nr` wide and read whole: a mask would take a register that the sums need.

    They stream from the L2 cache past a tile's rows of A, so that C is written along its rows.
    B has the dtype `stored`, which is the kernel's, or is widened to that in registers.
    `in_runs` says that A is contiguous within any `RUN` steps that start at a multiple of it.
    """
    sums, panels = _Sums(tile, start, width, kernel, ragged=ragged), at(b.address, stored)
    biases = sums.biases(panels, width, nr, depth) if kernel.zero else None
    base, row_offsets, steps, lines, count = a.address, a.rows, a.steps, a.lines, a.count
    operands, unroll, fetched = operands_at(c, finish.accesses), sums.unroll, Var(0)
    tiles = (height + (tile.rows - 1)) // tile.rows * ((width + (nr - 1)) // nr)
    unrolled = depth & -unroll
    share = lesser((count + tiles - 1) // tiles + (unroll - 1) & -unroll, unrolled)
    for rows in sums.down(height):
        origins = [base + row_offsets[row] for row in rows]
        for left in loop(0, width, nr):
            panel = panels + left * depth * kernel.kr
            sums.clear(tile.rows, biases and biases + left)
            for row, operand in itertools.product(rows, operands):
                operand.prefetch(row, left, tile.columns + 1)
            # A tile's first steps fetch its share of the lines, so that the others spend nothing.
            head = lesser(share, count - fetched.value & -unroll)
            for k in loop(0, head):
                at(lines[fetched.value + k], tile.dtype).prefetch(2)
                sums.add(origins, steps[k], sums.words(panel, k * nr))
            fetched.value += head
            for k in loop(head, unrolled, unroll):
                first = steps[k]
                for n in range(unroll):
                    place = first + n * sums.compute.size if in_runs else steps[k + n]
                    sums.add(origins, place, sums.words(panel, (k + n) * nr))
            for k in loop(unrolled, depth):
                sums.add(origins, steps[k], sums.words(panel, k * nr))
            finish.store(operands, sums.results(left))


@routine
def depthwise_ukernel(
    c: Table[Cursor], start: Cursor, a: IndirectA, b: Cursor, height: Value, width: Value,
    depth: Value, *, tile: RegisterTile, uniform: bool,
) -> None:  # fmt: skip
    """An `IndirectUkernel` in which A too has a value for each column, and `width` is any number.

    It prefetches nothing: there is too little arithmetic to hide that behind.
    With `uniform`, B has one value for all the columns, and so has a `start` without a pitch.
    """
    dtype, single = tile.dtype, lanes_of(tile.dtype)
    out, olds, right = (grid(cursor, dtype) for cursor in (c[0], start, b))
    base, row_offsets, steps = a.address, a.rows, a.steps
    for top in loop(0, height, tile.rows):
        numbers = [lesser(top + r, height - 1) for r in range(tile.rows)]
        origins = [base + row_offsets[number] for number in numbers]
        for left, lanes, mask in strips(width, single, tile.vectors):
            sums = [Var(constant(0, dtype, lanes)) for _ in numbers]
            for k in loop(0, depth):
                line = right.at(k, 0)
                other = line[0] if uniform else (line + left).load(lanes, mask)
                place = steps[k] + left * dtype.size
                for origin, total in zip(origins, sums, strict=True):
                    factor = at(origin + place, dtype).load(lanes, mask)
                    total.value = muladd(factor, other, total.value)
            with when(olds.address != 0):
                for is_one in either(index(olds.row_stride) == 0) if uniform else [False]:
                    for number, total in zip(numbers, sums, strict=True):
                        old = olds.at(number, 0)
                        total.value += old[0] if is_one else (old + left).load(lanes, mask)
            for number, total in zip(numbers, sums, strict=True):
                (out.at(number, 0) + left).store(total.value, mask)
