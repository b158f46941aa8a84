"""Fills and factories."""

from __future__ import annotations

import math
from typing import Any

import torch

from aclops.core.status import invalid
from aclops.executor.device import thread
from aclops.executor.observers import stands_in
from aclops.npu import memory
from aclops.npu.arrays import plain_array
from aclops.npu.aten.storage import empty
from aclops.npu.binding import binds, overload
from aclops.npu.functions import F

_KEPT = None, torch.preserve_format


def _distinct(tensor: Any) -> list[Any]:
    """Parts that do not overlap themselves. Any tensor may be filled, though not written."""
    if tensor.is_contiguous():
        return [tensor]
    axes, reach = [(s, n) for s, n in zip(tensor.stride(), tensor.shape, strict=True) if s], 0
    axes.sort()
    tensor = tensor.as_strided([n for _, n in axes], [stride for stride, _ in axes])
    for axis, (stride, n) in enumerate(axes):
        if n > 1 and stride <= reach:
            shortest = min((k for k in range(axis + 1) if axes[k][1] > 1), key=lambda k: axes[k][1])
            return [part for each in tensor.unbind(shortest) for part in _distinct(each)]
        reach += stride * (n - 1)
    return [tensor]


@binds("zero_")
def zero_(self: Any) -> Any:
    for target in _distinct(self):
        F.zeros_like(target, out=target)
    return self


@binds("fill_.Scalar", "fill_.Tensor")
def fill_(self: Any, value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.is_cpu and not value.ndim:
        value = value.item()
    for target in _distinct(self):
        F.fill(target, value, out=target)
    return self


def stays_plain(self: Any, options: Any) -> bool:
    """Whether the options of a tensor like `self` leave it on that device, and strided."""
    if "device" in options and options["device"] != self.device:
        return False
    return options.get("layout", torch.strided) is torch.strided and not options.get("pin_memory")


def _composed(name: str, *args: Any, **kwargs: Any) -> Any:
    return overload(name)._op_dk(torch.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)


def _bind_constant(name: str) -> None:
    """PyTorch would compose each of two kernels."""
    alike = f"{name}_like"

    @binds(name)
    def of_size(size: Any, **options: Any) -> Any:
        getattr(F, alike)(out := empty(size, **options), out=out)
        return out

    @binds(f"new_{name}")
    def beside(self: Any, size: Any, *, dtype: Any = None, **options: Any) -> Any:
        if not stays_plain(self, options):
            return _composed(f"new_{name}", self, size, dtype=dtype, **options)
        out = memory.empty(thread.device, size, (), dtype or self.dtype)
        getattr(F, alike)(out, out=out)
        return out

    @binds(alike)
    def like(self: Any, *, dtype: Any = None, memory_format: Any = None, **options: Any) -> Any:
        is_kept = memory_format in _KEPT and dtype in (None, self.dtype) and self.is_contiguous()
        if is_kept and stays_plain(self, options) and plain_array(self) is not None:
            return getattr(F, alike)(self)
        return _composed(alike, self, dtype=dtype, memory_format=memory_format, **options)


_bind_constant("zeros")
_bind_constant("ones")


@binds("scalar_tensor")
def _scalar_tensor(value: Any, **options: Any) -> Any:
    F.fill(out := empty((), **options), value, out=out)
    return out


def dtype_or(default: Any, dtype: Any = None, **place: Any) -> Any:
    """The dtype of a factory's result. It checks the other options."""
    if place.get("pin_memory") or getattr(place.get("device"), "index", None):
        empty((0,), **place)
    return dtype or default


def _stored(out: Any, result: Any) -> Any:
    """A factory's `out` keeps its shape if it has the right number of elements."""
    if out.numel() != result.numel():
        out.resize_(result.shape)
    return out.copy_(result.view(out.shape))


@binds("arange.start", "arange.start_step")
def arange(start: Any, end: Any, step: Any = 1, **options: Any) -> Any:
    is_whole = all(isinstance(number, int) for number in (start, end, step))
    dtype = dtype_or(torch.int64 if is_whole else torch.get_default_dtype(), **options)
    if dtype is torch.int64 and not is_whole and math.isfinite(abs(start + end + step)):
        start, end, step = (int(number.real) for number in (start, end, step))
    return F.arange(start, end, step, dtype=dtype)


@binds("arange")
def _arange_from_zero(end: Any, **options: Any) -> Any:
    return arange(0, end, **options)


@binds("arange.start_out")
def _arange_out(*bounds: Any, out: Any) -> Any:
    return _stored(out, arange(*bounds, dtype=out.dtype))


@binds("range.out")
@stands_in
def _range_out(start: Any, end: Any, step: Any = 1, *, out: Any) -> Any:
    if not step or not 0 <= (steps := (end - start) / step) < 2**63:
        raise invalid(f"a step of {step} does not lead from {start} to {end}")
    positions = F.arange(int(steps) + 1, dtype=torch.float64)
    return _stored(out, F.add(start, positions, alpha=step))


def _spaced_dtype(start: Any, end: Any, options: Any) -> Any:
    default, is_complex = torch.get_default_dtype(), complex in (type(start), type(end))
    return dtype_or(default.to_complex() if is_complex else default, **options)


@binds("linspace")
def linspace(start: Any, end: Any, steps: int, **options: Any) -> Any:
    return F.linspace(start, end, steps, dtype=_spaced_dtype(start, end, options))


@binds("logspace")
def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Any) -> Any:
    return F.logspace(start, end, steps, base, dtype=_spaced_dtype(start, end, options))


@binds("linspace.out")
def _linspace_out(*arguments: Any, out: Any) -> Any:
    return _stored(out, linspace(*arguments, dtype=out.dtype))


@binds("logspace.out")
def _logspace_out(*arguments: Any, out: Any) -> Any:
    return _stored(out, logspace(*arguments, dtype=out.dtype))


@binds("eye", "eye.m")
def eye(*lengths: int, **options: Any) -> Any:
    return F.eye(*lengths, dtype=dtype_or(torch.get_default_dtype(), **options))


@binds("eye.out", "eye.m_out")
def _eye_out(*lengths: int, out: Any) -> Any:
    result = eye(*lengths, dtype=out.dtype)
    return out.resize_(result.shape).copy_(result)


def _triangle_indices(part: Any, row: int, col: int, offset: int = 0, **options: Any) -> Any:
    dtype = dtype_or(torch.int64, **options)
    inside = part(fill_(empty((row, col), dtype=torch.bool), True), offset)
    return F.nonzero(inside).t().contiguous().to(dtype)


binds("tril_indices")(lambda *sizes, **options: _triangle_indices(F.tril, *sizes, **options))
binds("triu_indices")(lambda *sizes, **options: _triangle_indices(F.triu, *sizes, **options))
