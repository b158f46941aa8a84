"""Recurrent networks: whole for inference, and cell by cell where a gradient is needed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from aclops.npu.binding import binds, overload
from aclops.npu.composites import bind_fused, decomposed, widens
from aclops.npu.functions import F


def _mixing(function: Callable[..., Any]) -> Callable[..., Any]:
    """An NPU's LSTM also takes 16-bit inputs and states with float32 weights."""

    def run(input: Any, *args: Any) -> Any:
        dtypes = {x.dtype for x in tree_leaves(args) if isinstance(x, torch.Tensor)}
        if input.dtype not in (torch.float16, torch.bfloat16) or torch.float32 not in dtypes:
            return function(input, *args)
        wide = tree_map_only(
            torch.Tensor, lambda x: x.float() if x.dtype is input.dtype else x, (input, *args)
        )
        return tuple(result.to(input.dtype) for result in function(*wide))

    return run


def _in_parts(name: str) -> Callable[..., Any]:
    return _mixing(partial(decomposed, overload(name)))


widens("lstm_cell")(_in_parts("lstm_cell"))
widens("lstm.data")(_in_parts("lstm.data"))
bind_fused("lstm.input", _mixing(lambda *args: F.lstm(*args)), _in_parts("lstm.input"))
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
