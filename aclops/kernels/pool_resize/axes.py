"""The windows of pooling and of nearest, linear and cubic resizing: each output's taps and weights.

A rule is a traced function of an output's number. Positions are computed in the precision that
PyTorch uses, since its rounding decides which inputs a window has.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from aclops.codegen.dsl import (
    FLOAT32, FLOAT64, INT64, DType, Value, Var, ceil_div, constant, fma, greater, index, lesser,
    loop, where,
)  # fmt: skip
from aclops.codegen.value import intrinsic
from aclops.codegen.vector import polynomial

MAX_LENGTH = (1 << 31) - 1  # tables hold int32


class Fold(Enum):
    """How the taps of a window become one value."""

    PICK = auto()  # there is only one
    SCALED = auto()  # their sum, times one weight
    WEIGHTED = auto()  # each has its own weight
    MAX = auto()
    ARGMAX = auto()


class Window(NamedTuple):
    start: Value
    taps: Value
    weight: Callable[[Value], Value] | None = None  # of a tap's number


Rule = Callable[..., Window]


@dataclass(frozen=True)
class WindowAxis:
    """`rule(output, inputs, outputs, scale, *settings)` gives the windows.

    Their starts advance by `scale` on average, and none has more than `taps` taps.
    """

    rule: Rule
    fold: Fold
    inputs: int
    outputs: int
    scale: float
    taps: int
    settings: tuple[int, ...] = ()
    dilation: int = 1
    is_identity: bool = False
    is_whole: bool = False  # one window has all the inputs, with equal weights that sum to 1
    forward: WindowAxis | None = None  # the axis that this one is the transpose of

    def reach(self, outputs: int) -> int:
        """A bound on the inputs that so many consecutive outputs span."""
        rounding = 2 + (self.inputs >> 20)
        span = math.ceil(outputs * self.scale) + (self.taps + 1) * self.dilation + rounding
        return self.inputs if outputs >= self.outputs else min(span, self.inputs)

    def transposed(self) -> WindowAxis:
        """The axis of the gradient: each input gathers from the outputs that took it."""
        assert self.dilation == 1 and self.fold not in (Fold.MAX, Fold.ARGMAX)
        scale = 1 / self.scale if self.scale else float(self.outputs)
        if self.rule is _sliding:
            taps = ceil_div(*self.settings[:2])
        else:
            # With a scale that does not suit the sizes, outputs pile up on the last input.
            pile = max(0.0, self.outputs - self.inputs * scale)
            taps = math.ceil((self.taps + 2 + (self.inputs >> 20)) * scale + pile) + 1
        fold = Fold.SCALED if self.fold is Fold.PICK else Fold.WEIGHTED
        return replace(
            self, fold=fold, inputs=self.outputs, outputs=self.inputs, scale=scale,
            taps=min(taps, self.outputs), is_whole=False, forward=self,
        )  # fmt: skip


def _clamp(x: Value, low: Value | float, high: Value | float) -> Value:
    return lesser(greater(x, low), high)


def _floor(x: Value) -> Value:
    return intrinsic("floor", _clamp(x, -(2.0**40), 2.0**40))


def _sliding(
    o: Value, inputs: Value, _: Value, scale: Value, kernel: Value, stride: Value, before: Value,
    after: Value, dilation: Value, counts_padding: Value, divisor: Value,
) -> Window:  # fmt: skip
    origin = o * stride - before
    skipped = (greater(-origin, 0) + dilation - 1) // dilation
    start = lesser(origin + skipped * dilation, inputs)
    taps = _clamp(kernel - skipped, 0, (inputs - start + dilation - 1) // dilation)
    counted = where(counts_padding != 0, lesser(kernel, inputs + after - origin), taps)
    divisor = where(divisor != 0, divisor, greater(counted, 1))
    return Window(start, taps, lambda _: 1 / divisor.to(scale.dtype))


def sliding(
    fold: Fold, inputs: int, outputs: int, kernel: int, stride: int, padding: tuple[int, int],
    dilation: int = 1, *, counts_padding: bool = False, divisor: int = 0,
) -> WindowAxis:  # fmt: skip
    """Windows of a fixed size. A mean divides by `divisor`, or else by its number of taps."""
    settings = kernel, stride, *padding, dilation, counts_padding, divisor
    same = (kernel, stride, padding[0], inputs) == (1, 1, 0, outputs) and divisor in (0, 1)
    taps = min(kernel, ceil_div(inputs, dilation))
    whole = (kernel, outputs, dilation, padding[0], divisor) == (inputs, 1, 1, 0, 0)
    return WindowAxis(
        _sliding, fold, inputs, outputs, stride, taps, settings, dilation, same, whole
    )


def _adaptive(o: Value, inputs: Value, outputs: Value, scale: Value) -> Window:
    start = o * inputs // outputs
    taps = ((o + 1) * inputs + outputs - 1) // outputs - start
    return Window(start, taps, lambda _: 1 / taps.to(scale.dtype))


def adaptive(fold: Fold, inputs: int, outputs: int) -> WindowAxis:
    """Windows that share the inputs out evenly."""
    windows = max(outputs, 1)
    taps = min(inputs, ceil_div(inputs, windows) + bool(inputs % windows))
    same, whole = inputs == outputs, outputs == 1
    return WindowAxis(_adaptive, fold, inputs, outputs, inputs / windows, taps, (), 1, same, whole)


def _nearest(o: Value, inputs: Value, _: Value, scale: Value, centred: Value) -> Window:
    position = (o.to(scale.dtype) + 0.5 * centred.to(scale.dtype)) * scale
    return Window(lesser(_floor(position.to(FLOAT32)).to(INT64), inputs - 1), index(1))


def _rounded(o: Value, inputs: Value, _: Value, scale: Value, __: Value) -> Window:
    position = (o.to(FLOAT32) * scale.to(FLOAT32)).to(FLOAT64)
    return Window(lesser(_floor(position + 0.5).to(INT64), inputs - 1), index(1))


def _source(o: Value, scale: Value, aligned: Value) -> Value:
    position = o.to(scale.dtype)
    return where(aligned != 0, position * scale, fma(position + 0.5, scale, -0.5))


def _interpolating(
    source: Value, inputs: Value, weights: Callable[[Value], list[Value]], before: int
) -> Window:
    """Taps that fall outside add their weights to the ones at the ends."""
    cell = lesser(_floor(source).to(INT64), inputs - 1)
    raw = weights(_clamp(source - cell.to(source.dtype), 0, 1))
    places = [_clamp(cell + (k - before), 0, inputs - 1) for k in range(len(raw))]

    def weight(tap: Value) -> Value:
        shares = [where(at == places[0] + tap, w, 0) for at, w in zip(places, raw, strict=True)]
        return sum(shares[1:], shares[0])

    return Window(places[0], places[-1] - places[0] + 1, weight)


def _linear(o: Value, inputs: Value, _: Value, scale: Value, aligned: Value) -> Window:
    return _interpolating(greater(_source(o, scale, aligned), 0), inputs, lambda t: [1 - t, t], 0)


def _cubic_near(x: Value, a: float) -> Value:
    return polynomial(x, [1, 0, -(a + 3), a + 2])


def _cubic_far(x: Value, a: float) -> Value:
    return a * (x - 1) * (x - 2) * (x - 2)


def cubic_weights(t: Value, a: float = -0.75) -> list[Value]:
    """Keys's weights of the four samples around a point `t` past the second."""
    return [_cubic_far(t + 1, a), _cubic_near(t, a), _cubic_near(1 - t, a), _cubic_far(2 - t, a)]


def cubic_slopes(t: Value, a: float = -0.75) -> list[Value]:
    """The derivatives of `cubic_weights`."""
    near, far = [0, -2 * (a + 3), 3 * (a + 2)], [a, -4 * a, 3 * a]
    rising = [polynomial(t, far), polynomial(t, near)]
    return [*rising, -polynomial(1 - t, near), -polynomial(1 - t, far)]


def _cubic(o: Value, inputs: Value, _: Value, scale: Value, aligned: Value) -> Window:
    return _interpolating(_source(o, scale, aligned), inputs, cubic_weights, 1)


def _filtered(
    o: Value, inputs: Value, scale: Value, radius: int, shape: Callable[[Value], Value]
) -> Window:
    """A filter that is stretched when the axis shrinks, and normalised over the taps inside."""
    centre, stretch = (o.to(scale.dtype) + 0.5) * scale, greater(scale, 1)
    start, stop = (
        _clamp(_floor(centre + side * stretch + 0.5).to(INT64), 0, inputs)
        for side in (-radius, radius)
    )

    def height(tap: Value) -> Value:
        distance = abs(((start + tap).to(scale.dtype) - centre + 0.5) * (1 / stretch))
        return where(distance < radius, shape(distance), 0)

    total = Var(constant(0, scale.dtype))
    for tap in loop(0, stop - start):
        total.value += height(tap)
    norm = where(total.value != 0, total.value, 1)
    return Window(start, stop - start, lambda tap: height(tap) / norm)


def _linear_filter(o: Value, inputs: Value, _: Value, scale: Value, __: Value) -> Window:
    return _filtered(o, inputs, scale, 1, lambda x: 1 - x)


def _cubic_filter(o: Value, inputs: Value, _: Value, scale: Value, __: Value) -> Window:
    return _filtered(
        o, inputs, scale, 2, lambda x: where(x < 1, _cubic_near(x, -0.5), _cubic_far(x, -0.5))
    )


_RESIZES: dict[str, tuple[Rule, int]] = {
    "nearest": (_nearest, 1),
    "nearest-exact": (_nearest, 1),
    "rounded": (_rounded, 1),
    "linear": (_linear, 2),
    "cubic": (_cubic, 4),
    "linear-antialiased": (_linear_filter, 2),
    "cubic-antialiased": (_cubic_filter, 4),
}


def resizing(
    mode: str, inputs: int, outputs: int, dtype: DType, factor: float = 0, aligned: bool = False
) -> WindowAxis:
    """One of `_RESIZES`. A positive `factor` stands for `outputs / inputs`, unless `aligned`."""
    (rule, taps), real = _RESIZES[mode], dtype.compute.numpy.type
    if aligned:
        scale = float(real(inputs - 1) / real(outputs - 1)) if outputs > 1 else 0.0
    elif factor > 0:
        scale = float(real(min(max(1 / factor, 2.0**-40), 2.0**40)))
    else:
        scale = float(real(inputs) / real(outputs))
    if mode.endswith("antialiased"):
        taps = math.ceil(taps * max(scale, 1)) + 1 + (inputs >> 20)
    same = inputs == outputs and (scale == 1 or mode not in ("cubic", "nearest", "nearest-exact"))
    fold = Fold.PICK if rule in (_nearest, _rounded) else Fold.WEIGHTED
    settings = (aligned or mode == "nearest-exact",)
    return WindowAxis(rule, fold, inputs, outputs, scale, min(taps, inputs), settings, 1, same)
