"""Element-wise functions of one tensor."""

from __future__ import annotations

from aclops.codegen.math import hyperbolic, trigonometric
from aclops.core.dtypes import BFLOAT16, STANDARD, without
from aclops.core.node import Node
from aclops.core.promotion import inexact
from aclops.core.view import View
from aclops.ops.declare import operator
from aclops.ops.pointwise import floating

_COSH_TYPES = without(STANDARD, BFLOAT16)


@operator("Cos(self, out)", dtypes=STANDARD, inplace=True, any_contiguous_rank=True)
def cos(input: View) -> Node:
    """The cosine."""
    return floating(trigonometric.cos, input)


@operator("Cosh(self, out)", dtypes=_COSH_TYPES, inplace=True)
def cosh(input: View) -> Node:
    """The hyperbolic cosine."""
    accepts = tuple(dtype for dtype in _COSH_TYPES if dtype.rung >= inexact(input.dtype).rung)
    return floating(hyperbolic.cosh, input, accepts=accepts)
