"""Linear algebra: MatMul, BatchMatMul, Ger, Einsum, MatrixInverse and BiasAdd."""

from __future__ import annotations

from typing import Any

import aclops
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import Builtin, attribute

SECTION = "Linear algebra"


class BatchMatMul(Builtin):
    """Matrix products, over batch axes that broadcast."""

    transpose_a: bool = attribute(check.boolean, False)
    transpose_b: bool = attribute(check.boolean, False)

    def _product(self, a: Any, b: Any) -> Any:
        a = a.swapaxes(-1, -2) if self.transpose_a else a
        b = b.swapaxes(-1, -2) if self.transpose_b else b
        if a.shape[-1] != b.shape[-2]:
            raise ValueError(f"the inner lengths are {a.shape[-1]} and {b.shape[-2]}, not the same")
        check.one_dtype(a=a, b=b)
        if a.dtype.kind in "iuc":
            return aclops.einsum("...ik,...kj->...ij", (a, b))
        return aclops.matmul(a, b)

    def _compute(self, x: Any, y: Any) -> Any:
        ranks = 2, 3, 4, 5, 6, 7, 8
        return self._product(check.tensor(x, "x", (), *ranks), check.tensor(y, "y", (), *ranks))


class MatMul(BatchMatMul):
    """The product of two matrices."""

    def _compute(self, a: Any, b: Any) -> Any:
        return self._product(check.tensor(a, "a", (), 2), check.tensor(b, "b", (), 2))


class BiasAdd(Builtin):
    """Adds a vector along axis 1, or along the last axis for "NHWC"."""

    data_format: str = attribute(check.one_of("NCHW", "NHWC", "NCDHW"), "NCHW")

    def _compute(self, input_x: Any, bias: Any) -> Any:
        rank = check.tensor(input_x, "input_x", (), 2, 3, 4, 5).ndim
        later = 0 if self.data_format == "NHWC" else rank - 2
        if check.tensor(bias, "bias").shape != (channels := input_x.shape[-1 - later],):
            raise ValueError(f"bias has shape {bias.shape}, but input_x has {channels} channels")
        column = bias.reshape((channels,) + (1,) * later) if later else bias
        return aclops.add(input_x, column)


class Einsum(Builtin):
    """`numpy.einsum` of a tuple of tensors with one dtype. See `aclops.einsum` for the limits."""

    _section = "Element-wise"
    equation: str = attribute(check.text)

    def _compute(self, x: Any) -> Any:
        out = aclops.einsum(self.equation, x)
        check.one_dtype(**{f"x[{k}]": operand for k, operand in enumerate(x)})
        return out


class Ger(Builtin):
    """The outer product of two vectors."""

    def _compute(self, x1: Any, x2: Any) -> Any:
        column = check.tensor(x1, "x1", (), 1)[:, None]
        return aclops.mul(column, check.tensor(x2, "x2", (), 1))


def _complex_inverse(x: Any) -> Any:
    """The real matrix [[A, -B], [B, A]] acts as A + iB does."""
    a, b, n = aclops.real(x), aclops.imag(x), x.shape[-1]
    blocks = aclops.cat([aclops.cat([a, aclops.neg(b)], -1), aclops.cat([b, a], -1)], -2)
    inverse = aclops.inverse(blocks)
    return aclops.complex(inverse[..., :n, :n], inverse[..., n:, :n])


class MatrixInverse(Builtin):
    """The inverse of each matrix, or with `adjoint` of its conjugate transpose. A singular matrix
    is an error, where MindSpore's CPU returns a result."""

    adjoint: bool = attribute(check.boolean, False)

    def _compute(self, x: Any) -> Any:
        if check.tensor(x, "x").ndim < 2 or x.shape[-1] != x.shape[-2]:
            raise ValueError(f"x has shape {x.shape}, but must hold square matrices")
        x = x.swapaxes(-1, -2) if self.adjoint else x
        if x.dtype.kind == "c":
            return _complex_inverse(aclops.conj(x) if self.adjoint else x)
        return aclops.inverse(x)
