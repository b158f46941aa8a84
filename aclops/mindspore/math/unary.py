"""Element-wise on one tensor: Abs, Neg, Exp, Log, Sqrt, Erf, Round, Sin, Conj and their kin."""

from __future__ import annotations

from typing import Any

import aclops
from aclops.core.dtypes import NUMBERS
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import define
from aclops.mindspore.framework.promotion import binary, is_integral, unless_natural

SECTION = "Element-wise"

_times = binary(lambda x, y: aclops.mul(x, y))


def _inv(x: Any) -> Any:
    if is_integral(check.tensor(x, "x", NUMBERS)):
        return aclops.div(1, x, rounding_mode="trunc")
    return aclops.reciprocal(x)


def _abs(x: Any) -> Any:
    size = unless_natural(aclops.abs, check.tensor(x, "x"))
    return aclops.cast(size, x.dtype) if x.dtype.kind == "c" else size


Abs = define("Abs", _abs, "The absolute value, in the dtype of `x` even if that is complex.")
ACos = define("ACos", lambda x: aclops.acos(x), "The inverse cosine.")
Acosh = define("Acosh", lambda x: aclops.acosh(x), "The inverse hyperbolic cosine.")
Asin = define("Asin", lambda x: aclops.asin(x), "The inverse sine.")
Asinh = define("Asinh", lambda x: aclops.asinh(x), "The inverse hyperbolic sine.")
Atan = define("Atan", lambda x: aclops.atan(x), "The inverse tangent.")
Atanh = define("Atanh", lambda x: aclops.atanh(x), "The inverse hyperbolic tangent.")
BesselI0e = define("BesselI0e", lambda x: aclops.i0e(x), "`exp(-abs(x))` times Bessel's I0.")
BesselI1e = define("BesselI1e", lambda x: aclops.i1e(x), "`exp(-abs(x))` times Bessel's I1.")
Ceil = define("Ceil", lambda x: aclops.ceil(x), "Rounds up.")
Conj = define("Conj", lambda input: aclops.conj(input), "The complex conjugate.")
Cos = define("Cos", lambda x: aclops.cos(x), "The cosine.")
Cosh = define("Cosh", lambda x: aclops.cosh(x), "The hyperbolic cosine.")
Erf = define("Erf", lambda x: aclops.erf(x), "The error function.")
Erfc = define("Erfc", lambda x: aclops.erfc(x), "The complementary error function.")
Erfinv = define("Erfinv", lambda input_x: aclops.erfinv(input_x), "The inverse error function.")
Exp = define("Exp", lambda x: aclops.exp(x), "The exponential.")
Expm1 = define("Expm1", lambda x: aclops.expm1(x), "`exp(x) - 1`.")
Floor = define("Floor", lambda x: aclops.floor(x), "Rounds down.")
Imag = define("Imag", lambda input: aclops.imag(input), "The imaginary part; zeros for reals.")
Inv = define("Inv", _inv, "`1 / x`. Integers stay integers, truncated, and a zero is an error.")
Invert = define("Invert", lambda x: aclops.bitwise_not(x), "Every bit inverted.")
Log = define("Log", lambda x: aclops.log(x), "The natural logarithm.")
Log1p = define("Log1p", lambda x: aclops.log1p(x), "`log(1 + x)`.")
LogicalNot = define("LogicalNot", lambda x: aclops.logical_not(x), "`not x`.")
Neg = define("Neg", lambda x: aclops.neg(x), "The negative.")
Real = define("Real", lambda input: aclops.real(input), "The real part.")
Reciprocal = define("Reciprocal", lambda x: aclops.reciprocal(x), "`1 / x`, a float.")
Rint = define("Rint", lambda input_x: aclops.round(input_x), "Rounds, with halves to even.")
Round = define("Round", lambda x: aclops.round(x), "Rounds, with halves to even.")
Rsqrt = define("Rsqrt", lambda x: aclops.rsqrt(x), "`1 / sqrt(x)`.")
Sign = define("Sign", lambda x: aclops.sign(x), "-1, 0 or 1, and 0 for NaN.")
Sin = define("Sin", lambda x: aclops.sin(x), "The sine.")
Sinh = define("Sinh", lambda x: aclops.sinh(x), "The hyperbolic sine.")
Sqrt = define("Sqrt", lambda x: aclops.sqrt(x), "The square root.")
Square = define("Square", lambda x: _times(check.tensor(x, "x"), x), "`x * x`.")
Tan = define("Tan", lambda x: aclops.tan(x), "The tangent.")
Trunc = define("Trunc", lambda input_x: unless_natural(aclops.trunc, input_x), "Rounds towards 0.")
