"""Copies of lists, dicts, sets and their kin. All their entries are guarded."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from aclops.core.tracing import current
from aclops.graph.sandbox.classes import native_base
from aclops.graph.sandbox.guards import Source
from aclops.graph.sandbox.proxies import Log, Refused
from aclops.graph.sandbox.trust import is_value

MAX_ENTRIES = 16_384  # each costs every call a guard


class Container(NamedTuple):
    source: Source
    shadow: Any
    before: list[Any] | None  # its entries; None for a log, whose shadow has only the new ones


def entries_of(container: Any) -> list[Any]:
    """A mapping's keys and values take turns. A subclass's own methods are passed over."""
    base: Any = native_base(type(container))
    if issubclass(base, dict):
        return [part for pair in base.items(container) for part in pair]
    return list(base.__iter__(container))


def refill(container: Any, entries: Sequence[Any]) -> None:
    """Another thread never finds it without the entries that stay."""
    base: Any = native_base(type(container))
    if base is list:
        list.__setitem__(container, slice(None), entries)
    elif issubclass(base, dict):
        if list(base.keys(container)) != list(entries[::2][: len(container)]):
            base.clear(container)
        for key, value in zip(entries[::2], entries[1::2], strict=True):
            base.__setitem__(container, key, value)
    else:
        base.clear(container)
        (set.update if base is set else deque.extend)(container, entries)


class Containers:
    def __init__(self, sandbox: Any) -> None:
        self._sandbox = sandbox
        self.mutable: list[Container] = []

    def copied(self, item: Any, source: Source) -> Any:
        if type(item) in (list, deque) and current().shortcuts.logs.get(source.name):
            appended: list[Any] = []
            self.mutable.append(Container(source, appended, None))
            return self._sandbox.remember(item, Log(source.name, appended), source)
        if len(item) > MAX_ENTRIES:
            message = (
                f"it uses {source.name}, which has {len(item)} entries, but each call checks at "
                f"most {MAX_ENTRIES}: hold an array or a tuple instead, or use aclops.static"
            )
            return self._sandbox.remember(item, Refused(message), source)
        entries = entries_of(item)
        if type(item) in (list, tuple):
            listed, is_fixed = source, source.is_fixed and type(item) is tuple
        elif type(item) is dict and is_value(keys := tuple(item)):
            self._sandbox.guards.require("tuple({}) == {}", source, keys)
            pairs = ((key, self._sandbox.shadow(item[key], source.item(key))) for key in keys)
            return self._filled(item, source, (part for pair in pairs for part in pair))
        else:
            listed, is_fixed = Source(source.name, "{}({})", entries_of, source), False
        if not is_fixed:
            self._sandbox.guards.require("len({}) == {}", listed, len(entries))
        copies = (
            self._sandbox.shadow(
                entry, listed.part(f"[{k}]", entry) if is_fixed else listed.item(k)
            )
            for k, entry in enumerate(entries)
        )
        return self._filled(item, source, copies)

    def _filled(self, item: Any, source: Source, entries: Iterator[Any]) -> Any:
        """The copy of a container. It is known before its entries are made, as they may hold it."""
        base: Any = native_base(type(item))
        cls = self._sandbox.classes.for_instances(type(item))
        if base in (tuple, frozenset):
            copy = self._sandbox.remember(item, base.__new__(cls, list(entries)), source)
        else:
            copy = self._sandbox.remember(item, base.__new__(cls), source)
            if base is deque:
                deque.__init__(copy, (), self._sandbox.part(item, source, "maxlen"))
            if base is defaultdict:
                copy.default_factory = self._sandbox.part(item, source, "default_factory")
            refill(copy, list(entries))
            self.mutable.append(Container(source, copy, entries_of(copy)))
        self._sandbox.classes.follow(copy, item, source)
        return copy

    def argument(self, item: Any, source: Source, leaves: Iterator[Any]) -> Any:
        """The graph's key covers an argument's containers and `leaves`, where None is not bound."""
        if not isinstance(item, tuple | list | dict):
            if (leaf := next(leaves)) is None:
                return (
                    item
                    if is_value(item) and not callable(item)
                    else self._sandbox.shadow(item, source)
                )
            return self._sandbox.stands_for(item, leaf, source)
        known = id(item) in self._sandbox.known and not isinstance(item, tuple)
        if isinstance(item, dict):
            made = [
                part
                for key, value in item.items()
                for part in (key, self.argument(value, source.item(key), leaves))
            ]
        else:
            made = [self.argument(entry, source.item(k), leaves) for k, entry in enumerate(item)]
        return (
            self._sandbox.shadow(item, source) if known else self._filled(item, source, iter(made))
        )
