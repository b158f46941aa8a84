"""The SIMD microkernels of reductions along rows or columns: for sum, amax, argmax and softmax.

They keep the accumulators of a tile of outputs in a *state*: one array for each accumulator, of
`capacity` elements. A tile is one or more *slabs*, rows of outputs that each start a new vector.
Terms are summed in short groups and the groups in blocks, which the walker merges pairwise, so no
chain of additions is long.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from aclops.codegen.dsl import (
    DType, Fault, Ptr, Table, Value, Var, at, greater, index, lesser, local, loop, routine, shuffle,
    vectors, when, where,
)  # fmt: skip
from aclops.kernels.iter.cursors import (
    UNROLL, Access, Operand, Values, evaluate, operands_at, strips,
)  # fmt: skip
from aclops.kernels.iter.expression import Expression
from aclops.kernels.iter.tiling import Cursor
from aclops.kernels.reduce.reducers import Reducer, Running

# Terms in a group. Long rows are separate streams, of which the prefetcher follows only a few.
_GROUP, _STREAMS = 16, 8
# The wide vectors in a span, and the spans that are too few to pay for a search of their own.
_SPAN, _FEW_SPANS = 4, 4

# Gives the terms at a row and column, with a number of lanes and a mask.
Reader: TypeAlias = Callable[[Any, Any, int, "Value | None"], Values]


class Terms(NamedTuple):
    """What is reduced: an expression of the sources."""

    reducer: Reducer
    expression: Expression | None
    sources: tuple[Access, ...]

    def reader(self, sources: Sequence[Operand], fault: Fault) -> Reader:
        def read(row: Value, column: Value, lanes: int, mask: Value | None) -> Values:
            values = [source.read(row, column, lanes, mask) for source in sources]
            return self.reducer.admit(evaluate(self.expression, values, mask, fault), lanes)

        return read


class Arrays:
    """One array for each accumulator."""

    def __init__(self, pointers: Sequence[Ptr]) -> None:
        self._pointers = pointers

    def __add__(self, start: Value) -> Arrays:
        return Arrays([pointer + start for pointer in self._pointers])

    def load(self, start: Value | int, lanes: int, mask: Value | None = None) -> Values:
        return tuple((pointer + start).load(lanes, mask) for pointer in self._pointers)

    def store(self, start: Value | int, state: Values) -> None:
        for pointer, value in zip(self._pointers, state, strict=True):
            (pointer + start).store(value)


def state_at(address: Value, capacity: Value, reducer: Reducer) -> Arrays:
    offsets = accumulate((dtype.size for dtype in reducer.dtypes), initial=0)
    pairs = zip(offsets, reducer.dtypes, strict=False)
    return Arrays([at(address + capacity * offset, dtype) for offset, dtype in pairs])


def local_state(capacity: int, reducer: Reducer) -> Arrays:
    return Arrays([local(capacity, dtype) for dtype in reducer.dtypes])


def _pitch(count: Value, lanes: int) -> Value:
    return (count + (lanes - 1)) & -lanes


def _best_span(
    reducer: Reducer, value_only: Reducer, read: Reader, row: Value, columns: Value, lanes: int
) -> tuple[Value, Value]:
    """The few columns that hold the extreme value of a row. Only they need their indices."""
    wide, first, last = UNROLL * lanes, Var(0), Var(columns)
    with when(columns > _FEW_SPANS * _SPAN * wide):
        best = Running(reducer, reducer.identity(lanes))
        for start in loop(0, columns, _SPAN * wide):
            # The last span reads its last vector again, which changes no extreme.
            places = (lesser(start + k * wide, columns - wide) for k in range(_SPAN))
            values = reduce(value_only.merge, (read(row, k, wide, None)[:1] for k in places))
            best.append(reducer.admit((*value_only.narrowed(values, lanes), start), lanes))
        first.value = index(reducer.narrowed(best.state, 1)[1])
        last.value = lesser(first.value + _SPAN * wide, columns)
    return first.value, last.value


def _row_lanes(reducer: Reducer, read: Reader, row: Value, columns: Value, lanes: int) -> Values:
    """Reduces a row to one vector."""
    wide = UNROLL * lanes
    whole = columns & -wide
    running, first, last = Running(reducer, reducer.identity(lanes)), index(0), whole
    if reducer.value_only:
        first, last = _best_span(reducer, reducer.value_only, read, row, whole, lanes)
    for start in loop(first, last, _GROUP * wide):
        group = Running(reducer, reducer.identity(wide))
        for column in loop(start, lesser(start + _GROUP * wide, last), wide):
            group.append(read(row, column, wide, None))
        running.merge(reducer.narrowed(group.state, lanes))
    for column, mask in vectors(columns - whole, lanes):
        running.append(read(row, whole + column, lanes, mask), mask)
    return running.state


def _short_rows(
    reducer: Reducer, read: Reader, rows: Sequence[Value], columns: Value, lanes: int
) -> list[Values]:
    """The same for several rows side by side, which share the loop and the mask."""
    running = [Running(reducer, reducer.identity(lanes)) for _ in rows]
    for column, mask in vectors(columns, lanes):
        for row, each in zip(rows, running, strict=True):
            each.append(read(row, column, lanes, mask), mask)
    return [each.state for each in running]


def _fold_rows(reducer: Reducer, unfolded: Arrays, rows: Value, lanes: int) -> Values:
    """Reduces a vector for each row to a lane for each row, halving two vectors at a time."""
    count = Var(rows)
    for _ in loop(0, lanes.bit_length() - 1):
        last = count.value - 1
        count.value = (last >> 1) + 1
        for k in loop(0, count.value):
            low, high = (unfolded.load(n * lanes, lanes) for n in (2 * k, lesser(2 * k + 1, last)))
            evens, odds = (
                tuple(shuffle(a, b, range(n, 2 * lanes, 2)) for a, b in zip(low, high, strict=True))
                for n in (0, 1)
            )
            unfolded.store(k * lanes, reducer.merge(evens, odds))
    return unfolded.load(0, lanes)


def are_short(columns: int, lanes: int) -> bool:
    """Whether rows of this length make only one group of terms in each lane."""
    return bool(columns <= _GROUP * lanes)


def reduce_rows(
    reducer: Reducer, read: Reader, rows: Value, columns: Value, results: Arrays, lanes: int,
    short: bool = False,
) -> None:  # fmt: skip
    """Traces the loops that give a result for each row."""
    unfolded = local_state(lanes * lanes, reducer)
    for first in loop(0, rows, lanes):
        count = lesser(rows - first, lanes)
        for k in loop(0, count, UNROLL if short else 1):
            if short:
                numbers = [lesser(k + n, count - 1) for n in range(UNROLL)]
                states = _short_rows(reducer, read, [first + n for n in numbers], columns, lanes)
                for number, state in zip(numbers, states, strict=True):
                    unfolded.store(number * lanes, state)
            else:
                unfolded.store(k * lanes, _row_lanes(reducer, read, first + k, columns, lanes))
        results.store(first, _fold_rows(reducer, unfolded, count, lanes))


def reduce_columns(
    reducer: Reducer, read: Reader, rows: Value, columns: Value, results: Arrays, lanes: int
) -> None:
    """Traces the loops that give a result for each column. There may be no rows."""
    height = where(columns > 2 * UNROLL * lanes, _STREAMS, _GROUP)
    for first in loop(0, greater(rows, 1), height):
        for column, width, mask in strips(columns, lanes):
            group = Running(reducer, reducer.identity(width))
            for row in loop(first, lesser(first + height, rows)):
                group.append(read(row, column, width, mask))
            with when(first > 0):
                group.state = reducer.append(results.load(column, width), group.state)
            results.store(column, group.state)


@routine
def reduce_block(
    cursors: Table[Cursor], slab_strides: Ptr, slabs: Value, rows: Value, columns: Value,
    state: Value, capacity: Value, fault: Fault, *, terms: Terms, along: bool, short: bool,
    lanes: int,
) -> Value | None:  # fmt: skip
    """Fills a state. Says whether it has only one output, which later blocks cannot change."""
    reducer, loops = terms.reducer, partial(reduce_rows, short=short) if along else reduce_columns
    sources = operands_at(cursors, terms.sources)
    results, pitch = state_at(state, capacity, reducer), _pitch(rows if along else columns, lanes)
    for slab in loop(0, slabs):
        moved = [source.moved(slab * slab_strides[k]) for k, source in enumerate(sources)]
        read = terms.reader(moved, fault)
        loops(reducer, read, rows, columns, results + slab * pitch, lanes)
    if not along or not reducer.is_settled:
        return None
    is_alone: Value = slabs * rows == 1
    return is_alone & reducer.is_settled(*results.load(0, 1))


@routine
def merge_states(
    state: Value, later: Value, count: Value, capacity: Value, *, reducer: Reducer, lanes: int
) -> None:
    a, b = state_at(state, capacity, reducer), state_at(later, capacity, reducer)
    for i in loop(0, count, lanes):
        a.store(i, reducer.merge(a.load(i, lanes), b.load(i, lanes)))


@routine
def finish_state(
    cursors: Table[Cursor], slabs: Value, count: Value, state: Value, capacity: Value, fault: Fault,
    *, reducer: Reducer, finish: Expression | None, extras: Sequence[Access],
    outputs: Sequence[DType], lanes: int,
) -> None:  # fmt: skip
    """Stores a row for each slab. The cursors are those of the extras, then of the outputs."""
    operands = operands_at(cursors, [*extras, *map(Access, outputs)])
    for slab in loop(0, slabs):
        totals = state_at(state, capacity, reducer) + slab * _pitch(count, lanes)
        for i, mask in vectors(count, lanes):
            values = [extra.read(slab, i, lanes, mask) for extra in operands[: len(extras)]]
            results = evaluate(finish, [*totals.load(i, lanes), *values], mask, fault)
            for output, result in zip(operands[len(extras) :], results, strict=True):
                output.pointer(slab, i).store(result.spread(lanes), mask)
