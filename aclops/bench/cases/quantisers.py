"""Fused quantisation, products of quantised matrices, and top-k top-p sampling.

The peers are compositions of PyTorch's operators, which work in place where they can.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, integers, normal

_A_LEVEL = 1.01 / 127  # a value at a tie may round either way


def _by_token(torch: Any, x: Any) -> tuple[Any, Any]:
    """Overwrites a float32 `x`. The two extremes are faster than `abs` or `aminmax`."""
    scale = torch.maximum(x.amax(-1), x.amin(-1).neg_()).div_(127)
    return x.div_(scale[:, None]).round_().to(torch.int8), scale


def _outputs(rows: int, columns: int) -> tuple[Any, Any]:
    return empty((rows, columns), "int8"), empty(rows)


def _dynamic(rows: int, columns: int, dtype: str) -> Case:
    def peer(torch: Any, x: Any, *_: Any) -> Any:
        if x.dtype is not torch.float32:
            return _by_token(torch, x.float())
        scale = torch.maximum(x.amax(-1), x.amin(-1).neg_()).div_(127)
        return (x / scale[:, None]).round_().to(torch.int8), scale

    return Case(
        f"quantise dynamic {dtype} {rows}x{columns}", "aclnnDynamicQuant",
        lambda: (normal((rows, columns), dtype), None, *_outputs(rows, columns)), peer,
        tolerance=_A_LEVEL,
    )  # fmt: skip


def _swiglu(rows: int, columns: int) -> Case:
    def arguments() -> tuple[Any, ...]:
        sums, scales = integers((rows, 2 * columns), 4000, "int32") - 2000, normal(2 * columns) / 99
        factors = scales, normal(rows) / 9, None, None, None, None
        return sums, *factors, True, "dynamic", *_outputs(rows, columns)

    def peer(torch: Any, x: Any, weight: Any, activation: Any, *_: Any) -> Any:
        gate, other = x.float().mul_(weight).mul_(activation[:, None]).chunk(2, -1)
        return _by_token(torch, torch.nn.functional.silu(gate).mul_(other))

    name = f"quantise dequant_swiglu {rows}x{2 * columns}"
    return Case(name, "aclnnDequantSwigluQuant", arguments, peer, tolerance=_A_LEVEL)


def _norm(rows: int, columns: int) -> Case:
    def arguments() -> tuple[Any, ...]:
        x1, x2, summed = (normal((rows, columns), "bfloat16", seed) for seed in range(3))
        factors = normal(columns, "bfloat16"), np.full(columns, 0.05, np.float32), None, None, None
        return x1, x2, *factors, -1, 1e-6, True, empty((rows, columns), "int8"), None, summed

    def peer(torch: Any, x1: Any, x2: Any, gamma: Any, scale: Any, *_: Any) -> Any:
        x = (summed := x1 + x2).float()
        squares = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_()
        x.mul_(squares.div_(columns).add_(1e-6).rsqrt_()).mul_(gamma / scale)
        return x.round_().clamp_(-128, 127).to(torch.int8), summed

    name = f"quantise add_rms_norm bfloat16 {rows}x{columns}"
    return Case(name, "aclnnAddRmsNormQuant", arguments, peer, tolerance=_A_LEVEL)


def _product(m: int, k: int, n: int, layout: str) -> Case:
    def arguments() -> tuple[Any, ...]:
        def draw(*shape: int) -> Any:
            return np.random.default_rng(0).integers(-128, 128, shape, np.int8)

        x2 = draw(k, n) if layout == "NN" else draw(n, k).T
        scales, unused = (normal(m) / 99, normal(n) / 99), [None] * 5
        return draw(m, k), x2, *scales, *unused, False, False, 0, empty((m, n), "bfloat16")

    def integer(torch: Any, x1: Any, x2: Any, rows: Any, columns: Any, *_: Any) -> Any:
        return torch._int_mm(x1, x2).float().mul_(columns).mul_(rows[:, None]).bfloat16()

    def expanded(
        torch: Any, x1: Any, x2: Any, rows: Any, columns: Any, *_: Any
    ) -> Callable[[], Any]:
        weight = (x2 * columns).T.contiguous()
        return lambda: torch.nn.functional.linear(x1 * rows[:, None], weight).bfloat16()

    return Case(
        f"quant_matmul int8 {m}x{k}x{n} {layout}", "aclnnQuantMatmulV5", arguments, integer,
        prepared=expanded, flops=2 * m * k * n,
    )  # fmt: skip


def _truncation(rows: int, width: int, k: int) -> Case:
    def arguments() -> tuple[Any, ...]:
        p = np.full(rows, 0.9, np.float32)
        return 4 * normal((rows, width)), p, np.full(rows, k, np.int32), empty((rows, width))

    def peer(torch: Any, logits: Any, p: Any, k: Any, out: Any) -> None:
        """It looks no further than the greatest k."""
        values, tokens = logits.topk(int(k.max()))
        values.masked_fill_(torch.arange(values.shape[1]) >= k[:, None], -torch.inf)
        chances = values.softmax(1)
        values.masked_fill_(chances.cumsum(1) - chances >= p[:, None], -torch.inf)
        out.fill_(-torch.inf).scatter_(1, tokens, values)

    return Case(f"top_k_top_p {rows}x{width} k{k}", "aclnnApplyTopKTopP", arguments, peer)


CASES = [
    _dynamic(16, 4096, "bfloat16"),
    _dynamic(512, 4096, "bfloat16"),
    _dynamic(512, 4096, "float32"),
    _swiglu(16, 2048),
    _swiglu(512, 2048),
    _norm(16, 4096),
    _norm(512, 4096),
    *(
        _product(m, 2048, 2048, layout)
        for m, layout in [(1, "NN"), (16, "NN"), (16, "NT"), (256, "NN")]
    ),
    _truncation(8, 152064, 50),
    _truncation(2, 32000, 32000),
]
