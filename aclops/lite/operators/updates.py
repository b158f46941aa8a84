"""Optimizers and assignment. They write only in training mode, and take operands as flat arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from aclops.core.tracing import F, current
from aclops.lite.errors import need
from aclops.lite.operators.declare import Role, Site, operator


class Positions(NamedTuple):
    """Where an optimizer has these among its operands."""

    rate: int
    gradient: int


OPTIMIZERS = {
    "SGD": Positions(2, 1),
    "ApplyMomentum": Positions(2, 3),
    "Adam": Positions(5, 9),
    "AdamWeightDecay": Positions(3, 8),
}
# No file has this operator. A virtual batch uses it to add up gradients.
ACCUMULATE = "Accumulate"


def _flat(weight: Any, *others: Any) -> list[Any]:
    for other in others:
        need(other.size == weight.size, f"an operand has {other.size} elements, not {weight.size}")
    return [x.reshape(-1) for x in (weight, *others)]


def _numbers(*operands: Any) -> list[Any]:
    need(all(x.size == 1 for x in operands), "a rate, a momentum or a power is not one number")
    return [x.reshape(()) for x in operands]


def _optimizer(step: Callable[..., None]) -> Callable[..., Any]:
    @wraps(step)
    def body(at: Site, *operands: Any) -> Any:
        if at.training:
            step(at, *operands)
        else:
            at.unread.clear()
        return current().zeros((1,), "float32")

    return body


@operator("Assign", updates=[0], role=Role.UPDATE)
def _assign(at: Site, _: Any, value: Any) -> Any:
    if at.training:
        target, flat = _flat(at.target(0), value)
        target[...] = flat
    return value


@operator(ACCUMULATE, updates=[0], role=Role.UPDATE)
@_optimizer
def _accumulate(at: Site, _: Any, gradient: Any) -> None:
    total, gradient = _flat(at.target(0), gradient)
    total += gradient


@operator(
    "ApplyMomentum",
    updates=[0, 1],
    role=Role.UPDATE,
    ignores="use_locking gradient_scale",
    gradient_scale=(0, 1),
)
@_optimizer
def _apply_momentum(at: Site, w: Any, moment: Any, rate: Any, g: Any, mu: Any) -> None:
    (w, moment, g), (rate, mu) = _flat(at.target(0), at.target(1), g), _numbers(rate, mu)
    moment[...] = mu * moment + g
    w -= rate * (mu * moment + g if at.use_nesterov else moment)


@operator("SGD", updates=[0, 3, 5], role=Role.UPDATE)
@_optimizer
def _sgd(at: Site, w: Any, g: Any, rate: Any, moment: Any, mu: Any, fresh: Any) -> None:
    (w, moment, g), (rate, mu) = _flat(at.target(0), at.target(3), g), _numbers(rate, mu)
    g, fresh = g + at.weight_decay * w if at.weight_decay > 0 else g, at.target(5)
    damped = (1 - at.dampening) * g if at.dampening else g
    moment[...] = F.where(fresh[0] > 0, g, mu * moment + damped)
    w -= rate * F.where(mu <= 0, g, mu * moment + g if at.nesterov else moment)
    fresh[0] = 0


@operator("Adam", updates=[0, 1, 2], role=Role.UPDATE, ignores="use_locking")
@_optimizer
def _adam(
    at: Site, w: Any, m: Any, v: Any, power1: Any, power2: Any, rate: Any, beta1: Any, beta2: Any,
    eps: Any, g: Any,
) -> None:  # fmt: skip
    w, m, v, g = _flat(at.target(0), at.target(1), at.target(2), g)
    power1, power2, rate, beta1, beta2, eps = _numbers(power1, power2, rate, beta1, beta2, eps)
    m += (1 - beta1) * (g - m)
    v += (1 - beta2) * (g * g - v)
    direction = beta1 * m + (1 - beta1) * g if at.use_nesterov else m
    w -= rate * F.sqrt(1 - power2) / (1 - power1) * direction / (F.sqrt(v) + eps)


@operator("AdamWeightDecay", updates=[0, 1, 2], role=Role.UPDATE, ignores="use_locking")
@_optimizer
def _adam_weight_decay(
    at: Site, w: Any, m: Any, v: Any, rate: Any, beta1: Any, beta2: Any, eps: Any, decay: Any,
    g: Any,
) -> None:  # fmt: skip
    """It does not correct the moments' bias."""
    w, m, v, g = _flat(at.target(0), at.target(1), at.target(2), g)
    rate, beta1, beta2, eps, decay = _numbers(rate, beta1, beta2, eps, decay)
    m += (1 - beta1) * (g - m)
    v += (1 - beta2) * (g * g - v)
    w -= rate * (m / (F.sqrt(v) + eps) + decay * w)
