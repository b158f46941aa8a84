"""Allocations with real addresses, and the checks that keep an address inside one."""

from __future__ import annotations

import os
import threading
from bisect import bisect_right, insort
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from aclops.core import cgroup
from aclops.core.dtypes import Array
from aclops.core.status import bad_parameter, out_of_memory
from aclops.executor.observers import observers, tell

_ALIGNMENT = 512


@cache
def capacity() -> int:
    """The machine's memory, or a container's limit. Past it, the system would kill us later."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(min(total, cgroup.memory_limit()))


def new_bytes(size: int, room: int | None = None) -> Array:
    room = capacity() if room is None else room
    if size <= room:
        with suppress(MemoryError):
            return np.empty(size, np.uint8)
    raise out_of_memory(f"{size} bytes cannot be allocated; at most {room} are available")


class Allocation:
    """Arrays made from it keep its memory alive after it is freed, so queued work is safe."""

    def __init__(self, device: Any, size: int, room: int, is_host: bool) -> None:
        self._lie_in(new_bytes(size + _ALIGNMENT, room + _ALIGNMENT), size, _ALIGNMENT)
        self.device, self.is_host = device, is_host

    def _lie_in(self, memory: Array, size: int, alignment: int) -> None:
        self.start: int = memory.ctypes.data + -memory.ctypes.data % alignment
        self._memory, self.size = memory, size
        self.live = True  # until some of it is freed. From then on, ask `lacks`
        self.__array_interface__ = {
            "version": 3, "data": (self.start, False), "typestr": "|u1", "shape": (size,),
        }  # fmt: skip

    def lacks(self, array: Array) -> bool:
        """Whether any of that view of it has been freed."""
        return not self.live


@dataclass(slots=True)
class _Counter:
    count: int = 0


# Of all heaps. While it stands still, nobody needs to look for freed memory.
frees = _Counter()
_heaps: list[Heap] = []


def available() -> int:
    """The bytes that can still be allocated. The devices draw on one memory."""
    return capacity() - sum(heap.used for heap in _heaps)


class Heap:
    """The live allocations of a device."""

    def __init__(self, device: Any) -> None:
        self._device, self.used, self.on_host = device, 0, 0  # the first count includes the second
        self.cached: Callable[[], int] = int  # the bytes that a caching allocator could give back
        self._starts: list[int] = []
        self._blocks: dict[int, tuple[Allocation, Array]] = {}
        self._lock = threading.RLock()
        _heaps.append(self)
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._lock.release,
        )

    def needed(self) -> int:
        """The bytes of device memory that the program holds."""
        return self.used - self.on_host - self.cached()

    def allocate(self, size: int, *, is_host: bool) -> int:
        with self._lock:
            block = Allocation(self._device, size, available(), is_host)
            self._blocks[block.start] = block, np.asarray(block)
            insort(self._starts, block.start)
            self.used += size
            self.on_host += size * is_host
        if observers:
            tell("made", block)
        return block.start

    def free(self, address: int, *, is_host: bool) -> None:
        with self._lock:
            if address not in self._blocks:
                raise bad_parameter(f"{address:#x} is not the start of a live allocation")
            block, _ = self._blocks[address]
            if type(block) is not Allocation:
                raise bad_parameter(f"the mapping at {address:#x} is ended with aclrtUnmapMem")
            if block.is_host != is_host:
                right = "aclrtFreeHost" if block.is_host else "aclrtFree"
                raise bad_parameter(f"the allocation at {address:#x} is freed with {right}")
            del self._starts[bisect_right(self._starts, address) - 1], self._blocks[address]
            block.live = False
            self.used -= block.size
            self.on_host -= block.size * is_host
            frees.count += 1
        if observers:
            tell("ended", block)

    def free_all(self) -> None:
        with self._lock:
            for block, _ in list(self._blocks.values()):
                self.free(block.start, is_host=block.is_host)

    def charge(self, size: int) -> None:
        with self._lock:
            self.used += size

    def replace_runs(self, block: Allocation, old: Iterable[int], new: dict[int, int]) -> None:
        """For a reservation. `new` has the end of each run of mapped addresses, by its start."""
        with self._lock:
            for start in old:
                del self._starts[bisect_right(self._starts, start) - 1], self._blocks[start]
            for start, end in new.items():
                self._blocks[start] = block, np.asarray(block)[: end - block.start]
                insort(self._starts, start)

    def find(self, address: int) -> tuple[Allocation, Array] | None:
        """The bytes begin at the block's start, and end where those at the address do."""
        if found := self._blocks.get(address):
            return found
        with self._lock:
            if place := bisect_right(self._starts, address):
                found = self._blocks[self._starts[place - 1]]
        return found if found and address <= found[0].start + found[1].size else None


def allocation_of(array: Any) -> Allocation | None:
    """The allocation that an array is a view of, if any."""
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, Allocation) else None


def first_freed(arrays: Iterable[Any]) -> Allocation | None:
    """The allocation of the first array whose memory was freed or unmapped."""
    for array in arrays:
        if (block := allocation_of(array)) and not block.live and block.lacks(array):
            return block
    return None
