"""The greatest and least elements, and where they are."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from aclops.core.dtypes import BOOL, INT32, INT64, ORDERED, REALS, UINT8, WIDE_UNSIGNED
from aclops.core.node import Node, Result
from aclops.core.view import Shape, View
from aclops.kernels.iter.cursors import Numbering, numbering
from aclops.kernels.reduce.reducers import extreme_and_index, greatest, least, together
from aclops.ops.declare import Ints, operator
from aclops.ops.gradients import gradient
from aclops.ops.reduce.axes import Reduction, over, placed, shared


def _filled(input: View, dim: Ints | int | None, keepdim: bool) -> Reduction:
    """Bools are compared as bytes, which is many times faster."""
    reduction = over(input.reinterpret(UINT8) if input.dtype is BOOL else input, dim, keepdim)
    reduction.require_elements()
    return reduction


@operator(
    "Amax(self, dim, keepdim, out)", "Max(self, out)", dtypes=ORDERED, python_dtypes=WIDE_UNSIGNED
)
def amax(input: View, dim: Ints = (), keepdim: bool = False) -> Node:
    """The maximum, or NaN if there is one."""
    reduction = _filled(input, dim, keepdim)
    return reduction.node(greatest(reduction.input.dtype), input.dtype)


@operator(
    "Amin(self, dim, keepdim, out)", "Min(self, out)", dtypes=ORDERED, python_dtypes=WIDE_UNSIGNED
)
def amin(input: View, dim: Ints = (), keepdim: bool = False) -> Node:
    """The minimum, or NaN if there is one."""
    reduction = _filled(input, dim, keepdim)
    return reduction.node(least(reduction.input.dtype), input.dtype)


@operator(
    "Aminmax(self, dim, keepdim, min: Out, max: Out)",
    "AminmaxAll(self, min: Out, max: Out)",
    "AminmaxDim(self, dim: int, keepdim, min: Out, max: Out)",
    dtypes=ORDERED,
    returns="min, max",
)
def aminmax(input: View, *, dim: Ints | None = None, keepdim: bool = False) -> Node:
    """The minimum and the maximum, in one pass. `dim` may list several axes."""
    reduction = _filled(input, dim, keepdim)
    both = together(least(reduction.input.dtype), greatest(reduction.input.dtype))
    return reduction.node(both, input.dtype, input.dtype, terms=lambda x: (x, x), work=4)


def index_result(shape: Shape, numbers: Numbering) -> Result:
    """Indices are int64, and an output may be int32 if they all fit."""
    return Result(shape, INT64, accepts=(INT32, INT64) if numbers.dtype is INT32 else (INT64,))


def _located(input: View, dim: int | None, keepdim: bool, *, largest: bool, values: bool) -> Node:
    reduction = _filled(input, dim, keepdim)
    numbers = numbering(input.shape, reduction.axes)
    ordered = dim is not None or input.is_contiguous
    return reduction.node(
        extreme_and_index(reduction.input.dtype, numbers.dtype, largest=largest, ordered=ordered),
        *[input.dtype] * values,
        index_result(reduction.shape, numbers),
        others=[numbers],
        finish=None if values else lambda _, index: index,
        work=5,
    )


@operator("ArgMax(self, dim, keepdim, out)", dtypes=REALS, python_dtypes=WIDE_UNSIGNED)
def argmax(input: View, dim: int | None = None, keepdim: bool = False) -> Node:
    """The index of the first maximum, or of the first NaN. The output may be int32."""
    return _located(input, dim, keepdim, largest=True, values=False)


@operator("ArgMin(self, dim, keepdim, out)", dtypes=REALS, python_dtypes=WIDE_UNSIGNED)
def argmin(input: View, dim: int | None = None, keepdim: bool = False) -> Node:
    """The index of the first minimum, or of the first NaN. The output may be int32."""
    return _located(input, dim, keepdim, largest=False, values=False)


def _without_indices(node: Node) -> Node:
    return replace(node, results=[*node.results, None])


@operator(
    "MaxDim(self, dim, keepdim, values: Out, indices: Out)",
    dtypes=ORDERED,
    python_dtypes=WIDE_UNSIGNED,
    returns="values, indices",
)
def max(input: View, dim: int | None = None, keepdim: bool = False) -> Node:
    """The maximum along `dim` and its first index. Without `dim`, the maximum of all, alone."""
    if dim is None:
        return _without_indices(amax(input, (), keepdim))
    return _located(input, dim, keepdim, largest=True, values=True)


@operator(
    "MinDim(self, dim, keepdim, values: Out, indices: Out)",
    dtypes=ORDERED,
    python_dtypes=WIDE_UNSIGNED,
    returns="values, indices",
)
def min(input: View, dim: int | None = None, keepdim: bool = False) -> Node:
    """The minimum along `dim` and its first index. Without `dim`, the minimum of all, alone."""
    if dim is None:
        return _without_indices(amin(input, (), keepdim))
    return _located(input, dim, keepdim, largest=False, values=True)


def _aminmax_gradient(grads: Any, results: Any, input: Any, dim: Ints | None) -> Any:
    first, *rest = (
        shared(g, out, input, dim) for g, out in zip(grads, results, strict=True) if g is not None
    )
    return sum(rest, first)


gradient(aminmax, input=_aminmax_gradient)
for _values in (amax, amin):
    gradient(_values, input=lambda g, out, input, dim: shared(g, out, input, dim))
for _pairs in (max, min):
    gradient(_pairs, input=lambda g, input, dim, results: placed(g, input, dim, results))
