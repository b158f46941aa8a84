"""The base of all primitives, and how the built-in ones are declared.

A module that sets `SECTION` gives `ops` its public subclasses of `Primitive`, and the names in its
`__all__`. `tools/generate.py` finds them.
"""

from __future__ import annotations

import copy
import inspect
import os
import sys
from collections.abc import Callable
from functools import partial
from threading import RLock, get_ident
from typing import Any, ClassVar, NamedTuple, Self

from aclops.core.tracing import tracers, watchers
from aclops.mindspore.attributes import Check
from aclops.mindspore.errors import FAILURES, translated

SECTION = "Primitives"
__all__ = ["Primitive"]

# Sets of attributes for which composite primitives keep their graphs. The oldest goes first.
MAX_COMPOSITES = 512
_composites: dict[tuple[type, str], Callable[..., Any]] = {}
# Held by the updates that ask for a lock. A forked child gets a new one.
_locks = [RLock()]
os.register_at_fork(after_in_child=lambda: _locks.append(RLock()))


def _locked(run: Callable[..., Any], /, *inputs: Any, **named: Any) -> Any:
    with _locks[-1]:
        return run(*inputs, **named)


def is_tracing() -> bool:
    return get_ident() in tracers


def watched(result: Any) -> Any:
    for watcher in watchers:
        watcher(result)
    return result


class Primitive:
    """An operator with a name and attributes. A subclass runs its `__call__` or `vm_impl`.

    `Primitive(name)` runs the built-in primitive of that name, with the attributes added to it.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"For 'Primitive': name is {name!r}, but must be a str")
        self.name, self.attrs = name, dict[str, Any]()

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.attrs.items())
        return f"Prim[{self.name}]" + (f"<{settings}>" if settings else "")

    def add_prim_attr(self, name: str, value: Any) -> Self:
        self.__dict__[name] = value
        self.attrs = {**self.attrs, name: value}
        return self

    def del_prim_attr(self, name: str) -> Self:
        if name in self.attrs:
            del self.__dict__[name]
            self.attrs = {key: value for key, value in self.attrs.items() if key != name}
        return self

    def init_prim_io_names(self, inputs: Any, outputs: Any) -> None:
        self.add_prim_attr("input_names", inputs).add_prim_attr("output_names", outputs)

    def set_prim_instance_name(self, instance_name: str) -> Self:
        self.instance_name = instance_name
        return self

    def __call__(self, *args: Any) -> Any:
        from aclops.mindspore.defined import run

        return run(self, args)


class Attribute(NamedTuple):
    check: Check
    default: Any


def attribute(check: Check, default: Any = inspect.Parameter.empty) -> Any:
    """Declares an argument of the constructor. The primitive holds what `check` returns for it."""
    return Attribute(check, default)


class Builtin(Primitive):
    """A subclass has its attributes in the constructor's order, and `_compute` with its inputs.

    Both `_compute` and `_prepare` may raise AclError, TypeError or ValueError: the primitive's
    name and arguments are added to the message.
    """

    _compute: Callable[..., Any]
    _declared: ClassVar[dict[str, Attribute]] = {}
    __signature__: ClassVar[inspect.Signature]

    def __init_subclass__(cls) -> None:
        own = {name: item for name, item in vars(cls).items() if isinstance(item, Attribute)}
        # A class that repeats an inherited attribute moves it to where it stands among its own.
        cls._declared = {n: a for n, a in cls._declared.items() if n not in own} | own
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [
            inspect.Parameter(n, kind, default=a.default) for n, a in cls._declared.items()
        ]
        cls.__signature__ = inspect.Signature(parameters, __validate_parameters__=False)

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.name, self.attrs = type(self).__name__, {}
        given = {name: item.default for name, item in self._declared.items()}
        if arguments or keywords or any(v is inspect.Parameter.empty for v in given.values()):
            try:
                given |= self.__signature__.bind(*arguments, **keywords).arguments
            except TypeError as error:
                raise translated(self, error) from None
        self._configure(given)

    def _configure(self, given: dict[str, Any]) -> None:
        self.attrs = given
        try:
            for name, value in given.items():
                item = self._declared.get(name)
                self.__dict__[name] = item.check(value, name) if item else value
            self._prepare()
        except FAILURES as error:
            raise translated(self, error) from None
        self._run = self._runner()
        if given.get("use_locking") or given.get("use_lock"):
            self._run = partial(_locked, self._run)

    def _prepare(self) -> None:
        """Checks the attributes against each other, and derives what `_compute` needs from them."""

    def _runner(self) -> Callable[..., Any]:
        return self._compute

    def add_prim_attr(self, name: str, value: Any) -> Self:
        if name not in self._declared:
            return super().add_prim_attr(name, value)
        copy.copy(self)._configure({**self.attrs, name: value})  # a refusal must change nothing
        self._configure({**self.attrs, name: value})
        self._traced_parts()[0].append(name)
        return self

    def _traced_parts(self) -> list[Any]:
        """A compiled function that uses it is traced again when this list grows."""
        return [self.__dict__.setdefault("_changes", [])]

    def del_prim_attr(self, name: str) -> Self:
        if name in self._declared:
            raise ValueError(f"For {self.name!r}: the attribute {name} is needed")
        return super().del_prim_attr(name)

    def __reduce__(self) -> Any:
        return _restored, (type(self), self.attrs)

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        try:
            result = self._run(*inputs, **named)
        except FAILURES as error:
            raise translated(self, error, inputs, named) from None
        return watched(result) if watchers else result


def _restored(cls: type[Builtin], attrs: dict[str, Any]) -> Builtin:
    made = cls.__new__(cls)
    made.name = cls.__name__
    made._configure(attrs)
    return made


class Composite(Builtin):
    """Its `_compute` is traced, and runs as one launch. Equal primitives share their graphs."""

    def _runner(self) -> Callable[..., Any]:
        from aclops.graph.compiled import Compiled

        key = type(self), repr([self.__dict__[name] for name in self._declared])
        if (found := _composites.get(key)) is None:
            frozen = object.__new__(type(self))
            frozen.__dict__.update(self.__dict__)
            for oldest in list(_composites)[: max(0, len(_composites) + 1 - MAX_COMPOSITES)]:
                _composites.pop(oldest, None)
            found = _composites[key] = Compiled(frozen._compute, name=self.name)
        return found


def define(name: str, run: Callable[..., Any], doc: str, base: type[Builtin] = Builtin) -> Any:
    """A primitive without attributes, from a function of its inputs."""
    module = sys._getframe(1).f_globals["__name__"]
    return type(
        name, (base,), {"_compute": staticmethod(run), "__doc__": doc, "__module__": module}
    )
