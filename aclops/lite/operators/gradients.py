"""Losses, and the gradients that have no window."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from aclops.core.tracing import F
from aclops.core.view import Shape
from aclops.lite.errors import need
from aclops.lite.operators.creation import kept_share
from aclops.lite.operators.declare import Role, Site, axis_in, operator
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


_SLOPES: dict[int, Callable[[Site, Any, Any], Any]] = {
    1: lambda _, dy, y: F.threshold_backward(dy, y, 0),
    2: lambda _, y, dy: F.sigmoid_backward(dy, y),
    3: lambda _, dy, x: F.hardtanh_backward(dy, x, 0, 6),
    5: lambda at, dy, x: F.leaky_relu_backward(dy, x, at.alpha),
    10: lambda _, y, dy: F.tanh_backward(dy, y),
    12: lambda _, dy, x: F.hardswish_backward(dy, x),
    13: lambda _, dy, x: F.hardsigmoid_backward(dy, x),
    19: lambda _, dy, x: F.gelu_backward(dy, x),
}


@operator("ActivationGrad", role=Role.GRADIENT, ignores="alpha", activation_type=tuple(_SLOPES))
def _activation_gradient(at: Site, first: Any, second: Any, _result: Any = None) -> Any:
    return _SLOPES[at.activation_type](at, first, _like(first, second))


@operator("AbsGrad", role=Role.GRADIENT)
def _abs_gradient(_: Site, x: Any, dy: Any) -> Any:
    return F.sign(x) * _like(x, dy)


@operator("BiasAddGrad", role=Role.GRADIENT)
def _bias_gradient(_: Site, dy: Any) -> Any:
    return dy.sum(tuple(range(dy.ndim - 1))) if dy.ndim > 1 else dy


@operator("SigmoidCrossEntropyWithLogits", role=Role.LOSS)
def _sigmoid_cross_entropy(_: Site, logits: Any, labels: Any) -> Any:
    return F.binary_cross_entropy_with_logits(logits, _like(logits, labels), reduction="none")


@operator("SigmoidCrossEntropyWithLogitsGrad", role=Role.GRADIENT)
def _sigmoid_cross_entropy_gradient(_: Site, logits: Any, labels: Any, dloss: Any) -> Any:
    return (F.sigmoid(logits) - _like(logits, labels)) * _like(logits, dloss)


@operator("SmoothL1Loss", role=Role.LOSS)
def _smooth_l1(at: Site, x: Any, target: Any) -> Any:
    return F.smooth_l1_loss(x, _like(x, target), reduction="none", beta=at.beta)


@operator("SmoothL1LossGrad", role=Role.GRADIENT)
def _smooth_l1_gradient(at: Site, x: Any, target: Any, dloss: Any) -> Any:
    return F.smooth_l1_loss_backward(_like(x, dloss), x, _like(x, target), "none", at.beta)


def _picks(logits: Any, labels: Any, weights: Any) -> tuple[Any, Any]:
    """The labels as a column, and their weights."""
    fits = logits.ndim == 2 and labels.size == len(logits) and weights.size == logits.shape[1]
    need(fits, f"the labels or the weights do not suit logits of shape {list(logits.shape)}")
    return labels.reshape(-1, 1), F.index_select(weights.reshape(-1), 0, labels.reshape(-1))


@operator("NLLLoss", role=Role.LOSS, reduction=range(3))
def _nll(at: Site, logits: Any, labels: Any, weights: Any) -> Any:
    column, shares = _picks(logits, labels, weights)
    losses, total = -F.gather(logits, 1, column)[:, 0] * shares, shares.sum()
    if at.reduction == _EACH:
        return losses, total
    return losses.sum() / total if at.reduction == _MEAN else losses.sum(), total


@operator("NLLLossGrad", role=Role.GRADIENT, reduction=range(3))
def _nll_gradient(at: Site, logits: Any, dloss: Any, labels: Any, weights: Any, total: Any) -> Any:
    column, shares = _picks(logits, labels, weights)
    slopes = -shares * dloss.reshape(len(logits) if at.reduction == _EACH else ())
    slopes = slopes / total.reshape(()) if at.reduction == _MEAN else slopes
    return F.scatter(F.zeros_like(logits), 1, column, slopes[:, None])


@operator("LayerNormGrad", role=Role.GRADIENT)
def _layer_norm_gradient(at: Site, x: Any, dy: Any, variance: Any, mean: Any, gamma: Any) -> Any:
    """The node does not have the layer's epsilon."""
    first = axis_in(x, at.begin_norm_axis, "begin_norm_axis")
    spanned = x.shape[axis_in(x, at.begin_params_axis, "begin_params_axis") :]
    axes, dy = tuple(range(first, x.ndim)), _like(x, dy)
    mean, variance = (v.reshape(x.shape[:first] + (1,) * len(axes)) for v in (mean, variance))
    factor, slope = F.rsqrt(variance + _TINY), dy * gamma.reshape(spanned)
    normed = (x - mean) * factor
    dx = slope - F.mean(slope, axes, True) - normed * F.mean(slope * normed, axes, True)
    return dx * factor, *(_summed_to(spanned, y).reshape(gamma.shape) for y in (dy * normed, dy))


def _summed_to(shape: Shape, gradient: Any) -> Any:
    """Undoes broadcasting."""
    lined = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(k for k, n in enumerate(lined[: gradient.ndim]) if n != gradient.shape[k])
    return (gradient.sum(axes) if axes else gradient).reshape(shape)


def _binary_gradient(name: str, slopes: Callable[[Any, Any, Any], tuple[Any, Any]]) -> None:
    @operator(name, role=Role.GRADIENT)
    def body(_: Site, dy: Any, a: Any, b: Any) -> Any:
        return tuple(map(_summed_to, (a.shape, b.shape), slopes(dy, a, b)))


_binary_gradient("AddGrad", lambda dy, a, b: (dy, dy))
_binary_gradient("SubGrad", lambda dy, a, b: (dy, -dy))
_binary_gradient("MulGrad", lambda dy, a, b: (dy * b, dy * a))
_binary_gradient("DivGrad", lambda dy, a, b: (dy / b, -dy * a / (b * b)))


def _extreme_gradient(name: str, beats: Callable[[Any, Any], Any]) -> None:
    @operator(name, role=Role.GRADIENT, ignores="grad_x grad_y")
    def body(_: Site, a: Any, b: Any, dy: Any) -> Any:
        """A tie goes to the second."""
        slopes = F.where(beats(a, b), dy, 0), F.where(beats(a, b), 0, dy)
        return tuple(map(_summed_to, (a.shape, b.shape), slopes))


_extreme_gradient("MaximumGrad", F.gt)
_extreme_gradient("MinimumGrad", F.lt)

_UNARY: dict[str, Callable[..., Any]] = {
    "NegGrad": lambda _, dy: -dy,
    "LogGrad": lambda _, dy, x: dy / _like(dy, x),
    "SqrtGrad": lambda _, y, dy: 0.5 * _like(y, dy) / y,
    "RsqrtGrad": lambda _, y, dy: -0.5 * _like(y, dy) * y * y * y,
    "DropoutGrad": lambda at, dy, mask: dy * _like(dy, mask) / kept_share(at),
}
for _name, _body in _UNARY.items():
    operator(_name, role=Role.GRADIENT)(_body)


@operator("PowerGrad", role=Role.GRADIENT)
def _power_gradient(at: Site, dy: Any, x: Any) -> Any:
    return dy * (at.scale * at.power) * F.pow(_like(dy, x) * at.scale + at.shift, at.power - 1)
