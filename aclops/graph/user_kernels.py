"""Compiles users' kernels with Numba's own pipeline. They are never kept on disk."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numba
from numba import extending, types

from aclops.codegen.activity import compiling
from aclops.codegen.control import when
from aclops.codegen.kernel import traced_kernel
from aclops.codegen.numba_compiler import jit_enabled
from aclops.codegen.structs import Address, Fn, Routine, Table, Written, prototype_of
from aclops.codegen.system import Fault, report
from aclops.core.plan import Plan
from aclops.core.status import invalid
from aclops.core.view import View
from aclops.graph.frozen import Frozen
from aclops.graph.kernel_exceptions import Raised, attempt
from aclops.graph.trees import leaves_of, tree_map
from aclops.kernels.elementwise.copy import dense, dense_output

_SIGNATURE = types.int64(
    types.int64, types.int64, types.CPointer(types.voidptr), types.CPointer(types.int64)
)
_ELEMENT_COST = 2.0  # a guess, in nanoseconds


class _Entry(Fn):
    """Gives the address of any exception. `sizes` has the shapes of all the arrays."""

    def __call__(
        self, begin: int, end: int, addresses: Table[Address], sizes: Table[int]
    ) -> Any: ...


@traced_kernel
def _run_entry(
    begin: int, end: int, entry: _Entry, addresses: Table[Address], sizes: Table[int], fault: Fault
) -> None:
    raised = entry(begin, end, addresses, sizes)
    with when(raised != 0):
        report(fault, raised, 0)


def _read_only(typing_context: Any, array: Any) -> Any:
    return array.copy(readonly=True)(array), lambda context, builder, signature, values: values[0]


def _source(item: Any, arrays: Iterator[str]) -> str:
    if isinstance(item, tuple):
        return f"({''.join(f'{_source(entry, arrays)}, ' for entry in item)})"
    return "None" if item is None else next(arrays)


def _compile(
    kernel: Any, name: str, views: Sequence[View], given: tuple[Any, ...], *, has_range: bool
) -> Any:
    """`given` has True for each input among the views. The source holds only names of ours."""
    scope = {"carray": numba.carray, "kernel": kernel, "read_only": extending.intrinsic(_read_only)}
    scope["attempt"], inputs = attempt, sum(leaf is not None for leaf in leaves_of(given))
    arguments, used = ["begin", "end"] * has_range, 0
    for k, view in enumerate(views):
        scope[f"dtype{k}"] = view.dtype.numpy
        shape = "1," if view.is_scalar else "".join(f"sizes[{used + a}]," for a in range(view.ndim))
        array = f"carray(addresses[{k}], ({shape}), dtype{k})"
        arguments.append(
            f"{array}[0]" if view.is_scalar else f"read_only({array})" if k < inputs else array
        )
        used += view.ndim
    call = _source(
        (*[True, True] * has_range, *given, *[True] * (len(views) - inputs)), iter(arguments)
    )
    exec(f"def entry(begin, end, addresses, sizes): return attempt(kernel, {call})", scope)
    try:
        with jit_enabled(), compiling(name, is_slow=True):
            return numba.cfunc(_SIGNATURE)(scope["entry"])
    except Exception as error:  # not all of Numba's are a NumbaError
        hint = " (its inputs are read-only: copy one to change it)" * ("readonly" in str(error))
        raise invalid(f"Numba cannot compile the kernel{hint}: {error}") from None


class UserKernel:
    def __init__(self, kernel: Callable[..., Any], *, boundscheck: bool) -> None:
        if getattr(kernel, "targetoptions", {}).get("parallel"):
            raise invalid(
                "the kernel has parallel=True, but threads share it only by way of `items`"
            )
        self.frozen, self._name = Frozen(kernel, boundscheck=boundscheck), kernel.__name__
        self._entries: dict[Any, Any] = {}

    def add(
        self, plan: Plan, arguments: Sequence[Any], outputs: Sequence[View], items: int | None
    ) -> None:
        """An argument is a view, None, or a tuple of those."""
        name, inputs = self._name, [view for view in leaves_of(arguments) if view is not None]
        given = tree_map(lambda view: view and True, tuple(arguments))
        reads = [v if v.is_scalar else dense(plan, v, v.dtype.compute) for v in inputs]
        with ExitStack() as stack:
            writes = [stack.enter_context(dense_output(plan, v, v.dtype.compute)) for v in outputs]
            count, views = 1 if items is None else items, [*reads, *writes]
            key = given, *((view.dtype, view.ndim, view.is_scalar) for view in views)
            if key not in self._entries:
                self._entries[key] = _compile(
                    self.frozen.function, name, views, given, has_range=items is not None
                )
            plan.constants.append(entry := self._entries[key])  # its code lives as long as the plan
            cost = _ELEMENT_COST * sum(view.size for view in views) / max(count, 1)
            plan.launch(
                _run_entry, count, cost, name=name,
                entry=Routine(name, entry.address, prototype_of(_Entry)),
                addresses=[*reads, *map(Written, writes)],
                sizes=[length for view in views for length in view.shape],
                fault=Raised(name),
            )  # fmt: skip
