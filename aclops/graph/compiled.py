"""`aclops.compile`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from threading import get_ident
from typing import Any

import numpy as np

from aclops.calls import c_api
from aclops.calls.generator import Generator
from aclops.calls.kinds import layout, to_int, to_scalar, to_tensor
from aclops.calls.python_api import PLAN_ONLY
from aclops.codegen.threads import get_num_threads
from aclops.core.formats import PLAIN
from aclops.core.status import AclError, aclError, out_of_memory
from aclops.core.tracing import F, tracers
from aclops.executor import descriptors
from aclops.executor.errors import failed
from aclops.executor.executor import Executor, run_now
from aclops.graph.arithmetic import Number
from aclops.graph.call import GraphCall
from aclops.graph.guards import Guards
from aclops.graph.recorder import NeedsCopies
from aclops.graph.tensor import Traced
from aclops.graph.tracer import Tracer
from aclops.graph.trees import flatten, leaves_of, rebuild
from aclops.ops.checks import require

# Graphs that one function keeps, and those of them that keep their packed constants.
MAX_GRAPHS, MAX_PACKED = 64, 4
_NUMBERS = int | float | complex | np.generic | descriptors.Scalar


def positions(argnums: int | Sequence[int], name: str) -> tuple[int, ...]:
    given = tuple(
        to_int(k, name) for k in (argnums if isinstance(argnums, Sequence) else [argnums])
    )
    is_valid = min(given, default=0) >= 0 and len(set(given)) == len(given)
    require(is_valid, f"{name} is {argnums}, but must be distinct positions, from 0")
    return given


def _operand(leaf: Any) -> tuple[Any, Any]:
    """What is bound for a leaf of the arguments, and what the graph depends on."""
    if isinstance(leaf, Generator):
        return leaf, Generator
    if isinstance(leaf, _NUMBERS) and not isinstance(leaf, bool | np.bool_):
        leaf = to_scalar(leaf, "an argument")
        return leaf, type(leaf)
    if isinstance(leaf, np.ndarray | descriptors.Tensor) or hasattr(leaf, "__dlpack__"):
        leaf = to_tensor(leaf, "an argument", PLAIN)
        return leaf, layout(leaf)
    require(
        not isinstance(leaf, Traced | Number), "a traced value was used after its function returned"
    )
    require(
        isinstance(leaf, Hashable), f"an argument is a {type(leaf).__name__}, which is not hashable"
    )
    return None, (type(leaf), leaf)


class Compiled:
    """A function that is traced once for each layout of its arguments, and runs as one launch.

    Besides its own arguments it takes `out`, with an array for each that it returns, and `stream`.
    """

    __module__ = "aclops"

    def __init__(
        self, function: Callable[..., Any], constants: Sequence[int] = (), name: str = ""
    ) -> None:
        self._function, self._constants, self._plans = function, constants, self
        self.__name__ = name or getattr(function, "__name__", "a compiled function")
        self.__doc__ = function.__doc__ or self.__doc__
        self._graphs: dict[Hashable, GraphCall] = {}
        self._pinned: dict[Hashable, list[int]] = {}  # the numbers whose values graphs depend on
        self._packed: list[GraphCall] = []
        self._guards: Guards | None = None

    def __repr__(self) -> str:
        return f"<aclops compiled function {self.__name__}, with {len(self._graphs)} graphs>"

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        method: Any = partial(self, instance)
        method._plans = method
        return method

    def _traced_parts(self) -> list[Any]:
        return [self._function]

    def __call__(
        self, *arguments: Any, out: Any = None, stream: Any = None, **keywords: Any
    ) -> Any:
        if tracers and get_ident() in tracers:
            require(stream is None, f"{self.__name__}: give the stream to the outer function")
            return _stored(self._function(*arguments, **keywords), out)
        try:
            call, operands, _ = self._bound(arguments, keywords, out)
            if stream is None:
                program, frame = call.bind(operands)
                run_now(program, frame)
                return call.results(operands, frame)
            executor = Executor(call, operands, ())
            executor._repeatable = stream is PLAN_ONLY
            return executor if stream is PLAN_ONLY else executor._run(stream)
        except MemoryError as error:
            raise out_of_memory(str(error)).within(self.__name__) from None
        except AclError as error:
            raise error.within(self.__name__).with_traceback(error.__traceback__) from None

    def get_workspace_size(
        self, *arguments: Any, out: Any = None, **keywords: Any
    ) -> tuple[int, Executor | None, aclError]:
        """The first C phase. Returns (workspaceSize, executor, status)."""
        try:
            call, operands, given = self._bound(arguments, keywords, out)
            require(not call.is_counted, "the size of a result depends on the data")
            executor = Executor(call, operands, given)
        except (AclError, MemoryError) as error:
            return 0, None, failed(error, self.__name__)
        return executor.workspace_size, executor, aclError.ACL_SUCCESS

    @cached_property
    def launch(self) -> Callable[[Any, int, Any, Any], aclError]:
        """The second C phase: `launch(workspace, workspaceSize, executor, stream)`."""
        return c_api.phase_two(self.__name__, self)

    def _bound(
        self, arguments: Sequence[Any], keywords: dict[str, Any], out: Any
    ) -> tuple[GraphCall, list[Any], list[Any]]:
        """The graph, its operands, and the leaves of the arguments and of `out` as they came."""
        if keywords and self._constants:
            bound = inspect.signature(self._function).bind(*arguments, **keywords)
            arguments, keywords = bound.args, bound.kwargs
        given: list[Any] = []
        structure = flatten((arguments, keywords) if keywords else (arguments,), given)
        values, kinds = list(given), list[Any]()
        for k, leaf in enumerate(given):
            if type(leaf) is np.ndarray:
                kinds.append((leaf.shape, leaf.strides, leaf.dtype))
            else:
                values[k], kind = _operand(leaf)
                kinds.append(kind)
        outs = None if out is None else [to_tensor(a, "out", PLAIN) for a in leaves_of(out)]
        if self._guards and not self._guards.hold():
            self._graphs, self._pinned, self._packed, self._guards = {}, {}, [], None
        out_kinds = None if outs is None else layout(tuple(outs))
        key = structure, tuple(kinds), out_kinds, get_num_threads()
        pinned = self._pinned.get(key) if self._pinned else None
        call = self._graphs.get((key, *(repr(values[k]) for k in pinned)) if pinned else (key,))
        call = call or self._trace(key, given, values, outs)
        if call.has_kept and call not in self._packed[-1:]:
            self._packed = [*(other for other in self._packed if other is not call), call]
            while len(self._packed) > MAX_PACKED:
                self._packed.pop(0).forget_kept()
        return call, call.operands(values, given, outs), given

    def _trace(self, key: Any, given: list[Any], values: list[Any], outs: Any) -> GraphCall:
        try:
            call, pinned = self._traced(Tracer(lends=True), key[0], given, values, outs)
        except NeedsCopies:
            call, pinned = self._traced(Tracer(lends=False), key[0], given, values, outs)
        self._guards = Guards(self)
        numbers = sorted(pinned.union(self._pinned.get(key, ())))
        if len(self._graphs) >= MAX_GRAPHS:
            self._graphs.pop(next(iter(self._graphs)), None)
            alive = {kept[0] for kept in list(self._graphs)}  # type: ignore[index]
            self._pinned = {k: found for k, found in self._pinned.items() if k in alive}
        if numbers:
            self._pinned[key] = numbers
        self._graphs[(key, *(repr(values[k]) for k in numbers))] = call
        return call

    def _traced(
        self, tracer: Tracer, structure: Any, given: list[Any], values: list[Any], outs: Any
    ) -> tuple[GraphCall, frozenset[int]]:
        places = rebuild(structure, iter(range(len(given))))
        names = {k: name for name, item in _named(self._function, *places) for k in leaves_of(item)}
        count = len(places[0])
        for k in self._constants:
            require(k < count, f"constants has {k}, but {count} arguments were given")
        constants = {k for position in self._constants for k in leaves_of(places[0][position])}
        leaves = []
        for k, (leaf, value) in enumerate(zip(given, values, strict=True)):
            traced = tracer.argument(value, names[k])
            if k in constants and isinstance(traced, Traced):
                tracer.constants.add(traced._variable.storage.slot)
            elif k in constants and isinstance(traced, Number):
                traced = traced.pinned()
            leaves.append(leaf if value is None else traced)
        arguments, *keywords = rebuild(structure, iter(leaves))
        with tracer.active():
            returned = self._function(*arguments, **dict(*keywords))
            return GraphCall(self.__name__, self, tracer, len(given), returned, outs), tracer.pinned


def _named(function: Any, arguments: Sequence[Any], keywords: Any = ()) -> list[tuple[str, Any]]:
    code = getattr(function, "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code and inspect.isfunction(function) else ()
    named = [(names[k] if k < len(names) else f"argument {k}", a) for k, a in enumerate(arguments)]
    return [*named, *dict(keywords).items()]


def _stored(returned: Any, out: Any) -> Any:
    """The result of a compiled function that another one calls."""
    if out is None:
        return returned
    results, targets = [r for r in leaves_of(returned) if isinstance(r, Traced)], leaves_of(out)
    require(len(targets) == len(results), f"out must have {len(results)} arrays")
    for target, result in zip(targets, [result.copy() for result in results], strict=True):
        F.expand(result, result.shape, out=target)
    return out


def compile(fn: Callable[..., Any], *, constants: int | Sequence[int] = ()) -> Compiled:
    """Traces `fn`, a function of aclops calls and Python operators, into one fused launch.

    `constants` are the positions of arguments, such as weights, that change only by being replaced
    with other array objects. What depends on them alone is computed and packed once.
    """
    require(callable(fn), f"compile: fn is a {type(fn).__name__}, not a function")
    return Compiled(fn, positions(constants, "constants"))
