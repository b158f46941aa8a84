"""Optimisers that scale their step by the sum of all squared gradients."""

from __future__ import annotations

from aclops.codegen.choice import choose
from aclops.codegen.math.power import pow
from aclops.codegen.value import Value
from aclops.codegen.vector import muladd, sqrt, where
from aclops.core.dtypes import FLOATS, REALS
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.declare import Operand, Updated, operator
from aclops.ops.indexing.arguments import INDEX
from aclops.ops.optim.step import Values, shrunk, stepping


@operator(
    "ApplyAdagrad(selfRef, square_sum, grad, lr, eps, l1, l2, accumulate, indices?, coalesce)",
    dtypes=FLOATS,
    others={"indices": INDEX},
    returns="",
)
def apply_adagrad(
    param: Updated, square_sum: Updated, grad: View, lr: Operand, eps: Operand = 0.0,
    l1: Operand = 0.0, l2: Operand = 0.0, accumulate: bool = True, indices: View | None = None,
    coalesce: bool = False,
) -> Node:  # fmt: skip
    """One step of Adagrad, in place, followed by the proximal step of `apply_gradient_descent`.

    `eps` is outside the root. Without `accumulate`, `square_sum` keeps its values. With `indices`,
    row k of `grad` updates row `indices[k]`, in order if an index repeats, or with `coalesce` once
    with their sum. An index out of range is a fault, and then nothing is updated.
    """

    def adagrad(*values: Value) -> Values:
        g, x, squares, rate, eps, amount, scale = values
        squares = muladd(g, g, squares) if accumulate else squares
        return shrunk(muladd(g / (sqrt(squares) + eps), rate, x), amount) * scale, squares

    return stepping(
        adagrad, [param, square_sum], grad, [lr, eps, l1, l2],
        lambda lr, eps, l1, l2: (-lr, eps, lr * l1, 1 / (1 + lr * l2)), indices, coalesce,
    )  # fmt: skip


def _dual_average(*values: Value) -> Values:
    g, _, sums, squares, rate, amount, offset = values
    sums, squares = sums + g, muladd(g, g, squares)
    return shrunk(sums, amount) * rate / (sqrt(squares) + offset), sums, squares


@operator(
    "ApplyAdagradDa(selfRef, grad_sum, square_sum, grad, lr, l1, l2, step)",
    dtypes=FLOATS,
    others={"step": REALS},
    returns="",
)
def apply_adagrad_da(
    param: Updated, grad_sum: Updated, square_sum: Updated, grad: View, lr: Operand, l1: Operand,
    l2: Operand, step: Operand,
) -> Node:  # fmt: skip
    """One step of Adagrad with dual averaging, in place.

    After both sums take the gradient, `param` is `-lr * s / (sqrt(square_sum) + lr * l2 * step)`,
    where `s` is `grad_sum` moved towards 0 by at most `l1 * step`.
    """
    return stepping(
        _dual_average, [param, grad_sum, square_sum], grad, [lr, l1, l2, step],
        lambda lr, l1, l2, step: (-lr, l1 * step, lr * l2 * step),
    )  # fmt: skip


def _ftrl(*values: Value) -> Values:
    g, x, squares, linear, inverse_lr, l1, l2, shrinkage, exponent = values

    def raised(base: Value) -> Value:
        return choose(exponent, [(0.5, sqrt)], lambda y: pow(y, exponent.spread(y.lanes)), base)

    total = muladd(g, g, squares)
    new = raised(total)
    linear += muladd(muladd(raised(squares) - new, inverse_lr, shrinkage), x, g)
    return (
        where(abs(linear) <= l1, 0, -shrunk(linear, l1) / muladd(new, inverse_lr, l2)),
        total,
        linear,
    )


@operator(
    "ApplyFtrl(selfRef, square_sum, linear, grad, lr, l1, l2, lr_power, l2_shrinkage, indices?)",
    dtypes=FLOATS,
    others={"indices": INDEX},
    returns="",
)
def apply_ftrl(
    param: Updated, square_sum: Updated, linear: Updated, grad: View, lr: Operand,
    l1: Operand = 0.0, l2: Operand = 0.0, lr_power: Operand = -0.5, l2_shrinkage: Operand = 0.0,
    indices: View | None = None,
) -> Node:  # fmt: skip
    """One step of FTRL-Proximal, in place. `indices` is as in `apply_adagrad`.

    With `r = square_sum ** -lr_power / lr`, `linear` gains `grad + 2 * l2_shrinkage * param`, less
    `param` times the growth of `r`. `param` becomes `-s / (r + 2 * l2)`, where `s` is `linear`
    moved towards 0 by at most `l1`.
    """
    return stepping(
        _ftrl, [param, square_sum, linear], grad, [lr, l1, l2, l2_shrinkage, lr_power],
        lambda lr, l1, l2, shrinkage, power: (1 / lr, l1, 2 * l2, 2 * shrinkage, -power), indices,
    )  # fmt: skip
