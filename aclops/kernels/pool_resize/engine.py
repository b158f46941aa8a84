"""Plans separable window passes: for max and average pooling, upsampling and their gradients."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext

from aclops.codegen.dsl import (
    UINT8, UINT32, Plan, Routine, View, ceil_div, dense_strides, lanes_of, round_up, target,
)  # fmt: skip
from aclops.core.dtypes import sized
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.iter.ndindex import iter_space
from aclops.kernels.pool_resize.axes import MAX_LENGTH, Fold, WindowAxis, sliding
from aclops.kernels.pool_resize.global_pool import reduce_planes
from aclops.kernels.pool_resize.horizontal import Variant, horizontal
from aclops.kernels.pool_resize.layout import channels_last, prefers_channels_last
from aclops.kernels.pool_resize.rows import by_rows, pattern_of
from aclops.kernels.pool_resize.tables import WindowTable, make_table
from aclops.kernels.pool_resize.taps import Types
from aclops.kernels.pool_resize.tiling import HEIGHT, WIDTH, choose_tiling
from aclops.kernels.pool_resize.vertical import FEW_TAPS, UNROLL, vertical_few, vertical_many
from aclops.kernels.pool_resize.walker import TiledAxis, WindowPass, window_tiles

_MAX_GROUP = 8
_COPY_TAPS = 0.6  # vector taps that take as long as transposing one element
_SLACK = 256  # bytes after a buffer, so that its last rows are read without masks


def apply_windows(
    plan: Plan, out: View, x: View, axes: Sequence[WindowAxis], indices: View | None = None
) -> None:
    """Folds windows over the last one to three axes of (N, C, ...), in any layout.

    `indices` is for `Fold.ARGMAX`, and gets row-major positions within the input's plane.
    """
    if indices is None and all(axis.is_identity for axis in axes):
        copy(plan, out, x)
        return
    if all(axis.is_whole for axis in axes):
        reduce_planes(plan, out, x, axes[0].fold, indices)
        return
    planes, channels = x.shape[0] * x.shape[1], 1
    tensors = (x, out, indices) if indices else (x, out)
    if prefers_channels_last(*tensors) or _wastes_lanes(x, out, axes):
        planes, channels = x.shape[:2]
        x, out, indices = channels_last(x), channels_last(out), indices and channels_last(indices)
    leading = [planes, *[1] * (WIDTH - len(axes))]
    padded = [*(sliding(Fold.PICK, n, n, 1, 1, (0, 0)) for n in leading), *axes]
    x = dense(plan, x)
    staged = dense_output(plan, indices) if indices else nullcontext()
    with dense_output(plan, out, x.dtype) as values, staged as places:
        _add_steps(plan, values, x, padded, channels, places)


def _wastes_lanes(x: View, out: View, axes: Sequence[WindowAxis]) -> bool:
    """Whether so few outputs share a vector that copies to channels-last and back cost less."""
    width, lanes = axes[-1], lanes_of(x.dtype)
    shared = min(width.outputs, lanes, 1 + lanes // max(width.scale, 1))
    rows = x.size // width.inputs
    if width.fold is not Fold.ARGMAX:
        rows = min(rows, out.size // width.outputs)
    taps = rows * width.outputs * width.taps * (2 if width.fold is Fold.ARGMAX else 1)
    return x.shape[1] >= lanes and taps / shared - taps / lanes > _COPY_TAPS * (x.size + out.size)


def _fuses(axes: Sequence[WindowAxis], tables: Mapping[int, WindowTable], lanes: int) -> bool:
    """Folding the height in registers pays for even windows that shrink it, and for short rows."""
    if HEIGHT not in tables or WIDTH not in tables or tables[HEIGHT].counts[-1] > FEW_TAPS:
        return False
    is_short = max(axes[WIDTH].inputs, axes[WIDTH].outputs) < lanes
    return is_short or (len(tables[HEIGHT].counts) == 1 and axes[HEIGHT].scale > 1)


def _horizontal(
    axis: WindowAxis, table: WindowTable, height: WindowTable | None, channels: int, types: Types,
    fetch: bool,
) -> Routine:  # fmt: skip
    # Without AVX-512 two registers take two permutes.
    paired, taps = target().has_masks or axis.scale > 1, table.counts[-1]
    fit = 1 + lanes_of(types.work) // (axis.dilation * channels)
    groups = max(ceil_div(taps, min(_MAX_GROUP, fit) if paired else _MAX_GROUP), 1)
    group = max(ceil_div(taps, groups), 1)
    certain = 0 if groups > 1 else group if table.counts[0] == group else min(table.counts[0], 1)
    rows, more = (height.counts[0], len(height.counts) > 1) if height else (None, False)
    how = Variant(axis.fold, types, group, groups == 1, certain, paired, rows, more, fetch)
    return horizontal(how=how)


def _vertical(axis: WindowAxis, table: WindowTable, run: int, types: Types) -> tuple[Routine, int]:
    """A routine for runs of about this length, and the shortest that it can take."""
    lanes = min(lanes_of(types.work), 1 << run.bit_length() - 1)
    settings = {"kind": axis.fold, "types": types, "lanes": lanes}
    if table.counts[-1] > FEW_TAPS:
        return vertical_many(**settings, wide=run > (UNROLL - 1) * lanes), lanes
    counts = tuple(range(min(table.counts[0], 1), max(table.counts[-1], 1) + 1))
    return vertical_few(**settings, counts=counts), lanes


def _add_steps(
    plan: Plan, out: View, x: View, axes: Sequence[WindowAxis], channels: int, indices: View | None
) -> None:
    stored, work, width = x.dtype, x.dtype.compute, axes[WIDTH]
    if width.fold is Fold.PICK:
        stored = stored.raw
        # Only AVX-512 permutes 16-bit lanes.
        widens = stored.size == 2 and channels < lanes_of(stored) and not target().has_masks
        work = UINT32 if widens else stored
    lanes, index = lanes_of(work), sized("i", work.size) if indices else None
    permutes = 2 * channels <= lanes and max(width.inputs, width.outputs) * channels <= MAX_LENGTH
    repeats = [*[1] * WIDTH, channels if permutes else 1]
    tables = {
        a: make_table(plan, axis, x.dtype.compute, repeats[a])
        for a, axis in enumerate(axes)
        if axis.fold is Fold.ARGMAX or not axis.is_identity
    }
    heights = (tables[HEIGHT].counts[0], tables[HEIGHT].counts[-1]) if HEIGHT in tables else None
    is_low = not heights or 1 <= heights[0] <= heights[1] <= FEW_TAPS
    is_planar = permutes and channels == 1 and WIDTH in tables
    pattern = pattern_of(width, tables[WIDTH], work) if is_planar and is_low else None
    fuses = bool(heights) if pattern else permutes and _fuses(axes, tables, lanes)
    groups, tile, volumes = choose_tiling(axes, channels, work.size, lanes, fuses)
    size = round_up(max(volumes[1:-1], default=0) * work.size, 64) + _SLACK
    both = size * (2 if indices else 1)
    passes, cost = [], 100 + 0.015 * (volumes[0] + volumes[-1]) * stored.size
    length, is_cut = width.reach(tile[WIDTH]), tile[WIDTH] < width.outputs
    for number, (a, *outer) in enumerate(groups):
        axis, table, is_last = axes[a], tables[a], number == len(groups) - 1
        types = Types(
            work if number else stored, work, stored if is_last else work,
            index if number else None, indices.dtype if indices and is_last else index,
        )  # fmt: skip
        length = tile[a] if a == WIDTH else length
        if a == WIDTH and pattern:
            body = narrow = by_rows(kind=axis.fold, types=types, pattern=pattern, heights=heights)
            least, vectors = 1, ceil_div(volumes[number + 1], pattern.lanes)
        elif a == WIDTH and permutes:
            skips = any(axes[b].scale > axes[b].taps for b in (a, *outer))
            fetch = number == 0 and volumes[1] <= volumes[0] and not skips
            height = tables[HEIGHT] if outer else None
            body = narrow = _horizontal(axis, table, height, channels, types, fetch)
            least, vectors = 1, ceil_div(volumes[number + 1], min(lanes, length * channels))
        else:
            body, least = _vertical(axis, table, channels * (length if a < WIDTH else 1), types)
            narrow = _vertical(axis, table, channels, types)[0] if is_cut else body
            vectors = ceil_div(volumes[number + 1], least)
        described = WindowPass(
            axis=a, folded=1 + len(outer), body=body, least_run=least, narrow_body=narrow,
            source_size=types.source.size, target_size=types.target.size,
            index_size=(types.target_index or work).size,
            values_at=number * both, indices_at=number * both + size,
        )  # fmt: skip
        passes.append(described)
        taps = sum(tables[b].counts[-1] for b in (a, *outer))
        cost += vectors * (0.4 + 0.3 * taps) * (2 if indices else 1)

    index_steps = dense_strides([axis.inputs for axis in axes])
    tiled = [
        TiledAxis(
            inputs=axis.inputs, outputs=axis.outputs, tile=tile[a], repeat=repeats[a],
            table=tables[a].memory if a in tables else None,
            pitch=tables[a].pitch if a in tables else 0,
            dilation=axis.dilation, index_step=index_steps[a],
        )
        for a, axis in enumerate(axes)
    ]  # fmt: skip
    buffers = plan.scratch((both * (len(groups) - 1),), UINT8, per_worker=True)
    grid = [ceil_div(axis.outputs, axis.tile) for axis in reversed(tiled)]
    plan.launch(
        window_tiles, math.prod(grid), cost, x=x, out=out, indices=indices, buffers=buffers,
        grid=iter_space(grid), axes=tiled, passes=passes, channels=channels,
    )  # fmt: skip
