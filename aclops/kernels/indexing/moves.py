"""The routines that gather or scatter one tile, either by whole rows or by elements."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple, TypeAlias

from aclops.codegen.control import loop, vectors, when
from aclops.codegen.pointer import Ptr, at, finish_streaming, local
from aclops.codegen.traced import routine
from aclops.codegen.value import Value, index
from aclops.codegen.vector import lesser, where
from aclops.core.dtypes import INT64, DType
from aclops.kernels.indexing.lookup import Reader, below
from aclops.kernels.tiling import CURSOR_WORDS

# Gives the new value of a target from its old one and the source's.
Combine: TypeAlias = Callable[[Value, Value], Value]

_UNROLL = 4
_SPARES = 64


class Move(NamedTuple):
    """What is compiled in."""

    reader: Reader
    source: DType
    target: DType
    scatters: bool  # the indices address the target, and not the source
    combine: Combine | None
    factor: DType | None  # of a number that multiplies the source
    constant: bool  # the source is one number
    shared: bool  # other threads see the same indices, and this one owns a range of them


class _Cursor(NamedTuple):
    address: Value
    row_stride: Value
    stride: Value

    def place(self, row: Value, column: Value | int = 0) -> Value:
        return self.address + row * self.row_stride + column * self.stride


class _Tile:
    """The walker's operands: the index, a row of numbers, the factor, the source, the target."""

    def __init__(self, cursors: Value, move: Move) -> None:
        words = at(cursors, INT64)
        self.index, numbers, factor, self.source, self.target = (
            _Cursor(*(words[CURSOR_WORDS * k + j] for j in range(3))) for k in range(5)
        )
        self.step, self.bound, self.first_owned, self.owned, self.ahead = (
            at(numbers.address, INT64)[k] for k in range(5)
        )
        self._move = move
        self._factor = move.factor and at(factor.address, move.factor)[0].to(move.target)
        if move.constant:
            self._constant = at(self.source.address, move.source)[0]

    def owns(self, place: Value) -> Value:
        return below(place - self.first_owned, self.owned)

    def ends(self, place: Value, row: Value, column: Value | int = 0) -> tuple[Ptr, Ptr]:
        """Where an element goes, and where it comes from."""
        target, source = self.target.place(row, column), self.source.place(row, column)
        if self._move.scatters:
            target += place * self.step
        else:
            source += place * self.step
        return at(target, self._move.target), at(source, self._move.source)

    def result(self, target: Ptr, source: Ptr, lanes: int, mask: Value | None = None) -> Value:
        move = self._move
        value = self._constant.spread(lanes) if move.constant else source.load(lanes, mask)
        value = value.to(move.target)
        if self._factor is not None:
            value *= self._factor
        return move.combine(target.load(lanes, mask), value) if move.combine else value


@routine
def move_rows(
    cursors: Value, rows: Value, columns: Value, fault: Value, *,
    move: Move, lanes: int, stream: bool,
) -> None:  # fmt: skip
    """For rows that have one index each, and no gaps."""
    tile = _Tile(cursors, move)
    for row in loop(0, rows):
        # The hardware cannot guess a later row. A bad index is harmless to a prefetch.
        later_row = lesser(row + tile.ahead, rows - 1)
        later_place = at(tile.index.place(later_row), move.reader.dtype)[0].to(INT64)
        later = tile.ends(later_place, later_row)[0 if move.scatters else 1]
        with (
            move.reader.read(tile.index.place(row), tile.bound, at(fault, INT64)) as place,
            when(tile.owns(place)) if move.shared else nullcontext(),
        ):
            target, source = tile.ends(place, row)
            for i, mask in vectors(columns, lanes):
                if not move.shared:
                    (later + i).prefetch()
                value = tile.result(target + i, source + i, lanes, mask)
                (target + i).store(value, mask, stream=stream)
    if stream:
        finish_streaming()


@routine
def move_elements(
    cursors: Value, rows: Value, columns: Value, fault: Value, *, move: Move, packed: bool
) -> None:
    """For any strides. With `packed`, the columns are the indexed axis and nothing has gaps.

    Scalar accesses are as fast as the gather instructions, and they keep a scatter's order.
    """
    tile, spares = _Tile(cursors, move), local(_SPARES, move.target)
    if packed:
        sizes = (0, move.source.size) if move.scatters else (move.target.size, 0)
        tile.index = tile.index._replace(stride=index(move.reader.dtype.size))
        tile.target = tile.target._replace(stride=index(sizes[0]))
        tile.source = tile.source._replace(stride=index(sizes[1]))
        tile.step = index(move.target.size if move.scatters else move.source.size)

    def move_one(row: Value, column: Value) -> None:
        with move.reader.read(tile.index.place(row, column), tile.bound, at(fault, INT64)) as place:
            target, source = tile.ends(place, row, column)
            if move.shared:
                # A branch would be a coin toss, so others' elements go to the stack.
                spare = spares + (column & _SPARES - 1)
                target = at(where(tile.owns(place), target.address, spare.address), move.target)
            target.store(tile.result(target, source, 1))

    whole = columns & -_UNROLL
    for row in loop(0, rows):
        for column in loop(0, whole, _UNROLL):
            for k in range(_UNROLL):
                move_one(row, column + k)
        for column in loop(whole, columns):
            move_one(row, column)
