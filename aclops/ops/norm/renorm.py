"""Renorm."""

from __future__ import annotations

from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import INEXACT
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.checks import axis_of, require
from aclops.ops.declare import Number, Scalar, operator
from aclops.ops.reduce.norms import linalg_vector_norm


def _factor(norm: Value, limit: Value) -> Value:
    limit = limit.to(norm.dtype)
    return where(norm > limit, limit / (norm + 1e-7), 1)


def _scaled(x: Value, factor: Value) -> Value:
    return x * factor


@operator("Renorm(self, p, dim, maxnorm, out)", dtypes=INEXACT, inplace=True)
def renorm(input: View, p: Number, dim: int, maxnorm: Scalar) -> Node:
    """Scales down each slice along `dim` whose norm of order `p` is over `maxnorm`."""
    require(input.ndim > 1, f"{input.name} has shape {input.shape}, but must have rank 2 or more")
    require(not isinstance(p, complex) and p > 0, f"p is {p}, but must be real and positive")
    require(not maxnorm.dtype.is_complex, "maxnorm is complex, but must be real")
    axis = axis_of(dim, input.ndim)
    others = tuple(other for other in range(input.ndim) if other != axis)

    def lower(plan: Plan, out: View) -> None:
        shape = [length if k == axis else 1 for k, length in enumerate(input.shape)]
        factors = plan.scratch(shape, input.dtype.compute.real)
        linalg_vector_norm(input, p, others, True).lower(plan, factors)
        map_elements(plan, _factor, [factors], [factors, maxnorm], work=8, name="factors")
        map_elements(plan, _scaled, [out], [input, factors], name="rescale")

    check = Check([maxnorm], lambda limit: limit >= 0, "maxnorm is {0}, but must not be negative")
    result = Result(input.shape, input.dtype, input.order if all(input.strides) else None)
    return Node([result], lower, in_place=[input], converts=True, checks=[check])
