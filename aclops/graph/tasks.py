"""Lowers the calls of a trace to tasks, among which maps and products are still open to fusion."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from aclops.core import frame
from aclops.core.dtypes import INT64, DType
from aclops.core.nested import leaves, mapped
from aclops.core.plan import ALIGNMENT, Origin, Plan, Step, Work, round_up
from aclops.core.view import View, dense_strides
from aclops.graph.records import FIRST_VIRTUAL, Call, Storages
from aclops.kernels.elementwise.copy import zero
from aclops.kernels.elementwise.map import Map
from aclops.kernels.gemm.epilogue import Product
from aclops.kernels.iter.cursors import view_of
from aclops.ops.outputs import lower_converting

Stages = list[list[Step]]


@dataclass(eq=False)
class Task:
    origin: Origin
    work: Map | Product | Stages
    reads: set[int]  # slots
    writes: set[int]

    @property
    def name(self) -> str:
        return self.origin.name


def slots(views: Iterable[View]) -> set[int]:
    return {view.slot for view in views} - {frame.ZERO}


def mentioned(stage: Sequence[Step]) -> set[int]:
    return slots(view for step in stage for view in (*step.binding.reads, *step.binding.writes))


def open_task(name: str, work: Map | Product) -> Task:
    if isinstance(work, Map):
        origin = Origin(name, [*map(view_of, work.sources), *work.reached], work.outputs)
    else:
        origin = Origin(name, [*work.factors, *work.epilogue.sources], [work.out])
    return Task(origin, work, slots(origin.inputs), slots(origin.outputs))


class GraphPlan(Plan):
    """Each piece of scratch is a storage of its own, to be placed once all lifetimes are known."""

    def __init__(self, workers: int, storages: Storages) -> None:
        super().__init__(workers)
        self.setup: Stages = []
        self.constant_slots: set[int] = set()
        self._storages = storages
        self._call: Call | None = None  # while one is being lowered
        self._tasks: list[Task] = []
        self._own: set[int] = set()
        self._counts: View | None = None

    def scratch(
        self, shape: Sequence[int], dtype: DType, *,
        per_worker: bool = False, order: Sequence[int] | None = None,
    ) -> View:  # fmt: skip
        size = math.prod(shape) * dtype.size
        pitch = round_up(size, ALIGNMENT) * per_worker
        slot = self._storages.new(pitch * self.workers if per_worker else size, dtype).slot
        self._own.add(slot)
        return View(
            slot, dtype, tuple(shape), dense_strides(shape, order), 0, pitch, name="workspace"
        )

    def count(self, number: int = 0) -> View:
        self._counts = self._counts or self.scratch((frame.MAX_COUNTS,), INT64)
        return self._counts.select(0, number)

    def is_constant(self, view: View) -> bool:
        return self._call is None and view.slot in self.constant_slots

    @contextmanager
    def once(self) -> Iterator[None]:
        saved, self.stages, self._open = (self.stages, self._open), self.setup, None
        yield
        self.stages, self._open = saved

    def add(self, work: Work) -> None:
        if self._call and self._open is None and isinstance(work, Map | Product):
            self._close_stages()
            self._tasks.append(open_task(self._call.name, work))
        else:
            work.lower(self)

    def _close_stages(self) -> None:
        """A kernel counts as writing all that its operator may write."""
        if self._call and self.stages:
            used = set().union(*map(mentioned, self.stages))
            outputs = [view for view in leaves(self._call.outputs) if view]
            origin = Origin(self._call.name, self._call.inputs, outputs)
            self._tasks.append(Task(origin, self.stages, used, used & self._own))
            self.stages = []

    def tasks_of(self, call: Call) -> list[Task]:
        self._call, self._tasks, self._own, self._counts = call, [], set(call.writes), call.counts
        self._own |= slots(filter(None, [call.counts]))
        lower_converting(self, call.node, call.outputs)
        self._close_stages()
        tasks, self._tasks = self._tasks, []
        if self._counts:
            zero(self, self._counts)
        self._call = None
        return [*self._tasks, *tasks]

    def finish(self, task: Task) -> None:
        """Adds a task's steps."""
        count = len(self.stages)
        if isinstance(task.work, list):
            self.stages += task.work
        else:
            task.work.lower(self)
        added = self.stages[count:]
        self.stages[count:] = [[replace(s, origin=task.origin) for s in stage] for stage in added]
        if "+" in task.name and len(self.stages) > count:
            self.stages[-1] = [replace(step, name=task.name) for step in self.stages[-1]]


def _without_spare(call: Call, needed: set[int]) -> Call:
    """Leaves out the optional results that nothing reads, as a C caller does with a null."""
    pairs = zip(leaves(call.node.results), leaves(call.outputs), strict=True)
    optional = slots(view for result, view in pairs if result and result.optional)
    spare = optional - needed
    if not spare:
        return call
    outputs = mapped(lambda view: None if view.slot in spare else view, tuple(call.outputs))
    return call._replace(outputs=outputs, writes=call.writes - spare)


def live_calls(calls: Sequence[Call], kept: set[int]) -> list[Call]:
    """Those that the slots in `kept` depend on, and that have something to write."""
    needed, found = set(kept), []
    for call in reversed(calls):
        if needed & call.writes:
            call = _without_spare(call, needed)
            needed |= call.reads
            outputs = [view for view in leaves(call.outputs) if view]
            is_empty = len(outputs) == len(call.writes) and not any(view.size for view in outputs)
            found += [call] * (not is_empty or call.counts is not None)
    return found[::-1]


def split_constant(
    tasks: Sequence[Task], constants: set[int], outside: Mapping[int, object]
) -> tuple[list[Task], list[Task]]:
    """The tasks that need run only when the constants change, and the others.

    What the first write is added to `constants`.
    """
    writers = Counter(slot for task in tasks for slot in task.writes)
    once: list[Task] = []
    always: list[Task] = []
    for task in tasks:
        inputs = task.reads - task.writes
        is_private = all(
            slot >= FIRST_VIRTUAL and writers[slot] == 1 and slot not in outside
            for slot in task.writes
        )
        is_constant = bool(inputs) and inputs <= constants and is_private
        (once if is_constant else always).append(task)
        constants |= task.writes if is_constant else set()
    return once, always
