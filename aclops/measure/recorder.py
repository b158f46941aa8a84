"""Collects a profile's events. While the program runs it only keeps times, and names them later."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from time import perf_counter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from aclops.core.dtypes import Array
from aclops.display.steps import Facts, facts, operands_of, tensor_type
from aclops.executor.observers import Observer, Proceed
from aclops.executor.program import Program
from aclops.executor.stream import Stream
from aclops.executor.tasks import HostCall, Launch, Record, Replay, Task, Transfer, Wait
from aclops.measure import clock

MAX_EVENTS = 1_000_000


class Event(NamedTuple):
    """Times are in seconds, from the start of the profile."""

    kind: str  # plan, compile, queue, launch, step, copy, call, record, wait or synchronize
    name: str  # of the call, or of the kernel that was compiled
    stream: str
    start: float
    end: float
    seconds: float  # less those of the planning and compiling inside a plan
    step: str = ""
    shapes: str = ""
    bytes: int = 0
    flops: float = 0
    line: str = ""
    arguments: tuple[str, ...] = ()


class _Outline:
    """Enough of a plan to describe its stages afterwards."""

    def __init__(self, launch: Launch) -> None:
        self.stages, self._operands = launch.program.stages, operands_of(launch.call)

    @cached_property
    def facts(self) -> list[Facts]:
        return [facts(stage, self._operands) for stage in self.stages]


class _Stages(NamedTuple):
    name: str
    stream: str
    outline: _Outline
    stamps: Array


def _kind(task: Task) -> str:
    kinds = (Launch, "launch"), (Transfer, "copy"), (Record, "record"), (Wait, "wait")
    return next((kind for class_, kind in kinds if isinstance(task, class_)), "call")


class Recorder(Observer):
    """It holds no tensor or stream."""

    by_part = True

    def __init__(self) -> None:
        self._runner = clock.run_timed().address
        self._entries: list[Event | _Stages] = []
        self._count = self.dropped = 0
        self._queued: WeakKeyDictionary[Task, float | None] = WeakKeyDictionary()
        self._outlines: WeakKeyDictionary[Program, _Outline] = WeakKeyDictionary()
        self._streams: WeakKeyDictionary[Stream, str] = WeakKeyDictionary()
        self._stream_numbers, self._host_numbers = itertools.count(1), itertools.count(2)
        self._thread = threading.local()
        self._thread.name = "host"
        self.origin = perf_counter()

    def _lane(self, stream: Stream | None) -> str:
        """Streams, and threads other than the first, are numbered as they appear."""
        if stream is None:
            if not hasattr(self._thread, "name"):
                self._thread.name = f"host {next(self._host_numbers)}"
            return str(self._thread.name)
        if stream not in self._streams:
            is_default = stream is stream._device.contexts[0]._default
            name = "default stream" if is_default else f"stream {next(self._stream_numbers)}"
            self._streams.setdefault(stream, name)
        return self._streams[stream]

    def _keep(self, entry: Event | _Stages, count: int = 1) -> None:
        if self.dropped or self._count + count > MAX_EVENTS:
            self.dropped += count
        else:
            self._count += count
            self._entries.append(entry)

    def _span(self, kind: str, name: str, lane: str, start: float, *more: Any) -> None:
        end, origin = perf_counter(), self.origin
        self._keep(Event(kind, name, lane, start - origin, end - origin, end - start, *more))

    def activity(self, kind: str, name: str, start: float, end: float, own: float) -> None:
        times = max(start - self.origin, 0), end - self.origin, own
        self._keep(Event(kind, name.strip("_"), self._lane(None), *times))

    def _outline(self, launch: Launch) -> _Outline:
        program = launch.program
        while isinstance(program, clock.Timed):
            program = program._program
        return self._outlines.get(program) or self._outlines.setdefault(program, _Outline(launch))

    def submitted(self, task: Task, stream: Stream | None) -> None:
        if stream is not None:
            self._lane(stream)
            self._queued[task] = None if isinstance(task, Record | Wait) else perf_counter()

    def run(self, task: Task, stream: Stream | None, proceed: Proceed) -> None:
        lane, kind = self._lane(stream), _kind(task)
        if task.name == "aclrtLaunchCallback":  # the stream only hands it over to a thread
            lane, kind = (self._lane(None), kind) if isinstance(task, HostCall) else (lane, "wait")
        more: tuple[Any, ...] = ()
        if stream is not None and (queued := self._queued.get(task)) is not None:
            self._queued[task] = None
            self._span("queue", task.name, lane, queued)
        if isinstance(task, Transfer):
            shapes = tensor_type(task.target.dtype, task.target.shape)
            more = "", shapes, task.target.nbytes * (1 if isinstance(task.source, int) else 2)
        elif isinstance(task, Launch) and not isinstance(task, Replay):
            proceed = partial(self._run_timed, task, lane, proceed)
        start = perf_counter()
        try:
            proceed()
        finally:
            self._span(kind, task.name, lane, start, *more)

    def _run_timed(self, launch: Launch, lane: str, proceed: Proceed) -> None:
        program, outline = launch.program, self._outline(launch)
        timed = launch.program = clock.Timed(program, self._runner)
        try:
            proceed()
        finally:
            launch.program = program
            self._keep(_Stages(launch.name, lane, outline, timed.stamps), len(program.stages))

    def wait(self, stream: Stream, last: Task | None, proceed: Callable[[], bool]) -> bool:
        if stream not in self._streams and not stream._queue:
            return proceed()
        start = perf_counter()
        try:
            return proceed()
        finally:
            self._span("synchronize", self._lane(stream), self._lane(None), start)

    def unfinished(self) -> int:
        tasks = (reference() for reference in self._queued.keyrefs())
        return sum(task is not None and not task.done for task in tasks)

    def events(self) -> Iterator[Event]:
        for entry in self._entries[:]:
            if isinstance(entry, Event):
                yield entry
                continue
            spans = clock.spans(entry.stamps.tolist())
            for about, (start, end) in zip(entry.outline.facts, spans, strict=False):
                rest: tuple[Any, ...] = start - self.origin, end - self.origin, end - start, *about
                yield Event("step", entry.name, entry.stream, *rest)
