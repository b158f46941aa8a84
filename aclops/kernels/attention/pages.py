"""Paged attention's block table: finds the runs of keys that lie together in a cache."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT32, INT64, Fault, InAddress, OutAddress, Plan, Shape, Struct, Value, Var, View, at, either,
    index, lesser, loop, repeat_while, report, stop_if, traced_kernel, when, where,
)  # fmt: skip
from aclops.kernels.attention.arguments import is_set
from aclops.kernels.indexing.lookup import below, out_of_range


class Run(NamedTuple):
    """Keys that follow each other in one block."""

    skip: Value  # the keys of the range that come before it
    length: Value
    block: Value  # 0 without a table
    row: Value  # of its first key, in the block or else in the sequence


class BlockTable(Struct):
    """The strides count bytes."""

    address: InAddress
    row_stride: Value
    stride: Value
    is_wide: Value  # int64, not int32
    blocks: Value  # of the cache
    block_size: Value

    def entry(self, sequence: Value, column: Value, fault: Fault) -> Value:
        """Block 0 stands in for one that the cache does not have."""
        place, found = self.address + sequence * self.row_stride + column * self.stride, Var(0)
        for is_wide in either(self.is_wide != 0):
            found.value = index(at(place, INT64 if is_wide else INT32)[0])
        with when(~below(found.value, self.blocks), rare=True):
            report(fault, found.value, self.blocks)
            found.value = 0
        return found.value

    def runs(
        self, sequence: Value, start: Value, count: Value, most: Value, fault: Fault
    ) -> Iterator[Run]:
        """A loop over a range of a sequence's keys, at `most` so many at a time."""
        done, is_paged = Var(0), is_set(self.address)
        with repeat_while(lambda: done.value < count):
            skip, block = done.value, Var(0)
            row, length = Var(start + skip), lesser(count - skip, most)
            with when(is_paged):
                block.value = self.entry(sequence, row.value // self.block_size, fault)
                row.value %= self.block_size
            length = where(is_paged, lesser(length, self.block_size - row.value), length)
            yield Run(skip, length, block.value, row.value)
            done.value = skip + length


def block_table(table: View, blocks: int, block_size: int) -> tuple[BlockTable, str]:
    """Also gives the message of its fault."""
    down, across = (stride * table.dtype.size for stride in table.strides)
    found = BlockTable(
        address=table, row_stride=down, stride=across, is_wide=table.dtype is INT64, blocks=blocks,
        block_size=block_size,
    )  # fmt: skip
    return found, out_of_range(table, "the cache's blocks")


class _Sequences(Struct):
    count: Value
    lengths: InAddress
    are_ends: Value  # after a first 0
    starts: InAddress
    room: Value  # the positions that a row of the table covers


@traced_kernel
def _list_slots(
    begin: Value, end: Value, out: OutAddress, most: Value, table: BlockTable,
    sequences: _Sequences, bad_block: Fault, bad_range: Fault,
) -> None:  # fmt: skip
    slots, lengths, done = at(out, INT64), at(sequences.lengths, INT64), Var(0)
    for k in loop(0, sequences.count):
        length = lengths[k + sequences.are_ends] - sequences.are_ends * lengths[k]
        start = Var(0)
        with when(is_set(sequences.starts)):
            start.value = at(sequences.starts, INT64)[k]
        stop_if((length < 0) | (start.value < 0), bad_range, start.value, length)
        first = start.value - start.value % table.block_size
        stop_if((length > 0) & (length > sequences.room - first), bad_range, start.value, length)
        count = lesser(length, most - done.value)
        for run in table.runs(k, first, count, count, bad_block):
            for i in loop(0, run.length):
                slots[done.value + run.skip + i] = run.block * table.block_size + run.row + i
        done.value += count
    for i in loop(done.value, most):
        slots[i] = -1


def list_slots(
    plan: Plan, out: View, table: View, cache: Shape, lengths: View, starts: View | None,
    are_ends: bool,
) -> None:  # fmt: skip
    """Those of each sequence in turn, and then -1. The vectors are contiguous int64.

    `cache` has the number of blocks and their size. A start is rounded down to its block.
    """
    (count, width), (found, bad_block) = table.shape, block_table(table, *cache)
    sequences = _Sequences(
        count=count, lengths=lengths, are_ends=are_ends, starts=starts, room=width * cache[1]
    )
    plan.launch(
        _list_slots, 1, out.size + 10 * count, out=out, most=out.size, table=found,
        sequences=sequences, bad_block=bad_block,
        bad_range=f"a sequence has {{1}} tokens from position {{0}}, outside {table.name}",
    )  # fmt: skip
