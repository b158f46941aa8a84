"""Optimisers that scale their step by a moving average of the gradient's size."""

from __future__ import annotations

from aclops.codegen.value import Value
from aclops.codegen.vector import maximum, muladd, sqrt
from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.declare import Operand, Updated, operator
from aclops.ops.optim.step import Values, blend, stepping


@operator(
    "ApplyAdam(selfRef, exp_avg, exp_avg_sq, grad, beta1_power, beta2_power, lr, beta1, beta2, eps,"
    " weight_decay, nesterov)",
    dtypes=FLOATS,
    returns="",
)
def apply_adam(
    param: Updated, exp_avg: Updated, exp_avg_sq: Updated, grad: View, beta1_power: Operand,
    beta2_power: Operand, lr: Operand, beta1: Operand, beta2: Operand, eps: Operand,
    weight_decay: Operand = 0.0, nesterov: bool = False,
) -> Node:  # fmt: skip
    """One step of Adam, in place. Unlike in PyTorch, `eps` is added before the bias correction.

    The powers are the betas to the power of this step's number; 0 turns the correction off. The
    weight decay is decoupled. Each hyper-parameter is a number or a tensor of one element.
    """

    def derive(*settings: Value) -> Values:
        power1, power2, lr, beta1, beta2, eps, decay = settings
        rate = -lr * sqrt(1 - power2) / (1 - power1)
        return rate, 1 - lr * decay, beta1, 1 - beta1, beta2, 1 - beta2, eps

    def adam(*values: Value) -> Values:
        g, x, m, v, rate, kept, beta1, rest1, beta2, rest2, eps = values
        m, v = blend(m, g, beta1, rest1), blend(v, g * g, beta2, rest2)
        direction = blend(m, g, beta1, rest1) if nesterov else m
        return muladd(x, kept, direction * rate / (sqrt(v) + eps)), m, v

    settings = beta1_power, beta2_power, lr, beta1, beta2, eps, weight_decay
    return stepping(adam, [param, exp_avg, exp_avg_sq], grad, settings, derive)


def _adamax(*values: Value) -> Values:
    g, x, m, peak, rate, beta1, rest, beta2, eps = values
    m, peak = blend(m, g, beta1, rest), maximum(peak * beta2, abs(g))
    return muladd(m / (peak + eps), rate, x), m, peak


@operator(
    "ApplyAdamax(selfRef, exp_avg, exp_inf, grad, beta1_power, lr, beta1, beta2, eps)",
    dtypes=FLOATS,
    returns="",
)
def apply_adamax(
    param: Updated, exp_avg: Updated, exp_inf: Updated, grad: View, beta1_power: Operand,
    lr: Operand, beta1: Operand, beta2: Operand, eps: Operand,
) -> Node:  # fmt: skip
    """One step of Adamax, in place. `eps` is added to the divisor, and not to `exp_inf`."""
    return stepping(
        _adamax, [param, exp_avg, exp_inf], grad, [beta1_power, lr, beta1, beta2, eps],
        lambda power, lr, beta1, *rest: (lr / (power - 1), beta1, 1 - beta1, *rest),
    )  # fmt: skip


def _adadelta(*values: Value) -> Values:
    g, x, squares, deltas, rate, rho, rest, eps = values
    squares = blend(squares, g * g, rho, rest)
    delta = sqrt(deltas + eps) / sqrt(squares + eps) * g
    return muladd(delta, rate, x), squares, blend(deltas, delta * delta, rho, rest)


@operator(
    "ApplyAdadelta(selfRef, square_avg, acc_delta, grad, lr, rho, eps)", dtypes=FLOATS, returns=""
)
def apply_adadelta(
    param: Updated, square_avg: Updated, acc_delta: Updated, grad: View, lr: Operand, rho: Operand,
    eps: Operand,
) -> Node:  # fmt: skip
    """One step of `torch.optim.Adadelta`, in place."""
    return stepping(
        _adadelta, [param, square_avg, acc_delta], grad, [lr, rho, eps],
        lambda lr, rho, eps: (-lr, rho, 1 - rho, eps),
    )  # fmt: skip


def _rms_prop(*values: Value) -> Values:
    g, x, squares, velocity, *means, lr, decay, rest, momentum, eps = values
    squares, means = blend(squares, g * g, decay, rest), [blend(m, g, decay, rest) for m in means]
    spread = muladd(means[0], -means[0], squares) if means else squares
    velocity = muladd(velocity, momentum, g * lr / sqrt(spread + eps))
    return x - velocity, squares, velocity, *means


@operator(
    "ApplyRmsProp(selfRef, square_avg, velocity, grad_avg?, grad, lr, decay, momentum, eps)",
    dtypes=FLOATS,
    returns="",
)
def apply_rms_prop(
    param: Updated, square_avg: Updated, velocity: Updated, grad_avg: Updated | None, grad: View,
    lr: Operand, decay: Operand, momentum: Operand, eps: Operand,
) -> Node:  # fmt: skip
    """One step of RMSProp, in place. It is centred if there is a `grad_avg`.

    Unlike in PyTorch, `eps` is inside the root, and `velocity` includes the learning rate.
    """
    return stepping(
        _rms_prop, [param, square_avg, velocity, *filter(None, [grad_avg])], grad,
        [lr, decay, momentum, eps], lambda lr, decay, *rest: (lr, decay, 1 - decay, *rest),
    )  # fmt: skip
