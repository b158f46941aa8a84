"""Bitmasks with prefix sums, the first pass of compaction: for `nonzero` and masked operators.

One pass turns the tensor into bits and counts each block. Sums of the counts then tell every
block where its elements go, so the blocks of a later pass are independent.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from aclops.codegen import ir
from aclops.codegen.dsl import (
    BOOL, INT64, Fault, In, Out, Plan, Ptr, Value, Var, View, ceil_div, count_ones, lesser, loop,
    mask_bits, repeat_while, stop_if, traced_kernel, trailing_zeros, vectors,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense
from aclops.kernels.elementwise.map import BYTE_COST

MASK_BITS = 64  # in each int64
BLOCK = 4096  # elements


class Bitmask(NamedTuple):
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


@traced_kernel
def _mark_blocks(begin: Value, end: Value, x: In, size: Value, bits: Out, counts: Out) -> None:
    for block in loop(begin, end):
        first, count = block * BLOCK, Var(0)
        for i, mask in vectors(lesser(size - first, BLOCK), MASK_BITS):
            bits[(first + i) >> 6] = found = mask_bits((x + (first + i)).load(MASK_BITS, mask) != 0)
            count.value += count_ones(found)
        counts[block] = count.value


@traced_kernel
def _sum_counts(
    begin: Value, end: Value, blocks: Value, least: Value, most: Value, starts: Out, count: Out,
    fault: Fault,
) -> None:  # fmt: skip
    total = Var(0)
    for block in loop(0, blocks):
        starts[block], total.value = total.value, lesser(total.value + starts[block], 1 << 62)
    stop_if((total.value < least) | (total.value > most), fault, total.value, most)
    starts[blocks] = count[0] = total.value


def sum_counts(
    plan: Plan, starts: View, allowed: tuple[int, int], fault: str, count: View | None = None
) -> None:
    """Replaces each count by the sum of those before it. The last entry only gets the total."""
    blocks, (least, most) = starts.size - 1, allowed
    plan.launch(
        _sum_counts, 1, blocks, blocks=blocks, least=least, most=most, starts=starts,
        count=count or starts.select(0, blocks), fault=fault,
    )  # fmt: skip


def mark(
    plan: Plan,
    x: View,
    allowed: tuple[int, int] | None = None,
    fault: str = "",
    count: View | None = None,
) -> Bitmask:
    """Finds the elements that are not zero, and stores their number in `count`.

    If it is not within `allowed`, `fault` gets it and the upper limit.
    """
    blocks = ceil_div(x.size, BLOCK)
    bits, starts = (plan.scratch((n,), INT64) for n in (ceil_div(x.size, MASK_BITS), blocks + 1))
    with plan.scope():
        x = x if x.is_contiguous else dense(plan, x, BOOL)
        cost = BLOCK * x.dtype.size * 2 * BYTE_COST
        plan.launch(_mark_blocks, blocks, cost, x=x, size=x.size, bits=bits, counts=starts)
    sum_counts(plan, starts, allowed or (0, x.size), fault, count)
    return Bitmask(bits, starts, x.size)


def marked(
    bits: Ptr, size: Value, block: Value, lanes: int
) -> Iterator[tuple[Value, Value, Value | None]]:
    """Covers the marks of a block by vectors, or one at a time.

    Gives the position in the block, the marks before it in the block, and a mask.
    """
    done = Var(0)
    for start in loop(0, lesser(size - block * BLOCK, BLOCK), MASK_BITS):
        left = Var(bits[(block * BLOCK + start) >> 6])
        with repeat_while(lambda rest=left: rest.value != 0):  # type: ignore[misc]
            if lanes == 1:
                yield start + trailing_zeros(left.value), done.value, None
                done.value += 1
                left.value &= left.value - 1
            else:
                for first in range(0, MASK_BITS, lanes):
                    piece = (left.value >> first) & ((1 << lanes) - 1)
                    yield start + first, done.value, _as_mask(piece, lanes)
                    done.value += count_ones(piece)
                left.value = 0


def _as_mask(number: Value, lanes: int) -> Value:
    bits = number.ref if lanes == MASK_BITS else ir.assign(f"trunc {number} to i{lanes}")
    return Value(BOOL, lanes, ir.assign(f"bitcast i{lanes} {bits} to <{lanes} x i1>"))
