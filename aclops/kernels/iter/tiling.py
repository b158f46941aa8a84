"""The tile walker, under the element-wise map, row-wise operators, gather and scatter.

A tile has columns along the axis that the output stores fastest, and rows along one more axis.
An operand whose columns have gaps goes through a buffer that stays in the cache.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    INT64, THREAD_BYTES, Address, Fault, Fn, Plan, Routine, Struct, Table, ThreadBuffer, View,
    Written, address_of, assign, ceil_div, count_of, kernel, new_table, round_up, stack, subroutine,
)  # fmt: skip
from aclops.kernels.iter import adapters
from aclops.kernels.iter.adapters import Adapter
from aclops.kernels.iter.ndindex import MAX_AXES, IterSpace, advance, iter_space, offset_of, seek

MAX_OPERANDS = 64
# An output this large would only push the inputs out of the cache, so it goes around it.
STREAM_BYTES = 16 << 20
_UNCACHED_BYTES = 6 << 20
# Rough nanoseconds to start a walk, and to start a tile.
_WALK_COST, _TILE_COST = 30, 15


class Cursor(Struct):
    """A tile of one operand. The strides count bytes."""

    address: int
    row_stride: int
    column_stride: int


class TileBody(Fn):
    def __call__(self, cursors: Table[Cursor], rows: int, columns: int, fault: Fault) -> Any: ...


class Buffered(Struct):
    """An operand's strides in a tile, and if it has an adapter, the buffer that it goes through."""

    row_stride: int
    column_stride: int
    adapter: Adapter = None  # type: ignore[assignment]
    buffer: int = 0  # its offset
    pitch: int = 0


class _Operand(Buffered):
    number: int  # among the step's addresses
    slab_stride: int


class _Walk(Struct):
    space: IterSpace  # of tiles. Its first axis is that of the columns.
    operands: Table[_Operand]
    tiles: int
    inputs: int
    body: TileBody
    is_flat: bool
    row_axis: int
    rows: int
    tile_rows: int
    columns: int
    tile_columns: int


@subroutine
def adapt(operand: Buffered, tile: Cursor, address: int, rows: int, columns: int) -> None:
    """Fills or empties the buffer at `tile`."""
    down, across = operand.row_stride, operand.column_stride
    operand.adapter(tile.address, tile.row_stride, address, down, across, rows, columns)


@subroutine
def _walk_range(
    begin: int, end: int, slab: int, addresses: Table[int], walk: _Walk, buffers: int, fault: Fault
) -> None:
    cursors = new_table(Cursor, MAX_OPERANDS)
    place, held = stack(MAX_AXES, INT64), stack(MAX_OPERANDS, INT64)
    operands, inputs, body = walk.operands, walk.inputs, walk.body
    seek(walk.space, place, begin)
    last_rows = last_columns = 0
    for _ in range(begin, end):
        rows = min(walk.tile_rows, walk.rows - place[walk.row_axis] * walk.tile_rows)
        columns = min(walk.tile_columns, walk.columns - place[0] * walk.tile_columns)
        resized = rows != last_rows or columns != last_columns
        last_rows, last_columns = rows, columns
        for k in range(count_of(operands)):
            operand, cursor = operands[k], cursors[k]
            address = addresses[operand.number] + slab * operand.slab_stride
            address += offset_of(walk.space, place, k)
            assign(cursor, address, operand.row_stride, operand.column_stride)
            if operand.adapter and body:
                cursor.address, cursor.row_stride = buffers + operand.buffer, operand.pitch
                # The buffer of a broadcast operand often holds this tile already.
                if k < inputs and (resized or held[k] != address):
                    adapt(operand, cursor, address, rows, columns)
            held[k] = address
        if not body:
            k = 0 if operands[0].adapter else 1
            adapt(operands[k], cursors[1 - k], held[k], rows, columns)
        else:
            body(
                cursors,
                1 if walk.is_flat else rows,
                rows * columns if walk.is_flat else columns,
                fault,
            )
            for k in range(inputs, count_of(operands)):
                if operands[k].adapter:
                    adapt(operands[k], cursors[k], held[k], rows, columns)
        advance(walk.space, place)


@kernel
def walk_tiles(
    begin: int, end: int, addresses: Table[Address], walks: Table[_Walk], buffers: ThreadBuffer,
    fault: Fault,
) -> None:  # fmt: skip
    """An item is a tile if there is one walk. Otherwise it is a slab of all of them, in turn."""
    alone = count_of(walks) == 1
    for slab in range(0 if alone else begin, 1 if alone else end):
        for k in range(count_of(walks)):
            first, last = (begin, end) if alone else (0, walks[k].tiles)
            _walk_range(first, last, slab, addresses, walks[k], address_of(buffers), fault)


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


def is_uncached(view: View) -> bool:
    """Whether it is so large that prefetching its tiles is worth the instructions."""
    lengths = (n for n, stride in zip(view.shape, view.strides, strict=True) if stride)
    return math.prod(lengths) * view.dtype.size >= _UNCACHED_BYTES


def _adapter(walk: Walk, k: int) -> Routine:
    tiling = walk.tiling
    view, rows, columns = tiling.views[k], tiling.tile_rows, tiling.tile_columns
    if k >= walk.inputs:
        return adapters.scatterer(view.dtype, view.strides[0], columns)
    strides = view.strides[tiling.row_axis], view.strides[0]
    fetch = bool(walk.body and is_uncached(view))
    return adapters.gatherer(view.dtype, *strides, rows, columns, flat=tiling.flat, fetch=fetch)


def _described(walk: Walk, numbers: Sequence[int]) -> _Walk:
    """`numbers` are the places of the operands among the step's addresses."""
    tiling, views, grid, steps = walk.tiling, walk.tiling.views, walk.tiling.grid, walk.tiling.steps
    operands, strides, used = [], [], 0
    for k, view in enumerate(views):
        size = view.dtype.size
        operand = _Operand(
            number=numbers[k], slab_stride=walk.slab_strides[k] if walk.slab_strides else 0,
            row_stride=view.strides[tiling.row_axis] * size, column_stride=view.strides[0] * size,
        )  # fmt: skip
        if tiling.buffered and tiling.buffered[k]:
            vars(operand).update(adapter=_adapter(walk, k), buffer=used, pitch=tiling.pitch * size)
            used += round_up(operand.pitch * tiling.tile_rows, 64)
        operands.append(operand)
        strides.append([s * step * size for s, step in zip(view.strides, steps, strict=True)])
    assert used <= THREAD_BYTES and len(views) <= MAX_OPERANDS
    return _Walk(
        space=iter_space(grid, strides), operands=operands, tiles=math.prod(grid),
        inputs=walk.inputs, body=walk.body, is_flat=tiling.flat, row_axis=tiling.row_axis,
        rows=views[0].shape[tiling.row_axis], tile_rows=tiling.tile_rows,
        columns=views[0].shape[0], tile_columns=tiling.tile_columns,
    )  # fmt: skip


def add_walks(
    plan: Plan, walks: Sequence[Walk], slabs: int = 1, *,
    fault: str = "", name: str = "", reached: Sequence[View] = (),
) -> None:  # fmt: skip
    """Adds one step. Several walks each describe the first of `slabs` parts of their problem."""
    assert slabs == 1 or len(walks) > 1
    addresses: list[View | Written] = []
    described = []
    for walk in walks:
        views, inputs = walk.tiling.views, walk.inputs
        described.append(_described(walk, range(len(addresses), len(addresses) + len(views))))
        addresses += *views[:inputs], *map(Written, views[inputs:])
    if len(walks) == 1:
        items = described[0].tiles
        cost = walks[0].nanoseconds / max(items, 1)
    else:
        items, cost = slabs, sum(_WALK_COST + walk.nanoseconds for walk in walks)
    plan.launch(
        walk_tiles, items, cost, addresses=addresses, walks=described, fault=fault,
        name=name, slabs=slabs, reached=reached,
    )  # fmt: skip


def walk(
    plan: Plan, tiling: Tiling, inputs: int, body: Routine, cost: float, **options: Any
) -> None:
    """Adds a step that calls a `TileBody` for each tile, at about `cost` nanoseconds an element."""
    add_walks(plan, [Walk(tiling, inputs, body, cost)], **options)
