"""The runtime's library, and those of its calls whose C form needs more than their types say."""

from __future__ import annotations

import ctypes
import threading
import weakref
from typing import Any

import numpy as np

from aclops import acl
from aclops.acl import callbacks
from aclops.executor.device import locate
from aclops.sdk.library import Library
from aclops.sdk.pointers import array_at, malloced, value_at

LIBRARY = Library(
    __name__,
    acl,
    ("ascendcl", "nnopbase", "acl_op_compiler"),
    (
        "acl/acl_base.h", "acl/acl_rt.h", "acl/acl_mdl.h", "acl/acl.h", "aclnn/acl_meta.h",
        "aclnn/aclnn_base.h",
    ),
)  # fmt: skip
_FROM_DEVICE = acl.ACL_MEMCPY_DEVICE_TO_HOST, acl.ACL_MEMCPY_DEVICE_TO_DEVICE
_TO_DEVICE = acl.ACL_MEMCPY_HOST_TO_DEVICE, acl.ACL_MEMCPY_DEVICE_TO_DEVICE
_thread = threading.local()


def _side(address: int, size: int, is_device: bool, name: str) -> Any:
    """An address of ours, which is checked against its allocation, or else the host's bytes."""
    if is_device or ((found := locate(address)) and address < found[0].start + found[1].size):
        return address
    return array_at(address, np.uint8, size, name)


def _copy(dst: int, most: int, src: int, count: int, kind: int) -> tuple[Any, ...]:
    target = _side(dst, count, kind in _TO_DEVICE, "dst")
    return target, most, _side(src, count, kind in _FROM_DEVICE, "src"), count, kind


def _rows(
    dst: int, dpitch: int, src: int, spitch: int, width: int, height: int, kind: int
) -> tuple[Any, ...]:
    def reach(pitch: int) -> int:
        return width and height and (height - 1) * pitch + width

    target = _side(dst, reach(dpitch), kind in _TO_DEVICE, "dst")
    source = _side(src, reach(spitch), kind in _FROM_DEVICE, "src")
    return target, dpitch, source, spitch, width, height, kind


def aclrtMemcpy(*arguments: Any) -> Any:
    return acl.aclrtMemcpy(*_copy(*arguments))


def aclrtMemcpyAsync(*arguments: Any) -> Any:
    return acl.aclrtMemcpyAsync(*_copy(*arguments[:-1]), arguments[-1])  # type: ignore[call-arg]


def aclrtMemcpy2d(*arguments: Any) -> Any:
    return acl.aclrtMemcpy2d(*_rows(*arguments))


def aclrtMemcpy2dAsync(*arguments: Any) -> Any:
    return acl.aclrtMemcpy2dAsync(*_rows(*arguments[:-1]), arguments[-1])  # type: ignore[call-arg]


def _properties(prop: Any) -> Any:
    return prop and acl.aclrtPhysicalMemProp(
        prop.handleType, prop.allocationType, prop.memAttr,
        acl.aclrtMemLocation(prop.location.id, prop.location.type), prop.reserve,
    )  # fmt: skip


def aclrtMemGetAllocationGranularity(prop: Any, option: int) -> Any:
    return acl.aclrtMemGetAllocationGranularity(_properties(prop), option)


def aclrtMallocPhysical(size: int, prop: Any, flags: int) -> Any:
    return acl.aclrtMallocPhysical(size, _properties(prop), flags)


def aclGetViewShape(tensor: Any) -> Any:
    shape, status = acl.aclGetViewShape(tensor)
    return (0, 0, status) if status else (malloced(np.array(shape, np.int64)), len(shape), status)


def aclmdlRICaptureThreadExchangeMode(address: int) -> Any:
    mode = value_at(address, ctypes.c_int, "mode")
    old, status = acl.aclmdlRICaptureThreadExchangeMode(mode.value)
    if not status:
        mode.value = old
    return status


class _Life:
    """It goes when its thread ends."""


def aclrtSubscribeReport(thread: int, stream: Any) -> Any:
    if not (status := acl.aclrtSubscribeReport(thread, stream)):
        callbacks.foreign_threads.add(thread)
    return status


def aclrtProcessReport(timeout: int) -> Any:
    if not hasattr(_thread, "life"):
        _thread.life, numbers = _Life(), (threading.get_ident(), threading.get_native_id())
        weakref.finalize(
            _thread.life, callbacks.foreign_threads.difference_update, numbers
        ).atexit = False
    return acl.aclrtProcessReport(timeout)
