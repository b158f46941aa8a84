"""Gives PyTorch's device guard native methods.

Its own call Python for every operator, end the process if an exception is pending, as after a
gradient hook has raised, and know one device. The current device is kept in Python.
"""

from __future__ import annotations

import ctypes
import threading
from typing import Any

from aclops.executor.device import HAS_SEVERAL, devices, thread
from aclops.npu import vtable

_TYPE = 20  # c10::DeviceType::PrivateUse1. A Device has it in the low byte, and then its index.
_SLOTS = 26  # of the vtable of c10::impl::DeviceGuardImplInterface
_STREAM = """{{i64, i64}} @{}(ptr %this, i16 %device) {{
  %wide = zext i16 %device to i64
  %stream = insertvalue {{i64, i64}} zeroinitializer, i64 %wide, 0
  ret {{i64, i64}} %stream
}}"""
_METHODS = {
    (0, 1, 2): f"i64 @{{}}() {{{{ ret i64 {_TYPE} }}}}",  # type, exchangeDevice, getDevice
    (5, 6, 8, 9): _STREAM,  # getStream, getDefaultStream, getNewStream, exchangeStream
    (15,): f"i64 @{{}}() {{{{ ret i64 {len(devices)} }}}}",  # deviceCount
}
_CURRENT_DEVICE = """i64 @{{}}() {{{{
  %kept = call i64 @pthread_getspecific(i32 {key})
  %device = or i64 %kept, {type}
  ret i64 %device
}}}}
declare i64 @pthread_getspecific(i32)"""


def _follow_the_current_device() -> str:
    """A getDevice, which is where `.to("npu")` gets its index. It cannot call Python."""
    libc, key = ctypes.PyDLL(None), ctypes.c_uint()
    if error := libc.pthread_key_create(ctypes.byref(key), None):
        raise OSError(error, "no thread-specific key is left")

    def assign(self: Any, name: str, value: Any) -> None:
        if name == "device" and value is not self.device:
            libc.pthread_setspecific(key, ctypes.c_void_p(value.number << 8))
        threading.local.__setattr__(self, name, value)

    libc.pthread_setspecific(key, ctypes.c_void_p(thread.device.number << 8))
    type(thread).__setattr__ = assign  # type: ignore[method-assign]
    return _CURRENT_DEVICE.format(key=key.value, type=_TYPE)


if HAS_SEVERAL:
    _METHODS[2,] = _follow_the_current_device()
_registry = "_ZN3c104impl26device_guard_impl_registryE"
_guards = (ctypes.c_int64 * (_TYPE + 1)).in_dll(vtable.library("libc10.so"), _registry)
vtable.override(_guards[_TYPE], _SLOTS, _METHODS)
