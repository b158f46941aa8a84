"""Attention, beside `scaled_dot_product_attention`, which gets its own best layout."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import aclops
from aclops.bench.case import Case, empty, normal
from aclops.core.dtypes import Array

_NO_LIMIT = 2**31 - 1


def _tensors(shape: tuple[int, ...], dtype: str, layout: str) -> list[Array]:
    batch, heads, key_heads, queries, keys, size = shape
    sides = (heads, queries), (key_heads, keys), (key_heads, keys)
    order = 1 if layout == "BNSD" else -1
    return [normal((batch, *side[::order], size), dtype, seed) for seed, side in enumerate(sides)]


def _name(kind: str, shape: tuple[int, ...], dtype: str, layout: str) -> str:
    batch, heads, key_heads, queries, keys, size = shape
    shared = f"/{key_heads}" * (key_heads != heads)
    return f"{kind} {dtype} {layout} B{batch} N{heads}{shared} S{queries}x{keys} D{size}"


def _forward(
    kind: str, shape: tuple[int, ...], dtype: str = "float32", layout: str = "BNSD"
) -> Case:
    batch, heads, key_heads, queries, keys, size = shape
    is_causal = kind == "causal"

    def arguments() -> tuple[Any, ...]:
        query, key, value = _tensors(shape, dtype, layout)
        mask = normal((queries, keys)) > 1 if kind == "masked" else None
        settings = heads, size**-0.5, _NO_LIMIT, _NO_LIMIT, layout, key_heads, 2 * is_causal, 0
        inputs = query, key, value, None, mask, None, [keys] if queries == 1 else None
        return *inputs, *[None] * 5, *settings, empty(query.shape, dtype)

    def peer(torch: Any, *given: Any) -> Callable[[], Any]:
        axes = (1, 1) if layout == "BNSD" else (1, 2)
        query, key, value = (x.transpose(*axes) for x in given[:3])
        options = {"is_causal": is_causal, "enable_gqa": heads != key_heads}
        if given[4] is not None:
            options["attn_mask"] = torch.zeros_like(given[4], dtype=query.dtype).masked_fill(
                given[4], -np.inf
            )
        attend = torch.nn.functional.scaled_dot_product_attention
        if queries == 1 and heads != key_heads:  # it is faster with a group's heads as queries
            return lambda: attend(query.reshape(batch, key_heads, -1, size), key, value)
        return lambda: attend(query, key, value, **options).transpose(*axes)

    return Case(
        _name(f"attention {kind}", shape, dtype, layout), "aclnnPromptFlashAttentionV3", arguments,
        prepared=peer, flops=(2 if is_causal else 4) * batch * heads * queries * keys * size,
    )  # fmt: skip


def _backward(shape: tuple[int, ...], mode: int) -> Case:
    batch, heads, _, queries, keys, size = shape

    def arguments() -> tuple[Any, ...]:
        q, k, v = inputs = _tensors(shape, "float32", "BNSD")
        top, total, out = aclops.flash_attention_score(q, k, v, heads, "BNSD", sparse_mode=mode)
        settings = size**-0.5, 1.0, _NO_LIMIT, _NO_LIMIT, heads, "BNSD", 0, mode
        mask = np.triu(np.ones((2048, 2048), bool), 1) if mode else None  # the mode needs one
        saved = None, None, None, mask, top, total, None, out, None
        return (
            *inputs,
            normal(out.shape, seed=3),
            *saved,
            *settings,
            *(empty(x.shape) for x in inputs),
            None,
        )

    def peer(torch: Any, query: Any, key: Any, value: Any, gradient: Any, *_: Any) -> Any:
        aten, settings = torch.ops.aten, (0.0, bool(mode))
        saved = aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, *settings)
        backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
        return lambda: backward(gradient, query, key, value, *saved, *settings)

    kind = "attention_backward " + ("causal" if mode else "full")
    return Case(
        _name(kind, shape, "float32", "BNSD"), "aclnnFlashAttentionScoreGrad", arguments,
        prepared=peer, flops=(5 if mode else 10) * batch * heads * queries * keys * size,
    )  # fmt: skip


def _rotary(mode: int) -> Case:
    shape, angles = (2, 512, 16, 128), (1, 512, 1, 128)

    def peer(torch: Any, x: Any, cos: Any, sin: Any, _: int, out: Any) -> None:
        axis, pairs = mode - 2, (-1, 2) if mode else (2, -1)
        (a, b), (sin_a, sin_b), (to_a, to_b) = (
            t.unflatten(-1, pairs).unbind(axis) for t in (x, sin, out)
        )
        torch.mul(x, cos, out=out)
        to_a.addcmul_(b, sin_a, value=-1)
        to_b.addcmul_(a, sin_b)

    return Case(
        f"rotary float32 mode {mode} {shape}", "aclnnRotaryPositionEmbedding",
        lambda: (normal(shape), normal(angles, seed=1), normal(angles, seed=2), mode, empty(shape)),
        torch=peer,
    )  # fmt: skip


# The batch, the heads of the query and of the key, the queries, the keys, and the size of a head.
CASES = [
    _forward("causal", (4, 12, 12, 128, 128, 64)),
    _forward("causal", (2, 8, 8, 333, 333, 80), layout="BSND"),
    _forward("causal", (1, 12, 12, 1024, 1024, 64)),
    _forward("causal", (1, 8, 2, 2048, 2048, 128), layout="BSND"),
    _forward("causal", (1, 4, 4, 4096, 4096, 64)),
    _forward("causal", (1, 1, 1, 16384, 16384, 64)),
    _forward("causal", (1, 8, 8, 512, 512, 64), "float16"),
    _forward("causal", (1, 8, 8, 512, 512, 128), "bfloat16"),
    _forward("full", (4, 12, 12, 197, 197, 64), layout="BSND"),
    _forward("masked", (1, 12, 12, 512, 512, 64)),
    _forward("decoding", (1, 12, 12, 1, 1000, 64)),
    _forward("decoding", (4, 16, 16, 1, 512, 64), layout="BSND"),
    _forward("decoding", (1, 32, 8, 1, 4096, 128), "float16"),
    _backward((4, 12, 12, 128, 128, 64), 2),
    _backward((1, 8, 8, 2048, 2048, 64), 2),
    _backward((2, 4, 4, 500, 500, 128), 0),
    _rotary(0),
    _rotary(1),
]
