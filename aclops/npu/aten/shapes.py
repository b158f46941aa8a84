"""Copies in another shape, dtype or place."""

from __future__ import annotations

from typing import Any

import torch

from aclops.core.view import MAX_RANK
from aclops.executor.device import thread
from aclops.npu import memory
from aclops.npu.arrays import DTYPES
from aclops.npu.aten.creation import stays_plain
from aclops.npu.binding import binds, overload
from aclops.npu.composites import decomposed, widens
from aclops.npu.conventions import dense_order
from aclops.npu.declared import bind_as
from aclops.npu.fallback import substitute
from aclops.npu.functions import F

_KEEP_ROW_MAJOR = (None, torch.preserve_format, torch.contiguous_format)
_REAL = {dtype for dtype in DTYPES if not dtype.is_complex}

bind_as("unfold_grad", "unfold_backward")


@widens("repeat_interleave.self_int")
def _repeat_evenly(*args: Any, **kwargs: Any) -> Any:
    """PyTorch makes it of views and a copy, which a chip's rules for the operator would miss."""
    substitute(op := overload("repeat_interleave.self_int"), args, kwargs)
    return decomposed(op, *args, **kwargs)


@binds("repeat_interleave.Tensor")
def _repeated_positions(repeats: Any, *, output_size: int | None = None) -> Any:
    positions = F.arange(repeats.numel(), dtype=repeats.dtype)
    return F.repeat_interleave(positions, repeats, 0, output_size=output_size)


def _row_major_or_channels_last(result: Any) -> Any:
    last = torch.channels_last_3d if result.ndim == 5 else torch.channels_last
    return result if result.is_contiguous(memory_format=last) else result.contiguous()


binds("roll")(lambda *arguments: _row_major_or_channels_last(F.roll(*arguments)))
binds("constant_pad_nd")(lambda *given: _row_major_or_channels_last(F.constant_pad_nd(*given)))


def _copy(self: Any, dtype: Any, memory_format: Any) -> Any:
    """A copy in one call, or None if that would not give PyTorch's layout."""
    is_plain = self.dtype in _REAL and dtype in _REAL and self.ndim <= MAX_RANK
    if not is_plain or self.is_neg() or memory_format not in _KEEP_ROW_MAJOR:
        return None
    if self.is_contiguous():
        return F.cast(self, dtype)
    shape, strides = self.shape, () if memory_format == torch.contiguous_format else self.stride()
    if strides and dense_order(shape, strides) is None:
        return None
    F.copy(out := memory.empty(thread.device, shape, strides, dtype), self, out=out)
    return out


@binds("clone")
def _clone(self: Any, *, memory_format: Any = None) -> Any:
    if (copy := _copy(self, self.dtype, memory_format)) is not None:
        return copy
    return torch.empty_like(self, memory_format=memory_format).copy_(self)


@binds("_to_copy")
def _to_copy(self: Any, *, non_blocking: bool = False, **options: Any) -> Any:
    """PyTorch's own asks for pinned memory if a copy to the CPU need not block."""
    if stays_plain(self, options):
        copy = _copy(self, options.get("dtype") or self.dtype, options.get("memory_format"))
        if copy is not None:
            return copy
    return torch.empty_like(self, **options).copy_(self, non_blocking)
