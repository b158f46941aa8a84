"""Tiled gather and scatter: for `gather`, `scatter`, `index_select`, `embedding` and their kin.

Two elements of a scatter can meet only if they differ on the indexed axis alone. So a tile
covers that axis in order, and threads share out the other axes or, failing that, the targets.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.dsl import Plan, View, ceil_div, lanes_of, round_up
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.lookup import FAR_BYTES, Lookup, axis_first
from aclops.kernels.indexing.ukernels import Combine, Move, move_elements, move_rows
from aclops.kernels.indexing.unrolling import unroll
from aclops.kernels.iter.expression import integer, positions
from aclops.kernels.iter.tiling import STREAM_BYTES, Tiling, walk

_TILE_RANGE = 2048, 65536  # elements
_SHORT = 8  # a loop over fewer elements is mostly overhead
_LONG_ROW_BYTES = 2048
_UNROLL = 2
_STRIDED_COLUMNS = 256  # each is in a cache line of its own, which the next rows will want again
_PREFETCH_BYTES, _MAX_AHEAD = 4096, 32
# The narrowest strip of columns that is worth a thread, for whole rows and for elements.
_ROW_STRIP_BYTES, _ELEMENT_STRIP_BYTES = 2048, 64
# Threads that share out the targets all read every index, which shorter rows do not repay.
_SHARED_ROW_BYTES = 128
# The longest row of 16-bit floats that is widened, in all and for each of its indices.
_MAX_WIDENED, _WIDENED_PER_INDEX = 16384, 64


def gather(plan: Plan, out: View, lookup: Lookup) -> None:
    """Copies the elements that `lookup` names into `out`, which has its shape."""
    _transfer(plan, lookup, out, scatters=False)


def scatter(
    plan: Plan,
    lookup: Lookup,
    source: View,
    combine: Combine | None = None,
    factor: View | None = None,
) -> None:
    """Stores `source` in the elements named, or `combine(old, factor * source)`, in order."""
    _transfer(plan, lookup, source.expand(lookup.shape), True, combine, factor)


def scatter_widened(
    plan: Plan, lookup: Lookup, source: View, combine: Combine, factor: View | None
) -> bool:
    """Scatters into 16-bit floats and rounds once, if the axis is a row that is short enough to
    widen. Says whether it was."""
    most = min(_MAX_WIDENED, _WIDENED_PER_INDEX * lookup.shape[lookup.axis])
    suits = lookup.table.strides[lookup.axis] == 1 and lookup.bound <= most and not lookup.has_holes
    if suits:
        _transfer(plan, lookup, source.expand(lookup.shape), True, combine, factor, widens=True)
    return suits


def _has_rows(index: View, source: View, target: View, constant: bool) -> bool:
    """Whether the last axis is a run of elements that move together."""
    packed = target.strides[-1] == 1 and (constant or source.strides[-1] == 1)
    return packed and not index.strides[-1] and index.shape[-1] > 1


def _tile_axes(index: View, plain: View, by_rows: bool, ordered: bool) -> tuple[int, int, bool]:
    """The axes of a tile's rows and columns, and whether it moves whole rows."""
    shape, last = index.shape, index.ndim - 1

    def longest(axes: Sequence[int]) -> int:
        return max(axes, key=lambda axis: shape[axis])

    if by_rows:
        rows = 0 if ordered or shape[0] >= _SHORT else longest(range(last))
        if shape[rows] * shape[last] >= _SHORT**2 or longest(range(last)) == rows:
            return rows, last, True

    def distance(axis: int) -> float:
        return abs(plain.strides[axis]) + abs(index.strides[axis]) or math.inf

    long_enough = [axis for axis in range(last + 1) if shape[axis] >= _SHORT]
    columns = min(long_enough, key=distance) if long_enough else longest(range(last + 1))
    return (0 if columns else longest(range(1, last + 1))), columns, False


def _tile_shape(
    shape: Sequence[int], whole_axis: int | None, strip: int, workers: int
) -> tuple[int, int]:
    """A tile's rows and columns. `shape` starts with the columns and then the rows."""
    columns, rows, *others = shape
    room = min(round_up(ceil_div(math.prod(shape), 8 * workers), _TILE_RANGE[0]), _TILE_RANGE[1])
    if whole_axis == 1:
        # Whole vectors, so that only the last strip can end in a partial one.
        unit = min(strip, 64)
        strips = min(ceil_div(workers, math.prod(others)), max(columns // strip, 1))
        width = min(round_up(ceil_div(columns, strips), unit), round_up(ceil_div(room, rows), 1024))
        return rows, min(columns, width)
    width = columns if whole_axis == 0 else min(columns, room)
    return min(rows, max(room // width, 1)), width


def _transfer(
    plan: Plan,
    lookup: Lookup,
    plain: View,
    scatters: bool,
    combine: Combine | None = None,
    factor: View | None = None,
    widens: bool = False,
) -> None:
    if not plain.size:
        return
    table, size, bound = lookup.table, lookup.table.dtype.size, lookup.bound
    strides = list(table.strides)
    step, strides[lookup.axis] = strides[lookup.axis] * size, 0
    origin = table.strided(lookup.shape, strides)
    target, source = (origin, plain) if scatters else (plain, origin)
    target, source, index = axis_first(lookup.axis, [target, source, lookup.index])

    constant = scatters and not any(source.strides)
    ordered = widens or (scatters and index.shape[0] > 1)
    by_rows = _has_rows(index, source, target, constant)
    *axes, by_rows = _tile_axes(index, source if scatters else target, by_rows, ordered)
    if widens:
        axes, by_rows = [index.ndim - 1, 0], False
    order = [*reversed(axes), *(a for a in reversed(range(index.ndim)) if a not in axes)]
    index, source, target = (view.permute(order) for view in (index, source, target))
    plain_stride = abs((source if scatters else target).strides[0])
    strip = (_ROW_STRIP_BYTES if by_rows else _ELEMENT_STRIP_BYTES) // size
    tile = _tile_shape(index.shape, order.index(0) if ordered else None, strip, plan.workers)

    if order[0] and plain_stride > 1 and tile[1] > _STRIDED_COLUMNS:
        rows = max(tile[0], min(index.shape[1], math.prod(tile) // _STRIDED_COLUMNS))
        tile = rows, _STRIDED_COLUMNS

    row_bytes, is_far = tile[1] * size, bound * (tile[1] if order[0] else 1) * size > FAR_BYTES
    owners = 1  # the threads that share out the targets
    if ordered and (is_far or (by_rows and row_bytes >= _SHARED_ROW_BYTES)):
        tiles = math.prod(Tiling([index], 1, *tile).grid)
        owners = max(min(plan.workers // tiles, bound), 1)

    dtypes = source.dtype, target.dtype
    if source.dtype is target.dtype and not combine:
        dtypes = source.dtype.raw, source.dtype.raw
    scale = factor.dtype if factor else None
    move = Move(
        lookup.reader, *dtypes, scatters, combine, scale, constant, owners > 1, is_far, widens
    )
    if by_rows:
        lanes, is_long = lanes_of(move.target), row_bytes >= _LONG_ROW_BYTES
        stream = not scatters and plain.size * size >= STREAM_BYTES
        if stream and not is_long:
            # Short rows seldom start on a cache line, but narrow streaming stores join up again.
            stream = row_bytes % 16 == 0
            lanes = 16 // move.target.real.size if stream else lanes
        may_repeat = not combine and tile[1] == index.shape[0]
        short = None if is_long else unroll(index.shape[0], lanes, _UNROLL, may_repeat=may_repeat)
        body = move_rows(move=move, short=short, stream=stream)
        cost = (6 if is_far else 2) / tile[1] + 3 * size * BYTE_COST
    else:
        steps = index.strides[0], 1 if constant else plain.strides[lookup.axis], step // size
        body = move_elements(move=move, packed=order[0] == 0 and steps == (1, 1, 1))
        cost = 1.5 if is_far else 0.5

    # Numbers go in as operands' offsets, so that a plan for another length needs no new table.
    shape, owned = (*index.shape, owners), ceil_div(bound, owners)
    ahead = min(ceil_div(_PREFETCH_BYTES, row_bytes if by_rows else 1), _MAX_AHEAD)
    numbers = {"step": step, "bound": bound, "ahead": ahead, "owned": owned}
    operands = {name: integer(number).view for name, number in numbers.items()}
    for name, view in {"index": index, "source": source, "target": target}.items():
        operands[name] = view.unsqueeze(view.ndim)
    operands["first_owned"] = positions([owners], [owned]).view
    if factor:
        operands["factor"] = factor
    with plan.scope():
        if widens:
            wide = plan.scratch([bound], move.target.compute, per_worker=True)
            operands["wide"] = wide.strided((), ())
        tiling = Tiling([operands[name].expand(shape) for name in move.operands], 1, *tile)
        walk(
            plan, tiling, move.operands.index("target"), body, cost / owners, fault=lookup.fault,
            name="scatter" if scatters else "gather", reached=[table],
        )  # fmt: skip
