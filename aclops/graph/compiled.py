"""`aclops.compile`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import attrgetter
from threading import get_ident
from typing import Any, overload

from aclops.calls import c_api
from aclops.calls.convert import to_int
from aclops.calls.python_api import PLAN_ONLY
from aclops.core.status import AclError, aclError, invalid, out_of_memory
from aclops.core.tracing import F, tracers
from aclops.executor.errors import failed
from aclops.executor.executor import Executor, run_now
from aclops.graph.cache import Graphs
from aclops.graph.host import HostedCall
from aclops.graph.tensor import Traced
from aclops.graph.trees import leaves_of
from aclops.ops.checks import require


def positions(argnums: int | Sequence[int], name: str) -> tuple[int, ...]:
    given = tuple(
        to_int(k, name) for k in (argnums if isinstance(argnums, Sequence) else [argnums])
    )
    is_valid = min(given, default=0) >= 0 and len(set(given)) == len(given)
    require(is_valid, f"{name} is {argnums}, but must be distinct positions, from 0")
    return given


class Compiled:
    """A function that is traced once for each layout of its arguments, and runs as one launch.

    Besides its own arguments it takes `out`, with an array for each that it returns, and `stream`.
    """

    def __init__(
        self, function: Callable[..., Any], constants: Sequence[int] = (), name: str = "",
        remake: tuple[Callable[..., Any], tuple[Any, ...]] | None = None,
    ) -> None:  # fmt: skip
        """`remake` is a function and its arguments that give an equal one, for a copy."""
        self._remake = remake or (type(self), (function, constants, name))
        self.__qualname__ = getattr(function, "__qualname__", "")
        self.__module__ = getattr(function, "__module__", "aclops")
        self.__wrapped__, self._plans = function, self
        self.__name__ = name or getattr(function, "__name__", "a compiled function")
        self.__doc__ = function.__doc__ or self.__doc__
        self._graphs = Graphs(self, function, constants)

    def __repr__(self) -> str:
        return f"<aclops compiled function {self.__name__}, with {len(self._graphs)} graphs>"

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> Any:
        """By its name if it has one in a module, as a function is. Else by how it was made."""
        with suppress(AttributeError, KeyError):
            if attrgetter(self.__qualname__)(sys.modules[self.__module__]) is self:
                return self.__qualname__
        return self._remake

    def _shadow(self, part: Callable[[str], Any]) -> Compiled:
        made = object.__new__(type(self))
        made.__dict__.update(vars(self), __wrapped__=part("__wrapped__"))
        return made

    def __call__(
        self, /, *arguments: Any, out: Any = None, stream: Any = None, **keywords: Any
    ) -> Any:
        if tracers and get_ident() in tracers:
            require(stream is None, f"{self.__name__}: give the stream to the outer function")
            return _stored(self.__wrapped__(*arguments, **keywords), out)
        try:
            if keywords and self._graphs.constants:
                arguments, keywords = self._graphs.positional(arguments, keywords)
            graph, values, given, outs = self._graphs.find(arguments, keywords, out)
            call = graph.call
            if stream is not None:
                if stream is PLAN_ONLY or type(call) is HostedCall:
                    call.check_repeatable("cannot be planned, queued or captured")
                executor = Executor(call, call.operands(values, given, outs), ())
                executor._repeatable = stream is PLAN_ONLY
                return executor if stream is PLAN_ONLY else executor._run(stream)
            operands = call.operands(values, given, outs)
            if not call.is_prepared:
                call.pack(operands, None)
            if type(call) is HostedCall:
                return call.served(operands, graph.watch(arguments, keywords))
            program, frame = call.bind(operands)
            run_now(program, frame, call, operands)
            return call.results(operands, frame)
        except MemoryError as error:
            raise out_of_memory(str(error))._within(self.__name__) from None
        except AclError as error:
            raise error._within(self.__name__).with_traceback(error.__traceback__) from None

    def get_workspace_size(
        self, /, *arguments: Any, out: Any = None, **keywords: Any
    ) -> tuple[int, Executor | None, aclError]:
        """The first C phase. Returns (workspaceSize, executor, status)."""
        try:
            require(get_ident() not in tracers, "a traced function cannot use the two phases")
            if keywords and self._graphs.constants:
                arguments, keywords = self._graphs.positional(arguments, keywords)
            (call, *_), values, given, outs = self._graphs.find(arguments, keywords, out)
            call.check_repeatable("cannot be planned, queued or captured")
            require(not call.is_counted, "the size of a result depends on the data")
            executor = Executor(call, call.operands(values, given, outs), given)
        except (AclError, MemoryError) as error:
            return 0, None, failed(error, self.__name__)
        except Exception as error:  # the function is the user's, and may raise anything
            return 0, None, failed(invalid(f"{type(error).__name__}: {error}"), self.__name__)
        return executor.workspace_size, executor, aclError.ACL_SUCCESS

    @cached_property
    def launch(self) -> Callable[[Any, int, Any, Any], aclError]:
        """The second C phase: `launch(workspace, workspaceSize, executor, stream)`."""
        return c_api.phase_two(self.__name__, self)


class _Method(partial[Any]):
    """A compiled function with its instance."""

    func: Any

    @property
    def _plans(self) -> _Method:
        return self

    @property
    def get_workspace_size(self) -> Any:
        return partial(self.func.get_workspace_size, *self.args)

    @property
    def launch(self) -> Any:
        return self.func.launch


def _stored(returned: Any, out: Any) -> Any:
    """The result of a compiled function that another one calls."""
    if out is None:
        return returned
    results, targets = [r for r in leaves_of(returned) if isinstance(r, Traced)], leaves_of(out)
    require(len(targets) == len(results), f"out must have {len(results)} arrays")
    for target, result in zip(targets, [result.copy() for result in results], strict=True):
        F.expand(result, result.shape, out=target)
    return out


@overload
def compile(fn: Callable[..., Any], *, constants: int | Sequence[int] = ()) -> Compiled: ...
@overload
def compile(*, constants: int | Sequence[int]) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(fn: Any = ..., *, constants: int | Sequence[int] = ()) -> Any:
    """Traces `fn`, a function of aclops calls and Python operators, into one fused launch.

    `constants` are the positions of arguments, such as weights, that change only by being replaced
    with other array objects. What depends on them alone is computed and packed once. Without `fn`
    it gives a decorator.
    """
    chosen = positions(constants, "constants")
    if fn is ...:
        return partial(compile, constants=chosen)
    require(callable(fn), f"compile: fn is a {type(fn).__name__}, not a function")
    return Compiled(fn, chosen)
