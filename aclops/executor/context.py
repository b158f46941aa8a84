"""Contexts. One owns the streams made under it, and has a default stream."""

from __future__ import annotations

import threading
import weakref

from aclops.core.handles import Handle
from aclops.executor.stream import Stream, checked


class Context(Handle):
    def __init__(self) -> None:
        self._live = True
        self._default = Stream()
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet([self._default])

    def __repr__(self) -> str:
        return f"<aclrtContext{'' if self._live else ' destroyed'}>"


class _Thread(threading.local):
    context: Context | None = None
    device: Context | None = None  # the device's own context, when the thread last chose it


thread = _Thread()
# The contexts that exist. The first is the device's own.
contexts = [Context()]


def current() -> Context:
    """The thread's context. A thread that has none, or a destroyed one, gets the device's."""
    context = thread.context
    return context if context is not None and context._live else contexts[0]


def stream_or_default(stream: object) -> Stream:
    if type(stream) is Stream and stream._live:
        return stream
    return current()._default if stream is None else checked(stream)
