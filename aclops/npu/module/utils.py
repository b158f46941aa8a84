"""Choosing a device, and what it is and can do."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from aclops.acl.device import aclrtGetSocName
from aclops.codegen.threads import get_num_threads
from aclops.core.status import AclError
from aclops.executor.capture import streams_to_wait_for
from aclops.executor.device import Device, devices, thread
from aclops.npu import state

__all__ = [
    "_is_in_bad_fork",
    "_lazy_call",
    "_lazy_init",
    "can_device_access_peer",
    "clear_npu_overflow_flag",
    "current_device",
    "device",
    "device_count",
    "device_of",
    "get_amp_supported_dtype",
    "get_autocast_dtype",
    "get_device_name",
    "get_device_properties",
    "get_soc_version",
    "init",
    "is_autocast_enabled",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "is_support_inf_nan",
    "npu_check_overflow",
    "set_autocast_dtype",
    "set_autocast_enabled",
    "set_device",
    "synchronize",
]  # fmt: skip


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def init() -> None:
    """Importing has done it."""


_lazy_init = init


def _lazy_call(function: Any) -> None:
    function()


def _is_in_bad_fork() -> bool:
    """A forked child can use the device."""
    return False


def device_count() -> int:
    return len(devices)


def current_device() -> int:
    return thread.device.number


def set_device(device: Any) -> None:
    """For this thread."""
    chosen = state.device_of(device)
    if chosen is not thread.device:
        thread.device, thread.context = chosen, None


class device:
    """Makes a device current in a `with` block. None or a negative index changes nothing."""

    def __init__(self, device: Any) -> None:
        self.idx = state.device_of(device).number
        self._outer: list[int] = []

    def __enter__(self) -> None:
        self._outer.append(current_device())
        set_device(self.idx)

    def __exit__(self, *_: object) -> None:
        set_device(self._outer.pop())


class device_of(device):
    """The same for the device of a tensor or a storage, if it is an NPU."""

    def __init__(self, obj: Any) -> None:
        super().__init__(obj.device if obj.device.type == "npu" else None)


def synchronize(device: Any = None) -> None:
    """Waits for all the streams of a device, and then raises the first failure."""
    failures = []
    try:
        waited = streams_to_wait_for(state.device_of(device))
    except AclError as refusal:
        raise RuntimeError(str(refusal)) from None
    for stream in waited:
        try:
            state.synchronize(stream, for_device=True)
        except RuntimeError as error:
            failures.append(error)
    if failures:
        raise failures[0]


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    total_memory: int  # all devices share it, unless a chip is checked for
    multi_processor_count: int  # each count is that of the threads that run a kernel
    cube_core_num: int
    vector_core_num: int
    uuid: str


def get_device_properties(device: Any = None) -> DeviceProperties:
    chosen, cores = state.device_of(device), get_num_threads()
    uuid = f"{os.uname().nodename}-npu-{chosen.number}"
    return DeviceProperties(aclrtGetSocName(), chosen.memory_info()[1], cores, cores, cores, uuid)


def get_device_name(device: Any = None) -> str:
    return get_device_properties(device).name


def get_soc_version() -> int:
    """That of the chip that is checked for, or else of the Ascend 910B."""
    return Device.chip.soc_version


def _is_gte_cann_version(version: str, module: str = "CANN") -> bool:
    """There is no CANN to be too old."""
    return True


def can_device_access_peer(device_id: Any, peer_device_id: Any) -> bool:
    return state.device_of(device_id) is not state.device_of(peer_device_id)


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return Device.chip.has_bfloat16


def get_amp_supported_dtype() -> list[Any]:
    return [torch.float16, *[torch.bfloat16] * is_bf16_supported()]


def is_support_inf_nan() -> bool:
    """An overflow gives inf, and does not saturate."""
    return True


def clear_npu_overflow_flag() -> None:
    """Only a device that saturates has such a flag."""


def npu_check_overflow(grad: Any) -> bool:
    return not torch.as_tensor(grad).isfinite().all()


is_autocast_enabled = partial(torch.is_autocast_enabled, "npu")
set_autocast_enabled = partial(torch.set_autocast_enabled, "npu")
get_autocast_dtype = partial(torch.get_autocast_dtype, "npu")
set_autocast_dtype = partial(torch.set_autocast_dtype, "npu")
