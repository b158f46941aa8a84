"""Activations, plain and gated, and the masked softmax."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.custom.define import composite, kernel, like, ops
from aclops.npu.functions import F

aten = torch.ops.aten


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


_GEGLU = "int dim=-1, int approximate=1, bool activate_left=False"


@kernel(
    f"npu_geglu(Tensor self, {_GEGLU}) -> (Tensor, Tensor)",
    lambda self, dim: (_half(self, dim), _half(self, dim)),
    lambda grad, self, results, dim, approximate, activate_left: {
        "self": ops.npu_geglu_grad(grad, self, results[1], dim, approximate, activate_left)
    },
)
def _geglu(self: Any, dim: int, approximate: int, activate_left: bool) -> Any:
    return tuple(F.ge_glu_v3(self, dim, approximate, activate_left))


@kernel(
    f"npu_geglu_grad(Tensor grad_output, Tensor self, Tensor gelu, {_GEGLU}) -> Tensor",
    lambda self: like(self),
)
def _geglu_grad(
    grad_output: Any, self: Any, gelu: Any, dim: int, approximate: int, activate_left: bool
) -> Any:
    return F.ge_glu_v3_backward(grad_output, self, gelu, dim, approximate, activate_left)


def _gelu_mul_gradient(grad: Any, input: Any, approximate: str) -> Any:
    settings = -1, int(approximate == "tanh"), True
    gelu = ops.npu_geglu(input, *settings)[1]
    return {"input": ops.npu_geglu_grad(grad, input, gelu, *settings)}


@kernel(
    "npu_gelu_mul(Tensor input, *, str approximate='none') -> Tensor",
    lambda input: _half(input, -1),
    _gelu_mul_gradient,
)
def _gelu_mul(input: Any, approximate: str) -> Any:
    return F.gelu_mul(input, approximate)


@composite("npu_gelu(Tensor self, *, str approximate='none') -> Tensor")
def _gelu(self: Any, approximate: str) -> Any:
    return aten.gelu(self, approximate=approximate)


@composite(
    "npu_gelu_backward(Tensor grad_output, Tensor self, *, str approximate='none') -> Tensor"
)
def _gelu_backward(grad_output: Any, self: Any, approximate: str) -> Any:
    return aten.gelu_backward(grad_output, self, approximate=approximate)


for _name in ("fast_gelu", "npu_fast_gelu"):
    kernel(
        f"{_name}(Tensor self) -> Tensor",
        lambda self: like(self),
        lambda grad, self: {"self": ops.npu_fast_gelu_backward(grad, self)},
    )(lambda self: F.fast_gelu(self.contiguous()))


@kernel("npu_fast_gelu_backward(Tensor grad, Tensor self) -> Tensor", lambda self: like(self))
def _fast_gelu_backward(grad: Any, self: Any) -> Any:
    return F.fast_gelu_backward(grad.contiguous(), self)


composite("npu_silu(Tensor self) -> Tensor")(lambda self: aten.silu(self))
composite("npu_silu_(Tensor(a!) self) -> Tensor(a!)")(lambda self: aten.silu_(self))
composite("npu_mish(Tensor self) -> Tensor")(lambda self: aten.mish(self))


@kernel(
    """npu_scaled_masked_softmax(Tensor x, Tensor mask, Scalar scale=1,
    bool fixed_triu_mask=False) -> Tensor""",
    lambda x: like(x),
    lambda grad, results, mask, scale, fixed_triu_mask: {
        "x": ops.npu_scaled_masked_softmax_backward(grad, results[0], mask, scale, fixed_triu_mask)
    },
)
def _scaled_masked_softmax(x: Any, mask: Any, scale: float, fixed_triu_mask: bool) -> Any:
    return F.scaled_masked_softmax(x, mask, scale, fixed_triu_mask)


@kernel(
    """npu_scaled_masked_softmax_backward(Tensor y_grad, Tensor y, Tensor mask, Scalar scale,
    bool fixed_triu_mask) -> Tensor""",
    lambda y: like(y),
)
def _scaled_masked_softmax_backward(
    y_grad: Any, y: Any, mask: Any, scale: float, fixed_triu_mask: bool
) -> Any:
    return F.scaled_masked_softmax_backward(y_grad, y, mask, scale, fixed_triu_mask)


@kernel(
    """npu_masked_softmax_with_rel_pos_bias(Tensor x, Tensor? atten_mask, Tensor relative_pos_bias,
    float scale_value=1.0, int inner_precision_mode=0) -> Tensor""",
    lambda x: like(x),
)
def _biased_softmax(x: Any, atten_mask: Any, relative_pos_bias: Any) -> Any:
    return F.masked_softmax_with_rel_pos_bias(x, atten_mask, relative_pos_bias)


@composite("npu_attn_softmax_(Tensor(a!) self) -> Tensor(a!)")
def _softmax_in_place(self: Any) -> Any:
    return self.copy_(self.softmax(-1))


@composite(
    """npu_attn_softmax_backward_(Tensor(a!) self, Tensor grad_output, Tensor values)
    -> Tensor(a!)"""
)
def _softmax_backward_in_place(self: Any, grad_output: Any, values: Any) -> Any:
    """The gradient of the logits replaces the weights. `grad_output` is that of `self @ values`."""
    return self.copy_(aten._softmax_backward_data(grad_output @ values.mT, self, -1, self.dtype))
