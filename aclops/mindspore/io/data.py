"""GetNext, and the queues of batches that it reads."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from aclops.graph.host import on_host
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import described, naming
from aclops.mindspore.framework.modes import is_tracing
from aclops.mindspore.framework.primitive import Builtin, attribute

SECTION = "Data"


class _Queue:
    """Each has its own lock, since one may wait for what a thread draws from another."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items: Iterator[Any] = iter(items)
        self.lock = threading.RLock()


_queues: dict[str, _Queue] = {}


def _after_fork() -> None:
    for queue in _queues.values():
        queue.lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)


class GetNext(Builtin):
    """The next item of a queue, as a tuple of arrays. There are no datasets, so a queue is any
    iterable given to `GetNext.feed(shared_name, items)`. Its end raises EOFError."""

    types: tuple[Any, ...] = attribute(check.several(check.dtype))
    shapes: tuple[tuple[int, ...], ...] = attribute(check.several(check.several(check.natural)))
    output_num: int = attribute(check.positive)
    shared_name: str = attribute(check.text)

    @staticmethod
    def feed(shared_name: str, items: Iterable[Any]) -> None:
        """Makes `items` the queue of that name. Each is drawn only when it is asked for."""
        with naming("GetNext"):
            if not hasattr(items, "__iter__") and not hasattr(items, "__getitem__"):
                raise check.wrong_type("items", items, "iterable")
            _queues[check.text(shared_name, "shared_name")] = _Queue(items)

    def _prepare(self) -> None:
        if not len(self.types) == len(self.shapes) == self.output_num:
            raise ValueError("types and shapes must have output_num entries each")

    def _popped(self) -> tuple[Any, ...]:
        if self.shared_name not in _queues:
            raise ValueError(f"shared_name {self.shared_name!r} was not given to GetNext.feed")
        queue = _queues[self.shared_name]
        with queue.lock:
            item = next(queue.items, self)
        if item is self:
            queue.items = iter(())  # lets go of the user's data
            raise EOFError(f"For 'GetNext': the queue {self.shared_name!r} has no more items")
        entries = item if isinstance(item, tuple | list) else [item]
        arrays = [check.tensor(entry, "an entry of the item") for entry in entries]
        if tuple(array.shape for array in arrays) != self.shapes:
            raise ValueError(f"the item is {described(item)}, but shapes is {self.shapes}")
        if tuple(array.dtype for array in arrays) != self.types:
            raise TypeError(f"the item is {described(item)}, but types is {self.types}")
        return tuple(np.array(array, order="C") for array in arrays)

    def _compute(self) -> Any:
        if not is_tracing():
            return self._popped()

        def popped() -> Any:
            with naming(self.name):
                return self._popped()

        blanks = list(zip(self.shapes, self.types, strict=True))
        return tuple(on_host(self.name, popped, [], blanks))
