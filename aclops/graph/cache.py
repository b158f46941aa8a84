"""The graphs of one function: finds that for a call's arguments, or traces it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aclops.calls.convert import to_tensor
from aclops.calls.kinds import layout
from aclops.codegen.activity import planning
from aclops.codegen.threads import get_num_threads
from aclops.core.formats import PLAIN
from aclops.core.status import invalid
from aclops.core.tracing import watchers
from aclops.graph.arithmetic import Number
from aclops.graph.call import GraphCall
from aclops.graph.constants import Store
from aclops.graph.host import HostedCall
from aclops.graph.keys import describe
from aclops.graph.sandbox.effects import Exporter
from aclops.graph.sandbox.guards import Source, fixed, is_same
from aclops.graph.tensor import Traced
from aclops.graph.tracer import Tracer, trace
from aclops.graph.trees import leaves_of, paths
from aclops.ops.checks import require

# Graphs that one function keeps, and those that differ only in what the function holds.
MAX_GRAPHS, MAX_VARIANTS = 64, 8
_MAX_NUMBERS = 1 << 16
_ATTEMPTS = range(4)  # another thread may change what a trace has just read


class Graph(NamedTuple):
    call: GraphCall
    # Gives the operands that follow the arguments, or None if a guard fails.
    gather: Callable[[Any, Any], list[Any] | None]
    conditions: Sequence[Callable[[Sequence[Any]], bool]]  # on all those operands
    key: Hashable  # without the values of pinned numbers

    def operands(self, arguments: Any, keywords: Any, values: list[Any]) -> list[Any] | None:
        if (found := self.gather(arguments, keywords)) is not None:
            found = values + found if found else values
            for holds in self.conditions:
                if not holds(found):
                    return None
        return found

    def watch(self, arguments: Any, keywords: Any) -> Callable[[], bool]:
        """Gives a function that says whether the graph would still find the same."""
        before = self.gather(arguments, keywords) or []

        def is_unchanged() -> bool:
            now = self.gather(arguments, keywords)
            return now is not None and all(map(_is_unchanged, before, now))

        return is_unchanged


def _is_unchanged(old: Any, new: Any) -> bool:
    if old is not new and type(old) is type(new) is np.ndarray:  # converted anew
        return bool(old.ctypes.data == new.ctypes.data)
    return old is new or (isinstance(old, int | float) and is_same(old, new))


def _with_pins(key: Hashable, numbers: Sequence[int], values: Sequence[Any]) -> Hashable:
    return (key, *((k, repr(values[k])) for k in numbers)) if numbers else key


class Graphs:
    """Threads may share it: its tables are only ever replaced, so a race at most costs a trace."""

    def __init__(self, owner: Any, function: Callable[..., Any], constants: Sequence[int]) -> None:
        self._owner, self._function, self.constants = owner, function, constants
        self._graphs: dict[Hashable, tuple[Graph, ...]] = {}
        self._pinned: dict[Hashable, list[int]] = {}  # the numbers whose values graphs depend on
        self._store = Store()
        self._numbers: dict[str, Any] = {}

    def __len__(self) -> int:
        return sum(map(len, self._graphs.values()))

    def positional(self, arguments: Any, keywords: Any) -> tuple[Any, dict[str, Any]]:
        bound = inspect.signature(self._function).bind(*arguments, **keywords)
        return bound.args, bound.kwargs

    def find(
        self, arguments: Sequence[Any], keywords: dict[str, Any], out: Any
    ) -> tuple[Graph, list[Any], list[Any], Any]:
        """The graph, its operands up to the outputs, the leaves of the arguments, and `out`'s."""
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
        for _ in _ATTEMPTS:
            pinned = self._pinned and self._pinned.get(key)
            for graph in self._graphs.get(_with_pins(key, pinned, values) if pinned else key, ()):
                if (found := graph.operands(arguments, keywords, values)) is not None:
                    break
            else:
                with planning(self._owner.__name__):
                    graph = self._add(key, arguments, keywords, given, values, outs)
                found = graph.operands(arguments, keywords, values)
            if found is not None:
                break
        else:
            raise invalid(
                "what it reads keeps changing while it is traced: pass that as an argument"
            )
        return graph, found, given, outs

    def _add(
        self, key: Hashable, arguments: Any, keywords: Any, given: Any, values: Any, outs: Any
    ) -> Graph:
        def body(tracer: Tracer) -> tuple[Graph, frozenset[int]]:
            places, named = self._traced(tracer, arguments, keywords, given, values)
            root = fixed(self._owner.__name__, self._function)
            returned = tracer.sandbox.shadow(self._function, root)(*places, **named)
            tracer.finish()
            outcome = Exporter(tracer).outcome(returned, has_outs=outs is not None)
            kind = HostedCall if tracer.requests else GraphCall
            call = kind(self._owner, tracer, len(given), outcome, outs, self._store)
            call.declared = {
                k: view.name
                for k, view in call._tensors.items()
                if k < len(given) and view.size and view.slot in tracer.constants
            }
            guards, sources = tracer.sandbox.guards, tracer.given.sources
            for number in tracer.pinned.intersection(tracer.sandbox.late):
                guards.equal(*tracer.sandbox.late[number])
            tail = [sources.get(k, value) for k, value in enumerate(call.tail, len(given))]
            conditions = [*tracer.conditions, *[call.has_its_pins] * bool(tracer.pins)]
            return Graph(call, guards.finish(tail), conditions, key), tracer.pinned

        self._numbers = {} if len(self._numbers) > _MAX_NUMBERS else self._numbers
        graph, pinned = trace(body, numbers=self._numbers)
        numbers = sorted({k for k in pinned if k < len(given)}.union(self._pinned.get(key, ())))
        place, graphs = _with_pins(key, numbers, values), dict(self._graphs)
        graphs[place] = (graph, *graphs.pop(place, ())[: min(MAX_VARIANTS, MAX_GRAPHS) - 1])
        while sum(map(len, graphs.values())) > MAX_GRAPHS and len(graphs) > 1:
            del graphs[next(iter(graphs))]
        kept = [each for variants in graphs.values() for each in variants]
        known = self._pinned | {key: numbers}
        self._pinned = {each.key: known[each.key] for each in kept if known.get(each.key)}
        self._graphs = graphs
        return graph

    def _traced(
        self, tracer: Tracer, arguments: Any, keywords: Any, given: list[Any], values: list[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The arguments and keywords as the function gets them."""
        for k in self.constants:
            count = len(arguments)
            require(k < count, f"constants has {k}, but {count} arguments were given")
        names = _names(self._function, len(arguments))
        roots = [Source(name, "arguments[{}]", k) for k, name in enumerate(names)]
        roots += [Source(name, "keywords[{}]", name) for name in keywords]
        items, pairs = [*arguments, *keywords.values()], zip(given, values, strict=True)
        leaves = []
        for position, (item, root) in enumerate(zip(items, roots, strict=True)):
            for path, (leaf, value) in zip(paths(item, root.name), pairs, strict=False):
                traced = tracer.argument(value, path, kind=type(leaf))
                if position in self.constants and isinstance(traced, Traced):
                    tracer.constants.add(traced._variable.storage.slot)
                elif position in self.constants and type(traced) is Number:
                    traced.pinned()
                    traced = None
                leaves.append(traced)
        each = iter(leaves)
        made = [
            tracer.sandbox.containers.argument(*pair, each)
            for pair in zip(items, roots, strict=True)
        ]
        return made[: len(arguments)], dict(zip(keywords, made[len(arguments) :], strict=True))


def _names(function: Any, count: int) -> list[str]:
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None) if inspect.isroutine(function) else None
    names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
    return [names[k] if k < len(names) else f"argument {k}" for k in range(count)]
