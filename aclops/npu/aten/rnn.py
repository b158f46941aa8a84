"""Recurrent networks: whole for inference, and cell by cell where a gradient is needed."""

from __future__ import annotations

from typing import Any

import torch

from aclops.npu.binding import binds, overload
from aclops.npu.composites import bind_fused, decomposed, widens
from aclops.npu.functions import F

bind_fused("lstm.input", lambda *args: F.lstm(*args))
bind_fused("gru.input", lambda *args: F.gru(*args))


@binds("_thnn_fused_lstm_cell_backward_impl")
def _lstm_cell_backward(grad_hy: Any, grad_cy: Any, *saved: Any) -> Any:
    return (*F.thnn_fused_lstm_cell_backward(grad_hy, grad_cy, *saved), None)[:3]


@binds("_thnn_fused_gru_cell")
def _gru_cell(
    input_gates: Any, hidden_gates: Any, hx: Any, input_bias: Any = None, hidden_bias: Any = None
) -> Any:
    """The CPU has no such kernel to fall back on."""
    (input_r, input_z, input_n), (hidden_r, hidden_z, hidden_n) = (
        (gates if bias is None else gates + bias).chunk(3, 1)
        for gates, bias in ((input_gates, input_bias), (hidden_gates, hidden_bias))
    )
    r, z = F.sigmoid(input_r + hidden_r), F.sigmoid(input_z + hidden_z)
    n = F.tanh(F.addcmul(input_n, r, hidden_n))
    return F.lerp(n, hx, z), torch.cat([r, z, n, hx, hidden_n], 1)


@binds("_thnn_fused_gru_cell_backward")
def _gru_cell_backward(grad: Any, workspace: Any, has_bias: bool) -> Any:
    r, z, n, hx, hidden_n = workspace.chunk(5, 1)
    to_hx = grad * z
    to_n = F.tanh_backward(grad - to_hx, n)
    to_r, to_z = F.sigmoid_backward(to_n * hidden_n, r), F.sigmoid_backward(grad * (hx - n), z)
    to_gates = [torch.cat([to_r, to_z, last], 1) for last in (to_n, to_n * r)]
    return *to_gates, to_hx, *(gates.sum(0) if has_bias else None for gates in to_gates)


@widens("lstm_cell")
def _lstm_cell(input: Any, hx: Any, *weights: Any) -> Any:
    """An NPU also takes 16-bit inputs with float32 weights."""
    dtype = input.dtype
    if dtype in (torch.float16, torch.bfloat16) and weights[0].dtype is torch.float32:
        input, hx = input.float(), [state.float() for state in hx]
    return tuple(x.to(dtype) for x in decomposed(overload("lstm_cell"), input, hx, *weights))
