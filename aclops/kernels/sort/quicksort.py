"""Vector quicksort and quickselect, for `sort`, `topk` and `median`: it orders a range of ranks.

Each partition moves its records from one of two buffers to the other, and a network finishes the
short ranges. After an uneven split the next pivot halves the range of values instead of guessing
the median, so no input takes more than a pass or two for each bit of a record.
"""

from __future__ import annotations

from typing import Any

from aclops.codegen.dsl import (
    INT64, UINT8, Fn, Ptr, Value, Var, at, copy_bytes, count_ones, either, first_lanes, fold,
    greater, index, lesser, local, loop, mask_bits, repeat_while, routine, when, where,
)  # fmt: skip
from aclops.codegen.permute import chosen_first
from aclops.kernels.sort.network import sort_lanes, sort_vectors
from aclops.kernels.sort.records import Records, RecordType

# The smaller part of a split goes first, so each waiting range is twice as long as the next.
_MAX_WAITING = 64
_UNROLL = 4
# Even where a network this large spills, it costs less than one more partition.
_LEAF_REGISTERS = 16


class Quicksort(Fn):
    def __call__(self, records: Any, spare: Any, total: Any, first: Any, last: Any) -> Any: ...


class Partition(Fn):
    def __call__(self, to: Ptr, source: Ptr, count: int, pivot: Ptr) -> Any: ...


def _sort_leaf(record: RecordType, to: Value, source: Value, count: Value, vectors: int) -> None:
    """Sorts with the smallest network, of at most so many vectors, that holds the records."""
    if vectors == 1:
        record.store(to, sort_lanes(record.load(source, count)), count)
        return
    half = vectors // 2 * record.lanes
    for is_short in either(count <= half):
        if is_short:
            _sort_leaf(record, to, source, count, vectors // 2)
            continue
        places = [(None if k < half else count, k) for k in range(0, 2 * half, record.lanes)]
        ordered = sort_vectors([record.load(source, *place) for place in places])
        for records, place in zip(ordered, places, strict=True):
            record.store(to, records, *place)


def _split(records: Records, mask: Value, *, keep_rest: bool) -> tuple[Records, Value]:
    moved = records.each(lambda limb: chosen_first(limb, mask, keep_rest=keep_rest))
    return moved, count_ones(mask_bits(mask))


def _partition(record: RecordType, to: Value, source: Value, count: Value, pivot: Records) -> Value:
    """Moves the records up to the pivot to the front of `to`, and counts them."""
    size, lanes = record.size, record.lanes
    # The odd records go first. The gap in `to` is then a whole number of vectors, so a full store
    # at each of its ends spoils nothing.
    odd = count & (lanes - 1)
    records, present = record.load(source, odd), first_lanes(odd, lanes)
    is_low = records <= pivot
    lows, low_count = _split(records, is_low & present, keep_rest=False)
    highs, high_count = _split(records, ~is_low & present, keep_rest=False)
    record.store(to, lows, low_count)
    record.store(to + (count - high_count) * size, highs, high_count)
    front = Var(low_count)

    def move(start: Value, vectors: int) -> None:
        # All the loads come before the stores, whose addresses are known late.
        loaded = [record.load(source + start * size, None, k * lanes) for k in range(vectors)]
        splits = [_split(records, records <= pivot, keep_rest=True) for records in loaded]
        for k, (records, low_count) in enumerate(splits, 1):
            record.store(to + front.value * size, records)
            record.store(to + (front.value + (count - start - k * lanes)) * size, records)
            front.value += low_count

    singles = count & (_UNROLL * lanes - 1)
    for i in loop(odd, singles, lanes):
        move(i, 1)
    for i in loop(singles, count, _UNROLL * lanes):
        move(i, _UNROLL)
    return front.value


@routine
def partition(to: Value, source: Value, count: Value, pivot: Value, *, record: RecordType) -> Value:
    """`pivot` is the address of a record."""
    return _partition(record, to, source, count, record.load(pivot, lanes=1))


def _likely_median(record: RecordType, source: Value, count: Value) -> Records:
    step = (count - record.lanes) >> 3
    a, b, c = (record.load(source + k * step * record.size) for k in (1, 4, 7))
    low, high = a.exchange(b)
    medians = sort_lanes(low.exchange(high.exchange(c)[0])[1])
    return medians.shuffle(medians, [(record.lanes - 1) // 2])


def _middle_value(record: RecordType, source: Value, count: Value) -> tuple[Records, Value]:
    """A pivot that halves the range of the first limb that varies, and whether any does."""
    first = record.load(source)
    bounds = [(Var(limb), Var(limb)) for limb in first.limbs]
    for i in loop(0, count, record.lanes):
        records = record.load(source + lesser(i, count - record.lanes) * record.size)
        for (low, high), limb in zip(bounds, records.limbs, strict=True):
            low.value, high.value = lesser(low.value, limb), greater(high.value, limb)
    limbs, varies = [], index(0) != 0
    for low, high in bounds:
        least, most = fold(low.value, lesser).bits("i"), fold(high.value, greater).bits("i")
        limbs.append(where(varies, most, (least & most) + ((least ^ most) >> 1)).bits(record.limb))
        varies |= least != most
    return Records(limbs), varies


@routine
def quicksort(
    records: Value, spare: Value, total: Value, first: Value, last: Value, *, record: RecordType
) -> None:
    """Puts the ranks from `first` to `last` in their places in `records`. The rest is spoilt."""
    size, vectors = record.size, _LEAF_REGISTERS // record.limbs
    starts, counts, buffers, unevens = (local(_MAX_WAITING, INT64) for _ in range(4))
    waiting, pivot = Var(0), local(record.limbs, record.limb).address

    def push(start: Value, count: Value, buffer: Value, uneven: Value | int) -> None:
        top = waiting.value
        starts[top], counts[top], buffers[top], unevens[top] = start, count, buffer, uneven
        waiting.value += ((count > 0) & (start < last) & (start + count > first)).to(INT64)

    def divide(start: Value, count: Value, buffer: Value) -> None:
        other = records + spare - buffer
        to, source = other + start * size, buffer + start * size
        lows = _partition(record, to, source, count, record.load(pivot, lanes=1))
        few, lows_are_few = lesser(lows, count - lows), 2 * lows < count
        push(start + where(lows_are_few, lows, 0), count - few, other, few < count >> 3)
        push(start + where(lows_are_few, 0, lows), few, other, 0)

    push(index(0), total, records, 0)
    with repeat_while(lambda: waiting.value > 0):
        waiting.value -= 1
        start, count, buffer = (column[waiting.value] for column in (starts, counts, buffers))
        home, source = records + start * size, buffer + start * size
        for is_leaf in either(count <= vectors * record.lanes):
            if is_leaf:
                _sort_leaf(record, home, source, count, vectors)
                continue
            varies = Var(count > 0)
            for is_uneven in either(unevens[waiting.value] != 0):
                if is_uneven:
                    middle, varies.value = _middle_value(record, source, count)
                record.store(pivot, middle if is_uneven else _likely_median(record, source, count))
            with when(varies.value):
                divide(start, count, buffer)
            with when(~varies.value):
                copy_bytes(at(home, UINT8), at(source, UINT8), count * size)
