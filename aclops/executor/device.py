"""Devices. Each owns a heap, contexts and streams. There is one: this CPU."""

from __future__ import annotations

import threading
import weakref
from typing import Any

from aclops.core.dtypes import Array
from aclops.core.status import bad_parameter
from aclops.executor.memory import Allocation, Heap


class Device:
    def __init__(self, number: int) -> None:
        self.number, self.heap = number, Heap(self)
        self.contexts: list[Any] = []  # the live ones; the first is the device's own
        self.streams: weakref.WeakSet[Any] = weakref.WeakSet()  # also those of no context


devices = [Device(0)]


class _Thread(threading.local):
    device = devices[0]  # where its new memory and streams go
    context: Any = None  # one of that device, or None for the device's own
    chosen: Any = None  # the device's own context, when the thread last chose the device


thread = _Thread()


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
