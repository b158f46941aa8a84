"""Functions of `mindspore.ops` for mathematics that no single primitive does."""

from __future__ import annotations

import math
from typing import Any

import aclops
from aclops.graph.trees import leaves_of, tree_map
from aclops.mindspore.api.dtype import float32, int32
from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.primitives import computed, operator, primitive
from aclops.mindspore.api.tensor import as_tensor
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming

axes_in = check.several(bare=1)


def _matmul(x1: Any, x2: Any) -> Any:
    check.one_dtype(x1=check.tensor(x1, "x1"), x2=check.tensor(x2, "x2"))
    if x1.dtype.kind not in "iuc":
        return aclops.matmul(x1, x2)
    if x1.shape[-1:] != x2.shape[-2:][:1]:  # einsum would broadcast a length of 1
        raise ValueError(f"the inner lengths of the shapes {x1.shape} and {x2.shape} differ")
    left, right = "i" * (x1.ndim > 1), "j" * (x2.ndim > 1)
    return aclops.einsum(f"...{left}k,...k{right}->...{left}{right}", (x1, x2))


def matmul(x1: Any, x2: Any, dtype: Any = None) -> Any:
    """As `numpy.matmul`."""
    product = computed(_matmul, x1, x2)
    return product if dtype is None else F.cast(product, dtype)


def mv(mat: Any, vec: Any) -> Any:
    return matmul(mat, vec)


def _contracted(name: str, x1: Any, x2: Any, left: Any, right: Any, batch: int = 0) -> Any:
    """Sums over those axes. The first `batch` axes are shared."""
    left, right = [a % x1.ndim for a in left], [a % x2.ndim for a in right]
    if [x1.shape[a] for a in left] != [x2.shape[a] for a in right]:
        raise ValueError(f"For {name!r}: the shapes {x1.shape} and {x2.shape} differ in those axes")
    rows = [a for a in range(batch, x1.ndim) if a not in left]
    columns = [a for a in range(batch, x2.ndim) if a not in right]

    def matrix(x: Any, *groups: list[int]) -> Any:
        sizes = (math.prod(x.shape[a] for a in group) for group in groups)
        moved = F.transpose(x, (*range(batch), *groups[0], *groups[1]))
        return F.reshape(moved, (*x.shape[:batch], *sizes))

    shape = (*x1.shape[:batch], *(x1.shape[a] for a in rows), *(x2.shape[a] for a in columns))
    return F.reshape(matmul(matrix(x1, rows, left), matrix(x2, right, columns)), shape)


def tensor_dot(x1: Any, x2: Any, axes: Any) -> Any:
    """As `numpy.tensordot`."""
    if not isinstance(axes, tuple | list):
        axes = tuple(range(x1.ndim - axes, x1.ndim)), tuple(range(axes))
    return _contracted("tensor_dot", x1, x2, *(axes_in(side, "axes") for side in axes))


def dot(x1: Any, x2: Any) -> Any:
    """As `numpy.dot`, for tensors with axes."""
    return _contracted("dot", x1, x2, [-1], [max(x2.ndim - 2, 0)])


def batch_dot(x1: Any, x2: Any, axes: Any = None) -> Any:
    if axes is None:
        axes = -1, max(x2.ndim - 2, 1)
    left, right = check.several(check.integer, 2, bare=2)(axes, "axes")
    product = _contracted("batch_dot", x1, x2, [left], [right], 1)
    return F.expand_dims(product, 1) if product.ndim == 1 else product


def addmv(x: Any, mat: Any, vec: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    return beta * x + alpha * matmul(mat, vec)


def addr(x: Any, vec1: Any, vec2: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    return beta * x + alpha * F.ger(vec1, vec2)


def baddbmm(x: Any, batch1: Any, batch2: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    return beta * x + alpha * F.bmm(batch1, batch2)


def clip_by_value(x: Any, clip_value_min: Any = None, clip_value_max: Any = None) -> Any:
    """Of a Tensor, or of each in a tuple or list. The dtype stays."""
    if clip_value_min is None and clip_value_max is None:
        raise ValueError("For 'clip_by_value': one of the two bounds must be given")
    if isinstance(x, tuple | list):
        return tree_map(lambda entry: clip_by_value(entry, clip_value_min, clip_value_max), x)
    bounds = (
        b if b is None else F.cast(as_tensor(b), x.dtype) for b in (clip_value_min, clip_value_max)
    )
    return operator("clamp", x, *bounds)


def clip_by_global_norm(x: Any, clip_norm: float = 1.0, use_norm: None = None) -> Any:
    """The Tensors, scaled so that their joint norm is at most `clip_norm`."""
    with naming("clip_by_global_norm"):
        check.within(check.number, 0, ends="()")(clip_norm, "clip_norm")
        if use_norm is not None:
            raise check.wrong_value("use_norm", use_norm, "None")
    squares = [F.reduce_sum(F.square(F.cast(entry, float32))) for entry in leaves_of(x)]
    scale = clip_norm / F.maximum(F.sqrt(F.addn(squares)), clip_norm)
    clipped = tree_map(lambda entry: F.cast(entry * scale, entry.dtype), x)
    return tuple(clipped) if isinstance(clipped, list) else clipped


def count_nonzero(x: Any, axis: Any = (), keep_dims: bool = False, dtype: Any = int32) -> Any:
    return F.cast(primitive("ReduceSum", keep_dims)(F.cast(x != 0, int32), axis), dtype)


def std(input_x: Any, axis: Any = (), unbiased: bool = True, keep_dims: bool = False) -> Any:
    """The standard deviation and the mean."""
    axes = axes_in(axis, "axis") or None
    return operator("std_mean", input_x, axes, correction=int(unbiased), keepdim=keep_dims)


def logsumexp(x: Any, axis: Any, keep_dims: bool = False) -> Any:
    return operator("logsumexp", x, axes_in(axis, "axis") or tuple(range(x.ndim)), keep_dims)


def median(x: Any, global_median: bool = False, axis: int = 0, keep_dims: bool = False) -> Any:
    """The lower median and its index."""
    return operator(
        "median", *((F.reshape(x, (-1,)), 0) if global_median else (x, axis)), keep_dims
    )


def cummax(x: Any, axis: int) -> Any:
    return operator("cummax", x, axis)


def cummin(x: Any, axis: int) -> Any:
    values, indices = operator("cummin", x, axis)
    return values, F.cast(indices, int32)


def isclose(
    x1: Any, x2: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    return operator("isclose", x1, x2, rtol, atol, equal_nan)


def logit(x: Any, eps: float | None = None) -> Any:
    return operator("logit", x, eps)


def renorm(input_x: Any, p: float, dim: int, maxnorm: float) -> Any:
    return operator("renorm", input_x, p, dim, maxnorm)


def log_matrix_determinant(x: Any) -> Any:
    """The sign, and the logarithm of the absolute value."""
    return operator("slogdet", x)


def matrix_determinant(x: Any) -> Any:
    sign, size = log_matrix_determinant(x)
    return sign * F.exp(size)


def deg2rad(x: Any) -> Any:
    return x * (math.pi / 180)


def rad2deg(x: Any) -> Any:
    return x * (180 / math.pi)


def ldexp(x: Any, other: Any) -> Any:
    return x * operator("exp2", other)


def _same_as_aclops(name: str) -> Any:
    def function(*inputs: Any) -> Any:
        return operator(name, *inputs)

    function.__name__ = function.__qualname__ = name
    return function


exp2, frac, gcd, log2, log10, logaddexp, logaddexp2, sinc = map(
    _same_as_aclops, ("exp2", "frac", "gcd", "log2", "log10", "logaddexp", "logaddexp2", "sinc")
)

__all__ = """addmv addr baddbmm batch_dot clip_by_global_norm clip_by_value count_nonzero cummax
cummin deg2rad dot exp2 frac gcd isclose ldexp log10 log2 log_matrix_determinant logaddexp
logaddexp2 logit logsumexp matmul matrix_determinant median mv rad2deg renorm sinc std
tensor_dot
""".split()  # noqa: SIM905
