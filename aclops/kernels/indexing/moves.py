"""The routines that gather or scatter one tile, either by whole rows or by elements."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import compress, product
from typing import NamedTuple, TypeAlias

from aclops.codegen.dsl import (
    INT64, DType, Ptr, Value, Var, at, finish_streaming, index, lanes_of, lesser, local, loop,
    routine, vectors,
)  # fmt: skip
from aclops.kernels.indexing.blocks import Blocks
from aclops.kernels.indexing.lookup import Reader, below
from aclops.kernels.iter.cursors import CACHE_LINE
from aclops.kernels.iter.tiling import CURSOR_WORDS

# Gives the new value of a target from its old one and the source's.
Combine: TypeAlias = Callable[[Value, Value], Value]

# The longest row of 16-bit floats that can be widened on the stack.
MAX_WIDENED = 16384
_UNROLL = 4
_BATCH = 1024  # indices that a thread sifts at once for those that it owns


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
    prefetches: bool  # the hardware cannot guess what later indices name


# An index, and its position in a line of them.
_Visit: TypeAlias = tuple[Value, Value]


class _Cursor(NamedTuple):
    address: Value
    row_stride: Value
    stride: Value

    def place(self, row: Value, column: Value | int = 0) -> Value:
        return self.address + row * self.row_stride + column * self.stride


class _Tile:
    """The walker's operands: the index, a row of numbers, the factor, the source, the target."""

    def __init__(self, cursors: Value, fault: Value, move: Move) -> None:
        words = at(cursors, INT64)
        self.index, numbers, factor, self.source, self.target = (
            _Cursor(*(words[CURSOR_WORDS * k + j] for j in range(3))) for k in range(5)
        )
        self.step, self.bound, self.first_owned, self.owned, self.ahead = (
            at(numbers.address, INT64)[k] for k in range(5)
        )
        self._move, self._fault = move, at(fault, INT64)
        self._factor = at(factor.address, move.factor)[0].to(move.target) if move.factor else None
        if move.constant:
            self._constant = at(self.source.address, move.source)[0]

    def checked(self, address: Value) -> AbstractContextManager[Value]:
        return self._move.reader.read(address, self.bound, self._fault)

    def visits(
        self, start: Value, stride: Value, count: Value, unroll: int
    ) -> Iterator[tuple[_Visit, _Visit]]:
        """Covers a line of indices in order. Gives each, and a later one that is not checked."""
        if self._move.shared:
            yield from self._owned_visits(start, stride, count)
            return
        whole = count & -unroll
        for first, stop, step in [(index(0), whole, unroll), (whole, count, 1)][: 1 + (unroll > 1)]:
            for base in loop(first, stop, step):
                for k in (base + k for k in range(step)):
                    later = lesser(k + self.ahead, count - 1)
                    guess = at(start + later * stride, self._move.reader.dtype)[0].to(INT64)
                    with self.checked(start + k * stride) as place:
                        yield (place, k), (guess, later)

    def _owned_visits(
        self, start: Value, stride: Value, count: Value
    ) -> Iterator[tuple[_Visit, _Visit]]:
        """A branch on ownership would be a coin toss, so this first lists the owned ones."""
        places, positions = local(_BATCH, INT64), local(_BATCH, INT64)
        for first in loop(0, count, _BATCH):
            found = Var(0)
            for k in loop(first, lesser(first + _BATCH, count)):
                with self.checked(start + k * stride) as place:
                    places[found.value], positions[found.value] = place, k
                    found.value += below(place - self.first_owned, self.owned).to(INT64)
            for n in loop(0, found.value):
                later = lesser(n + self.ahead, found.value - 1)
                yield (places[n], positions[n]), (places[later], positions[later])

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
    move: Move, short: Blocks | None, stream: bool,
) -> None:  # fmt: skip
    """For rows that have one index each, and no gaps. Long ones first align their stores."""
    tile = _Tile(cursors, fault, move)
    lanes = short.lanes if short else lanes_of(move.target)
    vector_bytes = lanes * move.target.size
    for visit, later in tile.visits(tile.index.address, tile.index.row_stride, rows, 1):
        target, source = tile.ends(*visit)
        # A thread that owns some of the targets also reads the source out of order.
        is_random = move.scatters, move.shared or not move.scatters
        wanted = list(compress(tile.ends(*later), is_random)) if move.prefetches else []
        for row in wanted:
            (row + (columns - 1)).prefetch()
        head = lesser(-target.address // move.target.size & lanes - 1, columns)
        long = ([piece] for piece in vectors(columns, lanes, head))
        for block in short.cover(columns) if short else long:
            for row, (i, _) in product(wanted, block[:: max(CACHE_LINE // vector_bytes, 1)]):
                (row + i).prefetch()
            values = [tile.result(target + i, source + i, lanes, mask) for i, mask in block]
            for (i, mask), value in zip(block, values, strict=True):
                (target + i).store(value, mask, stream=stream)
    if stream:
        finish_streaming()


def _convert(target: Ptr, source: Ptr, count: Value) -> None:
    lanes = lanes_of(source.dtype)
    for i, mask in vectors(count, lanes):
        (target + i).store((source + i).load(lanes, mask), mask)


@routine
def move_elements(
    cursors: Value, rows: Value, columns: Value, fault: Value, *,
    move: Move, packed: bool, widens: bool,
) -> None:  # fmt: skip
    """For any strides. Scalar accesses are as fast as gather instructions, and keep the order.

    With `packed`, the columns are the indexed axis and nothing has gaps. With `widens`, they are
    that axis too, and each row of the target is updated in a float32 copy.
    """
    tile = _Tile(cursors, fault, move)
    if packed:
        sizes = (0, move.source.size) if move.scatters else (move.target.size, 0)
        tile.index = tile.index._replace(stride=index(move.reader.dtype.size))
        tile.target = tile.target._replace(stride=index(sizes[0]))
        tile.source = tile.source._replace(stride=index(sizes[1]))
        tile.step = index(move.target.size if move.scatters else move.source.size)
    wide = local(MAX_WIDENED if widens else 0, move.target.compute)
    for row in loop(0, rows):
        narrow = at(tile.target.place(row), move.target)
        if widens:
            _convert(wide, narrow, tile.bound)
        indices = tile.index.place(row), tile.index.stride
        for (place, column), (guess, later) in tile.visits(*indices, columns, _UNROLL):
            if move.prefetches:
                tile.ends(guess, row, later)[0 if move.scatters else 1].prefetch()
            target, source = tile.ends(place, row, column)
            target = wide + place if widens else target
            target.store(tile.result(target, source, 1))
        if widens:
            _convert(narrow, wide, tile.bound)
