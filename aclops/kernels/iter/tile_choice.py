"""Chooses the axes and the size of the tiles of an element-wise map."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.dsl import THREAD_BYTES, View, merge_axes, round_up
from aclops.kernels.iter.adapters import is_period
from aclops.kernels.iter.tiling import Tiling

# Elements in a tile: enough to hide the cost of the calls, few enough to share out.
_TILE = 8192
# What the buffers of a tile may take of the L1 cache.
_ROOM = 16 << 10
# The bytes that a transposed tile has along the source's fast axis, and along the output's.
_TRANSPOSED = 1024, 256
# A tile with fewer elements would be all overhead.
_SMALL_TILE = 256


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


def _row_axis(data: Sequence[View]) -> tuple[int, View | None]:
    """The axis of the rows, and an operand that is transposed if there is one."""
    shape = data[0].shape
    longest = max(range(1, len(shape)), key=lambda a: shape[a])
    for view in data:
        fastest = min(range(view.ndim), key=lambda a: abs(view.strides[a]) or math.inf)
        if view.strides[0] and fastest and (shape[0] * shape[fastest] >= 48 or fastest == longest):
            return fastest, view
    long_enough = (a for a in range(1, len(shape)) if shape[0] * shape[a] >= _SMALL_TILE)
    return next(long_enough, longest), None


def _access(views: Sequence[View], is_data: Sequence[bool], axis: int, flat: bool) -> Tiling:
    """How each operand is reached. The tile has no size yet."""
    columns = views[0].shape[0]
    uniform = [not v.strides[0] and not (flat and v.strides[axis]) for v in views]
    direct = [v.strides[0] == 1 and not (flat and v.strides[axis] != columns) for v in views]
    buffered = [data and not (u or d) for data, u, d in zip(is_data, uniform, direct, strict=True)]
    return Tiling(list(views), axis, 0, 0, flat, uniform, buffered)


def _pays(flat: Tiling, plain: Tiling, inputs: int, lanes: int, work: float) -> bool:
    """Whether joining the rows saves more than the further buffers cost."""
    columns, axis = flat.views[0].shape[0], flat.row_axis
    added = [k for k, buffered in enumerate(flat.buffered) if buffered and not plain.buffered[k]]

    def is_cheap(k: int) -> bool:
        view = flat.views[k]
        repeats = view.strides[axis] == 1 and is_period(columns, view.dtype)
        return k < inputs and (repeats or not view.strides[axis])

    if not added:
        return columns <= 16 * lanes
    if all(map(is_cheap, added)):
        return columns < 4 * lanes
    return 2 * columns <= lanes and work >= 6 * len(added)


def tile(
    views: Sequence[View], inputs: int, is_data: Sequence[bool], lanes: int, work: float = 1
) -> Tiling:
    """Tiles views of one shape, inputs first. Those that are not data are never buffered."""
    views = _arranged(views, inputs)
    axis, transposed = _row_axis([v for v, data in zip(views, is_data, strict=True) if data])
    columns, rows = views[0].shape[0], views[0].shape[axis]
    if transposed and transposed.strides[axis] < 0:
        views = [view.flip(axis) for view in views]
    plain, flat = (_access(views, is_data, axis, joined) for joined in (False, True))
    may_join = rows > 1 and all(data or u for data, u in zip(is_data, flat.uniform, strict=True))
    chosen = flat if may_join and _pays(flat, plain, inputs, lanes, work) else plain

    sizes = [v.dtype.size for v, needed in zip(views, chosen.buffered, strict=True) if needed]
    room = min(_TILE, _ROOM // sum(sizes)) if sizes else _TILE
    most = room
    if transposed:
        down = min(rows, _TRANSPOSED[0] // transposed.dtype.size)
        across = round_up(min(columns, _TRANSPOSED[1] // views[inputs].dtype.size), 16)
        room = min(max(room, down * across), (THREAD_BYTES - 64 * len(sizes)) // max(sum(sizes), 1))
        most = max(room // down, 16)
    most = 1 << most.bit_length() - 1
    if chosen.flat and columns > (room if columns < lanes else most):
        return tile(views, inputs, is_data, 0, work)
    tile_columns = columns if chosen.flat or columns <= most else most
    tile_rows = min(rows, max(1, room // (columns if chosen.flat else round_up(tile_columns, 16))))
    if tile_rows < rows:
        tile_rows = tile_rows // 64 * 64 or tile_rows // 16 * 16 or tile_rows
    return Tiling(
        views, axis, tile_rows, tile_columns, chosen.flat, chosen.uniform, chosen.buffered
    )
