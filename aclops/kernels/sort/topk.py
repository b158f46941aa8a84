"""Threshold selection, for `topk`: a shortlist of the elements that can be among the first `k`.

The elements are dealt into at least `2 k` groups. The `k`-th best of the groups' winners bounds
the `k`-th best element, and on most data little more than `k` elements are within that bound.
Both passes over the row compare values as they are, and leave keys to the few that remain.
"""

from __future__ import annotations

import math
import operator
from functools import reduce

from aclops.codegen.dsl import (
    INT32, INT64, DType, Ptr, Value, Var, at, constant, count_ones, greater, lesser, loop,
    mask_bits, repeat_while, routine, trailing_zeros, where,
)  # fmt: skip
from aclops.kernels.sort.keys import Coding, bits_type, key_of
from aclops.kernels.sort.quicksort import Quicksort
from aclops.kernels.sort.records import RecordType

_UNROLL = 4  # vectors in a block


def winner_type(dtype: DType) -> RecordType:
    """The type that the winners are sorted in."""
    return RecordType(INT64 if dtype.size == 8 else INT32)


def groups_for(k: int, length: int, dtype: DType) -> int:
    """The number of groups, or 0 if a shortlist would not pay."""
    groups = max(winner_type(dtype).lanes, 1 << (2 * k - 1).bit_length())
    return groups if 2 * _UNROLL * groups <= length else 0


class _Scan:
    """The passes over one row, or a piece of one. `source` has at least one block."""

    def __init__(self, source: Ptr, count: Value, descending: bool) -> None:
        self.source, self.count, self.descending = source, count, descending
        self.limb, self.lanes = winner_type(source.dtype).limb, winner_type(source.dtype).lanes
        self.wide = source.dtype.compute if source.dtype.is_float else self.limb
        self.block = _UNROLL * self.lanes

    def _load_block(self, i: Value) -> list[Value]:
        places = range(0, self.block, self.lanes)
        return [(self.source + i + n).load(self.lanes).to(self.wide) for n in places]

    def _value_of(self, key: Value) -> Value:
        key = ~key if self.descending else key
        if self.wide.is_float:
            return where(key < 0, self.limb.limits[0] - key, key).bits(self.wide)
        return key

    def store_winners(self, keys: Ptr, groups: Value) -> None:
        """A NaN may hide a group's best element, which only makes the bound looser."""
        winners, lanes = at(keys, self.wide), self.lanes
        extremes = (-math.inf, math.inf) if self.wide.is_float else self.wide.limits
        better, worst = (greater, extremes[0]) if self.descending else (lesser, extremes[1])
        for group in loop(0, groups, lanes):
            (winners + group).store(constant(worst, self.wide, lanes))
        for i in loop(0, self.count - (self.block - 1), self.block):
            place = winners + (i // _UNROLL & groups - 1)
            place.store(better(reduce(better, self._load_block(i)), place.load(lanes)))
        for group in loop(0, groups, lanes):
            key = key_of((keys + group).load(lanes), self.wide)
            (keys + group).store(~key if self.descending else key)

    def _within(self, values: Value, bound: Value, *, strictly: bool) -> Value:
        if self.descending:  # NaN is within every bound
            return ~(values <= bound if strictly else values < bound)
        return values < bound if strictly else values <= bound

    def list_hits(self, hits: Ptr, bound_key: Value, k: Value) -> Value:
        """Lists the start and the mask of each block with a candidate, and counts those."""
        bound, count = self._value_of(bound_key), self.count
        done, found, entry = Var(0), Var(0), Var(0)
        # Once there are `k`, a later element that only equals the bound has lost.
        for strictly in (False, True):
            with repeat_while(lambda s=strictly: (done.value < count) & ((found.value < k) | s)):  # type: ignore[misc]
                i = lesser(done.value, count - self.block)
                # This pass reads from the cache, so memory is free to fetch what comes next.
                for ahead in range(0, self.block, 64 // self.source.dtype.size):
                    (self.source + count + i + ahead).prefetch(2)
                masks = (self._within(x, bound, strictly=strictly) for x in self._load_block(i))
                shifted = (mask_bits(mask) << n * self.lanes for n, mask in enumerate(masks))
                joined = reduce(operator.or_, shifted).bits("u")
                bits = (joined >> (done.value - i).bits("u")).bits("i")
                hits[entry.value], hits[entry.value + 1] = done.value, bits
                entry.value += where(bits != 0, 2, 0)
                found.value += count_ones(bits)
                done.value += self.block
        return found.value


@routine
def shortlist(
    records: Value, spare: Value, row: Value, start: Value, count: Value,
    k: Value, groups: Value, sort_keys: Quicksort, *, coding: Coding,
) -> Value:  # fmt: skip
    """Like `pack`, but only for the candidates, which it counts.

    There are fewer than `k` only if the order is ascending and the rest of the first `k` are NaN.
    """
    scan = _Scan(at(row, coding.dtype) + start, count, coding.descending)
    keys, hits = at(records, scan.limb), at(spare, INT64)
    scan.store_winners(keys, groups)
    sort_keys(records, spare, groups, k - 1, k)
    found, entry = scan.list_hits(hits, keys[k - 1], k), Var(0)
    for n in loop(0, found):
        bits = hits[entry.value + 1]
        place, rest = start + hits[entry.value] + trailing_zeros(bits), bits & bits - 1
        hits[entry.value + 1] = rest
        entry.value += where(rest == 0, 2, 0)
        record = coding.encode(at(row, bits_type(coding.dtype))[place], place)
        coding.record.store(records + n * coding.record.size, record)
    return found
