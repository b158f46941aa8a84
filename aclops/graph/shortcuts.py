"""A trace first assumes what is nearly always so. If that fails, it starts again without."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from aclops.graph.records import Storage


class Shortcuts(NamedTuple):
    lends: bool = True  # an operator that only copies a view of its input gives that view
    gathers: bool = True  # indexing at a traced integer gives a copy, where NumPy gives a view
    # Held arrays outlast a call, except these, counted in the order of their first use.
    local_arrays: frozenset[int] = frozenset()


class Retrace(BaseException):
    def __init__(self, **changes: Any) -> None:
        self.changes = {"local_arrays": frozenset(), **changes}


class Gathered:
    """Finds the writes that would show that `x[n]` was a copy."""

    def __init__(self) -> None:
        self._sources: dict[Storage, tuple[Storage, Any]] = {}  # of copies, with the key
        self._copies: dict[Storage, list[Storage]] = defaultdict(list)
        self._stale: set[Storage] = set()
        self._unsaved: dict[Storage, Any] = {}  # sources that lack a write to a copy

    def add(self, copy: Storage, source: Storage, key: Any) -> None:
        self._sources[copy] = source, key
        self._copies[source].append(copy)

    def write(self, storage: Storage) -> None:
        stale = self._copies.pop(storage, [])
        while stale:
            self._stale.add(copy := stale.pop())
            stale += self._copies.pop(copy, ())
        if storage in self._sources:
            source, key = self._sources[storage]
            self.read(source)
            self._unsaved[source] = key
            self.write(source)

    def save(self, source: Storage, key: Any) -> None:
        """`x[n] += 1` ends by storing the copy, with the very same key."""
        if self._unsaved.get(source) is key:
            self._unsaved.pop(source, None)

    def read(self, storage: Storage) -> None:
        if storage in self._stale or storage in self._unsaved:
            raise Retrace(gathers=False)

    def finish(self) -> None:
        if self._unsaved:
            raise Retrace(gathers=False)
