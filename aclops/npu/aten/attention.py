"""Scaled dot-product attention.

With a gradient, it goes through the operator that the CPU uses, which has a rule in autograd and a
meta kernel. What that cannot take, such as dropout or a mask's gradient, is decomposed, as there.
"""

from __future__ import annotations

from typing import Any

import torch

from aclops.core.status import invalid
from aclops.npu.binding import binds, overload
from aclops.npu.composites import bind_fused, decomposed
from aclops.npu.functions import F

_NAME, _FLASH = "scaled_dot_product_attention", "_scaled_dot_product_flash_attention_for_cpu"
_attention, _flash = overload(_NAME), overload(_FLASH)
_REPEATS = 8  # of each statistic of the softmax


def _can_fuse(query: Any, key: Any, value: Any, dropout_p: float, enable_gqa: bool) -> bool:
    return bool(
        not dropout_p
        and query.ndim == key.ndim == value.ndim == 4
        and query.dtype is key.dtype is value.dtype
        and query.shape[0] == key.shape[0] == value.shape[0]
        and key.shape[1] == value.shape[1]
        and (enable_gqa or query.shape[1] == key.shape[1])
        and query.stride(3) == key.stride(3) == value.stride(3) == 1
        and query.numel()
        and value.numel()
        and torch._C._get_flash_sdp_enabled()
    )


def _inference(
    query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0.0,
    is_causal: bool = False, *, scale: float | None = None, enable_gqa: bool = False,
) -> Any:  # fmt: skip
    if not _can_fuse(query, key, value, dropout_p, enable_gqa):
        raise invalid("the fused operator does not take these arguments")
    # With the query's layout, as on the CPU, joining the heads needs no copy.
    out = torch.empty_like(query) if query.shape[3] == value.shape[3] else None
    made = F.scaled_dot_product_attention(
        query, key, value, attn_mask, 0.0, is_causal, scale=scale, enable_gqa=enable_gqa, out=out
    )
    return made if out is None else out


def _training(
    query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0.0,
    is_causal: bool = False, *, scale: float | None = None, enable_gqa: bool = False,
) -> Any:  # fmt: skip
    takes_mask = attn_mask is None or (
        2 <= attn_mask.ndim <= 4
        and attn_mask.dtype in (torch.bool, torch.float32, query.dtype)
        and not attn_mask.requires_grad
    )
    if (
        takes_mask
        and _can_fuse(query, key, value, dropout_p, enable_gqa)
        and query.shape[3] == value.shape[3]
    ):
        return _flash(query, key, value, 0.0, is_causal, attn_mask=attn_mask, scale=scale)[0]
    arguments = query, key, value, attn_mask, dropout_p, is_causal
    return decomposed(_attention, *arguments, scale=scale, enable_gqa=enable_gqa)


def _options(mask: Any, dropout_p: float, is_causal: bool, scale: float | None) -> dict[str, Any]:
    if dropout_p:
        raise invalid(f"dropout_p is {dropout_p}, but must be 0")
    options = {"input_layout": "BNSD", "scale": scale, "sparse_mode": 2 * is_causal}
    if mask is None:
        return options
    mask = mask[(None,) * (4 - mask.ndim)]
    if mask.dtype is not torch.bool:
        return options | {"pse": mask, "scale_pse": False}
    band = {"next_tokens": 0} if is_causal else {}
    return options | {"atten_mask": F.logical_not(mask), "sparse_mode": 0} | band


@binds(_FLASH)
def _forward(
    query: Any, key: Any, value: Any, dropout_p: float = 0.0, is_causal: bool = False, *,
    attn_mask: Any = None, scale: float | None = None,
) -> Any:  # fmt: skip
    options = _options(attn_mask, dropout_p, is_causal, scale)
    batch, heads, queries, _ = query.shape
    top, summed = query.new_empty((2, batch, heads, queries, _REPEATS), dtype=torch.float32)
    out = torch.empty_like(query)
    F.flash_attention_score(query, key, value, heads, out=(top, summed, out), **options)
    wide = torch.promote_types(query.dtype, torch.float32)
    logsumexp = query.new_empty((batch, queries, heads), dtype=wide).transpose(1, 2)
    total = F.add(top[..., 0], F.log(summed[..., 0]))
    F.masked_fill(total, F.isneginf(total), 0, out=total)  # a query that sees no key
    F.copy(logsumexp, total, out=logsumexp)
    return out, logsumexp


@binds(f"{_FLASH}_backward")
def _backward(
    grad_out: Any, query: Any, key: Any, value: Any, out: Any, logsumexp: Any, dropout_p: float,
    is_causal: bool, *, attn_mask: Any = None, scale: float | None = None,
) -> Any:  # fmt: skip
    options = _options(attn_mask, dropout_p, is_causal, scale)
    if logsumexp.dtype is torch.float32:  # for float64 the operator computes its own statistics
        shape = (*logsumexp.shape, _REPEATS)
        options["softmax_max"] = logsumexp[..., None].expand(shape)
        options["softmax_sum"] = logsumexp.new_ones(()).expand(shape)
    # A compiled graph takes views of them, which rely on the layout that the CPU gives.
    grads = [x.new_empty(x.transpose(1, 2).shape).transpose(1, 2) for x in (query, key, value)]
    grads += [options["pse"].new_empty(options["pse"].shape)] if "pse" in options else []
    F.flash_attention_score_grad(
        query, key, value, grad_out, query.shape[1], attention_in=out, out=tuple(grads), **options
    )
    return tuple(grads[:3])


bind_fused(_NAME, _inference, _training)
