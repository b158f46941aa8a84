"""What all paths of flash attention do with a tile of scores: products, masks, exponentials."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from aclops.codegen.dsl import (
    BOOL, FLOAT64, INT32, DType, Fault, Fn, Routine, Struct, Value, Var, any_lane, at, constant,
    first_lanes, index, iota, lanes_of, lesser, local, loop, routine, when, where,
)  # fmt: skip
from aclops.codegen.math.exponential import exp2_moderate
from aclops.codegen.math.floats import EXPONENT_BIAS
from aclops.kernels.attention.arguments import Arguments, Buffer, Operand, Slab, cursor_of, is_set
from aclops.kernels.attention.launch import AS_ROWS, Launch
from aclops.kernels.attention.pages import BlockTable, Run, block_table
from aclops.kernels.attention.problem import Attention
from aclops.kernels.gemm.ukernel import GemmUkernel, RegisterTile
from aclops.kernels.iter.adapters import Grid
from aclops.kernels.iter.tiling import Cursor


class _Combine(Fn):
    def __call__(self, to: Cursor, twin: Value, rows: Value, columns: Value, scale: int) -> Any: ...


class ScoreArguments(Arguments):
    """Of a kernel that computes scores."""

    query: Operand
    key: Operand
    key_rope: Operand
    value: Operand
    bias: Operand
    mask: Operand
    sink: Operand
    table: BlockTable
    combine: _Combine  # none without a bias or a mask
    block: Value  # of queries
    key_rows: Buffer
    value_rows: Buffer
    scores: Buffer
    flags: Buffer  # the mask's twin of `scores`

    if TYPE_CHECKING:  # not a field
        fault: Fault

    def runs(self, start: Value, count: Value, most: Value) -> Iterator[Run]:
        return self.table.runs(self.sequence, start, count, most, self.fault)

    def by_run(self, operand: Operand, head: Value, run: Run) -> Slab:
        grid = self.by_key(operand, head, run.row).grid
        return Slab(grid._replace(address=grid.address + run.block * operand.block_stride), operand)

    def read_run(self, operand: Operand, head: Value, run: Run, to: Grid) -> None:
        grid = self.by_run(operand, head, run).grid
        for k in loop(0, operand.strips):
            strip = grid._replace(address=grid.address + k * operand.strip_stride)
            Slab(strip, operand).read(shifted(to, 0, k * operand.size), run.length)
        size, lanes = operand.strips * operand.size, lanes_of(self.dtype)
        for i in loop(0, where(is_set(operand.offsets), size, 0), lanes):
            inside = first_lanes(lesser(size - i, lanes), lanes)
            offsets = (at(operand.offsets, self.dtype) + (head * size + i)).load(lanes, inside)
            for row in loop(0, run.length):
                to.at(row, i).store(to.at(row, i).load(lanes) + offsets)

    @property
    def rope_start(self) -> Value:
        """The place in a row of the key where its rotary part starts."""
        return index(self.key.size * self.key.strips)

    def first_statistics(self, head: Value) -> tuple[Value, Value]:
        """A query's greatest score and its total before any key: those of its head's sink."""
        cell = local(1, self.dtype)
        cell[0], size = -math.inf, self.dtype.size
        to = Grid(cell.address, size, size, self.dtype)
        self.by_pair(self.sink, head, index(0)).read(to, index(1))
        return cell[0], (cell[0] != -math.inf).to(self.dtype)

    def read_bias(
        self, to: Grid, head: Value, top: Value, first: Value, rows: Value, columns: Value
    ) -> None:
        """Reads the bias into a part of `scores`, and the mask into that of `flags`."""
        flags = to._replace(address=to.address + (self.flags.address - self.scores.address))
        self.by_pair(self.bias, head, top, first).read(to, rows, columns)
        self.by_pair(self.mask, head, top, first).read(flags, rows, columns)

    @contextmanager
    def unless_excluded(self, scores: Grid, rows: Value, columns: Value) -> Iterator[None]:
        """After `read_bias`: skips the body if all the scores would be -inf."""
        is_live, twin = Var(1), self.flags.address - self.scores.address
        with when(is_set(self.combine)):
            is_live.value = self.combine(cursor_of(scores), twin, rows, columns, self.scale_address)
        with when(is_live.value != 0):
            yield


def add_scores(launch: Launch) -> str:
    """Sets the fields that all paths fill alike. Gives the message of their fault."""
    problem, sink = launch.problem, launch.problem.sink
    launch.reads(AS_ROWS, sink=sink and sink.unsqueeze(1).unsqueeze(1))
    table, fault = None, ""
    if problem.block_table:
        table, fault = block_table(problem.block_table, problem.key.shape[1], problem.key.shape[3])
    launch.set(table=table, combine=_combiner(problem))
    return fault


def exponential(x: Value) -> Value:
    """e^x, for x up to 0. Weights far too small to count are 0, as subnormal products are slow."""
    y, bias = x * math.log2(math.e), EXPONENT_BIAS[x.dtype]
    return exp2_moderate(where(y < -0.8 * bias, -bias, y))


def finite(top: Value) -> Value:
    """What to subtract from scores whose greatest is `top`."""
    return where(top == -math.inf, 0, top)


def reciprocal(total: Value) -> Value:
    return where(total == 0, 0, 1 / total)


def lanes_below(count: Value, lanes: int) -> Value:
    """For a count that fits int32."""
    return iota(lanes, INT32) < count.to(INT32)


def shifted(grid: Grid, rows: Value | int, columns: Value | int = 0) -> Grid:
    return grid._replace(address=grid.address + rows * grid.row_stride + columns * grid.stride)


def transposed(grid: Grid) -> Grid:
    return grid._replace(row_stride=grid.stride, stride=grid.row_stride)


def multiply(
    body: GemmUkernel, c: Grid, a: Grid, b: Grid, rows: Any, columns: Any, depth: Any,
    *, adds: Value | bool = True, ahead: Any = 0,
) -> None:  # fmt: skip
    """C = A B, or C += A B, by one of the microkernels. The depth may be 0 if C is set."""
    start = where(adds, c.address, 0) if isinstance(adds, Value) else c.address * int(adds)
    with when(depth > 0):
        out, old, left, right = map(cursor_of, (c, c._replace(address=start), a, b))
        body(out, old, left, right, rows, columns, depth, ahead)


class RaggedProduct(Struct):
    """C += A B, for columns that need not be whole tiles."""

    whole: GemmUkernel
    rest: GemmUkernel
    edge: Value  # the columns in whole tiles
    columns: Value

    def add(self, c: Grid, a: Grid, b: Grid, rows: Value, depth: Value) -> None:
        edge, columns = self.edge, self.columns
        for body, left, width in ((self.whole, index(0), edge), (self.rest, edge, columns - edge)):
            with when(width > 0):
                multiply(body, shifted(c, 0, left), a, shifted(b, 0, left), rows, width, depth)


def ragged_product(tile: RegisterTile, columns: int) -> RaggedProduct:
    (whole, rest), edge = tile.ukernels(columns), columns - columns % tile.columns
    return RaggedProduct(whole=whole, rest=rest, edge=edge, columns=columns)


@routine
def _combine(
    to: Cursor, twin: Value, rows: Value, columns: Value, scale: Value, *,
    dtype: DType, has_bias: bool, scales: bool, keeps: bool | None,
) -> Value:  # fmt: skip
    """Makes the bias -inf where the mask excludes a key. Says whether any key is left.

    The mask lies `twin` bytes past the bias. `scale` is the address of a float64.
    """
    lanes, stores = lanes_of(dtype), scales or keeps is not None
    factor, scores, pitch = at(scale, FLOAT64)[0].to(dtype), to.address, to.row_stride
    is_live = Var(constant(False, BOOL))
    for i in loop(0, columns, lanes):
        live = Var(constant(False, BOOL, lanes))
        # With nothing to store, one live key settles it.
        height = rows if stores else where(is_live.value, 0, rows)
        for offset in loop(0, height * pitch, pitch):
            place = at(scores + offset, dtype) + i
            bias = place.load(lanes) if has_bias else constant(0, dtype, lanes)
            if scales:  # -inf excludes a key, whatever the sign of the scale
                bias = where(bias == -math.inf, bias, bias * factor)
            if keeps is not None:
                flag = (at(scores + twin + offset, dtype) + i).load(lanes)
                bias = where(flag == 0 if keeps else flag != 0, -math.inf, bias)
            if stores:
                place.store(bias)
            live.value |= bias != -math.inf
        is_live.value |= any_lane(live.value & lanes_below(lesser(columns - i, lanes), lanes))
    return is_live.value


def _combiner(problem: Attention) -> Routine | None:
    if not (problem.bias or problem.mask):
        return None
    keeps = problem.mask_keeps if problem.mask else None
    has_bias, scales = bool(problem.bias), bool(problem.bias) and problem.scales_bias
    return _combine(dtype=problem.compute, has_bias=has_bias, scales=scales, keeps=keeps)
