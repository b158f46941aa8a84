"""Copies of classes and of their instances, whose attributes are copied when they are read."""

from __future__ import annotations

from abc import ABCMeta
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from functools import partial
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from aclops.graph.sandbox.guards import Source, fixed
from aclops.graph.sandbox.proxies import MISSING, DataMember, Member, Scope
from aclops.graph.sandbox.trust import is_in_python, is_pure

CONTAINERS = OrderedDict, defaultdict, dict, list, set, deque, tuple, frozenset
_AT_CREATION = "__module__", "__doc__", "__orig_bases__"
# A copy must not be registered as a subclass, nor release what the original holds.
_LEFT_OUT = (
    "__dict__", "__weakref__", "__init_subclass__", "__del__", "_abc_impl", "__abstractmethods__",
    "__getattribute__", *_AT_CREATION,
)  # fmt: skip


def native_base(cls: type) -> type:
    """The nearest class that is not written in Python, and so decides what an instance holds."""
    return next(base for base in cls.__mro__ if not is_in_python(base))


def can_copy(cls: type) -> bool:
    return native_base(cls) in (object, SimpleNamespace, type, *CONTAINERS)


def slots_of(cls: type) -> dict[str, Any]:
    members = (
        item for base in cls.__mro__ if "__slots__" in vars(base) for item in vars(base).items()
    )
    return {name: member for name, member in members if isinstance(member, MemberDescriptorType)}


class Classes:
    def __init__(self, sandbox: Any) -> None:
        self._sandbox = sandbox
        self.real: dict[type, type] = {}  # for the classes made here
        self._watched: dict[type, type] = {}
        self._scopes: dict[int, Scope] = {}  # by the id of an instance
        self._loaded: dict[type, dict[str, Any]] = {}

    def _watch(self, copy: Any, own: Any = None) -> None:
        """Has each read of an attribute of an instance load it first."""

        def read(instance: Any, name: str) -> Any:
            if scope := self._scopes.get(id(instance)):
                scope.load_all() if name == "__dict__" else name == "__class__" or scope.load(name)
            return own(instance, name) if own else super(copy, instance).__getattribute__(name)

        type.__setattr__(copy, "__getattribute__", read)

    def copied(self, cls: type) -> type:
        sandbox, members, name = self._sandbox, vars(cls), cls.__name__
        meta, *bases = (
            sandbox.shadow(c, fixed(c.__name__, c)) for c in (type(cls), *cls.__bases__)
        )
        start = {key: members[key] for key in _AT_CREATION if key in members}
        maker: Any = ABCMeta if isinstance(cls, ABCMeta) else type
        copy: type = maker.__new__(meta, name, tuple(bases), start)
        if maker is ABCMeta:
            copy.__abstractmethods__ = cls.__abstractmethods__  # type: ignore[attr-defined]
        self.real[copy], loaded = cls, self._loaded.setdefault(copy, dict(vars(copy)))
        sandbox.guards.require("len({}) == {}", members, len(members))

        def load(key: str) -> Any:
            if type(loaded[key]) in (Member, DataMember):
                source = Source(f"{name}.{key}", "{}[{}]", members, key)
                loaded[key] = sandbox.shadow(members[key], source)
                type.__setattr__(copy, key, loaded[key])
            return loaded[key]

        for key, value in members.items():
            if key not in _LEFT_OUT and not isinstance(value, MemberDescriptorType):
                kind = DataMember if hasattr(type(value), "__set__") else Member
                loaded[key] = None if key == "__hash__" and not value else kind(partial(load, key))
                type.__setattr__(copy, key, loaded[key])
        own = members.get("__getattribute__")
        self._watch(copy, own and sandbox.shadow(own, fixed(name, own)))
        loaded["__getattribute__"] = vars(copy)["__getattribute__"]
        return copy

    def for_instances(self, cls: type) -> Any:
        """The class of the copies of its instances."""
        if not is_pure(cls):
            return self._sandbox.shadow(cls, fixed(cls.__name__, cls))
        if native_base(cls) in CONTAINERS:
            return cls
        if cls not in self._watched:
            start = {"__module__": cls.__module__, "__class__": property(lambda _: cls)}
            copy = self._watched[cls] = type(cls)(cls.__name__, (cls,), start)
            self.real[copy] = cls
            self._watch(copy)
        return self._watched[cls]

    def follow(self, copy: Any, real: Any, source: Source) -> None:
        """Gives the copy of an instance the attributes of the real one, as they are read."""
        if type(copy) not in self.real:
            return
        has_dict = hasattr(real, "__dict__")
        place = Source(source.name, "{}.__dict__", source) if has_dict else fixed(source.name, {})
        own = object.__getattribute__(copy, "__dict__")
        scope = Scope(self._sandbox, place, vars(real) if has_dict else {}, own, f"{source.name}.")
        scope.owner = source, {name: getattr(real, name, MISSING) for name in slots_of(type(real))}
        self._scopes[id(copy)] = scope
        self._sandbox.scopes.append(scope)

    def changes(self) -> Iterator[tuple[type, str, Any]]:
        """The attributes of classes that the trace has set."""
        for copy, loaded in self._loaded.items():
            for key, value in vars(copy).items():
                if loaded.get(key, MISSING) is not value and not key.startswith("__"):
                    yield self.real[copy], key, value
