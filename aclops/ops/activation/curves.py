"""The smooth activations and their slopes, as expressions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from aclops.codegen.math.error_function import normal_cdf, normal_density
from aclops.codegen.math.exponential import exp, exp_negative, sigmoid
from aclops.codegen.value import Value
from aclops.codegen.vector import lesser, muladd, where
from aclops.core.status import invalid
from aclops.ops.gradients import F

# In the tanh form of GELU, (1 + tanh u) / 2 is the sigmoid of x (_LINEAR + _CUBIC x^2).
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR
_FAST = 1.702
# From here on, tanh(softplus(x)) is 1 even in float64.
_MISH_IS_LINEAR = 21.0


class Curve(NamedTuple):
    value: Callable[[Value], Value]
    slope: Callable[[Value], Value]


def _sigmoid_and_slope(x: Value) -> tuple[Value, Value]:
    """The slope is s (1 - s), in a form that does not cancel."""
    small = exp_negative(-abs(x))
    inverse = 1 / (1 + small)
    return where(x < 0, small, 1) * inverse, small * inverse * inverse


def _silu(x: Value) -> Value:
    return x * sigmoid(x)


def _silu_slope(x: Value) -> Value:
    s, slope = _sigmoid_and_slope(x)
    return muladd(x, slope, s)


def _gelu(x: Value) -> Value:
    return x * normal_cdf(x)


def _gelu_slope(x: Value) -> Value:
    return muladd(x, normal_density(x), normal_cdf(x))


def _gelu_tanh(x: Value) -> Value:
    return x * sigmoid(x * muladd(x * x, _CUBIC, _LINEAR))


def _gelu_tanh_slope(x: Value) -> Value:
    s, slope = _sigmoid_and_slope(x * muladd(x * x, _CUBIC, _LINEAR))
    return muladd(slope * x, muladd(x * x, 3 * _CUBIC, _LINEAR), s)


def _mish(x: Value) -> Value:
    """With e = exp(x) and n = e (e + 2), tanh(softplus(x)) is n / (n + 2)."""
    e = exp(lesser(_MISH_IS_LINEAR, x))
    n = e * (e + 2)
    return x * (n / (n + 2))


def _mish_slope(x: Value) -> Value:
    e = exp(lesser(_MISH_IS_LINEAR, x))
    n = e * (e + 2)
    inverse = 1 / (n + 2)
    bend = where(x < _MISH_IS_LINEAR, 4 * e * (e + 1) * inverse, 0)
    return muladd(x, bend, n) * inverse


SIGMOID = Curve(sigmoid, lambda x: _sigmoid_and_slope(x)[1])
SILU = Curve(_silu, _silu_slope)
FAST_GELU = Curve(lambda x: x * sigmoid(x * _FAST), lambda x: _silu_slope(x * _FAST))
MISH = Curve(_mish, _mish_slope)
_GELUS = {"none": Curve(_gelu, _gelu_slope), "tanh": Curve(_gelu_tanh, _gelu_tanh_slope)}


def gelu_curve(approximate: str | int) -> Curve:
    """The form of GELU with a name or a number."""
    forms = dict(enumerate(_GELUS.values())) if isinstance(approximate, int) else _GELUS
    for key, curve in forms.items():
        if key == approximate:
            return curve
    allowed = " or ".join(map(repr, forms))
    raise invalid(f"approximate is {approximate!r}, but must be {allowed}")


# The second derivatives, of traced tensors.
def _gated_bend(x: Any, u: Any, slope: Any, bend: Any) -> Any:
    """That of x sigmoid(u), from the first two derivatives of u."""
    s, rest = F.sigmoid(u), F.sigmoid(-u)
    return s * rest * (2 * slope + x * (bend + (rest - s) * slope * slope))


def silu_bend(x: Any) -> Any:
    return _gated_bend(x, x, 1, 0)


def fast_gelu_bend(x: Any) -> Any:
    return _gated_bend(x, x * _FAST, _FAST, 0)


def gelu_bend(x: Any, approximate: str) -> Any:
    if approximate == "none":
        return F.exp(x * x * -0.5) * (2 - x * x) * (1 / math.sqrt(2 * math.pi))
    cubic = x * x * _CUBIC
    return _gated_bend(x, x * (cubic + _LINEAR), 3 * cubic + _LINEAR, x * (6 * _CUBIC))


def mish_bend(x: Any) -> Any:
    s, soft = F.sigmoid(x), F.softplus(x, 1, _MISH_IS_LINEAR)
    t, tail = F.tanh(soft), F.sigmoid(-2 * soft)
    slope = 4 * tail * (1 - tail)  # 1 - t * t, which would cancel
    return s * slope * (2 + x * (1 - s - 2 * s * t))
