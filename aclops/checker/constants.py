"""Finds writes into the arguments that `constants=` declared, by a checksum at each launch."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

from aclops.checker.checksums import checksum
from aclops.checker.footprints import region_of
from aclops.checker.reports import Findings, Operation
from aclops.core.dtypes import Array
from aclops.executor.memory import first_freed
from aclops.executor.tasks import Launch, Task


class Constant:
    """One object that a function was given. Another over the same memory is a replacement."""

    def __init__(self, given: object, table: dict[Hashable, Constant], key: Hashable) -> None:
        self.latest: tuple[int, Operation] | None = None  # the checksum at that launch
        try:
            self.given: Any = weakref.ref(given, lambda _: table.pop(key, None))
        except TypeError:
            self.given = lambda: given


Entry = tuple[Constant, str, Array, Operation]


class Constants:
    """Call its methods with the lock held."""

    def __init__(self) -> None:
        self._tables: weakref.WeakKeyDictionary[Any, dict[Hashable, Constant]]
        self._tables = weakref.WeakKeyDictionary()  # by what the graphs of a function share
        self._queued: weakref.WeakKeyDictionary[Task, list[Entry]] = weakref.WeakKeyDictionary()

    def _find(self, call: Any, number: int, array: Array, given: object = None) -> Constant:
        table, key = self._tables.setdefault(call.store, {}), (number, region_of(array))
        known = table.get(key)
        if known is None or (given is not None and known.given() is not given):
            known = table[key] = Constant(array if given is None else given, table, key)
        return known

    def declare(self, call: Any, operands: Sequence[Any], given: Sequence[Any]) -> None:
        for number in call.declared:
            self._find(call, number, operands[number], given[number])

    def add(self, task: Task, piece: Task, operation: Operation) -> None:
        """`piece` is the task, or a launch that it replays."""
        if isinstance(piece, Launch) and (declared := getattr(piece.call, "declared", None)):
            entries, operands = self._queued.setdefault(task, []), piece.memory[0]
            for number, name in declared.items():
                array = operands[number]
                entries.append((self._find(piece.call, number, array), name, array, operation))

    def verify(self, findings: Findings, task: Task) -> None:
        """When it is about to run, so that queued writes count in their order."""
        for constant, name, array, operation in self._queued.pop(task, ()):
            if first_freed([array]):
                continue
            now = checksum(region_of(array), array)
            latest, constant.latest = constant.latest, (now, operation)
            if latest and latest[0] != now:
                message = (
                    f"{name} was written between two launches of {operation.name}, which has it "
                    "in constants= and may use the old values; pass a new array object"
                )
                findings.add("constant", message, latest[1], operation)
