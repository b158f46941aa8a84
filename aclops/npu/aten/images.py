"""Pooling, patches and grid sampling, where the declarations do not bind them."""

from __future__ import annotations

import math
from typing import Any

import torch

from aclops.core.status import invalid
from aclops.npu.adapters import masked_results
from aclops.npu.binding import binds, write
from aclops.npu.conventions import as_images
from aclops.npu.declared import bind_as
from aclops.npu.functions import F

bind_as("unfold", "im2col")
bind_as("fold", "col2im")
bind_as("affine_grid", "affine_grid_generator")


@binds("grid_sampler_2d_backward")
def _sampler_2d_backward(*args: Any) -> Any:
    return masked_results(F.grid_sampler_2d_backward, args[-1], *args[:-1])


@binds("grid_sampler_3d_backward")
def _sampler_3d_backward(*args: Any) -> Any:
    return masked_results(F.grid_sampler_3d_backward, args[-1], *args[:-1])


@binds("max_unpool2d", "max_unpool3d")
def _unpool(self: Any, indices: Any, output_size: Any, *window: Any) -> Any:
    """The stride and padding that the second takes have no effect on the CPU either."""
    rank = 3 if window else 2
    if len(output_size) != rank or self.ndim - rank not in (1, 2) or self.shape != indices.shape:
        shapes = f"self {tuple(self.shape)} and indices {tuple(indices.shape)}"
        raise invalid(f"{shapes} cannot be unpooled to {output_size}")
    out = self.new_zeros((*self.shape[:-rank], *output_size))
    planes = out.view(*self.shape[:-rank], math.prod(output_size))
    F.scatter(planes, -1, indices.flatten(-rank), self.flatten(-rank), out=planes)
    return out


@binds("adaptive_max_pool2d")
def _adaptive_max_2d(self: Any, output_size: Any) -> Any:
    return as_images(F.adaptive_max_pool2d(self, output_size, return_indices=True), self)


@binds("adaptive_max_pool3d")
def _adaptive_max_3d(self: Any, output_size: Any) -> Any:
    return as_images(F.adaptive_max_pool3d(self, output_size, return_indices=True), self)


def _bind_out(name: str, functional: str) -> None:
    """Its other form has another name."""
    op = getattr(torch.ops.aten, functional)
    binds(name)(lambda *args, **out: write(*out.values(), op(*args)))


_bind_out("adaptive_avg_pool2d.out", "_adaptive_avg_pool2d")
_bind_out("adaptive_avg_pool3d.out", "_adaptive_avg_pool3d")
_bind_out("adaptive_avg_pool3d_backward.grad_input", "_adaptive_avg_pool3d_backward")
