"""Finds host memory that the program changes while queued work has yet to read it.

A checksum at the launch is compared with one just before the work runs, which is usually at the
synchronise. Work that started sooner is compared again when the host learns that it is done.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from dataclasses import dataclass

from aclops.checker.checksums import checksum
from aclops.checker.footprints import Use
from aclops.checker.memory import Footprint
from aclops.checker.order import Lane, Order, Point
from aclops.checker.reports import Findings, Operation
from aclops.core.dtypes import Array
from aclops.executor.leases import leases_of
from aclops.executor.memory import allocation_of
from aclops.executor.tasks import Task


@dataclass(eq=False, slots=True)
class Reading:
    use: Use
    array: Array | None  # None once it is settled
    operation: Operation
    point: Point
    findings: Findings
    checksum: int

    def has_changed(self) -> bool:
        array = self.array
        return array is not None and checksum(self.use.region, array) != self.checksum

    def report(self) -> None:
        message = (
            f"{self.operation.name} reads {self.use.name} from host memory that the program "
            "changed after the launch, and before a synchronise"
        )
        self.array = None
        self.findings.add("changed", message, self.operation)


def is_on_host(array: object) -> bool:
    block = allocation_of(array)
    return block is None or block.is_host


class Readings:
    """Call its methods with the lock held."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self._queued: weakref.WeakKeyDictionary[Task, list[Reading]] = weakref.WeakKeyDictionary()
        self._started: list[Reading] = []  # with no thread waiting for them

    def add(
        self, findings: Findings, task: Task, operation: Operation, uses: Footprint, point: Point
    ) -> None:
        """Before the task's own uses join the order. What other work writes may well change."""
        for use, array in uses:
            if not use.writes and is_on_host(array) and not self._order.is_written(use.region):
                found = Reading(use, array, operation, point, findings, checksum(use.region, array))
                self._queued.setdefault(task, []).append(found)

    def excuse(self, uses: Footprint) -> None:
        """For a call that clashes with queued work, and has been reported for that."""
        for region in {use.region for use, _ in uses if use.writes}:
            for readings in (self._started, *self._queued.values()):
                for reading in readings:
                    if reading.use.region.meets(region):
                        reading.array = None

    def verify(self, task: Task, *, is_awaited: bool) -> None:
        """When it is about to run."""
        for reading in self._queued.pop(task, ()):
            if reading.has_changed():
                reading.report()
            elif not is_awaited and reading.array is not None and _stays(reading.array):
                self._started.append(reading)

    def finish(self, past: Mapping[Lane, int]) -> None:
        """Before the order forgets these tasks."""
        started, self._started = self._started, []
        for reading in started:
            if reading.point.tick > past.get(reading.point.lane, 0):
                self._started.append(reading)
            elif not self._order.is_written(reading.use.region) and reading.has_changed():
                reading.report()


def _stays(array: Array) -> bool:
    """Whether the array keeps its memory alive. One over a C program's pointer does not."""
    if leases_of([array]):
        return False
    base: object = array
    while getattr(base, "base", None) is not None:
        base = base.base  # type: ignore[attr-defined]
    flags = getattr(base, "flags", None)
    return allocation_of(array) is not None or bool(flags and flags.owndata)
