"""Matrices in coordinate form."""

from __future__ import annotations

from aclops.core.dtypes import NUMBERS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import duplicate
from aclops.kernels.indexing.spmm import spmm
from aclops.ops.checks import check_rank, check_shape, product_type, require
from aclops.ops.declare import operator
from aclops.ops.gradients import F, alike, gradient, widened
from aclops.ops.indexing.arguments import INDEX, check_reachable


@operator(
    "SparseDenseMatmul(indices, values, rows, dense, out)",
    dtypes=NUMBERS,
    others={"indices": INDEX},
)
def sparse_dense_matmul(indices: View, values: View, rows: int, dense: View) -> Node:
    """A sparse matrix of `rows` rows, times `dense`.

    `indices` has a row and a column for each of `values`, in any order. Repeated entries add up.
    16 and 32-bit floats may mix, and give float32.
    """
    require(rows >= 0, f"rows is {rows}, but must not be negative")
    check_rank(values, 1)
    check_shape(indices, (values.size, 2))
    check_rank(dense, 2)
    dtype = product_type(values, dense)
    check_reachable(indices, rows * dense.shape[0], "the sparse matrix")

    def lower(plan: Plan, out: View) -> None:
        factors = (v if v.dtype is dtype else duplicate(plan, v, dtype) for v in (values, dense))
        spmm(plan, out, indices, *factors)

    return Node([Result((rows, dense.shape[1]), dtype)], lower)


gradient(
    sparse_dense_matmul,
    values=lambda g, indices, dense: (widened(g[indices[:, 0]]) * dense[indices[:, 1]]).sum(1),
    dense=lambda g, indices, values, dense: F.sparse_dense_matmul(
        indices[:, ::-1], alike(values, g), len(dense), g
    ),
)
