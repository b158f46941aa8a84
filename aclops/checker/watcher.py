"""The observer that applies the checks. Nested checks share one, and report to the innermost."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aclops.acl.device import is_initialised
from aclops.calls.operands import number_of
from aclops.checker import finite, memory, strict
from aclops.checker.chips.portability import Portability
from aclops.checker.constants import Constants
from aclops.checker.footprints import footprint
from aclops.checker.handles import Handles, phase_one_of
from aclops.checker.holding import Held
from aclops.checker.order import Order, Point
from aclops.checker.readings import Readings
from aclops.checker.reports import Findings, Operation, here
from aclops.executor.capture import Recording
from aclops.executor.executor import Executor
from aclops.executor.memory import Allocation, first_freed
from aclops.executor.observers import Observer, Proceed
from aclops.executor.stream import Stream
from aclops.executor.tasks import Launch, Record, Replay, Signal, Task, Wait
from aclops.executor.virtual import Mapping

LOCK = threading.RLock()
CALLBACKS = ("aclrtLaunchHostFunc", "aclrtLaunchCallback")
# A chip's rules see these as tasks, or have none for them.
_NOT_BY_NAME = ("aclrtMemcpy", "aclrtMemset", "aclnn", "aclCreate", "aclDestroy")
_SPOILED_BYTES = 1 << 16


class _Thread(threading.local):
    depth = 0  # of the host functions that it is in
    point: Point | None = None  # of that host function, if the stream waits for it
    replay: Operation | None = None  # that it is running


def _spoil_new_outputs(executor: Any) -> None:
    """Recycled memory often holds the right result of an earlier call. All ones is NaN, or -1."""
    for view in executor._call.fresh:
        if view.size:
            executor._operands[number_of(view)].ravel("K").view(np.uint8)[:_SPOILED_BYTES] = 255


class Watcher(Observer):
    guards_host = True

    def __init__(self, findings: Findings) -> None:
        self.checks = [findings]  # the last one stays when it ends, for work that is still running
        self.is_open = True
        self.order, self.held = Order(), Held(LOCK)
        self._contents, self._handles, self._thread = memory.Contents(), Handles(), _Thread()
        self._readings, self._constants = Readings(self.order), Constants()
        self._inspector, self._portability = finite.Inspector(), Portability()
        self._waiters = 0  # the threads that are in a synchronise
        self._captures: weakref.WeakKeyDictionary[Any, Order] = weakref.WeakKeyDictionary()
        self._operations: weakref.WeakKeyDictionary[Task, Operation] = weakref.WeakKeyDictionary()
        self._callbacks: weakref.WeakSet[Task] = weakref.WeakSet()  # that have not finished
        self._doubts: weakref.WeakKeyDictionary[Task, list[Any]] = weakref.WeakKeyDictionary()

    def _pieces(self, task: Task, operation: Operation) -> Iterator[tuple[Task, Operation]]:
        if not isinstance(task, Replay):
            yield task, operation
            return
        for part in task.parts:
            yield from self._pieces(part, self._in_replay(part, operation))

    def _in_replay(self, part: Task, replay: Operation) -> Operation:
        known = self._operations.get(part)
        captured = (known.file, known.line) if known else None
        return replace(replay, name=f"{part.name} (replayed)", captured=captured)

    def _note(self, task: Task, *, captured: bool = False) -> Operation:
        operation, findings = here(task.name), self.checks[-1]
        self._operations[task] = operation
        if findings.profile and not isinstance(task, Replay):
            self._portability.submitted(findings, task, operation, captured)
        elif findings.profile:
            for piece, call in self._pieces(task, operation):
                if not call.captured:  # else its capture had the report
                    self._portability.submitted(findings, piece, call, captured)
        if findings.strict and isinstance(task, Launch):
            strict.check_workspace(findings, task, operation)
            if task.name.startswith("aclnn"):
                self.called(task.name)
        return operation

    def submitted(self, task: Task, stream: Stream | None) -> None:
        if stream is None:
            with LOCK:
                findings, operation, uses = self.checks[-1], self._note(task), footprint(task)
                if memory.check_on_host(findings, self.order, operation, uses, self._thread.point):
                    self._readings.excuse(uses)
                self._constants.add(task, task, operation)
                self._contents.report(findings, operation, self._contents.apply(uses))

    def recorded(self, task: Task, stream: Stream) -> None:
        """A replay here runs its streams one after the other. On an NPU they can race."""
        with LOCK:
            order = self._captures.setdefault(stream._capture, Order())
            point = order.place(task, stream)
            for piece, operation in self._pieces(task, self._note(task, captured=True)):
                memory.check_queued(self.checks[-1], order, operation, footprint(piece), point)

    def holds(self, task: Task, stream: Stream) -> bool:
        """The task is checked here, so that no wait can come between that and holding it."""
        with LOCK:
            if not self.is_open:
                return False
            point = self.order.place(task, stream)
            if isinstance(task, Record | Wait):
                if point.lane not in self.held:
                    return False
            else:
                self._check_queued(task, point)
            self.held.add(task, stream, point)
            if task.name in CALLBACKS:
                self._callbacks.add(task)
                self.held.release_soon(point)
            elif task.is_collective or isinstance(task, Signal):  # others may be waiting for it
                self.held.release(point.past)
            return True

    def _check_queued(self, task: Task, point: Point) -> None:
        findings = self.checks[-1]
        # A host function that it follows may yet write what it reads.
        pending = (self.order.points[call] for call in self._callbacks if not call.done)
        is_in_doubt = bool(self._callbacks) and any(map(point.follows, pending))
        for piece, operation in self._pieces(task, self._note(task)):
            uses = footprint(piece)
            if piece is not task and first_freed(piece.arrays()):
                findings.add("freed", f"{operation.name} uses memory that was freed", operation)
            elif not is_in_doubt:
                self._readings.add(findings, task, operation, uses, point)
            self._constants.add(task, piece, operation)
            if memory.check_queued(findings, self.order, operation, uses, point):
                self._readings.excuse(uses)
            if not (early := self._contents.apply(uses)):
                continue
            if is_in_doubt:
                self._doubts.setdefault(task, []).append((findings, operation, early))
            else:
                self._contents.report(findings, operation, early)

    def run(self, task: Task, stream: Stream | None, proceed: Proceed) -> None:
        with LOCK:
            for findings, operation, reads in self._doubts.pop(task, ()):
                missing = [read for read in reads if self._contents.lacks(*read)]
                self._contents.report(findings, operation, missing)
            self._readings.verify(task, is_awaited=self._waiters > 0)
            self._constants.verify(self.checks[-1], task)
        findings = self.checks[-1]
        if task.name in CALLBACKS:
            self._run_callback(task, proceed)
        elif findings.nan and isinstance(task, Launch) and not findings.has("nan"):
            self._run_inspecting(findings, task, proceed)
        else:
            proceed()

    def _run_inspecting(self, findings: Findings, task: Launch, proceed: Proceed) -> None:
        replay = self._thread.replay
        operation = self._in_replay(task, replay) if replay else self._operations.get(task)
        if isinstance(task, Replay) or not operation:
            self._thread.replay = operation
            try:
                proceed()
            finally:
                self._thread.replay = replay
        elif found := self._inspector.run(task, operation, proceed):
            with LOCK:
                if not findings.has("nan"):
                    findings.add("nan", found[0], *found[1])

    def _run_callback(self, task: Task, proceed: Proceed) -> None:
        """It can tell any thread that the work before it is done, so the host has learnt that."""
        with LOCK:
            point = self.order.points.get(task.follows[0] if task.follows else task)
        self._learn(point, True)
        outer, self._thread.point = self._thread.point, point
        self._thread.depth += 1
        try:
            proceed()
        finally:
            self._thread.point = outer
            self._thread.depth -= 1

    def _release(self, stream: Stream, last: Task | None) -> tuple[Point | None, bool]:
        with LOCK:
            point = self.order.point_of(stream, last)
            return point, point is not None and self.held.release(point.past)

    def _learn(self, point: Point | None, is_done: bool) -> bool:
        if point and is_done:
            with LOCK:
                past = point.past
                self._readings.finish(past)
                self.order.finish(past)
        return is_done

    def wait(self, stream: Stream, last: Task | None, proceed: Callable[[], bool]) -> bool:
        with LOCK:
            self._waiters += 1
        try:
            return self._learn(self._release(stream, last)[0], proceed())
        finally:
            with LOCK:
                self._waiters -= 1

    def poll(self, stream: Stream, last: Task | None, proceed: Callable[[], bool]) -> bool:
        """The poll that starts the work always finds it unfinished."""
        point, was_held = self._release(stream, last)
        return self._learn(point, not was_held and proceed())

    def holding(self, stream: Stream) -> list[Task]:
        with LOCK:
            return self.held.tasks(stream)

    def discarded(self, stream: Stream) -> None:
        with LOCK:
            if lane := self.order.lanes.get(stream):
                self.held.drop(lane)
                self.order.finish({lane: lane.tick})

    def made(self, handle: object) -> None:
        with LOCK:
            self._handles.add(handle)
            if type(handle) is Allocation:
                self._contents.add(handle, here("aclrtMalloc"))
            elif isinstance(handle, Mapping):
                self._contents.map(handle, here("aclrtMapMem"))
            elif isinstance(handle, Executor):
                _spoil_new_outputs(handle)
                if self.checks[-1].strict and (name := phase_one_of(handle)):
                    self.called(name)
                    strict.check_tensors(self.checks[-1], handle, here(name))
                if self.checks[-1].profile and (name := phase_one_of(handle)):
                    self._portability.planned(self.checks[-1], handle, name)
            elif isinstance(handle, Recording):
                self._portability.began(handle)

    def demanded(self, name: str, device: Any, size: int) -> None:
        if (findings := self.checks[-1]).profile:
            with LOCK:
                self._portability.demanded(findings, name, device, size)

    def blocks(self, name: str) -> None:
        if (findings := self.checks[-1]).profile:
            with LOCK:
                self._portability.called(findings, name)

    def substituted(self, name: str, arguments: dict[str, Any]) -> None:
        if (findings := self.checks[-1]).profile:
            with LOCK:
                self._portability.substituted(findings, name, arguments)

    def pooled(self, block: Allocation) -> None:
        """It is no leak. PyTorch copies empty tensors freely, so reading it early is no bug."""
        with LOCK:
            self._handles.remove(block)
            self._contents.remove(block)
            memory.pooled.add(block)

    def declared(self, call: Any, operands: Sequence[Any], given: Sequence[Any]) -> None:
        with LOCK:
            self._constants.declare(call, operands, given)

    def rebound(self, executor: Any) -> None:
        if self.checks[-1].strict and phase_one_of(executor):
            with LOCK:
                strict.check_tensors(self.checks[-1], executor, here("aclSetTensorAddr"))

    def ended(self, handle: object) -> None:
        with LOCK:
            self._handles.remove(handle)
            if type(handle) is Allocation:
                free = here("aclrtFreeHost" if handle.is_host else "aclrtFree")
            elif isinstance(handle, Mapping):
                free = here("aclrtUnmapMem")
            else:
                return
            memory.check_free(self.checks[-1], self.order, free, handle, self._thread.point)

    def called(self, name: str) -> None:
        with LOCK:
            if self.checks[-1].profile and not name.startswith(_NOT_BY_NAME):
                self._portability.called(self.checks[-1], name)
            if name == "aclFinalize":
                self._handles.report(self.checks[-1], here(name))
            elif name == "aclInit" and not is_initialised():
                self._handles = Handles()  # earlier ones are no concern of the next aclFinalize
            elif self.checks[-1].strict and not self._thread.depth:
                strict.check_set_up(self.checks[-1], name)
