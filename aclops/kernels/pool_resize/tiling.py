"""Cache tiling and pass order for pooling and resizing. Results do not depend on the tiles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from aclops.codegen.dsl import ceil_div
from aclops.kernels.pool_resize.axes import Fold, WindowAxis
from aclops.kernels.pool_resize.walker import AXES

HEIGHT, WIDTH = AXES - 2, AXES - 1
_TILE_BYTES = 128 << 10
_MIN_ROWS, _MIN_RUN = 8, 1024
_PICKED_BYTES = 8 << 10


class WindowTiling(NamedTuple):
    passes: list[tuple[int, ...]]  # the axes that each folds, from the inside out
    tile: list[int]  # outputs on each axis
    volumes: list[int]  # the most elements that a tile has before the first pass, and after each


def _passes(axes: Sequence[WindowAxis], fuses: bool) -> list[tuple[int, ...]]:
    """The costly innermost pass runs where the tile is smallest."""
    if axes[WIDTH].fold is Fold.ARGMAX:  # ties go to the first in row-major order
        order = [a for a in reversed(range(AXES)) if axes[a].fold is Fold.ARGMAX]
    else:
        active = [a for a, axis in enumerate(axes) if not axis.is_identity]
        grows = [a for a in active if a != WIDTH and axes[a].outputs > axes[a].inputs]
        order = [a for a in active if a not in grows] + grows[::-1]
    if fuses:
        return [(WIDTH, HEIGHT) if a == WIDTH else (a,) for a in order if a != HEIGHT]
    return [(a,) for a in order]


def _tiling(
    axes: Sequence[WindowAxis], passes: list[tuple[int, ...]], tile: list[int], channels: int
) -> WindowTiling:
    folded = {a for group in passes for a in group}
    lengths = [axes[a].reach(n) if a in folded else n for a, n in enumerate(tile)]
    volumes = [math.prod(lengths) * channels]
    for group in passes:
        for a in group:
            lengths[a] = tile[a]
        volumes.append(math.prod(lengths) * channels)
    return WindowTiling(passes, tile, volumes)


def choose_tiling(
    axes: Sequence[WindowAxis], channels: int, size: int, lanes: int, fuses: bool
) -> WindowTiling:
    """Halves the axes from the outside in. An element has `size` bytes.

    If `fuses`, one pass folds the width and the height.
    """
    passes, tile, least = _passes(axes, fuses), [axis.outputs for axis in axes], [1] * AXES
    picks = all(axes[a].fold is Fold.PICK and axes[a].outputs > 1 for a, *_ in passes)
    is_long = channels >= lanes and tile[WIDTH] * channels * size >= _PICKED_BYTES
    if picks and is_long and (WIDTH,) in passes:
        # A tile of one row finds its input row by itself, so the outer axes need no pass.
        passes, tile = [(WIDTH,)], [*[1] * WIDTH, tile[WIDTH]]
    for a in (a for group in passes[1:] for a in group):
        # Earlier passes repeat their work on the inputs that tiles share.
        shared = (axes[a].taps - 1) * axes[a].dilation + 1 - axes[a].scale
        least[a] = max(1, math.ceil(4 * shared / max(axes[a].scale, 1 / 16)))
    rows = _MIN_ROWS if channels < 4 * lanes else 1
    for a in reversed(range(WIDTH)):
        least[a], rows = max(least[a], rows), ceil_div(rows, tile[a])
    least[WIDTH] = max(least[WIDTH], _MIN_RUN // channels)
    for a in range(AXES):
        while tile[a] > least[a]:
            if max(_tiling(axes, passes, tile, channels).volumes) * size <= _TILE_BYTES:
                break
            tile[a] = max(least[a], ceil_div(tile[a], 2))
    return _tiling(axes, passes, tile, channels)
