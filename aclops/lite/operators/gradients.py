"""Losses, and the gradients that have no window."""

from __future__ import annotations

from typing import Any

from aclops.core.tracing import F
from aclops.lite.errors import need
from aclops.lite.operators.declare import Role, Site, operator
from aclops.lite.operators.elementwise import per_channel
from aclops.lite.operators.layers import channels_last, channels_second

_SUM, _MEAN, _EACH = range(3)
_TINY = 1e-12


def _like(x: Any, other: Any) -> Any:
    """Files are loose about the dims of labels and gradients, but not about their sizes."""
    return other.reshape(x.shape) if other.size == x.size else other


@operator("SoftmaxCrossEntropyWithLogits", role=Role.LOSS)
def _cross_entropy(_: Site, logits: Any, labels: Any) -> Any:
    losses, gradient = F.softmax_cross_entropy_with_logits(logits, _like(logits, labels))
    return losses[:, None], gradient


@operator("SparseSoftmaxCrossEntropyWithLogits", role=Role.LOSS)
def _sparse_cross_entropy(at: Site, logits: Any, labels: Any) -> Any:
    fits = logits.ndim == 2 and logits.size and labels.size == len(logits)
    need(fits, f"the logits have shape {list(logits.shape)}, and the labels {list(labels.shape)}")
    if at.is_grad:
        wanted = F.one_hot(labels.reshape(-1), logits.shape[1])
        return (F.softmax(logits, 1) - wanted) / len(logits)
    return -F.gather(F.log_softmax(logits, 1), 1, labels.reshape(-1, 1)).mean(0)


@operator("BinaryCrossEntropy", role=Role.LOSS, reduction=range(3))
def _binary_cross_entropy(at: Site, p: Any, y: Any, weight: Any = None) -> Any:
    y = _like(p, y)
    losses = -(y * F.log(p + _TINY) + (1 - y) * F.log(1 - p + _TINY))
    losses = losses if weight is None else losses * _like(p, weight)
    if at.reduction == _EACH:
        return losses
    return (losses.mean() if at.reduction == _MEAN else losses.sum())[None]


@operator("BinaryCrossEntropyGrad", role=Role.GRADIENT, reduction=range(3))
def _binary_cross_entropy_gradient(at: Site, p: Any, y: Any, dloss: Any, weight: Any = None) -> Any:
    slope = (p - _like(p, y)) / F.clamp_min(p * (1 - p), _TINY)
    slope = slope * (dloss.reshape(()) if dloss.size == 1 else _like(p, dloss))
    slope = slope if weight is None else slope * _like(p, weight)
    return slope / p.size if at.reduction == _MEAN else slope


@operator("BatchNormGrad", role=Role.GRADIENT)
def _batch_norm_gradient(
    at: Site, dy: Any, x: Any, scale: Any, mean: Any, variance: Any, last: Any = None
) -> Any:
    if "FusedBatchNormGradCPU" in at.name and last is not None:  # it has the offset fourth
        mean, variance = variance, last
    scale, mean, variance = (per_channel(x, v, "a parameter") for v in (scale, mean, variance))
    running = (None, None) if at.is_training else (mean, variance)
    saved = (mean, F.rsqrt(variance + at.epsilon)) if at.is_training else (None, None)
    dx, dscale, doffset = F.batch_norm_backward(
        channels_second(dy), channels_second(x), scale, *running, *saved, at.is_training, at.epsilon
    )
    return channels_last(dx), dscale, doffset


@operator("ActivationGrad", role=Role.GRADIENT, ignores="alpha", activation_type=(1, 2, 3, 10))
def _activation_gradient(at: Site, first: Any, second: Any) -> Any:
    second = _like(first, second)
    if at.activation_type == 1:
        return F.threshold_backward(first, second, 0)
    if at.activation_type == 3:
        return F.hardtanh_backward(first, second, 0, 6)
    # These two take the activation's result first.
    return (F.sigmoid_backward if at.activation_type == 2 else F.tanh_backward)(second, first)


@operator("AbsGrad", role=Role.GRADIENT)
def _abs_gradient(_: Site, x: Any, dy: Any) -> Any:
    return F.sign(x) * _like(x, dy)


@operator("BiasAddGrad", role=Role.GRADIENT)
def _bias_gradient(_: Site, dy: Any) -> Any:
    return dy.sum(tuple(range(dy.ndim - 1))) if dy.ndim > 1 else dy
