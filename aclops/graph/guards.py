"""Notices when a name that a function uses is bound to something else, as in a notebook."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_MISSING = object()


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


def _contents(cell: CellType) -> Any:
    with suppress(ValueError):
        return cell.cell_contents
    return _MISSING


class Guards:
    """The globals and closure variables of a function, of the functions of its module that it
    uses, and of the compiled functions and custom operators that it uses, wherever they are."""

    def __init__(self, function: Any) -> None:
        self._names: list[tuple[dict[str, Any], str, Any]] = []
        self._cells: list[tuple[CellType, Any]] = []
        self._seen: set[int] = set()
        self._watch(function, None)

    def _watch(self, item: Any, home: dict[str, Any] | None) -> None:
        """It follows a plain function only if its globals are `home`, or that is None."""
        if isinstance(item, MethodType | partial):
            self._watch(item.__func__ if isinstance(item, MethodType) else item.func, home)
        elif hasattr(type(item), "_traced_parts") and id(item) not in self._seen:
            self._seen.add(id(item))
            for part in item._traced_parts():
                self._watch(part, None)
        elif not isinstance(item, FunctionType):
            if hasattr(type(item), "py_func") or "py_func" in getattr(item, "__dict__", ()):
                self._watch(item.py_func, home)  # a function of Numba's
        elif id(item) not in self._seen and (home is None or item.__globals__ is home):
            self._seen.add(id(item))
            self._watch_function(item)

    def _watch_function(self, function: FunctionType) -> None:
        scope = function.__globals__
        is_ours = scope.get("__name__", "").startswith("aclops.")
        for cell in function.__closure__ or ():
            self._cells.append((cell, _contents(cell)))
            self._watch(_contents(cell), None if is_ours else scope)
        for name in () if is_ours else dict.fromkeys(_global_names(function.__code__)):
            value = scope.get(name, _MISSING)
            if isinstance(value, ModuleType):
                inner = vars(value)
                names = [
                    n
                    for n in function.__code__.co_names
                    if hasattr(type(inner.get(n)), "_traced_parts")
                ]
                self._names += [(inner, n, inner[n]) for n in names]
            elif value is not _MISSING:
                self._names.append((scope, name, value))
                self._watch(value, scope)

    def hold(self) -> bool:
        for scope, name, value in self._names:
            if scope.get(name, _MISSING) is not value:
                return False
        return not self._cells or all(_contents(cell) is value for cell, value in self._cells)
