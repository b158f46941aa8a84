"""Pack and unpack routines of the tile walkers: between a strided tensor and contiguous rows.

They move bits, so there is one for each item size and pattern of strides. They touch nothing
outside the tile's rows and columns, and read nothing outside the tensor's extent.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    BOOL, DType, Fn, Ptr, Routine, Value, at, either, first_lanes, lanes_of, lesser, listed, loop,
    routine, shuffle, target, transpose, vectors, where,
)  # fmt: skip

# The most rows that are transposed in registers at once.
_MAX_SQUARE = 16
# The longest period of elements that constant shuffles take apart or put together.
_MAX_PERIOD = 8
_AHEAD = 16  # columns to prefetch by


class Adapter(Fn):
    """Moves between the buffer at `tile` and a tensor. The strides count bytes."""

    def __call__(
        self, tile: int, pitch: int, tensor: int, row_stride: int, stride: int, rows: int,
        columns: int,
    ) -> None: ...  # fmt: skip


class Grid(NamedTuple):
    """Elements in rows and columns. The strides count bytes."""

    address: Value
    row_stride: Value | int
    stride: Value | int
    dtype: DType

    def at(self, row: Value | int, column: Value | int) -> Ptr:
        return at(self.address + row * self.row_stride + column * self.stride, self.dtype)


def _adapter(body: Callable[..., None]) -> Callable[..., Routine]:
    """An `Adapter` for a `dtype`, from a function of the tile's grid and the tensor's."""

    def move(
        tile: Value, pitch: Value, tensor: Value, row_stride: Value, stride: Value,
        rows: Value, columns: Value, *, dtype: DType, **settings: Any,
    ) -> None:  # fmt: skip
        grids = Grid(tile, pitch, dtype.size, dtype), Grid(tensor, row_stride, stride, dtype)
        body(*grids, rows, columns, **settings)

    move.__name__ = body.__name__
    return routine(move)


def move_each(to: Grid, source: Grid, rows: Value, columns: Value) -> None:
    """One element at a time, with the longer side in the inner loop."""
    swap = (columns < 8) & (rows > columns)
    to, source = (
        grid._replace(
            row_stride=where(swap, grid.stride, grid.row_stride),
            stride=where(swap, grid.row_stride, grid.stride),
        )
        for grid in (to, source)
    )
    length = where(swap, rows, columns)
    for row in loop(0, where(swap, columns, rows)):
        for start, stop, count in ((0, length & -4, 4), (length & -4, length, 1)):
            for i in loop(start, stop, count):
                for k in range(count):
                    to.at(row, i + k).store(source.at(row, i + k).load(1))


def _whole_vectors(count: Value, lanes: int) -> Iterator[Value]:
    """Covers at least `lanes` elements without masks: the last vector overlaps the one before."""
    for i in loop(0, count, lanes):
        yield lesser(i, count - lanes)


def _picked(registers: Sequence[Value], numbers: Iterable[int]) -> Value:
    """The lanes that `numbers` lists, counted through all the registers."""
    lanes = registers[0].lanes
    places = [divmod(number, lanes) for number in numbers]
    first, *others = sorted({register for register, _ in places})
    owners = {lane: register for register, lane in places}
    if len(owners) == lanes and not target().has_masks:
        # No two come from the same lane, as with any odd period: blends, and then one shuffle.
        blended = registers[first]
        for other in others:
            pattern = (k + lanes * (owners[k] == other) for k in range(lanes))
            blended = shuffle(blended, registers[other], pattern)
        return shuffle(blended, blended, (lane for _, lane in places))
    result = shuffle(registers[first], registers[first], (lane for _, lane in places))
    for other in others:
        pattern = (lanes + lane if owner == other else k for k, (owner, lane) in enumerate(places))
        result = shuffle(result, registers[other], pattern)
    return result


def _read(source: Ptr, step: int, lanes: int, mask: Value | None) -> Value:
    """A vector whose elements are `step` apart, for steps of -1 to 1."""
    if step >= 0:
        return source.load(lanes, mask) if step else source.load(1).spread(lanes)
    backwards = range(lanes - 1, -1, -1)
    mask = None if mask is None else shuffle(mask, mask, backwards)
    values = (source + (1 - lanes)).load(lanes, mask)
    return shuffle(values, values, backwards)


@_adapter
def _gather_rows(to: Grid, source: Grid, rows: Value, columns: Value, *, step: int | None) -> None:
    if step is None:
        move_each(to, source, rows, columns)
        return
    lanes, source = lanes_of(to.dtype), source._replace(stride=step * to.dtype.size)
    for is_long in either(columns >= lanes):
        if not (is_long or target().has_masks):
            move_each(to, source, rows, columns)
            continue
        mask = None if is_long else first_lanes(columns, lanes)
        for row in loop(0, rows):
            for i in _whole_vectors(columns, lanes) if is_long else [0]:
                to.at(row, i).store(_read(source.at(row, i), step, lanes, mask), mask)


@_adapter
def _gather_periodic(
    to: Grid, source: Grid, rows: Value, columns: Value, *, step: int, group: int
) -> None:
    """For columns `step` apart. Each `group` of rows shares its loads, as they are neighbours."""
    lanes = lanes_of(to.dtype)
    # The last load starts early, so that it ends with the last element wanted.
    early, last = step - group, (step - 1) * lanes
    for fits in either((columns >= lanes) & (rows % group == 0)):
        if not fits:
            move_each(to, source, rows, columns)
            continue
        for row in loop(0, rows, group):
            for i in _whole_vectors(columns, lanes):
                starts = [*range(0, last, lanes), last - early]
                registers = [(source.at(row, i) + start).load(lanes) for start in starts]
                for k in range(group):
                    wanted = (n + early * (n >= last) for n in range(k, step * lanes, step))
                    to.at(row + k, i).store(_picked(registers, wanted))


@_adapter
def _gather_narrow(
    to: Grid, source: Grid, rows: Value, columns: Value, *, width: int, repeats: bool
) -> None:
    """Interleaves `width` contiguous columns, or `repeats` one, into a contiguous tile."""
    lanes = lanes_of(to.dtype)
    order = [row + (0 if repeats else k * lanes) for row in range(lanes) for k in range(width)]
    moves = []
    if width % 2 and not repeats and not target().has_masks:
        # One shuffle of each column puts its elements in their final lanes, and blends do the rest.
        inverse = pow(width, -1, lanes)
        moves = [[(n - k) * inverse % lanes for n in range(lanes)] for k in range(width)]
        order = [n % width * lanes + n % lanes for n in range(width * lanes)]
    is_flat = to.row_stride == width * to.dtype.size
    for fits in either((rows >= lanes) & (columns == width) & is_flat):
        if not fits:
            move_each(to, source, rows, columns)
            continue
        for row in _whole_vectors(rows, lanes):
            registers = [source.at(row, k).load(lanes) for k in range(1 if repeats else width)]
            for k, pattern in enumerate(moves):
                registers[k] = shuffle(registers[k], registers[k], pattern)
            for start in range(0, width * lanes, lanes):
                to.at(row, start).store(_picked(registers, order[start : start + lanes]))


def move_transposed(
    to: Grid, source: Grid, rows: Value, columns: Value, fetch: bool = False
) -> None:
    """From contiguous columns to contiguous rows: transposes squares in registers."""
    side = min(lanes_of(source.dtype), _MAX_SQUARE)
    for whole in either((rows >= side) & (columns >= side)):
        if whole:
            for column in _whole_vectors(columns, side):
                for row in _whole_vectors(rows, side):
                    square = [source.at(row, column + k).load(side) for k in range(side)]
                    for k in range(side * fetch):
                        source.at(row, column + (k + _AHEAD)).prefetch(2)
                    for n, line in enumerate(transpose(square)):
                        to.at(row + n, column).store(line)
        elif not target().has_masks:
            move_each(to, source, rows, columns)
        else:
            for column in loop(0, columns, side):
                for row in loop(0, rows, side):
                    # Past the edge, the last column is read again, and the first row is written
                    # again: the rows go in reverse, so its own values land last.
                    height, width = lesser(rows - row, side), lesser(columns - column, side)
                    down, across = first_lanes(height, side), first_lanes(width, side)
                    starts = (source.at(row, column + lesser(k, width - 1)) for k in range(side))
                    square = transpose([start.load(side, down) for start in starts])
                    for n in reversed(range(side)):
                        to.at(row + where(height > n, n, 0), column).store(square[n], across)


@_adapter
def _gather_columns(to: Grid, source: Grid, rows: Value, columns: Value, *, fetch: bool) -> None:
    move_transposed(to, source._replace(row_stride=to.dtype.size), rows, columns, fetch)


@_adapter
def _scatter_rows(source: Grid, to: Grid, rows: Value, columns: Value, *, step: int | None) -> None:
    """With a `step`, spreads each vector out over masked stores."""
    if step is None:
        move_each(to, source, rows, columns)
        return
    lanes = lanes_of(to.dtype)
    for row in loop(0, rows):
        for i, mask in vectors(columns, lanes):
            values = source.at(row, i).load(lanes, mask)
            for start in range(0, step * lanes, lanes):
                places = range(start, start + lanes)
                pattern = [place // step for place in places]
                kept = listed((place % step == 0 for place in places), BOOL)
                kept = kept if mask is None else kept & shuffle(mask, mask, pattern)
                (to.at(row, i) + start).store(shuffle(values, values, pattern), kept)


def is_period(length: int, dtype: DType) -> bool:
    """Whether constant shuffles serve groups of this many elements."""
    return 2 <= length <= _MAX_PERIOD and length < lanes_of(dtype.raw) and dtype.size <= 8


def gatherer(
    dtype: DType, row_stride: int, stride: int, rows: int, columns: int, *,
    flat: bool = False, fetch: bool = False,
) -> Routine:  # fmt: skip
    """An `Adapter` that fills a tile.

    Here the strides count elements, and the sizes are typical ones. The routine's count bytes.
    `flat` says that the tile is usually contiguous, and `fetch` that the tensor is not cached.
    """
    raw = dtype.raw
    if flat and row_stride == 1 and is_period(columns, raw) and rows >= lanes_of(raw):
        return _gather_narrow(dtype=raw, width=int(columns), repeats=not stride)
    if stride in (-1, 0, 1):
        return _gather_rows(dtype=raw, step=int(stride))
    if is_period(stride, raw) and columns >= lanes_of(raw):
        group = rows if row_stride == 1 and rows <= stride else 1
        return _gather_periodic(dtype=raw, step=int(stride), group=int(group))
    if row_stride == 1 and min(rows, columns) >= 3 and rows * columns >= 48 and raw.size <= 8:
        return _gather_columns(dtype=raw, fetch=fetch)
    return _gather_rows(dtype=raw, step=None)


def scatterer(dtype: DType, stride: int = 0, columns: int = 0) -> Routine:
    """An `Adapter` that empties a tile into a tensor.

    It is faster if it is given the stride, in elements, and a typical number of columns.
    """
    fits = stride == 1 or (is_period(stride, dtype) and 3 * stride <= lanes_of(dtype.raw))
    spreads = fits and columns >= 4 and target().has_masks
    return _scatter_rows(dtype=dtype.raw, step=int(stride) if spreads else None)
