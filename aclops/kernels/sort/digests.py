"""Prefix sort, for `sort` of two-limb records: their digests sort three times as fast.

A digest is one limb: the leading bits of a record's distance from the least, above its place.
Records whose digests cannot tell them apart, and come out in the wrong order, are sorted again.
"""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, UINT8, Value, Var, at, constant, copy_bytes, fold, greater, iota, lesser, loop,
    repeat_while, routine, when,
)  # fmt: skip
from aclops.codegen.value import intrinsic
from aclops.kernels.sort.quicksort import Quicksort
from aclops.kernels.sort.records import Records, RecordType

_WIDE = RecordType(INT64, 2)
# With the next bit set, a number of so many bits is a positive, normal float64.
_DIGEST_BITS = 61


def _bit_length(number: Value) -> Value:
    return 64 - intrinsic("ctlz", number, extra=("i1", "false"))


def _shifted_down(number: Value, bits: Value) -> Value:
    shifted: Value = number.bits("u") >> bits.bits("u")
    return shifted.bits("i")


class _Array:
    """At least one vector of records, and which of their bits a digest has room for."""

    def __init__(self, address: Value, count: Value) -> None:
        self.address, self.count, lanes = address, count, _WIDE.lanes
        low, high, last = (Var(constant(INT64.limits[k], INT64, lanes)) for k in (1, 0, 0))
        for i in loop(0, count, lanes):
            key, index = self.load(lesser(i, count - lanes), lanes).limbs
            low.value, high.value = lesser(low.value, key), greater(high.value, key)
            last.value = greater(last.value, index)
        self.place_bits, self._least = _bit_length(count - 1), fold(low.value, lesser)
        key_bits = _bit_length(fold(high.value, greater) - self._least)
        spare = _DIGEST_BITS - self.place_bits - key_bits
        self._dropped, self._raised = greater(-spare, 0), greater(spare, 0)
        self._index_dropped = greater(_bit_length(fold(last.value, greater)) - self._raised, 0)

    def load(self, place: Value, lanes: int = 1) -> Records:
        return _WIDE.load(self.address + place * _WIDE.size, lanes=lanes)

    def leading(self, place: Value, lanes: int = 1) -> Value:
        key, index = self.load(place, lanes).limbs
        top: Value = _shifted_down(key - self._least, self._dropped) << self._raised
        return top | _shifted_down(index, self._index_dropped)


def _sort_ties(records: _Array, spare: Value, sort_wide: Quicksort) -> None:
    last, place = records.count - 1, Var(0)
    with repeat_while(lambda: place.value < last):
        with when(~(records.load(place.value) <= records.load(place.value + 1)), rare=True):
            tie, first = records.leading(place.value), Var(place.value)

            def ties(other: Value) -> Value:
                inside = lesser(greater(other, 0), last)
                return (other == inside) & (records.leading(inside) == tie)

            with repeat_while(lambda: ties(first.value - 1)):
                first.value -= 1
            with repeat_while(lambda: ties(place.value + 1)):
                place.value += 1
            count = place.value + 1 - first.value
            sort_wide(records.address + first.value * _WIDE.size, spare, count, 0, count)
        place.value += 1


@routine
def sort_by_digests(
    address: Value, spare: Value, count: Value, sort_digests: Quicksort, sort_wide: Quicksort
) -> None:
    """Sorts all of at least one vector of records."""
    records, digests, lanes = _Array(address, count), at(spare, INT64), _WIDE.lanes
    for start in loop(0, count, lanes):
        i = lesser(start, count - lanes)
        leading = records.leading(i, lanes) << records.place_bits
        (digests + i).store(leading | iota(lanes) + i | 1 << _DIGEST_BITS)
    sort_digests(digests, digests + count, count, 0, count)
    # Backwards, so that each record only covers digests that are done with.
    for done in loop(0, count):
        k = count - 1 - done
        place = digests[k] & (1 << records.place_bits) - 1
        (digests + 2 * k).store((at(address, INT64) + 2 * place).load(2))
    copy_bytes(at(address, UINT8), at(spare, UINT8), count * _WIDE.size)
    _sort_ties(records, spare, sort_wide)
