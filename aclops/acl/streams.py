"""Streams and events."""

from __future__ import annotations

import threading

from aclops.acl.constants import (
    aclrtEventFlag,
    aclrtEventRecordedStatus,
    aclrtStreamFailureMode,
    aclrtStreamFlag,
    aclrtStreamStatus,
)
from aclops.acl.convention import (
    SUCCESS,
    as_seconds,
    check_flags,
    live,
    made,
    member,
    status_only,
    with_status,
)
from aclops.acl.device import synchronize
from aclops.core.handles import Handle
from aclops.core.status import AclError, aclError, bad_parameter
from aclops.executor import context
from aclops.executor.context import stream_or_default
from aclops.executor.errors import as_size, failed
from aclops.executor.observers import observers, tell
from aclops.executor.stream import Stream, capturing, checked
from aclops.executor.tasks import FlagWait, Record, Signal, Task, Wait

_STREAM_FLAGS = int(aclrtStreamFlag.ACL_STREAM_FAST_LAUNCH | aclrtStreamFlag.ACL_STREAM_FAST_SYNC)
_EXTERNAL = int(aclrtEventFlag.ACL_EVENT_EXTERNAL)
_EVENT_FLAGS = 0xF | _EXTERNAL  # clients send 0x0E, which has a bit without a known name


class Event(Handle):
    """It stands for its latest record. One that has none counts as complete.

    An external one is a flag instead: a record raises it, a reset lowers it, and a wait lasts until
    it is up. A capture records all three, so a replay can wait for a stream outside its graph.
    """

    def __init__(self, flags: int = 0) -> None:
        self._live = True
        self._record: tuple[Stream, Record] | None = None
        self._flag = threading.Event() if flags & _EXTERNAL else None

    def _latest(self) -> list[Task]:
        return [self._record[1]] if self._record else []

    def _signal(self, stream: Stream, *, raises: bool) -> bool:
        """Says whether the event is external."""
        if self._flag is not None:
            stream._submit(signal := Signal(self._flag, raises=raises), is_small=True)
            if stream._capture is None:
                self._record = (stream, signal) if raises else None
        return self._flag is not None

    def __repr__(self) -> str:
        return f"<aclrtEvent{'' if self._live else ' destroyed'}>"


class _Reset(Record):
    name = "aclrtResetEvent"

    def __init__(self, event: Event) -> None:
        super().__init__()
        self._event, self._record = event, event._record

    def run(self) -> None:
        super().run()
        if self._event._record is self._record:  # else it has been recorded again
            self._event._record = None


def _new_stream() -> Stream:
    stream = Stream()
    context.current()._streams.add(stream)
    return made(stream)


@with_status(None)
def aclrtCreateStream() -> Stream:
    """Makes a stream in the current context."""
    return _new_stream()


@with_status(None)
def aclrtCreateStreamWithConfig(priority: int, flags: int) -> Stream:
    """The priority, from 0 to 7, and the flags tune an NPU's scheduler. They change no result."""
    if as_size(priority, "priority") > 7:
        raise bad_parameter(f"priority is {priority}, but must be from 0 to 7")
    check_flags(flags, _STREAM_FLAGS)
    return _new_stream()


@status_only
def aclrtDestroyStream(stream: Stream) -> None:
    """Waits for the queued work, and destroys the stream. It reports a failure of that work."""
    if checked(stream)._capture is not None:
        raise capturing()
    stream._drain()
    stream._end()
    stream._report()


@status_only
def aclrtDestroyStreamForce(stream: Stream) -> None:
    """Destroys the stream at once. Work that has not started is dropped."""
    if checked(stream)._capture is not None and stream._capture._origin is stream:
        stream._capture._finish()
    stream._discard()
    stream._end()


def aclrtSynchronizeStream(stream: Stream | None) -> aclError:
    """Waits for the queued work. A failure of that work is reported once."""
    try:  # written out, because every small call pays for it
        stream_or_default(stream).synchronize()
    except AclError as error:
        return failed(error, "aclrtSynchronizeStream")
    return SUCCESS


@status_only
def aclrtSynchronizeStreamWithTimeout(stream: Stream | None, timeout: int) -> None:
    """Returns 507046 after `timeout` ms, and the work goes on; -1 is no limit."""
    if (stream := stream_or_default(stream))._capture is not None:
        raise capturing()
    synchronize([stream], as_seconds(timeout))


@with_status(aclrtStreamStatus.ACL_STREAM_STATUS_RESERVED)
def aclrtStreamQuery(stream: Stream | None) -> aclrtStreamStatus:
    """Whether the stream is idle."""
    return aclrtStreamStatus(not stream_or_default(stream)._has_passed())


@status_only
def aclrtSetStreamFailureMode(stream: Stream | None, mode: int) -> None:
    """In mode 1, work after a failure is skipped until a synchronise has reported it."""
    stops = member(mode, aclrtStreamFailureMode, "mode")
    stream_or_default(stream)._stops_on_failure = bool(stops)


@with_status(None)
def aclrtCreateEvent() -> Event:
    """Every event can be waited for and timed."""
    return made(Event())


@with_status(None)
def aclrtCreateEventWithFlag(flags: int) -> Event:
    """A wait for an EXTERNAL event lasts until a record, which may come later, and even from
    outside its graph. The other flags ask for abilities that every event has here."""
    check_flags(flags, _EVENT_FLAGS)
    return made(Event(flags))


@with_status(None)
def aclrtCreateEventExWithFlag(flags: int) -> Event:
    """The same as aclrtCreateEventWithFlag."""
    check_flags(flags, _EVENT_FLAGS)
    return made(Event(flags))


@status_only
def aclrtDestroyEvent(event: Event) -> None:
    """Waits that are already queued still work."""
    live(event, Event, "event")._live = False
    tell("ended", event)


@status_only
def aclrtRecordEvent(event: Event, stream: Stream | None) -> None:
    """The event completes when the work queued before it has."""
    live(event, Event, "event")
    stream, record = stream_or_default(stream), Record()
    if event._signal(stream, raises=True):
        return
    if stream._capture is None:
        stream._submit(record, is_small=True)
    else:
        record.capture, record.done = stream._capture, True
        tell("recorded", record, stream)
    event._record = stream, record


@status_only
def aclrtResetEvent(event: Event, stream: Stream | None) -> None:
    """The event forgets its record when the stream gets here. Queued waits still wait for it."""
    reset, stream = _Reset(live(event, Event, "event")), stream_or_default(stream)
    if not event._signal(stream, raises=False) and stream._capture is None:
        stream._submit(reset, is_small=True)


@status_only
def aclrtStreamWaitEvent(stream: Stream | None, event: Event) -> None:
    """Later work on the stream waits for the event's latest record.

    If a capture holds that, the stream joins the capture, which replays all in the order it came.
    """
    stream, recorded = stream_or_default(stream), live(event, Event, "event")._record
    if event._flag is not None:
        stream._submit(FlagWait(event._flag, event._latest))
        return
    capture = recorded and recorded[1].capture
    if capture and capture._streams and stream._capture is not capture:
        if stream._capture is not None:
            raise bad_parameter("the event was recorded in another capture")
        stream._capture = capture
        capture._streams.append(stream)
    if recorded and stream._capture is not None:
        if not recorded[1].done:
            raise bad_parameter("a capture cannot wait for work outside it")
        tell("recorded", Wait(recorded[1]), stream)
    elif recorded and (observers or not recorded[1].done):
        stream._submit(Wait(recorded[1]), is_small=recorded[1].done)


@status_only
def aclrtSynchronizeEvent(event: Event) -> None:
    """Waits for the event's latest record."""
    if recorded := live(event, Event, "event")._record:
        if recorded[1].capture and recorded[1].capture._streams:
            raise capturing()
        recorded[0]._drain(last=recorded[1])


@with_status(aclrtEventRecordedStatus.ACL_EVENT_RECORDED_STATUS_NOT_READY)
def aclrtQueryEventStatus(event: Event) -> aclrtEventRecordedStatus:
    """Whether the event's latest record has completed."""
    recorded = live(event, Event, "event")._record
    return aclrtEventRecordedStatus(recorded is None or recorded[0]._has_passed(recorded[1]))


def _time_of(event: Event, name: str) -> float:
    recorded = live(event, Event, name)._record
    if recorded is None or not recorded[0]._has_passed(recorded[1]) or recorded[1].time is None:
        status = aclError.ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID
        raise AclError(status, f"{name} has no completed record")
    return recorded[1].time


@with_status(0.0)
def aclrtEventElapsedTime(start: Event, end: Event) -> float:
    """The milliseconds between two completed records."""
    seconds = -_time_of(start, "start") + _time_of(end, "end")
    if seconds < 0:
        status = aclError.ACL_ERROR_RT_EVENT_TIMESTAMP_REVERSAL
        raise AclError(status, "end completed before start")
    return 1000 * seconds
