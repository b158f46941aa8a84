"""The node of an element-wise operator: broadcasting and promotion over the map engine."""

from __future__ import annotations

from collections.abc import Sequence

from aclops.codegen.halves import rounded
from aclops.codegen.value import Value
from aclops.core.dtypes import DType, DTypes
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast, inexact, result_type
from aclops.core.view import View
from aclops.kernels.map import Expression, map_elements


def pointwise(
    expression: Expression,
    *operands: View,
    dtype: DType | None = None,
    result: DType | None = None,
    accepts: DTypes | None = None,
    work: float = 1,
    fault: str = "",
    checks: Sequence[Check] = (),
) -> Node:
    """`expression` of the operands, converted to `dtype`: by default their common type.

    The output has dtype `result`, by default the same. Scalars keep float32 precision beside
    16-bit tensors. `work` and `fault` are as in `map_elements`.
    """
    common, shape = dtype or result_type(*operands), broadcast(*operands)
    exact = tuple(view.is_scalar or view.dtype is common for view in operands)

    def converted(*values: Value) -> Value | tuple[Value, ...]:
        pairs = zip(values, exact, strict=True)
        return expression(*(x.to(common) if keep else rounded(x, common) for x, keep in pairs))

    def lower(plan: Plan, out: View) -> None:
        name = expression.__name__.strip("_").replace("<lambda>", "")
        map_elements(plan, converted, [out], operands, work=work, fault=fault, name=name)

    model = next((v for v in operands if v.shape == shape and all(v.strides)), None)
    output = Result(shape, result or common, model.order if model else None, accepts)
    return Node([output], lower, in_place=operands, converts=True, checks=checks)


def floating(
    expression: Expression, *operands: View, work: float = 20, accepts: DTypes | None = None
) -> Node:
    """A function that computes integers and bools in float32."""
    dtype = inexact(result_type(*operands))
    return pointwise(expression, *operands, dtype=dtype, work=work, accepts=accepts)
