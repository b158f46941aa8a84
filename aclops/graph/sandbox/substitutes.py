"""What a traced function gets in place of some of Python's own functions."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from aclops.core.tracing import current
from aclops.graph.arithmetic import Number, is_number
from aclops.graph.methods import numpy_function
from aclops.graph.sandbox.guards import fixed
from aclops.graph.sandbox.proxies import Refused
from aclops.graph.sandbox.trust import is_pure
from aclops.graph.tensor import Traced

_LEVELS = "debug info warning error critical log"
# These are called for their effect alone, so each call of the graph can make them as Python steps.
_EFFECTS = {
    "builtins": "print",
    "time": "sleep",
    "_warnings": "warn",
    "logging": f"{_LEVELS} {' '.join(f'Logger.{level}' for level in _LEVELS.split())}",
    "threading": "Event.set Event.clear Event.wait",
}


def _as_step(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    name = function.__qualname__
    current().step(name, partial(function, **keywords), arguments)
    is_answered = name == "Event.wait"
    return Refused(f"it uses the result of {name}, which is not known yet") if is_answered else None


def _late(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Each call computes it, where its traced numbers would otherwise be pinned."""
    if keywords or not all(map(is_number, arguments)) or function.__name__ in ("modf", "frexp"):
        return function(*arguments, **keywords)
    if function in (min, max) and len({getattr(a, "kind", type(a)) for a in arguments}) > 1:
        return function(*arguments)  # the type of the result depends on the branch
    return current().derive(function, *arguments)


def _seeded(make: Callable[..., Any], seed: Any = None) -> Any:
    if seed is None:
        current().refuse(f"it uses {make.__name__} without a seed: use aclops' random functions")
    return make(seed.pinned() if isinstance(seed, Number) else seed)


def _plain(item: Any) -> Any:
    """An object of the type that the plain function would have here."""
    if type(item) is Number:
        return item.kind(item.value)
    if known := current().sandbox.originals.get(id(item)):
        current().sandbox.guards.of_type(known.source, known.real)
        return known.real
    return item.dtype.type() if item._is_element else np.empty(0)


def _isinstance(item: Any, classes: Any) -> bool:
    classes = type if classes is _type else classes
    if type(item) is Number or isinstance(item, Traced):
        return isinstance(item, classes) or isinstance(_plain(item), classes)
    return isinstance(item, classes)


def _type(item: Any, *rest: Any) -> Any:
    if rest:
        return type(item, *rest)
    if type(item) is Number or isinstance(item, Traced):
        return type(_plain(item))
    return item.__class__


def _id(item: Any) -> int:
    """Optimisers often keep their state by the ids of the weights."""
    sandbox = current().sandbox
    if (known := sandbox.originals.get(id(item))) is None:
        return id(item)
    sandbox.guards.require("id({}) == {}", known.source, id(known.real))
    return id(known.real)


def imported(name: str, *arguments: Any, **keywords: Any) -> Any:
    module = builtins.__import__(name, *arguments, **keywords)
    return current().sandbox.shadow(module, fixed(module.__name__, module))


_BUILTINS = {"isinstance": _isinstance, "type": _type, "id": _id, "__import__": imported}


def for_builtin(name: str) -> Any:
    return _BUILTINS.get(name)


def for_function(function: Any) -> Any:
    """None if it has no substitute."""
    if not (inspect.isroutine(function) or isinstance(function, type)):
        return None
    module, name = (str(getattr(function, key, "")) for key in ("__module__", "__qualname__"))
    if name in _EFFECTS.get(module, "").split():
        return lambda *arguments, **keywords: _as_step(function, *arguments, **keywords)
    if module.startswith("numpy.random"):
        return partial(_seeded, function) if name in ("default_rng", "RandomState") else None
    if isinstance(function, type | np.ufunc) or not is_pure(function):
        return None
    if module == "math" or function in (min, max):
        return partial(_late, function)
    return partial(numpy_function, function) if module.partition(".")[0] == "numpy" else None
