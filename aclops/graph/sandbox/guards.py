"""Guards: generated, straight-line code that finds what a trace read, and checks it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclops.calls.kinds import layout
from aclops.codegen.bridge import bridge
from aclops.core.dtypes import Array


class Writer:
    """The body of a function. Users' names and values enter it only as constants."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._scope: dict[str, Any] = {}

    def constant(self, value: Any) -> str:
        name = f"c{id(value)}"
        self._scope[name] = value
        return name

    def assign(self, code: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {code}")
        return name

    def function(self, parameters: str, lines: Sequence[str]) -> Callable[..., Any]:
        text = "\n ".join([f"def generated({parameters}):", *lines])
        found: dict[str, Callable[..., Any]] = {}
        exec(compile(text, "<aclops graph>", "exec"), self._scope, found)
        return found["generated"]


class Source:
    """How each call finds an object: code with a `{}` for each part, a source or a constant.

    A path, unlike the object itself, keeps nothing alive, and serves other objects that are alike.
    """

    def __init__(self, name: str, code: str, *parts: Any, is_fixed: bool = False) -> None:
        self.name, self.code, self.parts = name, code, parts
        self.is_fixed = is_fixed  # it is always the same object
        self.variable = ""

    def item(self, key: Any) -> Source:
        return Source(f"{self.name}[{key!r}]", "{}[{}]", self, key)

    def part(self, suffix: str, value: Any, name: str = "") -> Source:
        """One that cannot be replaced, such as an entry of a tuple."""
        name = name or self.name + suffix
        return fixed(name, value) if self.is_fixed else Source(name, "{}" + suffix, self)


def fixed(name: str, value: Any) -> Source:
    return Source(name, "{}", value, is_fixed=True)


def is_same(a: Any, b: Any) -> bool:
    """For immutable values. repr tells 0.0 from -0.0 and 1 from 1.0, and makes NaN equal NaN."""
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(x is y or is_same(x, y) for x, y in zip(a, b, strict=True))
    return repr(a) == repr(b) if isinstance(a, float | complex | np.generic) else bool(a == b)


class Guards:
    def __init__(self) -> None:
        self._writer = Writer()
        self._arrays: list[tuple[Source, Array]] = []
        self._views: list[tuple[Any, Source, bool]] = []

    def _read(self, item: Any) -> str:
        if not isinstance(item, Source):
            return self._writer.constant(item)
        if not item.variable:
            code = item.code.format(*map(self._read, item.parts))
            item.variable = code if code.isidentifier() else self._writer.assign(code)
        return item.variable

    def require(self, code: str, *parts: Any) -> None:
        condition = code.format(*map(self._read, parts))
        self._writer.lines.append(f"if not ({condition}): return None")

    def of_type(self, source: Source, item: Any) -> None:
        if not source.is_fixed:
            self.require("type({}) is {}", source, type(item))

    def equal(self, source: Source, value: Any) -> None:
        if not source.is_fixed:
            self.require("{0} is {1} or {2}({0}, {1})", source, value, is_same)

    def identical(self, source: Source, item: Any) -> None:
        """For an object that may hold the user's, which the guard must not keep alive."""
        if not source.is_fixed:
            self.require("{0} is {1}() is not None", source, weakref.ref(item))

    def laid_out(self, source: Source, array: Array) -> None:
        if array.dtype.names or array.base is not None:  # other guards read those before the end
            self.of_type(source, array)
        if array.dtype.names:
            self.require("{}({}) == {}", layout, source, layout(array))
        else:
            self._arrays.append((source, array))

    def if_written(self, storage: Any, source: Source, view: Array) -> None:
        """A launch checks only that the whole array may be written."""
        self._views.append((storage, source, view.flags.writeable))

    def finish(self, operands: Sequence[Any]) -> Callable[[Any, Any], list[Any] | None]:
        """A function of a call's arguments and keywords. It gives the operands, each of which is
        a source or a constant here, or None if a guard fails."""
        for storage, source, is_writable in self._views:
            if storage.version:
                self.require("{}.flags.writeable is {}", source, is_writable)
        if self._arrays:
            sources, arrays = zip(*self._arrays, strict=True)
            parts = bridge().matches, bridge().layouts(*arrays), np.ndarray, *sources
            self.require(f"{{}}({'{}, ' * (len(parts) - 1)})", *parts)
        last = f"return [{', '.join(map(self._read, operands))}]"
        body = [f" {line}" for line in (*self._writer.lines, last)]
        missing = "except (AttributeError, LookupError, ValueError): return None"
        return self._writer.function("arguments, keywords", ["try:", *body, missing])
