"""Minima, maxima and clamps. NaN in any operand gives NaN."""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen import vector
from aclops.codegen.value import Value
from aclops.core.dtypes import ORDERED, REALS, WIDE_UNSIGNED
from aclops.core.node import Node
from aclops.core.status import invalid
from aclops.core.view import View
from aclops.kernels.iter.expression import Expression
from aclops.ops.declare import Operand, operator
from aclops.ops.gradients import F, alike, gradient
from aclops.ops.pointwise import common_type, fitting, pointwise


def _bounded(expression: Expression, input: View, *bounds: View) -> Node:
    # PyTorch takes bools only against one tensor.
    is_pair = len(bounds) == 1 and not bounds[0].is_scalar
    dtype = common_type(ORDERED + WIDE_UNSIGNED if is_pair else REALS, input, *bounds)
    return pointwise(expression, input, *bounds, work=3, checks=fitting(dtype, *bounds))


def _clamp(x: Value, low: Value, high: Value) -> Value:
    return vector.minimum(vector.maximum(x, low), high)


@operator("Maximum(self, other, out)", dtypes=ORDERED, python_dtypes=WIDE_UNSIGNED)
def maximum(input: View, other: View) -> Node:
    """The greater of the two, or NaN if either is."""
    return _bounded(vector.maximum, input, other)


@operator("Minimum(self, other, out)", dtypes=ORDERED, python_dtypes=WIDE_UNSIGNED)
def minimum(input: View, other: View) -> Node:
    """The lesser of the two, or NaN if either is."""
    return _bounded(vector.minimum, input, other)


@operator(
    "ClampMin(self, min: Scalar, out)",
    "ClampMinTensor(self, min, out)",
    dtypes=ORDERED,
    inplace=("ClampMinTensor",),
)
def clamp_min(input: View, min: Operand) -> Node:
    """`input`, but at least `min`."""
    return _bounded(vector.maximum, input, min)


@operator(
    "ClampMax(self, max: Scalar, out)",
    "ClampMaxTensor(self, max, out)",
    dtypes=ORDERED,
    inplace=True,
)
def clamp_max(input: View, max: Operand) -> Node:
    """`input`, but at most `max`."""
    return _bounded(vector.minimum, input, max)


@operator(
    "Clamp(self, min: Scalar?, max: Scalar?, out)",
    "ClampTensor(self, min?, max?, out)",
    dtypes=ORDERED,
)
def clamp(input: View, min: Operand | None = None, max: Operand | None = None) -> Node:
    """`input`, but at least `min` and then at most `max`."""
    if min and max:
        return _bounded(_clamp, input, min, max)
    if min:
        return clamp_min(input, min)
    if max:
        return clamp_max(input, max)
    raise invalid("min and max are both null, but one must be given")


def _unless_less(g: Any, a: Any, b: Any) -> Any:
    """A tie gives each side half."""
    return F.where(a < b, 0, F.where(a == b, g * 0.5, g))


def _clamp_gradients(g: Any, input: Any, min: Any, max: Any) -> dict[str, Any]:
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    is_crossed = alike(low, g) > high
    return {
        "input": F.where((input >= low) & (input <= high), g, 0),
        "min": F.where((input < low) & (alike(low, g) < high), g, 0),
        "max": F.where((input > high) | is_crossed, g, 0),
    }


gradient(
    maximum,
    input=lambda g, input, other: _unless_less(g, input, other),
    other=lambda g, input, other: _unless_less(g, other, input),
)
gradient(
    minimum,
    input=lambda g, input, other: _unless_less(g, other, input),
    other=lambda g, input, other: _unless_less(g, input, other),
)
gradient(
    clamp_min,
    input=lambda g, input, min: F.where(input >= min, g, 0),
    min=lambda g, input, min: F.where(input < min, g, 0),
)
gradient(
    clamp_max,
    input=lambda g, input, max: F.where(input <= max, g, 0),
    max=lambda g, input, max: F.where(input > max, g, 0),
)
gradient(clamp, _clamp_gradients)
