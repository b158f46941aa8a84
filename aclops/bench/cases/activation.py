"""Activations and their gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, normal
from aclops.core.dtypes import Array


def _case(
    name: str,
    dtype: str,
    shape: tuple[int, ...],
    label: str,
    form: Callable[[Array], Array] = np.asarray,
) -> Case:
    return Case(
        f"{name} {dtype} {label}",
        f"aclnn{name.capitalize()}",
        lambda: (form(normal(shape, dtype)), empty(shape, dtype)),
        torch=lambda torch, x, out: getattr(torch.ops.aten, name).out(x, out=out),
    )


def _swi_glu(torch: Any, x: Any, dim: int, out: Any) -> Any:
    gate, other = x.chunk(2, dim)
    return torch.ops.aten.silu.out(gate, out=out).mul_(other)


CASES = [
    _case("gelu", "float32", (2048, 2048), "2048x2048"),
    _case("gelu", "bfloat16", (1 << 24,), "2^24"),
    _case("gelu", "float32", (1999, 1999), "1999x1999 transposed", np.transpose),
    _case("sigmoid", "float32", (1_000_003,), "1000003"),
    Case(
        "gelu_backward float32 2^20",
        "aclnnGeluBackward",
        lambda: (normal(1 << 20, seed=1), normal(1 << 20), empty(1 << 20)),
        torch=lambda torch, grad, x, out: torch.ops.aten.gelu_backward.grad_input(
            grad, x, grad_input=out
        ),
    ),
    Case(
        "prelu float32 16x64x28x28 broadcast",
        "aclnnPrelu",
        lambda: (normal((16, 64, 28, 28)), normal(64, seed=1), empty((16, 64, 28, 28))),
        torch=lambda torch, x, weight, out: torch.prelu(x, weight),
    ),
    Case(
        "swi_glu bfloat16 512x2x2752",
        "aclnnSwiGlu",
        lambda: (normal((512, 5504), "bfloat16"), -1, empty((512, 2752), "bfloat16")),
        torch=_swi_glu,
    ),
]
