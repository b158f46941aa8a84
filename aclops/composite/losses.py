"""Losses of `torch.nn.functional`. Each takes a `reduction` of "mean", "sum" or "none"."""

from __future__ import annotations

import math

from aclops.composite import create, layers, views
from aclops.composite.declare import Tensor, computes
from aclops.core.tracing import F
from aclops.ops.checks import require


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    is_known = reduction in ("none", "mean", "sum")
    require(is_known, f'reduction is {reduction!r}, but must be "none", "mean" or "sum"')
    return losses if reduction == "none" else getattr(F, reduction)(losses)


@computes
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error up to `delta`, and a straight line beyond."""
    require(delta > 0, f"delta is {delta}, but must be positive")
    return F.smooth_l1_loss(input, target, reduction=reduction, beta=delta) * delta


@computes
def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, *, reduction: str = "mean"
) -> Tensor:
    """The distance where the target is 1, and what it lacks of `margin` where that is -1."""
    apart = F.where(target != 1, F.clamp_min(margin - input, 0), 0)
    return _reduced(apart + F.where(target != -1, input, 0), reduction)


@computes
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    """What `target * (input1 - input2)` lacks of `margin`."""
    return _reduced(F.clamp_min(margin - target * (input1 - input2), 0), reduction)


@computes
def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    """1 less the cosine where the target is 1, and its excess over `margin` where that is -1."""
    a, b = (F.sum(x * x, -1) + 1e-12 for x in (input1, input2))
    cosine = F.sum(input1 * input2, -1) / F.sqrt(a * b)
    apart = F.where(target == -1, F.clamp_min(cosine - margin, 0), 0)
    return _reduced(F.where(target == 1, 1 - cosine, apart), reduction)


@computes
def triplet_margin_loss(
    anchor: Tensor, positive: Tensor, negative: Tensor, margin: float = 1.0, p: float = 2,
    eps: float = 1e-6, swap: bool = False, *, reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """What the negative's distance lacks of the positive's plus `margin`."""
    require(margin > 0, f"margin is {margin}, but must be positive")
    near, far = (layers.pairwise_distance(anchor, x, p, eps) for x in (positive, negative))
    far = F.minimum(far, layers.pairwise_distance(positive, negative, p, eps)) if swap else far
    return _reduced(F.clamp_min(margin + near - far, 0), reduction)


@computes
def poisson_nll_loss(
    input: Tensor, target: Tensor, log_input: bool = True, full: bool = False, *,
    eps: float = 1e-8, reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """The negative log-likelihood of counts. `full` adds Stirling's term for their factorial."""
    rate, logarithm = (F.exp(input), input) if log_input else (input, F.log(input + eps))
    losses = rate - target * logarithm
    if full:
        count = F.clamp_min(F.cast(target, losses.dtype), 1)
        stirling = count * F.log(count) - count + F.log(2 * math.pi * count) / 2
        losses = losses + F.where(target > 1, stirling, 0)
    return _reduced(losses, reduction)


@computes
def gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Tensor, full: bool = False, eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """The negative log-likelihood under a normal distribution. A negative variance gives NaN."""
    var = var[..., None] if input.ndim and var.shape == input.shape[:-1] else var
    plain = views.detach(var)
    var = F.where(plain < 0, math.nan, F.clamp_min(plain, eps)) + (var - plain)
    error = input - target
    return _reduced((F.log(var) + error * error / var + full * math.log(math.tau)) / 2, reduction)


@computes
def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """The binary cross-entropy of logits, averaged over the classes."""
    losses = -(target * F.logsigmoid(input) + (1 - target) * F.logsigmoid(-input))
    return _reduced(F.mean(losses if weight is None else losses * weight, -1), reduction)


@computes
def multi_margin_loss(
    input: Tensor, target: Tensor, p: int = 1, margin: float = 1.0, weight: Tensor | None = None, *,
    reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """What the target's lead over each other class lacks of `margin`, averaged over the classes."""
    require(p in (1, 2), f"p is {p}, but must be 1 or 2")
    scores, classes = views.atleast_2d(input), target.reshape(target.size, 1)
    is_fit = scores.ndim == 2 and len(classes) == len(scores)
    require(is_fit, f"input has shape {input.shape}, which does not fit target's, {target.shape}")
    lacks = F.relu(margin - F.gather(scores, 1, classes) + scores)
    others = F.scatter(create.full_like(scores, 1), 1, classes, 0.0)
    losses = F.mean(others * (lacks if p == 1 else lacks * lacks), 1)
    losses = losses if weight is None else losses * F.index_select(weight, 0, classes[:, 0])
    return _reduced(losses.reshape(target.shape), reduction)
