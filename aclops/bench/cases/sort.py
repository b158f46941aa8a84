"""Sorting, selection, searching, distinct values and sampling."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, integers, normal
from aclops.core.dtypes import Array
from aclops.core.view import Shape


def _label(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _outputs(shape: Shape, dtype: str = "float32") -> tuple[Array, Array]:
    return empty(shape, dtype), empty(shape, "int64")


def _sort(shape: Shape, dtype: str = "float32", axis: int = -1) -> Case:
    """NumPy does less: it gives no indices. PyTorch is left out where it is hopelessly slow."""

    def stable(torch: Any, x: Any, *rest: Any) -> Any:
        return torch.sort(x, dim=axis, stable=True, out=rest[-2:])

    return Case(
        f"sort {dtype} {_label(shape)}" + f" axis {axis}" * (axis != -1),
        "aclnnSort",
        lambda: (normal(shape, dtype), True, axis, False, *_outputs(shape, dtype)),
        torch=stable if math.prod(shape) < 1 << 22 else None,
        numpy=lambda x, *_: np.sort(x, axis),
    )


def _topk(shape: Shape, k: int, dtype: str) -> Case:
    def is_right(x: Array, *rest: Array) -> bool:
        """Indices of equal elements may differ from PyTorch's."""
        wide, (values, indices) = x.astype(np.float32), rest[-2:]
        want = np.sort(wide)[..., : -k - 1 : -1]
        return bool(
            (values == want).all() and (np.take_along_axis(wide, indices, -1) == want).all()
        )

    return Case(
        f"topk {dtype} {_label(shape)} k={k}",
        "aclnnTopk",
        lambda: (normal(shape, dtype), k, -1, True, True, *_outputs((*shape[:-1], k), dtype)),
        torch=lambda torch, x, *rest: torch.topk(x, k, out=rest[-2:]),
        verify=is_right,
    )


_MILLION = 1_000_003

CASES = [
    _sort((65536, 13)),
    _sort((512, 2048)),
    _sort((1999, 500), "float16", axis=0),
    _sort((100_003,)),
    _sort((127, 2049), "float64"),
    _sort((1 << 24,)),
    _topk((2048, 2048), 16, "float32"),
    _topk((8, 151_936), 50, "bfloat16"),
    Case(
        "median float32 2^24",
        "aclnnMedian",
        lambda: (normal(1 << 24), empty(())),
        torch=lambda torch, x, out: torch.median(x),
        numpy=lambda x, out: np.partition(x, (x.size - 1) // 2)[(x.size - 1) // 2],
    ),
    Case(
        "searchsorted float32 65536 in 1000",
        "aclnnSearchSorted",
        lambda: (
            np.sort(normal(1000)), normal(65536, seed=1), False, False, None, empty(65536, "int64"),
        ),
        torch=lambda torch, table, x, *rest: torch.searchsorted(table, x, out=rest[-1]),
        numpy=lambda table, x, *_: np.searchsorted(table, x),
    ),
    Case(
        f"unique int64 {_MILLION} with counts",
        "aclnnUnique2",
        lambda: (
            integers(_MILLION, 100_000), True, False, True,
            empty(_MILLION, "int64"), None, empty(_MILLION, "int64"),
        ),
        torch=lambda torch, x, *_: torch.unique(x, return_counts=True)[0],
        numpy=lambda x, *_: np.unique(x, return_counts=True),
    ),
    Case(
        f"randperm {_MILLION}",
        "aclnnRandperm",
        lambda: (_MILLION, 1, 0, empty(_MILLION, "int64")),
        torch=lambda torch, n, seed, offset, out: torch.randperm(n, out=out),
        numpy=lambda n, seed, *_: np.random.default_rng(seed).permutation(n),
        verify=lambda n, seed, offset, out: bool((np.sort(out) == np.arange(n)).all()),
    ),
    Case(
        "multinomial float32 32x32000",
        "aclnnMultinomial",
        lambda: (np.maximum(normal((32, 32000)), 0), 1, False, 1, 0, empty((32, 1), "int64")),
        torch=lambda torch, x, *rest: torch.multinomial(x, 1, out=rest[-1]),
        verify=lambda x, *rest: bool(np.take_along_axis(x, rest[-1], 1).all()),
    ),
]  # fmt: skip
