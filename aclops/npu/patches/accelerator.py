"""PyTorch's names for any device: `torch.accelerator`, `Stream`, `Event` and `Generator`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from aclops.npu import module as npu
from aclops.npu import state


def _exchange_device(index: int) -> int:
    outer = npu.current_device()
    npu.set_device(index)
    return outer


_CALLS: dict[str, Callable[..., Any]] = {
    "getDeviceIndex": npu.current_device,
    "setDeviceIndex": npu.set_device,
    "exchangeDevice": _exchange_device,
    "maybeExchangeDevice": _exchange_device,
    "getStream": npu.current_stream,
    "setStream": npu.set_stream,
    "synchronizeDevice": npu.synchronize,
    "isAllocatorInitialized": npu.is_initialized,
    "emptyCache": npu.empty_cache,
    "emptyHostCache": lambda: None,  # pinned memory is not cached
    "getDeviceStats": npu.memory_stats_as_nested_dict,
    "resetAccumulatedStats": npu.reset_accumulated_memory_stats,
    "resetPeakStats": npu.reset_peak_memory_stats,
    "getMemoryInfo": npu.mem_get_info,
}


def stand_in(theirs: Any, make: Callable[..., Any]) -> Any:
    """A class in place of one of C's. `make` gives an instance, or None to leave it to theirs."""

    class Meta(type(theirs)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if cls is not ours:
                return super().__call__(*args, **kwargs)
            made = make(*args, **kwargs)
            return theirs(*args, **kwargs) if made is None else made

        def __instancecheck__(cls, instance: Any) -> bool:
            return type.__instancecheck__(theirs if cls is ours else cls, instance)

        def __subclasscheck__(cls, subclass: Any) -> bool:
            return type.__subclasscheck__(theirs if cls is ours else cls, subclass)

    ours = Meta(theirs.__name__, (theirs,), {"__module__": "torch", "__doc__": theirs.__doc__})
    return ours


def _is_ours(device: Any) -> bool:
    return device is None or torch.device(device).type == "npu"


def _stream(*args: Any, **kwargs: Any) -> Any:
    if len(args) == 3 or "stream_id" in kwargs:
        named = dict(zip(("stream_id", "device_index", "device_type"), args, strict=False)) | kwargs
        return npu.Stream(**named) if torch._C.Stream(**named).device.type == "npu" else None
    is_ours = _is_ours(args[0] if args else kwargs.get("device"))
    return npu.Stream(*args, **kwargs) if is_ours else None


def _event(device: Any = None, **options: Any) -> Any:
    return npu.Event(**options) if _is_ours(device) else None


def _generator(device: Any = "cpu") -> Any:
    if device is None or not _is_ours(device):
        return None
    state.device_of(device)  # it must exist
    return state.Generator(device)


for _name, _call in _CALLS.items():
    setattr(torch._C, f"_accelerator_{_name}", _call)
torch.Stream = stand_in(torch._C.Stream, _stream)
torch.Event = stand_in(torch._C.Event, _event)
torch.Generator = stand_in(torch._C.Generator, _generator)
