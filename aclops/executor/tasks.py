"""The things that a stream queues."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from aclops.codegen.bridge import bridge
from aclops.core.dtypes import Array
from aclops.core.frame import DONE, FAULT, OPERANDS
from aclops.core.status import AclError, aclError
from aclops.executor.leases import Lease
from aclops.executor.locks import holding
from aclops.executor.observers import Observer, run_observed, through
from aclops.executor.program import Program

# Waits wake this often, in case Ctrl-C stopped another thread from passing the signal on.
POLL_SECONDS = 0.05
_BATCH_NANOSECONDS = 20e6  # a caller who waits may run one, and still notice Ctrl-C in time


class Task:
    name = ""  # of the call that made it
    observers: Sequence[Observer] = ()  # those that were watching then
    follows: Sequence[Task] = ()  # the tasks, on any stream, that it waits for
    is_collective = False
    reads: Sequence[Array] = ()  # the buffers of a collective
    writes: Sequence[Array] = ()
    # Whether a caller who synchronises may run it. It must be short, and harmless to run twice.
    is_brief = False
    # Whether it runs in a stream that has stopped on a failure.
    is_marker = False
    # Whether it ends without the program's help, so that a launch may wait for it.
    is_bounded = False
    leases: Sequence[Lease] = ()  # of its memory, checked just before it runs
    done = _signalled = False
    _gate: Any = None  # a held lock, made by the first thread that has to wait

    def run(self) -> None:
        """Raises AclError for a failure, which the next synchronise reports."""

    def run_in_pieces(self, stream: Any) -> None:
        """The same, showing its observers each piece."""
        self.run()

    def arrays(self) -> Iterable[Any]:
        return *self.reads, *self.writes

    def needs(self, thread: int) -> bool:
        """Whether it cannot finish without that thread, which then must not wait for it."""
        return False

    def finish(self) -> None:
        self.done = self._signalled = True
        if self._gate and (gate := vars(self).pop("_gate", None)):
            gate.release()

    def pause(self, seconds: float = POLL_SECONDS) -> None:
        """Returns when it is done, or after some time."""
        (held := threading.Lock()).acquire()
        gate = vars(self).setdefault("_gate", held)
        # Either this sees the signal, or `finish` sees the gate.
        if not self._signalled and gate.acquire(timeout=seconds):
            gate.release()


class Launch(Task):
    """A program with its frame. Until it is done, it keeps the memory that the frame points at.

    `memory` has the operands, in the order of the frame, and the caller's workspace or None.
    """

    _stage = 0  # the next to run, if they run one by one
    is_bounded = True

    def __init__(
        self, call: Any, program: Program, frame: bytearray, address: int, memory: Any
    ) -> None:
        self.call, self.name, self.is_brief = call, call.name, program.is_brief
        self.program, self.frame, self.address, self.memory = program, frame, address, memory

    def run(self) -> None:
        memory = self.memory  # a forced destroy may drop it from another thread
        program = self.program
        if program.locks:
            with holding(program.locks):
                fault = memory and bridge().run(program.code, self.frame, self.address)
        else:
            fault = memory and bridge().run(program.code, self.frame, self.address)
        if fault:
            raise program.failure(self.frame)._within(self.name)

    def arrays(self) -> Iterable[Any]:
        return (*self.memory[0], self.memory[1]) if self.memory else ()

    def run_in_pieces(self, stream: Any) -> None:
        with holding(self.program.locks):
            self._run_pieces(stream)

    def _run_pieces(self, stream: Any) -> None:
        memory, codes = self.memory, self.program.stage_codes
        words, run = memoryview(self.frame).cast("q"), bridge().run
        while memory and self._stage < len(codes) and not words[FAULT]:
            stage = partial(run, codes[self._stage], self.frame, self.address)
            through(self.observers, "run_stage", stage, self, self._stage)
            words[DONE], self._stage = 0, self._stage + 1
        words[DONE] = 1
        self.run()  # it only reports a fault now

    def rewind(self) -> None:
        """Lets a recorded launch run again."""
        self.frame[8 * DONE : 8 * OPERANDS], self._stage = bytes(8 * (OPERANDS - DONE)), 0

    def finish(self) -> None:
        Task.finish(self)
        self.memory = None


def run_together(tasks: Iterable[Task]) -> list[Task]:
    """Runs the brief launches at the start in one native call, and gives them. They are done,
    unless one had a fault. As a frame runs once, their `run` then reports it, or does the rest.

    Python between two launches would wait for the GIL, and find its code gone from the caches.
    """
    batch, kept, triples, left = list[Task](), [], list[Any](), _BATCH_NANOSECONDS
    for task in tasks:
        if type(task) is not Launch or task.observers or task.leases or task.program.locks:
            break
        left -= task.program.nanoseconds
        if left < 0 or not task.is_brief or not (memory := task.memory):
            break
        batch.append(task)
        kept.append(memory)  # a forced destroy may drop it from another thread
        triples += task.program.code, task.frame, task.address
    if len(batch) > 1 and not bridge().run(*triples):
        for task in batch:
            task.done = True
    return batch


class Replay(Launch):
    """The launch of a captured graph. Its parts are the launches and transfers recorded."""

    def __init__(self, recording: Any, program: Program, parts: Sequence[Task]) -> None:
        super().__init__(recording, program, bytearray(8 * OPERANDS), 0, (parts, None))
        self._failures: list[AclError] = []
        self._lent: Sequence[Any] = recording._lent

    @property
    def parts(self) -> Sequence[Task]:
        return self.memory[0] if self.memory else ()

    def arrays(self) -> Iterable[Any]:
        return self._lent

    def _run_pieces(self, stream: Any) -> None:
        for part in self.parts[self._stage :]:
            part.observers, self._stage = self.observers, self._stage + 1
            if isinstance(part, Launch):
                part.rewind()
            try:
                run_observed(part, stream)
            except AclError as failure:
                self._failures.append(failure)
            finally:
                part.observers = ()
        if self._failures:
            raise self._failures[0]._within(self.name)


class Transfer(Task):
    """A copy of bytes, or a fill with one."""

    is_bounded = True

    def __init__(
        self, name: str, target: Array, source: Array | int, kind: int | None = None
    ) -> None:
        super().__init__()
        self.name, self.target, self.source = name, target, source
        self.kind = kind  # the direction that the caller named, which only a chip heeds

    def run(self) -> None:
        self.target[...] = self.source

    def arrays(self) -> Iterable[Any]:
        return self.target, self.source


class HostCall(Task):
    """A function of the user's."""

    def __init__(self, name: str, function: Callable[[Any], object], argument: Any) -> None:
        super().__init__()
        self.name, self._function, self._argument = name, function, argument
        self.thread: int | None = None

    def needs(self, thread: int) -> bool:
        return thread == self.thread

    def run(self) -> None:
        self.thread = threading.get_ident()
        try:
            self._function(self._argument)
        except (Exception, SystemExit) as error:
            message = f"a host function raised {type(error).__name__}: {error}"
            raise AclError(aclError.ACL_ERROR_RT_INTERNAL_ERROR, message) from error


class Record(Task):
    """A point in a stream, and the time when the stream passed it."""

    name = "aclrtRecordEvent"
    is_brief = is_marker = is_bounded = True
    time: float | None = None
    capture: Any = None  # the recording that it is a point in, if it never runs

    def run(self) -> None:
        self.time = time.perf_counter()


class Wait(Task):
    """Holds its stream until another has passed a point."""

    name = "aclrtStreamWaitEvent"

    def __init__(self, record: Task) -> None:
        super().__init__()
        self._record, self.follows = record, [record]

    def run(self) -> None:
        while not (self._record.done or self.done):
            self._record.pause()


class Signal(Record):
    """Raises or lowers the flag of an external event."""

    def __init__(self, flag: threading.Event, *, raises: bool) -> None:
        super().__init__()
        self.name = "aclrtRecordEvent" if raises else "aclrtResetEvent"
        self._flag, self._raises = flag, raises

    def run(self) -> None:
        super().run()
        self._flag.set() if self._raises else self._flag.clear()

    def again(self) -> Signal:
        return Signal(self._flag, raises=self._raises)


class FlagWait(Wait):
    """Holds its stream until an external event's flag is up. The record may be yet to come."""

    def __init__(self, flag: threading.Event, latest: Callable[[], Sequence[Task]]) -> None:
        """`latest` gives the last record that was queued, if any."""
        self._flag, self._latest, self.follows = flag, latest, latest()

    def run(self) -> None:
        while not (self.done or self._flag.wait(POLL_SECONDS)):
            pass

    def again(self) -> FlagWait:
        return FlagWait(self._flag, self._latest)
