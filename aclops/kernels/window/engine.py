"""Plans the passes and tiles of a separable window operation."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.kernel import Addresses
from aclops.codegen.target import lanes_of, target
from aclops.codegen.traced import Routine
from aclops.core.dtypes import UINT8, UINT32, DType, sized
from aclops.core.plan import Plan, ceil_div, round_up
from aclops.core.view import View, dense_strides
from aclops.kernels.copy import copy, dense, dense_output
from aclops.kernels.window.axes import MAX_LENGTH, Axis, Fold, sliding
from aclops.kernels.window.layout import channels_last, optional_output, prefers_channels_last
from aclops.kernels.window.passes import Types, across_rows, along_rows
from aclops.kernels.window.tables import make_table
from aclops.kernels.window.walker import AXES, window_tiles

_TILE_BYTES = 64 << 10
_MIN_ROWS, _MIN_RUN = 8, 1024
_MAX_GROUP = 8
_WIDTH = AXES - 1


def apply_windows(
    plan: Plan, out: View, x: View, axes: Sequence[Axis], indices: View | None = None
) -> None:
    """Folds windows over the last one to three axes of (N, C, ...), in any layout.

    `indices` is for `Fold.ARGMAX`, and gets row-major positions within the input's plane.
    """
    if indices is None and all(axis.is_identity for axis in axes):
        copy(plan, out, x)
        return
    planes, channels = x.shape[0] * x.shape[1], 1
    if prefers_channels_last(x, out, *([indices] if indices else [])):
        planes, channels = x.shape[:2]
        x, out, indices = channels_last(x), channels_last(out), indices and channels_last(indices)
    leading = [planes, *[1] * (_WIDTH - len(axes))]
    padded = [*(sliding(Fold.PICK, n, n, 1, 1, (0, 0)) for n in leading), *axes]
    x = dense(plan, x)
    with dense_output(plan, out, x.dtype) as values, optional_output(plan, indices) as places:
        _add_steps(plan, values, x, padded, channels, places)


def _order(axes: Sequence[Axis], with_indices: bool) -> list[int]:
    """The axes that have a pass. The costly innermost one runs where the tile is smallest."""
    if with_indices:  # ties go to the first in row-major order
        return [a for a in reversed(range(AXES)) if axes[a].fold is Fold.ARGMAX]
    active = [a for a, axis in enumerate(axes) if not axis.is_identity]
    grows = [a for a in active if a != _WIDTH and axes[a].outputs > axes[a].inputs]
    return [a for a in active if a not in grows] + grows[::-1]


def _volumes(axes: Sequence[Axis], order: Sequence[int], tile: Sequence[int]) -> list[int]:
    """The most pixels that a tile has before the first pass, and after each."""
    lengths = [axes[a].reach(n) if a in order else n for a, n in enumerate(tile)]
    volumes = [math.prod(lengths)]
    for a in order:
        lengths[a] = tile[a]
        volumes.append(math.prod(lengths))
    return volumes


def _tile(
    axes: Sequence[Axis], order: Sequence[int], channels: int, work: DType, needs_rows: bool
) -> list[int]:
    """Halves the axes from the outside in. The results do not depend on the tile."""
    tile, least = [axis.outputs for axis in axes], [1] * AXES
    for a in order[1:]:  # earlier passes repeat their work on the inputs that tiles share
        shared = (axes[a].taps - 1) * axes[a].dilation + 1 - axes[a].scale
        least[a] = max(1, math.ceil(4 * shared / max(axes[a].scale, 1 / 16)))
    rows = _MIN_ROWS if needs_rows else 1
    for a in reversed(range(_WIDTH)):
        least[a], rows = max(least[a], rows), ceil_div(rows, tile[a])
    least[_WIDTH] = max(least[_WIDTH], _MIN_RUN // channels)
    for a in range(AXES):
        while tile[a] > least[a]:
            if max(_volumes(axes, order, tile)) * channels * work.size <= _TILE_BYTES:
                return tile
            tile[a] = max(least[a], ceil_div(tile[a], 2))
    return tile


def _along(axis: Axis, taps: int, channels: int, types: Types) -> Routine:
    most = min(_MAX_GROUP, 1 + lanes_of(types.work) // (axis.dilation * channels))
    groups = max(ceil_div(taps, most), 1)
    group = max(ceil_div(taps, groups), 1)
    return along_rows(kind=axis.fold, types=types, group=group, one_group=groups == 1)


def _add_steps(
    plan: Plan, out: View, x: View, axes: Sequence[Axis], channels: int, indices: View | None
) -> None:
    order, stored, work = _order(axes, indices is not None), x.dtype, x.dtype.compute
    if all(axes[a].fold is Fold.PICK for a in order):
        stored = stored.raw
        work = stored if target().has_masks or stored.size > 2 else UINT32
    lanes, index = lanes_of(work), sized("i", work.size) if indices else None
    longest = max(axes[_WIDTH].inputs, axes[_WIDTH].outputs) * channels
    permutes = 2 * channels <= lanes and longest <= MAX_LENGTH
    tile = _tile(axes, order, channels, work, channels <= 2 * lanes)
    volumes = [volume * channels for volume in _volumes(axes, order, tile)]

    index_steps = dense_strides([axis.inputs for axis in axes])
    words = [[axis.inputs, axis.outputs, n, 0, 1, 1, 0] for axis, n in zip(axes, tile, strict=True)]
    tables, passes = [x] * AXES, list[int | Routine]()
    cost = 100 + 0.015 * (volumes[0] + volumes[-1]) * stored.size
    for number, a in enumerate(order):
        axis, is_last = axes[a], number == len(order) - 1
        along = a == _WIDTH and permutes
        table = make_table(plan, axis, x.dtype.compute, channels if along else 1)
        tables[a] = table.memory
        words[a][3:] = table.pitch, channels if along else 1, axis.dilation, index_steps[a]
        types = Types(
            work if number else stored, work, stored if is_last else work,
            index if number else None, indices.dtype if indices and is_last else index,
        )  # fmt: skip
        run = channels * math.prod(tile[a + 1 :])
        if along:
            body = _along(axis, table.taps, channels, types)
        else:
            body = across_rows(kind=axis.fold, types=types, wide=run > 2 * lanes)
        passes += [a, body, types.source.size, types.target.size, (types.target_index or work).size]
        vectors = volumes[number + 1] / min(lanes, tile[a] * run if along else run)
        cost += vectors * (0.5 + 0.3 * table.taps) * (2 if indices else 1)

    size = round_up(max(volumes[1:-1], default=0) * work.size, 64) * (2 if indices else 1)
    buffers = plan.scratch((size * (len(order) - 1),), UINT8, per_worker=True)
    items = math.prod(ceil_div(axis.outputs, n) for axis, n in zip(axes, tile, strict=True))
    plan.step(
        window_tiles, items, cost, x.as_bytes(), Addresses([], [out, indices or out]), buffers,
        Addresses(tables), [word for row in words for word in row], passes, len(order), channels,
        size,
    )  # fmt: skip
