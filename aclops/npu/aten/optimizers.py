"""The fused optimisers, and the two operators of `GradScaler`."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch.autograd.graph import increment_version

from aclops.npu.binding import binds
from aclops.npu.functions import F


def _is_skipped(params: Any, found_inf: Any) -> bool:
    """With `found_inf`, it waits for the stream."""
    return not params or (found_inf is not None and found_inf.item() == 1)


def _adam(
    params: Any, grads: Any, exp_avgs: Any, exp_avg_sqs: Any, max_exp_avg_sqs: Any, steps: Any, *,
    is_decoupled: bool, lr: Any, weight_decay: float, amsgrad: bool, maximize: bool,
    grad_scale: Any = None, found_inf: Any = None, **settings: float,
) -> None:  # fmt: skip
    greatest = max_exp_avg_sqs if amsgrad else [None] * len(params)
    if any(len(each) != len(params) for each in (grads, exp_avgs, exp_avg_sqs, greatest, steps)):
        raise RuntimeError(f"each list must have a tensor for each of {len(params)} parameters")
    if _is_skipped(params, found_inf):
        return
    if grad_scale is not None:
        F.foreach_div(grads, grad_scale, out=grads)
    states = zip(params, exp_avgs, exp_avg_sqs, greatest, strict=True)
    settings |= {"lr": float(lr), "weight_decay": weight_decay if is_decoupled else 0.0}
    counts = F.sub(F.stack(steps), 1).unbind()
    for state, grad, earlier in zip(states, grads, counts, strict=True):
        if weight_decay and not is_decoupled:
            wide = grad.to(torch.promote_types(grad.dtype, torch.float32))
            grad = F.add(wide, state[0], alpha=-weight_decay if maximize else weight_decay)
        F.apply_adam_w_v2(*state, grad, earlier, amsgrad=amsgrad, maximize=maximize, **settings)
    increment_version(params)


binds("_fused_adam_", "_fused_adam_.tensor_lr")(partial(_adam, is_decoupled=False))
binds("_fused_adamw_", "_fused_adamw_.tensor_lr")(partial(_adam, is_decoupled=True))


@binds("_fused_sgd_", "_fused_sgd_.tensor_lr")
def _sgd(
    params: Any, grads: Any, buffers: Any, *, lr: Any, found_inf: Any = None, **settings: Any
) -> None:
    if not _is_skipped(params, found_inf):
        F.fused_sgd(params, grads, buffers or None, lr=float(lr), **settings)
        increment_version(params)


@binds("_amp_foreach_non_finite_check_and_unscale_")
def _unscale(grads: Any, found_inf: Any, inv_scale: Any) -> None:
    if grads:
        F.foreach_non_finite_check_and_unscale(grads, found_inf, inv_scale)
        increment_version(grads)


@binds("_amp_update_scale_")
def _update_scale(self: Any, growth_tracker: Any, *others: Any) -> Any:
    F.amp_update_scale(self, growth_tracker, *others, out=(self, growth_tracker))
    return self
