"""Copies of functions, with their globals and closures, and of modules."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from functools import cache, partial
from types import CellType, FunctionType, ModuleType
from typing import Any

from aclops.core.tracing import is_library, outside_traces
from aclops.graph.sandbox import substitutes
from aclops.graph.sandbox.guards import Source, fixed
from aclops.graph.sandbox.proxies import (
    MISSING,
    Fallback,
    Function,
    Module,
    Refused,
    Scope,
    unfollowed,
)
from aclops.graph.sandbox.trust import is_pure, is_pure_module, is_value


def content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def with_closure(function: Any, scope: dict[str, Any], cells: Sequence[CellType]) -> Any:
    made = FunctionType(function.__code__, scope, function.__name__, None, tuple(cells))
    made.__defaults__, made.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    made.__qualname__ = function.__qualname__
    return made


class Functions:
    def __init__(self, sandbox: Any) -> None:
        self._sandbox = sandbox
        self.cells: list[tuple[Source, CellType, Any]] = []  # with what each had at first
        self.globals: dict[int, dict[str, Any]] = {}  # the real ones, by the id of their copy
        self._modules: dict[int, Scope] = {}

    def real(self, function: Any) -> Any:
        """A function for Numba, which reads globals and cells by itself."""
        if known := self._sandbox.originals.get(id(function)):
            self._sandbox.guards.identical(known.source, known.real)
            return known.real
        if scope := self.globals.get(id(getattr(function, "__globals__", None))):
            cells = [
                self._sandbox.originals.get(id(c), (c,))[0] for c in function.__closure__ or ()
            ]
            return with_closure(function, scope, cells)
        return function

    def module(self, module: ModuleType) -> Module:
        name, is_known = module.__name__, is_pure_module(module.__name__)
        functions: dict[FunctionType, Any] = {}  # their shadows, where no guard depends on the name

        def other(key: str) -> Any:
            value, label = getattr(module, key), f"{name}.{key}"
            if key.startswith("__"):
                return value
            if not is_known:
                return self._sandbox.shadow(value, Source(label, "getattr({}, {})", module, key))
            if type(value) is not FunctionType:
                return self._sandbox.shadow(value, fixed(label, value))
            if value not in functions:
                functions[value] = self._sandbox.shadow(value, fixed(label, value))
            return functions[value]

        return Module(None if is_known else self._scope(vars(module)), other)

    def _scope(self, real: dict[str, Any]) -> Scope:
        """The globals of a module."""

        def find(name: str) -> Any:
            if (value := scope.load(name)) is not MISSING:
                return value
            value = vars(builtins)[name]
            return substitutes.for_builtin(name) or self._sandbox.shadow(value, fixed(name, value))

        if id(real) not in self._modules:
            always = {
                "__import__": substitutes.imported,
                "__build_class__": builtins.__build_class__,
            }
            shadow: dict[str, Any] = {
                key: real[key] for key in ("__name__", "__package__", "__spec__") if key in real
            }
            shadow["__builtins__"] = Fallback(find, **always)
            prefix = f"{real.get('__name__')}." if self._modules else ""
            scope = self._modules[id(real)] = Scope(
                self._sandbox, fixed("", real), real, shadow, prefix
            )
            self._sandbox.scopes.append(scope)
            self.globals[id(shadow)] = real
        return self._modules[id(real)]

    def function(self, function: FunctionType, source: Source) -> Any:
        if is_pure(function) and is_library(function.__globals__.get("__name__")):
            return self._wrapper(function, source)
        if not function.__closure__ and not source.is_fixed:
            self._sandbox.guards.identical(source, function)
        if is_pure(function) and not function.__closure__:
            return function
        if is_library(function.__globals__.get("__name__")) or is_library(function.__module__):
            return unfollowed(source, function)
        if function.__closure__:
            self._sandbox.guards.of_type(source, function)

        @cache
        def copy() -> Any:
            self._sandbox.guards.require("{}.__code__ is {}", source, function.__code__)
            if function.__closure__ and not source.is_fixed:
                self._sandbox.guards.require("{}.__globals__ is {}", source, function.__globals__)
            pairs = enumerate(
                zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            )
            cells = [
                self._cell(c, source.part(f".__closure__[{k}]", c, name)) for k, (name, c) in pairs
            ]
            made = with_closure(function, self._scope(function.__globals__).shadow, cells)
            for key in ("__defaults__", "__kwdefaults__"):
                if value := getattr(function, key):
                    setattr(made, key, self._sandbox.shadow(value, source.part(f".{key}", value)))
            return made

        place = Source(source.name, "{}.__dict__", source)
        self._sandbox.scopes.append(
            scope := Scope(self._sandbox, place, vars(function), {}, f"{source.name}.")
        )
        return self._sandbox.remember(
            function, Function(scope, partial(getattr, function), copy), source
        )

    def _cell(self, cell: CellType, source: Source) -> CellType:
        if id(cell) in self._sandbox.known:
            return self._sandbox.shadow(cell, source)  # type: ignore[no-any-return]
        copy: CellType = self._sandbox.remember(cell, CellType(), source)
        if (value := content(cell)) is not MISSING:
            copy.cell_contents = self._sandbox.shadow(
                value, Source(source.name, "{}.cell_contents", source)
            )
        self.cells.append((source, copy, content(copy)))
        return copy

    def _wrapper(self, function: FunctionType, source: Source) -> Any:
        """One of the library's, such as a gradient, may close over functions of the user's."""
        self._sandbox.guards.identical(source, function)
        if not function.__closure__:
            return function
        copy = with_closure(
            function, function.__globals__, [CellType() for _ in function.__closure__]
        )
        vars(copy).update(vars(function))
        self._sandbox.remember(function, copy, source)
        for k, (cell, new) in enumerate(zip(function.__closure__, copy.__closure__, strict=True)):
            value = new.cell_contents = content(cell)
            if callable(value):
                place = source.part(f".__closure__[{k}].cell_contents", value, source.name)
                new.cell_contents = self._sandbox.shadow(value, place)
        return copy

    def native(self, function: Any, source: Source) -> Any:
        owner = function.__self__
        if owner is None or isinstance(owner, ModuleType | type):
            self._sandbox.guards.equal(source, function)
            is_known = is_pure(owner if isinstance(owner, type) else function)
            return (
                function
                if is_known
                else self._sandbox.remember(function, unfollowed(source, function), source)
            )
        self._sandbox.guards.equal(source.part(".__name__", function.__name__), function.__name__)
        copy = self._sandbox.part(function, source, "__self__")
        return (
            unfollowed(source, function)
            if type(copy) is Refused
            else getattr(copy, function.__name__)
        )

    def cached(self, function: Any, source: Source) -> Any:
        """What a function under `functools.cache` gives is held by that, so each call asks it."""

        def call(*arguments: Any, **keywords: Any) -> Any:
            if not is_value((*arguments, *keywords.values())):
                return self._sandbox.part(function, source, "__wrapped__")(*arguments, **keywords)
            with outside_traces():
                value = function(*arguments, **keywords)
            code = "{}(*{}, **{})"
            return self._sandbox.shadow(
                value, Source(f"{source.name}()", code, source, arguments, keywords)
            )

        return call
