"""The things that a stream queues."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from aclops.codegen.bridge import bridge
from aclops.core.dtypes import Array
from aclops.core.status import AclError, aclError
from aclops.executor.program import Program

# Waits wake this often, in case Ctrl-C stopped another thread from passing the signal on.
POLL_SECONDS = 0.05


class Task:
    # Whether a caller who synchronises may run it. It must be short, and harmless to run twice.
    is_brief = False
    # Whether it runs in a stream that has stopped on a failure.
    is_marker = False

    def __init__(self) -> None:
        self.done = self._signalled = False
        self._pending = threading.Lock()
        self._pending.acquire()

    def run(self) -> None:
        """Raises AclError for a failure, which the next synchronise reports."""

    def needs(self, thread: int) -> bool:
        """Whether it cannot finish without that thread, which then must not wait for it."""
        return False

    def finish(self) -> None:
        if not self._signalled:
            self.done = self._signalled = True
            self._pending.release()

    def pause(self, seconds: float = POLL_SECONDS) -> None:
        """Returns when it is done, or after some time."""
        if self._pending.acquire(timeout=seconds):
            self._pending.release()


class Launch(Task):
    """A program with its frame. It keeps the memory that the frame points at alive."""

    def __init__(
        self, name: str, program: Program, frame: bytearray, workspace: int, memory: Any
    ) -> None:
        super().__init__()
        self.is_brief = program.is_brief
        self._work: tuple[Any, ...] = name, program, frame, workspace, memory

    def run(self) -> None:
        if work := self._work:  # a forced destroy may empty it from another thread
            name, program, frame, workspace, _ = work
            if bridge().run(program.code, frame, workspace):
                raise program.failure(frame).within(name)

    def finish(self) -> None:
        super().finish()
        self._work = ()


class Transfer(Task):
    """A copy of bytes, or a fill with one."""

    def __init__(self, target: Array, source: Array | int) -> None:
        super().__init__()
        self.target, self.source = target, source

    def run(self) -> None:
        self.target[:] = self.source


class HostCall(Task):
    """A function of the user's."""

    def __init__(self, function: Callable[[Any], object], argument: Any) -> None:
        super().__init__()
        self._function, self._argument = function, argument
        self._thread: int | None = None

    def needs(self, thread: int) -> bool:
        return thread == self._thread

    def run(self) -> None:
        self._thread = threading.get_ident()
        try:
            self._function(self._argument)
        except (Exception, SystemExit) as error:
            message = f"a host function raised {type(error).__name__}: {error}"
            raise AclError(aclError.ACL_ERROR_RT_INTERNAL_ERROR, message) from error


class Record(Task):
    """A point in a stream, and the time when the stream passed it."""

    is_brief = is_marker = True
    time: float | None = None
    capture: Any = None  # the recording that it is a point in, if it never runs

    def run(self) -> None:
        self.time = time.perf_counter()


class Wait(Task):
    """Holds its stream until another has passed a point."""

    def __init__(self, record: Task) -> None:
        super().__init__()
        self._record = record

    def run(self) -> None:
        while not (self._record.done or self.done):
            self._record.pause()
