"""Operations on the bits of integers."""

from __future__ import annotations

from aclops.codegen.value import Value
from aclops.codegen.vector import count_ones, lesser, where
from aclops.core.dtypes import BOOL, EVERY, INEXACT, INTEGERS, INTEGRAL, UINT8, without
from aclops.core.node import Node
from aclops.core.view import View
from aclops.ops.declare import Operand, operator
from aclops.ops.pointwise import common_type, pointwise

_BITS = without(EVERY, *INEXACT)


@operator(
    "BitwiseAndTensor(self, other, out)",
    "BitwiseAndScalar(self, other: Scalar, out)",
    dtypes=_BITS,
    inplace=True,
)
def bitwise_and(input: Operand, other: Operand) -> Node:
    """The bits that are set in both."""
    return pointwise(lambda a, b: a & b, input, other, dtype=common_type(_BITS, input, other))


@operator(
    "BitwiseOrTensor(self, other, out)", "BitwiseOrScalar(self, other: Scalar, out)", dtypes=_BITS
)
def bitwise_or(input: Operand, other: Operand) -> Node:
    """The bits that are set in either."""
    return pointwise(lambda a, b: a | b, input, other, dtype=common_type(_BITS, input, other))


@operator(
    "BitwiseXorTensor(self, other, out)",
    "BitwiseXorScalar(self, other: Scalar, out)",
    dtypes=_BITS,
    inplace=True,
)
def bitwise_xor(input: Operand, other: Operand) -> Node:
    """The bits that are set in just one."""
    return pointwise(lambda a, b: a ^ b, input, other, dtype=common_type(_BITS, input, other))


def _left_shift(x: Value, count: Value) -> Value:
    return where(count.bits("u") < x.dtype.bits, x << count, 0)


def _right_shift(x: Value, count: Value) -> Value:
    if x.dtype.kind == "u":
        return where(count < x.dtype.bits, x >> count, 0)
    return x >> lesser(count.bits("u"), x.dtype.bits - 1).to(x.dtype)


@operator("LeftShift(self, other, out)", "LeftShifts(self, other: Scalar, out)", dtypes=INTEGRAL)
def bitwise_left_shift(input: Operand, other: Operand) -> Node:
    """`input << other`. A count that is negative or past the width shifts every bit out."""
    return pointwise(_left_shift, input, other, dtype=common_type(INTEGERS, input, other), work=3)


@operator("RightShift(self, other, out)", dtypes=INTEGRAL)
def bitwise_right_shift(input: Operand, other: Operand) -> Node:
    """`input >> other`. A count that is negative or past the width leaves only the sign."""
    return pointwise(_right_shift, input, other, dtype=common_type(INTEGERS, input, other), work=3)


@operator("PopulationCount(self, out)", dtypes=without(_BITS, BOOL))
def population_count(input: View) -> Node:
    """How many bits are set, as uint8. A negative number counts in two's complement."""
    return pointwise(count_ones, input, result=UINT8, work=8)
