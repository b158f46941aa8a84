"""Exact quotients and remainders on vectors, for integers and floats.

Nothing here traps. A zero integer divisor gives some value, and the smallest integer divided by
-1 wraps to itself.
"""

from __future__ import annotations

from aclops.codegen.control import Var, either, repeat_while, when
from aclops.codegen.value import Value, intrinsic
from aclops.codegen.vector import any_lane, copysign, fma, greater, lesser, trailing_zeros, where
from aclops.core.dtypes import FLOAT32, FLOAT64, UINT64

# Below this, a dividend leaves float64 enough spare bits for `_through_floats`.
_SMALL = 1 << 48


def _through_floats(a: Value, b: Value, rounding: str) -> Value:
    """The integer quotient, for a dividend with a few bits fewer than the float's significand.

    Moving the dividend by a half puts the ratio at least 0.5 / b from any integer, which rounding
    errors cannot cross. So a reciprocal is enough, and for a scalar divisor it is taken only once.
    """
    wide = FLOAT32 if a.dtype.size < 4 else FLOAT64
    x, y = a.to(wide), b.to(wide)
    if a.dtype.kind == "u":
        return ((x + 0.5) * (1 / y)).to(a.dtype)
    if rounding == "floor":
        ratio = intrinsic("floor", (x + copysign(0.5, y)) * (1 / y))
    else:
        ratio = (x + copysign(0.5, x)) * (1 / y)
    return where(b == -1, -a, ratio.to(a.dtype)) if a.dtype.size == 4 else ratio.to(a.dtype)


def _in_two_steps(a: Value, b: Value, rounding: str) -> Value:
    """For all 64 bits: two estimates from below, which leave it at most 1 short."""
    rest, divisor = abs(a).to(UINT64), abs(b).to(UINT64)
    reciprocal, estimates = (1 - 2.0**-50) / divisor.to(FLOAT64), []
    for _ in range(2):
        estimate = (rest.to(FLOAT64) * reciprocal).cast("fptoui", UINT64)
        estimates.append(estimate.like(f"freeze {estimate}"))
        rest -= estimates[-1] * divisor
    size = (estimates[0] + estimates[1] + (rest >= divisor).to(UINT64)).to(a.dtype)
    is_short = (rest != 0) & (rest != divisor)
    negative = -size - is_short.to(a.dtype) if rounding == "floor" else -size
    return where((a ^ b) < 0, negative, size)


def _integer_quotient(a: Value, b: Value, rounding: str) -> Value:
    if a.dtype.size < 8:
        return _through_floats(a, b, rounding)
    result = Var(a)
    centred = a if a.dtype is UINT64 else (a + _SMALL).to(UINT64)
    for is_large in either(any_lane(centred > 2 * _SMALL)):
        result.value = (_in_two_steps if is_large else _through_floats)(a, b, rounding)
    return result.value


def _reduced(rest: Value, step: Value) -> Value:
    """`rest` less a multiple of `step`, exactly. A large quotient takes several rounds."""
    return fma(-intrinsic("trunc", rest / step), step, rest)


def _float_fmod(a: Value, b: Value) -> Value:
    x, y = abs(a), abs(b)
    rest, leap = Var(_reduced(x, y)), 2.0 ** (100 if a.dtype is FLOAT32 else 1000)
    with when(any_lane(abs(rest.value) >= y), rare=True):
        rest.value = x
        with repeat_while(lambda: any_lane(abs(rest.value) >= y)):
            step = y
            for _ in range(2):  # so that the quotient cannot overflow
                step = where(abs(rest.value) > step * leap, step * leap, step)
            rest.value = _reduced(rest.value, step)
    return where(x < y, a, copysign(where(rest.value < 0, rest.value + y, rest.value), a))


def _has_wrong_sign(rest: Value, b: Value) -> Value:
    return (rest != 0) & ((rest < 0) ^ (b < 0))


def trunc_divide(a: Value, b: Value) -> Value:
    return intrinsic("trunc", a / b) if a.dtype.is_float else _integer_quotient(a, b, "trunc")


def floor_divide(a: Value, b: Value) -> Value:
    """Python's `//`: for floats it agrees with `remainder`, as the floor of `a / b` may not."""
    if not a.dtype.is_float:
        return _integer_quotient(a, b, "floor")
    rest, ratio = _float_fmod(a, b), a / b
    near = (a - rest) / b
    near = where(_has_wrong_sign(rest, b), near - 1, near)
    below = intrinsic("floor", near)
    return where(b == 0, ratio, copysign(where(near - below > 0.5, below + 1, below), ratio))


def fmod(a: Value, b: Value) -> Value:
    """The remainder with the sign of the dividend."""
    return _float_fmod(a, b) if a.dtype.is_float else a - trunc_divide(a, b) * b


def remainder(a: Value, b: Value) -> Value:
    """The remainder with the sign of the divisor, unless it is zero."""
    if not a.dtype.is_float:
        return a - floor_divide(a, b) * b
    rest = _float_fmod(a, b)
    return where(_has_wrong_sign(rest, b), rest + b, rest)


def gcd(a: Value, b: Value) -> Value:
    """Stein's algorithm. A lane that has finished waits, with a zero gap, for the others."""
    x, y, last_bit = abs(a).bits("u"), abs(b).bits("u"), a.dtype.bits - 1

    def twos(n: Value) -> Value:
        return trailing_zeros(n) & last_bit

    larger = greater(x, y)
    odd, gap = Var(larger >> twos(larger)), Var(lesser(x, y))
    with repeat_while(lambda: any_lane(gap.value != 0)):
        p, q = odd.value, where(gap.value == 0, odd.value, gap.value >> twos(gap.value))
        odd.value, gap.value = lesser(p, q), greater(p, q) - lesser(p, q)
    return (odd.value << twos(x | y)).to(a.dtype)
