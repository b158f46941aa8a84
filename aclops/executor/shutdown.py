"""Finishes queued work when the program ends."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from aclops.executor.tasks import POLL_SECONDS, HostCall, Launch, Task, Transfer, Wait

# So long may every stream wait for a signal. Only a daemon thread could still give one.
_PATIENCE = 1.0


def _is_blocked(task: Task) -> bool:
    """Whether it waits, without a timeout, for something that the program has to do."""
    if isinstance(task, Wait) or task.needs(threading.get_ident()):
        return True
    frame = sys._current_frames().get(task.thread or 0) if isinstance(task, HostCall) else None
    is_waiting = frame is not None and frame.f_code is threading.Condition.wait.__code__
    return is_waiting and frame is not None and frame.f_locals["timeout"] is None


def _wait(streams: Callable[[], Sequence[Any]]) -> None:
    """Returns when the streams are empty, or all that is left of them is blocked."""
    seen, since = list[Task](), time.monotonic()
    while heads := [head for stream in streams() if (head := stream._head()) and not head.done]:
        if heads != seen or not all(map(_is_blocked, heads)):
            seen, since = heads, time.monotonic()
        elif time.monotonic() - since > _PATIENCE:
            return
        for stream in streams():
            stream._ring()
        heads[0].pause(POLL_SECONDS)


def finish(streams: Callable[[], Sequence[Any]]) -> None:
    """No synchronise will report a failure of this work, so it is printed."""
    busy = [stream for stream in streams() if stream._queue and not stream._failure]
    _wait(streams)
    for stream in busy:
        if stream._failure:
            print(
                f"aclops: work that was queued at exit failed: {stream._failure}", file=sys.stderr
            )


def abandon(streams: Sequence[Any]) -> None:
    """Drops what is left. A running kernel must not outlive its memory."""
    heads = [stream._head() for stream in streams]
    if count := sum(not task.done for stream in streams for task in list(stream._queue)):
        print(f"aclops: {count} queued tasks had not finished at exit", file=sys.stderr)
    for stream in streams:
        stream._discard()
    for stream, head in zip(streams, heads, strict=True):
        while (
            isinstance(head, Launch | Transfer) and stream._head() is head and stream._turn.locked()
        ):
            time.sleep(0.001)
