"""Operators that choose elements by a mask."""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen.halves import narrow, rounded
from aclops.codegen.value import Value
from aclops.codegen.vector import where as select
from aclops.core.dtypes import BOOL, INT64, STANDARD, UINT8, UINT16, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast, result_type
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.indexing import compaction
from aclops.kernels.indexing.bitmask import mark
from aclops.ops.checks import same_dtype
from aclops.ops.declare import Operand, operator
from aclops.ops.gradients import F, gradient, zeros
from aclops.ops.indexing.arguments import check_single
from aclops.ops.pointwise import fitting, mapped, with_half_form

_MASKED = {"mask": (BOOL,)}


def _choice(condition: View, yes: View, no: View, dtype: DType) -> Node:
    def choose(condition: Value, a: Value, b: Value) -> Value:
        return select(condition != 0, rounded(a, dtype), rounded(b, dtype))

    def choose_bits(condition: Value, *values: Value) -> Value:
        pairs = zip(values, are_bits, strict=True)
        return select(
            condition != 0, *(x if raw else narrow(x.to(dtype), dtype) for x, raw in pairs)
        )

    node = mapped(choose, [condition, yes, no], dtype, checks=fitting(dtype, yes, no))
    are_bits = yes.dtype is dtype, no.dtype is dtype

    def lower(plan: Plan, out: View) -> None:
        # 16-bit floats need no widening to be moved.
        sources = [view.reinterpret(UINT16) if view.dtype is dtype else view for view in (yes, no)]
        map_elements(
            plan, choose_bits, [out.reinterpret(UINT16)], [condition, *sources], name="choose"
        )

    return with_half_form(node, dtype, lower)


@operator("SWhere(condition, self=input, other, out)", others={"condition": (BOOL, UINT8)})
def where(condition: View, input: Operand, other: Operand) -> Node:
    """`input` where `condition` holds, and `other` elsewhere."""
    return _choice(condition, input, other, result_type(input, other))


@operator(
    "InplaceMaskedFillScalar(selfRef, mask, value: Scalar)",
    "InplaceMaskedFillTensor(selfRef, mask, value)",
    dtypes=STANDARD,
    others=_MASKED,
)
def masked_fill(input: View, mask: View, value: Operand) -> Node:
    """`value` where `mask` holds. A value in a tensor is converted with no check for overflow."""
    check_single(value, input)
    return _choice(mask, value, input, input.dtype)


def too_many(mask: View, out: View) -> str:
    return f"{mask.name} selects {{0}} elements, but {out.name} has room for {{1}}"


@operator("MaskedSelect(self, mask, out)", dtypes=STANDARD, others=_MASKED)
def masked_select(input: View, mask: View) -> Node:
    """The elements where `mask` holds, as a vector."""
    shape = broadcast(input, mask)

    def lower(plan: Plan, out: View) -> None:
        limits, fault = (0, out.size), too_many(mask, out)
        marks = mark(plan, mask.expand(shape), limits, fault, plan.count())
        compaction.pack(plan, marks, out, input.expand(shape))

    return Node([Result((math.prod(shape),), input.dtype, counted=(0, 0))], lower)


def scatter_masked(input: View, mask: View, source: View, least: int) -> Node:
    """The mask must select from `least` elements to as many as `source` has."""
    same_dtype(input, source)
    shape = broadcast(input, mask)
    fault = f"{mask.name} selects {{0}} elements, but {source.name} has {{1}}"

    def lower(plan: Plan, out: View) -> None:
        marks = mark(plan, mask.expand(shape), (least, source.size), fault)
        compaction.spread(plan, marks, out, input, source)

    return Node([Result(shape, input.dtype)], lower, in_place=[input])


@operator("InplaceMaskedScatter(selfRef, mask, source)", dtypes=STANDARD, others=_MASKED)
def masked_scatter(input: View, mask: View, source: View) -> Node:
    """Writes the first elements of `source`, in order, where `mask` holds."""
    return scatter_masked(input, mask, source, 0)


def _listing(input: View, axis: int) -> Node:
    """The coordinates of the elements that are not zero, counted along `axis`."""

    def lower(plan: Plan, out: View) -> None:
        fault = f"{input.name} has {{0}} that are not zero, but {out.name} has room for {{1}}"
        marks = mark(plan, input, (0, out.shape[axis]), fault, plan.count())
        compaction.coordinates(plan, marks, out, input.shape, by_axis=axis == 1)

    shape = (input.ndim, input.size) if axis else (input.size, input.ndim)
    return Node([Result(shape, INT64, counted=(axis, 0))], lower)


@operator("Nonzero(self, out)", dtypes=STANDARD)
def nonzero(input: View) -> Node:
    """The coordinates of the elements that are not zero, one row for each."""
    return _listing(input, 0)


@operator("NonzeroV2(self, out)", dtypes=STANDARD)
def _nonzero_v2(input: View) -> Node:
    """The transpose of `nonzero`: one row for each axis."""
    return _listing(input, 1)


def _source_gradient(g: Any, mask: Any, source: Any) -> Any:
    """The elements that the mask leaves out add a zero to some other."""
    places = F.clamp_min(F.cumsum(F.expand(mask, g.shape).ravel(), 0) - 1, 0)
    return (
        F.put(zeros(source.shape, g.dtype), places, F.where(mask, g, 0), True)
        if source.size
        else None
    )


gradient(
    where,
    input=lambda g, condition: F.where(condition, g, 0),
    other=lambda g, condition: F.where(condition, 0, g),
)
gradient(
    masked_fill,
    input=lambda g, mask: F.where(mask, 0, g),
    value=lambda g, mask: F.where(mask, g, 0),
)
gradient(masked_scatter, input=lambda g, mask: F.where(mask, 0, g), source=_source_gradient)
