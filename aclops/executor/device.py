"""Devices. Each owns a heap, contexts and streams. All share this machine's cores and memory."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

from aclops.core import launcher
from aclops.core.dtypes import Array
from aclops.core.status import AclError, aclError, bad_parameter
from aclops.executor.memory import Allocation, Heap, allocation_of, available, capacity


class Chip(NamedTuple):
    """What every device says that it is."""

    name: str = "aclops-cpu"
    memory: int = 0  # of each device, or 0 if they share the machine's
    soc_version: int = 220  # that of the Ascend 910B, whose operators ours follow
    has_bfloat16: bool = True


class Device:
    chip = Chip()  # the checker sets another, for a profile

    def __init__(self, number: int) -> None:
        self.number, self.heap = number, Heap(self)
        self.peers: set[Device] = set()  # whose memory its operators may use
        self.contexts: list[Any] = []  # the live ones; the first is the device's own
        self.streams: weakref.WeakSet[Any] = weakref.WeakSet()  # also those of no context

    def memory_info(self) -> tuple[int, int]:
        """The free and the total bytes."""
        if total := self.chip.memory:
            return max(total - self.heap.used + self.heap.on_host, 0), total
        return available(), capacity()


devices = [Device(number) for number in range(launcher.device_count())]
HAS_SEVERAL = len(devices) > 1


class _Thread(threading.local):
    device = devices[0]  # where its new memory and streams go
    context: Any = None  # one of that device, or None for the device's own
    chosen: Any = None  # the device's own context, when the thread last chose the device


thread = _Thread()


def numbered(number: int, name: str) -> Device:
    if not 0 <= number < len(devices):
        known = f"devices are 0 to {len(devices) - 1}" if HAS_SEVERAL else "only device is 0"
        message = f"{name} is {number}, but the {known}; ACLOPS_DEVICES sets how many there are"
        raise AclError(aclError.ACL_ERROR_RT_INVALID_DEVICEID, message)
    return devices[number]


def check_on(device: Device, arrays: Iterable[Any]) -> None:
    """For a launch on a stream of that device. Host memory belongs to none."""
    for block in map(allocation_of, arrays):
        if (
            block
            and not block.is_host
            and block.device is not device
            and block.device not in device.peers
        ):
            raise bad_parameter(
                f"the memory at {block.start:#x} is on device {block.device.number}, "
                f"but the stream is on device {device.number}, which has no peer access to it"
            )


def locate(address: int) -> tuple[Allocation, Array] | None:
    """The allocation of any device that an address lies in or just past, with all its bytes."""
    for device in devices:
        if found := device.heap.find(address):
            return found
    return None


def bytes_from(address: int, name: str) -> Array:
    """The rest of the allocation that an address lies in."""
    if not (found := locate(address)):
        raise bad_parameter(f"{name} ({address:#x}) is not in a live allocation")
    return found[1][address - found[0].start :]
