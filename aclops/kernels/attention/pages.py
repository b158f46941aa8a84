"""Paged attention's block table: finds the runs of keys that lie together in a cache."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT32, INT64, Fault, InAddress, Struct, Value, Var, at, either, index, lesser, repeat_while,
    report, when, where,
)  # fmt: skip
from aclops.kernels.attention.arguments import is_set
from aclops.kernels.attention.problem import Attention
from aclops.kernels.indexing.lookup import below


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


def block_table(problem: Attention) -> BlockTable | None:
    if (table := problem.block_table) is None:
        return None
    down, across = (stride * table.dtype.size for stride in table.strides)
    return BlockTable(
        address=table, row_stride=down, stride=across, is_wide=table.dtype is INT64,
        blocks=problem.key.shape[1], block_size=problem.key.shape[-2],
    )  # fmt: skip
