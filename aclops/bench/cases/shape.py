"""Operators that only move data."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops import acl
from aclops.bench.case import Case, empty, normal

Shape = tuple[int, ...]


def _permute(label: str, dtype: str, shape: Shape, axes: list[int]) -> Case:
    return Case(
        f"permute {dtype} {label}",
        "aclnnPermute",
        lambda: (normal(shape, dtype), axes, empty([shape[axis] for axis in axes], dtype)),
        torch=lambda torch, x, axes, out: out.copy_(x.permute(axes)),
        numpy=lambda x, axes, out: np.copyto(out, x.transpose(axes)),
    )


def _cat(dtype: str, rows: int, widths: Shape) -> Case:
    def arguments() -> tuple[Any, ...]:
        parts = [normal((rows, width), dtype, seed) for seed, width in enumerate(widths)]
        return parts, 1, empty((rows, sum(widths)), dtype)

    return Case(
        f"cat {dtype} {rows}x({'+'.join(map(str, widths))})",
        "aclnnCat",
        arguments,
        torch=lambda torch, parts, axis, out: torch.cat(parts, axis, out=out),
        numpy=lambda parts, axis, out: np.concatenate(parts, axis, out=out),
    )


_WINDOW = [3, 3], [1, 1], [1, 1], [1, 1]

CASES = [
    _permute("2048x2048 transposed", "float32", (2048, 2048), [1, 0]),
    _permute("4096x4096 transposed", "float16", (4096, 4096), [1, 0]),
    _permute("8x64x28x28 to channels-last", "float32", (8, 64, 28, 28), [0, 2, 3, 1]),
    _cat("float32", 1000, (300, 701)),
    _cat("bfloat16", 20_011, (3, 17, 12)),
    Case(
        "cast float32 to bfloat16 2^24",
        "aclnnCast",
        lambda: (normal(1 << 24), acl.ACL_BF16, empty(1 << 24, "bfloat16")),
        torch=lambda torch, x, _, out: out.copy_(x),
    ),
    Case(
        "reflection_pad2d float32 8x32x56x56",
        "aclnnReflectionPad2d",
        lambda: (normal((8, 32, 56, 56)), [1] * 4, empty((8, 32, 58, 58))),
        torch=lambda torch, x, pad, out: torch.ops.aten.reflection_pad2d.out(x, pad, out=out),
    ),
    Case(
        "im2col float32 4x32x56x56, 3x3",
        "aclnnIm2col",
        lambda: (normal((4, 32, 56, 56)), *_WINDOW, empty((4, 288, 3136))),
        torch=lambda torch, *given: torch.ops.aten.im2col.out(*given[:-1], out=given[-1]),
    ),
]
