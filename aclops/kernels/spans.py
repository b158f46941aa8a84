"""Steps whose whole body is one routine, so that they share a single Numba kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from aclops.codegen.control import Var, loop, vectors
from aclops.codegen.kernel import Addresses, In, kernel
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.traced import Routine, call
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import fold, lesser, mad, shuffle, where
from aclops.core import frame
from aclops.core.dtypes import INT64, UINT8, DType
from aclops.core.plan import Plan
from aclops.core.view import View

_NULL = View(frame.ZERO, UINT8, (0,), (1,))
# Registers in a wide vector, and the wide vectors that are summed before they join the total.
_UNROLL, _GROUP = 4, 32


@kernel
def run_span(begin: int, end: int, addresses: In, sizes: In, fault: In, body: int) -> None:
    call(body, begin, end, addresses, sizes, fault)


def add_span(
    plan: Plan, body: Routine, items: int, cost: float,
    reads: Sequence[View | None], writes: Sequence[View | None], sizes: Sequence[int], *,
    fault: str = "", name: str = "",
) -> None:  # fmt: skip
    """Adds a step that calls `body(begin, end, addresses, sizes, fault)`. None has address 0."""
    addresses = Addresses([view or _NULL for view in reads], [view or _NULL for view in writes])
    arguments = addresses, list(sizes), plan.fault(fault), body
    plan.step(run_span, items, cost, *arguments, name=name or body.name)


def pointers(addresses: Value, *dtypes: DType) -> list[Ptr]:
    return [at(at(addresses, INT64)[k], dtype) for k, dtype in enumerate(dtypes)]


def integers(sizes: Value, count: int) -> list[Any]:
    return [at(sizes, INT64)[k] for k in range(count)]


class Piece(NamedTuple):
    """A vector's worth of a run."""

    position: Value
    lanes: int
    mask: Value | None
    totals: Sequence[Var]

    def load(self, run: Ptr) -> Value:
        return (run + self.position).load(self.lanes, self.mask)

    def add(self, *terms: Value | tuple[Value, Value]) -> None:
        """Adds a term to each sum, and drops any further ones. A pair stands for a product."""
        for total, term in zip(self.totals, terms, strict=False):
            old = total.value
            new = mad(*term, old) if isinstance(term, tuple) else old + term
            total.value = new if self.mask is None else where(self.mask, new, old)


class Sums:
    """Sums over runs of elements, in an order that depends only on their lengths."""

    def __init__(self, count: int, dtype: DType, lanes: int) -> None:
        self._dtype, self._lanes = dtype, lanes
        self._totals = [Var(constant(0, dtype, lanes)) for _ in range(count)]

    def pieces(self, length: Value) -> Iterator[Piece]:
        lanes, wide = self._lanes, _UNROLL * self._lanes
        whole = length & -wide
        for start in loop(0, whole, _GROUP * wide):
            group = [Var(constant(0, self._dtype, wide)) for _ in self._totals]
            for i in loop(start, lesser(start + _GROUP * wide, whole), wide):
                yield Piece(i, wide, None, group)
            for total, part in zip(self._totals, group, strict=True):
                x = part.value
                while (half := x.lanes // 2) >= lanes:
                    x = shuffle(x, x, range(half)) + shuffle(x, x, range(half, 2 * half))
                total.value += x
        for i, mask in vectors(length - whole, lanes):
            yield Piece(whole + i, lanes, mask, self._totals)

    def results(self) -> list[Value]:
        return [fold(total.value, lambda a, b: a + b) for total in self._totals]
