"""Allocation, views, resizing, and copies within and across devices."""

from __future__ import annotations

from collections.abc import Callable
from threading import get_ident
from typing import Any

import torch

from aclops.core.status import AclError
from aclops.core.view import MAX_RANK, dense_strides
from aclops.executor.device import HAS_SEVERAL, Device, thread
from aclops.executor.observers import observers, tell
from aclops.executor.stream import Stream
from aclops.npu import memory, state
from aclops.npu.arrays import DTYPES, device_array, host_array, plain_array
from aclops.npu.binding import Kernel, library, overload
from aclops.npu.borrowed import borrow
from aclops.npu.functions import F

UNLIKE = ("copy_", "copy", "_copy", "fill.Scalar", "fill.Tensor")
# They touch no data, so the CPU's kernels serve.
_VIEWS = (
    "as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex",
    "is_set_to", "set_.source_Tensor", "set_.source_Storage",
)  # fmt: skip
_RAW = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_set_storage = torch.library.get_kernel(overload("set_.source_Storage_storage_offset"), "CPU")
_CPU = torch.DispatchKeySet(torch.DispatchKey.CPU)


def _kernel(name: str) -> Callable[[Kernel], Kernel]:
    return lambda kernel: library().impl(name, kernel, "PrivateUse1") or kernel


def _strides(shape: Any, memory_format: Any) -> tuple[int, ...]:
    if memory_format in (None, torch.contiguous_format):
        return ()
    rank = {torch.channels_last: 4, torch.channels_last_3d: 5}.get(memory_format)
    if rank != len(shape):
        raise RuntimeError(f"a tensor of rank {len(shape)} cannot have the format {memory_format}")
    return dense_strides(shape, (0, *range(2, rank), 1))


@_kernel("empty_strided")
def empty_strided(
    size: Any, stride: Any, *, dtype: Any = None, layout: Any = None, device: Any = None,
    pin_memory: Any = None,
) -> Any:  # fmt: skip
    if pin_memory:
        raise RuntimeError("Only dense CPU tensors can be pinned")
    return memory.empty(state.device_of(device), size, stride, dtype or torch.get_default_dtype())


@_kernel("empty.memory_format")
def empty(
    size: Any, *, dtype: Any = None, layout: Any = None, device: Any = None, pin_memory: Any = None,
    memory_format: Any = None,
) -> Any:  # fmt: skip
    strides = () if memory_format is None else _strides(size, memory_format)
    return empty_strided(size, strides, dtype=dtype, device=device, pin_memory=pin_memory)


def resize_storage(storage: Any, count: int) -> None:
    """Its views follow. PyTorch swaps storages only if one is empty, or their sizes are equal."""
    device, kept = state.device_of(storage.device), min(count, storage.nbytes())
    fresh, nothing = (memory.empty(device, (n,), (), torch.uint8) for n in (count, 0))
    if kept:
        fresh[:kept].copy_(nothing.new_empty(0).set_(storage)[:kept])
    storage._swap_data_ptr_(nothing.untyped_storage())
    storage._swap_data_ptr_(fresh.untyped_storage())


@_kernel("set_.source_Storage_storage_offset")
def _set(self: Any, source: Any, offset: int, size: Any, stride: Any = ()) -> Any:
    if min((*size, *stride, offset)) < 0:
        raise RuntimeError(f"a tensor cannot have shape {size}, strides {stride}, offset {offset}")
    steps = zip(size, stride or dense_strides(size), strict=True)
    needed = 0 if 0 in size else (offset + 1 + sum((n - 1) * s for n, s in steps)) * self.itemsize
    if needed > source.nbytes():
        resize_storage(source, needed)
    _set_storage.call_boxed(_CPU, self, source, offset, size, stride)
    return self


@_kernel("set_")
def _set_empty(self: Any) -> Any:
    return self.set_(self.new_empty(0))


@_kernel("resize_")
def _resize(self: Any, size: Any, *, memory_format: Any = None) -> Any:
    if memory_format is None and self.shape == tuple(size):
        return self
    strides = _strides(size, memory_format)
    return _set(self, self.untyped_storage(), self.storage_offset(), size, strides)


def _copy_on(device: Device, target: Any, source: Any) -> None:
    outer, thread.device = thread.device, device
    try:
        F.copy(target, source, out=target)
    except AclError as error:
        raise RuntimeError(str(error)) from None
    finally:
        thread.device = outer


def _upload(target: Any, source: Any, non_blocking: bool) -> None:
    device, values = state.device_of(target.device), host_array(source)
    stream = state.current_stream(device)
    is_replayed = _is_replayed(stream, source, non_blocking)
    if observers and not non_blocking:
        tell("blocks", "aclrtMemcpy")
    if is_snapshot := not is_replayed and (non_blocking or not source.ndim):
        is_guarded = non_blocking and any(each.guards_host for each in observers)
        if not (is_guarded and source.is_pinned()):  # an NPU reads pinned memory later
            values = values.copy()  # the caller may change it at once
    _copy_on(device, device_array(target), values)
    if not (is_replayed or is_snapshot):
        state.synchronize(stream)


def _is_replayed(stream: Stream, host: Any, non_blocking: bool) -> bool:
    """Whether a graph captures the copy, and makes it anew at each replay."""
    if stream._capture is None or not (non_blocking and host.is_pinned()):
        return False
    stream._capture._tensors.append(host.untyped_storage())
    return True


def _move(target: Any, source: Any, non_blocking: bool) -> None:
    """Copies stored values on the current stream, of the source's device if that is one."""
    if target.ndim > MAX_RANK:
        for pair in zip(target, source.expand_as(target), strict=True):
            _move(*pair, non_blocking)
    elif state.traces and get_ident() in state.traces:
        F.copy(target, source, out=target)
    elif source.is_cpu:
        _upload(target, source, non_blocking)
    elif target.is_cpu:
        stream = state.current_stream(state.device_of(source.device))
        _copy_on(stream._device, host_array(target), device_array(source))
        if not _is_replayed(stream, target, non_blocking):
            state.synchronize(stream)
    else:
        device, other = state.device_of(source.device), state.device_of(target.device)
        if other is not device:
            state.synchronize(state.current_stream(other))
        _copy_on(device, device_array(target), device_array(source))
        if other is not device:
            state.synchronize(state.current_stream(device))


@_kernel("_copy_from")
def copy_from(source: Any, target: Any, non_blocking: bool = False) -> Any:
    to, values = plain_array(target), plain_array(source)
    is_usual = to is not None and values is not None and to.ndim <= MAX_RANK and not HAS_SEVERAL
    if is_usual and not source.is_complex() and not state.traces:
        _copy_on(thread.device, to, values)
        return target
    conjugates, negates = source.is_conj() != target.is_conj(), source.is_neg() != target.is_neg()
    result = target
    if source.dtype not in DTYPES or target.dtype not in DTYPES:
        if source.dtype != target.dtype:  # only the CPU can convert these
            source = source.cpu().to(target.dtype)
        source, target = (t.view(_RAW[t.itemsize]) for t in (source, target))
    elif source.is_complex() and not target.is_complex() and target.dtype is not torch.bool:
        source, conjugates = torch.view_as_real(_stored(source))[..., 0], False
    if (conjugates and source.is_complex()) or negates:
        source = _stored(source)
        source = torch.conj_physical(source) if conjugates else source
        source = torch.neg(source) if negates else source
    _move(target, source, non_blocking)
    return result


def _stored(tensor: Any) -> Any:
    """A view without the bits for conjugation and negation."""
    view = tensor.as_strided(tensor.shape, tensor.stride())
    torch._C._set_conj(view, False)
    torch._C._set_neg(view, False)
    return view


@_kernel("_copy_from_and_resize")
def _copy_from_and_resize(source: Any, target: Any) -> Any:
    return copy_from(source, target.resize_(source.shape))


@_kernel("_local_scalar_dense")
def _item(self: Any) -> Any:
    if not observers and self.numel() == 1 and (array := plain_array(self)) is not None:
        device = state.device_of(self.device) if HAS_SEVERAL else thread.device
        state.synchronize(state.current_stream(device))
        return array.item()
    return copy_from(self, torch.empty(self.shape, dtype=self.dtype, device="cpu")).item()


for _name in _VIEWS:
    borrow(_name)
for _key in ("Conjugate", "Negative"):
    library().impl("_copy_from", torch.library.fallthrough_kernel, _key)
