"""Steps whose whole body is one routine, so that they share a single Numba kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aclops.codegen.kernel import Addresses, In, kernel
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.traced import Routine, call
from aclops.codegen.value import Value
from aclops.core import frame
from aclops.core.dtypes import INT64, UINT8, DType
from aclops.core.plan import Plan
from aclops.core.view import View

_NULL = View(frame.ZERO, UINT8, (0,), (1,))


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
