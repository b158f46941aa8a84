"""Each thread's current device and streams, and each device's random generator."""

from __future__ import annotations

import threading
from typing import Any

import torch

from aclops.core.status import AclError
from aclops.executor.context import default_stream
from aclops.executor.device import Device, devices, thread
from aclops.executor.stream import Stream


class _Thread(threading.local):
    def __init__(self) -> None:
        self.streams: dict[Device, Stream] = {}


chosen = _Thread()
# They are PyTorch's generators of the CPU. A random operator draws its seed from one.
generators = [torch._C.Generator() for _ in devices]
for _generator in generators:
    _generator.seed()


def device_of(which: Any) -> Device:
    """For an index, a string or a `torch.device`. Without an index, it is the current one."""
    if which is not None and not isinstance(which, int):
        which = torch.device(which)
        if which.type != "npu":
            raise ValueError(f"expected an npu device, but got {which}")
        which = which.index
    if which is None or which < 0:
        return thread.device
    if which >= len(devices):
        count = len(devices)
        raise RuntimeError(f"npu:{which} does not exist: ACLOPS_DEVICES gives {count} of them")
    return devices[which]


def current_stream(device: Device) -> Stream:
    return chosen.streams.get(device) or default_stream(device)


def synchronize(stream: Stream) -> None:
    """Raises a failure of the queued work as PyTorch would."""
    try:
        stream.synchronize()
    except AclError as error:
        raise RuntimeError(str(error)) from None
