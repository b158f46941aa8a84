"""The arguments that all steps of flash attention take, and how they find a head's rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias, TypeVar, cast

from aclops.codegen.dsl import (
    FLOAT64, INT64, Address, DType, InAddress, OutAddress, Ptr, Struct, Value, Var, address_of, at,
    greater, index, lesser, local, loop, new, repeat_while, when, where,
)  # fmt: skip
from aclops.codegen.math.floats import clamp
from aclops.codegen.structs import kind_of, loaded
from aclops.kernels.gemm.pack import Packer, aim, pack
from aclops.kernels.iter.adapters import Grid
from aclops.kernels.iter.ndindex import MAX_AXES, IterSpace, offset_of, seek
from aclops.kernels.iter.tiling import Cursor

MAX_OPERANDS = 16
ABSENT: Any = None  # the default of an optional operand
A = TypeVar("A", bound="Arguments")


def cursor_of(grid: Grid) -> Any:
    return aim(new(Cursor), *grid[:3])


def is_set(field: Any) -> Any:
    """Whether planning gave a routine, an address or True."""
    return address_of(field) != 0


class Scratch(Struct):
    offset: Value  # among the worker's bytes
    pitch: Value


Buffer: TypeAlias = Annotated[Grid, "struct", Scratch]  # `Arguments.load` makes it the matrix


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
    # Of a paged cache, whose `size` is that of a strip.
    block_stride: Any = 0
    strips: Any = 1
    strip_stride: Any = 0
    offsets: InAddress = ABSENT  # to add to the rows, once they are packed


class Slab(NamedTuple):
    """One head of an operand, from some position on."""

    grid: Grid
    operand: Operand

    def _move(self, source: Grid, to: Grid, rows: Value, columns: Value | int | None) -> None:
        """By default, whole rows."""
        packer, columns = self.operand.packer, self.operand.size if columns is None else columns
        with when(is_set(packer.body) & (rows > 0) & (index(columns) > 0)):
            pack(packer, cursor_of(source), cursor_of(to), rows, columns)

    def read(self, to: Grid, rows: Value, columns: Value | int | None = None) -> None:
        self._move(self.grid, to, rows, columns)

    def write(self, source: Grid, rows: Value, columns: Value | None = None) -> None:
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
    packed: Value

    def given(self, sequence: Value) -> Value:
        return index(at(self.lengths, INT64)[sequence * self.step])

    def extent(self, sequence: Value) -> Extent:
        start, stop, packed = Var(0), Var(self.room), self.packed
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
    all_queries: Positions
    all_keys: Positions
    before: Value
    after: Value
    from_end: Value
    statistics_in_blocks: Value
    out: Operand
    top: Operand = ABSENT
    total: Operand = ABSENT

    if TYPE_CHECKING:  # not fields
        dtype: DType
        scale: Value
        _offsets: Ptr

    def load(self: A, dtype: DType) -> A:
        """A kernel does this first, and calls the other methods on the result."""
        args = loaded(self)
        args.dtype, args._offsets = dtype, local(MAX_OPERANDS, INT64)
        args.scale = at(args.scale_address, FLOAT64)[0].to(dtype)
        for name, (_, kind) in kind_of(cast(Any, type(args))).fields.items():
            if kind.of is Scratch:
                part = getattr(args, name)
                setattr(args, name, Grid(args.scratch + part.offset, part.pitch, dtype.size, dtype))
        return args

    def items(self, begin: Value, end: Value, axes: int) -> Iterator[list[Value]]:
        """A loop over their indices in the grid."""
        place = local(axes, INT64)
        for item in loop(begin, end):
            seek(self.grid, place, item)
            yield [place[axis] for axis in range(axes)]

    def enter(self, number: Value) -> None:
        """Turns to one sequence. They are numbered split by split."""
        place, sequence = local(MAX_AXES, INT64), number % self.sequences
        seek(self.batch, place, number)
        for k in loop(0, self.operands):
            self._offsets[k] = offset_of(self.batch, place, k)
        self.sequence = sequence
        self.queries, self.keys = self.all_queries.extent(sequence), self.all_keys.extent(sequence)
        shift = where(self.from_end != 0, self.keys.length - self.queries.length, 0)
        self.low, self.high = shift - self.before, shift + self.after

    def enter_padding(self) -> None:
        """Turns to what follows the last packed sequence."""
        self.enter(index(0))
        extents = []
        for side in self.all_queries, self.all_keys:
            last = side.extent(side.used(self.sequences) - 1)
            end = last.start + last.room
            extents.append(Extent(end, index(0), side.room - end))
        self.queries, self.keys = extents

    def enter_block(self, number: Value, block: Value, size: Value) -> tuple[Value, Value, Value]:
        """Turns to a block as `Attention.blocks` numbers them, of `size` queries.

        Gives its first query, its number of queries, and how many of them are in the sequence.
        """
        low, high, first = Var(0), Var(1), Var(0)
        with when(self.all_queries.packed != 0):
            high.value = self.all_queries.used(self.sequences)
        with repeat_while(lambda: high.value - low.value > 1):
            middle = (low.value + high.value) >> 1
            start = clamp(self.all_queries.given(middle - 1), 0, self.all_queries.room)
            its_first = start // size + middle
            for variable, found in ((low, middle), (first, its_first)):
                variable.value = where(its_first <= block, found, variable.value)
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
        return Slab(grid, operand)

    def by_query(self, operand: Operand, head: Value, query: Value | int) -> Slab:
        return self.by_pair(operand, head, self.queries.start + query)

    def by_key(self, operand: Operand, head: Value, key: Value | int) -> Slab:
        return self.by_pair(operand, head, self.keys.start + key)

    def statistic(self, operand: Operand, head: Value, query: Value | int) -> Slab:
        earlier = self.queries.start * (self.heads - 1) + head * (self.queries.room - 1)
        skip = where(self.statistics_in_blocks != 0, earlier, 0)
        return self.by_query(operand, head, skip + query)
