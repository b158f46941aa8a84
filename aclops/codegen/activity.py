"""The slow things that a first call does: planning, and inside it compiling.

They happen before there is a task for an observer to see, so the profiler listens here.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from aclops.codegen import progress

# Each is given the kind, the name, the start, the end, and the seconds not in nested activities.
listeners: list[Callable[[str, str, float, float, float], None]] = []


class _Thread(threading.local):
    def __init__(self) -> None:
        self.names: list[str] = []  # of the activities that are open, from the outermost
        self.nested = 0.0  # the seconds of those that have ended inside the innermost


_thread = _Thread()


@contextmanager
def _activity(kind: str, name: str) -> Iterator[None]:
    names, before, start = _thread.names, _thread.nested, time.perf_counter()
    _thread.names, _thread.nested = [*names, name], 0.0
    try:
        yield
    finally:
        end = time.perf_counter()
        own = end - start - _thread.nested
        _thread.names, _thread.nested = names, before + end - start
        for listener in tuple(listeners):
            listener(kind, name, start, end, own)
        if not names:
            progress.line.clear()


def planning(name: str) -> AbstractContextManager[None]:
    return _activity("plan", name)


@contextmanager
def compiling(name: str, *, is_slow: bool) -> Iterator[None]:
    with _activity("compile", name):
        progress.line.advance(name, _thread.names[0], is_slow)
        yield
        progress.line.touch()
