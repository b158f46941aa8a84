"""Lowers the calls of a trace to tasks, among which maps and products are still open to fusion."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from aclops.core import frame
from aclops.core.dtypes import INT64, DType
from aclops.core.nested import leaves, mapped
from aclops.core.plan import Origin, Plan, Work
from aclops.core.view import View, dense_strides
from aclops.graph.layout import Stages, mentioned, relocated, slots
from aclops.graph.records import FIRST_VIRTUAL, Call, Storages
from aclops.kernels.elementwise.copy import zero
from aclops.kernels.elementwise.map import Map
from aclops.kernels.gemm.epilogue import Product
from aclops.kernels.iter.cursors import view_of
from aclops.ops.outputs import lower_converting


class Pattern(NamedTuple):
    """Equal keys mean the same work, on other memory. Anchors are a slot and an offset."""

    key: Hashable
    anchors: Sequence[tuple[int, int]]


def _pattern(items: Sequence[Any]) -> Pattern:
    """A view counts from the first one in its slot."""
    firsts: dict[int, tuple[int, int]] = {}

    def described(item: Any) -> Any:
        kind = type(item)
        if kind is View:
            slot, start = item.slot, 0
            if slot >= frame.OPERANDS:
                slot, start = firsts.setdefault(slot, (~len(firsts), item.offset))
            layout = item.dtype, item.shape, item.strides, item.is_scalar
            return slot, item.offset - start, layout, item.name
        if kind is tuple or kind is list:
            return tuple(map(described, item))
        return kind, repr(item) if kind is float or kind is complex else item  # 0.0 is not -0.0

    return Pattern(described(items), [(slot, start) for slot, (_, start) in firsts.items()])


@dataclass(eq=False)
class Task:
    origin: Origin
    work: Map | Product | Stages
    reads: set[int]  # slots
    writes: set[int]
    patterns: Sequence[Pattern] = ()  # of the open tasks that were fused into it

    @property
    def name(self) -> str:
        return self.origin.name


def open_task(origin: Origin, work: Map | Product, patterns: Sequence[Pattern]) -> Task:
    """The work's own tensors replace those of `origin`."""
    if isinstance(work, Map):
        inputs, outputs = [*map(view_of, work.sources), *work.reached], work.outputs
    else:
        inputs, outputs = [*work.factors, *work.epilogue.sources], [work.out]
    origin = Origin(origin.name, inputs, outputs, *origin[3:])
    return Task(origin, work, slots(origin.inputs), slots(origin.outputs), patterns)


class _Lowered(NamedTuple):
    stages: Stages
    setup: Stages
    anchors: Sequence[tuple[int, int]]
    scratch: range  # slots


class GraphPlan(Plan):
    """Each piece of scratch is a storage of its own, to be placed once all lifetimes are known.

    The layers of a network repeat their work, so each kind is lowered once, and then relocated.
    """

    def __init__(self, workers: int, storages: Storages) -> None:
        super().__init__(workers)
        self.setup: Stages = []
        self.constant_slots: set[int] = set()
        self._storages, self._start = storages, 0
        self._call: Call | None = None  # while one is being lowered
        self._tasks: list[Task] = []
        self.labels: dict[int, str] = {}
        self._counts: View | None = None
        self._kinds: dict[Hashable, int] = {}  # of calls. A number is cheaper to hash.
        self._pattern = Pattern(None, ())  # of the call
        self._lowered: dict[Hashable, _Lowered] = {}

    def scratch(
        self, shape: Sequence[int], dtype: DType, *,
        per_worker: bool = False, order: Sequence[int] | None = None,
    ) -> View:  # fmt: skip
        size = math.prod(shape) * dtype.size
        pitch = self.worker_pitch(size) if per_worker else 0
        slot = self._storages.new(pitch * self.workers if per_worker else size, dtype).slot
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
            kind, anchors = self._pattern
            anchors = [*anchors, *((slot, 0) for slot in self._scratch_since(self._start))]
            pattern = Pattern((kind, len(self._tasks)), anchors)
            self._tasks.append(open_task(self._origin(self._call), work, [pattern]))
        else:
            work.lower(self)

    def _scratch_since(self, count: int) -> range:
        return range(FIRST_VIRTUAL + count, FIRST_VIRTUAL + len(self._storages))

    def _again(self, key: Hashable, anchors: Any, origin: Origin) -> tuple[Stages, Stages]:
        """The stages and the setup of work that was lowered before, with new scratch."""
        stages, setup, firsts, scratch = self._lowered[key]
        pairs = zip(firsts, anchors, strict=True)
        moves = {old: (new, start - first) for (old, first), (new, start) in pairs}
        for old in map(self._storages.__getitem__, scratch):
            moves[old.slot] = self._storages.new(old.size, old.dtype).slot, 0
        return relocated(stages, moves, origin), relocated(setup, moves)

    def _origin(self, call: Call) -> Origin:
        outputs = [view for view in leaves(call.outputs) if view]
        for view in outputs:
            self.labels.setdefault(view.slot, call.name)
        return Origin(call.name, call.inputs, outputs, call.site.lines[:1], self.labels)

    def _close_stages(self) -> None:
        """A kernel counts as writing all that its operator may write."""
        if (call := self._call) and self.stages:
            used = set().union(*map(mentioned, self.stages))
            own = {*call.writes, *slots(filter(None, [call.counts]))}
            own.update(self._scratch_since(self._start))
            origin = self._origin(call)
            if self.stages[0][0].origin is None:
                self.stages = relocated(self.stages, {}, origin)
            self._tasks.append(Task(origin, self.stages, used, used & own))
            self.stages = []

    def tasks_of(self, call: Call) -> list[Task]:
        key, anchors = _pattern((call.name, call.inferred_from, call.outputs, call.counts))
        kind = self._kinds.setdefault(key, len(self._kinds))
        self._call, self._tasks, self._counts = call, [], call.counts
        self._pattern, self._start = Pattern(kind, anchors), len(self._storages)
        if kind in self._lowered:
            self.stages, _ = self._again(kind, anchors, self._origin(call))
        else:
            lower_converting(self, call.node, call.outputs)
            if not (self._tasks or self._counts):
                scratch = self._scratch_since(self._start)
                self._lowered[kind] = _Lowered([*self.stages], [], anchors, scratch)
        self._close_stages()
        tasks = self._tasks
        if self._counts:
            self._tasks, self._pattern = [], Pattern((kind, "counts"), anchors)
            zero(self, self._counts)
            tasks = self._tasks + tasks
        self._call = None
        return tasks

    def finish(self, task: Task) -> None:
        """Adds a task's steps."""
        if isinstance(task.work, list):
            self.stages += task.work
            return
        firsts: dict[int, tuple[int, int]] = {}
        key: list[Hashable] = []
        for kind, anchors in task.patterns:
            key.append(kind)
            for slot, start in anchors:
                number, first = firsts.setdefault(slot, (len(firsts), start))
                key += (
                    number,
                    start - first,
                    slot in self.constant_slots,
                    self._storages[slot].dtype,
                )
        anchors = [(slot, start) for slot, (_, start) in firsts.items()]
        if (whole := tuple(key)) in self._lowered:
            stages, setup = self._again(whole, anchors, task.origin)
        else:
            count, saved = len(self._storages), (self.stages, self.setup)
            self.stages, self.setup = [], []
            task.work.lower(self)
            stages, setup = relocated(self.stages, {}, task.origin), self.setup
            if "+" in task.name and stages:
                stages[-1] = [replace(step, name=task.name) for step in stages[-1]]
            self._lowered[whole] = _Lowered(stages, setup, anchors, self._scratch_since(count))
            self.stages, self.setup = saved
        self.setup += setup
        self.stages += stages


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
