"""Words, which are what the engine sorts: signed integers of one limb or two, or a float64."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from aclops.codegen.dsl import (
    DType, Value, at, greater, interleave, lanes_of, lesser, listed, shuffle, where,
)  # fmt: skip
from aclops.core.dtypes import sized


class Words:
    """A vector of words in registers. The first limb is the more significant."""

    def __init__(self, limbs: Iterable[Value]) -> None:
        self.limbs = tuple(limbs)
        self.lanes = self.limbs[0].lanes

    def each(self, function: Callable[..., Value], *others: Words) -> Words:
        """Applies a function to the first limbs, and then to the second."""
        return Words(map(function, self.limbs, *(other.limbs for other in others)))

    def shuffle(self, other: Words, pattern: Iterable[int]) -> Words:
        lanes = list(pattern)
        return self.each(lambda a, b: shuffle(a, b, lanes), other)

    def __le__(self, other: Words) -> Value:
        if len(self.limbs) == 1:
            return self.limbs[0] <= other.limbs[0]
        (a, a_low), (b, b_low) = self.limbs, other.limbs
        return (a < b) | ((a == b) & (a_low <= b_low))

    def exchange(self, other: Words) -> tuple[Words, Words]:
        """The lesser and the greater word of each lane."""
        if len(self.limbs) == 1:
            return self.each(lesser, other), self.each(greater, other)
        in_order = self <= other
        return (
            self.each(lambda a, b: where(in_order, a, b), other),
            self.each(lambda a, b: where(in_order, b, a), other),
        )


class WordType(NamedTuple):
    """In memory, the limbs of a word lie side by side.

    Loads and stores go to word number `start` of an array at `address`. With a `count`, they
    leave alone the words from that number on.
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
    ) -> Words:
        """Missing words read as the greatest."""
        lanes = lanes or self.lanes
        mask, total = self._mask(start, lanes, count), lanes * self.limbs
        both = at(address + start * self.size, self.limb).load(total, mask)
        both = both if mask is None else where(mask, both, self.limb.limits[1])
        if self.limbs == 1:
            return Words([both])
        return Words(shuffle(both, both, range(k, total, 2)) for k in (0, 1))

    def store(
        self, address: Value, words: Words, count: Value | None = None, start: int = 0
    ) -> None:
        both = words.limbs[0] if self.limbs == 1 else interleave(words.limbs[0], words.limbs[1])
        at(address + start * self.size, self.limb).store(
            both, self._mask(start, words.lanes, count)
        )
