"""The formats of weights that the GEMV microkernels read where they lie, and widen in registers."""

from __future__ import annotations

from typing import Any, NamedTuple

from aclops.codegen.dots import in_turn, pmaddwd
from aclops.codegen.dsl import (
    INT8, INT32, UINT8, UINT16, UINT32, DType, Value, Var, View, at, constant, first_lanes, greater,
    interleave, lanes_of, lesser, shuffle, target,
)  # fmt: skip
from aclops.core.dtypes import INT4
from aclops.kernels.gemm.fractal import Strips
from aclops.kernels.gemm.microkernels import Microkernel

LINE = 64  # bytes
GRANULE = 32  # values, of which a group that shares a scale has a whole number


class Weights(NamedTuple):
    """A matrix, or a batch of them, of `(value + offset) * scale`."""

    data: View  # an element of INT4 is two neighbours on the contiguous axis
    by_columns: bool  # which are contiguous; else the rows are
    strips: Strips | None = None
    scales: View | None = None  # a row for each group
    offsets: View | None = None
    group: int = 0  # the rows that share those, or 0 for all

    @property
    def per_byte(self) -> int:
        return 1 + (self.data.dtype is INT4)


class Format(NamedTuple):
    """What a microkernel has compiled in about its weights.

    A *step* is the values that one load gives. If they are paired, as INT4 always is, they come as
    two *planes*, of the even and of the odd places. With a dot-product instruction they are words.
    """

    stored: DType
    kernel: Microkernel
    by_columns: bool = True  # else the rows are contiguous
    strip: int = 0  # the values in a row of a FRACTAL_NZ strip
    group: int = 0  # the steps of depth that share a scale; with 0 it applies no scale
    has_offsets: bool = False
    is_paired: bool = False

    @property
    def sums(self) -> DType:
        return self.kernel.sums

    @property
    def left(self) -> DType:
        """That of the packed rows of A. Where an instruction needs a bias, the weights get it."""
        return self.kernel.right

    @property
    def lanes(self) -> int:
        return lanes_of(self.sums)

    @property
    def units(self) -> tuple[float, ...]:
        """What each plane lacks. The two values of a byte are not shifted down, to save a fifth."""
        return (2.0**-28, 2.0**-4) if self.stored is INT4 else (1,) * (1 + self.is_paired)

    @property
    def step(self) -> int:
        return self.lanes * len(self.units) * self.kernel.kr

    @property
    def run(self) -> int:
        """The values of a column that one turn of a loop takes."""
        run = GRANULE if self.group else min(LINE // self.stored.size, self.strip or LINE)
        return max(run, self.step)

    def size(self, count: Any) -> Any:
        """The bytes of so many values."""
        return count >> 1 if self.stored is INT4 else count * self.stored.size

    def offset(self, place: Value, strip_pitch: Value) -> Any:
        """The bytes before a place on the contiguous axis."""
        if not self.strip:
            return self.size(place)
        strips = place >> self.strip.bit_length() - 1
        return strips * strip_pitch + self.size(place & self.strip - 1)

    def load(self, address: Value, count: Value | None = None) -> list[Value]:
        """The planes of a step. With a count, zeros stand for the values after so many."""
        if self.stored is INT4:
            mask = up_to(None if count is None else count >> 1, self.lanes)
            words = at(address, INT8).load(self.lanes, mask).to(INT32)
            return [part.to(self.sums) for part in (words << 28, words & -16)]
        mask, right = up_to(count, self.step), self.kernel.right
        if self.is_paired:
            words = at(address, UINT16).load(self.step, mask).bits(UINT32)
            return [part.bits(self.sums) for part in (words << 16, words & 0xFFFF0000)]
        if self.kernel.kr == 1:
            return [at(address, self.stored).load(self.step, mask).to(self.sums)]
        if self.stored is not right:
            return [at(address, self.stored).load(self.step, mask).to(right).bits(INT32)]
        return [at(address, right.raw).load(self.step, mask).bits(INT32) ^ self.bias]

    @property
    def bias(self) -> int:
        """The word that stands for weights of 0."""
        return 0x01010101 * self.kernel.zero

    @property
    def _halves_lanes(self) -> bool:
        """x86 multiplies int32 slowly, so the factors are int16 in the low half of each lane."""
        return self.left is INT32 and target().is_x86

    def packed(self, left: Value) -> list[Value]:
        """A step of A, as `add` takes it."""
        left = left.to(self.left) & 0xFFFF if self._halves_lanes else left.to(self.left)
        return self.parted(left, 1) if self.by_columns else [left]

    def add(self, total: Value, weights: Value, left: Value) -> Value:
        total = (pmaddwd if self._halves_lanes else self.kernel.add)(total, weights, left)
        return in_turn(total) if target().is_arm else total

    def zeros(self, count: int) -> list[Var]:
        return [Var(constant(0, self.sums, self.lanes)) for _ in range(count)]

    def parted(self, values: Value, power: int) -> list[Value]:
        """A step's worth of values in planes, times a power of their units."""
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


def up_to(count: Value | None, lanes: int) -> Value | None:
    """A mask for any count, or none."""
    return None if count is None else first_lanes(greater(lesser(count, lanes), 0), lanes)


def prefetch(address: Value, level: int = 2) -> None:
    at(address, UINT8).prefetch(level)
