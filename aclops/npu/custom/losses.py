"""Cross entropy."""

from __future__ import annotations

from typing import Any

from aclops.npu.custom.define import composite, kernel, like, ops, require
from aclops.npu.custom.quantisation import packed_bits, unpacked_bits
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


@kernel(
    """npu_binary_cross_entropy_with_logits_backward(Tensor grad_output, Tensor self, Tensor target,
    Tensor? weight_opt, Tensor? pos_weight_opt, int reduction) -> Tensor""",
    lambda self: like(self),
)
def _binary_cross_entropy_backward(
    grad_output: Any, self: Any, target: Any, weight_opt: Any, pos_weight_opt: Any, reduction: int
) -> Any:
    return F.binary_cross_entropy_with_logits_backward(
        grad_output, self, target, weight_opt, pos_weight_opt, reduction
    )


@composite(
    """npu_fused_linear_online_max_sum(Tensor input, Tensor weight, Tensor target,
    int vocab_start_index, int vocab_end_index, bool return_logits=False)
    -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"""
)
def _shard_statistics(
    input: Any, weight: Any, target: Any, vocab_start_index: int, vocab_end_index: int,
    return_logits: bool,
) -> Any:  # fmt: skip
    """For one rank's part of the vocabulary, which does not hold its end.

    The sums and the targets' logits are less each row's maximum. The mask has a bit for each target
    that is elsewhere, whose logit and index are 0.
    """
    is_valid = 0 <= vocab_start_index <= vocab_end_index
    require(is_valid, f"the vocabulary cannot go from {vocab_start_index} to {vocab_end_index}")
    logits = input @ weight.T
    top = logits.amax(1).float()
    shifted = logits - top[:, None]
    is_elsewhere = (target < vocab_start_index) | (target >= vocab_end_index)
    local = (target - vocab_start_index).masked_fill(is_elsewhere, 0)
    predicted = shifted.gather(1, local[:, None].long())[:, 0].masked_fill(is_elsewhere, 0)
    statistics = top, shifted.exp().sum(1), predicted
    return *statistics, packed_bits(is_elsewhere), local, logits if return_logits else None


def _softmax(logits: Any, top: Any, sums: Any) -> Any:
    return (logits - top[:, None]).exp() / sums[:, None]


@composite(
    """npu_fused_cross_entropy_loss_with_max_sum(Tensor logits_max, Tensor sum_exp_logits,
    Tensor predicted_logits, *, float? label_smoothing=0.0, Tensor? input=None,
    Tensor? weight=None, Tensor? vocab_parallel_logits=None) -> (Tensor, Tensor)"""
)
def _shard_loss(
    logits_max: Any, sum_exp_logits: Any, predicted_logits: Any, vocab_parallel_logits: Any
) -> Any:
    loss, logits = sum_exp_logits.log() - predicted_logits, vocab_parallel_logits
    return loss, None if logits is None else _softmax(logits, logits_max, sum_exp_logits)


@composite(
    """npu_fused_linear_cross_entropy_loss_with_max_sum_backward(Tensor grad, Tensor input,
    Tensor weight, Tensor target_mask, Tensor masked_target, float label_smoothing=0.0,
    Tensor? logits_max=None, Tensor? sum_exp_logits=None, Tensor? softmax=None)
    -> (Tensor, Tensor)"""
)
def _shard_gradients(
    grad: Any, input: Any, weight: Any, target_mask: Any, masked_target: Any, logits_max: Any,
    sum_exp_logits: Any, softmax: Any,
) -> Any:  # fmt: skip
    if softmax is None:
        is_given = logits_max is not None and sum_exp_logits is not None
        require(is_given, "without softmax, logits_max and sum_exp_logits are needed")
        softmax = _softmax(input @ weight.T, logits_max, sum_exp_logits)
    hits = (unpacked_bits(target_mask)[: len(input), None] - 1).to(softmax.dtype)
    to_logits = softmax.scatter_add(1, masked_target[:, None].long(), hits) * grad[:, None]
    to_logits = to_logits.to(input.dtype)
    return to_logits @ weight, to_logits.T @ input
