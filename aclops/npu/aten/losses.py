"""The losses whose names or arguments differ from the declarations'."""

from __future__ import annotations

from typing import Any

from aclops.core.status import invalid
from aclops.npu.binding import binds
from aclops.npu.declared import bind_as
from aclops.npu.functions import F

bind_as("nll_loss_forward", "nll_loss2d_forward")
bind_as("nll_loss_backward", "nll_loss2d_backward")
bind_as("ctc_loss_forward", "_ctc_loss")


@binds("_ctc_loss.Tensor")
def _ctc(log_probs: Any, targets: Any, frames: Any, labels: Any, *settings: Any) -> Any:
    return F.ctc_loss_forward(log_probs, targets, frames.tolist(), labels.tolist(), *settings)


@binds("_ctc_loss_backward.Tensor")
def _ctc_backward(
    grad: Any, log_probs: Any, targets: Any, frames: Any, labels: Any, *rest: Any
) -> Any:
    return F.ctc_loss_backward(grad, log_probs, targets, frames.tolist(), labels.tolist(), *rest)


@binds("huber_loss")
def _huber(self: Any, target: Any, reduction: int = 1, delta: float = 1.0) -> Any:
    if delta <= 0:
        raise invalid(f"delta is {delta}, but must be positive")
    return F.mul(F.smooth_l1_loss(self, target, reduction=reduction, beta=delta), delta)


@binds("huber_loss_backward")
def _huber_backward(grad: Any, self: Any, target: Any, reduction: int, delta: float) -> Any:
    return F.smooth_l1_loss_backward(F.mul(grad, delta), self, target, reduction, delta)
