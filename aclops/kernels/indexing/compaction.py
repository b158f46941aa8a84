"""Compaction: packs, spreads or lists the elements where a tensor is not zero.

One pass turns the tensor into bits and counts each block. Sums of the counts then tell every
block where its elements go, so the blocks of the last pass are independent.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aclops.codegen import ir
from aclops.codegen.control import Var, loop, repeat_while, vectors, when
from aclops.codegen.permute import chosen_first
from aclops.codegen.pointer import Ptr, at, local
from aclops.codegen.system import copy_bytes
from aclops.codegen.target import lanes_of, target
from aclops.codegen.value import Value, constant, suffix
from aclops.codegen.vector import (
    count_ones,
    first_lanes,
    greater,
    iota,
    lesser,
    listed,
    mask_bits,
    shuffle,
    trailing_zeros,
    where,
)
from aclops.core.dtypes import BOOL, INT32, INT64, UINT8, DType
from aclops.core.plan import Plan, ceil_div
from aclops.core.view import View
from aclops.kernels.copy import copy, dense, dense_output
from aclops.kernels.indexing.lookup import counter, unravel
from aclops.kernels.map import BYTE_COST
from aclops.kernels.ranges import ranged, run_ranges, stop_if

_WORD = 64  # bits
_BLOCK = 4096  # elements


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
        first, count = block * _BLOCK, Var(0)
        for i, mask in vectors(lesser(size - first, _BLOCK), _WORD):
            word = mask_bits((at(x, dtype) + (first + i)).load(_WORD, mask) != 0)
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
    blocks = ceil_div(x.size, _BLOCK)
    bits, starts = (plan.scratch((n,), INT64) for n in (ceil_div(x.size, _WORD), blocks + 1))
    marks = Marks(bits, starts, x.size)
    with plan.scope():
        x = x if x.is_contiguous else dense(plan, x, BOOL)
        cost = _BLOCK * x.dtype.size * 2 * BYTE_COST
        run_ranges(plan, _mark_blocks(dtype=x.dtype), blocks, cost, [x, x.size], [bits, starts])
    sum_counts(plan, starts, allowed or (0, x.size), fault, count)
    return marks


def _packing_lanes(dtype: DType) -> int:
    """How many elements one shuffle packs: 1 where there is none. Narrow ones are widened."""
    return lanes_of(_widened(dtype)) if target().has("avx2") and not dtype.is_complex else 1


def _spreading_lanes(dtype: DType) -> int:
    has_instruction = target().has_masks and (dtype.size >= 4 or target().has("avx512vbmi2"))
    return lanes_of(dtype) if has_instruction and not dtype.is_complex else 1


def _widened(dtype: DType) -> DType:
    return dtype if dtype.size >= 4 else INT32


def _up_to(count: Value, lanes: int) -> Value:
    return first_lanes(lesser(greater(count, 0), lanes), lanes)


def _marked(
    bits: Value, size: Value, block: Value, lanes: int
) -> Iterator[tuple[Value, Value, Value | None]]:
    """Covers the marks of a block by vectors, or one at a time.

    Gives the position in the block, the marks before it in the block, and a mask.
    """
    done = Var(0)
    for start in loop(0, lesser(size - block * _BLOCK, _BLOCK), _WORD):
        word = Var(at(bits, INT64)[(block * _BLOCK + start) >> 6])
        with repeat_while(lambda w=word: w.value != 0):  # type: ignore[misc]
            if lanes == 1:
                yield start + trailing_zeros(word.value), done.value, None
                done.value += 1
                word.value &= word.value - 1
            else:
                for first in range(0, _WORD, lanes):
                    piece = (word.value >> first) & ((1 << lanes) - 1)
                    yield start + first, done.value, _as_mask(piece, lanes)
                    done.value += count_ones(piece)
                word.value = 0


def _as_mask(word: Value, lanes: int) -> Value:
    bits = word.ref if lanes == _WORD else ir.assign(f"trunc {word} to i{lanes}")
    return Value(BOOL, lanes, ir.assign(f"bitcast i{lanes} {bits} to <{lanes} x i1>"))


def _packed(x: Value, mask: Value | None) -> Value:
    """The lanes in the mask, moved to the front."""
    return x if mask is None else chosen_first(x.to(_widened(x.dtype)), mask, keep_rest=False)


def _spread(source: Ptr, mask: Value | None) -> Value:
    """Consecutive elements, loaded into the lanes of the mask."""
    if mask is None:
        return source.load(1)
    zero = constant(0, source.dtype, mask.lanes)
    name = f"llvm.masked.expandload.{suffix(zero)}"
    ref = ir.call(zero.type, name, source.typed, mask.typed, zero.typed)
    return Value(zero.dtype, zero.lanes, ref)


@ranged
def _move_marked(
    begin: Value, end: Value, fault: Ptr, bits: Value, starts: Value, size: Value,
    source: Value, out: Value, *, dtype: DType, packs: bool,
) -> None:  # fmt: skip
    lanes = _packing_lanes(dtype) if packs else _spreading_lanes(dtype)
    for block in loop(begin, end):
        whole = at(source if packs else out, dtype) + block * _BLOCK
        start, stop = (at(starts, INT64)[block + k] for k in (0, 1))
        few = at(out if packs else source, dtype) + start
        for i, done, mask in _marked(bits, size, block, lanes):
            if not packs:
                (whole + i).store(_spread(few + done, mask), mask)
            elif mask is None:
                few[done] = whole[i]
            else:
                # Whole vectors are stored where they fit, as the next one covers what is spoilt.
                values = (whole + i).load(lanes, _up_to(size - block * _BLOCK - i, lanes))
                (few + done).store(_packed(values, mask), _up_to(stop - start - done, lanes))


def _move(plan: Plan, marks: Marks, source: View, out: View, packs: bool) -> None:
    body = _move_marked(dtype=out.dtype.raw, packs=packs)
    cost = _BLOCK * out.dtype.size * 3 * BYTE_COST
    run_ranges(plan, body, marks.blocks, cost, [*marks, dense(plan, source)], [out])


def pack(plan: Plan, marks: Marks, out: View, source: View) -> None:
    """Copies the marked elements of `source` to the front of `out`."""
    with dense_output(plan, out) as packed:
        _move(plan, marks, source, packed, packs=True)


def spread(plan: Plan, marks: Marks, out: View, original: View, source: View) -> None:
    """Stores `original`, with the first elements of `source` in the marked places."""
    with dense_output(plan, out) as whole:
        if not (out == original and out.is_contiguous):
            copy(plan, whole, original)
        _move(plan, marks, source, whole, packs=False)


def _interleaved(columns: Sequence[Value]) -> Iterator[Value]:
    """The vectors that hold lane 0 of every column, then lane 1, and so on."""
    count, lanes = len(columns), columns[0].lanes
    for first in range(0, count * lanes, lanes):
        numbers = range(first, first + lanes)
        parts = [shuffle(column, column, (n // count for n in numbers)) for column in columns]
        result = parts[0]
        for k in range(1, count):
            result = where(listed((n % count == k for n in numbers), BOOL), parts[k], result)
        yield result


@ranged
def _list_marked(
    begin: Value, end: Value, fault: Ptr, bits: Value, starts: Value, size: Value,
    shape: Value, pitch: Value, out: Value, *, rank: int, by_axis: bool, number: DType,
) -> None:  # fmt: skip
    narrow, lanes, found = _packing_lanes(INT32), lanes_of(number), local(_BLOCK + _WORD, INT32)
    lengths = [at(shape, INT64)[axis].to(number) for axis in range(1, rank)]
    for block in loop(begin, end):
        for i, done, mask in _marked(bits, size, block, narrow):
            (found + done).store(_packed(iota(narrow, INT32) + i.to(INT32), mask))
        start = at(starts, INT64)[block]
        count = at(starts, INT64)[block + 1] - start
        for i, mask in vectors(count, lanes):
            flat = (found + i).load(lanes).to(number) + (block * _BLOCK).to(number)
            columns = unravel(flat, lengths)
            if by_axis:
                for axis, column in enumerate(columns):
                    (at(out, INT64) + (axis * at(pitch, INT64)[0] + start + i)).store(column, mask)
                continue
            for k, vector in enumerate(_interleaved(columns)):
                kept = None if mask is None else _up_to((count - i) * rank - k * lanes, lanes)
                (at(out, INT64) + ((start + i) * rank + k * lanes)).store(vector, kept)


def coordinates(
    plan: Plan, marks: Marks, out: View, shape: Sequence[int], by_axis: bool = False
) -> None:
    """Lists the marks as coordinates in `shape`: a row for each mark, or one for each axis.

    The rows of a contiguous `out` follow each other, however few marks there are.
    """
    if not out.size:
        return
    pitch = marks.total if out.is_contiguous else plan.constant(out.shape[-1], INT64)
    body = _list_marked(rank=len(shape), by_axis=by_axis, number=counter(marks.size))
    with dense_output(plan, out) as listing:
        inputs: list[View | int] = [*marks, plan.constant(shape, INT64), pitch]
        run_ranges(plan, body, marks.blocks, _BLOCK * 0.1 * len(shape), inputs, [listing])


@ranged
def _close_gaps(
    begin: Value, end: Value, fault: Ptr, count: Value, rows: Value, room: Value, size: Value,
    out: Value,
) -> None:  # fmt: skip
    used, start = at(count, INT64)[0], at(out, UINT8)
    with when(used < room):
        for row in loop(1, rows):
            copy_bytes(start + row * used * size, start + row * room * size, used * size)


def close_gaps(plan: Plan, out: View, axis: int, count: View) -> None:
    """Makes a contiguous `out`, filled up to `count` on one axis, contiguous in that shape."""
    rows = math.prod(out.shape[:axis])
    if rows > 1 and out.size and out.is_contiguous:
        size = math.prod(out.shape[axis + 1 :]) * out.dtype.size
        cost = out.size * out.dtype.size * BYTE_COST
        run_ranges(plan, _close_gaps(), 1, cost, [count, rows, out.shape[axis], size], [out])
