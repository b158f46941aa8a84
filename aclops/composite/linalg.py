"""Products and determinants."""

from __future__ import annotations

import math
from typing import Any

from aclops.calls.convert import to_int
from aclops.composite import views
from aclops.composite.declare import Tensor, computes, integers, moves
from aclops.core.tracing import F
from aclops.ops.checks import axes_of, require


@moves
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The product of each element of one vector with each of another."""
    shapes = f"{input.shape} and {vec2.shape}"
    require(input.ndim == vec2.ndim == 1, f"the shapes are {shapes}, but must be of vectors")
    return input[:, None] * vec2


@moves
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sums over the last `dims` axes of `a` and the first of `b`, or over two lists of axes."""
    if not isinstance(dims, tuple | list):
        require(to_int(dims, "dims") >= 0, f"dims is {dims}, but must not be negative")
        dims = [*range(-dims, 0)], [*range(dims)]
    require(len(dims) == 2, f"dims is {dims}, but must be a count or two lists of axes")
    left = axes_of(integers(dims[0], "dims"), a.ndim, "dims")
    right = axes_of(integers(dims[1], "dims"), b.ndim, "dims")
    summed = [a.shape[k] for k in left]
    is_same = summed == [b.shape[k] for k in right]
    require(is_same, f"the axes {dims} of the shapes {a.shape} and {b.shape} differ in length")
    a = views.movedim(a, left, [*range(-len(left), 0)])
    b = views.movedim(b, right, [*range(len(right))])
    rows, depth, columns = a.shape[: a.ndim - len(left)], math.prod(summed), b.shape[len(right) :]
    product = a.reshape(math.prod(rows), depth) @ b.reshape(depth, math.prod(columns))
    return product.reshape((*rows, *columns))


@moves
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sums over the last axis of both."""
    return tensordot(input, other, ([-1], [-1])) if input.ndim and other.ndim else input * other


@moves
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """The dot product, with the first vector conjugated."""
    if input.dtype.kind != "c":
        return F.dot(input, other)
    is_fit = input.ndim == 1 and input.shape == other.shape
    require(is_fit, f"the shapes are {input.shape} and {other.shape}, but must be of equal vectors")
    return F.sum(F.conj(input) * other)


@moves
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product, of up to 4 axes."""
    rank = max(input.ndim, other.ndim)
    a, b = ([1] * (rank - x.ndim) + [*x.shape] for x in (input, other))
    left = input.reshape([length for n in a for length in (n, 1)])
    right = other.reshape([length for n in b for length in (1, n)])
    return (left * right).reshape([m * n for m, n in zip(a, b, strict=True)])


@computes
def matrix_power(input: Tensor, n: int) -> Tensor:
    """A power of square matrices. A negative one is of the inverse."""
    is_square = input.ndim >= 2 and input.shape[-1] == input.shape[-2]
    require(is_square, f"input has shape {input.shape}, but must have square matrices")
    if not to_int(n, "n"):
        return F.expand(F.eye(input.shape[-1], dtype=input.dtype), input.shape)
    result = base = F.inverse(input) if n < 0 else input.copy()
    for bit in bin(abs(n))[3:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


@computes
def det(input: Tensor) -> Tensor:
    """The determinant, by way of its logarithm."""
    sign, logarithm = F.slogdet(input)
    return sign * F.exp(logarithm)


@computes
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant of real matrices: NaN where that is negative."""
    sign, logarithm = F.slogdet(input)
    return F.where(sign < 0, math.nan, logarithm)


@computes
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]`, for each k."""
    require(weight.ndim == 3, f"weight has shape {weight.shape}, but must have 3 axes")
    result = F.sum(tensordot(input1, weight, ([-1], [1])) * views.unsqueeze(input2, -2), -1)
    return result if bias is None else result + bias
