"""The graphs of one function: finds that for a call's arguments, or traces it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from aclops.calls.convert import to_tensor
from aclops.calls.kinds import layout
from aclops.codegen.activity import planning
from aclops.codegen.threads import get_num_threads
from aclops.core.formats import PLAIN
from aclops.core.tracing import watchers
from aclops.graph.arithmetic import Number
from aclops.graph.call import GraphCall
from aclops.graph.guards import Guards
from aclops.graph.host import HostedCall
from aclops.graph.keys import describe
from aclops.graph.shortcuts import Retrace, Shortcuts
from aclops.graph.tensor import Traced
from aclops.graph.tracer import Tracer
from aclops.graph.trees import flatten, leaves_of, rebuild
from aclops.ops.checks import require

# Graphs that one function keeps, and those of them that keep their packed constants.
MAX_GRAPHS, MAX_PACKED = 64, 4


class _Graph(NamedTuple):
    call: GraphCall
    guards: Guards
    key: Hashable  # without the values of pinned numbers


def _with_pins(key: Hashable, numbers: Sequence[int], values: Sequence[Any]) -> Hashable:
    return (key, *((k, repr(values[k])) for k in numbers)) if numbers else key


class Graphs:
    """Threads may share it: its tables are only ever replaced, so a race at most costs a trace."""

    def __init__(self, owner: Any, function: Callable[..., Any], constants: Sequence[int]) -> None:
        self._owner, self._function, self._constants = owner, function, constants
        self._graphs: dict[Hashable, _Graph] = {}
        self._pinned: dict[Hashable, list[int]] = {}  # the numbers whose values graphs depend on
        self._packed: list[GraphCall] = []

    def __len__(self) -> int:
        return len(self._graphs)

    def find(
        self, arguments: Sequence[Any], keywords: dict[str, Any], out: Any, runs_now: bool = False
    ) -> tuple[GraphCall, list[Any], list[Any]]:
        """The graph, its operands, and the leaves of the arguments as they came."""
        if keywords and self._constants:
            bound = inspect.signature(self._function).bind(*arguments, **keywords)
            arguments, keywords = bound.args, bound.kwargs
        parts: list[Any] = [get_num_threads(), not watchers, len(arguments)]
        given: list[Any] = []
        values: list[Any] = []
        describe((*arguments, keywords) if keywords else arguments, parts, given, values)
        outs = None
        if type(out) is np.ndarray:
            outs = [out]
            parts += out.shape, out.strides, out.dtype
        elif out is not None:
            outs = [to_tensor(leaf, "out", PLAIN) for leaf in leaves_of(out)]
            parts += None, layout(tuple(outs))
        key = tuple(parts)
        pinned = self._pinned and self._pinned.get(key)
        graph = self._graphs.get(_with_pins(key, pinned, values) if pinned else key)
        if graph is None or not graph.guards.hold():
            with planning(self._owner.__name__):
                graph = self._add(key, flatten((arguments, keywords), []), given, values, outs)
        call = graph.call
        if not runs_now and isinstance(call, HostedCall):
            call.refuse("cannot be planned, queued or captured")
        if call.has_kept and call not in self._packed[-1:]:
            packed = [*(other for other in self._packed if other is not call), call]
            self._packed = packed[-MAX_PACKED:]
            for other in packed[:-MAX_PACKED]:
                other.forget_kept()
        return call, call.operands(values, given, outs), given

    def _add(
        self, key: Hashable, structure: Any, given: list[Any], values: list[Any], outs: Any
    ) -> _Graph:
        watching = {graph.guards for graph in self._graphs.values()}
        valid = {guards for guards in watching if guards.hold()}
        call, pinned = self._trace(structure, given, values, outs)
        # What the function itself has just changed, such as a log, makes no graph stale.
        for guards in valid:
            guards.refresh()
        objects = [
            leaf for leaf, value in zip(given, values, strict=True)
            if value is None and not isinstance(leaf, str | bool | None)
        ]  # fmt: skip
        alike = (g for g in valid if len(g.objects) == len(objects))
        shared = next((g for g in alike if all(map(is_, g.objects, objects))), None)
        graph = _Graph(call, shared or Guards(self._owner, objects), key)
        numbers = sorted(pinned.union(self._pinned.get(key, ())))
        stale = watching - valid
        kept = [pair for pair in self._graphs.items() if pair[1].guards not in stale]
        graphs = dict([*kept[1 - MAX_GRAPHS :], (_with_pins(key, numbers, values), graph)])
        known = self._pinned | {key: numbers}
        self._pinned = {g.key: known[g.key] for g in graphs.values() if known.get(g.key)}
        self._packed = [c for c in self._packed if any(c is g.call for g in graphs.values())]
        self._graphs = graphs
        return graph

    def _trace(
        self, structure: Any, given: list[Any], values: list[Any], outs: Any
    ) -> tuple[GraphCall, frozenset[int]]:
        shortcuts = Shortcuts()
        while True:
            tracer = Tracer(shortcuts)
            arguments, keywords = self._traced(tracer, structure, given, values)
            try:
                with tracer.active():
                    returned = tracer.results(self._function(*arguments, **keywords))
                    tracer.finish()
                    kind = HostedCall if tracer.requests else GraphCall
                    return kind(self._owner, tracer, len(given), returned, outs), tracer.pinned
            except Retrace as retrace:
                shortcuts = shortcuts._replace(**retrace.changes)
            finally:
                tracer.given.values.clear()  # the tracer has cycles, and would keep the arrays

    def _traced(self, tracer: Tracer, structure: Any, given: list[Any], values: list[Any]) -> Any:
        """The arguments and keywords as the function gets them."""
        places, named = rebuild(structure, iter(range(len(given))))
        labels = [*zip(_names(self._function, len(places)), places, strict=True), *named.items()]
        names = {k: name for name, item in labels for k in leaves_of(item)}
        for k in self._constants:
            require(k < len(places), f"constants has {k}, but {len(places)} arguments were given")
        constants = {k for position in self._constants for k in leaves_of(places[position])}
        leaves = []
        for k, (leaf, value) in enumerate(zip(given, values, strict=True)):
            traced = tracer.argument(value, names[k])
            if k in constants and isinstance(traced, Traced):
                tracer.constants.add(traced._variable.storage.slot)
            elif k in constants and isinstance(traced, Number):
                traced = traced.pinned()
            leaves.append(leaf if value is None else traced)
        return rebuild(structure, iter(leaves))


def _names(function: Any, count: int) -> list[str]:
    function = inspect.unwrap(function)
    code = function.__code__ if inspect.isfunction(function) else None
    names = code.co_varnames[: code.co_argcount] if code else ()
    return [names[k] if k < len(names) else f"argument {k}" for k in range(count)]
