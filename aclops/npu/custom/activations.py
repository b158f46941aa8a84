"""Activations, plain and gated."""

from __future__ import annotations

from typing import Any

from aclops.npu.custom.define import kernel, like, ops
from aclops.npu.functions import F


def _half(self: Any, dim: int) -> Any:
    return like(self.narrow(dim, 0, self.shape[dim] // 2))


@kernel(
    "npu_swiglu(Tensor self, int dim=-1) -> Tensor",
    _half,
    lambda grad, self, dim: {"self": ops.npu_swiglu_backward(grad, self, dim)},
)
def _swiglu(self: Any, dim: int) -> Any:
    return F.swi_glu(self, dim)


@kernel(
    "npu_swiglu_backward(Tensor grad_output, Tensor self, int dim=-1) -> Tensor",
    lambda self: like(self),
)
def _swiglu_backward(grad_output: Any, self: Any, dim: int) -> Any:
    return F.swi_glu_grad(grad_output, self, dim)
