"""Compiles users' kernels with Numba's own pipeline. They are never kept on disk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numba
from numba import types

from aclops.codegen import ir
from aclops.codegen.activity import compiling
from aclops.codegen.control import when
from aclops.codegen.pointer import at
from aclops.codegen.system import report
from aclops.codegen.traced import call, routine
from aclops.codegen.value import Value
from aclops.core.dtypes import INT64
from aclops.core.plan import Plan
from aclops.core.status import invalid
from aclops.core.view import View
from aclops.graph.guards import Guards
from aclops.kernels.copy import dense, dense_output
from aclops.kernels.spans import add_span

_SIGNATURE = types.int64(
    types.int64, types.int64, types.CPointer(types.voidptr), types.CPointer(types.int64)
)
_OPTIONS = "boundscheck", "error_model", "fastmath"
_ELEMENT_COST = 2.0  # a guess, in nanoseconds


@routine
def _run_entry(begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value) -> None:
    """The first of the sizes is the entry's address."""
    with when(call(at(sizes, INT64)[0], begin, end, addresses, sizes + 8) != 0):
        report(at(fault, INT64), begin, end)


def _compile(kernel: Any, views: Sequence[View], *, has_range: bool) -> Any:
    """The source holds only numbers and names of ours."""
    options = getattr(kernel, "targetoptions", {})
    if options.get("parallel"):
        raise invalid("the kernel has parallel=True, but threads share it only by way of `items`")
    kept: dict[str, Any] = {name: options[name] for name in _OPTIONS if name in options}
    jit = numba.njit(nogil=True, locals=getattr(kernel, "locals", {}), **kept)
    scope = {"carray": numba.carray, "kernel": jit(getattr(kernel, "py_func", kernel))}
    arguments, used = ["begin", "end"] * has_range, 0
    for k, view in enumerate(views):
        scope[f"dtype{k}"] = view.dtype.numpy
        shape = "1," if view.is_scalar else "".join(f"sizes[{used + a}]," for a in range(view.ndim))
        arguments.append(f"carray(addresses[{k}], ({shape}), dtype{k}){'[0]' * view.is_scalar}")
        used += view.ndim
    exec(
        "def entry(begin, end, addresses, sizes):\n"
        f" try: kernel({', '.join(arguments)})\n"
        " except Exception: return 1\n"
        " return 0",
        scope,
    )
    try:
        with ir.LOCK, compiling(kernel.__name__, is_slow=True):
            return numba.cfunc(_SIGNATURE)(scope["entry"])
    except Exception as error:  # not all of Numba's are a NumbaError
        raise invalid(f"Numba cannot compile the kernel: {error}") from None


class UserKernel:
    def __init__(self, kernel: Callable[..., Any]) -> None:
        self._kernel, self._guards = kernel, Guards(kernel)
        self._entries: dict[Any, Any] = {}

    def _entry(self, views: Sequence[View], *, has_range: bool) -> Any:
        """Numba freezes the globals that a kernel uses, so a change of one compiles it again."""
        if not self._guards.hold():
            self._guards, self._entries = Guards(self._kernel), {}
        key = tuple((view.dtype, view.ndim, view.is_scalar) for view in views)
        known = self._entries
        if key not in known:
            known[key] = _compile(self._kernel, views, has_range=has_range)
        return known[key]

    def add(
        self, plan: Plan, inputs: Sequence[View], outputs: Sequence[View], items: int | None
    ) -> None:
        name = self._kernel.__name__
        reads = [v if v.is_scalar else dense(plan, v, v.dtype.compute) for v in inputs]
        with ExitStack() as stack:
            writes = [stack.enter_context(dense_output(plan, v, v.dtype.compute)) for v in outputs]
            count, views = 1 if items is None else items, [*reads, *writes]
            entry = self._entry(views, has_range=items is not None)
            plan.constants.append(entry)  # its code lives as long as the plan
            add_span(
                plan, replace(_run_entry(), name=name), count,
                _ELEMENT_COST * sum(view.size for view in views) / max(count, 1), reads, writes,
                [entry.address, *(length for view in views for length in view.shape)],
                fault=f"{name} raised an exception".replace("{", "{{").replace("}", "}}"),
            )  # fmt: skip
