"""Fused row-wise reduce and map: for softmax, log_softmax and their gradients.

The work is a *program*: a generator that gets a value from each source, yields a `Statistic` to get
a reduction of its line, and returns the output's value. It is traced once for each statistic, up to
that point, and once more to the end. Where a tile of lines fits the cache, all those passes run on
it in turn. Otherwise each pass is a step over the whole tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

from aclops.codegen import ir
from aclops.codegen.dsl import (
    UINT8, DType, Fault, Plan, Ptr, Table, Value, View, constant, finish_streaming, local, loop,
    round_up, routine, target, vectors, where,
)  # fmt: skip
from aclops.codegen.traced import specialised
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.cursors import Access, Operand, Values, operands_at
from aclops.kernels.iter.tiling import STREAM_BYTES, Cursor, Walk, add_walks
from aclops.kernels.reduce.engine import common_lanes, element_cost, reduce_axes
from aclops.kernels.reduce.reducers import Reducer
from aclops.kernels.reduce.ukernels import local_state, reduce_columns, reduce_rows
from aclops.kernels.rowwise.lines import Lines, contiguous_operands, lines_of, walk_transposed

_TILE_BYTES = 12 << 10  # of one operand, where lines are short
_STACK_BYTES = 32 << 10
_MOST_LINES = 1024
# The longest line that a tile holds, as a column and as a row, and as a row if there are few.
_COLUMN, _ROW, _LONE_ROW, _FEW_ROWS = 512, 1 << 18, 1 << 16, 2
_STREAM_ROW_BYTES = 2048
_SHORT_ROW = 56  # up to here, rows are faster as columns


class Statistic(NamedTuple):
    """Asks for `finish(*accumulators)` over the line. `finish` must capture no traced value."""

    reducer: Reducer
    terms: Values
    finish: Callable[..., Value] = lambda accumulator: accumulator


class Kept(NamedTuple):
    """Asks for the value back, and for later passes not to compute it again. Once in a program."""

    value: Value


Steps: TypeAlias = Generator[Statistic | Kept, Value, Value]
Program: TypeAlias = Callable[..., Steps]


def _resume(
    program: Program,
    values: Sequence[Value],
    known: Sequence[Value],
    keep: Callable[[Value, bool], Value] = lambda value, is_new: value,
) -> Statistic | Values:
    """Traces a program up to the first statistic that is not known, or to its result."""
    steps, answers = program(*values), list(known)
    try:
        request = next(steps)
        while isinstance(request, Kept) or answers:
            is_new = not answers
            answer = keep(request.value, is_new) if isinstance(request, Kept) else answers.pop(0)
            request = steps.send(answer)
    except StopIteration as end:
        return (end.value,)
    return request


def _wanted(outcome: Statistic | Values) -> Values:
    return outcome.terms if isinstance(outcome, Statistic) else outcome


class _Pass(NamedTuple):
    reducer: Reducer
    finish: Callable[..., Value]
    dtype: DType  # of the statistic


class _Outline(NamedTuple):
    passes: list[_Pass]
    keeps: bool


@specialised
def _outline(*, program: Program, dtypes: Sequence[DType]) -> _Outline:
    """Finds what a program asks for, by tracing it into a function that is thrown away."""
    passes: list[_Pass] = []
    known: list[Value] = []
    kept: list[Value] = []

    def keep(value: Value, is_new: bool) -> Value:
        kept.append(value)
        return value

    with ir.function():
        values = [constant(0, dtype, 4) for dtype in dtypes]
        while isinstance(request := _resume(program, values, known, keep), Statistic):
            known.append(request.finish(*request.reducer.identity(4)))
            passes.append(_Pass(request.reducer, request.finish, known[-1].dtype))
    return _Outline(passes, bool(kept))


@dataclass
class _ProgramTile:
    """A program on one tile, with the statistics that are known so far."""

    program: Program
    sources: Sequence[Operand]
    along: bool
    memory: Ptr  # for the kept value
    pitch: Value
    ahead: tuple[Value | int, Value | int]  # the rows and columns to the next tile
    statistics: list[Ptr]

    def read(self, row: Value, column: Value, lanes: int, mask: Value | None) -> Values:
        def keep(value: Value, is_new: bool) -> Value:
            place = Ptr(value.dtype, self.memory.ref) + (row * self.pitch + column)
            if is_new:
                place.store(value)
            return value if is_new else place.load(lanes)

        if len(self.statistics) == 1:  # only the first pass would keep the memory busy
            for source in self.sources:
                source.prefetch(row + self.ahead[0], column + self.ahead[1], lanes)
        values = [source.read(row, column, lanes, mask) for source in self.sources]
        known = [
            (array + row).load(1).spread(lanes) if self.along else (array + column).load(lanes)
            for array in self.statistics
        ]
        return _wanted(_resume(self.program, values, known, keep))


@routine
def rowwise_tile(
    cursors: Table[Cursor], rows: Value, columns: Value, fault: Fault, *,
    program: Program, sources: Sequence[Access], output: DType, along: bool, spills: bool,
    stream: bool, lanes: int,
) -> None:  # fmt: skip
    """If it `spills`, one more cursor has the memory for a kept value that outgrows the stack.

    The last pass may start its vectors anywhere, so arrays have a vector to spare.
    """
    operands = operands_at(cursors, [*sources, Access(output), *[Access(UINT8)] * spills])
    inputs, out = operands[: len(sources)], operands[len(sources)]
    memory = operands[-1].pointer(0) if spills else local(_STACK_BYTES, UINT8)
    ahead, dtypes = (rows, 0) if along else (0, columns), [source.dtype for source in sources]
    tile = _ProgramTile(program, inputs, along, memory, (columns + lanes - 1) & -lanes, ahead, [])
    for reducer, finish, dtype in _outline(program=program, dtypes=dtypes).passes:
        totals, statistic = local_state(_MOST_LINES, reducer), local(_MOST_LINES + lanes, dtype)
        reduce = reduce_rows if along else reduce_columns
        reduce(reducer, tile.read, rows, columns, totals, lanes)
        for i in loop(0, rows if along else columns, lanes):
            (statistic + i).store(finish(*totals.load(i, lanes)))
        tile.statistics.append(statistic)
    for row in loop(0, rows):
        start = out.pointer(row)
        head = (-start.address // output.size) & (lanes - 1)
        for column, mask in vectors(columns, lanes, where(columns >= 16 * lanes, head, 0)):
            (start + column).store(tile.read(row, column, lanes, mask)[0], mask, stream=stream)
    if stream:
        finish_streaming()


def _fits(lines: Lines) -> bool:
    if lines.along:
        return lines.length <= (_ROW if lines.count >= _FEW_ROWS else _LONE_ROW)
    return lines.length <= _COLUMN


def _walk(plan: Plan, program: Program, lines: Lines, work: float, stream: bool) -> Walk:
    views, out = lines.views, lines.outputs[0]
    lanes = common_lanes(views, [out.dtype])
    size = target().vector_bytes // lanes
    if lines.along:
        count = max(1, _TILE_BYTES // size // round_up(lines.length, lanes))
    else:
        count = max(8 * lanes, _TILE_BYTES // size // lines.length // lanes * lanes)
    tiling = lines.tiling(min(count, _MOST_LINES))
    kept = tiling.tile_rows * round_up(tiling.tile_columns, lanes) + lanes
    dtypes = [source.dtype for source in lines.accesses]
    spills = _outline(program=program, dtypes=dtypes).keeps and kept * size > _STACK_BYTES
    if spills:
        memory = plan.scratch((kept * size,), UINT8, per_worker=True)
        tiling = replace(tiling, views=[*views, memory.select(0, 0).expand(out.shape)])
    body = rowwise_tile(
        program=program,
        sources=lines.accesses,
        output=out.dtype,
        along=lines.along,
        spills=spills,
        stream=stream and tiling.tile_columns * out.dtype.size >= _STREAM_ROW_BYTES,
        lanes=lanes,
    )
    cost = element_cost(views, work, lanes) + 5 / tiling.tile_columns
    return Walk(tiling, len(lines.sources), body, cost)


def _by_passes(
    plan: Plan, program: Program, out: View, sources: Sequence[View], axis: int,
    work: float, name: str,
) -> None:  # fmt: skip
    count, operands = len(sources), [source.expand(out.shape) for source in sources]

    def expression(*values: Value) -> Values:
        return _wanted(_resume(program, values[:count], values[count:]))

    shape, dtypes = out.narrow(axis, 0, 1).shape, [source.dtype for source in sources]
    for reducer, finish, dtype in _outline(program=program, dtypes=dtypes).passes:
        statistic = plan.scratch(shape, dtype, order=out.order)
        reduce_axes(
            plan, reducer, [statistic], operands, [axis], terms=expression, finish=finish,
            work=work / 2, name=f"{name} (statistic)",
        )  # fmt: skip
        operands.append(statistic)
    map_elements(plan, expression, [out], operands, work=work, name=name)


def rowwise(
    plan: Plan, program: Program, out: View, sources: Sequence[View], axis: int, *,
    work: float = 1, name: str = "rowwise",
) -> None:  # fmt: skip
    """Stores the program's value for each element. The sources broadcast to `out`, or are it.

    `work` is roughly the number of instructions for a vector, in all the passes together.
    """
    if not out.size:
        return
    lines = lines_of([out], sources, axis)
    walker = partial(_walk, plan, program, work=work, stream=False)
    if not _fits(lines):
        _by_passes(plan, program, out, sources, axis, work, name)
    elif not walk_transposed(plan, lines, walker, _SHORT_ROW, name):
        stream = out.size * out.dtype.size >= STREAM_BYTES and out not in sources
        with contiguous_operands(plan, [out], sources) as (packed, inputs):
            add_walks(plan, [walker(lines_of(packed, inputs, axis), stream=stream)], name=name)
