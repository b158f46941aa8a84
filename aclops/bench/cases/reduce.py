"""Reductions, scans and softmax, along inner, outer and transposed axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, normal
from aclops.calls.convert import to_dtype
from aclops.core.dtypes import Array
from aclops.core.view import Shape


def _name(operation: str, dtype: str, shape: Shape, dims: Shape, transposed: bool = False) -> str:
    size, axes = "x".join(map(str, shape)), ",".join(map(str, dims))
    return f"{operation} {dtype} {size}{' transposed' * transposed} axis {axes}"


def _data(shape: Shape, dtype: str, transposed: bool = False) -> Array:
    return normal(shape[::-1], dtype).T if transposed else normal(shape, dtype)


def _reduced(shape: Shape, dims: Shape, dtype: str) -> Array:
    return empty([n for axis, n in enumerate(shape) if axis not in dims], dtype)


def _if_native(dtype: str, peer: Callable[..., Any]) -> Callable[..., Any] | None:
    """NumPy computes 16-bit floats one at a time."""
    return peer if dtype == "float32" else None


def _sum(shape: Shape, dims: Shape, dtype: str = "float32", transposed: bool = False) -> Case:
    code = to_dtype(dtype, "dtype").code
    return Case(
        _name("sum", dtype, shape, dims, transposed),
        "aclnnReduceSum",
        lambda: (_data(shape, dtype, transposed), dims, False, code, _reduced(shape, dims, dtype)),
        torch=lambda torch, x, *rest: torch.sum(x, dims, out=rest[-1]),
        numpy=_if_native(dtype, lambda x, *rest: np.add.reduce(x, dims, out=rest[-1])),
    )


def _amax(shape: Shape, dim: int, dtype: str) -> Case:
    return Case(
        _name("amax", dtype, shape, (dim,)),
        "aclnnAmax",
        lambda: (normal(shape, dtype), [dim], False, _reduced(shape, (dim,), dtype)),
        torch=lambda torch, x, *rest: torch.amax(x, dim, out=rest[-1]),
        numpy=_if_native(dtype, lambda x, *rest: np.maximum.reduce(x, dim, out=rest[-1])),
    )


def _argmax(shape: Shape, dim: int) -> Case:
    return Case(
        _name("argmax", "float32", shape, (dim,)),
        "aclnnArgMax",
        lambda: (normal(shape), dim, False, _reduced(shape, (dim,), "int64")),
        torch=lambda torch, x, *rest: torch.argmax(x, dim, out=rest[-1]),
        numpy=lambda x, *rest: x.argmax(dim, out=rest[-1]),
    )


def _var(shape: Shape, dims: Shape) -> Case:
    return Case(
        _name("var", "float32", shape, dims),
        "aclnnVarCorrection",
        lambda: (normal(shape), dims, 1, False, _reduced(shape, dims, "float32")),
        torch=lambda torch, x, *rest: torch.var(x, dims, out=rest[-1]),
        numpy=lambda x, *rest: np.var(x, dims, ddof=1, out=rest[-1]),
    )


def _cumsum(shape: Shape, dim: int, dtype: str = "float32") -> Case:
    code = to_dtype(dtype, "dtype").code
    return Case(
        _name("cumsum", dtype, shape, (dim,)),
        "aclnnCumsum",
        lambda: (normal(shape, dtype), dim, code, empty(shape, dtype)),
        torch=lambda torch, x, *rest: torch.cumsum(x, dim, out=rest[-1]),
        numpy=_if_native(dtype, lambda x, *rest: np.cumsum(x, dim, out=rest[-1])),
    )


def _softmax(
    shape: Shape, dim: int, dtype: str = "float32", *, log: bool = False, transposed: bool = False
) -> Case:
    name = "log_softmax" if log else "softmax"
    return Case(
        _name(name, dtype, shape, (dim,), transposed),
        "aclnnLogSoftmax" if log else "aclnnSoftmax",
        lambda: (_data(shape, dtype, transposed), dim, empty(shape, dtype)),
        torch=lambda torch, x, _, out: getattr(torch, name)(x, dim, out=out),
    )


CASES = [
    _sum((1 << 24,), (0,)),
    _sum((509, 1021), (1,)),
    _sum((4096, 4096), (0,), "bfloat16"),
    _sum((1021, 509), (1,), "float16", transposed=True),
    _sum((100_003, 3), (1,)),
    _amax((4096, 4096), 0, "float32"),
    _amax((509, 1021), 1, "bfloat16"),
    _argmax((32, 32_000), 1),
    _argmax((509, 1021), 0),
    _var((32, 64, 28, 28), (0, 2, 3)),
    Case(
        "norm float32 4096x4096 axis 1",
        "aclnnNorm",
        lambda: (normal((4096, 4096)), 2, [1], False, empty(4096)),
        torch=lambda torch, x, *rest: torch.linalg.vector_norm(x, 2, 1, out=rest[-1]),
    ),
    _cumsum((2048, 2048), 1),
    _cumsum((1 << 24,), 0),
    _cumsum((509, 257), 0, "bfloat16"),
    _cumsum((30_011, 7), 1),
    _softmax((4096, 4096), 1),
    _softmax((1021, 197), 1, "float16"),
    _softmax((8, 151_936), 1, "bfloat16"),
    _softmax((509, 257), 1, transposed=True),
    _softmax((20_011, 10), 1, log=True),
    _softmax((8, 21, 64, 64), 1, log=True),
    Case(
        "softmax_backward float32 2048x2048 axis 1",
        "aclnnSoftmaxBackward",
        lambda: (normal((2048, 2048)), normal((2048, 2048), seed=1), 1, empty((2048, 2048))),
        torch=lambda torch, gradient, y, dim, out: torch._softmax_backward_data(
            gradient, y, dim, y.dtype, grad_input=out
        ),
    ),
]
