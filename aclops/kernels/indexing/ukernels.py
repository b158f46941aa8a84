"""The ukernels of gather and scatter, which move one tile by whole rows or by elements."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import compress, product
from typing import NamedTuple, TypeAlias

from aclops.codegen.dsl import (
    INT64, DType, Fault, Ptr, Table, Value, Var, at, finish_streaming, index, lanes_of, lesser,
    local, loop, routine, vectors,
)  # fmt: skip
from aclops.codegen.structs import loaded
from aclops.kernels.indexing.lookup import Reader, below
from aclops.kernels.indexing.unrolling import Unrolling
from aclops.kernels.iter.cursors import CACHE_LINE
from aclops.kernels.iter.tiling import Cursor

# Gives the new value of a target from its old one and the source's.
Combine: TypeAlias = Callable[[Value, Value], Value]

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
    widens: bool  # each row of the target is updated in a float32 copy

    @property
    def operands(self) -> list[str]:
        """The names of the walker's operands, the inputs first. A number is passed as an address.

        `step` is the bytes along the indexed axis, and `ahead` the indices to prefetch by. This
        thread has `owned` targets from `first_owned` on. `wide` is the float32 copy.
        """
        needed = {
            "ahead": self.prefetches, "first_owned": self.shared, "owned": self.shared,
            "factor": self.factor, "target": True, "wide": self.widens,
        }  # fmt: skip
        return ["index", "source", "step", "bound", *compress(needed, needed.values())]


# An index, and its position in a line of them.
_Visit: TypeAlias = tuple[Value, Value]


def _address(cursor: Cursor, row: Value, column: Value | int = 0) -> Value:
    return cursor.address + row * cursor.row_stride + column * cursor.column_stride


class _Mover:
    """The operands of one tile, in registers."""

    def __init__(self, cursors: Table[Cursor], fault: Fault, move: Move) -> None:
        given = {name: loaded(cursors[k]) for k, name in enumerate(move.operands)}
        self.index, self.source, self.target = given["index"], given["source"], given["target"]
        self.numbers = numbers = {name: index(cursor.address) for name, cursor in given.items()}
        self.step, self.bound = numbers["step"], numbers["bound"]
        self.ahead = numbers.get("ahead", 0)
        self._move, self._fault = move, fault
        self._factor = (
            at(numbers["factor"], move.factor)[0].to(move.target) if move.factor else None
        )
        if move.constant:
            self._constant = at(self.source.address, move.source)[0]

    def checked(self, address: Value) -> AbstractContextManager[Value]:
        return self._move.reader.read(address, self.bound, self._fault)

    def visits(
        self, start: Value | int, stride: int, count: Value, unroll: int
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
        self, start: Value | int, stride: int, count: Value
    ) -> Iterator[tuple[_Visit, _Visit]]:
        """A branch on ownership would be a coin toss, so this first lists the owned ones."""
        places, positions = local(_BATCH, INT64), local(_BATCH, INT64)
        first_owned, owned = self.numbers["first_owned"], self.numbers["owned"]
        for first in loop(0, count, _BATCH):
            found = Var(0)
            for k in loop(first, lesser(first + _BATCH, count)):
                with self.checked(start + k * stride) as place:
                    places[found.value], positions[found.value] = place, k
                    found.value += below(place - first_owned, owned).to(INT64)
            for n in loop(0, found.value):
                later = lesser(n + self.ahead, found.value - 1)
                yield (places[n], positions[n]), (places[later], positions[later])

    def ends(self, place: Value, row: Value, column: Value | int = 0) -> tuple[Ptr, Ptr]:
        """Where an element goes, and where it comes from."""
        target, source = _address(self.target, row, column), _address(self.source, row, column)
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
    cursors: Table[Cursor], rows: Value, columns: Value, fault: Fault, *,
    move: Move, short: Unrolling | None, stream: bool,
) -> None:  # fmt: skip
    """For rows that have one index each, and are contiguous. Long ones first align their stores."""
    tile = _Mover(cursors, fault, move)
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
    cursors: Table[Cursor], rows: Value, columns: Value, fault: Fault, *, move: Move, packed: bool
) -> None:
    """For any strides. Scalar accesses are as fast as gather instructions, and keep the order.

    With `packed`, the columns are the indexed axis and all rows are contiguous. They are that axis
    too if the move widens.
    """
    tile = _Mover(cursors, fault, move)
    if packed:
        sizes = (0, move.source.size) if move.scatters else (move.target.size, 0)
        tile.target.column_stride, tile.source.column_stride = sizes
        tile.index.column_stride = move.reader.dtype.size
        tile.step = index(move.target.size if move.scatters else move.source.size)
    wide = at(tile.numbers["wide"], move.target.compute) if move.widens else None
    for row in loop(0, rows):
        narrow = at(_address(tile.target, row), move.target)
        if wide:
            _convert(wide, narrow, tile.bound)
        indices = _address(tile.index, row), tile.index.column_stride
        for (place, column), (guess, later) in tile.visits(*indices, columns, _UNROLL):
            if move.prefetches:
                tile.ends(guess, row, later)[0 if move.scatters else 1].prefetch()
            target, source = tile.ends(place, row, column)
            target = wide + place if wide else target
            target.store(tile.result(target, source, 1))
        if wide:
            _convert(narrow, wide, tile.bound)
