"""Takes the multiples of pi/2 out of an argument of any size."""

from __future__ import annotations

import math

from aclops.codegen import ir
from aclops.codegen.control import Var, loop, when
from aclops.codegen.math.floats import nearest_multiple
from aclops.codegen.math.rounding import rint
from aclops.codegen.pointer import local
from aclops.codegen.value import Value
from aclops.codegen.vector import any_lane, fma, greater, muladd, where
from aclops.core.dtypes import FLOAT32, FLOAT64, INT32, INT64

_HALF_PI = {
    FLOAT32: (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
    FLOAT64: (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
}
# Beyond this, the rounding of x * 2/pi leaves the remainder outside the polynomials' range.
_REDUCIBLE = {FLOAT32: 2.0**18, FLOAT64: 2.0**40}
# The first bits of 2/pi, and pieces of it whose product with a float32 is an exact float64.
_BITS = 1216
_TWO_OVER_PI = int(
    "A2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5163ABDEBBC561B7246E3A424D"
    "D2E006492EEA09D1921CFE1DEB1CB129A73EE88235F52EBB4484E99C7026B45F7E413991D639"
    "835339F49C845F8BBDF9283B1FF897FFDE05980FEF2F118B5A0A6D1F6D367ECF27CB09B74F46"
    "3F669E5FEA2D7527BAC7EBE5F17B3D0739F78A5292EA6BFB5FB11F8D5D0856033046FC7B6BAB",
    16,
)
_PIECES = [(_TWO_OVER_PI >> _BITS - end) % 2**28 * 2.0**-end for end in range(28, 197, 28)]


def _large_float32(x: Value) -> tuple[Value, Value]:
    """Whole turns drop out of each exact partial product."""
    wide = x.to(FLOAT64)
    quadrant = fraction = wide * 0
    for piece in _PIECES:
        turns = wide * (piece / 4)
        fraction = muladd(turns - rint(turns), 4, fraction)
        whole = rint(fraction)
        quadrant, fraction = quadrant + whole, fraction - whole
    return quadrant.to(INT32), (fraction * (math.pi / 2)).to(FLOAT32)


def _one_float64(x: Value) -> tuple[Value, Value]:
    """Multiplies in integers, where whole turns overflow: 2 bits of quadrant and 190 of fraction.

    The C library would do, but that of GNU is 8 ULP off at the hardest argument.
    """
    op = ir.assign

    def field(word: str, width: int, shift: int) -> Value:
        shifted = op(f"ashr i{width} {word}, {shift}")
        return Value(INT64, 1, op(f"trunc i{width} {shifted} to i64"))

    word = x.bits(INT64)
    significand, exponent = word & (1 << 52) - 1 | 1 << 52, greater((word >> 52) - 1075, -12)
    shift = op(f"zext {_BITS - 190 - exponent} to i{_BITS}")
    window = op(f"trunc i{_BITS} {op(f'lshr i{_BITS} {_TWO_OVER_PI}, {shift}')} to i192")
    turns = op(f"mul i192 {window}, {op(f'zext {significand} to i192')}")
    fraction = op(f"trunc i192 {op(f'lshr i192 {turns}, 62')} to i128")
    fraction = op(f"sext i128 {fraction} to i256")
    # The remainder in units of 2^-254, as three parts that convert exactly.
    rest = op(f"mul i256 {fraction}, {(1 << _BITS + 126) // _TWO_OVER_PI}")
    high, middle, low = (field(rest, 256, place) for place in (208, 160, 112))
    middle, low = (part & (1 << 48) - 1 for part in (middle, low))
    r = high.to(FLOAT64) * 2.0**-46 + middle.to(FLOAT64) * 2.0**-94 + low.to(FLOAT64) * 2.0**-142
    return field(turns, 192, 189) + 1 >> 1, r + x * 0  # NaN for infinity


def _large_float64(x: Value) -> tuple[Value, Value]:
    quadrants, values = local(x.lanes, INT64), local(x.lanes, FLOAT64)
    values.store(x)
    for k in loop(0, x.lanes):
        quadrants[k], values[k] = _one_float64(values[k])
    return quadrants.load(x.lanes), values.load(x.lanes)


def less_half_turns(x: Value, n: Value) -> Value:
    """x - n pi, to the 48 bits of pi that a 16-bit float needs."""
    first, second, _ = _HALF_PI[FLOAT32]
    return fma(n, -2 * second, fma(n, -2 * first, x))


def reduced(x: Value) -> tuple[Value, Value]:
    """For x = n pi/2 + r, not below zero: the low bits of n, and r."""
    n, bits = nearest_multiple(x, 2 / math.pi)
    r = x
    for part in _HALF_PI[x.dtype]:
        r = fma(n, -part, r)
    large, results = x > _REDUCIBLE[x.dtype], (Var(bits), Var(r))
    with when(any_lane(large), rare=True):
        exact = (_large_float32 if x.dtype is FLOAT32 else _large_float64)(x)
        for result, value in zip(results, exact, strict=True):
            result.value = where(large, value, result.value)
    return results[0].value, results[1].value
