"""A trace first assumes what is nearly always so. If that fails, it starts again without.

That is safe, since a trace runs in a sandbox and leaves nothing behind.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from aclops.graph.records import Storage


class Shortcuts(NamedTuple):
    lends: bool = True  # an operator that only copies a view of its input gives that view
    gathers: bool = True  # indexing at a traced integer gives a copy, where NumPy gives a view
    binds_held_numbers: bool = True  # those that change are traced numbers
    logs: Mapping[str, bool] = {}  # by its name, whether a list is only appended to
    in_python: frozenset[str] = frozenset()  # the users' operators that cannot be traced


class Retrace(BaseException):
    def __init__(self, **changes: Any) -> None:
        self.changes = changes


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

    def is_copy(self, storage: Storage) -> bool:
        return storage in self._sources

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
