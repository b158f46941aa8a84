"""Pinned memory. It is the CPU's own, from a copy of its allocator, by which it is recognised."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from aclops.npu import vtable
from aclops.npu.binding import library

_SLOTS, _GET_PINNED_MEMORY_ALLOCATOR = 17, 12  # in the vtable of at::PrivateUse1HooksInterface
_STORAGE_WORDS = 12  # of a c10::StorageImpl, among which is its allocator
_RETURN_THE_DATUM = f"""ptr @{{}}(ptr %this) {{{{
  %table = load ptr, ptr %this
  %place = getelementptr ptr, ptr %table, i64 {_SLOTS}
  %datum = load ptr, ptr %place
  ret ptr %datum
}}}}"""


def _result_of(file: str, symbol: str) -> int:
    return int(ctypes.CFUNCTYPE(ctypes.c_int64)((symbol, vtable.library(file)))())


def _allocator_offset() -> int:
    storage = torch.UntypedStorage(1)
    words = list((ctypes.c_int64 * _STORAGE_WORDS).from_address(storage._cdata))
    return 8 * words.index(_result_of("libc10.so", "_ZN3c1015GetCPUAllocatorEv"))


def _is_pinned(self: Any, device: Any = None) -> bool:
    allocator = ctypes.c_int64.from_address(self.untyped_storage()._cdata + _OFFSET).value
    return allocator == _ALLOCATOR and (device is None or device.type == "npu")


_OFFSET = _allocator_offset()
_plain = _result_of("libc10.so", "_ZN3c1022GetDefaultCPUAllocatorEv")  # it has no fields
_ALLOCATOR = vtable.kept(ctypes.c_int64(ctypes.c_int64.from_address(_plain).value))
_hooks = _result_of("libtorch_cpu.so", "_ZN2at6detail19getPrivateUse1HooksEv")
vtable.override(_hooks, _SLOTS, {(_GET_PINNED_MEMORY_ALLOCATOR,): _RETURN_THE_DATUM}, _ALLOCATOR)
library().impl("is_pinned", _is_pinned, "CPU")
