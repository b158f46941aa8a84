"""The caching allocator. A freed block is reused at once, but only on the stream that took it."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import mul
from threading import get_ident
from typing import Any
from weakref import WeakKeyDictionary

import torch

from aclops.core.status import AclError, out_of_memory
from aclops.core.view import Shape
from aclops.executor.device import Device, devices
from aclops.executor.observers import observers, tell
from aclops.executor.stream import Stream, live_streams
from aclops.executor.tasks import Record
from aclops.npu import dlpack
from aclops.npu.dlpack import RELEASED, pop_released, wrap
from aclops.npu.state import current_stream, traces

_GRAIN, _FINE = 512, 4096
_from_dlpack = torch._C._from_dlpack
WORDS = {d: dlpack.dtype_word(d) for d in vars(torch).values() if isinstance(d, torch.dtype)}


@dataclass(slots=True)
class Usage:
    """Of one device, in bytes."""

    allocated: int = 0
    reserved: int = 0
    most_allocated: int = 0
    most_reserved: int = 0
    limit: float = math.inf
    retries: int = 0  # how often the cache was emptied to make room
    failures: int = 0


def _cached(usage: Usage) -> int:
    return usage.reserved - usage.allocated


usages = [Usage() for _ in devices]
for _device, _usage in zip(devices, usages, strict=True):
    _device.heap.cached = partial(_cached, _usage)
_NO_MEMORY = [dlpack.new_header(0, device.number) for device in devices]


class Block:
    __slots__ = ("bytes", "device", "header", "home", "start", "usage", "used")

    def __init__(self, device: Device, size: int, home: list[Block]) -> None:
        usage = self.usage = usages[device.number]
        if usage.reserved + size > usage.limit:
            raise out_of_memory(f"{size} more bytes pass this process's limit of {usage.limit:.0f}")
        self.start = device.heap.allocate(size, is_host=False)
        found = device.heap.find(self.start)
        assert found
        tell("pooled", found[0])
        self.bytes, self.device = found[1], device
        self.home: list[Block] | _Loan = home
        self.header, self.used = dlpack.new_header(self.start, device.number), 0
        usage.reserved += size
        usage.most_reserved = max(usage.most_reserved, usage.reserved)
        blocks[self.start] = _by_header[self.header] = self

    def give_back(self) -> None:
        self.usage.allocated -= self.used
        self.home.append(self)

    def free(self) -> None:
        del blocks[self.start], _by_header[self.header]
        dlpack.spare_headers.append(self.header)
        self.usage.reserved -= self.bytes.size
        self.device.heap.free(self.start, is_host=False)


class _Loan:
    """In place of a block's home, while other streams may use it."""

    def __init__(self, block: Block, home: list[Block]) -> None:
        self._block, self._home = block, home
        self.ends: dict[Stream, Record | None] = {}  # where each one's use of it is over

    def append(self, _: Block) -> None:
        self._mark_ends()
        _loans.append(self)

    def _mark_ends(self) -> None:
        for stream, end in self.ends.items():
            if end is None and stream._capture is None:
                self.ends[stream] = end = Record()
                stream._submit(end, is_small=True)

    def is_repaid(self) -> bool:
        """If the streams are done with the block, it goes home."""
        self._mark_ends()
        if not all(end and stream._has_passed(end) for stream, end in self.ends.items()):
            return False
        self._block.home = self._home
        self._home.append(self._block)
        return True


blocks: dict[int, Block] = {}  # by their first address
_by_header: dict[int, Block] = {}
# By stream and size. A graph's blocks are apart, by their pool too, for as long as it can replay.
_idle: defaultdict[tuple[Any, ...], list[Block]] = defaultdict(list)
pools: WeakKeyDictionary[Any, Hashable] = WeakKeyDictionary()  # of each capture
_loans: deque[_Loan] = deque()  # of blocks whose tensors have died


def record_stream(address: int, stream: Stream) -> None:
    """Once it is freed, the block there waits for the work that this stream has by then."""
    if block := blocks.get(address):
        if not isinstance(block.home, _Loan):
            block.home = _Loan(block, block.home)
        block.home.ends[stream] = None


def _settle_loans() -> None:
    with suppress(IndexError):  # another thread took the last
        for _ in range(len(_loans)):
            if not (loan := _loans.popleft()).is_repaid():
                _loans.append(loan)


def collect() -> None:
    """Takes back the blocks whose tensors have died."""
    while header := pop_released(RELEASED):
        _by_header[header].give_back()


def empty_cache() -> None:
    """Waits for all streams, and frees the blocks that no tensor or graph has."""
    collect()
    for stream in live_streams():
        stream._drain()
    _settle_loans()
    in_use = set(pools.values())
    for key, idle in list(_idle.items()):
        while idle and in_use.isdisjoint(key[2:]):
            idle.pop().free()


def take(stream: Stream, count: int) -> Block:
    """A block of at least `count` bytes."""
    while header := pop_released(RELEASED):
        _by_header[header].give_back()
    size = used = (count + _GRAIN - 1) & -_GRAIN
    if observers:
        tell("demanded", "aclrtMalloc", stream._device, used)
    if size > _FINE:  # four sizes to an octave, so that a growing tensor leaves few behind
        step = 1 << size.bit_length() - 3
        size = (size + step - 1) & -step
    if stream._capture is None:
        idle = _idle[stream, size]
    else:
        idle = _idle[stream, size, pools.setdefault(stream._capture, id(stream._capture))]
    try:
        block = idle.pop()
    except IndexError:
        block = _new_block(stream._device, size, idle)
    block.used, usage = used, block.usage
    usage.allocated += used
    if usage.allocated > usage.most_allocated:
        usage.most_allocated = usage.allocated
    return block


def _new_block(device: Device, size: int, home: list[Block]) -> Block:
    if _loans:
        _settle_loans()
    with suppress(IndexError):
        return home.pop()
    try:
        return Block(device, size, home)
    except AclError:
        usages[device.number].retries += 1
        empty_cache()
    try:
        return Block(device, size, home)
    except AclError as error:
        usages[device.number].failures += 1
        raise torch.OutOfMemoryError(f"NPU out of memory: {error.message}") from None


def allocate(stream: Stream, count: int, word: int, shape: Shape, strides: Shape) -> Any:
    """A tensor over `count` bytes. Empty strides mean row-major."""
    header = take(stream, count).header if count else _NO_MEMORY[stream._device.number]
    return wrap(_from_dlpack, header, word, shape, strides)


@lru_cache(1024)
def _span(shape: Shape, strides: Shape) -> int:
    """The elements from the first to the last."""
    if len(shape) > dlpack.MAX_RANK:
        raise RuntimeError(f"a tensor on npu has at most {dlpack.MAX_RANK} dimensions")
    if min((*shape, *strides, 0)) < 0 or len(strides) not in (0, len(shape)):
        raise RuntimeError(f"a tensor cannot have the shape {shape} with the strides {strides}")
    if (count := math.prod(shape)) and strides:
        return 1 + sum(map(mul, shape, strides)) - sum(strides)
    return count


def empty(device: Device, shape: Sequence[int], strides: Sequence[int], dtype: Any) -> Any:
    """A tensor of any layout and dtype."""
    if (word := WORDS[dtype]) is None:
        raw = {1: torch.uint8, 2: torch.int16, 4: torch.int32}[dtype.itemsize]
        return empty(device, shape, strides, raw).view(dtype)
    shape, strides = tuple(shape), tuple(strides)
    count = _span(shape, strides) * dtype.itemsize
    if traces and get_ident() in traces:
        count = 0
    return allocate(current_stream(device), count, word, shape, strides)
