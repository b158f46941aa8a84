"""Element-wise on several tensors: Add, Sub, Mul, the divisions, Pow, Lerp, Bitwise*..."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

import aclops
from aclops.core.dtypes import FLOATS, NUMBERS
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import Composite, define
from aclops.mindspore.framework.promotion import (
    binary,
    check_alike,
    in_float32,
    is_bool,
    is_integral,
    promoted,
)

SECTION = "Element-wise"

_ZERO = "A zero integer divisor is an error."


def _truncate_div(x: Any, y: Any) -> Any:
    return aclops.div(x, y, rounding_mode="trunc")


def _real_div(x: Any, y: Any) -> Any:
    return _truncate_div(x, y) if is_integral(x) and is_integral(y) else aclops.div(x, y)


def _quotient_unless(is_zero: Any, x: Any, y: Any) -> Any:
    """The divisor is replaced too, so that the gradient has no NaN."""
    return aclops.where(is_zero, 0, x / aclops.where(is_zero, 1, y))


def _div_no_nan(x1: Any, x2: Any) -> Any:
    x1, x2 = promoted(x1, x2, "")
    return _quotient_unless(x2 == 0, x1, x2)


def _minus(x: Any, y: Any) -> Any:
    """The operator refuses a bool, even beside a number."""
    if is_bool(x) != is_bool(y):
        x, y = promoted(x, y, "")
        x, y = (aclops.cast(x, y.dtype), y) if is_bool(x) else (x, aclops.cast(y, x.dtype))
    return aclops.sub(x, y)


def _squared_difference(x: Any, y: Any) -> Any:
    difference = _minus(x, y)
    return difference * (aclops.conj(difference) if difference.dtype.kind == "c" else difference)


def _pow(x: Any, y: Any) -> Any:
    """The operator refuses a negative number as the exponent of integers, but not a tensor."""
    if not hasattr(y, "dtype") and is_integral(x) and is_integral(y):
        x, y = promoted(x, y, "")
    return aclops.pow(x, y)


def _xlogy(x: Any, y: Any) -> Any:
    if x.dtype.kind != "c" and y.dtype.kind != "c":
        return aclops.xlogy(x, y)
    dtype = np.result_type(x.dtype, y.dtype)
    return aclops.where(aclops.eq(x, 0), 0, aclops.mul(x, aclops.log(aclops.cast(y, dtype))))


def _add_n(x: Any) -> Any:
    if not (entries := check.several(check.anything)(x, "x")):
        raise check.wrong_value("x", x, "one or more tensors")
    first, *rest = check_alike(**{f"x[{k}]": entry for k, entry in enumerate(entries)})
    if not rest:
        return first.copy()
    return aclops.cast(reduce(_plus, rest, in_float32(first)), first.dtype)


def _square_sum_all(x: Any, y: Any) -> tuple[Any, ...]:
    pair = check_alike(x=check.tensor(x, "x", FLOATS), y=y)
    return tuple(aclops.cast(aclops.sum(in_float32(t) * t), t.dtype) for t in pair)


def _addcmul(input_data: Any, x1: Any, x2: Any, value: Any) -> Any:
    dtype = check.tensor(input_data, "input_data", NUMBERS).dtype
    return aclops.cast(input_data + in_float32(check.tensor(x1, "x1")) * value * x2, dtype)


def _addcdiv(input_data: Any, x1: Any, x2: Any, value: Any) -> Any:
    dtype = check.tensor(input_data, "input_data", NUMBERS).dtype
    scaled = in_float32(check.tensor(x1, "x1")) * value
    return aclops.cast(input_data + _real_div(scaled, x2), dtype)


_plus = binary(lambda x, y: aclops.add(x, y))
_fmod = binary(lambda x, y: aclops.fmod(x, y), "y")

# fmt: off
AccumulateNV2 = define("AccumulateNV2", _add_n, "The same as `AddN`.", Composite)
Add = define("Add", _plus, "`x + y`.")
Addcdiv = define(
    "Addcdiv", _addcdiv, "`input_data + value * x1 / x2`, with `RealDiv`. All broadcast.", Composite
)
Addcmul = define("Addcmul", _addcmul, "`input_data + value * x1 * x2`. All broadcast.", Composite)
AddN = define("AddN", _add_n, "The sum of a list of tensors of one shape and dtype.", Composite)
Atan2 = define(
    "Atan2", binary(lambda x, y: aclops.atan2(x, y), ""),
    "The angle of the point with ordinate `x` and abscissa `y`.",
)
BitwiseAnd = define("BitwiseAnd", binary(lambda x, y: aclops.bitwise_and(x, y)), "`x & y`.")
BitwiseOr = define("BitwiseOr", binary(lambda x, y: aclops.bitwise_or(x, y)), "The bits of either.")
BitwiseXor = define("BitwiseXor", binary(lambda x, y: aclops.bitwise_xor(x, y)), "`x ^ y`.")
Div = define(
    "Div", binary(lambda x, y: aclops.div(x, y), weak_0d=True),
    "`x / y`; float32 for integers.",
)
DivNoNan = define("DivNoNan", _div_no_nan, "`x1 / x2`, or 0 where `x2` is 0.", Composite)
FloorDiv = define(
    "FloorDiv", binary(lambda x, y: aclops.floor_divide(x, y)), f"`x / y`, rounded down. {_ZERO}"
)
FloorMod = define(
    "FloorMod", binary(lambda x, y: aclops.remainder(x, y)),
    f"The remainder with the sign of `y`. {_ZERO}",
)
Lerp = define(
    "Lerp", lambda start, end, weight: aclops.lerp(start, end, weight),
    "`start + weight * (end - start)`.",
)
LogicalAnd = define(
    "LogicalAnd", binary(lambda x, y: aclops.logical_and(x, y), ""), "Whether both are true."
)
LogicalOr = define(
    "LogicalOr", binary(lambda x, y: aclops.logical_or(x, y), ""), "Whether either is true."
)
Mod = define("Mod", _fmod, f"The remainder with the sign of `x`. {_ZERO}")
Mul = define("Mul", binary(lambda x, y: aclops.mul(x, y), weak_0d=True), "`x * y`.")
MulNoNan = define(
    "MulNoNan", binary(lambda x, y: aclops.where(y == 0, False, x * y), ""),
    "`x * y`, or 0 where `y` is 0.", Composite,
)
Pow = define("Pow", binary(_pow), "`x ** y`, truncated for integers.")
RealDiv = define("RealDiv", binary(_real_div), f"`x / y`, truncated for integers. {_ZERO}")
SquaredDifference = define(
    "SquaredDifference", binary(_squared_difference), "`abs(x - y) ** 2`.", Composite
)
SquareSumAll = define("SquareSumAll", _square_sum_all, "The sum of squares of each.", Composite)
Sub = define("Sub", binary(_minus), "`x - y`.")
TruncateDiv = define("TruncateDiv", binary(_truncate_div), f"`x / y`, rounded towards 0. {_ZERO}")
TruncateMod = define("TruncateMod", _fmod, "The same as `Mod`.")
Xdivy = define(
    "Xdivy", binary(lambda x, y: _quotient_unless(x == 0, x, y), ""),
    "`x / y`, or 0 where `x` is 0.", Composite,
)
Xlogy = define(
    "Xlogy", binary(_xlogy, ""),
    "`x * log(y)`, or 0 where `x` is 0 and `y` is not NaN. MindSpore's CPU gives NaN at (0, 0).",
    Composite,
)
# fmt: on
