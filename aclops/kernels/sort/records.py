"""Sort records in registers, for `sort` and `topk`: integers of one limb or two, or a float64."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from aclops.codegen.dsl import (
    DType, Value, at, greater, interleave, lanes_of, lesser, listed, shuffle, where,
)  # fmt: skip
from aclops.core.dtypes import sized


class Records:
    """A vector of records in registers. The first limb is the more significant."""

    def __init__(self, limbs: Iterable[Value]) -> None:
        self.limbs = tuple(limbs)
        self.lanes = self.limbs[0].lanes

    def each(self, function: Callable[..., Value], *others: Records) -> Records:
        """Applies a function to the first limbs, and then to the second."""
        return Records(map(function, self.limbs, *(other.limbs for other in others)))

    def shuffle(self, other: Records, pattern: Iterable[int]) -> Records:
        lanes = list(pattern)
        return self.each(lambda a, b: shuffle(a, b, lanes), other)

    def __le__(self, other: Records) -> Value:
        if len(self.limbs) == 1:
            return self.limbs[0] <= other.limbs[0]
        (a, a_low), (b, b_low) = self.limbs, other.limbs
        return (a < b) | ((a == b) & (a_low <= b_low))

    def exchange(self, other: Records) -> tuple[Records, Records]:
        """The lesser and the greater record of each lane."""
        if len(self.limbs) == 1:
            return self.each(lesser, other), self.each(greater, other)
        in_order = self <= other
        return (
            self.each(lambda a, b: where(in_order, a, b), other),
            self.each(lambda a, b: where(in_order, b, a), other),
        )


class RecordType(NamedTuple):
    """In memory, the limbs of a record lie side by side.

    Loads and stores go to record number `start` of an array at `address`. With a `count`, they
    leave alone the records from that number on.
    """

    limb: DType
    limbs: int = 1

    @property
    def size(self) -> int:
        return self.limb.size * self.limbs

    @property
    def integer(self) -> DType:
        """The integer type of a limb's size."""
        return sized("i", self.limb.size)

    @property
    def lanes(self) -> int:
        return lanes_of(self.limb)

    def _mask(self, start: int, lanes: int, count: Value | None) -> Value | None:
        numbers = (start + k // self.limbs for k in range(lanes * self.limbs))
        return None if count is None else listed(numbers, self.integer) < count.to(self.integer)

    def load(
        self, address: Value, count: Value | None = None, start: int = 0, lanes: int = 0
    ) -> Records:
        """Missing records read as the greatest."""
        lanes = lanes or self.lanes
        mask, total = self._mask(start, lanes, count), lanes * self.limbs
        both = at(address + start * self.size, self.limb).load(total, mask)
        both = both if mask is None else where(mask, both, self.limb.limits[1])
        if self.limbs == 1:
            return Records([both])
        return Records(shuffle(both, both, range(k, total, 2)) for k in (0, 1))

    def store(
        self, address: Value, records: Records, count: Value | None = None, start: int = 0
    ) -> None:
        first, *rest = records.limbs
        both = interleave(first, rest[0]) if rest else first
        mask = self._mask(start, records.lanes, count)
        at(address + start * self.size, self.limb).store(both, mask)
