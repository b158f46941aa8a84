"""RMS, layer and group norms."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import kernel, like, named, ops
from aclops.npu.functions import F


def _statistic(input: Any, gamma: Any) -> Any:
    shape = (*input.shape[: input.ndim - gamma.ndim], *[1] * gamma.ndim)
    return input.new_empty(shape, dtype=torch.promote_types(input.dtype, torch.float32))


@kernel(
    "npu_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)",
    lambda self, gamma: (like(self), _statistic(self, gamma)),
    lambda grad, self, gamma, results: named(
        "self gamma", ops.npu_rms_norm_backward(grad, self, gamma, results[1])
    ),
)
def _rms_norm(self: Any, gamma: Any, epsilon: float) -> Any:
    return tuple(F.native_rms_norm(self, gamma, epsilon))


@kernel(
    "npu_rms_norm_backward(Tensor dy, Tensor self, Tensor gamma, Tensor rstd) -> (Tensor, Tensor)",
    lambda self, gamma: like(self, gamma),
)
def _rms_norm_backward(dy: Any, self: Any, gamma: Any, rstd: Any) -> Any:
    return tuple(F.rms_norm_grad(dy, self, rstd, gamma))
