"""The formats of weights that the GEMV microkernels read where they lie, and widen in registers."""

from __future__ import annotations

from typing import NamedTuple

from aclops.codegen.dots import dot_int16
from aclops.codegen.dsl import (
    FLOAT32, INT8, INT16, INT32, UINT8, UINT16, UINT32, DType, Value, Var, at, constant,
    first_lanes, greater, interleave, lanes_of, lesser, muladd, shuffle,
)  # fmt: skip
from aclops.core.dtypes import INT4

LINE = 64  # bytes
GRANULE = 32  # values, of which a group that shares a scale has a whole number


class Format(NamedTuple):
    """A quantised weight stands for `(integer + offset) * scale`.

    A *step* is the values that one load gives. If they are *paired*, they come as two vectors, of
    the even and of the odd places, which takes fewer instructions than keeping their order.
    """

    stored: DType
    sums: DType
    by_columns: bool = True  # else the rows are contiguous
    is_paired: bool = False
    strip: int = 0  # the values in a row of a FRACTAL_NZ strip
    group: int = 0  # the steps of depth that share a scale; with 0 it applies no scale
    has_offsets: bool = False

    @property
    def lanes(self) -> int:
        return lanes_of(self.sums)

    @property
    def takes_words(self) -> bool:
        """Whether a lane takes two steps of depth at once, as int16."""
        return self.sums is INT32 and self.by_columns

    @property
    def left(self) -> DType:
        """That of the rows of A."""
        return INT16 if self.sums is INT32 else self.sums

    @property
    def step(self) -> int:
        return self.lanes * (2 if self.is_paired or self.takes_words else 1)

    @property
    def run(self) -> int:
        """The values of a column that one turn of a loop takes."""
        run = GRANULE if self.group else min(LINE // self.stored.size, self.strip or LINE)
        return max(run, self.step)

    @property
    def units(self) -> tuple[float, ...]:
        """What the vectors of a step lack. Two nibbles are not shifted down, to save a fifth."""
        return (2.0**-28, 2.0**-4) if self.stored is INT4 else (1.0,) * (1 + self.is_paired)

    def size(self, count: int) -> int:
        """The bytes of so many values."""
        return count >> 1 if self.stored is INT4 else count * self.stored.size

    def offset(self, place: Value, strip_pitch: Value) -> Value:
        """The bytes before a place on the contiguous axis."""
        strips, rest = (
            (place >> self.strip.bit_length() - 1, place & self.strip - 1)
            if self.strip
            else (0, place)
        )
        return strips * strip_pitch + self.size(rest)

    def mask(self, count: Value | None, lanes: int) -> Value | None:
        return None if count is None else first_lanes(greater(lesser(count, lanes), 0), lanes)

    def load(self, address: Value, count: Value | None = None) -> list[Value]:
        """The vectors of a step. With a count, zeros stand for the values after so many."""
        if self.stored is INT4:
            mask = self.mask(None if count is None else count >> 1, self.lanes)
            words = at(address, INT8).load(self.lanes, mask).to(INT32)
            return [part.to(self.sums) for part in (words << 28, words & -16)]
        mask = self.mask(count, self.step)
        if self.is_paired:
            words = at(address, UINT16).load(self.step, mask).bits(UINT32)
            return [part.bits(FLOAT32) for part in (words << 16, words & 0xFFFF0000)]
        values = at(address, self.stored).load(self.step, mask)
        return [values.to(INT16).bits(INT32) if self.takes_words else values.to(self.sums)]

    def add(self, total: Value, a: Value, b: Value) -> Value:
        return dot_int16(total, a, b) if self.takes_words else muladd(a, b, total)

    def zeros(self, count: int) -> list[Var]:
        return [Var(constant(0, self.sums, self.lanes)) for _ in range(count)]

    def parted(self, values: Value, power: int) -> list[Value]:
        """A step's worth of values in the vectors of `load`, times a power of their units."""
        if not self.is_paired:
            return [values]
        planes = (shuffle(values, values, range(k, self.step, 2)) for k in (0, 1))
        return [plane * unit**power for plane, unit in zip(planes, self.units, strict=True)]

    def in_order(self, planes: list[Value]) -> Value:
        """The sums for a step's columns."""
        if not self.is_paired:
            return planes[0]
        even, odd = (plane * unit for plane, unit in zip(planes, self.units, strict=True))
        return interleave(even, odd)


def prefetch(address: Value) -> None:
    at(address, UINT8).prefetch(2)
