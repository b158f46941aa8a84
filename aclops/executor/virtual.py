"""Virtual memory: reserved addresses, physical memory, and mappings of one into the other."""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.lib.array_utils import byte_bounds

from aclops.core.dtypes import Array
from aclops.core.handles import Handle
from aclops.core.status import AclError, aclError, bad_parameter, out_of_memory
from aclops.executor.device import Device
from aclops.executor.memory import Allocation, allocation_of, available, frees
from aclops.executor.observers import observers, tell
from aclops.executor.stream import Stream, live_streams
from aclops.executor.tasks import Replay, Task

GRANULARITY = 2 << 20
_MAP_FIXED, _MAP_NORESERVE, _MOVE_TO_FIXED = 0x10, 0x4000, 3  # Linux's
_UNCOUNTED = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE

_lock = threading.RLock()
_reservations: dict[int, Reservation] = {}  # by their starts
_physicals: set[Physical] = set()  # those that count as used
_lingering: list[Mapping] = []  # unmapped, but queued work still needs their pages


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = libc.mremap.restype = ctypes.c_ssize_t
    return libc


def _system(name: str, *arguments: int) -> None:
    if getattr(_libc(), name)(*map(ctypes.c_ssize_t, arguments)) == -1:
        raise out_of_memory(f"the system refused {name}: {os.strerror(ctypes.get_errno())}")


def _pages(size: int, flags: int, protection: int) -> Array:
    """They go back to the system with the last view of them."""
    try:
        return np.frombuffer(mmap.mmap(-1, size, flags, protection), np.uint8)
    except (OSError, OverflowError) as error:
        raise out_of_memory(f"the system refused {size} bytes of addresses: {error}") from None


def _unsupported(message: str) -> AclError:
    return AclError(aclError.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, message)


class Physical(Handle):
    """Shared pages, which the system can show at a second address. It is also the C handle."""

    def __init__(self, device: Device, size: int) -> None:
        tell("demanded", "aclrtMallocPhysical", device, size)
        with _lock:
            _sweep()
            if size > (room := available()):
                raise out_of_memory(
                    f"{size} bytes cannot be allocated; at most {room} are available"
                )
            self._memory = _pages(size, mmap.MAP_SHARED, mmap.PROT_READ | mmap.PROT_WRITE)
            self._live, self._device, self._size, self._is_new = True, device, size, True
            self._mappings: list[Mapping] = []
            device.heap.charge(size)
            _physicals.add(self)
        tell("made", self)

    def __repr__(self) -> str:
        return f"<aclrtDrvMemHandle of {self._size} bytes{'' if self._live else ', freed'}>"

    def _free(self) -> None:
        with _lock:
            self._live = False
            self._settle()
            _sweep()
        tell("ended", self)

    def _settle(self) -> None:
        if self in _physicals and not (self._live or self._mappings):
            _physicals.remove(self)
            self._device.heap.charge(-self._size)
            del self._memory


class Reservation(Allocation):
    """A range of addresses. The heap knows its runs of adjacent mappings, and no other part."""

    def __init__(self, device: Device, size: int, alignment: int) -> None:
        size, alignment = size + -size % GRANULARITY, max(alignment, GRANULARITY)
        self._lie_in(_pages(size + alignment, _UNCOUNTED, 0), size, alignment)
        self.device, self.is_host = device, False
        self.mappings: dict[int, Mapping] = {}  # by their starts
        self._runs: dict[int, int] = {}  # the end of each, by its start
        with _lock:
            _reservations[self.start] = self
        tell("made", self)

    def lacks(self, array: Array) -> bool:
        """A tensor or a graph works again once its addresses are mapped again."""
        low, high = byte_bounds(array)
        return bool(array.size) and not any(a <= low and high <= b for a, b in self._runs.items())

    def update(self) -> None:
        runs: dict[int, int] = {}
        first = end = 0
        for start, mapping in sorted(self.mappings.items()):
            first = first if start == end else start
            runs[first] = end = start + mapping.size
        self.device.heap.replace_runs(self, self._runs, runs)
        self._runs = runs


class Mapping:
    def __init__(
        self, block: Reservation, start: int, size: int, physical: Physical, offset: int
    ) -> None:
        self.block, self.start, self.size = block, start, size
        self.physical, self.offset = physical, offset
        self.is_new = physical._is_new  # so nothing has been written to it
        self.users: list[tuple[Stream, Task]] = []  # what was queued on it when it was unmapped

    def meets(self, low: int, high: int) -> bool:
        return low < self.start + self.size and self.start < high

    def is_used_by(self, task: Task) -> bool:
        if isinstance(task, Replay):
            return any(map(self.is_used_by, task.parts))
        inside = (array for array in task.arrays() if allocation_of(array) is self.block)
        return any(self.meets(*byte_bounds(array)) for array in inside)


def _queued() -> Iterator[tuple[Stream, Task]]:
    for stream in live_streams():
        held = [task for observer in tuple(observers) for task in observer.holding(stream)]
        yield from ((stream, task) for task in (*stream._queue.copy(), *held))


def _sweep() -> None:
    """Blank pages take the place of unmapped ones, so not even a racing thread can crash."""
    for mapping in list(_lingering):
        if all(task.done for _, task in mapping.users):
            access = mmap.PROT_READ | mmap.PROT_WRITE
            _system("mmap", mapping.start, mapping.size, access, _UNCOUNTED | _MAP_FIXED, -1, 0)
            _lingering.remove(mapping)


def _checked_place(start: int, size: int, physical: Physical, offset: int) -> Reservation:
    block = next((r for r in _reservations.values() if 0 <= start - r.start < r.size), None)
    if block is None or start + size > block.start + block.size:
        raise bad_parameter(f"the {size} bytes at {start:#x} are not inside one reservation")
    if not physical._live or offset + size > physical._size:
        raise bad_parameter(f"bytes {offset} to {offset + size} are not in {physical!r}")
    if other := next((m for m in block.mappings.values() if m.meets(start, start + size)), None):
        raise bad_parameter(f"the {other.size} bytes at {other.start:#x} are mapped already")
    if block.mappings and block.device is not physical._device:
        raise _unsupported(f"the reservation has memory of device {block.device.number} already")
    # Operators find overlap by address, so an alias would give wrong results.
    for other in physical._mappings:
        if offset < other.offset + other.size and other.offset < offset + size:
            raise _unsupported(f"that memory is mapped at {other.start:#x}, and has one address")
    return block


def map_memory(start: int, size: int, physical: Physical, offset: int) -> None:
    while True:
        with _lock:
            _sweep()
            block = _checked_place(start, size, physical, offset)
            users = [user for m in _lingering if m.meets(start, start + size) for user in m.users]
            if not users:
                source = physical._memory.ctypes.data + offset
                _system("mremap", source, 0, size, _MOVE_TO_FIXED, start)
                mapping = block.mappings[start] = Mapping(block, start, size, physical, offset)
                physical._mappings.append(mapping)
                block.device, physical._is_new = physical._device, False
                block.update()
                break
        for stream, task in users:  # without the lock, which a host function may want
            stream._drain(last=task)
    tell("made", mapping)


def unmap(start: int) -> None:
    queued = list(_queued())  # outside our lock, since an observer has its own
    with _lock:
        block = next((r for r in _reservations.values() if start in r.mappings), None)
        if block is None:
            raise bad_parameter(f"{start:#x} is not the start of a mapping")
        mapping, block.live = block.mappings.pop(start), False
        block.update()
        frees.count += 1
        mapping.users = [user for user in queued if mapping.is_used_by(user[1])]
        mapping.physical._mappings.remove(mapping)
        mapping.physical._settle()
        _lingering.append(mapping)
        _sweep()
    tell("ended", mapping)


def release(start: int) -> None:
    with _lock:
        if (block := _reservations.get(start)) is None:
            raise bad_parameter(f"{start:#x} is not the start of a reservation")
        if block.mappings:
            raise bad_parameter(f"{min(block.mappings):#x} is still mapped: call aclrtUnmapMem")
        del _reservations[start]
        _sweep()
    tell("ended", block)


def free_all() -> None:
    for block in list(_reservations.values()):
        for start in list(block.mappings):
            unmap(start)
        release(block.start)
    for physical in list(_physicals):
        physical._free()


def _after_fork() -> None:
    """The pages are shared, so the child must lose them or it would write to its parent's."""
    _lock.release()
    free_all()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
