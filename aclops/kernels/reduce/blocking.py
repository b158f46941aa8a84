"""Cache blocking for all reductions: the axes that vectors and rows lie on, and the block size."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from aclops.codegen.dsl import View, ceil_div, merge_axes, round_up
from aclops.kernels.elementwise.copy import unbroadcast
from aclops.kernels.iter.cursors import CACHE_LINE
from aclops.kernels.reduce.walker import BUFFER_BYTES, STATE_BYTES

# Elements in a block: enough to hide the calls, few enough to share out and to keep chains short.
_BLOCK = 16384
_MIN_ROWS, _MAX_ROWS = 32, 256
# The split decides a sum's bits, so the costs behind it are integers: this is a nanosecond.
NANOSECOND = 1_000_000


@dataclass(frozen=True)
class Blocking:
    """A block spans axis 0, the first that is reduced, and the first two that are kept."""

    views: list[View]
    reduced_axes: int
    along: bool  # vectors lie along the reduced axis
    block_length: int
    tile_outputs: int
    tile_slabs: int

    @property
    def row_and_column(self) -> tuple[int, int]:
        return (self.reduced_axes, 0) if self.along else (0, self.reduced_axes)

    @property
    def steps(self) -> list[int]:
        """A block's length on each axis."""
        steps = [1] * self.views[0].ndim
        steps[0] = self.block_length
        steps[self.reduced_axes : self.reduced_axes + 2] = self.tile_outputs, self.tile_slabs
        return steps

    @property
    def grid(self) -> list[int]:
        pairs = zip(self.views[0].shape, self.steps, strict=True)
        return [max(1, ceil_div(length, step)) for length, step in pairs]


def is_strided(view: View, axis: int) -> bool:
    """Whether vectors along the axis have to go through a buffer."""
    return view.strides[axis] not in (0, 1)


def _merged(views: Sequence[View], axes: Sequence[int]) -> list[View]:
    """The views on some axes alone, merged into one or more, the fastest first."""
    merged = merge_axes(*(view.permute(axes) for view in views))
    if not merged[0].size or not merged[0].shape:
        return [view.strided((view.size,), (0,)) for view in merged]
    return [view.permute(range(view.ndim - 1, -1, -1)) for view in merged]


def _memory_cost(view: View, row: int, column: int) -> int:
    """For each element of a block, counting the parts of cache lines that it leaves unused."""
    size, strides = view.dtype.size, view.strides
    near, far = sorted((row, column), key=lambda axis: (not strides[axis], abs(strides[axis])))
    if not strides[near]:
        return 0
    count = max(view.shape[near], 1)
    run = count * min(abs(strides[near]) * size, CACHE_LINE)
    return NANOSECOND // 50 * min(max(run, abs(strides[far]) * size), run + CACHE_LINE) // count


def _cost(data: Sequence[View], lanes: int, row: int, column: int, along: bool) -> int:
    """The rough time for an element."""
    rows, columns = max(data[0].shape[row], 1), data[0].shape[column]
    calls = 30 if any(is_strided(view, column) for view in data) else 5
    cost = NANOSECOND * calls // min(rows * columns, _BLOCK)
    cost += NANOSECOND // 2 * (ceil_div(columns, lanes) + 2 * along) // columns
    for view in data:
        cost += _memory_cost(view, row, column)
        if is_strided(view, column):
            is_shuffled = abs(view.strides[column]) <= 2 or view.strides[row] == 1
            cost += NANOSECOND // 10 * (1 if is_shuffled else 3)
    return cost


def _even(length: int, most: int, unit: int) -> int:
    """Cuts a length into nearly equal blocks of at most `most`, in whole units if there is room."""
    if length <= most:
        return max(length, 1)
    most = most // unit * unit or most
    return min(most, round_up(ceil_div(length, ceil_div(length, most)), unit))


def _extent(
    rows: int, columns: int, along: bool, most_outputs: int, buffered: int
) -> tuple[int, int]:
    """A block's rows and columns. A buffered element has `buffered` bytes."""
    if buffered:
        room = min(_BLOCK, BUFFER_BYTES * 3 // 4 // buffered)
        most = max(16, room // min(max(rows, 1), _MIN_ROWS))
        columns = _even(columns, most if along else min(most, most_outputs), 16)
        most = max(1, room // round_up(columns, 16))
        return _even(rows, min(most, most_outputs if along else _MAX_ROWS), 16), columns
    if along:
        columns = _even(columns, _BLOCK, 256)
        return _even(rows, min(_BLOCK // columns, most_outputs), 16), columns
    columns = _even(columns, most_outputs, 64)
    return _even(rows, min(max(_BLOCK // columns, _MIN_ROWS), _MAX_ROWS), 8), columns


def choose_blocking(
    views: Sequence[View], data: Sequence[int], axes: Collection[int], lanes: int, output_size: int
) -> Blocking:
    """`views` have one shape, and `data` numbers the sources among them that are in memory.

    An output needs `output_size` bytes, in a state and likewise in the buffers.
    """
    candidates = [views[k] for k in data] or views[:1]
    main = max(candidates, key=lambda view: unbroadcast(view).size * view.dtype.size)
    order = sorted(range(main.ndim), key=lambda a: (main.strides[a] != 0, -abs(main.strides[a])))
    reduced = _merged(views, [axis for axis in order if axis in axes])
    kept = _merged(views, [axis for axis in order if axis not in axes])
    views = [
        a.strided(a.shape + b.shape, a.strides + b.strides)
        for a, b in zip(reduced, kept, strict=True)
    ]
    count, rank = reduced[0].ndim, views[0].ndim
    loaded = [views[k] for k in data] or views[:1]

    pairs = [(r, k) for r in range(count) for k in range(count, rank)]
    choices = [(r, k, False) for r, k in pairs]
    choices += [(k, r, True) for r, k in pairs if main.size]
    row, column, along = min(choices, key=lambda choice: _cost(loaded, lanes, *choice))
    buffered = sum(views[k].dtype.size for k in data if is_strided(views[k], column))
    most_outputs = STATE_BYTES // output_size // lanes * lanes
    shape = views[0].shape
    rows, columns = _extent(shape[row], shape[column], along, most_outputs, buffered)

    first, second = sorted((row, column))
    views = [view.move(first, 0).move(second, count) for view in views]
    if rank == count + 1:
        views = [view.unsqueeze(rank) for view in views]
    length, outputs = (columns, rows) if along else (rows, columns)
    room = min(most_outputs // round_up(outputs, max(lanes, 16)), _BLOCK // (rows * columns))
    slabs = 1 if buffered else _even(views[0].shape[count + 1], max(room, 1), 1)
    return Blocking(views, count, along, length, outputs, slabs)
