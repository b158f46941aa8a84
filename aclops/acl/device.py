"""Set-up, devices, and contexts."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from typing import Any

from aclops.acl import config
from aclops.acl.constants import aclrtRunMode
from aclops.acl.convention import as_seconds, check_flags, live, status_only, with_status
from aclops.core.status import AclError, aclError
from aclops.executor import errors, virtual
from aclops.executor.capture import streams_to_wait_for
from aclops.executor.context import Context, current
from aclops.executor.device import Device, devices, numbered, thread
from aclops.executor.stream import Stream

_initialised = threading.Lock()  # held from aclInit to aclFinalize
_profiles: list[Any] = []  # the one that the config file began, if any


@status_only
def aclInit(configPath: Any = None) -> None:
    """Optional. A second call returns 100002 and harms nothing.

    The config file can [turn the profiler on](porting.md#the-config-file).
    """
    if not _initialised.acquire(blocking=False):
        raise AclError(aclError.ACL_ERROR_REPEAT_INITIALIZE, "it was called already")
    try:
        _profiles.extend(filter(None, [config.apply(configPath)]))
    except BaseException:
        _initialised.release()
        raise


@status_only
def aclnnInit(configPath: Any = None) -> None:
    """Optional, as operators need no set-up. It names the file's settings, which have no effect."""
    config.name_unused("aclnnInit", config.read(configPath))


@status_only
def aclnnFinalize() -> None:
    """Optional. Plans and kernels stay for the next call."""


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
    virtual.free_all()
    for device in devices:
        device.heap.free_all()
        device.peers.clear()
    _initialised.acquire(blocking=False)
    _initialised.release()
    try:
        while _profiles:
            _profiles.pop().end()
    except OSError as error:
        message = f"the profile cannot be written: {error}"
        raise AclError(aclError.ACL_ERROR_RT_INTERNAL_ERROR, message) from None


def aclGetRecentErrMsg() -> str | None:
    """Why this thread's last failed call failed. Reading it clears it."""
    return errors.take_message()


def _device(number: Any, name: str = "deviceId") -> Device:
    return numbered(errors.as_integer(number, name), name)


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
    """A name that no NPU has, or that of [the chip that is checked for](chips.md)."""
    return Device.chip.name


@with_status(aclrtRunMode.ACL_HOST)
def aclrtGetRunMode() -> aclrtRunMode:
    """`ACL_HOST`, so that a program copies its data as it would to a card."""
    return aclrtRunMode.ACL_HOST


@with_status(0)
def aclrtDeviceCanAccessPeer(deviceId: int, peerDeviceId: int) -> int:
    """1 for two different devices. In C the result is an `int32_t *`, and comes first."""
    return int(_device(deviceId) is not _device(peerDeviceId, "peerDeviceId"))


@status_only
def aclrtDeviceEnablePeerAccess(peerDeviceId: int, flags: int) -> None:
    """Lets the current device's operators use the peer's memory. `flags`, a `uint32_t`, is 0.

    It may be repeated. Copies need no such call.
    """
    check_flags(flags, 0)
    thread.device.peers.add(_device(peerDeviceId, "peerDeviceId"))


@status_only
def aclrtDeviceDisablePeerAccess(peerDeviceId: int) -> None:
    """Undoes that, for later launches."""
    thread.device.peers.discard(_device(peerDeviceId, "peerDeviceId"))


def synchronize(streams: Iterable[Stream], seconds: float | None) -> None:
    """Waits for all the streams, then reports the first failure."""
    streams, start = list(streams), time.monotonic()
    for stream in streams:
        if not stream._drain(None if seconds is None else start + seconds - time.monotonic()):
            message = f"work was still queued after {1000 * (seconds or 0):g} ms"
            raise AclError(aclError.ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, message)
    for stream in streams:
        stream._report()


@status_only
def aclrtSynchronizeDevice() -> None:
    """Waits for all streams of the current device. Another thread's capture does not hinder it."""
    synchronize(streams_to_wait_for(thread.device), None)


@status_only
def aclrtSynchronizeDeviceWithTimeout(timeout: int) -> None:
    """The same, for at most `timeout` ms; -1 is no limit."""
    synchronize(streams_to_wait_for(thread.device), as_seconds(timeout))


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
