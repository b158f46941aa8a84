"""Streams: ordered queues of work, each with a thread that starts when it is first needed."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import Any

from aclops.codegen.bridge import MAX_RUNS, bridge
from aclops.core.handles import Handle
from aclops.core.status import AclError, aclError, bad_handle
from aclops.executor import shutdown
from aclops.executor.device import Device, devices, thread
from aclops.executor.leases import leases, leases_of
from aclops.executor.observers import announce, observers, run_observed, tell, through
from aclops.executor.program import Program
from aclops.executor.tasks import POLL_SECONDS, Launch, Task, run_together

# Waking the thread takes a core from a caller who synchronises at once. So after some work the
# thread looks by itself for a while, and brief work is left for it or the caller to find.
_LOOK_SECONDS, _LOOKS = 0.001, 50
# A look takes a core too, so they get rarer for as long as they find the caller doing the work.
_RAREST_LOOK_SECONDS = 0.008
# A caller who is this many tasks ahead waits, or a loop that never synchronises would fill memory.
MAX_QUEUED = 1024

_registry = threading.Lock()


class Stream(Handle):
    """Work on one stream runs in order, while the caller goes on. It is also the C handle."""

    __module__ = "aclops"

    def __init__(self) -> None:
        self._open(thread.device)

    @classmethod
    def _on(cls, device: Device) -> Stream:
        (stream := cls.__new__(cls))._open(device)
        return stream

    def _open(self, device: Device) -> None:
        self._live, self._device = True, device
        self._stops_on_failure = False
        self._failure: AclError | None = None
        self._capture: Any = None  # the recording that takes its work
        self._reset()
        with _registry:
            device.streams.add(self)

    def _reset(self) -> None:
        self._queue: deque[Task] = deque()  # a task stays at the head while it runs
        self._turn = threading.Lock()  # held by whoever runs a task
        self._bell: SimpleQueue[Stream | None] | None = None
        self._looks = 0  # those that are left
        self._is_watched = False  # whether the thread will look again. Only it may say so

    def __repr__(self) -> str:
        state = f"{len(self._queue)} queued" if self._live else "destroyed"
        return f"<aclops.Stream, {state}>"

    def _repr_html_(self) -> str:
        return str(import_module("aclops.display.stream").html(self))

    def synchronize(self) -> None:
        """Waits for the work queued so far. Raises AclError, once, if some of it failed."""
        if not self._live:
            raise bad_handle("the stream was destroyed")
        if self._capture is not None:
            raise capturing()
        if observers:
            self._drain()
        elif self._queue:
            self._reach(None, None)
        if self._failure is not None:
            self._report()

    def _settle(self) -> None:
        """The same, whether or not it is capturing."""
        self._drain()
        self._report()

    def _report(self) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def _fail(self, failure: AclError) -> None:
        self._failure = self._failure or failure

    def _launch(
        self, call: Any, program: Program, frame: bytearray, workspace: int, memory: Any
    ) -> None:
        if program.is_small and self._run_if_idle(call, program, frame, workspace):
            return
        if program.is_small or self._capture or leases or observers:
            self._submit(Launch(call, program, frame, workspace, memory), is_small=program.is_small)
        else:
            self._enqueue(Launch(call, program, frame, workspace, memory))
            if len(self._queue) > MAX_QUEUED:
                self._wait_for_room()

    def _run_if_idle(self, call: Any, program: Program, frame: bytearray, workspace: int) -> bool:
        """For a program without locks, whose leases have just been checked."""
        if self._queue or self._failure or self._capture or observers:
            return False
        with self._turn:
            if bridge().run(program.code, frame, workspace):
                self._fail(program.failure(frame)._within(call.name))
        return True

    def _submit(self, task: Task, *, is_small: bool = False) -> None:
        if self._capture is not None:
            self._capture._add(task)
            tell("recorded", task, self)
            return
        if leases:
            task.leases = leases_of(task.arrays())
            for lease in task.leases:
                lease.check()
        if observers:
            announce(task, self)
            if any(observer.holds(task, self) for observer in task.observers):
                self._start()  # Python starts no thread at exit, when the task may be released
                return
        if is_small and not self._queue:
            with self._turn:
                self._run(task)
            task.finish()
        else:
            self._enqueue(task)
            # Nothing stops the owner from freeing that memory under a running kernel.
            if task.leases and all(queued.is_bounded for queued in list(self._queue)):
                self._reach(task, None)
            self._wait_for_room()

    def _wait_for_room(self) -> None:
        """Never behind a task that may be waiting for the caller."""
        while len(self._queue) > MAX_QUEUED:
            if (head := self._head()) is None or head.done or not head.is_bounded:
                return
            self._reach(head, None)

    def _enqueue(self, task: Task) -> None:
        bell = self._bell or self._start()
        self._queue.append(task)
        if self._is_watched and task.is_brief:
            self._looks = _LOOKS
        else:
            bell.put(self)

    def _start(self) -> SimpleQueue[Stream | None]:
        bell: SimpleQueue[Stream | None] = SimpleQueue()
        with _registry:
            if self._bell is None:
                try:
                    threading.Thread(None, _serve, "aclops-stream", (bell,), daemon=True).start()
                except RuntimeError as error:
                    status = aclError.ACL_ERROR_RT_NO_STREAM_RESOURCE
                    raise AclError(status, f"the stream's thread cannot start: {error}") from None
                weakref.finalize(self, bell.put, None).atexit = False  # it has work to finish then
                self._bell = bell
            return self._bell

    def _run(self, task: Task) -> None:
        if task.is_marker or not (self._stops_on_failure and self._failure):
            try:
                for lease in task.leases:
                    lease.check()
                run_observed(task, self) if task.observers else task.run()
            except AclError as failure:
                self._fail(failure)

    def _advance(self, *, brief_only: bool) -> None:
        """Runs the head of the queue. Ctrl-C at any point leaves it to be run, or run once."""
        with self._turn:
            # Only the holder of the turn takes tasks out. Others add them, which ends an iterator.
            queue = self._queue
            if queue and ((head := queue[0]).is_brief or not brief_only):
                batch = [head]
                if len(queue) > 1 and not self._failure:
                    first = map(queue.__getitem__, range(min(len(queue), MAX_RUNS)))
                    batch = run_together(first) or batch
                for task in batch:
                    if not task.done:
                        self._run(task)
                    task.done = True
                    queue.popleft()
                    task.finish()

    def _head(self) -> Task | None:
        try:
            return self._queue[0]
        except IndexError:
            return None

    def _drain(self, seconds: float | None = None, last: Task | None = None) -> bool:
        """Waits for a task, or for what is queued now, and says whether it finished in time."""
        if observers:
            return bool(through(observers, "wait", partial(self._reach, last, seconds), self, last))
        return self._reach(last, seconds)

    def _has_passed(self, last: Task | None = None) -> bool:
        """The same without waiting."""

        def look() -> bool:
            return last.done if last else all(task.done for task in list(self._queue))

        return bool(through(observers, "poll", look, self, last))

    def _reach(self, last: Task | None, seconds: float | None) -> bool:
        try:
            last = last or self._queue[-1]
        except IndexError:
            return True
        deadline = None if seconds is None else time.monotonic() + seconds
        while not last.done and (head := self._head()) is not None:
            if not head.is_brief and head.needs(threading.get_ident()):
                message = "this thread would wait for ever: the stream waits for its callback"
                raise AclError(aclError.ACL_ERROR_RT_THREAD_SUBSCRIBE, message)
            if deadline is not None:
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                head.pause(min(left, POLL_SECONDS))
            elif head.is_brief and not self._turn.locked():
                self._advance(brief_only=True)
            else:
                self._ring()
                head.pause()
        return True

    def _ring(self) -> None:
        if self._bell is not None and not self._turn.locked():
            self._bell.put(self)

    def _end(self) -> None:
        """Destroys it, with its thread."""
        self._live = False
        tell("ended", self)
        if self._bell is not None:
            self._bell.put(None)

    def _discard(self) -> None:
        """Drops the work that has not started."""
        tell("discarded", self)
        for task in list(self._queue):
            task.finish()


def _looks_again(stream: Stream) -> bool:
    """Either this sees a new task, or its caller sees that the bell must be rung."""
    stream._is_watched = stream._looks > 0
    return stream._is_watched or bool(stream._queue)


def _serve(bell: SimpleQueue[Stream | None]) -> None:
    """A stream's thread. Between jobs it does not hold the stream, and ends when that goes."""
    while (stream := bell.get()) is not None:
        stream._looks, interval = _LOOKS, _LOOK_SECONDS
        while _looks_again(stream):
            if stream._queue and not stream._turn.locked():
                stream._advance(brief_only=False)
                stream._looks, interval = _LOOKS, _LOOK_SECONDS
                continue
            if stream._turn.locked():
                interval = min(2 * interval, _RAREST_LOOK_SECONDS)
            with suppress(Empty):
                if bell.get(timeout=interval) is None:
                    return
                continue
            stream._looks = max(stream._looks - 1, 0)
        del stream


def capturing() -> AclError:
    message = "the stream is capturing, so its work does not run and cannot be waited for"
    return AclError(aclError.ACL_ERROR_RT_STREAM_CAPTURED, message)


def _streams(among: Iterable[Device] = devices) -> list[Stream]:
    with _registry:
        return [stream for device in among for stream in device.streams]


def live_streams(among: Iterable[Device] = devices) -> list[Stream]:
    return [stream for stream in _streams(among) if stream._live]


def checked(stream: object) -> Stream:
    if type(stream) is not Stream:
        raise bad_handle(f"stream is a {type(stream).__name__}, not a stream")
    if not stream._live:
        raise bad_handle("the stream was destroyed")
    return stream


@atexit.register
def _at_exit() -> None:
    try:
        shutdown.finish(live_streams)
    finally:  # Ctrl-C ends the wait
        shutdown.abandon(_streams())


def _before_threads_end() -> None:
    """A child of multiprocessing runs only these handlers, and not those of atexit."""
    process = sys.modules.get("multiprocessing.process")
    if process and process.parent_process():
        shutdown.finish(live_streams)


with suppress(RuntimeError):  # the interpreter is shutting down already
    threading._register_atexit(_before_threads_end)  # type: ignore[attr-defined]


def _after_fork() -> None:
    global _registry
    _registry = threading.Lock()
    for stream in _streams():
        if stream._queue:
            message = "work that was queued before the fork does not finish in the child"
            stream._fail(AclError(aclError.ACL_ERROR_RT_INTERNAL_ERROR, message))
            stream._discard()
        stream._reset()


os.register_at_fork(after_in_child=_after_fork)
