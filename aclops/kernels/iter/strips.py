"""Strip-mined SIMD loops that sum or store a contiguous run: for the norms and the losses."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT32, UINT8, DType, Ptr, Value, Var, View, at, constant, either, first_lanes, fold, index,
    iota, lanes_of, lesser, loop, muladd, shuffle, target, when, where,
)  # fmt: skip
from aclops.kernels.iter.tiling import STREAM_BYTES

# Registers in a wide vector, and the wide vectors that are summed before they join the total.
_UNROLL, _GROUP = 4, 32
_LINE, _AHEAD, _STREAM_RUN_BYTES = 64, 2048, 2048


class Piece(NamedTuple):
    """A vector's worth of a run."""

    position: Value
    lanes: int
    mask: Value | None = None  # the lanes that lie in the run
    fresh: Value | None = None  # the lanes that no earlier piece had

    def load(self, run: Ptr) -> Value:
        return (run + self.position).load(self.lanes, self.mask)

    def update(self, run: Ptr, change: Callable[[Value], Value]) -> None:
        """Changes each element once, in a run that is padded to whole vectors."""
        old = (run + self.position).load(self.lanes)
        new = change(old)
        (run + self.position).store(new if self.fresh is None else where(self.fresh, new, old))

    def prefetch(self, *runs: Ptr, distance: int = _AHEAD) -> None:
        """Fetches what lies `distance` bytes on, as hardware prefetching stops at each page."""
        level = 1 if target().prefers_near else 2
        for run in runs:
            for offset in range(0, self.lanes * run.dtype.size, _LINE):
                (at(run + self.position, UINT8) + (distance + offset)).prefetch(level)


def pieces(start: Value, length: Value, lanes: int) -> Iterator[Piece]:
    """Covers a run from `start`. The last vector reaches back, as that is cheaper than a mask."""
    whole = length & -lanes
    for i in loop(start, whole, lanes):
        yield Piece(i, lanes)
    with when(whole < length):
        for is_long in either(whole > 0):
            if is_long:
                fresh = iota(lanes, INT32) >= (whole + lanes - length).to(INT32)
                yield Piece(length - lanes, lanes, None, fresh)
            else:
                mask = first_lanes(length, lanes)
                yield Piece(index(0), lanes, mask, mask)


class Sums:
    """Sums over runs of elements, in an order that depends only on their lengths."""

    def __init__(self, count: int, dtype: DType) -> None:
        self._dtype, self._lanes = dtype, lanes_of(dtype)
        self._totals = self._open = [Var(constant(0, dtype, self._lanes)) for _ in range(count)]

    def pieces(self, length: Value) -> Iterator[Piece]:
        lanes, wide = self._lanes, _UNROLL * self._lanes
        whole = where(length < 2 * wide, 0, length & -wide)
        for start in loop(0, whole, _GROUP * wide):
            self._open = [Var(constant(0, self._dtype, wide)) for _ in self._totals]
            for i in loop(start, lesser(start + _GROUP * wide, whole), wide):
                yield Piece(i, wide)
            for total, part in zip(self._totals, self._open, strict=True):
                x = part.value
                while (half := x.lanes // 2) >= lanes:
                    x = shuffle(x, x, range(half)) + shuffle(x, x, range(half, 2 * half))
                total.value += x
        # Sums of its own let a short run start before the one before it has ended.
        self._open = [Var(constant(0, self._dtype, lanes)) for _ in self._totals]
        yield from pieces(whole, length, lanes)
        for total, part in zip(self._totals, self._open, strict=True):
            total.value += part.value

    def add(self, piece: Piece, *terms: Value | tuple[Value, Value]) -> None:
        """Adds a term to each sum, and drops any further ones. A pair stands for a product."""
        for total, term in zip(self._open, terms, strict=False):
            old = total.value
            new = muladd(*term, old) if isinstance(term, tuple) else old + term
            total.value = new if piece.fresh is None else where(piece.fresh, new, old)

    def results(self) -> list[Value]:
        return [fold(total.value, lambda a, b: a + b) for total in self._totals]


def streams(out: View, length: int, inputs: Sequence[View]) -> bool:
    """Whether to store runs around the cache: the tensors outgrow it, and the runs are long."""
    distinct = [out, *(view for k, view in enumerate(inputs) if view not in inputs[:k])]
    is_large = sum(view.size * view.dtype.size for view in distinct) >= 2 * STREAM_BYTES
    return is_large and length * out.dtype.size >= _STREAM_RUN_BYTES and out not in inputs


def store_run(
    target: Ptr, length: Value, compute: Callable[[Piece], Value], *, stream: bool = False
) -> None:
    """Stores a run. `compute` may read `target`.

    The first and last vectors overlap the others, so they are computed first and stored last.
    """
    size, lanes = target.dtype.size, lanes_of(target.dtype)
    span = 2 * lanes
    for is_long in either(length >= span):
        if not is_long:
            for i in loop(0, length, lanes):
                piece = Piece(i, lanes, first_lanes(lesser(length - i, lanes), lanes))
                (target + i).store(compute(piece), piece.mask)
            continue
        # A store across two cache lines costs double.
        head = (-target.address // size) & (min(span, _LINE // size) - 1)
        head = where(length >= 16 * span, head, 0)
        rest = (length - head) & (span - 1)
        # A line that is both streamed and stored takes as long as dozens of others.
        low = ((target + span).address + _LINE - 1) & -_LINE
        high = (target + (length - span)).address & -_LINE
        first, last = (Var(constant(0, target.dtype, span)) for _ in range(2))
        ends = (first, index(0), head > 0), (last, length - span, rest > 0)
        for end, i, is_needed in ends:
            with when(is_needed):
                end.value = compute(Piece(i, span)).to(target.dtype)
        for i in loop(head, length - rest, span):
            if not stream:
                Piece(i, span).prefetch(target)
            place, value = target + i, compute(Piece(i, span))
            is_inner = (place.address >= low) & ((place + span).address <= high)
            for is_streamed in either(is_inner) if stream else [False]:
                place.store(value, stream=is_streamed)
        for end, i, is_needed in ends:
            with when(is_needed):
                (target + i).store(end.value)
