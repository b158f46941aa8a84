"""Activations, norms, dropout and pools of `torch.nn.functional`."""

from __future__ import annotations

import math
from typing import Any

from aclops.composite import create, views
from aclops.composite.declare import Tensor, computes, integers, moves
from aclops.core.tracing import F
from aclops.ops.checks import require

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@moves
def relu6(input: Tensor) -> Tensor:
    """Clamped from 0 to 6."""
    return F.hardtanh(input, 0, 6)


@moves
def selu(input: Tensor) -> Tensor:
    """The ELU that keeps a mean of 0 and a variance of 1."""
    return F.elu(input, _SELU_ALPHA, scale=_SELU_SCALE)


@computes
def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)."""
    return input / (F.abs(input) + 1)


@computes
def tanhshrink(input: Tensor) -> Tensor:
    """x - tanh(x)."""
    return input - F.tanh(input)


@moves
def softmin(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """The softmax of the negated input."""
    return F.softmax(-input, dim, dtype)


@computes
def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, *,
    generator: Any = None,
) -> Tensor:  # fmt: skip
    """A leaky ReLU with slopes that are uniform in training, and otherwise their mean."""
    if not training:
        return F.leaky_relu(input, (lower + upper) / 2)
    slopes = F.uniform(create.empty_like(input), lower, upper, generator=generator)
    return F.where(input > 0, input, input * slopes)


@computes
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, dim: int = -1, *, generator: Any = None
) -> Tensor:
    """A sample of a category. With `hard` it is one-hot, but has the gradient of the soft one."""
    noise = F.log(F.exponential(create.empty_like(logits), generator=generator))
    soft = F.softmax((logits - noise) / tau, dim)
    if not hard:
        return soft
    chosen = F.scatter(create.empty_like(soft), dim, F.argmax(soft, dim, True), 1.0)
    return chosen + (soft - views.detach(soft))


@computes
def normalize(input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Tensor:
    """Divided by its p-norm along `dim`, or by `eps` if that is greater."""
    return input / F.clamp_min(F.linalg_vector_norm(input, p, dim, True), eps)


@computes
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The dot product of the two, once each is normalised."""
    a, b = (normalize(x, 2, dim, eps) for x in views.broadcast_tensors(x1, x2))
    return F.sum(a * b, dim)


@computes
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of `x1 - x2 + eps` along the last axis."""
    return F.linalg_vector_norm(x1 - x2 + eps, p, -1, keepdim)


@moves
def instance_norm(
    input: Tensor, running_mean: Tensor | None = None, running_var: Tensor | None = None,
    weight: Tensor | None = None, bias: Tensor | None = None, use_input_stats: bool = True,
    momentum: float = 0.1, eps: float = 1e-5,
) -> Tensor:  # fmt: skip
    """Normalises each channel of each sample, and updates any running statistics in place."""
    if not use_input_stats:
        return F.batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    require(input.ndim >= 3, f"input has shape {input.shape}, but needs 3 axes or more")
    for running, statistic in (running_mean, F.mean), (running_var, F.var):
        if running is not None:
            seen = F.mean(statistic(views.flatten(views.detach(input), 2), 2), 0)
            F.lerp(running, F.cast(seen, running.dtype), momentum, out=running)
    return F.group_norm(input, input.shape[1], weight, bias, eps)


def _drop_channels(input: Tensor, p: float, training: bool, generator: Any, axes: int) -> Tensor:
    is_known = input.ndim - axes in (1, 2)
    require(is_known, f"input has shape {input.shape}, but needs {axes + 1} or {axes + 2} axes")
    kept = create.ones([*input.shape[:-axes], *[1] * axes], dtype=input.dtype)
    return input * F.dropout(kept, p, training, generator=generator)


@computes
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, *, generator: Any = None
) -> Tensor:
    """Dropout of whole channels, which have one axis."""
    return _drop_channels(input, p, training, generator, 1)


@computes
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, *, generator: Any = None
) -> Tensor:
    """Dropout of whole channels. As in PyTorch, a tensor of 3 axes is a batch of sequences."""
    return _drop_channels(input, p, training, generator, 1 if input.ndim == 3 else 2)


@computes
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, *, generator: Any = None
) -> Tensor:
    """Dropout of whole channels, which have three axes."""
    return _drop_channels(input, p, training, generator, 3)


@computes
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, *, generator: Any = None
) -> Tensor:
    """The dropout that keeps the mean and the variance of `selu`."""
    require(0 <= p <= 1, f"p is {p}, but must lie from 0 to 1")
    if not training or p == 1:
        return input * float(not training)
    low = -_SELU_ALPHA * _SELU_SCALE
    is_kept = create.rand_like(input, generator=generator) >= p
    return (F.where(is_kept, input, low) - low * p) / math.sqrt((low * low * p + 1) * (1 - p))


def _lp_pool(axes: int, input: Tensor, p: float, size: Any, stride: Any, ceil_mode: bool) -> Tensor:
    require(p, "norm_type must not be 0")
    window = integers(size, "kernel_size")
    mean = getattr(F, f"avg_pool{axes}d")(F.pow(input, p), size, stride, 0, ceil_mode)
    return F.pow(mean * math.prod(window * axes if len(window) == 1 else window), 1 / p)


@computes
def lp_pool1d(
    input: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Tensor:
    """The p-th root of each window's sum of p-th powers."""
    return _lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


@computes
def lp_pool2d(
    input: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Tensor:
    """`lp_pool1d` over two axes."""
    return _lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


@computes
def lp_pool3d(
    input: Tensor, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Tensor:
    """`lp_pool1d` over three axes."""
    return _lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)
