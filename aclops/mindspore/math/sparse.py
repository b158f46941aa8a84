"""SparseToDense and SparseTensorDenseMatmul, on tensors in coordinate (COO) form."""

from __future__ import annotations

from typing import Any

import aclops
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.layouts import blank, lengths
from aclops.mindspore.framework.primitive import Builtin, attribute

SECTION = "Sparse"


class SparseToDense(Builtin):
    """Zeros, with each of `values` at its row of `indices`. The last of equal rows wins."""

    def _compute(self, indices: Any, values: Any, sparse_shape: Any) -> Any:
        zeros = blank(lengths(sparse_shape, "sparse_shape"), values.dtype)
        return aclops.scatter_nd(zeros, indices, check.tensor(values, "values", (), 1))


class SparseTensorDenseMatmul(Builtin):
    """A sparse matrix times a dense one. The attributes transpose them, and do not conjugate."""

    adjoint_st = attribute(check.boolean, False)
    adjoint_dt = attribute(check.boolean, False)

    def _compute(self, indices: Any, values: Any, sparse_shape: Any, dense: Any) -> Any:
        shape = lengths(sparse_shape, "sparse_shape")
        if self.adjoint_st:
            shape, indices = shape[::-1], check.tensor(indices, "indices", (), 2)[:, ::-1]
        dense = dense.T if self.adjoint_dt else dense
        if len(shape) != 2 or shape[1:] != dense.shape[:1]:
            raise ValueError("sparse_shape and dense must be of matrices that can be multiplied")
        check.one_dtype(values=values, dense=dense)
        return aclops.sparse_dense_matmul(indices, values, shape[0], dense)
