"""Map, HyperMap, MultitypeFuncGraph and Partial on functions, and Depend to order effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from aclops.graph.arithmetic import Number
from aclops.graph.tensor import Traced
from aclops.graph.trees import tree_map
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import described, naming
from aclops.mindspore.framework.primitive import Builtin

SECTION = "Framework"
__all__ = ["Depend", "HyperMap", "Map", "MultitypeFuncGraph", "Partial"]

_TYPES: dict[str, Any] = {
    "Tensor": np.ndarray | Traced, "Number": int | float | complex | np.number | np.bool_,
    "Int": int | np.integer, "Float": float | np.floating, "Bool": bool | np.bool_, "String": str,
    "Tuple": tuple, "List": list, "Dictionary": dict, "Function": Callable, "None": type(None),
}  # fmt: skip


class Depend(Builtin):
    """Returns `value` itself. Effects always happen in the order in which they are written."""

    def _compute(self, value: Any, expr: Any) -> Any:
        return value


class Partial(Builtin):
    """`func`, with its first arguments given."""

    def _compute(self, func: Any, *args: Any) -> Any:
        return partial(check.function(func, "func"), *args)


def _matches(value: Any, kind: Any) -> bool:
    value = value.value if isinstance(value, Number) else value
    if kind == "Int" and isinstance(value, bool):
        return False
    return isinstance(value, _TYPES["Tensor"] if kind is np.ndarray else _TYPES.get(kind, kind))


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value.copy() if isinstance(value, Traced) else value


class MultitypeFuncGraph:
    """Calls the first function whose `register(*types)` fits the arguments. A type is a Python
    class, or Tensor, Number, Int, Float, Bool, String, Tuple, List, Dictionary, Function or None as
    a string. With `read_value`, the function cannot change the arrays."""

    def __init__(self, name: str, read_value: bool = False) -> None:
        with naming("MultitypeFuncGraph"):
            self.name = check.text(name, "name")
            self.read_value = check.boolean(read_value, "read_value")
        self._entries: tuple[tuple[tuple[Any, ...], Callable[..., Any]], ...] = ()

    def register(self, *type_names: Any) -> Callable[[Any], Any]:
        with naming("MultitypeFuncGraph"):
            for kind in type_names:
                if not isinstance(kind, type) and check.text(kind, "a type") not in _TYPES:
                    raise check.wrong_value("a type", kind, f"one of {', '.join(_TYPES)}")

        def add(fn: Any) -> Any:
            with naming("MultitypeFuncGraph"):
                self._entries += ((type_names, check.function(fn, "fn")),)
            return fn

        return add

    def __call__(self, *args: Any) -> Any:
        for kinds, fn in self._entries:
            if len(kinds) == len(args) and all(map(_matches, args, kinds)):
                return fn(*(tree_map(_read_only, args) if self.read_value else args))
        raise ValueError(
            f"For 'MultitypeFuncGraph': {self.name} has no function for args {described(args)}; "
            f"it has {[kinds for kinds, _ in self._entries]}"
        )


class Map:
    """Applies `ops`, or else the first argument, to the entries of sequences of one length, and
    gives a tuple. `reverse` makes the calls from last to first. Any function will do as `ops`."""

    _is_deep = False

    def __init__(self, ops: Any = None, reverse: bool = False) -> None:
        with naming(type(self).__name__):
            self.ops = check.optional(check.function)(ops, "ops")
            self.reverse = check.boolean(reverse, "reverse")

    def __call__(self, *args: Any) -> Any:
        with naming(type(self).__name__):
            if len(args) < 1 + (self.ops is None):
                raise TypeError("args must have a function, unless ops is set, and a sequence")
            fn, rest = (args[0], args[1:]) if self.ops is None else (self.ops, args)
            check.function(fn, "the first of args")
        return self._applied(fn, rest, is_entry=self._is_deep)

    def _applied(self, fn: Any, args: Sequence[Any], *, is_entry: bool) -> Any:
        nested = [isinstance(arg, tuple | list) for arg in args]
        if is_entry and not (self._is_deep and any(nested)):
            return fn(*args)
        if not all(nested) or len(set(map(len, args))) > 1:
            raise (ValueError if all(nested) else TypeError)(
                f"For {type(self).__name__!r}: args has {described(args)}, which must all be "
                "tuples or lists of one length"
            )
        step = -1 if self.reverse else 1
        rows = list(zip(*args, strict=True))[::step]
        return tuple([self._applied(fn, row, is_entry=True) for row in rows][::step])


class HyperMap(Map):
    """Like `Map`, down to the leaves of nested sequences of one structure."""

    _is_deep = True
