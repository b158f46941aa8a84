"""Stochastic gradient descent."""

from __future__ import annotations

from aclops.codegen.value import Value
from aclops.codegen.vector import muladd, where
from aclops.core.dtypes import FLOATS
from aclops.core.literals import literal
from aclops.core.node import Check, Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.checks import check_shape, one_number
from aclops.ops.declare import Real, UpdatedViews, operator
from aclops.ops.foreach.combinator import entries


@operator(
    "FusedSgd(selfRef, grads, momentum_buffer_list?, grad_scale?, float weight_decay,"
    " float momentum, float lr, float dampening, nesterov, maximize, is_first_step)",
    dtypes=FLOATS,
    returns="",
)
def fused_sgd(
    params: UpdatedViews, grads: UpdatedViews, momentum_buffer_list: UpdatedViews | None = None,
    grad_scale: View | None = None, weight_decay: Real = 0.0, momentum: Real = 0.0,
    lr: Real = 1e-3, dampening: Real = 0.0, nesterov: bool = False, maximize: bool = False,
    is_first_step: bool = False,
) -> Node:  # fmt: skip
    """One step of `torch.optim.SGD` on each tensor of a list, in place.

    There must be buffers exactly if `momentum` is not 0; the first step sets them. With
    `grad_scale`, the gradients are first divided by it, in place too.
    """
    has_buffers, scales = bool(momentum_buffer_list), grad_scale is not None
    rows = entries(params, grads, *[momentum_buffer_list] * has_buffers)
    for param, *others in rows:
        for view in others:
            check_shape(view, param.shape)
    scale = one_number(grad_scale) if grad_scale else literal(1.0)
    settings = literal(-1.0 if maximize else 1.0), scale, weight_decay, momentum, lr

    def update(dampening: Value, *values: Value) -> tuple[Value, ...]:
        wide = values[5].dtype
        sign, scale, decay, momentum, lr, param, grad, *buffers = (v.to(wide) for v in values)
        grad = grad / scale if scales else grad
        step = where(decay == 0, grad * sign, muladd(param, decay, grad * sign))
        if buffers:
            blend = muladd(buffers[0], momentum, step * (1 - dampening).to(wide))
            buffers = [step if is_first_step else blend]
            step = muladd(buffers[0], momentum, step) if nesterov else buffers[0]
        return muladd(step, -lr, param), *buffers, *[grad] * scales

    def lower(plan: Plan) -> None:
        with plan.together():
            for row in rows:
                outputs = [row[0], *row[2:], *row[1:2] * scales]
                map_elements(
                    plan, update, outputs, [dampening, *settings, *row], work=8, name="sgd"
                )

    rule = "positive, as there are" if has_buffers else "0, as there are no"
    check = Check(
        [momentum],
        lambda momentum: momentum > 0 if has_buffers else momentum == 0,
        f"momentum is {{0}}, but must be {rule} momentum buffers",
    )
    return Node([], lower, checks=[check], only_read=() if scales else grads)
