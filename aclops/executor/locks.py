"""Locks that a launch holds while it runs, on whichever thread that is."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

_locks: weakref.WeakSet[LaunchLock] = weakref.WeakSet()


class LaunchLock:
    def __init__(self) -> None:
        self.held = threading.RLock()
        _locks.add(self)


@contextmanager
def holding(locks: Iterable[LaunchLock]) -> Iterator[None]:
    """All take them in one order, so none waits for ever."""
    with ExitStack() as stack:
        for lock in sorted(locks, key=id):
            stack.enter_context(lock.held)
        yield


def _after_fork() -> None:
    for lock in _locks:
        lock.held = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
