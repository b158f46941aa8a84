"""Allocation, copies and fills. Device and host memory are the same kind here."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.acl.constants import aclrtMemAttr, aclrtMemcpyKind, aclrtMemMallocPolicy
from aclops.acl.convention import member, pair_with_status, status_only, with_status
from aclops.core.dtypes import Array
from aclops.core.status import bad_parameter
from aclops.executor.context import stream_or_default
from aclops.executor.device import locate, thread
from aclops.executor.errors import as_integer, as_size
from aclops.executor.foreign import as_bytes
from aclops.executor.observers import observers, perform, tell
from aclops.executor.stream import Stream
from aclops.executor.tasks import Transfer

_SMALL_BYTES = 1 << 19  # on an idle stream, this much is moved at once


def _allocate(name: str, size: Any, *, is_host: bool) -> int:
    if not as_size(size, "size"):
        raise bad_parameter("size is 0")
    if observers and not is_host:
        tell("demanded", name, thread.device, int(size))
    return thread.device.heap.allocate(int(size), is_host=is_host)


def _free(ptr: Any, *, is_host: bool) -> None:
    found = locate(address := as_integer(ptr, "ptr"))
    (found[0].device if found else thread.device).heap.free(address, is_host=is_host)


@with_status(0)
def aclrtMalloc(size: int, policy: int) -> int:
    """The address of `size` uninitialised bytes, aligned to 512. The system picks the page size."""
    member(policy, aclrtMemMallocPolicy, "policy")
    return _allocate("aclrtMalloc", size, is_host=False)


@with_status(0)
def aclrtMallocAlign32(size: int, policy: int) -> int:
    """Like aclrtMalloc, with the size rounded up to a multiple of 32."""
    member(policy, aclrtMemMallocPolicy, "policy")
    return _allocate("aclrtMallocAlign32", as_size(size, "size") + 31 & -32, is_host=False)


@with_status(0)
def aclrtMallocHost(size: int) -> int:
    """The address of `size` uninitialised bytes of host memory."""
    return _allocate("aclrtMallocHost", size, is_host=True)


@status_only
def aclrtFree(ptr: int) -> None:
    """The address dies at once. Queued work keeps the memory until it is done."""
    _free(ptr, is_host=False)


@status_only
def aclrtFreeHost(ptr: int) -> None:
    """Frees what aclrtMallocHost gave."""
    _free(ptr, is_host=True)


@pair_with_status
def aclrtGetMemInfo(attr: int) -> tuple[int, int]:
    """The bytes that can still be allocated, and the total. The devices share both.

    With [a chip](chips.md) they are that chip's, for the current device.
    """
    member(attr, aclrtMemAttr, "attr")
    return thread.device.memory_info()


def _span(item: Any, name: str, count: int, *, writable: bool) -> Array:
    if not count and (item is None or (isinstance(item, int) and not item)):
        return np.empty(0, np.uint8)
    memory = as_bytes(item, name, writable=writable)
    if memory.size < count:
        raise bad_parameter(f"count is {count}, but {name} has only {memory.size} bytes")
    return memory[:count]


def _target(item: Any, name: str, most: Any, count: Any) -> Array:
    count, most = as_size(count, "count"), as_size(most, f"the size of {name}")
    if count > most:
        raise bad_parameter(f"count is {count}, more than the {most} bytes given for {name}")
    return _span(item, name, count, writable=True)


def _copy(name: str, dst: Any, dstMax: Any, src: Any, count: Any, kind: Any) -> Transfer:
    member(kind, aclrtMemcpyKind, "kind")
    target = _target(dst, "dst", dstMax, count)
    return Transfer(name, target, _span(src, "src", target.size, writable=False), kind)


def _rows(item: Any, name: str, pitch: Any, width: int, height: int, *, writable: bool) -> Array:
    if (pitch := as_size(pitch, f"the pitch of {name}")) < width:
        raise bad_parameter(f"width is {width}, more than the pitch of {name}, which is {pitch}")
    if not (width and height):
        return np.empty((0, 0), np.uint8)
    memory, reach = as_bytes(item, name, writable=writable), (height - 1) * pitch + width
    if memory.size < reach:
        raise bad_parameter(f"the rows cover {reach} bytes, but {name} has only {memory.size}")
    return np.ndarray((height, width), np.uint8, memory, 0, (pitch if height > 1 else width, 1))


def _copy_rows(
    name: str, dst: Any, dpitch: Any, src: Any, spitch: Any, width: Any, height: Any, kind: Any
) -> Transfer:
    member(kind, aclrtMemcpyKind, "kind")
    shape = as_size(width, "width"), as_size(height, "height")
    target = _rows(dst, "dst", dpitch, *shape, writable=True)
    source = _rows(src, "src", spitch, *shape, writable=False)
    if np.shares_memory(target, source):
        raise bad_parameter("the rows of dst and src overlap")
    return Transfer(name, target, source, kind)


def _fill(name: str, ptr: Any, maxCount: Any, value: Any, count: Any) -> Transfer:
    byte = as_integer(value, "value") & 0xFF
    return Transfer(name, _target(ptr, "ptr", maxCount, count), byte)


@status_only
def aclrtMemcpy(dst: Any, dstMax: int, src: Any, count: int, kind: int) -> None:
    """Copies `count` bytes now. It waits for no stream."""
    perform(_copy("aclrtMemcpy", dst, dstMax, src, count, kind))


@status_only
def aclrtMemcpyAsync(
    dst: Any, dstMax: int, src: Any, count: int, kind: int, stream: Stream | None
) -> None:
    """Queues a copy. Host objects are read and written when it runs."""
    task = _copy("aclrtMemcpyAsync", dst, dstMax, src, count, kind)
    stream_or_default(stream)._submit(task, is_small=count <= _SMALL_BYTES)


@status_only
def aclrtMemcpy2d(
    dst: Any, dpitch: int, src: Any, spitch: int, width: int, height: int, kind: int
) -> None:
    """Copies `height` rows of `width` bytes now. A pitch is the bytes from one row to the next.

    The two sets of rows must not overlap. In C the four numbers are `size_t`.
    """
    perform(_copy_rows("aclrtMemcpy2d", dst, dpitch, src, spitch, width, height, kind))


@status_only
def aclrtMemcpy2dAsync(
    dst: Any, dpitch: int, src: Any, spitch: int, width: int, height: int, kind: int,
    stream: Stream | None,
) -> None:  # fmt: skip
    """Queues such a copy."""
    task = _copy_rows("aclrtMemcpy2dAsync", dst, dpitch, src, spitch, width, height, kind)
    stream_or_default(stream)._submit(task, is_small=task.target.size <= _SMALL_BYTES)


@status_only
def aclrtMemset(ptr: Any, maxCount: int, value: int, count: int) -> None:
    """Fills `count` bytes with the low byte of `value` now."""
    perform(_fill("aclrtMemset", ptr, maxCount, value, count))


@status_only
def aclrtMemsetAsync(
    ptr: Any, maxCount: int, value: int, count: int, stream: Stream | None
) -> None:
    """Queues a fill."""
    task = _fill("aclrtMemsetAsync", ptr, maxCount, value, count)
    stream_or_default(stream)._submit(task, is_small=count <= _SMALL_BYTES)
