"""Arithmetic on two or three operands."""

from __future__ import annotations

import numpy as np

from aclops.bench.case import Case, empty, integers, normal

Shape = tuple[int, ...]


def _add(label: str, dtype: str, first: Shape, second: Shape, *, turned: bool = False) -> Case:
    def arguments() -> tuple[object, ...]:
        other = normal(second, dtype, 1)
        return normal(first, dtype), other.T if turned else other, 1, empty(first, dtype)

    return Case(
        f"add {dtype} {label}",
        "aclnnAdd",
        arguments,
        torch=lambda torch, x, y, _, out: torch.add(x, y, out=out),
        numpy=lambda x, y, _, out: np.add(x, y, out=out),
    )


CASES = [
    _add("2^16", "float32", (1 << 16,), (1 << 16,)),
    _add("2^24", "float32", (1 << 24,), (1 << 24,)),
    _add("1000x1001 + row", "float32", (1000, 1001), (1001,)),
    _add("100003x3 + row", "float32", (100_003, 3), (3,)),
    _add("1999x1999 + transposed", "float32", (1999, 1999), (1999, 1999), turned=True),
    Case(
        "mul float16 4096x4096 * column",
        "aclnnMul",
        lambda: (
            normal((4096, 4096), "float16"),
            normal((4096, 1), "float16", 1),
            empty((4096, 4096), "float16"),
        ),
        torch=lambda torch, x, y, out: torch.mul(x, y, out=out),
    ),
    Case(
        "pow float32 2^20",
        "aclnnPowTensorScalar",
        lambda: (np.abs(normal(1 << 20)), 1.7, empty(1 << 20)),
        torch=lambda torch, x, exponent, out: torch.pow(x, exponent, out=out),
        numpy=lambda x, exponent, out: np.power(x, exponent, out=out),
    ),
    Case(
        "remainder int32 2^20",
        "aclnnRemainderTensorTensor",
        lambda: (
            integers(1 << 20, 1 << 31, "int32"),
            integers(1 << 20, 1000, "int32", 1) + 1,
            empty(1 << 20, "int32"),
        ),
        torch=lambda torch, x, y, out: torch.remainder(x, y, out=out),
        numpy=lambda x, y, out: np.remainder(x, y, out=out),
    ),
]
