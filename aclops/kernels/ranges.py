"""Steps that are one traced routine over a range of items. They all share one Numba kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from aclops.codegen import ir
from aclops.codegen.control import when
from aclops.codegen.kernel import Addresses, In, kernel
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.system import report
from aclops.codegen.traced import Routine, call, routine
from aclops.codegen.value import Value, index
from aclops.core.dtypes import INT64
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.map import integer


@kernel
def _run_range(begin: int, end: int, words: In, body: int, fault: In) -> None:
    call(body, begin, end, words, fault)


def ranged(body: Callable[..., None]) -> Callable[..., Routine]:
    """A `routine` of `(begin, end, fault, ...)`. The rest are what `run_ranges` is given.

    A body that takes any number of those is told how many by the keyword `arity`.
    """

    def unpack(begin: Value, end: Value, words: Value, fault: Value, **settings: Any) -> None:
        arity = settings.pop("arity", body.__code__.co_argcount - 3)
        given = (at(words, INT64)[k] for k in range(arity))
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
    reads = [item if isinstance(item, View) else integer(item).view for item in inputs]
    words, name = Addresses(reads, outputs), body.name.strip("_")
    plan.step(_run_range, items, cost, words, body, plan.fault(fault), name=name)


def stop_if(bad: Value, fault: Ptr, first: Value | int = 0, second: Value | int = 0) -> None:
    """In a routine: reports the fault and returns, if `bad` holds."""
    with when(bad, rare=True):
        report(fault, index(first), index(second))
        ir.emit(f"ret i64 0\n{ir.current().fresh()}:")
