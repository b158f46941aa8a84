"""The sandbox: gives a trace a copy of each object that it reaches, and guards what it took."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from aclops.calls.convert import to_scalar
from aclops.calls.generator import Generator
from aclops.core.status import AclError
from aclops.core.tracing import is_library
from aclops.executor.descriptors import Tensor
from aclops.graph.sandbox import substitutes
from aclops.graph.sandbox.classes import CONTAINERS, Classes, can_copy, native_base
from aclops.graph.sandbox.containers import Containers
from aclops.graph.sandbox.functions import Functions
from aclops.graph.sandbox.guards import Guards, Source, fixed, is_same
from aclops.graph.sandbox.proxies import (
    Refused,
    Scope,
    unfollowed,
)
from aclops.graph.sandbox.trust import Static, is_pure, is_value
from aclops.graph.trees import check_depth

# These are remade from their parts.
_WRAPPERS: dict[type, tuple[Callable[..., Any], Sequence[str]]] = {
    MethodType: (MethodType, ("__func__", "__self__")),
    partial: (lambda f, a, k: partial(f, *a, **k), ("func", "args", "keywords")),
    property: (property, ("fget", "fset", "fdel")),
    staticmethod: (staticmethod, ("__func__",)),
    classmethod: (classmethod, ("__func__",)),
}
_CACHED = type(cache(abs))


class Original(NamedTuple):
    real: Any
    shadow: Any
    source: Source


class Sandbox:
    """`numbers` outlasts it: what earlier traces found at each path, or None if that varied."""

    def __init__(self, tracer: Any, numbers: dict[str, Any]) -> None:
        self.guards, self.classes = Guards(), Classes(self)
        self.containers, self.functions = Containers(self), Functions(self)
        self.originals: dict[int, Original] = {}  # by the id of the shadow
        self.scopes: list[Scope] = []
        self.late: dict[int, tuple[Source, Any]] = {}  # held numbers that are operands
        self._tracer, self._numbers = tracer, numbers
        self.known: dict[int, Original] = {}  # by the id of the real object
        self._depth = 0

    def stands_for(self, real: Any, shadow: Any, source: Source) -> Any:
        self.originals[id(shadow)] = Original(real, shadow, source)
        return shadow

    def remember(self, real: Any, shadow: Any, source: Source) -> Any:
        """The same, for an object that has one shadow however it is reached."""
        self.known[id(real)] = Original(real, shadow, source)
        return self.stands_for(real, shadow, source)

    def shadow(self, item: Any, source: Source) -> Any:
        if known := self.known.get(id(item)):
            if not (source.is_fixed and known.source.is_fixed):
                self.guards.require("{} is {}", source, known.source)
            return known.shadow
        if callable(item) and (substitute := substitutes.for_function(item)):
            self.guards.equal(source, item)
            return self.stands_for(item, substitute, fixed(source.name, item))
        if is_value(item):
            return self._value(item, source)
        check_depth(self._depth // 2)
        self._depth += 1
        try:
            return self._copied(item, source)
        finally:
            self._depth -= 1

    def _value(self, value: Any, source: Source) -> Any:
        """A number that changes, such as a step count, is bound late from its second value on."""
        is_number = type(value) is float or isinstance(value, np.floating | np.signedinteger)
        if not source.is_fixed and (is_number or (type(value) is int and value.bit_length() < 63)):
            if not is_same(self._numbers.setdefault(source.name, value), value):
                self._numbers[source.name] = None
            if self._numbers[source.name] is None and self._tracer.shortcuts.binds_held_numbers:
                self.guards.of_type(source, value)
                self.late[len(self._tracer.given.values)] = source, value
                plain = (
                    Source(source.name, "{}.item()", source) if hasattr(value, "item") else source
                )
                return self._tracer.argument(
                    to_scalar(value, source.name), source.name, plain, type(value)
                )
        self.guards.equal(source, value)
        return value

    def _copied(self, item: Any, source: Source) -> Any:
        kind, guards = type(item), self.guards
        copy: Any
        if kind is Static:
            guards.identical(source, item)
            return item._target
        if isinstance(item, type | ModuleType):
            guards.equal(source, item)
            if isinstance(item, type) and not (can_copy(item) and not is_library(item.__module__)):
                return unfollowed(source, item)
            copy = (
                self.classes.copied(item) if isinstance(item, type) else self.functions.module(item)
            )
            return self.remember(item, copy, fixed(source.name, item))
        if kind is FunctionType:
            return self.functions.function(item, source)
        if kind is not np.ndarray:  # the guard of its layout covers that
            guards.of_type(source, item)
        if kind in _WRAPPERS:
            make, names = _WRAPPERS[kind]
            copy = make(*(self.part(item, source, name) for name in names))
        elif kind is cached_property:
            copy = cached_property(self.part(item, source, "func"))
            copy.attrname = item.attrname
        elif kind is _CACHED:
            copy = self.functions.cached(item, source)
        elif kind is BuiltinFunctionType:
            return self.functions.native(item, source)
        elif kind is Generator:
            copy = self._tracer.argument(item, source.name, source)
        elif isinstance(item, np.ndarray) or hasattr(kind, "__dlpack__") or kind is Tensor:
            try:
                copy = self._tracer.held.stand_in(item, source, guards)
            except AclError as error:
                guards.of_type(source, item)
                copy = Refused(error.message)
        elif hasattr(kind, "_shadow") and is_pure(kind):
            guards.identical(source, item)
            copy = item._shadow(partial(self.part, item, source))
            self.scopes.append(Scope(self, Source("", "{}.__dict__", source), {}, vars(copy), ""))
        elif isinstance(item, CONTAINERS):
            return self.containers.copied(item, source)
        elif kind is object or (inspect.isroutine(item) and is_pure(item)):
            guards.equal(source, item)
            return item
        elif can_copy(kind) and (not is_library(kind.__module__) or "mindspore" in kind.__module__):
            copy = native_base(kind).__new__(self.classes.for_instances(kind))  # type: ignore[call-overload]
            self.classes.follow(copy, item, source)
        else:
            copy = unfollowed(source, item)
        return self.remember(item, copy, source)

    def part(self, item: Any, source: Source, name: str) -> Any:
        value = getattr(item, name)
        if name == "_version":  # the library replaces it whenever another part changes
            return self.shadow(value, Source(source.name, f"{{}}.{name}", source))
        label = "self" if name == "__self__" and source.is_fixed else source.name
        return self.shadow(value, source.part(f".{name}", value, label))

    def holders(self) -> list[Source]:
        """The mutable objects, which must stay distinct if the function changes any."""
        scopes = [
            scope.owner[0] if scope.owner else scope.source for scope in self.scopes if scope.before
        ]
        return [*scopes, *(each[0] for each in (*self.containers.mutable, *self.functions.cells))]
