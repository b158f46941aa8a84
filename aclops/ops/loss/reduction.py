"""A loss's `reduction`, and the nodes of losses that have a term for each element."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from aclops.codegen.value import Value
from aclops.core.dtypes import FLOAT64, DType
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast, result_type
from aclops.core.status import invalid
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.copy import number
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Expression, Position, integer
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import check_expands, one_number
from aclops.ops.declare import Choice
from aclops.ops.pointwise import mapped

NONE, MEAN, SUM = NAMES = "none", "mean", "sum"


def named(reduction: Choice, *more: str) -> str:
    if isinstance(reduction, int) and 0 <= reduction < len(NAMES):
        return NAMES[reduction]
    if isinstance(reduction, str) and reduction in NAMES + more:
        return reduction
    allowed = ", ".join([*(f"{name} ({k})" for k, name in enumerate(NAMES)), *more])
    raise invalid(f"reduction is {reduction!r}, but must be one of {allowed}")


def divisor(reduction: str, shape: Shape) -> int:
    return {MEAN: math.prod(shape), "batchmean": math.prod(shape[:1])}.get(reduction, 1)


def incoming(grad: View, reduction: str, shape: Shape) -> View:
    """The gradient of a loss, for terms of this shape."""
    if grad.size == 1 or (reduction != NONE and grad.shape != shape):
        return one_number(grad)
    check_expands(grad, shape)
    return grad


def _divided(summed: Value, count: Value) -> Value:
    return summed / count.to(summed.dtype)


def store_loss(
    plan: Plan, out: View, term: Expression, sources: Sequence[View | Position], shape: Shape,
    reduction: str, wide: DType, *, work: float = 1, fault: str = "",
) -> None:  # fmt: skip
    """Stores the terms, which have this shape, or their reduction."""
    if reduction == NONE:
        map_elements(plan, term, [out], sources, work=work, fault=fault, name="loss")
        return
    reduce_axes(
        plan, total(wide), [out], sources, range(len(shape)), terms=term, finish=_divided,
        extras=[integer(divisor(reduction, shape))], work=work, fault=fault, name="loss",
    )  # fmt: skip


def loss(
    term: Callable[..., Value], operands: Sequence[View], reduction: str, *,
    work: float = 3, fault: str = "", checks: Sequence[Check] = (),
) -> Node:  # fmt: skip
    """The first two operands are the input and the target, and give the dtype."""
    shape, dtype = broadcast(*operands), result_type(*operands[:2])

    def converted(*values: Value) -> Value:
        return term(*(value.to(dtype) for value in values))

    if reduction == NONE:
        return mapped(converted, operands, dtype, work=work, fault=fault, checks=checks)

    def lower(plan: Plan, out: View) -> None:
        store_loss(plan, out, converted, operands, shape, reduction, dtype, work=work, fault=fault)

    return Node([Result((), dtype)], lower, converts=True, checks=checks)


def backward(
    slope: Callable[..., Value], grad: View, operands: Sequence[View], reduction: str, *,
    work: float = 3, checks: Sequence[Check] = (),
) -> Node:  # fmt: skip
    """The gradient of a `loss` whose term has this derivative. It has the terms' shape."""
    shape, dtype = broadcast(*operands), result_type(*operands[:2])
    sources = [*operands, incoming(grad, reduction, shape)]

    def scaled(*values: Value) -> Value:
        *others, grad, share = (value.to(dtype) for value in values)
        return slope(*others) * (grad * share)

    def lower(plan: Plan, out: View) -> None:
        share = number(plan, 1 / max(divisor(reduction, shape), 1), FLOAT64)
        map_elements(plan, scaled, [out], [*sources, share], work=work, name="loss gradient")

    results = mapped(slope, operands, dtype).results
    return Node(results, lower, in_place=sources, converts=True, checks=checks)
