"""Constant tensors and diagonals."""

from __future__ import annotations

from aclops.core.dtypes import FLOAT32, STANDARD, DType
from aclops.core.literals import literal
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, zero
from aclops.ops.checks import check_dtype, check_rank, require
from aclops.ops.declare import Operand, Scalar, operator
from aclops.ops.gradients import F, gradient
from aclops.ops.pointwise import fitting
from aclops.ops.shape.copies import like


@operator("InplaceFillScalar(selfRef, value: Scalar)", "InplaceFillTensor(selfRef, value)")
def fill(input: View, value: Operand) -> Node:
    """A number or a 0-d tensor, in the shape and dtype of `input`."""
    check_rank(value, 0)

    def lower(plan: Plan, out: View) -> None:
        copy(plan, out, value, "fill")

    checks = fitting(input.dtype, value)
    return Node([like(input)], lower, in_place=[input], checks=checks)


@operator("InplaceZero(selfRef)")
def zeros_like(input: View) -> Node:
    """Zeros."""
    return Node([like(input)], zero, in_place=[input])


@operator("InplaceOne(selfRef)")
def ones_like(input: View) -> Node:
    """Ones."""
    return fill(input, literal(1))


@operator("InplaceFillDiagonal(selfRef, fill_value, wrap)")
def fill_diagonal(input: View, fill_value: Scalar, wrap: bool = False) -> Node:
    """`input` with a number on its main diagonal, as from `Tensor.fill_diagonal_`."""
    require(
        input.ndim == 2 or (input.ndim > 2 and len(set(input.shape)) == 1),
        f"{input.name} has shape {input.shape}, but must be a matrix or have axes of one length",
    )

    def lower(plan: Plan, out: View) -> None:
        copy(plan, out, input)
        rows, columns = out.shape[:2]
        # A tall matrix starts a new diagonal after each square and one more row.
        squares = rows // (columns + 1) if wrap else 0
        start, step = squares * (columns + 1), sum(out.strides)
        whole = out.strided((squares, columns), ((columns + 1) * out.strides[0], step))
        last = out.strided([min(rows - start, columns)], [step], start * out.strides[0])
        with plan.together():
            for diagonal in (whole, last):
                copy(plan, diagonal, fill_value, "fill")

    checks = fitting(input.dtype, fill_value)
    return Node([like(input)], lower, in_place=[input], checks=checks)


@operator("Eye(n, m, out)", dtypes=STANDARD)
def eye(n: int, m: int | None = None, *, dtype: DType | None = None) -> Node:
    """Ones on the diagonal. Without `dtype` it has that of the output, or float32."""
    shape = n, n if m is None else m
    require(min(shape) >= 0, f"n and m are {shape}, but must not be negative")
    check_dtype("dtype", dtype or FLOAT32, STANDARD)

    def lower(plan: Plan, out: View) -> None:
        zero(plan, out)
        copy(plan, out.diagonal(), literal(1), "fill")

    result = Result(shape, dtype or FLOAT32, accepts=(dtype,) if dtype else STANDARD)
    return Node([result], lower, converts=True)


gradient(fill, input=lambda: None, value=lambda g: g)
gradient(zeros_like, input=lambda: None)
gradient(ones_like, input=lambda: None)
gradient(fill_diagonal, input=lambda g, wrap: F.fill_diagonal(g, 0, wrap))
