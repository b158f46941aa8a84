"""Device information, and the one device of the Neural Network Runtime, which is this CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aclops.lite import arguments
from aclops.lite.api.convention import (
    Handle,
    destroy,
    live,
    member,
    or_else,
    or_none,
    status_only,
)
from aclops.lite.constants import (
    OH_AI_DeviceType,
    OH_AI_NNRTDeviceType,
    OH_AI_PerformanceMode,
    OH_AI_Priority,
)
from aclops.lite.errors import PARAM_INVALID, need

CPU, GPU, NPU, NNRT, _INVALID = OH_AI_DeviceType
_NAME, _TYPE, _ID = "CPU", OH_AI_NNRTDeviceType.OH_AI_NNRTDEVICE_CPU, 1
_EXTENSIONS = (
    "CachePath", "CacheVersion", "QuantBuffer", "ModelName", "isProfiling", "opLayout", "InputDims",
    "DynamicDims", "QuantConfigData", "BandMode", "NPU_FM_SHARED",
)  # fmt: skip


class DeviceInfoHandle(Handle):
    def __init__(self, kind: OH_AI_DeviceType, device_id: int = 0) -> None:
        self._kind, self._id, self._provider, self._provider_device = kind, device_id, "", ""
        self._half, self._frequency = False, 3
        self._performance = OH_AI_PerformanceMode.OH_AI_PERFORMANCE_NONE
        self._priority = OH_AI_Priority.OH_AI_PRIORITY_NONE

    @property
    def _is_here(self) -> bool:
        return self._kind is CPU or (self._kind is NNRT and self._id in (0, _ID))


class NNRTDeviceDesc(Handle):
    """One device of the Neural Network Runtime."""


def _device(handle: Any, *kinds: OH_AI_DeviceType) -> DeviceInfoHandle:
    device = live(handle, DeviceInfoHandle, "device_info")
    wanted = " or ".join(kind.name for kind in kinds)
    need(not kinds or device._kind in kinds, f"the device is {device._kind.name}, not {wanted}")
    return device


@or_none
def OH_AI_DeviceInfoCreate(device_type: int) -> DeviceInfoHandle:
    """A device of any type can be described, but only CPU and NNRT ones run models."""
    kind = member(device_type, OH_AI_DeviceType, "device_type")
    need(kind is not _INVALID, "device_type is OH_AI_DEVICETYPE_INVALID")
    return DeviceInfoHandle(kind)


@or_none
def OH_AI_DeviceInfoDestroy(device_info: Any) -> None:
    """It does nothing once the device was added to a context."""
    destroy(device_info, DeviceInfoHandle, "device_info")


@or_else(CPU)
def OH_AI_DeviceInfoGetDeviceType(device_info: Any) -> OH_AI_DeviceType:
    """The type that it was created with."""
    return _device(device_info)._kind


@or_none
def OH_AI_DeviceInfoSetProvider(device_info: Any, provider: str) -> None:
    """Labels the device with a vendor."""
    _device(device_info)._provider = arguments.text(provider, "provider")


@or_none
def OH_AI_DeviceInfoGetProvider(device_info: Any) -> str:
    """The vendor, which is empty until set."""
    return _device(device_info)._provider


@or_none
def OH_AI_DeviceInfoSetProviderDevice(device_info: Any, device: str) -> None:
    """Labels the device with the vendor's name for it."""
    _device(device_info)._provider_device = arguments.text(device, "device")


@or_none
def OH_AI_DeviceInfoGetProviderDevice(device_info: Any) -> str:
    """The vendor's name for the device, which is empty until set."""
    return _device(device_info)._provider_device


@or_none
def OH_AI_DeviceInfoSetEnableFP16(device_info: Any, is_fp16: bool) -> None:
    """Has a CPU or GPU device keep weights and intermediates in float16."""
    _device(device_info, CPU, GPU)._half = arguments.flag(is_fp16, "is_fp16")


@or_else(False)
def OH_AI_DeviceInfoGetEnableFP16(device_info: Any) -> bool:
    """False until set."""
    return _device(device_info, CPU, GPU)._half


@or_none
def OH_AI_DeviceInfoSetFrequency(device_info: Any, frequency: int) -> None:
    """From 0 to 4, for an NPU device."""
    device, level = _device(device_info, NPU), arguments.integer(frequency, "frequency")
    need(0 <= level <= 4, f"frequency is {level}, but must be from 0 to 4")
    device._frequency = level


@or_else(0)
def OH_AI_DeviceInfoGetFrequency(device_info: Any) -> int:
    """3 until set."""
    return _device(device_info, NPU)._frequency


@or_none
def OH_AI_DeviceInfoSetDeviceId(device_info: Any, device_id: int) -> None:
    """Picks an NNRt device, where 0 is any."""
    _device(device_info, NNRT)._id = arguments.integer(device_id, "device_id")


@or_else(0)
def OH_AI_DeviceInfoGetDeviceId(device_info: Any) -> int:
    """The id of an NNRt device."""
    return _device(device_info, NNRT)._id


@or_none
def OH_AI_DeviceInfoSetPerformanceMode(device_info: Any, mode: int) -> None:
    """A hint to an NNRt device, which this CPU has no use for."""
    _device(device_info, NNRT)._performance = member(mode, OH_AI_PerformanceMode, "mode")


@or_else(OH_AI_PerformanceMode.OH_AI_PERFORMANCE_NONE)
def OH_AI_DeviceInfoGetPerformanceMode(device_info: Any) -> OH_AI_PerformanceMode:
    """NONE until set."""
    return _device(device_info, NNRT)._performance


@or_none
def OH_AI_DeviceInfoSetPriority(device_info: Any, priority: int) -> None:
    """A hint to an NNRt device, which this CPU has no use for."""
    _device(device_info, NNRT)._priority = member(priority, OH_AI_Priority, "priority")


@or_else(OH_AI_Priority.OH_AI_PRIORITY_NONE)
def OH_AI_DeviceInfoGetPriority(device_info: Any) -> OH_AI_Priority:
    """NONE until set."""
    return _device(device_info, NNRT)._priority


@status_only
def OH_AI_DeviceInfoAddExtension(device_info: Any, name: str, value: Any) -> None:
    """Checks an option for an NNRt driver, a string or a buffer. This CPU uses none of them."""
    _device(device_info)
    name = arguments.text(name, "name")
    if not isinstance(value, str):
        arguments.memory(value, "value")
    _device(device_info, NNRT)
    need(name in _EXTENSIONS, f"name is {name!r}, but must be one of {', '.join(_EXTENSIONS)}")


@or_none
def OH_AI_GetAllNNRTDeviceDescs() -> list[NNRTDeviceDesc]:
    """A list with this CPU."""
    return [NNRTDeviceDesc()]


@or_none
def OH_AI_GetElementOfNNRTDeviceDescs(descs: Sequence[Any], index: int) -> NNRTDeviceDesc:
    """One entry of that list."""
    entries, index = arguments.listed(descs, "descs"), arguments.integer(index, "index")
    need(0 <= index < len(entries), f"index is {index}, but there are {len(entries)} devices")
    return live(entries[index], NNRTDeviceDesc, "the entry")


@or_none
def OH_AI_DestroyAllNNRTDeviceDescs(descs: Sequence[Any] | None) -> None:
    """Ends the entries of that list."""
    for entry in () if descs is None else arguments.listed(descs, "descs"):
        destroy(entry, NNRTDeviceDesc, "an entry")


@or_else(0)
def OH_AI_GetDeviceIdFromNNRTDeviceDesc(desc: Any) -> int:
    """For `OH_AI_DeviceInfoSetDeviceId`."""
    live(desc, NNRTDeviceDesc, "desc")
    return _ID


@or_none
def OH_AI_GetNameFromNNRTDeviceDesc(desc: Any) -> str:
    """For `OH_AI_CreateNNRTDeviceInfoByName`."""
    live(desc, NNRTDeviceDesc, "desc")
    return _NAME


@or_else(OH_AI_NNRTDeviceType.OH_AI_NNRTDEVICE_OTHERS)
def OH_AI_GetTypeFromNNRTDeviceDesc(desc: Any) -> OH_AI_NNRTDeviceType:
    """For `OH_AI_CreateNNRTDeviceInfoByType`."""
    live(desc, NNRTDeviceDesc, "desc")
    return _TYPE


@or_none
def OH_AI_CreateNNRTDeviceInfoByName(name: str) -> DeviceInfoHandle:
    """None for any name but "CPU"."""
    is_ours = arguments.text(name, "name") == _NAME
    need(is_ours, f"the only NNRt device is {_NAME!r}, not {name!r}", PARAM_INVALID)
    return DeviceInfoHandle(NNRT, _ID)


@or_none
def OH_AI_CreateNNRTDeviceInfoByType(type: int) -> DeviceInfoHandle:
    """None for any type but CPU."""
    kind = member(type, OH_AI_NNRTDeviceType, "type")
    need(kind is _TYPE, f"the only NNRt device is a CPU, not {kind.name}", PARAM_INVALID)
    return DeviceInfoHandle(NNRT, _ID)
