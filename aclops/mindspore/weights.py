"""Puts traced tensors in place of the arrays that a function holds, while it is traced.

Otherwise NumPy would compute `w * 2` or `w.sum()` at once, and the gradient would miss it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from aclops.core.tracing import current
from aclops.graph.guards import _names
from aclops.graph.tensor import Traced

_LIBRARIES = ("builtins", "numba", "numpy", "torch", "logging", "threading", "_pytest")


class _Swap:
    def __init__(self, replacements: dict[int, Traced], undo: ExitStack) -> None:
        self._replacements, self._undo = replacements, undo
        self._seen: dict[int, Any] = {}
        self._waiting: list[Any] = []

    def everywhere(self, root: Any) -> None:
        self._replaced(root)
        while self._waiting:
            self._enter(self._waiting.pop())

    def _replaced(self, item: Any) -> Any:
        if id(item) in self._replacements:
            return self._replacements[id(item)]
        if isinstance(item, tuple):
            entries = [self._replaced(entry) for entry in item]
            is_same = all(new is old for new, old in zip(entries, item, strict=True))
            return item if is_same else getattr(type(item), "_make", tuple)(entries)
        if id(item) not in self._seen and not isinstance(item, int | float | str | np.ndarray):
            self._seen[id(item)] = item
            self._waiting.append(item)
        return item

    def _place(self, old: Any, put: Callable[[Any], None]) -> None:
        if (new := self._replaced(old)) is not old:
            put(new)
            self._undo.callback(put, old)

    def _entries(self, holder: Any, keys: Any) -> None:
        for key in list(keys):
            self._place(holder[key], partial(holder.__setitem__, key))

    def _enter(self, item: Any) -> None:
        if isinstance(item, dict | list):
            self._entries(item, item if isinstance(item, dict) else range(len(item)))
        elif isinstance(item, FunctionType):
            self._function(item)
        elif isinstance(item, MethodType):
            self._replaced((item.__self__, item.__func__))
        elif isinstance(item, partial):
            state = item.func, item.args, item.keywords, None
            self._place(state, item.__setstate__)  # type: ignore[attr-defined]
        elif hasattr(type(item), "_traced_parts"):
            self._replaced(tuple(item._traced_parts()))
        elif not isinstance(item, type | ModuleType) and _is_users(type(item)):
            members = [
                m for cls in type(item).__mro__ if _is_users(cls) for m in vars(cls).values()
            ]
            methods = [member for member in members if isinstance(member, FunctionType)]
            self._replaced((getattr(item, "__dict__", None), *methods))

    def _function(self, function: FunctionType) -> None:
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                self._place(cell.cell_contents, partial(setattr, cell, "cell_contents"))
        if _is_users(function):
            self._place(function.__defaults__, partial(setattr, function, "__defaults__"))
            scope = function.__globals__
            self._entries(scope, scope.keys() & _names(function.__code__)[0])


def _is_users(item: Any) -> bool:
    return (item.__module__ or "").partition(".")[0] not in (*_LIBRARIES, "aclops")


@contextmanager
def standing_in(fn: Any, weights: Sequence[Any], tensors: Sequence[Traced]) -> Iterator[None]:
    """A weight that is held out of reach still counts when an operator is given it."""
    held, pairs = current().held, list(zip(weights, tensors, strict=True))
    with ExitStack() as undo:
        undo.callback(setattr, held, "stand_ins", held.stand_ins)
        arrays = [(w, t._variable) for w, t in pairs if isinstance(w, np.ndarray)]
        held.stand_ins = arrays + held.stand_ins
        if pairs:
            _Swap({id(weight): tensor for weight, tensor in pairs}, undo).everywhere(fn)
        yield
