"""The parts of a sandbox that copy on first use, and those that refuse any use."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

from aclops.core.tracing import current
from aclops.graph.sandbox.guards import Source
from aclops.graph.shortcuts import Retrace

MISSING = object()
_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_USES = """call bool len iter next reversed contains getitem setitem delitem enter exit int float
complex index neg pos abs invert lt le gt ge eq ne repr str format setattr delattr array fspath
instancecheck"""


class Scope:
    """Named places, as in a module or an object. `shadow` has those that the trace has used."""

    def __init__(
        self, sandbox: Any, source: Source, real: Any, shadow: dict[str, Any], prefix: str
    ) -> None:
        self.source, self.shadow, self.prefix = source, shadow, prefix
        self.before = dict(shadow)
        self.owner: tuple[Source, dict[str, Any]] | None = None  # with the values of its slots
        self._sandbox, self._real, self._is_whole = sandbox, real, False

    def load(self, name: str) -> Any:
        if name not in self.shadow and name not in self.before:
            parts: tuple[Any, ...]
            if self.owner and name in self.owner[1]:
                value = self.owner[1][name]
                parts = "getattr({}, {}, {})", self.owner[0], name, MISSING
            else:
                value, parts = self._real.get(name, MISSING), ("{}[{}]", self.source, name)
                if value is MISSING:
                    self._sandbox.guards.require("{} not in {}", name, self.source)
                    self.before[name] = MISSING
                    return MISSING
            source = Source(self.prefix + name, *parts)
            if value is MISSING:
                self._sandbox.guards.require("{} is {}", source, MISSING)
                self.before[name] = MISSING
            else:
                self.shadow[name] = self.before[name] = self._sandbox.shadow(value, source)
        return self.shadow.get(name, MISSING)

    def load_all(self) -> None:
        if not self._is_whole:
            self._is_whole, names = True, tuple(self._real)
            self._sandbox.guards.require("tuple({}) == {}", self.source, names)
            for name in (*names, *(self.owner[1] if self.owner else ())):
                self.load(name)
            ordered = {name: self.shadow[name] for name in names if name in self.shadow}
            ordered |= self.shadow
            self.shadow.clear()
            self.shadow.update(ordered)

    def changes(self) -> Iterator[tuple[str, Any]]:
        """The names that the trace has set, each with its value, or MISSING if it is deleted."""
        for name in {**self.before, **self.shadow}:
            if (value := self.shadow.get(name, MISSING)) is not self.before.get(name, self):
                yield name, value


class Fallback(dict[str, Any]):
    """The `__builtins__` of a copied function, to which Python turns for a global that it lacks."""

    def __init__(self, find: Callable[[str], Any], **always: Any) -> None:
        super().__init__(always)
        self._find = find

    def __missing__(self, name: str) -> Any:
        return self._find(name)


class _Scoped:
    """Its attributes are those of a scope, or else what `other` gives for their names."""

    __slots__ = ("_other", "_scope")
    _scope: Scope | None
    _other: Callable[[str], Any]

    def __init__(self, scope: Scope | None, other: Callable[[str], Any]) -> None:
        object.__setattr__(self, "_scope", scope)
        object.__setattr__(self, "_other", other)

    def __getattribute__(self, name: str) -> Any:
        scope, other = (object.__getattribute__(self, slot) for slot in ("_scope", "_other"))
        if name == "__dict__" and scope:
            scope.load_all()
            return scope.shadow
        value = scope.load(name) if scope and name != "__class__" else MISSING
        return other(name) if value is MISSING else value

    def __setattr__(self, name: str, value: Any) -> None:
        if (scope := object.__getattribute__(self, "_scope")) is None:
            current().refuse(f"it sets {name} in a library: do that outside the function")
        scope.shadow[name] = value


class Module(_Scoped):
    __slots__ = ()


class Function(_Scoped):
    """It is copied when it is first called, so one that is only passed on reads nothing."""

    __slots__ = ("_copy",)

    def __init__(self, scope: Scope, other: Callable[[str], Any], copy: Callable[[], Any]) -> None:
        super().__init__(scope, other)
        object.__setattr__(self, "_copy", copy)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return object.__getattribute__(self, "_copy")()(*arguments, **keywords)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)


class Member:
    """An attribute of a copied class. On first use it puts the copy of its value in its place."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self._load = load

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        value = self._load()
        bind = None if type(value) is Refused else getattr(type(value), "__get__", None)
        return bind(value, instance, owner) if bind else value


class DataMember(Member):
    """One such as a property, which instances cannot hide."""

    def __set__(self, instance: Any, value: Any) -> None:
        self._load().__set__(instance, value)

    def __delete__(self, instance: Any) -> None:
        self._load().__delete__(instance)


def _on_any_use(cls: Any) -> Any:
    names = [*_USES.split(), *(side + name for name in _OPERATORS for side in ("", "r", "i"))]
    for name in names:
        setattr(cls, f"__{name}__", cls._used)
    return cls


@_on_any_use
class Refused:
    """Stands for what a trace cannot follow. A function may hold one that it does not use."""

    def __init__(self, message: str) -> None:
        object.__setattr__(self, "_message", message)

    def _used(self, *_: Any, **__: Any) -> NoReturn:
        current().refuse(object.__getattribute__(self, "_message"))
        raise AssertionError

    def __getattribute__(self, name: str) -> Any:
        Refused._used(self)


def unfollowed(source: Source, item: Any) -> Refused:
    is_code = inspect.isroutine(item) or isinstance(item, type | FunctionType | ModuleType)
    what = "which may have state or effects" if is_code else f"a {type(item).__name__}"
    return Refused(
        f"it uses {source.name}, {what}, and a graph cannot follow that: use it outside the "
        "function and pass the result, or wrap it in aclops.static if it never changes"
    )


@_on_any_use
class Log:
    """Stands for a list that the function only appends to, whose entries then need no guards."""

    def __init__(self, name: str, appended: list[Any]) -> None:
        object.__setattr__(self, "_state", (name, appended))

    def _used(self, *_: Any, **__: Any) -> NoReturn:
        name = object.__getattribute__(self, "_state")[0]
        raise Retrace(logs={**current().shortcuts.logs, name: False})

    def __getattribute__(self, name: str) -> Any:
        if name not in ("append", "extend"):
            Log._used(self)
        return getattr(object.__getattribute__(self, "_state")[1], name)
