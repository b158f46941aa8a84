"""The arguments that all steps of flash attention take, and how they find a head's rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

from aclops.codegen.dsl import (
    FLOAT64, INT64, Address, DType, InAddress, OutAddress, Struct, Value, Var, address_of, at,
    greater, index, lesser, local, loop, new, repeat_while, when, where,
)  # fmt: skip
from aclops.codegen.math.floats import clamp
from aclops.codegen.structs import loaded
from aclops.kernels.gemm.pack import Packer, aim, pack
from aclops.kernels.iter.adapters import Grid
from aclops.kernels.iter.ndindex import MAX_AXES, IterSpace, offset_of, seek
from aclops.kernels.iter.tiling import Cursor

MAX_OPERANDS = 16
Buffer: TypeAlias = Value  # its offset in the worker's scratch
A = TypeVar("A", bound="Arguments")


def cursor_of(grid: Grid) -> Any:
    return aim(new(Cursor), *grid[:3])


def is_set(field: Any) -> Any:
    """Whether planning gave a routine or an address."""
    return address_of(field) != 0


class Operand(Struct):
    """A tensor of [*batch, heads, positions, size]. The strides count bytes."""

    address: Address
    number: Value  # among the operands of `Arguments.batch`
    heads: Value
    size: Value
    head_stride: Value
    row_stride: Value
    column_stride: Value
    packer: Packer  # none if the operand is absent, or is used in place


class Slab(NamedTuple):
    """One head of an operand, from some position on."""

    grid: Grid
    packer: Packer

    def _move(self, source: Grid, to: Grid, rows: Value | int, columns: Value | int) -> None:
        with when(is_set(self.packer.body) & (index(rows) > 0) & (index(columns) > 0)):
            pack(self.packer, cursor_of(source), cursor_of(to), rows, columns)

    def read(self, to: Grid, rows: Value | int, columns: Value | int) -> None:
        self._move(self.grid, to, rows, columns)

    def write(self, source: Grid, rows: Value | int, columns: Value | int) -> None:
        self._move(source, self.grid, rows, columns)


class Extent(NamedTuple):
    """The queries or the keys of one sequence."""

    start: Value
    length: Value
    room: Value  # the positions that it has in the tensors, which all get a result


class Positions(Struct):
    """The queries or the keys of all sequences."""

    lengths: InAddress
    step: Value  # of the lengths
    room: Value
    most: Value  # that the bias and the mask cover

    def given(self, sequence: Value) -> Value:
        return index(at(self.lengths, INT64)[sequence * self.step])

    def extent(self, sequence: Value, packed: Value) -> Extent:
        start, stop = Var(0), Var(self.room)
        with when(is_set(self.lengths)):
            with when((packed != 0) & (sequence > 0)):
                start.value = clamp(self.given(sequence - 1), 0, self.room)
            stop.value = clamp(self.given(sequence), start.value, self.room)
        length = stop.value - start.value
        return Extent(start.value, lesser(length, self.most), where(packed != 0, length, self.room))

    def used(self, sequences: Value) -> Value:
        """The number of packed sequences without those that are left out, but at least 1."""
        count = Var(sequences)
        with repeat_while(lambda: (count.value > 1) & (self.given(count.value - 1) == 0)):
            count.value -= 1
        return count.value


class Arguments(Struct):
    """Each kernel declares a subclass. Most fields are those of `Attention`."""

    grid: IterSpace  # of the items
    batch: IterSpace  # of the sequences, and then the splits
    operands: Value
    scratch: OutAddress
    scale_address: InAddress
    sequences: Value
    splits: Value
    heads: Value
    key_group: Value  # query heads for each key head
    value_group: Value
    key_size: Value
    value_size: Value
    key_pitch: Value  # of rows in buffers
    value_pitch: Value
    all_queries: Positions
    all_keys: Positions
    before: Value
    after: Value
    from_end: Value
    packed: Value
    statistics_in_blocks: Value
    out: Operand
    top: Operand
    total: Operand

    def load(self: A, dtype: DType) -> A:
        """A kernel does this first, and calls the other methods on the result."""
        args = loaded(self)
        args._start(dtype)
        return args

    def _start(self, dtype: DType) -> None:
        self.dtype, self._offsets = dtype, local(MAX_OPERANDS, INT64)
        self.scale: Value = at(self.scale_address, FLOAT64)[0].to(dtype)

    def items(self, begin: Value, end: Value, axes: int) -> Iterator[list[Value]]:
        """A loop over their indices in the grid."""
        place = local(axes, INT64)
        for item in loop(begin, end):
            seek(self.grid, place, item)
            yield [place[axis] for axis in range(axes)]

    def rows(self, buffer: Buffer, pitch: Value | int) -> Grid:
        """A buffer as a matrix."""
        return Grid(buffer + self.scratch, pitch, self.dtype.size, self.dtype)

    def enter(self, number: Value) -> None:
        """Turns to one sequence. They are numbered split by split."""
        place, sequence = local(MAX_AXES, INT64), number % self.sequences
        seek(self.batch, place, number)
        for k in loop(0, self.operands):
            self._offsets[k] = offset_of(self.batch, place, k)
        self.queries = self.all_queries.extent(sequence, self.packed)
        self.keys = self.all_keys.extent(sequence, self.packed)
        shift = where(self.from_end != 0, self.keys.length - self.queries.length, 0)
        self.low, self.high = shift - self.before, shift + self.after

    def enter_padding(self) -> None:
        """Turns to what follows the last packed sequence."""
        self.enter(index(0))
        extents = []
        for side in self.all_queries, self.all_keys:
            last = side.extent(side.used(self.sequences) - 1, self.packed)
            end = last.start + last.room
            extents.append(Extent(end, index(0), side.room - end))
        self.queries, self.keys = extents

    def enter_block(self, number: Value, block: Value, size: Value) -> tuple[Value, Value, Value]:
        """Turns to a block as `Attention.blocks` numbers them, of `size` queries.

        Gives its first query, its number of queries, and how many of them are in the sequence.
        """
        low, high, first = Var(0), Var(1), Var(0)
        with when(self.packed != 0):
            high.value = self.all_queries.used(self.sequences)
        with repeat_while(lambda: high.value - low.value > 1):
            middle = (low.value + high.value) >> 1
            start = clamp(self.all_queries.given(middle - 1), 0, self.all_queries.room)
            its_first = start // size + middle
            for variable, new in ((low, middle), (first, its_first)):
                variable.value = where(its_first <= block, new, variable.value)
            high.value = where(its_first <= block, high.value, middle)
        self.enter(number + low.value)
        top = (block - first.value) * size
        return top, *self.counts(top, size)

    def counts(self, top: Value, most: Value | int) -> tuple[Value, Value]:
        """From `top` on: the queries that get a result, and those that are in the sequence."""
        return clamp(self.queries.room - top, 0, most), clamp(self.queries.length - top, 0, most)

    def seen(self, top: Value, count: Value) -> tuple[Value, Value]:
        """The first key that one of these queries sees, and the one after the last."""
        stop = lesser(top + count + self.high, self.keys.length)
        return greater(top + self.low, 0), where((count > 0) & (self.low <= self.high), stop, 0)

    def by_pair(self, operand: Operand, head: Value, row: Value, column: Value | int = 0) -> Slab:
        """A bias or a mask, whose rows and columns count from the start of each sequence."""
        down, across = operand.row_stride, operand.column_stride
        address = self._offsets[operand.number] + operand.address + head * operand.head_stride
        grid = Grid(address + row * down + column * across, down, across, self.dtype)
        return Slab(grid, operand.packer)

    def by_query(self, operand: Operand, head: Value, query: Value | int) -> Slab:
        return self.by_pair(operand, head, self.queries.start + query)

    def by_key(self, operand: Operand, head: Value, key: Value | int) -> Slab:
        return self.by_pair(operand, head, self.keys.start + key)

    def statistic(self, operand: Operand, head: Value, query: Value | int) -> Slab:
        earlier = self.queries.start * (self.heads - 1) + head * (self.queries.room - 1)
        return self.by_query(
            operand, head, where(self.statistics_in_blocks != 0, earlier, 0) + query
        )
