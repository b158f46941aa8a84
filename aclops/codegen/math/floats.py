"""Tricks on the representation of floats, shared by the math functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from aclops.codegen import ir
from aclops.codegen.control import Var, when
from aclops.codegen.target import target
from aclops.codegen.value import Operand, Value, constant, unify
from aclops.codegen.vector import any_lane, greater, lesser, muladd, polynomial, shuffle, where
from aclops.core.dtypes import FLOAT32, FLOAT64

FRACTION_BITS = {FLOAT32: 23, FLOAT64: 52}
EXPONENT_BIAS = {FLOAT32: 127, FLOAT64: 1023}
# ln 2 as a sum. The first part is short enough for an exact product with any exponent.
LN2 = {
    FLOAT32: (0.693145751953125, 1.4286068203094173e-06),
    FLOAT64: (0.6931471803691238, 1.9082149292705877e-10),
}


def rarely(usual: Value, unusual: Value, compute: Callable[[], Value]) -> Value:
    """`usual`, except in the `unusual` lanes. `compute` runs only for a vector that has some."""
    result = Var(usual)
    with when(any_lane(unusual), rare=True):
        result.value = where(unusual, compute(), usual)
    return result.value


def clamp(x: Value, low: Operand, high: Operand) -> Value:
    """`x` within bounds. NaN stays."""
    return lesser(high, greater(low, x))


def signbit(x: Value) -> Value:
    return x.bits("i") < 0


def flip_sign(x: Value, word: Value) -> Value:
    """`x`, negated where the top bit of `word` is set."""
    return (x.bits("i") ^ word.bits("i") & 1 << x.dtype.bits - 1).bits("f")


def long_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """As `polynomial`, in half the latency. The terms that decide the error stay in order."""
    if len(coefficients) < 9:
        return polynomial(x, coefficients)
    square = x * x
    rest = muladd(polynomial(square, coefficients[3::2]), x, polynomial(square, coefficients[2::2]))
    return muladd(muladd(rest, x, coefficients[1]), x, coefficients[0])


def nearest_multiple(x: Value, scale: float, bias: int = 0) -> tuple[Value, Value]:
    """The integer nearest to `x * scale`: as a float, and plus `bias` in an integer's low bits."""
    shift = 1.5 * 2.0 ** FRACTION_BITS[x.dtype] + bias
    shifted = muladd(x, scale, shift)
    return shifted - shift, shifted.bits("i")


def power_of_two(n: Value) -> Value:
    """2^n, for a normal power whose exponent is in the low bits of `n`."""
    dtype = FLOAT32 if n.dtype.size == 4 else FLOAT64
    return (n + EXPONENT_BIAS[dtype] << FRACTION_BITS[dtype]).bits(dtype)


def _has_avx512(x: Value) -> bool:
    has_instructions = target().has_masks and target().is_x86
    return has_instructions and x.lanes * x.dtype.size >= 16 and x.lanes.bit_count() == 1


def _avx512(name: str, *operands: Value, mode: int | None = None) -> Value:
    first = operands[0]
    lanes, width = first.lanes, first.lanes * first.dtype.bits
    if width > 512:
        halves = range(lanes // 2), range(lanes // 2, lanes)
        low, high = (
            _avx512(name, *(shuffle(x, x, half) for x in operands), mode=mode) for half in halves
        )
        return shuffle(low, high, range(lanes))
    arguments = [x.typed for x in operands] + ([] if mode is None else [("i32", str(mode))])
    arguments += [first.typed, (f"i{max(lanes, 8)}", "-1")]
    arguments += [("i32", "4")] if width == 512 else []  # the current rounding mode
    callee = f"llvm.x86.avx512.mask.{name}.{'ps' if first.dtype is FLOAT32 else 'pd'}.{width}"
    return Value(first.dtype, lanes, ir.call(first.type, callee, *arguments))


def scaled(x: Operand, n: Value) -> Value:
    """x 2^n, rounded once. `n` is a whole float, of less than twice the greatest exponent."""
    x, n = unify(x, n)
    if _has_avx512(x):
        return _avx512("scalef", x, n)
    # Each factor's exponent field takes half of the sum.
    whole = (n + (1.5 * 2.0 ** FRACTION_BITS[x.dtype] + 2 * EXPONENT_BIAS[x.dtype])).bits("u")
    first, second = (part << FRACTION_BITS[x.dtype] for part in (whole >> 1, whole - (whole >> 1)))
    return x * first.bits("f") * second.bits("f")


def _decompose_normal(x: Value) -> tuple[Value, Value]:
    places = FRACTION_BITS[x.dtype]
    low, one, shift = (constant(n, x.dtype).bits("u") for n in (0.75, 1, 2.0**places))
    word = x.bits("u") + (one - low)
    m = (word & (1 << places) - 1) + low
    return m.bits("f"), (word >> places | shift).bits("f") - (2.0**places + EXPONENT_BIAS[x.dtype])


def decompose(x: Value) -> tuple[Value, Value]:
    """x = m 2^e with m from 3/4 to 3/2. For zero and infinity e is infinite; below zero, NaN."""
    if _has_avx512(x):
        m = _avx512("getmant", x, mode=0b1111)
        return m, _avx512("getexp", x) - _avx512("getexp", m)
    places, least = FRACTION_BITS[x.dtype], 2.0 ** (1 - EXPONENT_BIAS[x.dtype])
    fraction, exponent = map(Var, _decompose_normal(x))
    with when(any_lane(~((x >= least) & (x < math.inf))), rare=True):
        fraction.value, e = _decompose_normal(where(x < least, x * 2.0**places, x))
        e = where(x < math.inf, where(x < least, e - places, e), x)
        exponent.value = where(x < 0, math.nan, where(x == 0, -math.inf, e))
    return fraction.value, exponent.value
