"""Compaction: packs, spreads or lists the elements that are marked."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from aclops.codegen import ir
from aclops.codegen.dsl import (
    BOOL, INT32, INT64, UINT8, DType, Plan, Ptr, Value, View, at, constant, copy_bytes, first_lanes,
    greater, iota, lanes_of, lesser, listed, local, loop, shuffle, target, vectors, when, where,
)  # fmt: skip
from aclops.codegen.permute import chosen_first
from aclops.codegen.value import suffix
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.lookup import counter, unravel
from aclops.kernels.indexing.marks import BLOCK, WORD, Marks, marked
from aclops.kernels.spans import ranged, run_ranges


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
        whole = at(source if packs else out, dtype) + block * BLOCK
        start, stop = (at(starts, INT64)[block + k] for k in (0, 1))
        few = at(out if packs else source, dtype) + start
        for i, done, mask in marked(bits, size, block, lanes):
            if not packs:
                (whole + i).store(_spread(few + done, mask), mask)
            elif mask is None:
                few[done] = whole[i]
            else:
                # Whole vectors are stored where they fit, as the next one covers what is spoilt.
                values = (whole + i).load(lanes, _up_to(size - block * BLOCK - i, lanes))
                (few + done).store(_packed(values, mask), _up_to(stop - start - done, lanes))


def _move(plan: Plan, marks: Marks, source: View, out: View, packs: bool) -> None:
    body = _move_marked(dtype=out.dtype.raw, packs=packs)
    cost = BLOCK * out.dtype.size * 3 * BYTE_COST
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
    narrow, lanes, found = _packing_lanes(INT32), lanes_of(number), local(BLOCK + WORD, INT32)
    lengths = [at(shape, INT64)[axis].to(number) for axis in range(1, rank)]
    for block in loop(begin, end):
        for i, done, mask in marked(bits, size, block, narrow):
            (found + done).store(_packed(iota(narrow, INT32) + i.to(INT32), mask))
        start = at(starts, INT64)[block]
        count = at(starts, INT64)[block + 1] - start
        for i, mask in vectors(count, lanes):
            flat = (found + i).load(lanes).to(number) + (block * BLOCK).to(number)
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
        run_ranges(plan, body, marks.blocks, BLOCK * 0.1 * len(shape), inputs, [listing])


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
