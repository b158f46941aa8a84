"""Cuts an element-wise problem into tiles, and walks over them.

A tile has columns along the axis that the output stores fastest, and rows along one more axis.
An operand whose columns have gaps goes through a buffer that stays in the L1 cache.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from aclops.codegen.kernel import Addresses, In, kernel
from aclops.codegen.system import address_of, stack
from aclops.codegen.traced import Routine, call
from aclops.core.dtypes import INT64, UINT8
from aclops.core.plan import Plan, ceil_div, round_up
from aclops.core.view import View, merge_axes
from aclops.kernels import adapters

MAX_OPERANDS = 64
MAX_AXES = 16
BUFFER_BYTES = 40 << 10
# Elements in a tile: enough to hide the cost of the calls, few enough to share out.
_TILE = 8192
# The length of a transposed tile along the source's fast axis.
_TRANSPOSED_BYTES = 512

# What the walker knows of an operand. Its stride on each axis of the grid of tiles follows.
ADAPTER, BUFFER, PITCH, ROW_STRIDE, STRIDE, OPERAND_WORDS = range(6)
# What the body gets for an operand: the tile's address, and its strides in bytes.
CURSOR_WORDS = 3
ALL_CURSORS = CURSOR_WORDS * MAX_OPERANDS


@kernel
def walk_tiles(
    begin: int, end: int, addresses: In, inputs: int, operands: int, table: In,
    grid: In, axes: int, row_axis: int, rows: int, tile_rows: int, columns: int, tile_columns: int,
    flat: int, body: int, fault: In,
) -> None:  # fmt: skip
    """Calls `body(cursors, rows, columns, fault)` for tiles. The grid's axis 0 is the columns."""
    buffers = stack(BUFFER_BYTES, UINT8)
    cursors = stack(ALL_CURSORS, INT64)
    place = stack(MAX_AXES, INT64)
    width = OPERAND_WORDS + axes
    rest = begin
    for axis in range(axes):
        place[axis] = rest % grid[axis]
        rest //= grid[axis]
    for _ in range(begin, end):
        height = min(tile_rows, rows - place[row_axis] * tile_rows)
        length = min(tile_columns, columns - place[0] * tile_columns)
        for after in range(2):
            for k in range(inputs * after, operands):
                facts, cursor, address = table + k * width, cursors + k * CURSOR_WORDS, addresses[k]
                for axis in range(axes):
                    address += place[axis] * facts[OPERAND_WORDS + axis]
                cursor[0], cursor[1], cursor[2] = address, facts[ROW_STRIDE], facts[STRIDE]
                if facts[ADAPTER]:
                    cursor[0], cursor[1] = address_of(buffers) + facts[BUFFER], facts[PITCH]
                    if after or k < inputs:
                        call(
                            facts[ADAPTER], cursor[0], cursor[1], address,
                            facts[ROW_STRIDE], facts[STRIDE], height, length,
                        )  # fmt: skip
            if not after:
                call(
                    body, cursors, 1 if flat else height, length * height if flat else length, fault
                )
        for axis in range(axes):
            place[axis] += 1
            if place[axis] < grid[axis]:
                break
            place[axis] = 0


@dataclass(frozen=True)
class Tiling:
    views: list[View]  # with the columns first, and at least two axes
    row_axis: int
    tile_rows: int
    tile_columns: int
    flat: bool = False  # rows are shorter than a vector, so the body sees a tile as one row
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


def _arranged(views: Sequence[View], output: int) -> list[View]:
    """The views with merged axes, from the output's fastest to its slowest, all forwards."""
    for axis, stride in enumerate(views[output].strides):
        if stride < 0:
            views = [view.flip(axis) for view in views]
    order = views[output].order
    views = merge_axes(*(view.permute(order) for view in views))
    if not views[0].shape:
        views = [view.strided((1,), (0 if view.is_scalar else 1,)) for view in views]
    views = [view.permute(range(view.ndim - 1, -1, -1)) for view in views]
    return [view.unsqueeze(1) for view in views] if views[0].ndim == 1 else views


def _row_axis(data: Sequence[View]) -> tuple[int, int]:
    """The axis of the rows, and the item size of a transposed operand if there is one."""
    shape = data[0].shape
    for view in data:
        if abs(view.strides[0]) > 2:
            fastest = min(range(view.ndim), key=lambda a: abs(view.strides[a]) or math.inf)
            if fastest:
                return fastest, view.dtype.size
    # A tile of two short axes would be all overhead.
    long_enough = (a for a in range(1, len(shape)) if shape[0] * shape[a] >= 256)
    return next(long_enough, max(range(1, len(shape)), key=lambda a: shape[a])), 0


def tile(views: Sequence[View], inputs: int, is_data: Sequence[bool], lanes: int) -> Tiling:
    """Tiles views of one shape, inputs first. Those that are not data are never buffered."""
    views = _arranged(views, inputs)
    row_axis, transposed = _row_axis([v for v, data in zip(views, is_data, strict=True) if data])
    columns, rows = views[0].shape[0], views[0].shape[row_axis]
    flat = rows > 1 and columns < lanes and all(is_data)
    uniform = [not v.strides[0] and not (flat and v.strides[row_axis]) for v in views]
    direct = [v.strides[0] == 1 and not (flat and v.strides[row_axis] != columns) for v in views]
    buffered = [data and not (u or d) for data, u, d in zip(is_data, uniform, direct, strict=True)]

    sizes = [view.dtype.size for view, needed in zip(views, buffered, strict=True) if needed]
    room = min(_TILE, (BUFFER_BYTES * 4 // 5 - 64 * len(sizes)) // sum(sizes)) if sizes else _TILE
    most = max(room // min(rows, _TRANSPOSED_BYTES // transposed), 16) if transposed else room
    most = 1 << most.bit_length() - 1
    tile_columns = columns if flat or columns <= most else most
    tile_rows = min(rows, max(1, room // (columns if flat else round_up(tile_columns, 16))))
    if tile_rows < rows:
        tile_rows = tile_rows // 16 * 16 or tile_rows
    assert len(views) <= MAX_OPERANDS and views[0].ndim <= MAX_AXES
    return Tiling(views, row_axis, tile_rows, tile_columns, flat, uniform, buffered)


def _table(tiling: Tiling, inputs: int) -> list[int]:
    """The walker's words for each operand."""
    words: list[int] = []
    used, columns = 0, tiling.tile_columns
    for k, view in enumerate(tiling.views):
        size, strides = view.dtype.size, (view.strides[tiling.row_axis], view.strides[0])
        if tiling.buffered and tiling.buffered[k]:
            pitch = (columns if tiling.flat else round_up(columns, 16)) * size
            if k < inputs:
                adapter = adapters.gatherer(view.dtype, *strides, tiling.tile_rows, columns)
            else:
                adapter = adapters.scatterer(view.dtype)
            words += [adapter.address, used, pitch]
            used += round_up(pitch * tiling.tile_rows, 64)
        else:
            words += [0, 0, 0]
        steps = (stride * step for stride, step in zip(view.strides, tiling.steps, strict=True))
        words += [stride * size for stride in (*strides, *steps)]
    assert used <= BUFFER_BYTES
    return words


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
    tiles, views = math.prod(tiling.grid), tiling.views
    plan.step(
        walk_tiles, tiles, 20 + cost * views[0].size / max(tiles, 1),
        Addresses(views[:inputs], views[inputs:], reached), inputs, len(views),
        _table(tiling, inputs), tiling.grid, views[0].ndim,
        tiling.row_axis, views[0].shape[tiling.row_axis], tiling.tile_rows,
        views[0].shape[0], tiling.tile_columns, tiling.flat, body, plan.fault(fault), name=name,
    )  # fmt: skip
