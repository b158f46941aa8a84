"""What `nn.MultiheadAttention` and `nn.TransformerEncoder` call on their fast path."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from aclops.npu.aten.layouts import NESTED
from aclops.npu.binding import binds, library

_KEY_PADDING = 1  # the type of a mask of shape (batch, keys)


def _padding(lengths: Any, padded: Any) -> Any:
    return (torch.arange(padded.shape[1], device="cpu") >= lengths[:, None]).to(padded.device)


def _nested(padded: Any, lengths: Any) -> Any:
    """The first rows of each matrix. `lengths` is on the CPU."""
    sizes = torch.stack([lengths, torch.full_like(lengths, padded.shape[2])], 1)
    rows = padded[~_padding(lengths, padded)].flatten()
    layout = torch._nested_compute_contiguous_strides_offsets(sizes)
    return torch._nested_view_from_buffer(rows, sizes, *layout)


@binds("_nested_tensor_from_mask")
def _from_mask(t: Any, mask: Any, mask_check: bool = True) -> Any:
    if t.ndim != 3 or mask.shape != t.shape[:2] or mask.dtype is not torch.bool:
        raise RuntimeError(f"a mask {mask.shape} of {mask.dtype} does not suit a tensor {t.shape}")
    if mask_check and not torch._nested_tensor_from_mask_left_aligned(t, mask):
        raise RuntimeError("Mask must be left-aligned without gaps")
    return _nested(t, mask.cumprod(1).sum(1).cpu())


def _padded(nested: Any) -> tuple[Any, Any, Callable[[Any], Any]]:
    """A dense tensor, the mask of its padding, and the way back."""
    lengths, padded = nested._nested_tensor_size()[:, 0], nested.to_padded_tensor(0)
    return padded, _padding(lengths, padded), lambda result: _nested(result, lengths)


@binds("_native_multi_head_attention")
def _attention(
    query: Any, key: Any, value: Any, width: int, heads: int, qkv_weight: Any, qkv_bias: Any,
    weight: Any, bias: Any, mask: Any = None, need_weights: bool = True, average: bool = True,
    mask_type: int | None = None,
) -> Any:  # fmt: skip
    """As on the CPU, a mask hides each key for which it is not 0."""
    if query.is_nested:
        if mask is not None:
            raise RuntimeError("NestedTensor with mask is not supported")
        query, mask, back = _padded(query)
        given = (x.to_padded_tensor(0) for x in (key, value))
        layers = width, heads, qkv_weight, qkv_bias, weight, bias
        out, weights = _attention(query, *given, *layers, mask, need_weights, False, _KEY_PADDING)
        if need_weights:
            weights = weights.masked_fill(mask[:, None, :, None], 0)
        return back(out), weights.mean(1) if need_weights and average else weights
    parts = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (functional.linear(*p).unflatten(2, (heads, -1)).transpose(1, 2) for p in parts)
    if mask is not None:
        mask = mask.bool()[:, None, None] if mask_type == _KEY_PADDING else mask.bool()
    if need_weights:
        scores = q / math.sqrt(width // heads) @ k.mT
        weights = (scores if mask is None else scores.masked_fill(mask, -math.inf)).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if average else weights
    else:
        seen = None if mask is None else ~mask
        mixed, weights = functional.scaled_dot_product_attention(q, k, v, seen), None
    return functional.linear(mixed.transpose(1, 2).flatten(2), weight, bias), weights


@binds("_transformer_encoder_layer_fwd")
def _layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    projections, (use_gelu, norm_first, eps) = rest[:4], rest[4:7]
    first_norm, second_norm, up, down = (rest[k : k + 2] for k in range(7, 15, 2))
    mask, mask_type = (*rest[15:], None, None)[:2]
    if x.is_nested:
        x, mask, back = _padded(x)
        return back(_layer(x, width, heads, *rest[:15], mask, _KEY_PADDING))

    def attend(x: Any) -> Any:
        return _attention(x, x, x, width, heads, *projections, mask, False, False, mask_type)[0]

    def feed(x: Any) -> Any:
        activate = functional.gelu if use_gelu else functional.relu
        return functional.linear(activate(functional.linear(x, *up)), *down)

    for block, norm in ((attend, first_norm), (feed, second_norm)):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], *norm, eps))
        else:
            x = functional.layer_norm(x + block(x), [width], *norm, eps)
    return x


library().impl("_native_multi_head_attention", _attention, NESTED)
library().impl("_transformer_encoder_layer_fwd", _layer, NESTED)


def _nested_layer_norm(input: Any, *args: Any) -> Any:
    """For a layer that has hooks, and so takes its steps one by one."""
    padded, mask, back = _padded(input)
    out, *statistics = torch.native_layer_norm(padded, *args)
    return back(out), *(each[~mask].flatten() for each in statistics)


library().impl("native_layer_norm", _nested_layer_norm, NESTED)
