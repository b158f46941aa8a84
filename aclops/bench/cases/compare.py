"""Comparisons and logic."""

from __future__ import annotations

import numpy as np

from aclops.bench.case import Case, empty, integers, normal


def _less(label: str, dtype: str, first: tuple[int, ...], second: tuple[int, ...]) -> Case:
    return Case(
        f"lt {dtype} {label}",
        "aclnnLtTensor",
        lambda: (normal(first, dtype), normal(second, dtype, 1), empty(first, "bool")),
        torch=lambda torch, x, y, out: torch.lt(x, y, out=out),
        numpy=lambda x, y, out: np.less(x, y, out=out),
    )


CASES = [
    _less("2^16", "float32", (1 << 16,), (1 << 16,)),
    _less("1000003", "float16", (1_000_003,), (1_000_003,)),
    Case(
        "eq int64 1999x1999 transposed, scalar",
        "aclnnEqScalar",
        lambda: (integers((1999, 1999), 4).T, 2, empty((1999, 1999), "bool")),
        torch=lambda torch, x, y, out: torch.eq(x, y, out=out),
        numpy=lambda x, y, out: np.equal(x, y, out=out),
    ),
    Case(
        "logical_and bool 2^22",
        "aclnnLogicalAnd",
        lambda: (*(integers(1 << 22, 2, "bool", seed) for seed in (0, 1)), empty(1 << 22, "bool")),
        torch=lambda torch, x, y, out: torch.logical_and(x, y, out=out),
        numpy=lambda x, y, out: np.logical_and(x, y, out=out),
    ),
    Case(
        "equal float32 2^20",
        "aclnnEqual",
        lambda: (normal(1 << 20), normal(1 << 20), empty(1, "bool")),
        torch=lambda torch, x, y, _: torch.equal(x, y),
        numpy=lambda x, y, _: np.array_equal(x, y),
    ),
]
