"""Diagonals and triangles."""

from __future__ import annotations

from typing import Any

from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import as_bits, copy, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import positions
from aclops.ops.checks import check_rank, require
from aclops.ops.declare import operator
from aclops.ops.gradients import F, gradient
from aclops.ops.shape.copies import copied


@operator("Diag(self, diagonal, out)")
def diag(input: View, diagonal: int = 0) -> Node:
    """A diagonal of a matrix, or the matrix that has a vector on a diagonal."""
    check_rank(input, 1, 2)
    if input.ndim == 2:
        return copied(input.diagonal(diagonal))

    def lower(plan: Plan, out: View) -> None:
        zero(plan, out)
        copy(plan, out.diagonal(diagonal), input)

    return Node([Result((input.size + abs(diagonal),) * 2, input.dtype)], lower, converts=True)


def _unless_negative(x: Value, depth: Value) -> Value:
    return where(depth >= 0, x, 0)


def _triangle(input: View, diagonal: int, side: int) -> Node:
    """Keeps what lies on a diagonal, and above it for side 1 or below it for -1."""
    require(input.ndim >= 2, f"{input.name} has shape {input.shape}, but must have rank 2 or more")
    rows, columns = input.shape[-2:]
    depth = positions((rows, columns), (-side, side), -side * max(-rows, min(diagonal, columns)))

    def lower(plan: Plan, out: View) -> None:
        target, source = as_bits(out, input)
        map_elements(plan, _unless_negative, [target], [source, depth], work=6, name="triangle")

    return Node([Result(input.shape, input.dtype)], lower, in_place=[input])


@operator("Tril(self, diagonal, out)", inplace=True)
def tril(input: View, diagonal: int = 0) -> Node:
    """The lower triangle of each matrix, and zeros above it."""
    return _triangle(input, diagonal, -1)


@operator("Triu(self, diagonal, out)", inplace=True)
def triu(input: View, diagonal: int = 0) -> Node:
    """The upper triangle of each matrix, and zeros below it."""
    return _triangle(input, diagonal, 1)


def _diag_gradient(g: Any, input: Any, diagonal: int) -> Any:
    if not g.size:
        return None
    found = F.diag(g, diagonal)
    if input.ndim == 1:
        return found
    rows, columns = (n - len(found) for n in input.shape)
    return F.constant_pad_nd(found, (0, columns, 0, rows)) if rows or columns else found


gradient(diag, input=_diag_gradient)
gradient(tril, input=lambda g, diagonal: F.tril(g, diagonal))
gradient(triu, input=lambda g, diagonal: F.triu(g, diagonal))
