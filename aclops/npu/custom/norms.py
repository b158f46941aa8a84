"""RMS, layer and group norms."""

from __future__ import annotations

import math
from typing import Any

import torch

from aclops.npu.custom.define import composite, kernel, like, named, ops, require
from aclops.npu.functions import F

aten = torch.ops.aten


def _statistic(input: Any, gamma: Any) -> Any:
    shape = (*input.shape[: input.ndim - gamma.ndim], *[1] * gamma.ndim)
    return input.new_empty(shape, dtype=torch.promote_types(input.dtype, torch.float32))


@kernel(
    "npu_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)",
    lambda self, gamma: (like(self), _statistic(self, gamma)),
    lambda grad, self, gamma, results: named(
        "self gamma", ops.npu_rms_norm_backward(grad, self, gamma, results[1])
    ),
)
def _rms_norm(self: Any, gamma: Any, epsilon: float) -> Any:
    return tuple(F.native_rms_norm(self, gamma, epsilon))


@kernel(
    "npu_rms_norm_backward(Tensor dy, Tensor self, Tensor gamma, Tensor rstd) -> (Tensor, Tensor)",
    lambda self, gamma: like(self, gamma),
)
def _rms_norm_backward(dy: Any, self: Any, gamma: Any, rstd: Any) -> Any:
    return tuple(F.rms_norm_grad(dy, self, rstd, gamma))


@kernel(
    "npu_gemma_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)",
    lambda self, gamma: (like(self), _statistic(self, gamma)),
    lambda grad, self, gamma, results: named(
        "self gamma",
        ops.npu_rms_norm_backward(grad, self, gamma.to(results[1].dtype) + 1, results[1]),
    ),
)
def _gemma_rms_norm(self: Any, gamma: Any, epsilon: float) -> Any:
    return tuple(F.gemma_rms_norm(self, gamma, epsilon))


def _add_rms_norm_gradients(grads: Any, gamma: Any, results: Any) -> Any:
    to_sum, to_gamma = ops.npu_rms_norm_backward(grads[0], results[2], gamma, results[1])
    return dict.fromkeys(("x1", "x2"), to_sum + grads[1]) | {"gamma": to_gamma}


@kernel(
    """npu_add_rms_norm(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06)
    -> (Tensor, Tensor, Tensor)""",
    lambda x1, gamma: (like(x1), _statistic(x1, gamma), like(x1)),
    _add_rms_norm_gradients,
    differentiable=(0, 2),
)
def _add_rms_norm(x1: Any, x2: Any, gamma: Any, epsilon: float) -> Any:
    return tuple(F.add_rms_norm(x1, x2, gamma, epsilon))


@kernel(
    """npu_add_rms_norm_v2(Tensor(a!) x1, Tensor(b!) x2, Tensor gamma, float epsilon=1e-06)
    -> Tensor""",
    lambda x1, gamma: _statistic(x1, gamma),
)
def _add_rms_norm_in_place(x1: Any, x2: Any, gamma: Any, epsilon: float) -> Any:
    """The norm replaces `x1`, and the sum `x2`."""
    F.add_rms_norm(x1, x2, gamma, epsilon, out=(x1, rstd := _statistic(x1, gamma), x2))
    return rstd


@composite(
    """npu_add_rms_norm_v2_functional(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06)
    -> (Tensor, Tensor, Tensor)"""
)
def _add_rms_norm_rstd_first(x1: Any, x2: Any, gamma: Any, epsilon: float) -> Any:
    out, rstd, total = ops.npu_add_rms_norm(x1, x2, gamma, epsilon)
    return rstd, out, total


@kernel(
    """npu_add_layer_norm(Tensor x1, Tensor x2, Tensor gamma, Tensor beta, float epsilon=1e-05,
    bool additional_output=False) -> (Tensor, Tensor, Tensor, Tensor)""",
    lambda x1, gamma: (like(x1), _statistic(x1, gamma), _statistic(x1, gamma), like(x1)),
    lambda grads, x1, x2, gamma, results: named(
        "x1 x2 gamma beta",
        ops.npu_add_layer_norm_backward(grads[0], x1, x2, results[2], results[1], gamma, grads[1]),
    ),
    differentiable=(0, 3),
)
def _add_layer_norm(
    x1: Any, x2: Any, gamma: Any, beta: Any, epsilon: float, additional_output: bool
) -> Any:
    """The sum is filled in even without `additional_output`, which only allows it not to be."""
    return tuple(F.add_layer_norm(x1, x2, gamma, beta, eps=epsilon))


@kernel(
    """npu_add_layer_norm_backward(Tensor? dy_opt, Tensor x1, Tensor x2, Tensor rstd, Tensor mean,
    Tensor gamma, Tensor? dsum_opt) -> (Tensor, Tensor, Tensor, Tensor)""",
    lambda x1, x2, gamma: like(x1, x2, gamma, gamma),
)
def _add_layer_norm_backward(
    dy_opt: Any, x1: Any, x2: Any, rstd: Any, mean: Any, gamma: Any, dsum_opt: Any
) -> Any:
    grad = F.zeros_like(x1) if dy_opt is None else dy_opt
    to_sum, to_gamma, to_beta = F.add_layer_norm_grad(grad, x1, x2, rstd, mean, gamma, dsum_opt)
    return to_sum, to_sum.clone(), to_gamma, to_beta


@composite(
    """npu_layer_norm_eval(Tensor input, int[] normalized_shape, Tensor? weight=None,
    Tensor? bias=None, float eps=1e-05) -> Tensor"""
)
def _layer_norm_eval(input: Any, normalized_shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    return torch.layer_norm(input, normalized_shape, weight, bias, eps)


@kernel(
    """npu_deep_norm(Tensor x, Tensor gx, Tensor beta, Tensor gamma, float alpha=0.3,
    float epsilon=1e-06) -> (Tensor, Tensor, Tensor)""",
    lambda x, gamma: (_statistic(x, gamma), _statistic(x, gamma), like(x)),
    lambda grad, x, gx, gamma, results, alpha: named(
        "x gx beta gamma", ops.npu_deep_norm_backward(grad, x, gx, gamma, *results[:2], alpha)
    ),
    differentiable=(2,),
)
def _deep_norm(x: Any, gx: Any, beta: Any, gamma: Any, alpha: float, epsilon: float) -> Any:
    return tuple(F.deep_norm(x, gx, beta, gamma, alpha, epsilon))


@kernel(
    """npu_deep_norm_backward(Tensor dy, Tensor x, Tensor gx, Tensor gamma, Tensor mean,
    Tensor rstd, float alpha=0.3) -> (Tensor, Tensor, Tensor, Tensor)""",
    lambda x, gamma, mean: like(x, x, *[gamma.to(mean.dtype)] * 2),
)
def _deep_norm_backward(
    dy: Any, x: Any, gx: Any, gamma: Any, mean: Any, rstd: Any, alpha: float
) -> Any:
    return tuple(F.deep_norm_grad(dy, x, gx, gamma, mean, rstd, alpha))


@kernel(
    """npu_add_rms_norm_cast(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06)
    -> (Tensor, Tensor, Tensor, Tensor)""",
    lambda x1, gamma: (*like(x1.float(), x1), _statistic(x1, gamma), like(x1)),
)
def _add_rms_norm_cast(x1: Any, x2: Any, gamma: Any, epsilon: float) -> Any:
    return tuple(F.add_rms_norm_cast(x1, x2, gamma, epsilon))


def _sizes(input: Any, groups: int) -> tuple[int, ...]:
    return *input.shape[:2], math.prod(input.shape[2:]), groups


def _group_norm_silu_gradients(
    grad: Any, input: Any, weight: Any, bias: Any, group: int, eps: float
) -> Any:
    input, sizes = input.contiguous(), _sizes(input, group)
    normalised, mean, rstd = aten.native_group_norm(input, weight, bias, *sizes, eps)
    grad, mask = aten.silu_backward(grad, normalised), [True, weight is not None, bias is not None]
    found = aten.native_group_norm_backward(grad, input, mean, rstd, weight, *sizes, mask)
    return named("input weight bias", found)


def _by_group(input: Any, weight: Any, group: int) -> Any:
    return (input if weight is None else weight).new_empty((input.shape[0], group))


@kernel(
    """npu_group_norm_silu(Tensor input, Tensor? weight, Tensor? bias, int group,
    float eps=1e-05) -> (Tensor, Tensor, Tensor)""",
    lambda input, weight, group: like(input, *[_by_group(input, weight, group)] * 2),
    _group_norm_silu_gradients,
)
def _group_norm_silu(input: Any, weight: Any, bias: Any, group: int, eps: float) -> Any:
    out, *statistics = F.group_norm_silu(input, weight, bias, group, eps)
    return out, *(each.to((input if weight is None else weight).dtype) for each in statistics)


def _group_norm_swish_gradients(
    grad: Any, input: Any, num_groups: int, weight: Any, bias: Any, results: Any, swish_scale: Any
) -> Any:
    saved = input, num_groups, weight, bias, *results[1:], [True] * 3, swish_scale
    return named("input weight bias", ops.npu_group_norm_swish_grad(grad, *saved))


@kernel(
    """npu_group_norm_swish(Tensor input, int num_groups, Tensor weight, Tensor bias,
    float? eps=1e-5, float? swish_scale=1.0) -> (Tensor, Tensor, Tensor)""",
    lambda input, weight, num_groups: like(input, *[_by_group(input, weight, num_groups)] * 2),
    _group_norm_swish_gradients,
)
def _group_norm_swish(
    input: Any, num_groups: int, weight: Any, bias: Any, eps: Any, swish_scale: Any
) -> Any:
    settings = 1e-5 if eps is None else eps, 1.0 if swish_scale is None else swish_scale
    out, *statistics = F.group_norm_swish(input, weight, bias, num_groups, *settings)
    return out, *(each.to(weight.dtype) for each in statistics)


@kernel(
    """npu_group_norm_swish_grad(Tensor grad, Tensor input, int num_groups, Tensor weight,
    Tensor bias, Tensor mean, Tensor rstd, bool[3] grad_input_mask, float? swish_scale=1.0)
    -> (Tensor, Tensor, Tensor)""",
    lambda input, weight, bias: like(input, weight, bias),
)
def _group_norm_swish_grad(
    grad: Any, input: Any, num_groups: int, weight: Any, bias: Any, mean: Any, rstd: Any,
    grad_input_mask: Any, swish_scale: Any,
) -> Any:  # fmt: skip
    """A gradient that the mask declines may hold anything, and so holds its value too."""
    scale = 1.0 if swish_scale is None else swish_scale
    return tuple(F.group_norm_swish_grad(grad, input, mean, rstd, weight, bias, num_groups, scale))


@kernel(
    "batch_norm_reduce(Tensor input, float eps) -> (Tensor, Tensor)",
    lambda input: like(*[input.new_empty(input.shape[1], dtype=torch.float32)] * 2),
    lambda grads, input: {"input": (grads[0] + 2 * grads[1] * input.movedim(1, -1)).movedim(-1, 1)},
    differentiable=(0, 1),
)
def _batch_norm_reduce(input: Any, eps: float) -> Any:
    """Each channel's sum and sum of squares, on which `eps` has no bearing."""
    require(input.ndim > 1, f"a {input.ndim}-dim input tensor has no axis of channels")
    return tuple(each.float() for each in F.batch_norm_reduce(input))


@composite(
    "npu_renorm_backward(Tensor grad, Tensor self, Scalar p, int dim, Scalar maxnorm) -> Tensor"
)
def _renorm_backward(grad: Any, self: Any, p: float, dim: int, maxnorm: float) -> Any:
    require(self.ndim > 1 and p > 0, f"renorm needs rank 2 or more and p > 0, but p is {p}")
    x = self.to(torch.promote_types(self.dtype, torch.float32)).movedim(dim, 0)
    grad, axes = grad.to(x.dtype).movedim(dim, 0), list(range(1, x.ndim))
    norm = torch.linalg.vector_norm(x, p, axes, keepdim=True)
    if p == math.inf:
        ties = (x.abs() == norm).to(x.dtype)
        slope = ties / ties.sum(axes, keepdim=True)
    else:
        slope = (x.abs() / norm).pow(p - 1).masked_fill(x == 0, 0)
    inverse = 1 / (norm + 1e-7)  # as `torch.renorm` has it
    across = inverse * x.sgn() * slope * (x.conj() * grad).sum(axes, keepdim=True).real
    scaled = maxnorm * inverse * (grad - across)
    return torch.where(norm > maxnorm, scaled, grad).movedim(0, dim).to(self.dtype)


@composite(
    """batch_norm_gather_stats_update(Tensor input, Tensor mean, Tensor invstd,
    Tensor(a!)? running_mean, Tensor(b!)? running_var, float momentum, float eps, Tensor counts)
    -> (Tensor, Tensor)"""
)
def _gather_stats_update(
    input: Any, mean: Any, invstd: Any, running_mean: Any, running_var: Any, momentum: float,
    eps: float, counts: Any,
) -> Any:  # fmt: skip
    """Despite their names, `mean` and `invstd` have each rank's results of `batch_norm_reduce`."""
    require(mean.shape[1:] == input.shape[1:2], "mean must have a column for each channel")
    average, square = (sums.float().sum(0) / counts.float().sum() for sums in (mean, invstd))
    variance = square - average * average
    for running, value in ((running_mean, average), (running_var, variance)):
        if running is not None:
            running.copy_(running.float().lerp(value, momentum))
    return average.to(mean.dtype), (variance + eps).rsqrt().to(mean.dtype)
