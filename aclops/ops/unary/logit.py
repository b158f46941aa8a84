"""The inverse of the sigmoid, and its gradient."""

from __future__ import annotations

import math

from aclops.codegen.math.logarithm import log
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import lesser, where
from aclops.core.dtypes import FLOATS, ORDERED
from aclops.core.literals import literal
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.declare import Real, operator
from aclops.ops.gradients import F, gradient, wide_gradient
from aclops.ops.pointwise import floating, pointwise


def _logit(x: Value, eps: Value) -> Value:
    low = where(eps < 0, -math.inf, eps)
    p = where(x < low, low, lesser(1 - low, x))
    return log(p / (1 - p))


@operator("Logit(self, eps, out)", dtypes=ORDERED)
def logit(input: View, eps: Real | None = None) -> Node:
    """`log(p / (1 - p))`, with `p` clamped to `[eps, 1 - eps]`. A negative `eps` means none."""
    return floating(_logit, input, eps or literal(-1.0), work=30)


def _logit_grad(x: Value, grad: Value, eps: Value) -> Value:
    low, outside = where(eps < 0, 0, eps), where(eps < 0, math.nan, constant(0, x.dtype))
    return where((x >= low) & (x <= 1 - low), grad / abs(x * (1 - x)), outside)


@operator("LogitGrad(self, grad_output, eps, grad_input: Out)", dtypes=FLOATS)
def logit_grad(input: View, grad_output: View, eps: Real | None = None) -> Node:
    """The gradient of `logit`: 0 where `eps` clamps, and NaN outside `[0, 1]` without it."""
    return pointwise(_logit_grad, input, grad_output, eps or literal(-1.0), work=15)


gradient(logit, input=lambda g, input, eps: F.logit_grad(input, g, eps))
wide_gradient(
    logit_grad,
    grad_output=lambda g, input, eps: F.logit_grad(input, g, eps),
    input=lambda g, out, input, eps: F.logit_grad(input, g * out * (2 * input - 1), eps),
)
