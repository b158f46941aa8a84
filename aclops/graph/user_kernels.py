"""Compiles users' kernels with Numba's own pipeline. They are never kept on disk."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from types import FunctionType
from typing import Any

import numba
from numba import types

from aclops.codegen import ir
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
_ELEMENT_COST = 2.0  # a guess, in nanoseconds
_entries: weakref.WeakKeyDictionary[Any, tuple[Guards, dict[Any, Any]]] = (
    weakref.WeakKeyDictionary()
)


@routine
def _run_entry(begin: Value, end: Value, addresses: Value, sizes: Value, fault: Value) -> None:
    """The first of the sizes is the entry's address."""
    with when(call(at(sizes, INT64)[0], begin, end, addresses, sizes + 8) != 0):
        report(at(fault, INT64), begin, end)


def _compile(function: FunctionType, views: Sequence[View], *, has_range: bool) -> Any:
    """The source holds only numbers and names of ours."""
    scope: dict[str, Any] = {"carray": numba.carray, "kernel": numba.njit(function, nogil=True)}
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
        with ir.LOCK:
            return numba.cfunc(_SIGNATURE)(scope["entry"])
    except numba.core.errors.NumbaError as error:
        raise invalid(f"Numba cannot compile the kernel: {error}") from None


def _entry(kernel: Callable[..., Any], views: Sequence[View], *, has_range: bool) -> Any:
    """Numba freezes the globals that a kernel uses, so it is compiled again when they change."""
    function = getattr(kernel, "py_func", kernel)
    if not isinstance(function, FunctionType):
        raise invalid(f"the kernel is {kernel!r}, not a Python function")
    if function not in _entries or not _entries[function][0].hold():
        _entries[function] = Guards(function), {}
    key, known = (
        (has_range, *((v.dtype, v.ndim, v.is_scalar) for v in views)),
        _entries[function][1],
    )
    if key not in known:
        known[key] = _compile(function, views, has_range=has_range)
    return known[key]


def add_kernel(
    plan: Plan, kernel: Callable[..., Any], inputs: Sequence[View], outputs: Sequence[View],
    items: int | None,
) -> None:  # fmt: skip
    name = getattr(kernel, "__name__", "the kernel")
    reads = [view if view.is_scalar else dense(plan, view, view.dtype.compute) for view in inputs]
    with ExitStack() as stack:
        writes = [stack.enter_context(dense_output(plan, v, v.dtype.compute)) for v in outputs]
        entry = _entry(kernel, [*reads, *writes], has_range=items is not None)
        plan.constants.append(entry)  # its code lives as long as the plan
        count, views = 1 if items is None else items, [*reads, *writes]
        add_span(
            plan, replace(_run_entry(), name=name), count,
            _ELEMENT_COST * sum(view.size for view in views) / max(count, 1), reads, writes,
            [entry.address, *(length for view in views for length in view.shape)],
            fault=f"{name} raised an exception".replace("{", "{{").replace("}", "}}"),
        )  # fmt: skip
