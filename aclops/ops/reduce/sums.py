"""Sums, products and truth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from aclops.codegen.halves import rounded
from aclops.codegen.value import Value
from aclops.codegen.vector import isnan, where
from aclops.core.dtypes import (
    BOOL,
    INEXACT,
    INT64,
    ORDERED,
    STANDARD,
    UINT8,
    UINT64,
    WIDE_UNSIGNED,
    DType,
)
from aclops.core.node import Node
from aclops.core.view import View
from aclops.kernels.iter.expression import integer
from aclops.kernels.reduce.reducers import ALL, ANY, Reducer, product, total
from aclops.ops.checks import check_dtype
from aclops.ops.declare import Ints, operator
from aclops.ops.gradients import F, alike, gradient, last_order, wide_gradient
from aclops.ops.reduce.axes import Reduction, kept, over


def accumulated(input: View, dtype: DType | None) -> tuple[DType, Callable[[Value], Value]]:
    """The dtype of a sum or product, by default int64 for integers, and the conversion to it."""
    chosen = dtype or (input.dtype if input.dtype in (*INEXACT, UINT64) else INT64)
    if chosen is not input.dtype:
        check_dtype("the result", chosen, STANDARD)
    return chosen, (lambda x: x) if chosen is input.dtype else lambda x: rounded(x, chosen)


@operator("ReduceSum(self, dim, keepdim, dtype, out)", dtypes=STANDARD, python_dtypes=WIDE_UNSIGNED)
def sum(
    input: View, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Node:
    """The sum. It is taken in blocks and pairwise, so its error hardly grows with the length."""
    dtype, convert = accumulated(input, dtype)
    return over(input, dim, keepdim).node(total(dtype), dtype, terms=convert)


@operator("ReduceNansum(self, dim, keepdim, dtype, out)", dtypes=ORDERED)
def nansum(
    input: View, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Node:
    """The sum of the elements that are not NaN."""
    if not input.dtype.is_float:
        return sum(input, dim, keepdim, dtype=dtype)
    result, convert = accumulated(input, dtype)
    check_dtype("the result", result, ORDERED)
    return over(input, dim, keepdim).node(
        total(result), result, terms=lambda x: convert(where(isnan(x), 0, x))
    )


@operator("Mean(self, dim, keepdim, dtype, out)", dtypes=STANDARD, python_dtypes=WIDE_UNSIGNED)
def mean(
    input: View, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Node:
    """The mean. An integer or bool input needs a floating `dtype`."""
    check_dtype("the result" if dtype else input.name, dtype or input.dtype, INEXACT)
    dtype, reduction = dtype or input.dtype, over(input, dim, keepdim)
    return reduction.node(
        total(dtype),
        dtype,
        finish=lambda summed, count: summed / count.to(summed.dtype.real),
        extras=[integer(reduction.count)],
    )


@operator(
    "Prod(self, dtype, out)",
    "ProdDim(self, dim: int, keepdim, dtype, out)",
    dtypes=STANDARD,
    python_dtypes=WIDE_UNSIGNED,
)
def prod(
    input: View, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Node:
    """The product. Unlike in PyTorch, `dim` may list several axes."""
    dtype, convert = accumulated(input, dtype)
    return over(input, dim, keepdim).node(product(dtype), dtype, terms=convert)


def _is_true(x: Value) -> Value:
    return x.to(BOOL)


def _truth(reducer: Reducer, input: View, dim: Ints | None, keepdim: bool) -> Node:
    source = input.reinterpret(UINT8) if input.dtype.size == 1 else input
    reduction = Reduction(source, (), keepdim) if dim == () else over(source, dim, keepdim)
    return reduction.node(
        reducer,
        UINT8 if input.dtype is UINT8 else BOOL,
        terms=None if source.dtype is UINT8 else _is_true,
        finish=_is_true,
    )


@operator("All(self, dim, keepdim, out)", dtypes=STANDARD, python_dtypes=WIDE_UNSIGNED)
def all(input: View, dim: Ints | None = None, keepdim: bool = False) -> Node:
    """Whether no element is zero. As in PyTorch, an empty `dim` reduces no axis."""
    return _truth(ALL, input, dim, keepdim)


@operator("Any(self, dim, keepdim, out)", dtypes=STANDARD, python_dtypes=WIDE_UNSIGNED)
def any(input: View, dim: Ints | None = None, keepdim: bool = False) -> Node:
    """Whether some element is not zero. As in PyTorch, an empty `dim` reduces no axis."""
    return _truth(ANY, input, dim, keepdim)


def _prod_gradient(g: Any, input: Any, dim: Ints | None) -> Any:
    """The product of the other elements, without dividing by a zero."""
    x = alike(last_order(input, "prod"), g)
    factors, is_alone = F.where(x == 0, 1, x), F.sum(x == 0, dim, True) == (x == 0)
    whole = kept(g * F.prod(factors, dim).reshape(g.shape), input, dim)
    return F.where(is_alone, whole / factors, 0)


gradient(sum, input=lambda g, input, dim: kept(g, input, dim))
gradient(nansum, input=lambda g, input, dim: kept(g, input, dim) * (input == input))
gradient(mean, input=lambda g, input, dim: kept(g, input, dim) / over(input, dim, True).count)
wide_gradient(prod, input=_prod_gradient)
