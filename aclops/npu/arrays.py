"""PyTorch's tensors as the arrays that operators take. Nothing is copied."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from aclops.core import dtypes
from aclops.core.dtypes import Array
from aclops.core.status import invalid
from aclops.executor.device import locate
from aclops.npu.memory import blocks
from aclops.npu.viewing import viewer

DTYPES = {getattr(torch, dtype.name): dtype for dtype in dtypes.EVERY}
_NUMPY = {theirs: ours.numpy for theirs, ours in DTYPES.items()}
TORCH_DTYPES = {ours: theirs for theirs, ours in _NUMPY.items()}
# Only the quantising operators take these. Their results are bytes, for the caller to view.
_CODED = {getattr(torch, d.name): d.carrier for d in dtypes.CODED if d is not dtypes.INT4}
TORCH_DTYPES |= {dtype.numpy: torch.uint8 for dtype in dtypes.CODED}
_Tensor, _ndarray = torch.Tensor, np.ndarray
_NOT_TENSORS = {int, float, bool, np.ndarray, type(None)}  # `isinstance` is slow to refuse them
on_device, _on_host = viewer("PrivateUse1", _NUMPY, blocks), viewer("CPU", _NUMPY, None)


def _over(tensor: Any, memory: Any, offset: int) -> Array:
    if (dtype := _NUMPY.get(tensor.dtype, _CODED.get(tensor.dtype))) is None:
        raise invalid(f"a tensor has dtype {tensor.dtype}, which is not supported")
    if not tensor.numel():
        return np.empty(tensor.size(), dtype)  # a lazy parameter refuses `shape`
    if len(memory):  # NumPy takes an empty buffer to be as large as it needs
        steps = [stride * dtype.itemsize for stride in tensor.stride()]
        try:
            return _ndarray(tensor.shape, dtype, memory, offset, steps)
        except (TypeError, ValueError):
            pass
    raise RuntimeError("the storage of a tensor was freed, or is too small for it")


def _host_array(tensor: Any) -> Array:
    """`numpy()` would make the tensor unresizable for good."""
    storage = tensor.untyped_storage()
    memory: Any = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
    memory.owner = storage  # a queued copy outlives a wait that Ctrl-C ends
    return _over(tensor, memory, tensor.storage_offset() * tensor.itemsize)


def _device_array(tensor: Any) -> Array:
    address = tensor.data_ptr()
    if found := locate(address):
        return _over(tensor, found[1], address - found[0].start)
    return _over(tensor, b"", 0)


def _unusual_array(value: Any, name: str) -> Any:
    if value.is_conj() or value.is_neg():
        raise invalid(f"{name} is a conjugated or negated view")
    if value.device.type == "npu":
        return device_array(value)
    if value.is_cpu and not value.ndim and name != "out":
        return host_array(value).copy()
    raise RuntimeError(
        f"Expected all tensors to be on the same device, but {name or 'one'} is on {value.device}, "
        "and others are on npu"
    )


def converter(otherwise: Callable[[Any, str], Any]) -> Callable[..., Any]:
    """For an operator's argument. `otherwise` gets what is not a tensor."""

    def convert(value: Any, name: str = "") -> Any:
        if type(value) in _NOT_TENSORS or not isinstance(value, _Tensor):
            return otherwise(value, name)
        return _unusual_array(value, name)

    return partial(on_device, convert)


array_of = converter(lambda value, name: value)
plain_array = partial(on_device, lambda value: None)  # None for all that is unusual
# The stored values, whatever the bits for conjugation and negation say.
device_array, host_array = partial(on_device, _device_array), partial(_on_host, _host_array)
