"""Operators on lists, as an optimiser uses them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, normal
from aclops.core.dtypes import Array

_SMALL = [100 + 37 * (k % 23) for k in range(1000)]
_LAYERS = [768 * 768, 768, 768 * 1000, 1000, 768] * 12
_MEDIUM = [10_007] * 100


def _tensors(sizes: Sequence[int], dtype: str = "float32", seed: int = 0) -> list[Array]:
    return [normal(size, dtype, seed + k) for k, size in enumerate(sizes)]


def _in_place(sizes: Sequence[int], dtype: str, lists: int, scalar: float) -> tuple[Any, ...]:
    first, *others = (_tensors(sizes, dtype, 5000 * k) for k in range(lists))
    return first, *others, scalar, first


def _step(label: str, sizes: Sequence[int], dtype: str) -> Case:
    return Case(
        f"foreach_add {dtype} {label} in place",
        "aclnnForeachAddListV2",
        partial(_in_place, sizes, dtype, 2, -1e-3),
        torch=lambda torch, x, y, alpha, _: torch._foreach_add_(x, y, alpha=alpha),
    )


CASES = [
    _step("1000 small", _SMALL, "float32"),
    _step("60 layers", _LAYERS, "float32"),
    _step("100x10007", _MEDIUM, "bfloat16"),
    Case(
        "foreach_norm float32 100x10007",
        "aclnnForeachNorm",
        lambda: (_tensors(_MEDIUM), 2, [empty(()) for _ in _MEDIUM]),
        torch=lambda torch, x, order, _: torch._foreach_norm(x, order),
        numpy=lambda x, *_: [np.linalg.norm(entry) for entry in x],
    ),
]
