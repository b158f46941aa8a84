"""Set-up, devices, and contexts."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from typing import Any

from aclops.acl.convention import as_seconds, live, status_only, with_status
from aclops.acl.settings import read_json
from aclops.core.status import AclError, aclError
from aclops.executor import errors
from aclops.executor.context import Context, current
from aclops.executor.device import Device, devices, numbered, thread
from aclops.executor.stream import Stream, capturing, live_streams

_initialised = threading.Lock()  # held from aclInit to aclFinalize


def _read_config(path: Any) -> None:
    """It must be a JSON object. Its settings are for an NPU's dumps and profiler."""
    try:
        settings = read_json(path)
        if not isinstance(settings, dict):
            raise ValueError("it does not hold a JSON object")
    except ValueError as error:
        message = f"configPath {path!r} cannot be used: {error}"
        raise AclError(aclError.ACL_ERROR_INVALID_PARAM, message) from None
    if settings:
        message = f"configPath has the settings {list(settings)}, and none is supported"
        raise AclError(aclError.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, message)


@status_only
def aclInit(configPath: Any = None) -> None:
    """Optional. A second call returns 100002 and harms nothing. A config file must be empty."""
    if configPath is not None and not (isinstance(configPath, str | bytes) and not configPath):
        _read_config(configPath)
    if not _initialised.acquire(blocking=False):
        raise AclError(aclError.ACL_ERROR_REPEAT_INITIALIZE, "it was called already")


def is_initialised() -> bool:
    return _initialised.locked()


def is_set() -> bool:
    """Whether this thread has a device or a context, which an NPU requires."""
    context = thread.context
    return thread.chosen is thread.device.contexts[0] or bool(context and context._live)


def _close(closing: Iterable[Context]) -> None:
    for context in closing:
        for stream in list(context._streams):
            stream._drain()
            stream._end()
        context._live = False
        context._device.contexts[:] = [c for c in context._device.contexts if c._live]


def _reset(device: Device) -> None:
    old = list(device.contexts)
    for context in old:
        for stream in list(context._streams):
            stream._drain()
    device.contexts.insert(0, Context(device))
    _close(old)


@status_only
def aclFinalize() -> None:
    """Waits for queued work, then destroys all contexts and their streams and frees all memory."""
    for device in devices:
        _reset(device)
        device.heap.free_all()
    _initialised.acquire(blocking=False)
    _initialised.release()


def aclGetRecentErrMsg() -> str | None:
    """Why this thread's last failed call failed. Reading it clears it."""
    return errors.take_message()


def _device(deviceId: Any) -> Device:
    return numbered(errors.as_integer(deviceId, "deviceId"), "deviceId")


@with_status(0)
def aclrtGetDeviceCount() -> int:
    """One, unless ACLOPS_DEVICES or torchrun asks for more. All are this CPU."""
    return len(devices)


@status_only
def aclrtSetDevice(deviceId: int) -> None:
    """Makes the device's own context current on this thread."""
    device = thread.device = _device(deviceId)
    thread.context, thread.chosen = None, device.contexts[0]


@with_status(0)
def aclrtGetDevice() -> int:
    """The current device."""
    return thread.device.number


@status_only
def aclrtResetDevice(deviceId: int) -> None:
    """Waits for the device's own context. Other threads may be using it, so it stays usable."""
    device, thread.chosen = _device(deviceId), None
    for stream in list(device.contexts[0]._streams):
        stream._drain()


def aclrtGetSocName() -> str:
    """A name that no NPU has."""
    return "aclops-cpu"


def synchronize(streams: Iterable[Stream], seconds: float | None) -> None:
    """Waits for all the streams, then reports the first failure."""
    streams, start = list(streams), time.monotonic()
    if any(stream._capture is not None for stream in streams):
        raise capturing()
    for stream in streams:
        if not stream._drain(None if seconds is None else start + seconds - time.monotonic()):
            message = f"work was still queued after {1000 * (seconds or 0):g} ms"
            raise AclError(aclError.ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, message)
    for stream in streams:
        stream._report()


@status_only
def aclrtSynchronizeDevice() -> None:
    """Waits for all streams of the current device."""
    synchronize(live_streams([thread.device]), None)


@status_only
def aclrtSynchronizeDeviceWithTimeout(timeout: int) -> None:
    """The same, for at most `timeout` ms; -1 is no limit."""
    synchronize(live_streams([thread.device]), as_seconds(timeout))


@with_status(None)
def aclrtCreateContext(deviceId: int) -> Context:
    """Makes a context, and makes it current on this thread."""
    device = thread.device = _device(deviceId)
    context = thread.context = Context(device)
    device.contexts.append(context)
    return context


@status_only
def aclrtDestroyContext(context: Context) -> None:
    """Waits for the context's streams, and destroys them with it."""
    if live(context, Context, "context") is context._device.contexts[0]:
        raise AclError(aclError.ACL_ERROR_RT_PARAM_INVALID, "the device's own context must stay")
    _close([context])


@status_only
def aclrtSetCurrentContext(context: Context) -> None:
    """A context may be current on several threads."""
    thread.context, thread.device = live(context, Context, "context"), context._device


@with_status(None)
def aclrtGetCurrentContext() -> Context:
    """This thread's context, which is the device's own until it sets another."""
    return current()
