"""AdamW."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from aclops.codegen.math.power import pow
from aclops.codegen.value import Value
from aclops.codegen.vector import maximum, muladd, sqrt
from aclops.core.dtypes import FLOAT64, FLOATS, REALS
from aclops.core.literals import literal
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.checks import check_shape, one_number, require
from aclops.ops.declare import Real, Updated, operator

_COEFFICIENTS = 9


def _update(*values: Value) -> tuple[Value, ...]:
    sign, decay, beta1, rest1, beta2, rest2, rate, scale, eps, *tensors = values
    grad, param, first, second, *greatest = (tensor.to(sign.dtype) for tensor in tensors)
    first = muladd(first, beta1, grad * (sign * rest1))
    second = muladd(second, beta2, grad * rest2 * grad)
    greatest = [maximum(old, second) for old in greatest]
    size = muladd(sqrt(greatest[0] if greatest else second), scale, eps)
    return muladd(param, decay, first * -rate / size), first, second, *greatest


def _adam(
    state: Sequence[View], grad: View, settings: Sequence[View], maximize: bool,
    progress: Sequence[View], powers: Callable[..., tuple[Value, Value]],
) -> Callable[[Plan], None]:  # fmt: skip
    """`settings` are lr, both betas, weight decay and eps.

    `powers(beta1, beta2, *progress)` gives each beta to the power of this step's number.
    """
    for view in (*state, grad):
        check_shape(view, state[0].shape)
    numbers = [literal(-1.0 if maximize else 1.0), *map(one_number, (*settings, *progress))]

    def coefficients(*values: Value) -> tuple[Value, ...]:
        sign, lr, beta1, beta2, decay, eps, *progress = (value.to(FLOAT64) for value in values)
        first, second = powers(beta1, beta2, *progress)
        betas = beta1, 1 - beta1, beta2, 1 - beta2
        return sign, 1 - lr * decay, *betas, lr / (1 - first), 1 / sqrt(1 - second), eps

    def lower(plan: Plan) -> None:
        found = [plan.scratch((), state[0].dtype.compute) for _ in range(_COEFFICIENTS)]
        map_elements(plan, coefficients, found, numbers, work=100, lanes=2, name="coefficients")
        map_elements(plan, _update, state, [*found, grad, *state], work=16, name="adamw")

    return lower


@operator(
    "ApplyAdamWV2(selfRef, exp_avg, exp_avg_sq, max_exp_avg_sq?, grad, step, float lr, float beta1,"
    " float beta2, float weight_decay, float eps, amsgrad, maximize)",
    dtypes=FLOATS,
    others={"step": REALS},
    returns="",
)
def apply_adam_w_v2(
    param: Updated, exp_avg: Updated, exp_avg_sq: Updated, max_exp_avg_sq: Updated | None,
    grad: View, step: View, lr: Real = 1e-3, beta1: Real = 0.9, beta2: Real = 0.999,
    weight_decay: Real = 1e-2, eps: Real = 1e-8, amsgrad: bool = False, maximize: bool = False,
) -> Node:  # fmt: skip
    """One step of `torch.optim.AdamW`, in place. `step` holds the number of earlier steps.

    The tensors may differ in dtype. `max_exp_avg_sq` is used only with `amsgrad`.
    """
    require(max_exp_avg_sq or not amsgrad, "max_exp_avg_sq must be given with amsgrad")
    greatest = [max_exp_avg_sq] if max_exp_avg_sq else []
    lower = _adam(
        [param, exp_avg, exp_avg_sq, *greatest * amsgrad], grad,
        [lr, beta1, beta2, weight_decay, eps], maximize,
        [step], lambda beta1, beta2, step: (pow(beta1, step + 1), pow(beta2, step + 1)),
    )  # fmt: skip
    return Node([], lower, only_read=[] if amsgrad else greatest)


@operator(
    "ApplyAdamW(selfRef, exp_avg, exp_avg_sq, beta1_power, beta2_power, lr, weight_decay, beta1,"
    " beta2, eps, grad, max_grad_norm?, amsgrad, maximize)",
    dtypes=FLOATS,
    returns="",
)
def apply_adam_w(
    param: Updated, exp_avg: Updated, exp_avg_sq: Updated, beta1_power: View, beta2_power: View,
    lr: View, weight_decay: View, beta1: View, beta2: View, eps: View, grad: View,
    max_grad_norm: View | None = None, amsgrad: bool = False, maximize: bool = False,
) -> Node:  # fmt: skip
    """`apply_adam_w_v2` with its settings in tensors of one element.

    `beta1_power` and `beta2_power` are taken as the betas to the power of the number of earlier
    steps, so they are 1 at first. They are not updated. `max_grad_norm` has no documented meaning
    and is refused, as is `amsgrad`, which has no other tensor for its state.
    """
    require(max_grad_norm is None, "max_grad_norm must be null: its meaning is not documented")
    require(not amsgrad, "amsgrad must be false: only ApplyAdamWV2 has a tensor for its state")
    lower = _adam(
        [param, exp_avg, exp_avg_sq], grad, [lr, beta1, beta2, weight_decay, eps], maximize,
        [beta1_power, beta2_power],
        lambda beta1, beta2, first, second: (first * beta1, second * beta2),
    )  # fmt: skip
    return Node([], lower)
