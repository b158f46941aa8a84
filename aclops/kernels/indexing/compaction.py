"""Stream compaction and its inverse: for `masked_select`, `masked_scatter` and `nonzero`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from aclops.codegen import ir
from aclops.codegen.dsl import (
    BOOL, INT32, UINT8, DType, In, Out, OutAddress, Plan, Ptr, Table, Value, View, at, constant,
    copy_bytes, first_lanes, greater, iota, lanes_of, lesser, listed, local, loop, shuffle, target,
    traced_kernel, vectors, when, where,
)  # fmt: skip
from aclops.codegen.permute import chosen_first
from aclops.codegen.value import suffix
from aclops.kernels.elementwise.copy import as_bits, copy, dense, dense_output
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.bitmask import BLOCK, MASK_BITS, Bitmask, marked
from aclops.kernels.indexing.lookup import counter, unravel


def _packing_lanes(dtype: DType) -> int:
    """How many elements one shuffle packs: 1 where there is none. Narrow ones are widened."""
    return lanes_of(_widened(dtype)) if target().has_permutes and not dtype.is_complex else 1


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


@traced_kernel
def _move_marked(
    begin: Value, end: Value, bits: In, starts: In, size: Value, source: In, out: Out, *,
    packs: bool,
) -> None:  # fmt: skip
    lanes = _packing_lanes(out.dtype) if packs else _spreading_lanes(out.dtype)
    for block in loop(begin, end):
        start, stop = starts[block], starts[block + 1]
        whole, few = (source if packs else out) + block * BLOCK, (out if packs else source) + start
        for i, done, mask in marked(bits, size, block, lanes):
            if not packs:
                (whole + i).store(_spread(few + done, mask), mask)
            elif mask is None:
                few[done] = whole[i]
            else:
                # Whole vectors are stored where they fit, as the next one covers what is spoilt.
                values = (whole + i).load(lanes, _up_to(size - block * BLOCK - i, lanes))
                (few + done).store(_packed(values, mask), _up_to(stop - start - done, lanes))


def _move(plan: Plan, marks: Bitmask, source: View, out: View, packs: bool) -> None:
    out, source = as_bits(out, dense(plan, source))
    cost, fields = BLOCK * out.dtype.size * 3 * BYTE_COST, marks._asdict()
    plan.launch(_move_marked, marks.blocks, cost, **fields, source=source, out=out, packs=packs)


def pack(plan: Plan, marks: Bitmask, out: View, source: View) -> None:
    """Copies the marked elements of `source` to the front of `out`."""
    with dense_output(plan, out) as packed:
        _move(plan, marks, source, packed, packs=True)


def spread(plan: Plan, marks: Bitmask, out: View, original: View, source: View) -> None:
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
        repeated = [shuffle(column, column, (n // count for n in numbers)) for column in columns]
        result = repeated[0]
        for k in range(1, count):
            result = where(listed((n % count == k for n in numbers), BOOL), repeated[k], result)
        yield result


@traced_kernel
def _list_marked(
    begin: Value, end: Value, bits: In, starts: In, size: Value, shape: Table[Value], room: Value,
    total: In | None, out: Out, *, rank: int, by_axis: bool, number: DType,
) -> None:  # fmt: skip
    """By axis, the rows of `out` are `total` apart, or else `room`."""
    pitch = room if total is None else total[0]
    narrow, lanes, found = _packing_lanes(INT32), lanes_of(number), local(BLOCK + MASK_BITS, INT32)
    lengths = [shape[axis].to(number) for axis in range(1, rank)]
    for block in loop(begin, end):
        for i, done, mask in marked(bits, size, block, narrow):
            (found + done).store(_packed(iota(narrow, INT32) + i.to(INT32), mask))
        start, count = starts[block], starts[block + 1] - starts[block]
        for i, mask in vectors(count, lanes):
            flat = (found + i).load(lanes).to(number) + (block * BLOCK).to(number)
            columns = unravel(flat, lengths)
            if by_axis:
                for axis, column in enumerate(columns):
                    (out + (axis * pitch + start + i)).store(column, mask)
                continue
            for k, vector in enumerate(_interleaved(columns)):
                kept = None if mask is None else _up_to((count - i) * rank - k * lanes, lanes)
                (out + ((start + i) * rank + k * lanes)).store(vector, kept)


def coordinates(
    plan: Plan, marks: Bitmask, out: View, shape: Sequence[int], by_axis: bool = False
) -> None:
    """Lists the marks as coordinates in `shape`: a row for each mark, or one for each axis.

    The rows of a contiguous `out` follow each other, however few marks there are.
    """
    if not out.size:
        return
    with dense_output(plan, out) as listing:
        plan.launch(
            _list_marked, marks.blocks, BLOCK * 0.1 * len(shape), **marks._asdict(), shape=shape,
            room=out.shape[-1], total=marks.total if out.is_contiguous else None, out=listing,
            rank=len(shape), by_axis=by_axis, number=counter(marks.size),
        )  # fmt: skip


@traced_kernel
def _compact_rows(
    begin: Value, end: Value, count: In, rows: Value, room: Value, size: Value, out: OutAddress
) -> None:
    used, start = count[0], at(out, UINT8)
    with when(used < room):
        for row in loop(1, rows):
            copy_bytes(start + row * used * size, start + row * room * size, used * size)


def compact_rows(plan: Plan, out: View, axis: int, count: View) -> None:
    """Makes a contiguous `out`, filled up to `count` on one axis, contiguous in that shape."""
    rows, room = math.prod(out.shape[:axis]), out.shape[axis]
    if rows > 1 and out.size and out.is_contiguous:
        size = math.prod(out.shape[axis + 1 :]) * out.dtype.size
        cost = out.size * out.dtype.size * BYTE_COST
        plan.launch(_compact_rows, 1, cost, count=count, rows=rows, room=room, size=size, out=out)
