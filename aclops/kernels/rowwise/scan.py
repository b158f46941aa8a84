"""Inclusive scans (Sklansky in a vector, reduce-then-scan across threads): cumsum to cummax."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from aclops.codegen.dsl import (
    BOOL, DType, Fault, Plan, Table, Value, View, ceil_div, lane, lesser, listed, loop, round_up,
    routine, shuffle, vectors, where,
)  # fmt: skip
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.iter.cursors import (
    UNROLL, Access, Source, Values, operands_at, strips, view_of, with_view,
)  # fmt: skip
from aclops.kernels.iter.expression import Expression
from aclops.kernels.iter.tiling import Cursor, Tiling, Walk, add_walks
from aclops.kernels.reduce.engine import common_lanes, element_cost, reduce_axes
from aclops.kernels.reduce.reducers import Reducer, Running, select
from aclops.kernels.reduce.ukernels import Reader, Terms, local_state
from aclops.kernels.rowwise.lines import Lines, contiguous_operands, lines_of, walk_transposed

_TILE = 4096  # elements, for lines that are rows
_WIDEST = 1024  # lines in a tile, for those that are columns
_NARROWEST_BYTES = 1024  # threads with narrower tiles fight over the cache lines at their edges
_STREAMS = 4  # rows that are read and written side by side
_NARROW_ROWS = 64  # the same, where they are so short that they are one stream
_SHORT_ROW = 32  # up to here, rows are faster as columns
# Fewer tiles than this are cut into pieces of some elements, at the price of a second reading.
_FEW_TILES, _PIECE, _MOST_PIECES = 4, 32768, 128

Writer: TypeAlias = Callable[[Value, Value, Values, "Value | None"], None]


class _ScanTile(NamedTuple):
    rows: Value
    columns: Value
    read: Reader
    start: Reader  # the accumulators before a line's first element
    write: Writer


def _prefixes(reducer: Reducer, state: Values) -> Values:
    """Scans the lanes. In ever larger groups, the upper half takes on the total of the lower."""
    lanes = state[0].lanes
    for half in (1 << level for level in range(lanes.bit_length() - 1)):
        ends = [k & -2 * half | half - 1 for k in range(lanes)]
        joined = reducer.append(tuple(shuffle(x, x, ends) for x in state), state)
        state = select(listed([k & half for k in range(lanes)], BOOL), joined, state)
    return state


def _scan_rows(reducer: Reducer, tile: _ScanTile, lanes: int) -> None:
    for row in loop(0, tile.rows):
        carry = Running(reducer, tile.start(row, 0, lanes, None))
        singly = ((column, None) for column in loop(0, tile.columns))
        for column, mask in vectors(tile.columns, lanes) if lanes > 1 else singly:
            prefixes = _prefixes(reducer, tile.read(row, column, lanes, mask))
            tile.write(row, column, reducer.append(carry.state, prefixes), mask)
            # Not the last lane of the result, which would put a shuffle in the chain.
            carry.append(tuple(lane(x, lanes - 1).spread(lanes) for x in prefixes))


def _scan_columns(reducer: Reducer, tile: _ScanTile, lanes: int) -> None:
    carries = local_state(_WIDEST, reducer)
    for column, mask in vectors(tile.columns, lanes):
        carries.store(column, tile.start(0, column, lanes, mask))
    height = where(tile.columns > UNROLL * lanes, _STREAMS, _NARROW_ROWS)
    for first in loop(0, tile.rows, height):
        for column, width, mask in strips(tile.columns, lanes):
            carry = Running(reducer, carries.load(column, width))
            for row in loop(first, lesser(first + height, tile.rows)):
                carry.append(tile.read(row, column, width, mask))
                tile.write(row, column, carry.state, mask)
            carries.store(column, carry.state)


@routine
def scan_tile(
    cursors: Table[Cursor], rows: Value, columns: Value, fault: Fault, *,
    terms: Terms, starts: tuple[Access, ...], outputs: Sequence[DType], along: bool, lanes: int,
) -> None:  # fmt: skip
    """The cursors are those of the sources, any starting accumulators, and the outputs."""
    operands = operands_at(cursors, [*terms.sources, *starts, *map(Access, outputs)])
    reducer, count, targets = terms.reducer, len(terms.sources), operands[-len(outputs) :]

    def write(row: Value, column: Value, state: Values, mask: Value | None) -> None:
        for target, value in zip(targets, state, strict=True):
            target.pointer(row, column).store(value, mask)

    def start(row: Value, column: Value, lanes: int, mask: Value | None) -> Values:
        given = operands[count : -len(outputs)]
        return tuple(c.read(row, column, lanes, mask) for c in given) or reducer.identity(lanes)

    tile = _ScanTile(rows, columns, terms.reader(operands[:count], fault), start, write)
    (_scan_rows if along else _scan_columns)(reducer, tile, lanes)


def _tiling(lines: Lines) -> Tiling:
    if lines.along:
        return lines.tiling(max(1, _TILE // lines.length))
    columns, size = lines.outputs[0].shape[0], lines.outputs[0].dtype.size
    tiles = max(columns // max(lines.count // 16, _NARROWEST_BYTES // size), 1)
    return lines.tiling(min(round_up(ceil_div(columns, tiles), 64), _WIDEST))


def _split(source: Source, shape: Sequence[int], axis: int, start: int, *lengths: int) -> Source:
    """The elements from `start` on, with the axis split in two."""
    view = view_of(source).expand(shape).narrow(axis, start, math.prod(lengths))
    return with_view(source, view.split(axis, *lengths))


def scan(
    plan: Plan,
    reducer: Reducer,
    outputs: Sequence[View],
    sources: Sequence[Source],
    axis: int,
    *,
    terms: Expression | None = None,
    regroups: int | None = None,
    work: float = 1,
    name: str = "scan",
) -> None:
    """Stores each accumulator in an output, after every element of `terms(*sources)` on the axis.

    The arguments are like those of `reduce_axes`, and a source may be the same memory as an output.
    `regroups` limits how many neighbours are combined before they join the running accumulators.
    """
    if not outputs[0].size:
        return
    lanes = common_lanes(sources, reducer.dtypes)
    cost = element_cost([*sources, *outputs], work, lanes)

    def walker(lines: Lines) -> Walk:
        """Any sources after the caller's are the starting accumulators."""
        width = min(lanes, regroups or lanes) if lines.along else lanes
        body = scan_tile(
            terms=Terms(reducer, terms, lines.accesses[: len(sources)]),
            starts=lines.accesses[len(sources) :],
            outputs=[view.dtype for view in lines.outputs],
            along=lines.along,
            lanes=width,
        )
        shuffles = work * 1.5 / width if lines.along else 0
        per_row = 2 / lines.views[0].shape[0]
        return Walk(_tiling(lines), len(lines.sources), body, cost + shuffles + per_row)

    def run(operands: Sequence[Source], starts: Sequence[View], axis: int) -> None:
        inputs, targets = operands[: len(sources)], [view_of(v) for v in operands[len(sources) :]]
        add_walks(plan, [walker(lines_of(targets, [*inputs, *starts], axis))], name=name)

    short = _WIDEST if regroups == 1 else _SHORT_ROW
    if walk_transposed(plan, lines_of(outputs, sources, axis), walker, short, name):
        return
    with contiguous_operands(plan, outputs, sources) as (outputs, sources):
        operands, shape = [*sources, *outputs], outputs[0].shape
        tiles = math.prod(_tiling(lines_of(outputs, sources, axis)).grid)
        pieces = min(outputs[0].size // _PIECE, _MOST_PIECES, shape[axis] // 128)
        if regroups or tiles >= _FEW_TILES or pieces < 4:
            run(operands, (), axis)
            return

        length = shape[axis] // pieces // 64 * 64
        pieces, rest = shape[axis] // length, shape[axis] % length
        body = [_split(operand, shape, axis, 0, pieces, length) for operand in operands]
        tail = [_split(operand, shape, axis, pieces * length, 1, rest) for operand in operands]
        # For each accumulator, its value at the start of every piece and of the rest.
        bounds, order = (*shape[:axis], pieces + 1, *shape[axis + 1 :]), outputs[0].order
        starts = [plan.scratch(bounds, dtype, order=order) for dtype in reducer.dtypes]
        totals = [view.narrow(axis, 1, pieces) for view in starts]
        reduce_axes(plan, reducer, totals, body[: len(sources)], [axis + 1], terms=terms, work=work)
        with plan.together():
            for view, identity in zip(starts, reducer.identities, strict=True):
                copy(plan, view.narrow(axis, 0, 1), plan.constant(identity, view.dtype))
        scan(plan, reducer, totals, totals, axis, name=f"{name} (totals)")
        with plan.together():
            run(body, [v.narrow(axis, 0, pieces).unsqueeze(axis + 1) for v in starts], axis + 1)
            if rest:
                run(tail, [v.narrow(axis, pieces, 1).unsqueeze(axis + 1) for v in starts], axis + 1)
