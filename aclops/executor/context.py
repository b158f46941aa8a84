"""Contexts. One owns the streams made under it, and has a default stream."""

from __future__ import annotations

import weakref

from aclops.core.handles import Handle
from aclops.executor.device import Device, devices, thread
from aclops.executor.stream import Stream, checked


class Context(Handle):
    def __init__(self, device: Device) -> None:
        self._live, self._device = True, device
        self._default = Stream._on(device)
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet([self._default])

    def __repr__(self) -> str:
        return f"<aclrtContext{'' if self._live else ' destroyed'}>"


for _device in devices:
    _device.contexts.append(Context(_device))


def current() -> Context:
    """The thread's context. A thread that has none, or a destroyed one, gets its device's."""
    context: Context | None = thread.context
    return context if context is not None and context._live else thread.device.contexts[0]


def stream_or_default(stream: object) -> Stream:
    if type(stream) is Stream and stream._live:
        return stream
    return current()._default if stream is None else checked(stream)
