"""Evenly spaced numbers. Without `dtype`, each takes that of its output if it is given one."""

from __future__ import annotations

import math
from collections.abc import Callable

from aclops.codegen.math import power
from aclops.codegen.math.libm import each_lane
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import greater, muladd, where
from aclops.core.dtypes import (
    COMPLEX64,
    COMPLEX128,
    COMPLEXES,
    FLOAT32,
    FLOAT64,
    INT64,
    NUMBERS,
    REALS,
    DType,
    DTypes,
)
from aclops.core.node import Node, Result
from aclops.core.plan import Plan, ceil_div
from aclops.core.view import View
from aclops.kernels.elementwise.copy import number
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Position, integer, positions
from aclops.ops.checks import check_dtype, require
from aclops.ops.declare import Number, Real, Scalar, operator


def _result(length: int, dtype: DType | None, default: DType, allowed: DTypes) -> Result:
    check_dtype("dtype", dtype or default, allowed)
    return Result((length,), dtype or default, accepts=(dtype,) if dtype else allowed)


def _check_range(start: float, end: float, step: float) -> None:
    given = f"start, end and step are {start}, {end} and {step}"
    is_real = not any(isinstance(x, complex) for x in (start, end, step))
    require(is_real and step and not math.isnan(step), f"{given}, but must be real, and step not 0")
    require(abs((end - start) / step) < math.inf, f"{given}, but the range must be finite")
    require(start == end or (start < end) == (step > 0), f"{given}, but step must lead to end")


def _as_float64(i: Value) -> Value:
    """An int64 of less than 2^51 in size. Before AVX-512, x86 converts only one at a time."""
    shift = constant(1.5 * 2.0**52, FLOAT64)
    return (i + shift.bits(INT64)).bits(FLOAT64) - shift


def _progression(start: float, step: float, result: Result) -> Node:
    def term(i: Value, start: Value, step: Value) -> Value:
        return muladd(_as_float64(i) if start.dtype.is_float else i, step, start)

    def lower(plan: Plan, out: View) -> None:
        if out.dtype.is_float:
            terms = [number(plan, x, FLOAT64) for x in (start, step)]
        else:
            fit = all(-(1 << 63) <= x < 1 << 63 for x in (start, step))
            require(fit, f"start and step are {start} and {step}, but must fit INT64")
            terms = [number(plan, math.trunc(x), INT64) for x in (start, step)]
        map_elements(plan, term, [out], [positions(out.shape), *terms], work=8, name="arange")

    return Node([result], lower, converts=True)


@operator("Arange(start, end, step, out)", dtypes=REALS)
def arange(
    start: Number, end: Number | None = None, step: Number = 1, *, dtype: DType | None = None
) -> Node:
    """The numbers from `start` up to but not including `end`. A lone argument is the end."""
    start, end = (0, start) if end is None else (start, end)
    _check_range(start, end, step)
    whole = all(isinstance(x, int) for x in (start, end, step))
    length = ceil_div(end - start, step) if whole else math.ceil((end - start) / step)
    return _progression(start, step, _result(length, dtype, INT64 if whole else FLOAT32, REALS))


@operator("Range(start, end, step, out)", dtypes=REALS)
def _range(start: Number, end: Number, step: Number) -> Node:
    """`arange`, but it includes `end`."""
    _check_range(start, end, step)
    return _progression(start, step, _result(int((end - start) / step) + 1, None, FLOAT32, REALS))


def _spaced(
    start: View,
    end: View,
    steps: int,
    dtype: DType | None,
    finish: Callable[..., Value],
    *more: View,
) -> Node:
    """`finish(term, whether the output is of integers, *more)` of each term."""
    require(steps >= 0, f"steps is {steps}, but must not be negative")
    is_complex = start.dtype.is_complex or end.dtype.is_complex
    result = _result(steps, dtype, *((COMPLEX64, COMPLEXES) if is_complex else (FLOAT32, NUMBERS)))

    def lower(plan: Plan, out: View) -> None:
        wide, whole = COMPLEX128 if out.dtype.is_complex else FLOAT64, out.dtype.is_integer

        def term(i: Value, last: Value, start: Value, end: Value, *more: Value) -> Value:
            start, end = ((x.to(INT64) if whole else x).to(wide) for x in (start, end))
            step = (end - start) / greater(last, 1).to(FLOAT64)
            # Each half counts from its own end, so both ends are exact.
            early = i < greater(last + 1 >> 1, 1)
            distance = _as_float64(where(early, i, i - last))
            return finish(where(early, start, end) + step * distance, whole, *more)

        sources: list[View | Position] = [
            positions(out.shape),
            integer(steps - 1),
            start,
            end,
            *more,
        ]
        map_elements(plan, term, [out], sources, work=120 if more else 14, name="space")

    return Node([result], lower, converts=True)


@operator("Linspace(start, end, steps, out)", dtypes=NUMBERS)
def linspace(start: Scalar, end: Scalar, steps: int, *, dtype: DType | None = None) -> Node:
    """`steps` numbers from `start` to `end`, computed in float64."""
    return _spaced(start, end, steps, dtype, lambda x, _: x)


def _raised(x: Value, whole: bool, base: Value) -> Value:
    if x.dtype.is_complex:
        return each_lane("cpow", base.to(x.dtype), x)
    # An exact power must not fall short, as integers are truncated.
    return each_lane("pow", base, x) if whole else power.pow(base, x)


@operator("LogSpace(start, end, steps, base, out)", dtypes=NUMBERS)
def logspace(
    start: Scalar, end: Scalar, steps: int, base: Real = 10.0, *, dtype: DType | None = None
) -> Node:
    """`base` to the powers that `linspace` gives."""
    return _spaced(start, end, steps, dtype, _raised, base)
