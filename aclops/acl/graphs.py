"""Capturing a stream's work as a graph, and replaying it."""

from __future__ import annotations

from aclops.acl.constants import aclmdlRICaptureMode, aclmdlRICaptureStatus
from aclops.acl.convention import SUCCESS, live, member, status_only, with_status
from aclops.core.status import AclError, aclError, bad_parameter
from aclops.executor.capture import RELAXED, Recording, this_thread
from aclops.executor.context import stream_or_default
from aclops.executor.errors import failed
from aclops.executor.stream import Stream


@status_only
def aclmdlRICaptureBegin(stream: Stream | None, mode: int) -> None:
    """Later launches, copies and fills on the stream are recorded, and do not run.

    Unless the mode is RELAXED, this thread cannot synchronise the device meanwhile.
    """
    is_relaxed = member(mode, aclmdlRICaptureMode, "mode") == RELAXED
    stream = stream_or_default(stream)
    if stream._capture is not None:
        raise bad_parameter("the stream is capturing already")
    stream._capture = Recording(stream, is_relaxed)


@with_status(None)
def aclmdlRICaptureEnd(stream: Stream | None) -> Recording:
    """Ends the capture, also for the streams that joined it by waiting for one of its events."""
    stream = stream_or_default(stream)
    recording: Recording | None = stream._capture
    if recording is None or recording._origin is not stream:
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
    if live(graph, Recording, "graph")._program is None:
        raise bad_parameter("the graph is still being captured")
    graph._destroy()
