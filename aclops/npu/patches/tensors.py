"""Methods of tensors and storages. Those that want an allocator in C++ would crash without one."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.dlpack import DLDeviceType

from aclops.npu import memory, state
from aclops.npu.aten.storage import resize_storage
from aclops.npu.binding import library
from aclops.npu.module.streams import queue_of


def _on_npu(owner: type, name: str) -> Callable[[Any], Any]:
    """Replaces a method, for the objects that are on the device."""
    theirs = getattr(owner, name)

    def replace(ours: Any) -> Any:
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            return (ours if self.device.type == "npu" else theirs)(self, *args, **kwargs)

        method.__name__, method.__doc__ = name, theirs.__doc__
        setattr(owner, name, method)
        return ours

    return replace


def _new_storage(cls: type, *args: Any, device: Any = None, **kwargs: Any) -> Any:
    if device is None or torch.device(device).type != "npu":
        return torch._C.StorageBase.__new__(cls, *args, device=device, **kwargs)
    if len(args) == 1 and not kwargs and isinstance(args[0], int):
        return memory.empty(state.device_of(device), args, (), torch.uint8).untyped_storage()
    given = torch._C.StorageBase.__new__(cls, *args, **kwargs)
    return _new_storage(cls, given.nbytes(), device=device).copy_(given)


@_on_npu(torch.UntypedStorage, "new")
def _new(self: Any) -> Any:
    return torch.UntypedStorage(0, device=self.device)


@_on_npu(torch.UntypedStorage, "resize_")
def _resize(self: Any, size: int) -> Any:
    if operator.index(size) != self.nbytes():
        resize_storage(self, operator.index(size))
    return self


@_on_npu(torch.UntypedStorage, "resizable")
def _resizable(self: Any) -> bool:
    return True


@_on_npu(torch.UntypedStorage, "byteswap")
def _byteswap(self: Any, dtype: Any) -> None:
    """PyTorch's own would not wait for the stream."""
    (copy := self.cpu()).byteswap(dtype)
    self.copy_(copy)


def _record_stream(self: Any, stream: Any) -> None:
    memory.record_stream(self.untyped_storage().data_ptr(), queue_of(stream))


@_on_npu(torch.Tensor, "__dlpack_device__")
def _dlpack_device(self: Any) -> tuple[Any, int]:
    return DLDeviceType.kDLExtDev, self.device.index


_export = torch.Tensor.__dlpack__


@_on_npu(torch.Tensor, "__dlpack__")
def _dlpack(self: Any, **options: Any) -> Any:
    """The consumer cannot name one of our streams, so the work is finished first."""
    if options.get("stream") != -1:
        state.synchronize(state.current_stream(state.device_of(self.device)))
    return _export(self, **options)


def _can_share_a_parameter(self: Any, other: Any) -> bool:
    """So `module.to` keeps each parameter, and weights that are tied stay tied."""
    return all(t.layout == torch.strided and t.device.type in ("cpu", "npu") for t in (self, other))


torch.UntypedStorage.__new__ = staticmethod(_new_storage)
torch.utils.backend_registration._generate_storage_methods_for_privateuse1_backend("npu")
torch.nn.parameter.UninitializedTensorMixin._allowed_methods.append(torch.Tensor.npu)
library().impl("record_stream", _record_stream, "PrivateUse1")
for _key in ("PrivateUse1", "AutogradPrivateUse1"):
    library().impl("_has_compatible_shallow_copy_type", _can_share_a_parameter, _key)
