"""Gradient descent on one tensor: proximal, with momentum, and by the agreement of signs."""

from __future__ import annotations

from aclops.codegen.math.exponential import exp
from aclops.codegen.value import Value
from aclops.codegen.vector import lesser, muladd, sqrt, where
from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.checks import check_shape
from aclops.ops.declare import Operand, Updated, operator
from aclops.ops.optim.step import Values, blend, doubles, numbers, shrunk, stepping
from aclops.ops.pointwise import mapped


def _descend(g: Value, x: Value, rate: Value, amount: Value, scale: Value) -> Values:
    return (shrunk(muladd(g, rate, x), amount) * scale,)


@operator("ApplyGradientDescent(selfRef, grad, lr, l1, l2)", dtypes=FLOATS, returns="")
def apply_gradient_descent(
    param: Updated, grad: View, lr: Operand, l1: Operand = 0.0, l2: Operand = 0.0
) -> Node:
    """`param -= lr * grad`. It then moves towards 0 by at most `lr * l1`, and is divided by
    `1 + lr * l2`."""
    return stepping(
        _descend, [param], grad, [lr, l1, l2], lambda lr, l1, l2: (-lr, lr * l1, 1 / (1 + lr * l2))
    )


@operator(
    "ApplyMomentum(selfRef, velocity, grad, lr, momentum, grad_factor, nesterov)",
    dtypes=FLOATS,
    returns="",
)
def apply_momentum(
    param: Updated, velocity: Updated, grad: View, lr: Operand, momentum: Operand,
    grad_factor: Operand = 1.0, nesterov: bool = False,
) -> Node:  # fmt: skip
    """One step of descent with momentum, in place, on `grad * grad_factor`."""

    def accelerate(*values: Value) -> Values:
        g, x, velocity, lr, momentum, factor = values
        velocity = muladd(velocity, momentum, g * factor)
        return muladd(
            muladd(velocity, momentum, g * factor) if nesterov else velocity, -lr, x
        ), velocity

    return stepping(accelerate, [param, velocity], grad, [lr, momentum, grad_factor])


@operator(
    "ApplySgd(selfRef, velocity, is_first, grad, lr, momentum, dampening, weight_decay, nesterov)",
    dtypes=FLOATS,
    returns="",
)
def apply_sgd(
    param: Updated, velocity: Updated, is_first: Updated, grad: View, lr: Operand,
    momentum: Operand, dampening: Operand = 0.0, weight_decay: Operand = 0.0,
    nesterov: bool = False,
) -> Node:  # fmt: skip
    """One step of `torch.optim.SGD`, in place, with a flag for each element's first step.

    Where `is_first` is positive, `velocity` is set and the flag is cleared. A `momentum` of 0
    leaves both as they are.
    """

    def sgd(*values: Value) -> Values:
        g, x, old, flag, lr, momentum, undamped, decay = values
        g, moves = muladd(x, decay, g), momentum != 0
        new = where(flag > 0, g, blend(old, g, momentum, undamped))
        step = where(moves, muladd(new, momentum, g) if nesterov else new, g)
        return muladd(step, -lr, x), where(moves, new, old), where(moves & (flag > 0), 0, flag)

    return stepping(
        sgd, [param, velocity, is_first], grad, [lr, momentum, dampening, weight_decay],
        lambda lr, momentum, dampening, decay: (lr, momentum, 1 - dampening, decay),
    )  # fmt: skip


def _by_signs(*values: Value) -> Values:
    """There is a rate for signs that agree, for a zero, and for signs that differ."""
    g, x, m, beta, rest, along, neutral, against = values
    m = blend(m, g, beta, rest)
    agreement = where(g < 0, -m, m)
    return muladd(g, -where(agreement > 0, along, where(agreement < 0, against, neutral)), x), m


@operator(
    "ApplyAddSign(selfRef, exp_avg, grad, lr, alpha, sign_decay, beta)", dtypes=FLOATS, returns=""
)
def apply_add_sign(
    param: Updated, exp_avg: Updated, grad: View, lr: Operand, alpha: Operand, sign_decay: Operand,
    beta: Operand,
) -> Node:  # fmt: skip
    """One step of AddSign, in place. `exp_avg` decays by `beta` towards the gradient, and `param`
    loses `lr * grad * (alpha + sign_decay * sign(grad) * sign(exp_avg))`."""

    def derive(lr: Value, alpha: Value, decay: Value, beta: Value) -> Values:
        return beta, 1 - beta, lr * (alpha + decay), lr * alpha, lr * (alpha - decay)

    return stepping(_by_signs, [param, exp_avg], grad, [lr, alpha, sign_decay, beta], derive)


@operator(
    "ApplyPowerSign(selfRef, exp_avg, grad, lr, log_base, sign_decay, beta)",
    dtypes=FLOATS,
    returns="",
)
def apply_power_sign(
    param: Updated, exp_avg: Updated, grad: View, lr: Operand, log_base: Operand,
    sign_decay: Operand, beta: Operand,
) -> Node:  # fmt: skip
    """`apply_add_sign`, with `exp(log_base * sign_decay * sign(grad) * sign(exp_avg))` as the
    last factor."""

    def derive(lr: Value, log_base: Value, decay: Value, beta: Value) -> Values:
        gain = exp(log_base * decay)
        return beta, 1 - beta, lr * gain, lr, lr / gain

    return stepping(_by_signs, [param, exp_avg], grad, [lr, log_base, sign_decay, beta], derive)


@operator(
    "LarsGradient(self, grad, param_squares, grad_squares, weight_decay, lr, trust, eps, clip,"
    " out)",
    dtypes=FLOATS,
)
def lars_gradient(
    param: View, grad: View, param_squares: Operand, grad_squares: Operand, weight_decay: Operand,
    lr: Operand, trust: Operand = 1e-3, eps: Operand = 1e-5, clip: bool = False,
) -> Node:  # fmt: skip
    """The gradient as LARS scales it: `rate * (grad + weight_decay * param)`.

    With p and g the roots of the two sums of squares, the rate is
    `trust * p / (g + weight_decay * p + eps)`. `clip` makes it `min(rate / lr, 1)`.
    """
    check_shape(grad, param.shape)
    settings = numbers([param_squares, grad_squares, weight_decay, lr, trust, eps])
    dtype = param.dtype.compute

    def lars(x: Value, g: Value, *values: Value) -> Value:
        x_squares, g_squares, decay, lr, trust, eps = doubles(values)
        rate = trust * sqrt(x_squares) / (sqrt(g_squares) + decay * sqrt(x_squares) + eps)
        rate = lesser(1, rate / lr) if clip else rate
        return muladd(x, decay.to(dtype), g.to(dtype)) * rate.to(dtype)

    return mapped(lars, [param, grad, *settings], param.dtype, work=2)
