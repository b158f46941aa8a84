"""Convolutions and products of int8, whose int32 sums are requantised before they are stored."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.core.tracing import F, current
from aclops.lite.errors import need
from aclops.lite.file.records import FLOAT32
from aclops.lite.int8.levels import Levels, quantised, table
from aclops.lite.operators.declare import Site, axis_in
from aclops.lite.operators.elementwise import activated, biased, with_addend
from aclops.lite.operators.windows import convolution_settings, planes

_NO_ACTIVATION, _RELU, _RELU6 = 0, 1, 3


def _in_fixed_point(sums: Any, multipliers: Any, zero: float, low: int, high: int) -> Any:
    """Lite rounds twice, at first to as many further bits as the multiplier has leading zeros.

    That moves each threshold towards 0, by half of the last of those bits.
    """
    exponents = np.frexp(multipliers)[1]
    nudges = np.ldexp(0.5 * (exponents < 0), exponents)
    if low >= zero:  # the sign of a sum no longer counts
        return F.requantize(sums, *table(multipliers, zero + nudges), None, low, high)
    return F.requantize(sums, *table(multipliers, zero, nudges), low, high)


def requantised(at: Site, sums: Any, a: Levels, b: Levels, out: Levels) -> Any:
    scales, kind = a.scales * b.along(sums, -1).scales, at.activation_type
    if kind not in (_NO_ACTIVATION, _RELU, _RELU6):
        return quantised(activated(at, F.rescale(sums, *table(scales, 0))), out)
    step, zero = float(out.scales.item()), out.zero_points.item()
    low = -128 if kind == _NO_ACTIVATION else zero
    high = int(min(6 / step + zero + 128.5, 255)) - 128 if kind == _RELU6 else 127
    return _in_fixed_point(sums, scales.astype(np.float64) / step, zero, low, high)


def image_mean(at: Site, x: Any, a: Levels, out: Levels) -> Any:
    """Lite cuts the shift between the two zero points to an integer."""
    ratio = a.scales.item() / out.scales.item()
    shift = np.trunc(out.zero_points.item() - a.zero_points.item() * ratio)
    sums = F.sum(x, (1, 2), bool(at.keep_dims), dtype=np.int32)
    return _in_fixed_point(sums, ratio / max(x.shape[1] * x.shape[2], 1), shift, -128, 127)


def convolution(at: Site, x: Any, weight: Any, bias: Any, a: Levels, b: Levels) -> Any:
    x, weight = planes(x), planes(weight, "the weight")
    strides, before, after, gaps, _, groups = convolution_settings(at, x.shape, weight.shape)
    zeros = tuple(b.along(weight, 0).zero_points.ravel().tolist()) if b.zero_points.any() else (0,)
    bias = None if bias is None else bias.reshape(-1)
    settings = strides, before, after, gaps, groups, a.zero_points.item(), zeros
    return F.int_conv2d(x, weight, bias, *settings).transpose(0, 2, 3, 1)


def matrices(at: Site, x: Any, weight: Any) -> tuple[Any, Any]:
    """The factors of a MatMulFusion or a FullConnection."""
    if at.get("use_axis") is None:
        for name, factor in (("the input", x), ("the weight", weight)):
            need(factor.ndim >= 2, f"{name} has shape {list(factor.shape)}, but must be matrices")
        return x.mT if at.transpose_a else x, weight.mT if at.transpose_b else weight
    need(weight.ndim == 2, f"the weight has shape {list(weight.shape)}, but must be a matrix")
    rows = x.shape[: axis_in(x, at.axis)] if at.use_axis else (-1,)
    return x.reshape(*rows, weight.shape[1]), weight.T


def _totals(x: Any, axis: int) -> Any:
    return F.sum(x, (axis,), True, dtype=np.int32)


def product(at: Site, x: Any, weight: Any, bias: Any, a: Levels, b: Levels) -> Any:
    """What the zero points add is taken away afterwards. Most of that is constant."""
    x, weight = matrices(at, x, weight)
    sums = F.int_matmul(x if x.ndim > 1 else x[None], weight)
    zero, zeros = a.zero_points.item(), b.along(sums, -1).zero_points.astype(np.int32)
    sums = sums + biased(_totals(weight, -2) * -zero, bias)
    if zeros.any():
        centred = _totals(x, -1) - zero * x.shape[-1]
        sums = sums - centred * current().tensor(zeros.reshape(-1), "the zero points")
    return sums if x.ndim > 1 else sums[0]


def dynamic_product(at: Site, x: Any, weight: Any, bias: Any, a: Any, b: Any) -> Any:
    """`a` and `b` are `Levels`, or traced scales and zero points. It gives floats."""
    pairs = []
    for given, factor, axis in ((a, x, -2), (b, weight, -1)):
        is_turned = at.transpose_a if axis == -2 else at.transpose_b
        if isinstance(given, Levels):
            pairs.append(table(*given.along(factor.mT if is_turned else factor, axis)))
        else:
            pairs.append([part.mT if is_turned else part for part in given])
            need(pairs[-1][0].shape[-3 - axis] == 1, "a factor's scales vary along the depth")
    (x, weight), ((scale, zero), (scales, zeros)) = matrices(at, x, weight), pairs
    added = zero * _totals(weight, -2).astype(FLOAT32)
    if not isinstance(b, Levels) or b.zero_points.any():
        added = added + zeros * (_totals(x, -1).astype(FLOAT32) - zero * x.shape[-1])
    real = F.rescale(F.int_matmul(x, weight), scale * scales, added)
    return activated(at, with_addend(real, bias))
