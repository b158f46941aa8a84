"""Host functions on a stream: on its own thread, or on one that subscribed to it."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from aclops.acl.constants import aclrtCallbackBlockType
from aclops.acl.convention import as_seconds, member, status_only
from aclops.core.status import AclError, aclError, bad_parameter
from aclops.executor.context import stream_or_default
from aclops.executor.errors import as_integer
from aclops.executor.stream import Stream
from aclops.executor.tasks import POLL_SECONDS, HostCall, Task

Inbox = SimpleQueue[tuple[Stream, HostCall]]

_subscribers: weakref.WeakKeyDictionary[Stream, int] = weakref.WeakKeyDictionary()
_inboxes: dict[int, Inbox] = {}
foreign_threads: set[int] = set()  # of a C program: `threading` does not list them


def _host_call(name: str, fn: Any, userData: Any) -> HostCall:
    if not callable(fn):
        raise bad_parameter(f"fn is a {type(fn).__name__}, which cannot be called")
    return HostCall(name, fn, userData)


def _is_subscribed(thread: int) -> bool:
    return any(known == thread and stream._live for stream, known in list(_subscribers.items()))


def _ident(thread: int) -> int:
    """A subscription may name a thread by either of its numbers."""
    return next((t.ident or 0 for t in threading.enumerate() if t.native_id == thread), thread)


class _Handover(Task):
    """Passes a callback to the subscribed thread. Observers see the call run there."""

    name = "aclrtLaunchCallback"

    def __init__(self, stream: Stream, call: HostCall, blocks: bool) -> None:
        super().__init__()
        self._stream, self._call, self._thread = stream, call, _subscribers[stream]
        self._inbox = _inboxes[self._thread]
        self._blocks = blocks

    def needs(self, thread: int) -> bool:
        return self._blocks and thread == self._thread and not self._call.done

    def run(self) -> None:
        self._call.observers, self._call.follows = self.observers, [self] * self._blocks
        self._inbox.put((self._stream, self._call))
        while self.needs(self._thread) and not self.done:
            self._call.pause()
            if not self._is_served() and not self._call.needs(self._thread):
                self._call.finish()
                message = "a callback was dropped, because its thread ended or unsubscribed"
                raise AclError(aclError.ACL_ERROR_RT_STREAM_NO_CB_REG, message)

    def _is_served(self) -> bool:
        alive = any(thread.ident == self._thread for thread in threading.enumerate())
        alive |= self._thread in foreign_threads
        return alive and _subscribers.get(self._stream) == self._thread


@status_only
def aclrtLaunchHostFunc(stream: Stream | None, fn: Callable[[Any], object], userData: Any) -> None:
    """Queues `fn(userData)`. If it raises, the next synchronise returns 507000."""
    stream_or_default(stream)._submit(_host_call("aclrtLaunchHostFunc", fn, userData))


@status_only
def aclrtSubscribeReport(threadId: int, stream: Stream | None) -> None:
    """Chooses the thread, by its `ident`, that runs the stream's callbacks."""
    thread, stream = _ident(as_integer(threadId, "threadId")), stream_or_default(stream)
    if stream in _subscribers:
        raise AclError(aclError.ACL_ERROR_RT_STREAM_SUBSCRIBE, "the stream is already subscribed")
    _inboxes.setdefault(thread, SimpleQueue())
    _subscribers[stream] = thread


@status_only
def aclrtUnSubscribeReport(threadId: int, stream: Stream | None) -> None:
    """Ends a subscription. A blocking callback that has not started is dropped."""
    thread, stream = _ident(as_integer(threadId, "threadId")), stream_or_default(stream)
    if stream not in _subscribers:
        raise AclError(aclError.ACL_ERROR_RT_STREAM_SUBSCRIBE, "the stream is not subscribed")
    if _subscribers[stream] != thread:
        message = f"the stream is subscribed to thread {_subscribers[stream]}, not to {threadId}"
        raise AclError(aclError.ACL_ERROR_RT_THREAD_SUBSCRIBE, message)
    del _subscribers[stream]


@status_only
def aclrtLaunchCallback(
    fn: Callable[[Any], object], userData: Any, blockType: int, stream: Stream | None
) -> None:
    """Queues `fn(userData)` for the subscribed thread. BLOCK holds later work until it returns."""
    call, stream = _host_call("aclrtLaunchCallback", fn, userData), stream_or_default(stream)
    blocks = member(blockType, aclrtCallbackBlockType, "blockType")
    if stream not in _subscribers:
        raise AclError(aclError.ACL_ERROR_RT_STREAM_NO_CB_REG, "the stream is not subscribed")
    stream._submit(_Handover(stream, call, bool(blocks)))


@status_only
def aclrtProcessReport(timeout: int) -> None:
    """Runs one callback, or returns 107019 after `timeout` ms; -1 is no limit."""
    left = as_seconds(timeout)
    while True:
        native = threading.get_native_id()
        thread = (
            native if native in foreign_threads and native in _inboxes else threading.get_ident()
        )
        inbox = _inboxes.setdefault(thread, SimpleQueue())
        wait = POLL_SECONDS if left is None else min(left, POLL_SECONDS)
        try:
            delivery = inbox.get(timeout=wait)
        except Empty:
            # Waiting first keeps a loop from spinning while its subscription is being made.
            if not (_is_subscribed(thread) or _is_subscribed(native)):
                status = aclError.ACL_ERROR_RT_THREAD_SUBSCRIBE
                raise AclError(status, "this thread has no subscription") from None
            if left is not None and (left := left - wait) <= 0:
                raise AclError(aclError.ACL_ERROR_RT_WAIT_TIMEOUT, "no callback came") from None
            continue
        stream, call = delivery
        if not call.done:
            try:
                stream._run(call)
            finally:
                call.finish()
            return
