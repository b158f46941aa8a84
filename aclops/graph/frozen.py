"""Numba freezes a function's globals. This compiles a copy, and knows when that is out of date."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from aclops.codegen.numba_compiler import jit_enabled
from aclops.graph.sandbox.functions import content, with_closure
from aclops.graph.sandbox.guards import is_same
from aclops.graph.sandbox.trust import is_pure, is_pure_module, is_value, named_globals

_OPTIONS = "error_model", "fastmath", "parallel", "inline"


class Frozen:
    """`function` is the copy. The functions that it calls are copied too, with the same checks."""

    def __init__(self, function: Any, *, boundscheck: bool) -> None:
        self._boundscheck, self._copies = boundscheck, dict[int, Any]()
        self._names: list[tuple[Callable[[], Any], Any]] = []
        self.arrays: list[tuple[Any, bytes]] = []
        with jit_enabled():
            self.function = self._function(function)
        self.can_change = bool(self._names or self.arrays)

    def is_current(self, *_: Any) -> bool:
        for read, old in self._names:
            if (new := read()) is not old and not (is_value(old) and is_same(old, new)):
                return False
        return self.has_its_arrays()

    def has_its_arrays(self) -> bool:
        return all(array.tobytes() == saved for array, saved in self.arrays)

    def _watched(self, read: Callable[[], Any], names: set[str]) -> Any:
        self._names.append((read, value := read()))
        return self._copy(value, names)

    def _copy(self, item: Any, names: set[str]) -> Any:
        if isinstance(item, np.ndarray):
            self.arrays.append((item, item.tobytes()))
            return item.copy("K")
        if isinstance(item, tuple):
            return getattr(type(item), "_make", tuple)([self._copy(part, names) for part in item])
        if isinstance(item, ModuleType) and not is_pure_module(item.__name__):
            if item.__name__.partition(".")[0] in ("numba", "numpy", "random"):
                return item
            copy = self._copies.setdefault(id(item), ModuleType(item.__name__))
            for name in (names & vars(item).keys()) - vars(copy).keys():
                setattr(copy, name, None)  # modules may hold each other
                setattr(copy, name, self._watched(partial(vars(item).get, name), names))
            return copy
        # Under NUMBA_DISABLE_JIT, a decorated helper is a plain function.
        is_plain = isinstance(item, FunctionType) and not is_pure(item) and _is_untyped(item)
        return self._function(item) if is_plain or hasattr(item, "py_func") else item

    def _function(self, item: Any) -> Any:
        if id(item) in self._copies:
            return self._copies[id(item)]
        source, given = getattr(item, "py_func", item), getattr(item, "targetoptions", {})
        cells, real = source.__closure__ or (), source.__globals__
        copy = with_closure(source, dict(real), [CellType() for _ in cells])
        options = {name: given[name] for name in _OPTIONS if name in given}
        options |= {"boundscheck": self._boundscheck or given.get("boundscheck"), "nogil": True}
        jit = numba.njit(locals=getattr(item, "locals", {}), **options)
        made = self._copies[id(item)] = jit(copy)
        names = set(named_globals(source.__code__))
        for name in names & real.keys():
            copy.__globals__[name] = self._watched(partial(real.get, name), names)
        for old, new in zip(cells, copy.__closure__ or (), strict=True):
            new.cell_contents = self._watched(partial(content, old), names)
        copy.__defaults__ = self._copy(source.__defaults__, names)
        if not getattr(item, "_can_compile", True):  # it was declared with signatures
            for signature in item.nopython_signatures:
                made.compile(signature)
            made.disable_compile()
        return made


def _is_untyped(function: FunctionType) -> bool:
    """Whether Numba has no implementation of its own for it, as from `overload`."""
    context = numba.core.registry.cpu_target.typing_context
    context.refresh()
    try:
        context.resolve_value_type(function)
    except ValueError:
        return True
    return False
