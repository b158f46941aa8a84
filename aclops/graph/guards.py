"""Notices when something that a function reads besides its arguments is replaced."""

from __future__ import annotations

import dis
import sys
import sysconfig
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

# Of a longer list or dict only the length is watched.
MAX_ENTRIES = 16_384
_INSTALLED = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<frozen")


@lru_cache(4096)
def _names(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals and the attributes that it loads."""
    loads = [(i.opname, i.argval) for i in dis.get_instructions(code)]
    variables = frozenset(name for how, name in loads if how == "LOAD_GLOBAL")
    attributes = frozenset(name for how, name in loads if how.endswith(("D_ATTR", "D_METHOD")))
    inner = [_names(part) for part in code.co_consts if isinstance(part, CodeType)]
    return variables.union(*(a for a, _ in inner)), attributes.union(*(b for _, b in inner))


def _is_ours(module: Any) -> bool:
    return str(module).partition(".")[0] == "aclops"


class Guards:
    """Watches the globals and closure variables of a function, the entries of lists and dicts
    among them, the attributes that its code names, and the same for the functions that it uses.

    Installed libraries are taken not to change. `objects` are arguments that are not traced.
    """

    def __init__(self, function: Any, objects: Sequence[Any] = ()) -> None:
        self._function, self.objects = function, objects
        self.refresh()

    def refresh(self) -> None:
        """Takes the present state as the one to hold."""
        walk = _Walk()
        while not walk.cover(self._function, self.objects):
            pass
        self._state = walk.lengths, walk.entries

    def hold(self) -> bool:
        lengths, entries = self._state
        try:
            for container, length in lengths:
                if len(container) != length:
                    return False
            for read, key, value in entries:
                if read(key) is not value:
                    return False
        except (AttributeError, IndexError, ValueError):  # it was deleted
            return False
        return True


class _Walk:
    def __init__(self) -> None:
        self._attributes = {"__call__"}
        self._homes: set[Any] = set()  # modules that are followed even if they are installed

    def cover(self, function: Any, objects: Sequence[Any]) -> bool:
        """False if it learned of names that objects which it had passed may have."""
        self.lengths: list[tuple[Any, int]] = []
        self.entries: list[tuple[Callable[[Any], Any], Any, Any]] = []
        self._pending, seen = list(objects), dict[int, Any]()
        self._add_root(function)
        known = len(self._attributes), len(self._homes)
        while self._pending:
            if id(item := self._pending.pop()) not in seen:
                seen[id(item)] = item
                self._visit(item)
        return known == (len(self._attributes), len(self._homes))

    def _add_root(self, item: Any) -> None:
        self._homes.add(getattr(getattr(item, "py_func", item), "__module__", None))
        self._pending.append(item)

    def _watch(self, read: Callable[[Any], Any], key: Any) -> None:
        with suppress(AttributeError, ValueError):  # an empty slot or cell
            self.entries.append((read, key, value := read(key)))
            self._pending.append(value)

    def _is_library(self, module: Any) -> bool:
        if module in self._homes and not _is_ours(module):
            return False
        path = getattr(sys.modules.get(module), "__file__", None) or ""
        return _is_ours(module) or module in sys.builtin_module_names or path.startswith(_INSTALLED)

    def _visit(self, item: Any) -> None:
        if hasattr(type(item), "_traced_parts"):
            for part in item._traced_parts():
                self._add_root(part)
        elif isinstance(item, FunctionType):
            self._visit_function(item)
        elif isinstance(item, MethodType):
            self._pending += item.__func__, item.__self__
        elif isinstance(item, partial):
            self._pending += item.func, item.args, item.keywords
        elif isinstance(item, property | staticmethod | classmethod):
            self._pending.append(item.fget if isinstance(item, property) else item.__func__)
        elif isinstance(item, tuple):
            self._pending += item[:MAX_ENTRIES]
        elif isinstance(item, list | dict):
            self.lengths.append((item, len(item)))
            keys = range(len(item)) if isinstance(item, list) else list(item)
            for key in keys if len(item) <= MAX_ENTRIES else ():
                self._watch(item.get if isinstance(item, dict) else item.__getitem__, key)
        elif isinstance(item, ModuleType):
            if not self._is_library(item.__name__):
                self._visit_attributes(item, ())
        elif isinstance(item, type):
            self._visit_attributes(None, item.__mro__)
        elif "py_func" in getattr(item, "__dict__", ()):  # a function of Numba's
            self._pending.append(item.py_func)
        elif not _is_ours(type(item).__module__):
            self._visit_attributes(item, type(item).__mro__)

    def _visit_attributes(self, item: Any, classes: Sequence[type]) -> None:
        own = getattr(item, "__dict__", None)
        names = self._attributes.intersection(own or ())
        for scope in (vars(base) for base in classes if not self._is_library(base.__module__)):
            for name in self._attributes.intersection(scope):
                if isinstance(scope[name], MemberDescriptorType):
                    self._watch(partial(getattr, item), name)
                else:
                    self._watch(scope.get, name)
                    names.add(name)  # the instance may come to hide it
        for name in names if own is not None else ():
            self._watch(vars(item).get, name)

    def _visit_function(self, function: FunctionType) -> None:
        """One of the library's own may be a wrapper, which closes over the user's."""
        module = function.__globals__.get("__name__")
        cells = function.__closure__ or ()
        if str(module).startswith("aclops.graph."):
            for cell in cells:
                with suppress(ValueError):
                    self._add_root(cell.cell_contents)
        elif not self._is_library(module):
            variables, attributes = _names(function.__code__)
            self._attributes |= attributes
            self._pending += function.__defaults__, function.__kwdefaults__
            for cell in cells:
                self._watch(partial(getattr, cell), "cell_contents")
            for name in variables.intersection(function.__globals__):
                self._watch(function.__globals__.get, name)
        elif hasattr(function, "__wrapped__"):
            self._pending.append(function.__wrapped__)
