"""Graph mode and `ms_function`: compiles a call if a graph can follow it, and else runs it eagerly.

A trace runs in a sandbox and leaves nothing behind, so one that fails costs only its time.
"""

from __future__ import annotations

import inspect
import logging
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import wraps
from threading import get_ident
from typing import Any

from aclops.core.status import AclError, aclError
from aclops.graph.cache import Graph, Graphs
from aclops.graph.compiled import Compiled
from aclops.graph.trees import leaves_of
from aclops.mindspore.api import tape
from aclops.mindspore.api.tensor import Tensor
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming
from aclops.mindspore.framework.modes import is_tracing

__all__ = ["ms_class", "ms_function"]

_KEPT_SIGNATURES = 64
# A call may be traced that often, and once more for each so many calls.
_FREE_TRACES, _CALLS_FOR_A_TRACE = 6, 200
_log = logging.getLogger("aclops.mindspore")
_eager_threads: set[int] = set()


class _Untraceable(Exception):
    pass


class _Graphs(Graphs):
    calls = traces = 0

    def _add(self, *arguments: Any) -> Graph:
        self.traces += 1
        if self.traces > _FREE_TRACES + self.calls // _CALLS_FOR_A_TRACE:
            raise _Untraceable("what it reads keeps changing")
        try:
            return super()._add(*arguments)
        except Exception as error:  # if it is the user's fault, the eager call raises it again
            raise _Untraceable(str(error)) from None


def _call(function: Any, arguments: Any, keywords: Any) -> Any:
    return function(*arguments, **keywords)


class _Compiled(Compiled):
    _graphs: _Graphs

    def __init__(self, name: str) -> None:
        super().__init__(_call, name=name)
        self._graphs = _Graphs(self, _call, ())


# For each Cell or function, by signature: its graphs, or None if it runs eagerly.
_known: weakref.WeakKeyDictionary[Any, dict[Hashable, _Compiled | None]]
_known = weakref.WeakKeyDictionary()


def _signature(item: Any) -> Any:
    if isinstance(item, Tensor):
        return item._data.shape, item._data.dtype
    return id(item) if callable(item) else type(item)


def run(owner: Any, role: Any, function: Any, arguments: Any, keywords: Any) -> Any:
    """`function(*arguments, **keywords)`, whose graphs live as long as `owner`.

    The first call with a signature is eager, so that what runs only once is never traced.
    """
    thread = get_ident()
    if thread in _eager_threads or thread in tape.tapes or is_tracing():
        return function(*arguments, **keywords)
    table: dict[Hashable, _Compiled | None] = {}
    with suppress(TypeError):  # it has no hash or no weak references
        table = _known.setdefault(owner, table)
    key = role, *keywords, *map(_signature, leaves_of((arguments, keywords)))
    if key not in table:
        if len(table) >= _KEPT_SIGNATURES:
            table.pop(next(iter(table)), None)
        table[key] = _Compiled(getattr(owner, "__name__", type(owner).__name__))
        _eager_threads.add(thread)
        try:
            return function(*arguments, **keywords)
        finally:
            _eager_threads.discard(thread)
    if compiled := table.get(key):
        compiled._graphs.calls += 1
        try:
            return compiled(function, arguments, keywords)
        except (_Untraceable, AclError) as error:
            if isinstance(error, AclError) and error.status != aclError.ACLNN_ERR_PARAM_INVALID:
                is_memory = error.status == aclError.ACL_ERROR_RT_MEMORY_ALLOCATION
                raise (MemoryError if is_memory else ValueError)(error.message) from None
            _log.info("%s runs eagerly: %s", compiled.__name__, error)
            table[key] = None
    return function(*arguments, **keywords)


def ms_function(fn: Any = None, input_signature: Any = None, hash_args: Any = None) -> Any:
    """Runs a function or a method as in graph mode. `input_signature` has Tensors with the shapes
    and dtypes that the arguments must have. What the function holds is checked in each call, so
    `hash_args` is not needed."""
    if fn is None:
        return lambda fn: ms_function(fn, input_signature)
    with naming("ms_function"):
        check.function(fn, "fn")
    wanted = None if input_signature is None else list(map(_signature, leaves_of(input_signature)))
    function: Callable[..., Any] = fn

    def staged(*arguments: Any, **keywords: Any) -> Any:
        if wanted and [_signature(a) for a in arguments if isinstance(a, Tensor)] != wanted:
            raise ValueError(f"For 'ms_function': the inputs do not fit input_signature, {wanted}")
        return run(function, "call", function, arguments, keywords)

    return wraps(fn)(staged) if inspect.isfunction(fn) else staged


def ms_class(cls: type) -> type:
    """Graph mode follows any plain class, so this changes nothing."""
    if not isinstance(cls, type):
        raise TypeError(f"For 'ms_class': cls is {cls!r}, but must be a class")
    return cls
