"""Walks over the tiles of an element-wise problem.

A tile has columns along the axis that the output stores fastest, and rows along one more axis.
An operand whose columns have gaps goes through a buffer that stays in the cache.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aclops.codegen.kernel import Addresses, In, kernel
from aclops.codegen.system import address_of, stack
from aclops.codegen.traced import Routine, call, subroutine
from aclops.core.dtypes import INT64, UINT8
from aclops.core.plan import Plan, ceil_div, round_up
from aclops.core.view import View
from aclops.kernels import adapters

MAX_OPERANDS = 64
MAX_AXES = 24
BUFFER_BYTES = 560 << 10
# Rough nanoseconds to start a walk, and to start a tile.
_WALK_COST, _TILE_COST = 30, 15

# A walk is a header, the number of tiles on each axis, and the words of each operand.
WORDS, TILES, INPUTS, OPERANDS, AXES, ROW_AXIS, FLAT, BODY = range(8)
ROWS, TILE_ROWS, COLUMNS, TILE_COLUMNS, GRID = range(8, 13)
# An operand's words. Its stride on each axis of the grid of tiles follows.
NUMBER, SLAB_STRIDE, ADAPTER, BUFFER, PITCH, ROW_STRIDE, STRIDE, OPERAND_WORDS = range(8)
# What the body gets for an operand: the tile's address, and its strides in bytes.
CURSOR_WORDS = 3
ALL_CURSORS = CURSOR_WORDS * MAX_OPERANDS


@subroutine
def adapt(facts: In, tile: In, address: int, rows: int, columns: int) -> None:
    call(facts[ADAPTER], tile[0], tile[1], address, facts[ROW_STRIDE], facts[STRIDE], rows, columns)


@subroutine
def walk_range(begin: int, end: int, slab: int, addresses: In, walk: In, fault: In) -> None:
    """Calls `body(cursors, rows, columns, fault)` for tiles. The grid's axis 0 is the columns."""
    buffers, cursors = stack(BUFFER_BYTES, UINT8), stack(ALL_CURSORS, INT64)
    place, held = stack(MAX_AXES, INT64), stack(MAX_OPERANDS, INT64)
    axes, inputs, body = walk[AXES], walk[INPUTS], walk[BODY]
    table, width = walk + (GRID + axes), OPERAND_WORDS + axes
    rest, last_rows, last_columns = begin, 0, 0
    for axis in range(axes):
        place[axis] = rest % walk[GRID + axis] if rest else 0
        rest = rest // walk[GRID + axis] if rest else 0
    for _ in range(begin, end):
        rows = min(walk[TILE_ROWS], walk[ROWS] - place[walk[ROW_AXIS]] * walk[TILE_ROWS])
        columns = min(walk[TILE_COLUMNS], walk[COLUMNS] - place[0] * walk[TILE_COLUMNS])
        resized = rows != last_rows or columns != last_columns
        last_rows, last_columns = rows, columns
        for k in range(walk[OPERANDS]):
            facts, cursor = table + k * width, cursors + k * CURSOR_WORDS
            address = addresses[facts[NUMBER]] + slab * facts[SLAB_STRIDE]
            for axis in range(axes):
                address += place[axis] * facts[OPERAND_WORDS + axis]
            cursor[0], cursor[1], cursor[2] = address, facts[ROW_STRIDE], facts[STRIDE]
            if facts[ADAPTER] and body:
                cursor[0], cursor[1] = address_of(buffers) + facts[BUFFER], facts[PITCH]
                # The buffer of a broadcast operand often holds this tile already.
                if k < inputs and (resized or held[k] != address):
                    adapt(facts, cursor, address, rows, columns)
            held[k] = address
        if not body:
            k = 0 if table[ADAPTER] else 1
            adapt(table + k * width, cursors + (1 - k) * CURSOR_WORDS, held[k], rows, columns)
        else:
            height = 1 if walk[FLAT] else rows
            call(body, cursors, height, rows * columns if walk[FLAT] else columns, fault)
            for k in range(inputs, walk[OPERANDS]):
                if table[k * width + ADAPTER]:
                    adapt(table + k * width, cursors + k * CURSOR_WORDS, held[k], rows, columns)
        for axis in range(axes):
            place[axis] += 1
            if place[axis] < walk[GRID + axis]:
                break
            place[axis] = 0


@kernel
def walk_tiles(begin: int, end: int, addresses: In, walks: In, count: int, fault: In) -> None:
    """An item is a tile if there is one walk. Otherwise it is a slab of all of them, in turn."""
    alone = count == 1
    for slab in range(0 if alone else begin, 1 if alone else end):
        walk = walks
        for _ in range(count):
            first, last = (begin, end) if alone else (0, walk[TILES])
            walk_range(first, last, slab, addresses, walk, fault)
            walk = walk + walk[WORDS]


@dataclass(frozen=True)
class Tiling:
    views: list[View]  # with the columns first, and at least two axes
    row_axis: int
    tile_rows: int
    tile_columns: int
    flat: bool = False  # no operand has gaps between its rows, so the body sees one long row
    uniform: Sequence[bool] = ()  # the operand is the same along a row
    buffered: Sequence[bool] = ()

    @property
    def steps(self) -> list[int]:
        """A tile's length on each axis."""
        steps = [1] * self.views[0].ndim
        steps[0], steps[self.row_axis] = self.tile_columns, self.tile_rows
        return steps

    @property
    def grid(self) -> list[int]:
        return [ceil_div(n, step) for n, step in zip(self.views[0].shape, self.steps, strict=True)]

    @property
    def pitch(self) -> int:
        """The elements from one row of a buffer to the next."""
        return self.tile_columns if self.flat else round_up(self.tile_columns, 16)


class Walk(NamedTuple):
    """A tiling and what to do with each tile.

    Without a body it is a copy with one side buffered, and the other stands in as the buffer.
    """

    tiling: Tiling
    inputs: int
    body: Routine | None
    cost: float  # nanoseconds for an element
    slab_strides: Sequence[int] = ()  # in bytes, for each operand

    @property
    def nanoseconds(self) -> float:
        return _TILE_COST * math.prod(self.tiling.grid) + self.cost * self.tiling.views[0].size


def _adapter(walk: Walk, k: int) -> Routine:
    tiling = walk.tiling
    view, rows, columns = tiling.views[k], tiling.tile_rows, tiling.tile_columns
    if k >= walk.inputs:
        return adapters.scatterer(view.dtype, view.strides[0], columns)
    strides = view.strides[tiling.row_axis], view.strides[0]
    return adapters.gatherer(view.dtype, *strides, rows, columns, flat=tiling.flat)


def _words(walk: Walk, numbers: Sequence[int]) -> list[int]:
    """`numbers` are the places of the operands among the step's addresses."""
    tiling, views, grid, steps = walk.tiling, walk.tiling.views, walk.tiling.grid, walk.tiling.steps
    shape, used = views[0].shape, 0
    words = [math.prod(grid), walk.inputs, len(views), len(grid), tiling.row_axis, tiling.flat]
    words += [walk.body.address if walk.body else 0]
    words += [shape[tiling.row_axis], tiling.tile_rows, shape[0], tiling.tile_columns, *grid]
    for k, view in enumerate(views):
        size = view.dtype.size
        words += [numbers[k], walk.slab_strides[k] if walk.slab_strides else 0]
        if tiling.buffered and tiling.buffered[k]:
            words += [_adapter(walk, k).address, used, tiling.pitch * size]
            used += round_up(tiling.pitch * size * tiling.tile_rows, 64)
        else:
            words += [0, 0, 0]
        words += [view.strides[tiling.row_axis] * size, view.strides[0] * size]
        words += [stride * step * size for stride, step in zip(view.strides, steps, strict=True)]
    assert used <= BUFFER_BYTES and len(views) <= MAX_OPERANDS and len(grid) <= MAX_AXES
    return [len(words) + 1, *words]


def add_walks(
    plan: Plan,
    walks: Sequence[Walk],
    slabs: int = 1,
    *,
    fault: str = "",
    name: str = "",
    reached: Sequence[View] = (),
) -> None:
    """Adds one step. Several walks each describe the first of `slabs` parts of their problem."""
    assert slabs == 1 or len(walks) > 1
    reads = [view for walk in walks for view in walk.tiling.views[: walk.inputs]]
    writes = [view for walk in walks for view in walk.tiling.views[walk.inputs :]]
    places = iter(range(len(reads))), iter(range(len(reads), len(reads) + len(writes)))
    words: list[int] = []
    for walk in walks:
        words += _words(
            walk, [next(places[k >= walk.inputs]) for k in range(len(walk.tiling.views))]
        )
    if len(walks) == 1:
        items = math.prod(walks[0].tiling.grid)
        cost = walks[0].nanoseconds / max(items, 1)
    else:
        items, cost = slabs, sum(_WALK_COST + walk.nanoseconds for walk in walks)
    addresses = Addresses(reads, writes, reached)
    arguments = addresses, words, len(walks), plan.fault(fault)
    plan.step(walk_tiles, items, cost, *arguments, name=name, slabs=slabs)


def walk(
    plan: Plan,
    tiling: Tiling,
    inputs: int,
    body: Routine,
    cost: float,
    *,
    fault: str = "",
    name: str = "",
    reached: Sequence[View] = (),
) -> None:
    """Adds a step that calls `body(cursors, rows, columns, fault)` for each tile.

    An element takes about `cost` nanoseconds. `reached` is as in `Addresses`.
    """
    add_walks(plan, [Walk(tiling, inputs, body, cost)], fault=fault, name=name, reached=reached)
