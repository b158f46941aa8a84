"""Activations: ReLU, GeLU, Elu, Sigmoid, Tanh, Softmax, LogSoftmax, HSwish and their kin."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import aclops
from aclops.core.dtypes import FLOATS
from aclops.executor.observers import stands_in
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute, define
from aclops.mindspore.framework.promotion import in_float32, unless_natural
from aclops.ops.checks import axes_of

SECTION = "Activation"

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# Beyond this, softplus(x) is x even in float64.
_SOFTPLUS_IS_LINEAR = 37.0


def _fast_gelu(x: Any) -> Any:
    wide = in_float32(check.tensor(x, "x", FLOATS))
    return aclops.cast(wide * aclops.sigmoid(wide * 1.702), x.dtype)


def _softsign(input_x: Any) -> Any:
    wide = in_float32(check.tensor(input_x, "input_x", FLOATS))
    return aclops.cast(wide / (1 + abs(wide)), input_x.dtype)


@stands_in
def _through_float64(function: Callable[..., Any], x: Any) -> Any:
    return aclops.cast(function(aclops.cast(x, "float64")), x.dtype)


def _truncated(function: Callable[..., Any], x: Any) -> Any:
    """Integers go through float64."""
    if check.tensor(x, "input_x").dtype.kind != "i":
        return function(x)
    return _through_float64(function, x)


def _selu(x: Any) -> Any:
    return aclops.elu(x, _SELU_ALPHA, scale=_SELU_SCALE)


def _prelu(x: Any, weight: Any) -> Any:
    return aclops.prelu(x, check.tensor(weight, "weight", (), 0, 1))


# fmt: off
FastGeLU = define("FastGeLU", _fast_gelu, "`x * sigmoid(1.702 * x)`.", Composite)
GeLU = define("GeLU", lambda x: aclops.gelu(x, "tanh"), "The tanh form of GELU.")
HSigmoid = define(
    "HSigmoid", lambda input_x: _truncated(aclops.hardsigmoid, input_x),
    "`ReLU6(x + 3) / 6`, truncated for integers.",
)
HSwish = define(
    "HSwish", lambda input_x: _truncated(aclops.hardswish, input_x),
    "`x * ReLU6(x + 3) / 6`, truncated for integers.",
)
Mish = define("Mish", lambda x: aclops.mish(x), "`x * tanh(softplus(x))`, for large `x` too.")
PReLU = define(
    "PReLU", _prelu, "`x` above 0, else `x` times the one weight, or that of its channel (axis 1)."
)
ReLU = define("ReLU", lambda input_x: unless_natural(aclops.relu, input_x), "`max(x, 0)`.")
ReLU6 = define("ReLU6", lambda input_x: aclops.hardtanh(input_x, 0.0, 6.0), "`clamp(x, 0, 6)`.")
SeLU = define(
    "SeLU", lambda input_x: _truncated(_selu, input_x),
    "The scaled exponential linear unit, truncated for integers.",
)
Sigmoid = define("Sigmoid", lambda input_x: aclops.sigmoid(input_x), "`1 / (1 + exp(-x))`.")
Softplus = define(
    "Softplus", lambda input_x: aclops.softplus(input_x, 1.0, _SOFTPLUS_IS_LINEAR),
    "`log(1 + exp(x))`.",
)
Softsign = define("Softsign", _softsign, "`x / (1 + abs(x))`.", Composite)
Tanh = define("Tanh", lambda input_x: aclops.tanh(input_x), "The hyperbolic tangent.")
# fmt: on


class Elu(Builtin):
    """`x` above 0, else `exp(x) - 1`. As in MindSpore, `alpha` must be 1."""

    alpha: float = attribute(check.within(check.number, 1.0, 1.0), 1.0)

    def _compute(self, input_x: Any) -> Any:
        return aclops.elu(input_x, self.alpha)


class HShrink(Builtin):
    """0 where `abs(x)` is at most `lambd`, else `x`."""

    lambd: float = attribute(check.number, 0.5)

    def _compute(self, input_x: Any) -> Any:
        return aclops.hardshrink(input_x, self.lambd)


class SoftShrink(Builtin):
    """`x`, moved towards 0 by at most `lambd`."""

    lambd: float = attribute(check.within(check.number, 0), 0.5)

    def _compute(self, input_x: Any) -> Any:
        return aclops.softshrink(input_x, self.lambd)


class LogSoftmax(Builtin):
    """The logarithm of the softmax along `axis`."""

    axis: int = attribute(check.integer, -1)

    def _compute(self, logits: Any) -> Any:
        return aclops.log_softmax(logits, self.axis)


class Softmax(Builtin):
    """The exponentials, scaled to sum to 1 over `axis`. Several axes are summed over together;
    MindSpore's CPU refuses that."""

    axis: tuple[int, ...] = attribute(check.several(check.integer, *range(1, 9), bare=1), -1)

    def _compute(self, logits: Any) -> Any:
        if len(self.axis) == 1:
            return aclops.softmax(logits, self.axis[0])
        axes = axes_of(self.axis, check.tensor(logits, "logits").ndim, "axis")
        order = sorted(range(logits.ndim), key=lambda axis: axis in axes)
        moved, kept = aclops.permute(logits, order), logits.ndim - len(axes)
        rows = moved.reshape(*moved.shape[:kept], math.prod(moved.shape[kept:]))
        back = [order.index(axis) for axis in range(logits.ndim)]
        return aclops.softmax(rows, -1).reshape(moved.shape).transpose(back)
