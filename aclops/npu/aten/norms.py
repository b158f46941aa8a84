"""Layer, RMS, group, batch and weight norm. As on CUDA, 16-bit tensors have float32 statistics."""

from __future__ import annotations

from typing import Any

import torch

from aclops.executor.device import thread
from aclops.npu import memory
from aclops.npu.adapters import masked_results, with_gaps
from aclops.npu.binding import binds
from aclops.npu.conventions import as_images
from aclops.npu.functions import F


@binds("native_layer_norm_backward")
def _layer_backward(*args: Any) -> Any:
    return masked_results(F.layer_norm_backward, args[-1], *args[:-1])


@binds("native_group_norm_backward")
def _group_backward(*args: Any) -> Any:
    return masked_results(F.group_norm_backward, args[-1], *args[:-1])


def _scale(input: Any, shape: Any, weight: Any) -> Any:
    return input.new_ones(shape) if weight is None else weight


@binds("_fused_rms_norm")
def _rms(input: Any, shape: Any, weight: Any, eps: float | None) -> Any:
    if eps is None:
        eps = torch.finfo(torch.promote_types(input.dtype, torch.float32)).eps
    return F.native_rms_norm(input, _scale(input, shape, weight), eps)


@binds("_fused_rms_norm_backward")
def _rms_backward(grad: Any, input: Any, shape: Any, rstd: Any, weight: Any, mask: Any) -> Any:
    both = F.rms_norm_grad(grad, input, rstd, _scale(input, shape, weight))
    return tuple(found if wanted else None for found, wanted in zip(both, mask, strict=True))


@binds("native_batch_norm", "_native_batch_norm_legit")
def _batch(
    input: Any, weight: Any, bias: Any, mean: Any, var: Any, training: bool, momentum: float,
    eps: float,
) -> Any:  # fmt: skip
    results = F.native_batch_norm(input, weight, bias, mean, var, training, momentum, eps)
    if not training:
        results = results, *[memory.empty(thread.device, (0,), (), mean.dtype) for _ in range(2)]
    out, *saved = results
    return as_images(out, input), *saved


@binds("_native_batch_norm_legit.no_stats")
def _batch_untracked(input: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    return _batch(input, weight, bias, None, None, *settings)


@binds("_batch_norm_with_update")
def _batch_with_update(input: Any, *args: Any) -> Any:
    weight, bias, mean, var, momentum, eps = args
    results = _batch(input, weight, bias, mean, var, True, momentum, eps)
    return *results, input.new_empty(0, dtype=torch.uint8)


@binds("native_batch_norm_backward", "batch_norm_backward")
def _batch_backward(*args: Any) -> Any:
    """The second has one more argument, which is cuDNN's."""
    return masked_results(F.batch_norm_backward, args[9], *args[:9])


@binds("batch_norm_backward_reduce")
def _synchronised_sums(*args: Any) -> Any:
    input_g, weight_g, bias_g = args[5:]
    mask = input_g, input_g, weight_g, bias_g
    return with_gaps(F.batch_norm_backward_reduce(*args) if any(mask) else (), mask)


def _other_axes(tensor: Any, dim: int) -> list[int]:
    return [axis for axis in range(tensor.ndim) if axis != dim]


@binds("_weight_norm_interface")
def _weight_norm(v: Any, g: Any, dim: int = 0) -> Any:
    wide = torch.promote_types(v.dtype, torch.float32)
    axes = _other_axes(v, dim)
    norms = F.linalg_vector_norm(v, 2, axes, True, dtype=wide) if axes else v.abs().to(wide)
    return (v * (g.reshape(norms.shape) / norms)).to(v.dtype), norms.view(g.shape)


@binds("_weight_norm_interface_backward")
def _weight_norm_backward(grad: Any, v: Any, g: Any, norms: Any, dim: int) -> Any:
    axes, terms = _other_axes(v, dim), grad.to(norms.dtype) * v
    sums = terms.sum(axes, keepdim=True) if axes else terms
    norms = norms.reshape(sums.shape)
    to_g = sums / norms
    to_v = g.reshape(sums.shape) / norms * (grad - v * (to_g / norms))
    return to_v.to(v.dtype), to_g.to(g.dtype).view(g.shape)


@binds("batch_norm_backward_elemt")
def _synchronised_backward(*args: Any) -> Any:
    """`SyncBatchNorm` passes the counts as a column."""
    return F.batch_norm_backward_elemt(*args[:-1], args[-1].flatten())


@binds("batch_norm_gather_stats_with_counts")
def _gathered_statistics(input: Any, mean: Any, *args: Any) -> Any:
    return tuple(
        x.to(mean.dtype) for x in F.batch_norm_gather_stats_with_counts(input, mean, *args)
    )
