"""Plain references for quantised formats, on PyTorch's tensors."""

import math

import torch


def packed(values):
    """Eight 4-bit values in each int32."""
    eights = values.long().unflatten(-1, (-1, 8)) & 15
    return (eights << 4 * torch.arange(8)).sum(-1).to(torch.int32)


def unpacked(codes, axis=-1):
    if codes.dtype is not torch.int32:
        return codes
    words = codes.movedim(axis, -1)
    values = torch.stack([words << 28 - 4 * k >> 28 for k in range(8)], -1)
    return values.flatten(-2).movedim(-1, axis)


def levels(x, dtype=None):
    """As int8, or for int32 as packed 4-bit values."""
    if dtype is torch.int32:
        return packed(x.round().clamp(-8, 7))
    return x.round().clamp(-128, 127).to(torch.int8)


def symmetric(x, dtype=None, axes=-1):
    """The levels and the scales, which keep their axes."""
    scale = x.abs().amax(axes, True) / (7 if dtype is torch.int32 else 127)
    return levels(x / scale.masked_fill(scale == 0, 1), dtype), scale


def of_rows(table, ends, x):
    """The row of a table for each row of x, by the groups that end there. Later ones get zeros."""
    rows = torch.arange(x.shape[:-1].numel())
    groups = torch.searchsorted(ends.long(), rows, right=True)
    return torch.cat([table, table[:1] * 0])[groups].view(*x.shape[:-1], -1)


def gelu(x, approximate):
    """In float32. PyTorch's own cancels in the lower tail."""
    return torch.nn.functional.gelu(x.double(), approximate=approximate).float()


def small_floats(x, dtype):
    """Rounded to nearest even, and saturated."""
    top = torch.finfo(dtype).max
    return x.clamp(-top, top).to(dtype)


def mx(x, dtype, axis=-1, size=32, rounds_up=False):
    """The codes of a float8, and their paired scales."""
    axis, top = axis % x.ndim, torch.finfo(dtype).max
    lines = x.double().movedim(axis, -1)
    blocks = torch.nn.functional.pad(lines, (0, -lines.shape[-1] % (2 * size))).unflatten(
        -1, (-1, size)
    )
    greatest = blocks.abs().amax(-1, True)
    exponents = (
        (greatest / top).log2().ceil()
        if rounds_up
        else greatest.log2().floor() - int(math.log2(top))
    )
    exponents = exponents.clamp(min=-127)
    codes = small_floats((blocks / exponents.exp2()).flatten(-2)[..., : x.shape[axis]], dtype)
    scales = (exponents[..., 0] + 127).byte().unflatten(-1, (-1, 2)).movedim(-2, axis)
    return codes.movedim(-1, axis), scales.view(torch.float8_e8m0fnu)


def from_mx(codes, scales, axis=-1):
    """In float64."""
    axis %= codes.ndim
    factors = scales.float().movedim(axis, -2).flatten(-2).repeat_interleave(32, -1)
    return codes.double() * factors[..., : codes.shape[axis]].movedim(-1, axis)
