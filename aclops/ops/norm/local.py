"""Local response normalisation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from aclops.codegen.math.power import pow
from aclops.codegen.value import Value
from aclops.codegen.vector import muladd, sqrt
from aclops.core.dtypes import FLOATS
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, number, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.ops.checks import require
from aclops.ops.declare import Real, operator
from aclops.ops.gradients import F, alike, gradient
from aclops.ops.planes import resized

# One pass adds up this many channels at most.
_TAPS = 12
_MAX_REACH = 2048


def _reaches(size: int, channels: int) -> tuple[int, int]:
    """How many channels a window can have before its own, and after it."""
    return min(size // 2, channels - 1), min((size - 1) // 2, channels - 1)


def _squares(*taps: Value) -> Value:
    return taps[0] * taps[0] if len(taps) == 1 else muladd(taps[-1], taps[-1], _squares(*taps[:-1]))


@operator("LocalResponseNorm(self, size, alpha, beta, k, out)", dtypes=FLOATS)
def local_response_norm(
    input: View, size: int, alpha: Real = 1e-4, beta: float = 0.75, k: Real = 1.0
) -> Node:
    """Divides by `(k + alpha * m) ** beta`, where m is the mean square of `size` channels.

    The channels are on axis 1, and those beyond its ends count as zeros. A window may reach 2048
    channels of the input on each side.
    """
    require(input.ndim >= 3, f"{input.name} has shape {input.shape}, but must have rank 3 or more")
    require(size > 0, f"size is {size}, but must be positive")
    channels, wide = input.shape[1], input.dtype.compute
    before, after = _reaches(size, channels)
    require(before <= _MAX_REACH, f"size is {size}, but may reach {_MAX_REACH} channels each way")

    def divided(x: Value, *values: Value) -> Value:
        alpha, share, k, power, earlier, *taps = (value.to(wide) for value in values)
        base = muladd(earlier + _squares(*taps), alpha * share, k)
        if beta in (0.5, 0.75):
            return x / (sqrt(base) if beta == 0.5 else sqrt(base) * sqrt(sqrt(base)))
        return x * pow(base, power)

    def lower(plan: Plan, out: View) -> None:
        shape = input.shape[0], before + channels + after, *input.shape[2:]
        padded = plan.scratch(shape, input.dtype, order=out.order)
        with plan.together():
            zero(plan, padded.narrow(1, 0, before))
            copy(plan, padded.narrow(1, before, channels), input, "pad")
            zero(plan, padded.narrow(1, before + channels, after))
        taps = [padded.narrow(1, start, channels) for start in range(before + after + 1)]
        earlier = number(plan, 0, wide)
        sums = plan.scratch(input.shape if len(taps) > _TAPS else (), wide)
        while len(taps) > _TAPS:
            sources, taps = [earlier, *taps[:_TAPS]], taps[_TAPS:]
            map_elements(plan, lambda s, *x: s + _squares(*x), [sums], sources, name="squares")
            earlier = sums
        numbers = alpha, number(plan, 1 / size, wide), k, number(plan, -beta, wide)
        sources = [padded.narrow(1, before, channels), *numbers, earlier, *taps]
        map_elements(plan, divided, [out], sources, work=50, name="local response norm")

    return Node([resized(input, input.shape[2:])], lower)


def _by_pooling(input: Any, size: int, alpha: Any, beta: float, k: Any) -> Any:
    if not input.size:
        return input.copy()
    x = input.astype(np.float32) if input.dtype.itemsize == 2 else input
    before, after = _reaches(size, x.shape[1])
    squares = (x * x).reshape(len(x), 1, x.shape[1], math.prod(x.shape[2:]))
    window = (before + 1 + after, 1), 1, (before, 0), (after, 0)
    means = F.asymmetric_avg_pool(squares, *window, divisor_override=size)
    return alike(x * (means.reshape(x.shape) * alpha + k) ** -beta, input)


gradient(local_response_norm, through=_by_pooling)
