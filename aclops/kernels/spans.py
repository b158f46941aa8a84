"""Steps whose whole body is one routine, so that they share a single Numba kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from aclops.codegen.dsl import INT64, UINT8, DType, Plan, Ptr, Routine, Value, View, at, routine
from aclops.codegen.legacy import Addresses, In, kernel
from aclops.codegen.system import stop_if as stop_if
from aclops.codegen.traced import call
from aclops.core import frame

_NULL = View(frame.ZERO, UINT8, (0,), (1,))


@kernel
def run_span(begin: int, end: int, addresses: In, sizes: In, fault: In, body: int) -> None:
    call(body, begin, end, addresses, sizes, fault)


def add_span(
    plan: Plan, body: Routine, items: int, cost: float,
    reads: Sequence[View | None], writes: Sequence[View | None], sizes: Sequence[int], *,
    fault: str = "", name: str = "", flops: int = 0,
) -> None:  # fmt: skip
    """Adds a step that calls `body(begin, end, addresses, sizes, fault)`. None has address 0."""
    addresses = Addresses([view or _NULL for view in reads], [view or _NULL for view in writes])
    arguments = addresses, list(sizes), plan.fault(fault), body
    plan.step(run_span, items, cost, *arguments, name=name or body.name, flops=flops)


def pointers(addresses: Value, *dtypes: DType) -> list[Ptr]:
    return [at(at(addresses, INT64)[k], dtype) for k, dtype in enumerate(dtypes)]


def integers(sizes: Value, count: int) -> list[Any]:
    return [at(sizes, INT64)[k] for k in range(count)]


def ranged(body: Callable[..., None]) -> Callable[..., Routine]:
    """A `routine` of `(begin, end, fault, ...)`. The rest are what `run_ranges` is given.

    A body that takes any number of those is told how many by the keyword `arity`.
    """

    def unpack(
        begin: Value, end: Value, words: Value, _: Value, fault: Value, **settings: Any
    ) -> None:
        given = integers(words, settings.pop("arity", body.__code__.co_argcount - 3))
        body(begin, end, at(fault, INT64), *given, **settings)

    unpack.__name__ = body.__name__
    return routine(unpack)


def run_ranges(
    plan: Plan,
    body: Routine,
    items: int,
    cost: float,
    inputs: Sequence[View | int],
    outputs: Sequence[View],
    fault: str = "",
) -> None:
    """Adds a step. `body` gets the inputs and then the outputs, each view as its address."""
    reads = [i if isinstance(i, View) else View(frame.ZERO, UINT8, (), (), i) for i in inputs]
    add_span(plan, body, items, cost, reads, outputs, (), fault=fault, name=body.name.strip("_"))
