"""Activations, softmax and dropout."""

from __future__ import annotations

from typing import Any

import torch

from aclops.core.status import invalid
from aclops.npu.binding import binds
from aclops.npu.declared import bind_as
from aclops.npu.functions import F

bind_as("silu_backward", "silu_backward")
bind_as("mish_backward", "mish_backward")
bind_as("hardshrink_backward", "hardshrink_backward", grad_out="grad_output")
bind_as("prelu", "_prelu_kernel")


@binds("_prelu_kernel_backward")
def _prelu_backward(grad: Any, self: Any, weight: Any) -> Any:
    """Autograd sums the weight's gradient."""
    return F.prelu_backward(grad, self, weight.expand_as(self))


@binds("rrelu_with_noise")
def _rrelu(self: Any, noise: Any, *settings: Any, out: Any = None) -> Any:
    generator = settings[3] if len(settings) > 3 else None
    return F.rrelu_with_noise(self, noise, *settings[:3], generator=generator, out=out)


@binds("rrelu_with_noise_")
def _rrelu_in_place(self: Any, *args: Any) -> Any:
    _rrelu(self, *args, out=self)
    return self


def _bind_softmax(name: str) -> None:
    @binds(f"_{name}")
    def forward(self: Any, dim: int, half_to_float: bool) -> Any:
        return getattr(F, name)(
            self, dim, dtype=torch.float32 if half_to_float else None
        ).contiguous()

    @binds(f"_{name}_backward_data")
    def backward(grad: Any, output: Any, dim: int, input_dtype: Any) -> Any:
        return getattr(F, f"{name}_backward")(grad, output, dim).to(input_dtype).contiguous()


_bind_softmax("softmax")
_bind_softmax("log_softmax")


@binds("native_dropout")
def _dropout(input: Any, p: float, train: bool | None) -> Any:
    if not 0 <= p <= 1:
        raise invalid(f"p is {p}, but must be from 0 to 1")
    if train is False:
        return input.clone(), torch.ones_like(input, dtype=torch.bool)
    return F.noise_dropout(input, 1 - p)


@binds("native_dropout_backward")
def _dropout_backward(grad: Any, mask: Any, scale: float) -> Any:
    return F.masked_scale(grad, mask, scale)


@binds("_add_relu.Scalar")
def _add_relu(self: Any, other: Any, alpha: Any = 1) -> Any:
    return torch.add(self, other, alpha=alpha).relu_()


binds("_add_relu_.Scalar")(lambda self, other, alpha=1: self.add_(other, alpha=alpha).relu_())
