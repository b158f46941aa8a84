"""Cross entropy."""

from __future__ import annotations

from typing import Any

from aclops.npu.custom.define import kernel, like, ops
from aclops.npu.functions import F

_SETTINGS = """str reduction='mean', int ignore_index=-100, float label_smoothing=0.0,
    float lse_square_scale_for_zloss=0.0"""


def _fake(input: Any, reduction: str) -> Any:
    loss = input.new_empty(input.shape[0] if reduction == "none" else 1)
    return loss, like(input), input.new_empty(0), input.new_empty(0)


def _gradients(
    grad: Any, results: Any, target: Any, weight: Any, reduction: str, ignore_index: int,
    label_smoothing: float,
) -> Any:  # fmt: skip
    given = grad, results[1], target, weight, None, None, reduction, ignore_index, label_smoothing
    return {"input": ops.npu_cross_entropy_loss_backward(*given)}


@kernel(
    f"""npu_cross_entropy_loss(Tensor input, Tensor target, Tensor? weight=None, {_SETTINGS},
    bool return_zloss=False) -> (Tensor, Tensor, Tensor, Tensor)""",
    _fake,
    _gradients,
)
def _cross_entropy_loss(
    input: Any, target: Any, weight: Any, reduction: str, ignore_index: int, label_smoothing: float
) -> Any:
    found = F.cross_entropy_loss(input, target, weight, reduction, ignore_index, label_smoothing)
    return found[0].view(-1), found[1], input.new_empty(0), input.new_empty(0)


@kernel(
    f"""npu_cross_entropy_loss_backward(Tensor grad_loss, Tensor log_prob, Tensor target,
    Tensor? weight=None, Tensor? grad_zloss=None, Tensor? lse_for_zloss=None, {_SETTINGS})
    -> Tensor""",
    lambda log_prob: like(log_prob),
)
def _cross_entropy_loss_backward(
    grad_loss: Any, log_prob: Any, target: Any, weight: Any, reduction: str, ignore_index: int,
    label_smoothing: float,
) -> Any:  # fmt: skip
    grad = grad_loss if reduction == "none" else grad_loss.view(())
    return F.cross_entropy_loss_grad(
        grad, log_prob, target, weight, None, None, reduction, ignore_index, label_smoothing
    )


@kernel(
    "npu_softmax_cross_entropy_with_logits(Tensor self, Tensor labels) -> Tensor",
    lambda self: self.new_empty(self.shape[:-1]),
    lambda grad, self, labels: {
        "self": ops.npu_softmax_cross_entropy_with_logits_backward(grad, self, labels)
    },
)
def _softmax_cross_entropy(self: Any, labels: Any) -> Any:
    return F.softmax_cross_entropy_with_logits(self, labels)[0]


@kernel(
    """npu_softmax_cross_entropy_with_logits_backward(Tensor grad, Tensor self, Tensor labels)
    -> Tensor""",
    lambda self: like(self),
)
def _softmax_cross_entropy_backward(grad: Any, self: Any, labels: Any) -> Any:
    """As on an NPU, it takes each row of labels to sum to 1."""
    return F.mul(F.softmax_cross_entropy_with_logits(self, labels)[1], grad.unsqueeze(-1))
