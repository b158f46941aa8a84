"""Copies in another shape, dtype or place."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.binding import binds
from aclops.npu.declared import bind_as
from aclops.npu.functions import F

bind_as("unfold_grad", "unfold_backward")


@binds("repeat_interleave.Tensor")
def _repeated_positions(repeats: Any, *, output_size: int | None = None) -> Any:
    positions = F.arange(repeats.numel(), dtype=repeats.dtype)
    return F.repeat_interleave(positions, repeats, 0, output_size=output_size)


@binds("_to_copy")
def _to_copy(self: Any, *, non_blocking: bool = False, **options: Any) -> Any:
    """PyTorch's own asks for pinned memory if a copy to the CPU need not block."""
    return torch.empty_like(self, **options).copy_(self, non_blocking)
