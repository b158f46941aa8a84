"""Capturing a stream's work as a graph, and replaying it."""

from __future__ import annotations

from aclops.acl.constants import aclmdlRICaptureMode, aclmdlRICaptureStatus
from aclops.acl.convention import SUCCESS, live, member, status_only, with_status
from aclops.core.status import AclError, aclError, bad_parameter
from aclops.executor.capture import RELAXED, Recording, TaskGroup, this_thread
from aclops.executor.context import stream_or_default
from aclops.executor.errors import failed
from aclops.executor.stream import Stream


@status_only
def aclmdlRICaptureBegin(stream: Stream | None, mode: int) -> None:
    """Later launches, copies and fills on the stream are recorded, and do not run.

    Unless the mode is RELAXED, this thread cannot synchronise the device meanwhile.
    """
    mode = member(mode, aclmdlRICaptureMode, "mode")
    stream = stream_or_default(stream)
    if stream._capture is not None:
        raise bad_parameter("the stream is capturing already")
    stream._capture = Recording(stream, mode)


@with_status(None)
def aclmdlRICaptureEnd(stream: Stream | None) -> Recording:
    """Ends the capture, also for the streams that joined it by waiting for one of its events."""
    stream = stream_or_default(stream)
    recording: Recording | None = stream._capture
    if recording is None or recording._origin is not stream or recording._replaces:
        raise bad_parameter("no capture began on this stream")
    recording._finish()
    return recording


def aclmdlRICaptureGetInfo(
    stream: Stream | None,
) -> tuple[aclmdlRICaptureStatus, Recording | None, aclError]:
    """Whether the stream is capturing, and into which graph."""
    try:
        recording = stream_or_default(stream)._capture
    except AclError as error:
        return aclmdlRICaptureStatus(0), None, failed(error, "aclmdlRICaptureGetInfo")
    return aclmdlRICaptureStatus(recording is not None), recording, SUCCESS


@with_status(aclmdlRICaptureMode.ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)
def aclmdlRICaptureThreadExchangeMode(mode: int) -> aclmdlRICaptureMode:
    """Sets this thread's mode, and gives the one that it had. RELAXED overrides a capture's."""
    old, this_thread.mode = this_thread.mode, member(mode, aclmdlRICaptureMode, "mode")
    return aclmdlRICaptureMode(old)


@status_only
def aclmdlRIExecuteAsync(graph: Recording, stream: Stream | None) -> None:
    """Queues the recorded work, on the current contents of the recorded memory."""
    live(graph, Recording, "graph")._replay(stream_or_default(stream))


@status_only
def aclmdlRIDestroy(graph: Recording) -> None:
    """Replays that are queued still run."""
    if live(graph, Recording, "graph")._sections is None:
        raise bad_parameter("the graph is still being captured")
    graph._destroy()


def _capture_of(stream: Stream | None) -> Recording:
    recording: Recording | None = stream_or_default(stream)._capture
    if recording is None:
        raise bad_parameter("the stream is not capturing")
    return recording


@status_only
def aclmdlRICaptureTaskGrpBegin(stream: Stream | None) -> None:
    """The launches, copies and fills that are captured next form a group, which can be updated."""
    _capture_of(stream)._begin_group()


@with_status(None)
def aclmdlRICaptureTaskGrpEnd(stream: Stream | None) -> TaskGroup:
    """The group lives as long as its graph."""
    return _capture_of(stream)._end_group()


@status_only
def aclmdlRICaptureTaskUpdateBegin(stream: Stream | None, group: TaskGroup) -> None:
    """The stream records the group's new work, and runs none of it."""
    stream = stream_or_default(stream)
    if live(group, TaskGroup, "group")._span is None:
        raise bad_parameter("the group's graph is still being captured")
    if stream._capture is not None:
        raise bad_parameter("the stream is capturing already")
    stream._capture = Recording(stream, RELAXED, group)


@status_only
def aclmdlRICaptureTaskUpdateEnd(stream: Stream | None) -> None:
    """Once the stream gets here, replays that reach the group run the new work."""
    recording = _capture_of(stream)
    if recording._replaces is None or recording._origin is not stream_or_default(stream):
        raise bad_parameter("no update began on this stream")
    recording._finish_update()
