"""Comparisons, logic and tests of values.

As in PyTorch, a scalar first takes the common type: it is rounded to 16 bits, or wraps.
"""

from __future__ import annotations

import math

from aclops.codegen.halves import rounded
from aclops.codegen.pointer import gather
from aclops.codegen.value import Complex, Value, constant
from aclops.codegen.vector import isnan, lesser
from aclops.core.dtypes import (
    BOOL,
    EVERY,
    INT64,
    ORDERED,
    REALS,
    STANDARD,
    WIDE_UNSIGNED,
    DType,
    DTypes,
    sized,
)
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import inexact, result_type
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Expression, Position, active, integer
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import ALL, ANY
from aclops.kernels.sort.search import search
from aclops.ops.checks import check_dtype, same_dtype
from aclops.ops.declare import Operand, Real, operator
from aclops.ops.pointwise import common_type, mapped, pointwise
from aclops.ops.sort.order import sort

# Up to this many on either side, `isin` compares every pair.
_FEW = 64


def _test(expression: Expression, *operands: View, allowed: DTypes = EVERY) -> Node:
    dtype = common_type(allowed, *operands)
    return pointwise(expression, *operands, dtype=dtype, result=BOOL, precise=())


def _forms(name: str) -> tuple[str, str]:
    return f"{name}Tensor(self, other, out)", f"{name}Scalar(self, other: Scalar, out)"


@operator(*_forms("Eq"), inplace=True)
def eq(input: View, other: Operand) -> Node:
    """`input == other`."""
    return _test(lambda a, b: a == b, input, other)


@operator(*_forms("Ne"), inplace=True)
def ne(input: View, other: Operand) -> Node:
    """`input != other`."""
    return _test(lambda a, b: a != b, input, other)


@operator(
    *_forms("Lt"),
    "LessScalar(self, other: Scalar, out)",
    dtypes=ORDERED,
    python_dtypes=WIDE_UNSIGNED,
    inplace=("LtTensor", "LtScalar"),
)
def lt(input: View, other: Operand) -> Node:
    """`input < other`."""
    return _test(lambda a, b: a < b, input, other, allowed=ORDERED + WIDE_UNSIGNED)


@operator(*_forms("Le"), dtypes=ORDERED, python_dtypes=WIDE_UNSIGNED, inplace=True)
def le(input: View, other: Operand) -> Node:
    """`input <= other`."""
    return _test(lambda a, b: a <= b, input, other, allowed=ORDERED + WIDE_UNSIGNED)


@operator(*_forms("Gt"), dtypes=ORDERED, python_dtypes=WIDE_UNSIGNED, inplace=True)
def gt(input: View, other: Operand) -> Node:
    """`input > other`."""
    return lt(other, input)


@operator(*_forms("Ge"), dtypes=ORDERED, python_dtypes=WIDE_UNSIGNED, inplace=True)
def ge(input: View, other: Operand) -> Node:
    """`input >= other`."""
    return le(other, input)


@operator(
    "LogicalAnd(self, other, out)", dtypes=STANDARD, python_dtypes=WIDE_UNSIGNED, inplace=True
)
def logical_and(input: View, other: View) -> Node:
    """Whether both are not zero."""
    return _test(lambda a, b: a.to(BOOL) & b.to(BOOL), input, other)


@operator("LogicalOr(self, other, out)", dtypes=STANDARD, python_dtypes=WIDE_UNSIGNED, inplace=True)
def logical_or(input: View, other: View) -> Node:
    """Whether either is not zero."""
    return _test(lambda a, b: a.to(BOOL) | b.to(BOOL), input, other)


@operator("LogicalXor(self, other, out)", dtypes=STANDARD)
def logical_xor(input: View, other: View) -> Node:
    """Whether just one is not zero."""
    return _test(lambda a, b: a.to(BOOL) ^ b.to(BOOL), input, other)


@operator("LogicalNot(self, out)", dtypes=STANDARD, python_dtypes=WIDE_UNSIGNED, inplace=True)
def logical_not(input: View) -> Node:
    """Whether it is zero."""
    return _test(lambda x: ~x.to(BOOL), input)


def is_finite(x: Value) -> Value:
    if isinstance(x, Complex):
        return is_finite(x.real) & is_finite(x.imag)
    return abs(x) < math.inf if x.dtype.is_float else constant(True, BOOL)


def _is_infinity(input: View, infinity: float) -> Node:
    return _test(lambda x: x == infinity if x.dtype.is_float else constant(False, BOOL), input)


@operator("IsFinite(self, out)")
def isfinite(input: View) -> Node:
    """Whether it is neither infinite nor NaN."""
    return _test(is_finite, input)


@operator("IsPosInf(self, out)", dtypes=ORDERED)
def isposinf(input: View) -> Node:
    """Whether it is positive infinity."""
    return _is_infinity(input, math.inf)


@operator("IsNegInf(self, out)", dtypes=ORDERED)
def isneginf(input: View) -> Node:
    """Whether it is negative infinity."""
    return _is_infinity(input, -math.inf)


@operator("IsClose(self, other, rtol, atol, equal_nan, out)", dtypes=STANDARD)
def isclose(
    input: View, other: View, rtol: Real = 1e-05, atol: Real = 1e-08, equal_nan: bool = False
) -> Node:
    """Whether the two are equal, or at most `atol + rtol * abs(other)` apart."""
    same_dtype(input, other)
    dtype = inexact(input.dtype)

    def isclose(a: Value, b: Value, rtol: Value, atol: Value) -> Value:
        # A rounding error can flip the answer, so each step rounds as it does in PyTorch.
        x, y, real = a.to(dtype), b.to(dtype), dtype.real
        error = rounded(abs(x - y), real)
        allowed = rounded(rounded(atol, real) + rounded(rtol.to(real) * abs(y), real), real)
        close = (a == b) | (is_finite(error) & (error <= allowed) & (allowed > 0))
        return close | (isnan(a) & isnan(b)) if equal_nan else close

    checks = [
        Check((view,), lambda number: number >= 0, f"{view.name} is {{0}}, but must be at least 0")
        for view in (rtol, atol)
    ]
    return mapped(isclose, (input, other, rtol, atol), BOOL, work=8, checks=checks)


def _equal_as(dtype: DType) -> Expression:
    return lambda a, b: rounded(a, dtype) == rounded(b, dtype)


@operator("Equal(self, other, out)")
def equal(input: View, other: View) -> Node:
    """Whether the shapes and all the elements are equal. The answer has shape (1,)."""
    terms = _equal_as(result_type(input, other))

    def lower(plan: Plan, out: View) -> None:
        answer = out.select(0, 0)
        if input.shape == other.shape:
            reduce_axes(plan, ALL, [answer], [input, other], range(input.ndim), terms=terms)
        else:
            zero(plan, answer)

    return Node([Result((1,), BOOL)], lower, converts=True)


def _look_up(plan: Plan, out: View, elements: View, tests: View, invert: bool) -> None:
    """Sorts the tests, and searches them. A float stands in by its bits, as any order will do."""
    dtype = result_type(elements, tests)
    word = sized("i", dtype.compute.size) if dtype.is_float else dtype

    def key(x: Value) -> Value:
        return (rounded(x, dtype) + 0).bits(word)  # adding 0 turns -0.0 into 0.0

    def is_found(x: Value, place: Value, table: Value, last: Value) -> Value:
        found = gather(table + lesser(place, last) * word.size, word, active(~isnan(x)))
        return ((found == key(x)) & ~isnan(x)) ^ invert

    unsorted, table = plan.scratch(tests.shape, word), plan.scratch((tests.size,), word)
    keys, places = plan.scratch(elements.shape, word), plan.scratch(elements.shape, INT64)
    with plan.together():
        map_elements(plan, key, [unsorted], [tests], name="keys")
        map_elements(plan, key, [keys], [elements], name="keys")
    sort(unsorted.reshape(table.shape)).lower(plan, table, plan.scratch(table.shape, INT64))
    search(plan, places, table, keys, right=False)
    start, last = Position(table.select(0, 0), table), integer(table.size - 1)
    map_elements(plan, is_found, [out], [elements, places, start, last], work=15, name="isin")


@operator(
    "IsInTensorScalar(elements, test_element=test_elements: Scalar, assume_unique, invert, out)",
    "IsInScalarTensor(element=elements: Scalar, test_elements, assume_unique, invert, out)",
    dtypes=REALS,
)
def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Node:
    """Whether each element is among `test_elements`. The hint `assume_unique` saves nothing."""
    for view in (elements, test_elements):
        check_dtype(view.name, view.dtype, REALS)
    if not test_elements.shape:
        return (ne if invert else eq)(elements, test_elements)
    terms = _equal_as(result_type(elements, test_elements))

    def lower(plan: Plan, out: View) -> None:
        if min(elements.size, test_elements.size) > _FEW:
            _look_up(plan, out, elements, test_elements, invert)
            return
        last, count = elements.ndim, test_elements.size
        tests = test_elements if test_elements.can_reshape((count,)) else dense(plan, test_elements)
        sources = elements.unsqueeze(last), tests.reshape((count,))
        reduce_axes(plan, ANY, [out], sources, [last], terms=terms, finish=lambda x: x ^ invert)

    return Node([Result(elements.shape, BOOL)], lower, converts=True)
