"""The nodes that the activations share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from aclops.codegen.value import Complex, Value
from aclops.core.node import Check, Node
from aclops.core.promotion import result_type
from aclops.core.view import View
from aclops.kernels.iter.expression import Expression
from aclops.ops.declare import Scalar
from aclops.ops.pointwise import fitting, pointwise


def parametric(
    expression: Expression,
    *operands: View,
    precise: Sequence[View] | None = None,
    work: float = 3,
    checks: Sequence[Check] = (),
) -> Node:
    """An element-wise node whose scalars take the dtype of its tensors, and must fit it."""
    dtype = result_type(*(view for view in operands if not view.is_scalar))
    checks = [*fitting(dtype.compute, *operands), *checks]
    return pointwise(expression, *operands, dtype=dtype, precise=precise, work=work, checks=checks)


def chained(
    slope: Callable[[Value], Value], grad_output: View, input: View, work: float = 35
) -> Node:
    """The gradient of a function whose derivative is `slope(input)`."""

    def backward(grad: Value, x: Value) -> Value:
        derivative = slope(x)
        return grad * (derivative.conjugate() if isinstance(derivative, Complex) else derivative)

    return pointwise(backward, grad_output, input, work=work)


def not_negative(scalar: Scalar, reason: str = "") -> Check:
    message = f"{scalar.name} is {{0}}, but must be at least 0{reason}"
    return Check((scalar,), lambda number: number.real >= 0, message)
