"""The arguments of a step, by name: how planning lays them out, and how a routine reads them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from aclops.codegen.dsl import (
    FLOAT64, INT64, UINT8, DType, Plan, Ptr, Routine, Value, Var, View, at, greater, index, lesser,
    local, loop, repeat_while, round_up, when, where,
)  # fmt: skip
from aclops.codegen.legacy import Addresses, In, kernel
from aclops.codegen.math.floats import clamp
from aclops.codegen.traced import call
from aclops.core import frame
from aclops.kernels.attention.problem import UNLIMITED, Attention
from aclops.kernels.gemm.pack import NO_MOVER, mover
from aclops.kernels.iter.adapters import Grid

# The strides of a buffer's rows and columns, as far as a mover cares. The last is for one value
# in each row, repeated.
AS_ROWS, AS_COLUMNS, REPEATED = (0, 1), (1, 0), (1, 0)
# An operand's words. A stride follows for each batch axis, from the innermost.
_HEAD, _ROW, _COLUMN, _MOVER, _TURNED, _OPERAND_WORDS = range(6)
BY_KEY = ("key", "value", "grad_key", "grad_value")
_BY_BOTH = ("bias", "mask", "grad_bias")
_ABSENT = View(frame.ZERO, UINT8, (), ())

Names: TypeAlias = tuple[tuple[str, ...], tuple[str, ...]]  # of the operands and of the numbers
Slabs: TypeAlias = Mapping[str, tuple[View | None, tuple[int, int] | None]]


def pitch_of(length: int, dtype: DType) -> int:
    """Bytes between the rows of a buffer: an odd number of lines, to spread them over the cache."""
    return round_up(length * dtype.size, 64) | 64


@kernel
def each_item(begin: int, end: int, addresses: In, words: In, body: int) -> None:
    for item in range(begin, end):
        call(body, item, addresses, words)


def _geometry(problem: Attention) -> dict[str, int]:
    queries, keys = problem.query.shape[-2], problem.key.shape[-2]
    pairs = [view.shape[-2:] for view in (problem.bias, problem.mask) if view]
    given = problem.query_lengths, problem.key_lengths
    steps = [view.strides[0] if view else 0 for view in given]
    return {
        "sequences": problem.sequences, "heads": problem.heads, "packed": problem.packed,
        "key_group": problem.heads // problem.key.shape[-3], "key_size": problem.sizes[0],
        "value_group": problem.heads // problem.value.shape[-3], "value_size": problem.sizes[1],
        "query_room": queries, "most_queries": min([queries, *(pair[0] for pair in pairs)]),
        "key_room": keys, "most_keys": min([keys, *(pair[1] for pair in pairs)]),
        "query_step": steps[0], "key_step": steps[1], "from_end": problem.from_end,
        "statistics_in_blocks": problem.statistics_in_blocks,
        "before": max(min(problem.before, UNLIMITED), -UNLIMITED),
        "after": max(min(problem.after, UNLIMITED), -UNLIMITED),
    }  # fmt: skip


def add_step(
    plan: Plan, problem: Attention, body: Callable[..., Routine], items: int, nanoseconds: float,
    *, reads: Slabs, writes: Slabs, numbers: Mapping[str, int], buffers: Mapping[str, int],
    parts: int = 1, products: Sequence[int] = (), name: str, **settings: Any,
) -> None:  # fmt: skip
    """Runs `body(item, addresses, words, names=, dtype=, **settings)`, which makes a `Job`.

    An operand comes with the layout of the buffer that it is moved to or from, if it is moved.
    It may have an axis of `parts` before its batch axes. `buffers` has the bytes of each.
    `products` has the length of each product that a score is in, by default `problem.sizes`.
    """
    compute, batch, used = problem.compute, (parts, *problem.batch), 0
    table = {**_geometry(problem), **numbers, "axes": len(batch)}
    for buffer, size in buffers.items():
        table[buffer], used = used, used + round_up(size, 64)
    words = [*table.values(), *reversed(batch)]
    for operand, (view, layout) in {**reads, **writes}.items():
        if view is None:
            words += [0] * (_OPERAND_WORDS + len(batch))
            continue
        strides = [n * view.dtype.size for n in view.expand((*batch, *view.shape[-3:])).strides]
        sides = [(view.dtype, view.strides), (compute, layout or ())]
        source, to = sides if operand in reads else reversed(sides)
        words += [*strides[-3:], *(mover(*source, *to) if layout else NO_MOVER)]
        words += reversed(strides[:-3])
    scale = problem.scale or plan.constant(max(problem.sizes[0], 1) ** -0.5, FLOAT64)
    inputs = [scale, problem.query_lengths, problem.key_lengths]
    inputs += [view for view, _ in reads.values()]
    outputs = [view for view, _ in writes.values()]
    outputs.append(plan.scratch((used,), UINT8, per_worker=True))
    addresses = Addresses(*([view or _ABSENT for view in views] for views in (inputs, outputs)))
    compiled = body(names=((*reads, *writes), tuple(table)), dtype=compute, **settings)
    cost = 30 + nanoseconds / max(items, 1)
    flops = 2 * problem.scores * sum(products or problem.sizes)
    plan.step(each_item, items, cost, addresses, words, compiled, name=name, flops=flops)


class Slab(NamedTuple):
    """One head of an operand, from some position on."""

    grid: Grid
    words: Ptr

    @property
    def is_moved(self) -> Value:
        """It is false for an operand that is absent, or is used in place."""
        moved: Value = self.words[_MOVER] != 0
        return moved

    def _move(self, source: Grid, to: Grid, rows: Value | int, columns: Value | int) -> None:
        turned, cursors = self.words[_TURNED] != 0, local(6, INT64)
        for k, (address, down, across, _) in enumerate((source, to)):
            steps = where(turned, across, down), where(turned, down, across)
            cursors[3 * k], cursors[3 * k + 1], cursors[3 * k + 2] = address, *steps
        with when(self.is_moved & (index(rows) > 0) & (index(columns) > 0)):
            sizes = where(turned, columns, rows), where(turned, rows, columns)
            call(self.words[_MOVER], cursors, *sizes, 0)

    def read(self, to: Grid, rows: Value | int, columns: Value | int) -> None:
        self._move(self.grid, to, rows, columns)

    def write(self, source: Grid, rows: Value | int, columns: Value | int) -> None:
        self._move(source, self.grid, rows, columns)


class Extent(NamedTuple):
    """The queries or the keys of one sequence."""

    start: Value
    length: Value
    room: Value  # the positions that it has in the tensors, which all get a result


class Job:
    """One item of a step, in traced code. Each number of the step is an attribute."""

    def __init__(self, addresses: Value, words: Value, names: Names, dtype: DType) -> None:
        self._operands, self._numbers = names
        self._addresses, self._words, self.dtype = at(addresses, INT64), at(words, INT64), dtype
        self._batch = self._words + len(self._numbers)
        self._bases = local(len(self._operands), INT64)
        self.scale_address: Value = self._addresses[0]
        self.scale: Value = at(self.scale_address, FLOAT64)[0].to(dtype)

    def __getattr__(self, name: str) -> Value:
        number: Value = self._words[self._numbers.index(name)]
        return number

    def buffer(self, name: str) -> Value:
        """Its address."""
        address: Value = self._addresses[3 + len(self._operands)] + getattr(self, name)
        return address

    def rows(self, name: str, pitch: Value | int) -> Grid:
        """A buffer as a matrix."""
        return Grid(self.buffer(name), pitch, self.dtype.size, self.dtype)

    def _words_of(self, operand: Value | int) -> Ptr:
        return self._batch + (self.axes + (self.axes + _OPERAND_WORDS) * operand)

    def _extent(self, side: int, sequence: Value) -> Extent:
        room, most, step = (
            (self.query_room, self.most_queries, self.query_step),
            (self.key_room, self.most_keys, self.key_step),
        )[side]
        start, stop, given = Var(0), Var(room), self._addresses[1 + side]
        with when(given != 0):
            with when((self.packed != 0) & (sequence > 0)):
                start.value = clamp(at(given, INT64)[(sequence - 1) * step], 0, room)
            stop.value = clamp(at(given, INT64)[sequence * step], start.value, room)
        length = stop.value - start.value
        return Extent(start.value, lesser(length, most), where(self.packed != 0, length, room))

    def enter(self, number: Value) -> None:
        """Turns to one sequence. They are numbered part by part."""
        count, rest = len(self._operands), Var(number)
        for k in loop(0, count):
            self._bases[k] = self._addresses[3 + k]
        for axis in loop(0, self.axes):
            with when(rest.value > 0):
                place, rest.value = rest.value % self._batch[axis], rest.value // self._batch[axis]
                for k in loop(0, count):
                    self._bases[k] += place * self._words_of(k)[_OPERAND_WORDS + axis]
        self.queries, self.keys = (self._extent(k, number % self.sequences) for k in (0, 1))
        shift = where(self.from_end != 0, self.keys.length - self.queries.length, 0)
        self.low, self.high = shift - self.before, shift + self.after

    def _used(self, side: int) -> Value:
        """The number of packed sequences without those that are left out, but at least 1."""
        ends, count = at(self._addresses[1 + side], INT64), Var(self.sequences)
        step = (self.query_step, self.key_step)[side]
        with repeat_while(lambda: (count.value > 1) & (ends[(count.value - 1) * step] == 0)):
            count.value -= 1
        return count.value

    def enter_padding(self) -> None:
        """Turns to what follows the last packed sequence."""
        self.enter(index(0))
        extents = []
        for side, room in enumerate((self.query_room, self.key_room)):
            last = self._extent(side, self._used(side) - 1)
            end = last.start + last.room
            extents.append(Extent(end, index(0), room - end))
        self.queries, self.keys = extents

    def enter_block(self, number: Value, block: Value) -> tuple[Value, Value, Value]:
        """Turns to a block as `Attention.blocks` numbers them, of `self.block` queries.

        Gives its first query, its number of queries, and how many of them are in the sequence.
        """
        low, high, first = Var(0), Var(1), Var(0)
        with when(self.packed != 0):
            high.value = self._used(0)
        with repeat_while(lambda: high.value - low.value > 1):
            middle = (low.value + high.value) >> 1
            start = at(self._addresses[1], INT64)[(middle - 1) * self.query_step]
            its_first = clamp(start, 0, self.query_room) // self.block + middle
            for variable, new in ((low, middle), (first, its_first)):
                variable.value = where(its_first <= block, new, variable.value)
            high.value = where(its_first <= block, high.value, middle)
        self.enter(number + low.value)
        top = (block - first.value) * self.block
        return top, *self.counts(top, self.block)

    def counts(self, top: Value, most: Value | int) -> tuple[Value, Value]:
        """From `top` on: the queries that get a result, and those that are in the sequence."""
        return clamp(self.queries.room - top, 0, most), clamp(self.queries.length - top, 0, most)

    def seen(self, top: Value, count: Value) -> tuple[Value, Value]:
        """The first key that one of these queries sees, and the one after the last."""
        stop = lesser(top + count + self.high, self.keys.length)
        return greater(top + self.low, 0), where((count > 0) & (self.low <= self.high), stop, 0)

    def slab(self, name: str, head: Value, row: Value | int, column: Value | int = 0) -> Slab:
        number = self._operands.index(name)
        words, start = self._words_of(number), self.keys if name in BY_KEY else self.queries
        row = row if name in _BY_BOTH else start.start + row
        if name in ("top", "total"):
            earlier = start.start * (self.heads - 1) + head * (start.room - 1)
            row += where(self.statistics_in_blocks != 0, earlier, 0)
        address = self._bases[number] + head * words[_HEAD] + row * words[_ROW]
        grid = Grid(address + column * words[_COLUMN], words[_ROW], words[_COLUMN], self.dtype)
        return Slab(grid, words)
