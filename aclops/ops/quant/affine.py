"""Rounding to the levels of an affine quantisation."""

from __future__ import annotations

from aclops.codegen.math.rounding import rint
from aclops.codegen.value import Value
from aclops.codegen.vector import greater, lesser, where
from aclops.core.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, INT8, INT32, INT64, UINT8, DType
from aclops.core.literals import literal
from aclops.core.node import Check, Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import number
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import fail_where
from aclops.ops.checks import axis_of, check_dtype, check_shape, one_number, require
from aclops.ops.declare import Operand, Real, operator

_ZERO_POINTS = (UINT8, INT8, INT32, INT64, *FLOATS)
_LIMIT = 1 << 31


def _along(view: View, input: View, axis: int) -> View:
    """One value for each index of an axis, which broadcasts to the input."""
    require(input.ndim, f"{input.name} has rank 0, but must have rank 1 or more")
    axis = axis_of(axis, input.ndim, "axis")
    check_shape(view, input.shape[axis : axis + 1])
    later = input.ndim - 1 - axis
    return view.strided((*view.shape, *[1] * later), (*view.strides, *[0] * later))


def _inverse(plan: Plan, scale: View) -> View:
    """As in PyTorch, a scale is a float32, and its reciprocal is a factor."""
    inverse = plan.scratch(scale.shape, FLOAT32)
    map_elements(plan, lambda s: 1 / s.to(FLOAT32), [inverse], [scale], name="reciprocal")
    return inverse


def _fake(
    input: View, scale: View, zero_point: View, low: int, high: int, *,
    has_mask: bool, per_channel: bool = False, rounds_sum: bool = False,
    enabled: View | None = None,
) -> Node:  # fmt: skip
    """`rounds_sum` adds the zero point before rounding, and not after."""
    require(
        -_LIMIT <= low <= high < _LIMIT,
        f"quant_min is {low} and quant_max is {high}, but they must be in order and fit int32",
    )
    for view in (scale, zero_point):
        require(not view.dtype.is_complex, f"{view.name} is complex, but must be real")
    is_fraction = zero_point.is_scalar and zero_point.dtype.is_float
    require(not is_fraction, f"{zero_point.name} is a float, but must be an integer or a tensor")
    outside = f"{zero_point.name} is {{0}}, but must be from {low} to {high}"

    def prepare(scale: Value, zero: Value, low: Value, high: Value) -> tuple[Value, ...]:
        if not rounds_sum:
            fail_where(~((zero.to(low.dtype) >= low) & (zero.to(low.dtype) <= high)), zero)
        return 1 / scale.to(FLOAT32), scale.to(FLOAT32), zero if rounds_sum else zero.to(INT64)

    def fake(x: Value, *settings: Value) -> tuple[Value, ...]:
        inverse, scale, zero, low, high, *switch = (value.to(x.dtype) for value in settings)
        level = rint(x * inverse + zero) if rounds_sum else rint(x * inverse) + zero
        result = (lesser(greater(level, low), high) - zero) * scale
        # For one scale, PyTorch gives even a double the digits of a float.
        result = result if per_channel else result.to(FLOAT32).to(x.dtype)
        inside = (level >= low) & (level <= high)
        if switch:
            result, inside = where(switch[0] >= 1, result, x), inside | ~(switch[0] >= 1)
        return (result, inside)[: 1 + has_mask]

    def lower(plan: Plan, *outputs: View) -> None:
        bounds = [number(plan, bound, FLOAT64) for bound in (low, high)]
        settings = [plan.scratch(scale.shape, input.dtype.compute) for _ in range(3)]
        map_elements(plan, prepare, settings, [scale, zero_point, *bounds], fault=outside)
        sources = [input, *settings, *bounds, *filter(None, [enabled])]
        map_elements(plan, fake, outputs, sources, work=10, name="fake quantise")

    results = [Result(input.shape, dtype, input.order) for dtype in (input.dtype, BOOL)]
    checks = [Check([zero_point], lambda zero: low <= zero <= high, outside)] * zero_point.is_scalar
    return Node(results[: 1 + has_mask], lower, in_place=[input], checks=checks)


def _per_channel(
    input: View, scale: View, zero_point: View, axis: int, low: int, high: int, has_mask: bool
) -> Node:
    scale, zero_point = (_along(view, input, axis) for view in (scale, zero_point))
    rounds_sum = zero_point.dtype.is_float
    return _fake(
        input,
        scale,
        zero_point,
        low,
        high,
        has_mask=has_mask,
        per_channel=True,
        rounds_sum=rounds_sum,
    )


@operator(dtypes=FLOATS, others={"zero_point": _ZERO_POINTS})
def fake_quantize_per_tensor_affine(
    input: View, scale: Operand, zero_point: Operand, quant_min: int, quant_max: int
) -> Node:
    """`(clamp(round(input / scale) + zero_point, quant_min, quant_max) - zero_point) * scale`.

    The bounds fit int32. A tensor's zero point outside them is an error at the synchronise.
    """
    return _fake(
        input, one_number(scale), one_number(zero_point), quant_min, quant_max, has_mask=False
    )


@operator(dtypes=FLOATS, others={"zero_point": _ZERO_POINTS})
def fake_quantize_per_channel_affine(
    input: View, scale: View, zero_point: View, axis: int, quant_min: int, quant_max: int
) -> Node:
    """`fake_quantize_per_tensor_affine` with a scale and a zero point for each index of an axis.

    As in PyTorch, floating zero points are added before rounding, and may have any value.
    """
    return _per_channel(input, scale, zero_point, axis, quant_min, quant_max, has_mask=False)


@operator(
    "FakeQuantPerTensorAffineCachemask(self, scale, zero_point, float fake_quant_enabled, "
    "quant_min, quant_max, out, mask: Out)",
    dtypes=FLOATS,
    others={"zero_point": _ZERO_POINTS},
    returns="out, mask",
)
def fake_quant_per_tensor_affine_cachemask(
    input: View, scale: View, zero_point: View, fake_quant_enabled: Real, quant_min: int,
    quant_max: int,
) -> Node:  # fmt: skip
    """`fake_quantize_per_tensor_affine`, and where it did not clamp.

    If `fake_quant_enabled` is below 1, the input is copied and the mask is true.
    """
    settings = one_number(scale), one_number(zero_point), quant_min, quant_max
    return _fake(input, *settings, has_mask=True, enabled=fake_quant_enabled)


@operator(
    "FakeQuantPerChannelAffineCachemask(self, scale, zero_point, axis, quant_min, quant_max, out, "
    "mask: Out)",
    dtypes=FLOATS,
    others={"zero_point": _ZERO_POINTS},
    returns="out, mask",
)
def fake_quant_per_channel_affine_cachemask(
    input: View, scale: View, zero_point: View, axis: int, quant_min: int, quant_max: int
) -> Node:
    """`fake_quantize_per_channel_affine`, and where it did not clamp."""
    return _per_channel(input, scale, zero_point, axis, quant_min, quant_max, has_mask=True)


@operator(
    "Quantize(self, scales, zero_points?, dtype, axis, out)",
    dtypes=FLOATS,
    others={"zero_points": _ZERO_POINTS},
)
def quantize(
    input: View, scales: View, zero_points: View | None, dtype: DType, axis: int = 1
) -> Node:
    """`round(input / scales) + zero_points`, clamped to INT8, UINT8 or INT32. NaN gives the least.

    These are the integers of PyTorch's quantised tensors. The scales and the zero points each have
    one element, or one for each index of `axis`.
    """
    check_dtype("dtype", dtype, (INT8, UINT8, INT32))
    scales, zeros = (
        one_number(view) if view.size == 1 else _along(view, input, axis)
        for view in (scales, zero_points or literal(0))
    )

    def level(x: Value, inverse: Value, zero: Value) -> Value:
        whole = rint(x * inverse.to(x.dtype)).to(FLOAT64 if dtype is INT32 else x.dtype)
        return lesser(greater(whole + zero.to(whole.dtype), dtype.limits[0]), dtype.limits[1])

    def lower(plan: Plan, out: View) -> None:
        sources = input, _inverse(plan, scales), zeros
        map_elements(plan, level, [out], sources, work=8, name="quantise")

    return Node([Result(input.shape, dtype, input.order, accepts=(dtype,))], lower)
