"""Marks: where a tensor is not zero.

One pass turns the tensor into bits and counts each block. Sums of the counts then tell every
block where its elements go, so the blocks of a later pass are independent.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from aclops.codegen import ir
from aclops.codegen.dsl import (
    BOOL, INT64, DType, Plan, Ptr, Value, Var, View, at, ceil_div, count_ones, lesser, loop,
    mask_bits, repeat_while, trailing_zeros, vectors,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.spans import ranged, run_ranges, stop_if

WORD = 64  # bits
BLOCK = 4096  # elements


class Marks(NamedTuple):
    """Which of `size` elements are set, in row-major order."""

    bits: View
    starts: View  # for each block and for the end: how many are set before it
    size: int

    @property
    def blocks(self) -> int:
        return self.starts.size - 1

    @property
    def total(self) -> View:
        return self.starts.select(0, self.blocks)


@ranged
def _mark_blocks(
    begin: Value, end: Value, fault: Ptr, x: Value, size: Value, bits: Value, counts: Value, *,
    dtype: DType,
) -> None:  # fmt: skip
    for block in loop(begin, end):
        first, count = block * BLOCK, Var(0)
        for i, mask in vectors(lesser(size - first, BLOCK), WORD):
            word = mask_bits((at(x, dtype) + (first + i)).load(WORD, mask) != 0)
            at(bits, INT64)[(first + i) >> 6] = word
            count.value += count_ones(word)
        at(counts, INT64)[block] = count.value


@ranged
def _sum_counts(
    begin: Value, end: Value, fault: Ptr, blocks: Value, least: Value, most: Value,
    starts: Value, count: Value,
) -> None:  # fmt: skip
    total, entries = Var(0), at(starts, INT64)
    for block in loop(0, blocks):
        entries[block], total.value = total.value, lesser(total.value + entries[block], 1 << 62)
    stop_if((total.value < least) | (total.value > most), fault, total.value, most)
    entries[blocks] = at(count, INT64)[0] = total.value


def sum_counts(
    plan: Plan, starts: View, allowed: tuple[int, int], fault: str, count: View | None = None
) -> None:
    """Replaces each count by the sum of those before it. The last entry only gets the total."""
    blocks = starts.size - 1
    outputs = [starts, count or starts.select(0, blocks)]
    run_ranges(plan, _sum_counts(), 1, blocks, [blocks, *allowed], outputs, fault)


def mark(
    plan: Plan,
    x: View,
    allowed: tuple[int, int] | None = None,
    fault: str = "",
    count: View | None = None,
) -> Marks:
    """Finds the elements that are not zero, and stores their number in `count`.

    If it is not within `allowed`, `fault` gets it and the upper limit.
    """
    blocks = ceil_div(x.size, BLOCK)
    bits, starts = (plan.scratch((n,), INT64) for n in (ceil_div(x.size, WORD), blocks + 1))
    marks = Marks(bits, starts, x.size)
    with plan.scope():
        x = x if x.is_contiguous else dense(plan, x, BOOL)
        cost = BLOCK * x.dtype.size * 2 * BYTE_COST
        run_ranges(plan, _mark_blocks(dtype=x.dtype), blocks, cost, [x, x.size], [bits, starts])
    sum_counts(plan, starts, allowed or (0, x.size), fault, count)
    return marks


def marked(
    bits: Value, size: Value, block: Value, lanes: int
) -> Iterator[tuple[Value, Value, Value | None]]:
    """Covers the marks of a block by vectors, or one at a time.

    Gives the position in the block, the marks before it in the block, and a mask.
    """
    done = Var(0)
    for start in loop(0, lesser(size - block * BLOCK, BLOCK), WORD):
        word = Var(at(bits, INT64)[(block * BLOCK + start) >> 6])
        with repeat_while(lambda w=word: w.value != 0):  # type: ignore[misc]
            if lanes == 1:
                yield start + trailing_zeros(word.value), done.value, None
                done.value += 1
                word.value &= word.value - 1
            else:
                for first in range(0, WORD, lanes):
                    piece = (word.value >> first) & ((1 << lanes) - 1)
                    yield start + first, done.value, _as_mask(piece, lanes)
                    done.value += count_ones(piece)
                word.value = 0


def _as_mask(word: Value, lanes: int) -> Value:
    bits = word.ref if lanes == WORD else ir.assign(f"trunc {word} to i{lanes}")
    return Value(BOOL, lanes, ir.assign(f"bitcast i{lanes} {bits} to <{lanes} x i1>"))
