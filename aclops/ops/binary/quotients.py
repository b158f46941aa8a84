"""Quotients and remainders."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from aclops.codegen import division
from aclops.codegen.value import Value
from aclops.core.dtypes import EVERY, INTEGERS, INTEGRAL, ORDERED, REALS, WIDE_UNSIGNED
from aclops.core.node import Node
from aclops.core.promotion import inexact, result_type
from aclops.core.view import View
from aclops.kernels.iter.expression import fail_where
from aclops.ops.binary.arithmetic import factors
from aclops.ops.checks import require
from aclops.ops.declare import Operand, operator
from aclops.ops.gradients import F, gradient, wide_gradient
from aclops.ops.pointwise import common_type, pointwise

_MODES = (None, "trunc", "floor")


def _whole(
    function: Callable[[Value, Value], Value], input: View, other: View, precise: Sequence[View]
) -> Node:
    """A division with a whole quotient. For integers, a zero divisor is a fault."""
    dtype = common_type(REALS + WIDE_UNSIGNED, input, other)

    def divide(a: Value, b: Value) -> Value:
        if dtype.is_integer:
            fail_where(b == 0)
        return function(a, b)

    fault = "integer division by zero" if dtype.is_integer else ""
    return pointwise(divide, input, other, precise=precise, work=40, fault=fault)


def _div(a: Value, b: Value) -> Value:
    return a / b


@operator("Div(self, other, out)", "Divs(self, other: Scalar, out)", dtypes=EVERY, inplace=True)
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Node:
    """The quotient. `rounding_mode` is None, "trunc" or "floor".

    With rounding, a zero integer divisor is a fault.
    """
    require(
        rounding_mode in _MODES,
        f"rounding_mode is {rounding_mode!r}, but must be None, 'trunc' or 'floor'",
    )
    if rounding_mode:
        function = division.floor_divide if rounding_mode == "floor" else division.trunc_divide
        return _whole(function, input, other, factors(other))
    dtype = inexact(result_type(input, other))
    work = 80 if dtype.is_complex else 20
    return pointwise(_div, input, other, dtype=dtype, precise=factors(other), work=work)


@operator(
    "DivMod(self, other, int rounding_mode, out)",
    "DivMods(self, other: Scalar, int rounding_mode, out)",
    dtypes=EVERY,
    inplace=True,
)
def _div_mode(input: View, other: Operand, rounding_mode: int) -> Node:
    """`div`, where `rounding_mode` is 0 for none, 1 for trunc or 2 for floor."""
    require(0 <= rounding_mode <= 2, f"rounding_mode is {rounding_mode}, but must be 0, 1 or 2")
    return div(input, other, rounding_mode=_MODES[rounding_mode])


@operator(
    "FloorDivide(self, other, out)",
    "FloorDivides(self, other: Scalar, out)",
    dtypes=ORDERED,
    python_dtypes=WIDE_UNSIGNED,
    inplace=True,
)
def floor_divide(input: Operand, other: Operand) -> Node:
    """The quotient, rounded down. A zero integer divisor is a fault."""
    return div(input, other, rounding_mode="floor")


@operator(
    "FmodTensor(self, other, out)",
    "FmodScalar(self, other: Scalar, out)",
    dtypes=ORDERED,
    python_dtypes=WIDE_UNSIGNED,
    inplace=True,
)
def fmod(input: View, other: Operand) -> Node:
    """The exact remainder with the sign of `input`. A zero integer divisor is a fault."""
    return _whole(division.fmod, input, other, ())


@operator(
    "RemainderTensorTensor(self, other, out)",
    "RemainderTensorScalar(self, other: Scalar, out)",
    "RemainderScalarTensor(self: Scalar, other, out)",
    dtypes=ORDERED,
    python_dtypes=WIDE_UNSIGNED,
    inplace=("RemainderTensorTensor", "RemainderTensorScalar"),
)
def remainder(input: Operand, other: Operand) -> Node:
    """The remainder with the sign of `other`. A zero integer divisor is a fault."""
    return _whole(division.remainder, input, other, ())


@operator("Gcd(self, other, out)", dtypes=INTEGRAL)
def gcd(input: View, other: View) -> Node:
    """The greatest common divisor."""
    dtype = common_type(INTEGERS, input, other)
    return pointwise(division.gcd, input, other, work=15 * dtype.bits)


wide_gradient(
    div,
    # A broadcast divisor's gradient is a sum over the quotients.
    unrounded=lambda input, other, rounding_mode: (
        not rounding_mode
        and all(hasattr(operand, "shape") for operand in (input, other))
        and input.dtype == other.dtype
        and input.shape != other.shape
    ),
    input=lambda g, other, rounding_mode: None if rounding_mode else g / other,
    other=lambda g, out, other, rounding_mode: None if rounding_mode else -g * (out / other),
)
gradient(floor_divide, input=lambda: None, other=lambda: None)
wide_gradient(
    fmod,
    input=lambda g: g,
    other=lambda g, input, other: -g * F.div(input, other, rounding_mode="trunc"),
)
wide_gradient(remainder, input=lambda g: g, other=lambda g, input, other: -g * (input // other))
