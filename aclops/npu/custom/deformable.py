"""Deformable convolution: a plain one over samples that learnt offsets have moved and weighted."""

from __future__ import annotations

from typing import Any

import torch

from aclops.executor.observers import stands_in
from aclops.npu.custom.define import composite, ops, require

_WINDOW = """int[2] kernel_size, int[] stride, int[] padding, int[4] dilation=[1,1,1,1],
    int groups=1, int deformable_groups=1, bool modulated=True"""


def _grid(input: Any, offset: Any, window: Any) -> tuple[Any, Any]:
    """For each group, the places of the samples and their weights, with each window spread out.

    The channels of `offset` are x, y and the weight, each for every group and tap.
    """
    taps, stride, padding, dilation, groups = window
    is_valid = len(stride) == len(padding) == 4 and stride[:2] == dilation[:2] == [1, 1]
    require(is_valid, "stride and dilation must be (1, 1, height, width), and padding 4 numbers")
    spans = (
        (input.shape[2 + a] + sum(padding[2 * a : 2 * a + 2]) - dilation[2 + a] * (taps[a] - 1) - 1)
        for a in (0, 1)
    )
    outputs = [span // step + 1 for span, step in zip(spans, stride[2:], strict=True)]
    shape = len(input), 3 * groups * taps[0] * taps[1], *outputs
    require(offset.shape == shape, f"offset has shape {tuple(offset.shape)}, but must be {shape}")
    spread = offset.reshape(len(input), 3, groups, *taps, *outputs).permute(1, 0, 2, 5, 3, 6, 4)
    across, down, weight = spread.reshape(3, -1, outputs[0] * taps[0], outputs[1] * taps[1])

    def placed(moves: Any, a: int) -> Any:
        # In float32, scaling to grid_sample's range would move a sample off its pixel.
        at, tap = (torch.arange(n, device=input.device) for n in (outputs[a], taps[a]))
        base = (at[:, None] * stride[2 + a] + tap * dilation[2 + a] - padding[2 * a]).flatten()
        return (2 * (moves.double() + (base if a else base[:, None])) + 1) / input.shape[2 + a] - 1

    return torch.stack([placed(across, 1), placed(down, 0)], -1), weight.unsqueeze(1)


def _by_group(images: Any, groups: int) -> Any:
    return images.reshape(-1, images.shape[1] // groups, *images.shape[2:]).double()


@composite(
    f"""npu_deformable_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor? bias, {_WINDOW})
    -> (Tensor, Tensor)"""
)
@stands_in
def _forward(
    input: Any, weight: Any, offset: Any, bias: Any, kernel_size: Any, stride: Any, padding: Any,
    dilation: Any, groups: int, deformable_groups: int,
) -> Any:  # fmt: skip
    grid, scale = _grid(input, offset, (kernel_size, stride, padding, dilation, deformable_groups))
    samples = torch.grid_sampler(_by_group(input, deformable_groups), grid, 0, 0, False) * scale
    samples = samples.reshape(*input.shape[:2], *samples.shape[2:]).to(input.dtype)
    return torch.conv2d(samples, weight, bias, kernel_size, groups=groups), samples


@composite(
    f"""npu_deformable_conv2dbk(Tensor input, Tensor grad_output, Tensor offset_out, Tensor weight,
    Tensor offset, {_WINDOW}) -> (Tensor, Tensor, Tensor, Tensor)"""
)
@stands_in
def _backward(
    input: Any, grad_output: Any, offset_out: Any, weight: Any, offset: Any, **window: Any
) -> Any:
    """The samples, `offset_out`, are taken again."""
    leaves = [tensor.detach().requires_grad_() for tensor in (input, weight, offset)]
    with torch.enable_grad():
        out, _ = ops.npu_deformable_conv2d(*leaves, None, **window)
    return *torch.autograd.grad(out, leaves, grad_output), grad_output.sum((0, 2, 3))
