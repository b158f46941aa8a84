"""Which threads are tracing a function. Their calls of operators are recorded, not run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any

from aclops.core.status import invalid

tracers: dict[int, Any] = {}
# Each is shown the results of all primitives. A function has other graphs while there are any.
watchers: list[Callable[[Any], None]] = []


def current() -> Any:
    tracer = tracers.get(get_ident())
    if tracer is None:
        raise invalid("a traced value was used after its function returned, or on another thread")
    return tracer


@contextmanager
def outside_traces() -> Iterator[None]:
    """Operators run at once inside it."""
    outer = tracers.pop(get_ident(), None)
    try:
        yield
    finally:
        if outer:
            tracers[get_ident()] = outer


def is_traced(item: Any) -> bool:
    """Whether it is a traced tensor, for the modules that cannot import their class."""
    return hasattr(type(item), "_variable")


def is_library(module: Any) -> bool:
    """Whether that module's code is ours. The benchmarks stand for users' code."""
    return f"{module}.".startswith("aclops.") and not str(module).startswith("aclops.bench")


class _Operators:
    """`F.name(...)` records a call of any declaration, even one without a Python function."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *arguments, **keywords: current().apply(name, arguments, keywords)


F = _Operators()
