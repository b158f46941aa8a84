"""Cos and Cosh."""

from __future__ import annotations

import numpy as np

from aclops.bench.case import Case, empty, normal


def _case(name: str, dtype: str, size: int, label: str) -> Case:
    return Case(
        f"{name} {dtype} {label}",
        f"aclnn{name.title()}",
        lambda: (normal(size, dtype), empty(size, dtype)),
        torch=lambda torch, x, out: getattr(torch, name)(x, out=out),
        numpy=lambda x, out: getattr(np, name)(x, out=out),
    )


CASES = [
    *(_case("cos", "float32", 1 << power, f"2^{power}") for power in (16, 20, 24)),
    _case("cos", "float32", 1_000_003, "1000003"),
    *(_case("cos", dtype, 1 << 20, "2^20") for dtype in ("float16", "bfloat16", "float64")),
    *(_case("cosh", dtype, 1 << 20, "2^20") for dtype in ("float32", "float64")),
    *(
        Case(
            f"cos float32 {side}x{side} transposed",
            "aclnnCos",
            lambda side=side: (normal((side, side)).T, empty((side, side))),  # type: ignore[misc]
            torch=lambda torch, x, out: torch.cos(x, out=out),
            numpy=lambda x, out: np.cos(x, out=out),
        )
        for side in (2048, 1999)
    ),
]
