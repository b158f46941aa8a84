"""Primitive, the base of all primitives, and how the built-in ones are declared.

A module that sets `SECTION` gives `ops` its public subclasses of `Primitive`, and the names in its
`__all__`. `tools/generate.py` finds them.
"""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, ClassVar, NamedTuple, Self

from aclops.calls.generator import Generator
from aclops.core.tracing import current, watchers
from aclops.executor.locks import LaunchLock
from aclops.mindspore.framework.attributes import Check
from aclops.mindspore.framework.errors import FAILURES, translated
from aclops.mindspore.framework.modes import is_tracing, watched

SECTION = "Primitives"
__all__ = ["Primitive"]

_updates = LaunchLock()  # held by those that ask for a lock


def _locked(run: Callable[..., Any], /, *inputs: Any, **named: Any) -> Any:
    if is_tracing():
        current().locks.add(_updates)
        return run(*inputs, **named)
    with _updates.held:
        return run(*inputs, **named)


class Draws:
    """How far a primitive is in the random sequence of its seed."""

    _last: tuple[int, Generator | None] = 0, None

    def generator(self, seed: int | None) -> Generator | None:
        """Another seed starts another sequence. None stands for the unseeded default."""
        known, generator = self._last
        if seed is None:
            generator = None
        elif generator is None or seed != known:
            generator = Generator(seed)
        if generator is not self._last[1]:
            self._last = seed or 0, generator
        return generator


class Primitive:
    """An operator with a name and attributes. A subclass runs its `__call__` or `vm_impl`.

    `Primitive(name)` runs the built-in primitive of that name, with the attributes added to it.
    """

    name: str
    attrs: dict[str, Any]
    _draws: Draws

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"For 'Primitive': name is {name!r}, but must be a str")
        self.__dict__.update(name=name, attrs={}, _draws=Draws())

    def __getstate__(self) -> dict[str, Any]:
        """Even a shallow copy goes on from the same random state by itself."""
        copies: dict[str, Callable[[Any], Any]] = {"attrs": dict, "_draws": copy.deepcopy}
        return {key: copies[key](v) if key in copies else v for key, v in self.__dict__.items()}

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.attrs.items())
        return f"Prim[{self.name}]" + (f"<{settings}>" if settings else "")

    def __setattr__(self, name: str, value: Any) -> None:
        """An assignment keeps `attrs`, and what is derived from them, up to date."""
        is_listed = name in self.__dict__.get("attrs", ())
        if is_listed and not isinstance(getattr(type(self), name, None), property):
            self.add_prim_attr(name, value)
        else:
            object.__setattr__(self, name, value)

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
        from aclops.mindspore.framework.dispatch import run  # loads the tracer

        return run(self, args)


class Attribute(NamedTuple):
    check: Check
    default: Any


def attribute(check: Check, default: Any = inspect.Parameter.empty) -> Any:
    """Declares an argument of the constructor. The primitive holds what `check` returns for it."""
    return Attribute(check, default)


def _snapshot(value: Any) -> Any:
    """What the caller does to a list later must not reach the copies of a primitive."""
    return type(value)(map(_snapshot, value)) if type(value) in (list, tuple) else value


class Builtin(Primitive):
    """A subclass has its attributes in the constructor's order, and `_compute` with its inputs.

    Both `_compute` and `_prepare` may raise AclError, TypeError or ValueError: the primitive's
    name and arguments are added to the message.
    """

    _compute: Callable[..., Any]
    _declared: ClassVar[dict[str, Attribute]] = {}
    __signature__: ClassVar[inspect.Signature]
    _version: object = None
    _seed: int | None = None  # `_prepare` sets it in a random primitive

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
        super().__init__(type(self).__name__)
        given = {name: item.default for name, item in self._declared.items()}
        if arguments or keywords or any(v is inspect.Parameter.empty for v in given.values()):
            try:
                given |= self.__signature__.bind(*arguments, **keywords).arguments
            except TypeError as error:
                raise translated(self, error) from None
        self._configure(given)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        self.__dict__["_version"] = object()

    def _configure(self, given: dict[str, Any]) -> None:
        self.attrs = given = {
            n: _snapshot(v) if n in self._declared else v for n, v in given.items()
        }
        try:
            for name, value in given.items():
                item = self._declared.get(name)
                self.__dict__[name] = item.check(value, name) if item else value
            self._prepare()
        except FAILURES as error:
            raise translated(self, error) from None
        if self._seed is not None:  # now, so that threads cannot each start the sequence
            self._draws.generator(self._seed)
        self._run = self._runner()
        if given.get("use_locking") or given.get("use_lock"):
            self._run = partial(_locked, self._run)

    def _prepare(self) -> None:
        """Checks the attributes against each other, and derives what `_compute` needs from them."""

    @property
    def _generator(self) -> Generator | None:
        return self._draws.generator(self._seed)

    def _runner(self) -> Callable[..., Any]:
        return self._compute

    def add_prim_attr(self, name: str, value: Any) -> Self:
        if name not in self._declared:
            return super().add_prim_attr(name, value)
        copy.copy(self)._configure({**self.attrs, name: value})  # a refusal must change nothing
        if name.lower().startswith("seed"):
            self._draws = Draws()
        self._configure({**self.attrs, name: value})
        return self

    def _shadow(self, part: Callable[[str], Any]) -> Self:
        """Its copy in a trace, which is guarded by the version, and has copies of its functions."""
        made = object.__new__(type(self))
        made.__dict__.update(vars(self), _version=part("_version"))
        functions = [
            name for name in (*self._declared, "_function") if callable(vars(self).get(name))
        ]
        if functions:
            made.__dict__.update({name: part(name) for name in functions})
            made._run = made._compute
        return made

    def del_prim_attr(self, name: str) -> Self:
        if name in self._declared:
            raise ValueError(f"For {self.name!r}: the attribute {name} is needed")
        return super().del_prim_attr(name)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is bound to this instance or this process, which `_configure` makes anew."""
        state = super().__getstate__()
        return {key: state[key] for key in state if key not in ("_run", "_function", "_version")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._configure(self.attrs)

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        try:
            result = self._run(*inputs, **named)
        except FAILURES as error:
            raise translated(self, error, inputs, named) from None
        return watched(result) if watchers else result


@lru_cache(512)
def _composite(cls: type[Builtin], settings: tuple[tuple[str, Any], ...]) -> Callable[..., Any]:
    """It runs on a primitive of its own, which has nothing that a user has added to theirs."""
    from aclops.graph.compiled import Compiled

    frozen = object.__new__(cls)
    Primitive.__init__(frozen, cls.__name__)
    frozen.__dict__.update(settings)
    frozen._prepare()
    return Compiled(frozen._compute, name=frozen.name)


class Composite(Builtin):
    """Its `_compute` is traced, and runs as one launch. Equal primitives share their graphs."""

    def _runner(self) -> Callable[..., Any]:
        cls: type = type(self)
        return _composite(cls, tuple((name, self.__dict__[name]) for name in self._declared))


def define(name: str, run: Callable[..., Any], doc: str, base: type[Builtin] = Builtin) -> Any:
    """A primitive without attributes, from a function of its inputs."""
    module = sys._getframe(1).f_globals["__name__"]
    return type(
        name, (base,), {"_compute": staticmethod(run), "__doc__": doc, "__module__": module}
    )
