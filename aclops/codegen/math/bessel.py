"""The modified Bessel functions of the first kind, scaled by exp(-|x|)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from aclops.codegen.math.coefficients import I0E, I0E_TAIL, I1E, I1E_TAIL
from aclops.codegen.math.floats import long_polynomial
from aclops.codegen.value import Operand, Value
from aclops.codegen.vector import copysign, muladd, sqrt, where
from aclops.core.dtypes import DType

_Fit = Mapping[DType, Sequence[float]]


def _quotient(size: Value, numerator: Operand, start: float, near: _Fit, tail: _Fit) -> Value:
    """numerator / (start + x P(x)) up to 4, and Q(1 / x) / sqrt(x) beyond. P and Q are flat."""
    divisor = muladd(long_polynomial(size - 2, near[size.dtype]), size, start)
    far = long_polynomial(1 / size - 0.125, tail[size.dtype])
    return where(size > 4, far, numerator) / where(size > 4, sqrt(size), divisor)


def i0e(x: Value) -> Value:
    return _quotient(abs(x), 1, 1, I0E, I0E_TAIL)


def i1e(x: Value) -> Value:
    return copysign(_quotient(abs(x), abs(x), 2, I1E, I1E_TAIL), x)
