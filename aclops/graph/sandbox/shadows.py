"""The sandbox: gives a trace a copy of each object that it reaches, and guards what it took."""

from __future__ import annotations

import builtins
import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from aclops.calls.convert import to_scalar
from aclops.calls.generator import Generator
from aclops.core.status import AclError
from aclops.core.tracing import is_library, outside_traces
from aclops.executor.descriptors import Tensor
from aclops.graph.sandbox import substitutes
from aclops.graph.sandbox.classes import CONTAINERS, Classes, can_copy, native_base
from aclops.graph.sandbox.guards import Guards, Source, fixed, is_same
from aclops.graph.sandbox.proxies import (
    MISSING,
    Fallback,
    Function,
    Log,
    Module,
    Refused,
    Scope,
    unfollowed,
)
from aclops.graph.sandbox.trust import Static, is_pure, is_pure_module, is_value
from aclops.graph.trees import check_depth

# Each entry costs every call a guard.
MAX_ENTRIES = 16_384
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


class Container(NamedTuple):
    source: Source
    shadow: Any
    before: list[Any] | None  # its entries; None for a log, whose shadow has only the new ones


def entries_of(container: Any) -> list[Any]:
    """A mapping's keys and values take turns. A subclass's own methods are passed over."""
    base: Any = native_base(type(container))
    if issubclass(base, dict):
        return [part for pair in base.items(container) for part in pair]
    return list(base.__iter__(container))


def refill(container: Any, entries: Sequence[Any]) -> None:
    """Another thread never finds it without the entries that stay."""
    base: Any = native_base(type(container))
    if base is list:
        list.__setitem__(container, slice(None), entries)
    elif issubclass(base, dict):
        if list(base.keys(container)) != list(entries[::2][: len(container)]):
            base.clear(container)
        for key, value in zip(entries[::2], entries[1::2], strict=True):
            base.__setitem__(container, key, value)
    else:
        base.clear(container)
        (set.update if base is set else deque.extend)(container, entries)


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


class Sandbox:
    """`numbers` outlasts it: what earlier traces found at each path, or None if that varied."""

    def __init__(self, tracer: Any, numbers: dict[str, Any]) -> None:
        self.guards, self.classes = Guards(), Classes(self)
        self.originals: dict[int, Original] = {}  # by the id of the shadow
        self.scopes: list[Scope] = []
        self.containers: list[Container] = []
        self.cells: list[tuple[Source, CellType, Any]] = []
        self.globals: dict[int, dict[str, Any]] = {}  # the real ones, by the id of their shadow
        self.late: dict[int, tuple[Source, Any]] = {}  # held numbers that are operands
        self._tracer, self._numbers = tracer, numbers
        self._known: dict[int, Original] = {}  # by the id of the real object
        self._modules: dict[int, Scope] = {}
        self._depth = 0

    def remember(self, real: Any, shadow: Any, source: Source) -> Any:
        self._known[id(real)] = self.originals[id(shadow)] = Original(real, shadow, source)
        return shadow

    def real(self, function: Any) -> Any:
        """A function for Numba, which reads globals and cells by itself."""
        if known := self.originals.get(id(function)):
            self.guards.identical(known.source, known.real)
            return known.real
        if scope := self.globals.get(id(getattr(function, "__globals__", None))):
            cells = [self.originals.get(id(c), (c,))[0] for c in function.__closure__ or ()]
            return with_closure(function, scope, cells)
        return function

    def shadow(self, item: Any, source: Source) -> Any:
        if known := self._known.get(id(item)):
            if not (source.is_fixed and known.source.is_fixed):
                self.guards.require("{} is {}", source, known.source)
            return known.shadow
        if callable(item) and (substitute := substitutes.for_function(item)):
            self.guards.equal(source, item)
            self.originals[id(substitute)] = Original(item, substitute, fixed(source.name, item))
            return substitute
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
        if kind is Static:
            guards.identical(source, item)
            return item._target
        if isinstance(item, type | ModuleType):
            guards.equal(source, item)
            is_class = isinstance(item, type)
            if is_class and not (can_copy(item) and not is_library(item.__module__)):
                return unfollowed(source, item)
            copy = self.classes.copied(item) if is_class else self._module(item)
            return self.remember(item, copy, fixed(source.name, item))
        if kind is FunctionType:
            return self._function(item, source)
        guards.of_type(source, item)
        if kind in _WRAPPERS:
            make, names = _WRAPPERS[kind]
            copy = make(*(self._part(item, source, name) for name in names))
        elif kind is cached_property:
            copy = cached_property(self._part(item, source, "func"))
            copy.attrname = item.attrname
        elif kind is _CACHED:
            copy = self._cached(item, source)
        elif kind is BuiltinFunctionType:
            return self._native(item, source)
        elif kind is Generator:
            copy = self._tracer.argument(item, source.name, source)
        elif isinstance(item, np.ndarray) or hasattr(kind, "__dlpack__") or kind is Tensor:
            try:
                copy = self._tracer.held.stand_in(item, source, guards)
            except AclError as error:
                copy = Refused(error.message)
        elif hasattr(kind, "_shadow") and is_pure(kind):
            guards.identical(source, item)
            copy = item._shadow(partial(self._part, item, source))
            self.scopes.append(Scope(self, Source("", "{}.__dict__", source), {}, vars(copy), ""))
        elif isinstance(item, CONTAINERS):
            return self._container(item, source)
        elif kind is object or (inspect.isroutine(item) and is_pure(item)):
            guards.equal(source, item)
            return item
        elif can_copy(kind) and (not is_library(kind.__module__) or "mindspore" in kind.__module__):
            copy = native_base(kind).__new__(self.classes.for_instances(kind))  # type: ignore[call-overload]
            self.classes.follow(copy, item, source)
        else:
            copy = unfollowed(source, item)
        return self.remember(item, copy, source)

    def _part(self, item: Any, source: Source, name: str) -> Any:
        value = getattr(item, name)
        if name == "_version":  # the library replaces it whenever another part changes
            return self.shadow(value, Source(source.name, f"{{}}.{name}", source))
        label = "self" if name == "__self__" and source.is_fixed else source.name
        return self.shadow(value, source.part(f".{name}", value, label))

    def _native(self, function: Any, source: Source) -> Any:
        owner = function.__self__
        if owner is None or isinstance(owner, ModuleType | type):
            self.guards.equal(source, function)
            is_known = is_pure(owner if isinstance(owner, type) else function)
            return (
                function
                if is_known
                else self.remember(function, unfollowed(source, function), source)
            )
        self.guards.equal(source.part(".__name__", function.__name__), function.__name__)
        copy = self._part(function, source, "__self__")
        return (
            unfollowed(source, function)
            if type(copy) is Refused
            else getattr(copy, function.__name__)
        )

    def _cached(self, function: Any, source: Source) -> Any:
        """What a function under `functools.cache` gives is held by that, so each call asks it."""

        def call(*arguments: Any, **keywords: Any) -> Any:
            if not is_value((*arguments, *keywords.values())):
                return self._part(function, source, "__wrapped__")(*arguments, **keywords)
            with outside_traces():
                value = function(*arguments, **keywords)
            code = "{}(*{}, **{})"
            return self.shadow(value, Source(f"{source.name}()", code, source, arguments, keywords))

        return call

    def _container(self, item: Any, source: Source) -> Any:
        if type(item) in (list, deque) and self._tracer.shortcuts.logs.get(source.name):
            self.containers.append(Container(source, appended := [], None))
            return self.remember(item, Log(source.name, appended), source)
        if len(item) > MAX_ENTRIES:
            message = (
                f"it uses {source.name}, which has {len(item)} entries, but each call checks at "
                f"most {MAX_ENTRIES}: hold an array, a tuple of plain values, or aclops.static of it"
            )
            return self.remember(item, Refused(message), source)
        entries = entries_of(item)
        if type(item) in (list, tuple):
            listed, is_fixed = source, source.is_fixed and type(item) is tuple
        elif type(item) is dict and is_value(keys := tuple(item)):
            self.guards.require("tuple({}) == {}", source, keys)
            pairs = ((key, self.shadow(item[key], source.item(key))) for key in keys)
            return self.filled(item, source, (part for pair in pairs for part in pair))
        else:
            listed, is_fixed = Source(source.name, "{}({})", entries_of, source), False
        if not is_fixed:
            self.guards.require("len({}) == {}", listed, len(entries))
        copies = (
            self.shadow(entry, listed.part(f"[{k}]", entry) if is_fixed else listed.item(k))
            for k, entry in enumerate(entries)
        )
        return self.filled(item, source, copies)

    def filled(self, item: Any, source: Source, entries: Iterator[Any]) -> Any:
        """The copy of a container. It is known before its entries are made, as they may hold it."""
        base: Any = native_base(type(item))
        cls = self.classes.for_instances(type(item))
        if base in (tuple, frozenset):
            copy = self.remember(item, base.__new__(cls, list(entries)), source)
        else:
            copy = self.remember(item, base.__new__(cls), source)
            if base is deque:
                deque.__init__(copy, (), self._part(item, source, "maxlen"))
            if base is defaultdict:
                copy.default_factory = self._part(item, source, "default_factory")
            refill(copy, list(entries))
            self.containers.append(Container(source, copy, entries_of(copy)))
        self.classes.follow(copy, item, source)
        return copy

    def _module(self, module: ModuleType) -> Module:
        name, is_known = module.__name__, is_pure_module(module.__name__)

        def other(key: str) -> Any:
            value, label = getattr(module, key), f"{name}.{key}"
            if key.startswith("__"):
                return value
            return self.shadow(
                value,
                fixed(label, value) if is_known else Source(label, "getattr({}, {})", module, key),
            )

        return Module(None if is_known else self._scope(vars(module)), other)

    def _scope(self, real: dict[str, Any]) -> Scope:
        """The globals of a module."""

        def find(name: str) -> Any:
            if (value := scope.load(name)) is not MISSING:
                return value
            value = vars(builtins)[name]
            return substitutes.for_builtin(name) or self.shadow(value, fixed(name, value))

        if id(real) not in self._modules:
            always = {
                "__import__": substitutes.imported,
                "__build_class__": builtins.__build_class__,
            }
            shadow = {
                key: real[key] for key in ("__name__", "__package__", "__spec__") if key in real
            }
            shadow["__builtins__"] = Fallback(find, **always)
            prefix = f"{real.get('__name__')}." if self._modules else ""
            scope = self._modules[id(real)] = Scope(self, fixed("", real), real, shadow, prefix)
            self.scopes.append(scope)
            self.globals[id(shadow)] = real
        return self._modules[id(real)]

    def _function(self, function: FunctionType, source: Source) -> Any:
        if is_pure(function) and is_library(function.__globals__.get("__name__")):
            return self._wrapper(function, source)
        if not function.__closure__ and not source.is_fixed:
            self.guards.identical(source, function)
        if is_pure(function) and not function.__closure__:
            return function
        if is_library(function.__globals__.get("__name__")) or is_library(function.__module__):
            return unfollowed(source, function)
        if function.__closure__:
            self.guards.of_type(source, function)

        @cache
        def copy() -> Any:
            self.guards.require("{}.__code__ is {}", source, function.__code__)
            if function.__closure__ and not source.is_fixed:
                self.guards.require("{}.__globals__ is {}", source, function.__globals__)
            pairs = enumerate(
                zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            )
            cells = [
                self._cell(c, source.part(f".__closure__[{k}]", c, name)) for k, (name, c) in pairs
            ]
            made = with_closure(function, self._scope(function.__globals__).shadow, cells)
            for key in ("__defaults__", "__kwdefaults__"):
                if value := getattr(function, key):
                    setattr(made, key, self.shadow(value, source.part(f".{key}", value)))
            return made

        place = Source(source.name, "{}.__dict__", source)
        self.scopes.append(scope := Scope(self, place, vars(function), {}, f"{source.name}."))
        return self.remember(function, Function(scope, partial(getattr, function), copy), source)

    def _cell(self, cell: CellType, source: Source) -> CellType:
        if id(cell) in self._known:
            return self.shadow(cell, source)  # type: ignore[no-any-return]
        copy: CellType = self.remember(cell, CellType(), source)
        if (value := content(cell)) is not MISSING:
            copy.cell_contents = self.shadow(value, Source(source.name, "{}.cell_contents", source))
        self.cells.append((source, copy, content(copy)))
        return copy

    def _wrapper(self, function: FunctionType, source: Source) -> Any:
        """One of the library's, such as a gradient, may close over functions of the user's."""
        self.guards.identical(source, function)
        if not function.__closure__:
            return function
        copy = with_closure(
            function, function.__globals__, [CellType() for _ in function.__closure__]
        )
        vars(copy).update(vars(function))
        self.remember(function, copy, source)
        for k, (cell, new) in enumerate(zip(function.__closure__, copy.__closure__, strict=True)):
            value = new.cell_contents = content(cell)
            if callable(value):
                place = source.part(f".__closure__[{k}].cell_contents", value, source.name)
                new.cell_contents = self.shadow(value, place)
        return copy

    def argument(self, item: Any, source: Source, leaves: Iterator[Any]) -> Any:
        """The graph's key covers an argument's containers and `leaves`, where None is not bound."""
        if not isinstance(item, tuple | list | dict):
            if (leaf := next(leaves)) is None:
                return item if is_value(item) and not callable(item) else self.shadow(item, source)
            self.originals[id(leaf)] = Original(item, leaf, source)
            return leaf
        known = id(item) in self._known and not isinstance(item, tuple)
        if isinstance(item, dict):
            made = [
                part
                for key, value in item.items()
                for part in (key, self.argument(value, source.item(key), leaves))
            ]
        else:
            made = [self.argument(entry, source.item(k), leaves) for k, entry in enumerate(item)]
        return self.shadow(item, source) if known else self.filled(item, source, iter(made))

    def holders(self) -> list[Source]:
        """The mutable objects, which must stay distinct if the function changes any."""
        scopes = [
            scope.owner[0] if scope.owner else scope.source for scope in self.scopes if scope.before
        ]
        return [*scopes, *(each[0] for each in (*self.containers, *self.cells))]
