"""Streams and events, over those of the runtime."""

from __future__ import annotations

import itertools
import threading
from typing import Any, Self

import torch

from aclops.acl import callbacks
from aclops.acl import streams as acl
from aclops.acl.constants import aclrtEventFlag
from aclops.executor import context
from aclops.executor.device import Device, devices
from aclops.executor.stream import Stream as Queue
from aclops.npu import state
from aclops.npu.module import utils
from aclops.npu.module.absent import without_effect
from aclops.npu.state import succeed

__all__ = [
    "Event", "ExternalEvent", "Stream", "StreamContext", "_launch_host_func", "_subscribe_report",
    "_unsubscribe_report", "current_stream", "default_stream", "is_current_stream_capturing",
    "set_stream", "stream",
]  # fmt: skip
_TYPE = int(torch._C._autograd.DeviceType.PrivateUse1)
# As in PyTorch, new streams come round from a pool, since each keeps a thread and cached memory.
_POOL = 32
_turns = [itertools.cycle(range(1, _POOL + 1)) for _ in devices]
_queues: dict[tuple[Device, int], Queue] = {}
_ids: dict[Queue, int] = {}  # a default stream has none, and is 0


def _queue(device: Device, number: int) -> Queue:
    if not number:
        return context.default_stream(device)
    if not 0 < number <= _POOL:
        raise RuntimeError(f"npu:{device.number} has no stream {number}")
    queue = _queues.get((device, number)) or _queues.setdefault((device, number), Queue._on(device))
    _ids[queue] = number
    return queue


def queue_of(stream: Any) -> Queue:
    """For None, the current one."""
    if stream is None:
        return state.current_stream(state.device_of(None))
    if not isinstance(stream, torch._C.Stream):
        raise TypeError(f"expected a stream, but got a {type(stream).__name__}")
    return _queue(state.device_of(stream.device), stream.stream_id)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.outer: list[tuple[Stream, ...]] = []  # what each `with` block will restore


_thread = _Thread()


def _enter(stream: Any) -> None:
    device = queue_of(stream)._device.number
    _thread.outer.append(() if stream is None else (current_stream(device), current_stream()))
    set_stream(stream)


def _leave() -> None:
    for outer in _thread.outer.pop():
        set_stream(outer)


class Stream(torch._C.Stream):  # type: ignore[misc]
    """Its work runs in order. Each stream has its own thread."""

    def __new__(
        cls, device: Any = None, priority: int = 0, *, stream_id: int | None = None,
        device_index: int | None = None, device_type: int = _TYPE,
    ) -> Self:  # fmt: skip
        index = state.device_of(device if device_index is None else device_index).number
        number = next(_turns[index]) if stream_id is None else stream_id
        self: Self = super().__new__(
            cls, stream_id=number, device_index=index, device_type=device_type
        )
        if priority:
            without_effect("a stream's priority", "streams share the cores equally")
        self.priority = priority
        return self

    def __repr__(self) -> str:
        return f"<torch.npu.Stream device={self.device} stream_id={self.stream_id}>"

    def __ne__(self, other: object) -> bool:
        """PyTorch's own finds a stream neither equal nor unequal to None."""
        return not self == other

    def __enter__(self) -> Self:
        _enter(self)
        return self

    def __exit__(self, *_: object) -> None:
        _leave()

    @property
    def npu_stream(self) -> Queue:
        """The handle that `aclops.acl` and `aclops.aclnn` take."""
        return queue_of(self)

    native_handle = npu_stream

    def is_capturing(self) -> bool:
        return queue_of(self)._capture is not None

    def query(self) -> bool:
        return queue_of(self)._has_passed()

    def synchronize(self) -> None:
        state.synchronize(queue_of(self))

    def record_event(self, event: Event | None = None) -> Event:
        event = Event() if event is None else event
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: Any) -> None:
        event = Event()
        event.record(stream)
        event.wait(self)


class Event(torch._C.Event):  # type: ignore[misc]
    """A point in a stream. Waiting for one never spins, whatever `blocking` says."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        return super().__new__(cls, "npu")  # type: ignore[no-any-return]

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess:
            raise NotImplementedError("aclops has no events that processes share")
        self.npu_event, self._is_timed = acl.Event(), enable_timing

    def __repr__(self) -> str:
        return f"<torch.npu.Event device={self.device}>"

    @property
    def device(self) -> Any:
        """None until it is recorded."""
        recorded = self.npu_event._record
        return recorded and torch.device("npu", recorded[0]._device.number)

    def record(self, stream: Any = None) -> None:
        succeed(acl.aclrtRecordEvent(self.npu_event, queue_of(stream)))

    def wait(self, stream: Any = None) -> None:
        succeed(acl.aclrtStreamWaitEvent(queue_of(stream), self.npu_event))

    def query(self) -> bool:
        return bool(succeed(*acl.aclrtQueryEventStatus(self.npu_event)))

    def synchronize(self) -> None:
        """It also raises a failure of the stream's work so far."""
        succeed(acl.aclrtSynchronizeEvent(self.npu_event))
        if recorded := self.npu_event._record:
            state.report_failure(recorded[0])

    def elapsed_time(self, end_event: Event) -> float:
        """In milliseconds."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'")
        return float(succeed(*acl.aclrtEventElapsedTime(self.npu_event, end_event.npu_event)))


class ExternalEvent(Event):
    """A flag. A wait lasts until `record` raises it, even in a graph, and `reset` lowers it."""

    def __init__(self) -> None:
        super().__init__()
        self.npu_event = acl.Event(aclrtEventFlag.ACL_EVENT_EXTERNAL)

    def reset(self, stream: Any = None) -> None:
        succeed(acl.aclrtResetEvent(self.npu_event, queue_of(stream)))


def current_stream(device: Any = None) -> Stream:
    return Stream(device, stream_id=_ids.get(state.current_stream(state.device_of(device)), 0))


def default_stream(device: Any = None) -> Stream:
    return Stream(device, stream_id=0)


def set_stream(stream: Any) -> None:
    """For this thread. The stream's device becomes current too."""
    if stream is not None:
        queue = queue_of(stream)
        state.set_stream(queue)
        utils.set_device(queue._device.number)


class StreamContext:
    """Makes a stream current in a `with` block. None changes nothing."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        _enter(self.stream)

    def __exit__(self, *_: object) -> None:
        _leave()


def stream(stream: Any) -> StreamContext:
    return StreamContext(stream)


def is_current_stream_capturing() -> bool:
    return queue_of(None)._capture is not None


def _launch_host_func(stream: Any, function: Any, data: Any) -> None:
    """Queues `function(data)`. If it raises, the next synchronise does."""
    succeed(callbacks.aclrtLaunchHostFunc(queue_of(stream), function, data))


def _subscribe_report(stream: Any) -> None:
    """A stream needs no other thread for its host functions, so this only checks it."""
    queue_of(stream)


_unsubscribe_report = _subscribe_report
