"""The node of an element-wise operator: broadcasting and promotion over the map engine."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from aclops.codegen.halves import rounded
from aclops.codegen.value import Value
from aclops.core.dtypes import BOOL, HALVES, INT64, DType, DTypes
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast, inexact, result_type
from aclops.core.status import invalid
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.map import Map
from aclops.kernels.iter.expression import Expression
from aclops.ops.checks import names


def pointwise(
    expression: Expression,
    *operands: View,
    dtype: DType | None = None,
    result: DType | None = None,
    accepts: DTypes | None = None,
    precise: Sequence[View] | None = None,
    work: float = 1,
    fault: str = "",
    checks: Sequence[Check] = (),
) -> Node:
    """`expression` of the operands, converted to `dtype`: by default their common type.

    The output has dtype `result`, by default the same. `precise` lists the operands that keep
    float32 precision beside 16-bit tensors: by default the scalars. `work` and `fault` are as in
    `map_elements`.
    """
    common = dtype or result_type(*operands)
    rounds = tuple(
        common in HALVES
        and view.dtype is not common
        and not (view.is_scalar if precise is None else view in precise)
        for view in operands
    )

    def converted(*values: Value) -> Value | tuple[Value, ...]:
        pairs = zip(values, rounds, strict=True)
        return expression(*(rounded(x, common) if flag else x.to(common) for x, flag in pairs))

    converted.__name__ = expression.__name__
    output = result or common
    return mapped(converted, operands, output, accepts, work=work, fault=fault, checks=checks)


def mapped(
    expression: Expression,
    operands: Sequence[View],
    result: DType,
    accepts: DTypes | None = None,
    *,
    work: float = 1,
    fault: str = "",
    checks: Sequence[Check] = (),
) -> Node:
    """Like `pointwise`, but each operand arrives in its own compute type."""
    shape = broadcast(*operands)

    def lower(plan: Plan, out: View, alone: Callable[[Plan], None] | None = None) -> None:
        name = expression.__name__.strip("_").replace("<lambda>", "") or "map"
        if out.size:
            plan.add(Map(expression, [out], operands, work, 0, fault, name, alone))

    output = Result(shape, result, _order(shape, operands), accepts)
    return Node([output], lower, in_place=operands, converts=True, checks=checks)


def _order(shape: Shape, operands: Sequence[View]) -> Shape | None:
    """A new output is laid out like the first operand that is not broadcast."""
    for view in operands:
        if view.size == math.prod(shape) and all(view.strides):
            return None if view.is_contiguous else view.expand(shape).order
    return None


def floating(
    expression: Expression, *operands: View, work: float = 20, accepts: DTypes | None = None
) -> Node:
    """A function that computes integers and bools in float32."""
    dtype = inexact(result_type(*operands))
    return pointwise(expression, *operands, dtype=dtype, work=work, accepts=accepts)


def with_half_form(node: Node, dtype: DType, lower_half: Callable[[Plan, View], None]) -> Node:
    """A `mapped` node, with other steps for an output of `dtype` if that is a 16-bit float.

    A graph that fuses it uses its expression all the same.
    """

    def lower(plan: Plan, out: View) -> None:
        is_half = out.dtype is dtype and out.dtype in HALVES
        node.lower(plan, out, (lambda plan: lower_half(plan, out)) if is_half else None)

    return replace(node, lower=lower)


def common_type(allowed: DTypes, *operands: View) -> DType:
    """The type that the operands promote to, which must be one of `allowed`."""
    dtype = result_type(*operands)
    if dtype not in allowed:
        given = " and ".join(f"{view.name} ({view.dtype.acl_name})" for view in operands)
        raise invalid(
            f"the common type of {given} is {dtype.acl_name}, but must be one of {names(allowed)}"
        )
    return dtype


def fitting(dtype: DType, *operands: View) -> list[Check]:
    """Checks that the scalars among the operands convert to `dtype` without overflow.

    As in PyTorch, infinities and NaN fit any float, and small negative integers wrap to unsigned.
    """
    if dtype is BOOL:
        return []
    wide = dtype.limits[1] >= INT64.limits[1]
    return [
        Check((view,), _fits(dtype), f"{view.name} is {{0}}, which does not fit {dtype.acl_name}")
        for view in operands
        if view.is_scalar and not (wide and view.dtype in (BOOL, INT64))
    ]


@cache
def _fits(dtype: DType) -> Callable[[complex], bool]:
    low, high = dtype.limits
    lowest_integer = -high if dtype.kind == "u" else low

    def fits(number: complex) -> bool:
        if isinstance(number, int):
            return bool(lowest_integer <= number <= high)
        if not isinstance(number, complex):
            return low <= number <= high or (dtype.rung > 1 and not math.isfinite(number))
        return fits(number.real) and (fits(number.imag) if dtype.is_complex else not number.imag)

    return fits
