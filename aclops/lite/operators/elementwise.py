"""Activations, arithmetic, comparisons and casts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.tracing import F
from aclops.lite.errors import need, unsupported
from aclops.lite.file.records import DTYPES
from aclops.lite.operators.declare import ACTIVATION_TYPES, Site, axis_in, integer, operator


def _hard_sigmoid(at: Site, x: Any) -> Any:
    """Up to 2.7, Lite stores a source's `alpha`, drops its `beta`, and then uses neither."""
    alpha, beta = at.get("alpha", 0), at.get("beta", 0)
    if alpha and beta:
        return F.hardtanh(x * alpha + beta, 0, 1)
    if beta or (alpha and not math.isclose(alpha, 1 / 6, rel_tol=1e-3)):
        raise unsupported(f"a hard sigmoid with alpha {alpha:.6g} and beta {beta:.6g}")
    return F.hardsigmoid(x)


_ACTIVATIONS: dict[int, Callable[[Site, Any], Any]] = {
    0: lambda _, x: x,
    1: lambda _, x: F.relu(x),
    2: lambda _, x: F.sigmoid(x),
    3: lambda _, x: F.hardtanh(x, 0, 6),
    4: lambda at, x: F.elu(x, at.alpha),
    5: lambda at, x: F.leaky_relu(x, at.alpha),
    9: lambda _, x: F.softplus(x),
    10: lambda _, x: F.tanh(x),
    12: lambda _, x: F.hardswish(x),
    13: _hard_sigmoid,
    16: lambda at, x: F.hardtanh(x, at.min_val, at.max_val),
    18: lambda _, x: F.silu(x),
    19: lambda at, x: F.gelu(x, "tanh" if at.get("approximate") else "none"),
}


@operator(
    "Activation", ignores="alpha min_val max_val approximate", activation_type=ACTIVATION_TYPES
)
def activated(at: Site, x: Any) -> Any:
    return _ACTIVATIONS[at.get("activation_type", 0)](at, x)


def _unary(name: str, function: Callable[..., Any]) -> None:
    operator(name)(lambda _, x: function(x))


def _binary(name: str, function: Callable[..., Any]) -> None:
    operator(name)(lambda at, a, b: activated(at, function(a, b)))


def _quotient(a: Any, b: Any) -> Any:
    are_integers = "f" not in (a.dtype.kind, b.dtype.kind)
    return F.div(a, b, rounding_mode="trunc" if are_integers else None)


def _floor_quotient(a: Any, b: Any) -> Any:
    """Lite floors the rounded quotient, which for integers is already cut towards 0."""
    quotient = _quotient(a, b)
    return F.floor(quotient) if quotient.dtype.kind == "f" else quotient


def _floor_remainder(a: Any, b: Any) -> Any:
    return a - F.floor(a / b) * b if a.dtype.kind == "f" else F.remainder(a, b)


def _logical(function: Callable[..., Any]) -> Callable[..., Any]:
    """The result has the operands' type."""
    return lambda x, *others: function(x, *others).astype(x.dtype, copy=False)


def _rounded(x: Any) -> Any:
    """Halves go away from 0."""
    if x.dtype.kind != "f":
        return x
    whole = F.trunc(x)
    return F.where(abs(x - whole) >= 0.5, whole + F.sign(x), whole)


def _square(x: Any) -> Any:
    return x * x


for _name in "Abs Ceil Cos Erf Floor IsFinite Log Log1p Neg Reciprocal Rsqrt Sin Sqrt".split():  # noqa: SIM905
    _unary(_name, getattr(F, _name.lower()))
_unary("Round", _rounded)
_unary("LogicalNot", _logical(F.logical_not))
_unary("OnesLike", F.ones_like)
_unary("ZerosLike", F.zeros_like)
_unary("Square", _square)

for _name, _function in {
    "AddFusion": F.add, "SubFusion": F.sub, "MulFusion": F.mul, "DivFusion": _quotient,
    "RealDiv": _quotient, "FloorDiv": _floor_quotient, "FloorMod": _floor_remainder,
    "Mod": F.fmod,
    "Maximum": F.maximum, "Minimum": F.minimum, "SquaredDifference": lambda a, b: _square(a - b),
    "Equal": F.eq, "NotEqual": F.ne, "Less": F.lt, "LessEqual": F.le, "Greater": F.gt,
    "GreaterEqual": F.ge, "LogicalAnd": _logical(F.logical_and),
    "LogicalOr": _logical(F.logical_or),
}.items():  # fmt: skip
    _binary(_name, _function)


@operator("AddN")
def _add_n(_: Site, first: Any, *others: Any) -> Any:
    return reduce(F.add, others, first)


@operator("Eltwise", mode=(0, 1, 2))
def _eltwise(at: Site, a: Any, b: Any, *others: Any) -> Any:
    return reduce((F.mul, F.add, F.maximum)[at.mode], (b, *others), a)


def _affine(at: Site, x: Any) -> Any:
    x = x if at.scale == 1 else x * at.scale
    return x + at.shift if at.shift else x


@operator("ExpFusion")
def _exp(at: Site, x: Any) -> Any:
    return F.exp(_affine(at, x)) if at.base == -1 else F.pow(at.base, _affine(at, x))


@operator("PowFusion")
def _pow(at: Site, x: Any, power: Any) -> Any:
    return F.pow(_affine(at, x), power)


def per_channel(x: Any, values: Any, name: str) -> Any:
    """As a vector along the last axis, whatever dims it was stored with."""
    fits = x.ndim and values.size == x.shape[-1]
    need(fits, f"{name} has {values.size} elements, but the input has shape {list(x.shape)}")
    return values.reshape(-1)


def biased(x: Any, bias: Any) -> Any:
    if bias is None:
        return x
    return x + (bias.reshape(()) if bias.size == 1 else per_channel(x, bias, "the bias"))


def with_addend(x: Any, bias: Any) -> Any:
    """A bias that may also span further axes."""
    is_wider = bias is not None and bias.size not in (1, *x.shape[-1:])
    return x + bias if is_wider else biased(x, bias)


@operator("BiasAdd")
def _bias_add(_: Site, x: Any, bias: Any) -> Any:
    return with_addend(x, bias)


@operator("ScaleFusion")
def _scale(at: Site, x: Any, scale: Any, offset: Any = None) -> Any:
    axis = at.axis
    rank = x.ndim - axis_in(x, axis) if x.ndim else 0

    def lined(values: Any) -> Any:
        while values.ndim > rank and values.shape[0] == 1:
            values = values[0]
        need(values.ndim <= rank, f"shape {list(values.shape)} does not fit from axis {axis}")
        return values.reshape(values.shape + (1,) * (rank - values.ndim))

    scaled = x * lined(scale)
    return activated(at, scaled if offset is None else scaled + lined(offset))


@operator("PReLUFusion", ignores="channel_shared")
def _prelu(_: Site, x: Any, slope: Any) -> Any:
    if x.ndim != 3 or slope.shape != (x.shape[1], 1):  # a sequence keeps its channels second
        slope = slope.reshape(()) if slope.size == 1 else per_channel(x, slope, "the slope")
    return F.where(x > 0, x, x * slope)


@operator("Select")
def _select(at: Site, condition: Any, first: Any, second: Any, *others: Any) -> Any:
    """The choices for true come first, one for each output."""
    choices, count = (first, second, *others), at.results
    need(len(choices) == 2 * count, f"it has {len(choices)} choices for {count} outputs")
    holds = condition.astype(np.bool_, copy=False)
    holds = holds.reshape(()) if holds.size == 1 else holds
    return tuple(
        F.where(holds, a, b) for a, b in zip(choices[:count], choices[count:], strict=True)
    )


@operator("Clip", ignores="min max")
def _clip(at: Site, x: Any, low: Any = None, high: Any = None) -> Any:
    """A bound that is an input takes the attribute's place."""
    low, high = at.min if low is None else low, at.max if high is None else high
    wide = x if x.dtype.kind == "f" else x.astype(np.float64)
    return F.clamp_max(F.clamp_min(wide, low), high).astype(x.dtype, copy=False)


operator("LeakyRelu")(lambda at, x: F.leaky_relu(x, at.negative_slope))
operator("Elu")(lambda at, x: F.elu(x, at.alpha))


@operator("Cast", known=[1])
def _cast(_: Site, x: Any, target: Array) -> Any:
    if (number := integer(target, "the type")) not in DTYPES:
        raise unsupported(f"a cast to data type {number}")
    return x.astype(DTYPES[number], copy=False)
