"""SwiGLU and GELU, fused with the quantisation of their results."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from aclops.codegen.math.exponential import sigmoid
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import greater, lesser
from aclops.core.dtypes import FLOAT32, INT4, INT8, INT32
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.copy import number
from aclops.kernels.quant.codes import coded_output, encode
from aclops.kernels.quant.dynamic import Quantiser, smoothed
from aclops.kernels.quant.rows import Named, Row, each_row, row_groups
from aclops.ops.activation.curves import SILU, gelu_curve
from aclops.ops.checks import axis_of, check_rank, require
from aclops.ops.declare import Code, operator
from aclops.ops.quant.arguments import (
    INDICES,
    OFFSETS,
    VALUES,
    along,
    by_group,
    by_row,
    chosen,
    factor,
    has_rows,
    is_dynamic,
    quantised,
    rounding,
)


class Gate(NamedTuple):
    """Which values of a row go through SiLU, and the settings of the clipped form."""

    is_first: bool
    is_interleaved: bool = False
    clipping: tuple[float, float, float] | None = None  # limit, alpha and bias

    def halves(self, name: str, view: View | None) -> Named:
        """As the operands `name` of the gate, and `name + "2"`."""
        if not view or view.shape[-1] == 1:
            return {name: view, f"{name}2": view}
        last, half = view.ndim - 1, view.shape[-1] // 2
        starts, step = ((0, 1), 2) if self.is_interleaved else ((0, half), 1)
        gate, other = starts if self.is_first else starts[::-1]
        return {
            name: view.narrow(last, gate, half, step),
            f"{name}2": view.narrow(last, other, half, step),
        }

    def settings(self, plan: Plan) -> Named:
        pairs = zip(("limit", "alpha", "shift"), self.clipping or (), strict=False)
        return {name: number(plan, value, FLOAT32) for name, value in pairs}


def gated(row: Row, gate: Value, other: Value) -> Value:
    if "limit" not in row:
        return SILU.value(gate) * other
    gate, other = lesser(row["limit"], gate), greater(-row["limit"], lesser(row["limit"], other))
    return gate * sigmoid(row["alpha"] * gate) * (other + row["shift"])


def _store_gated(row: Row) -> None:
    def store() -> None:
        row["y"] = gated(row, row["x"], row["x2"])

    row.sweep(store)


def swiglu_rows(plan: Plan, out: View, inputs: Named, groups: View | None = None) -> None:
    """The inputs are the `halves` called "x", and the `settings` of a gate."""
    outputs = {"y": out}
    each_row(plan, _store_gated, out.shape, inputs, outputs, groups=groups, work=35, name="SwiGLU")


def gate_of(activate_left: bool, swiglu_mode: int, *clipping: float) -> Gate:
    if not chosen("swiglu_mode", swiglu_mode, {0: False, 1: True}):
        return Gate(activate_left)
    limit, alpha, bias = clipping
    require(limit > 0, f"clamp_limit is {limit}, but must be positive")
    return Gate(True, True, (limit, alpha, bias))


def halved(x: View, axis: int = -1) -> tuple[int, ...]:
    has_rows(x)
    axis = axis_of(axis, x.ndim)
    half, odd = divmod(x.shape[axis], 2)
    require(not odd, f"{x.name} has shape {x.shape}, but axis {axis} must be even")
    return (*x.shape[:axis], half, *x.shape[axis + 1 :])


def _groups(plan: Plan, group_index: View | None, x: View, *, are_counts: bool) -> View | None:
    rows = math.prod(x.shape[:-1])
    return group_index and row_groups(plan, group_index, rows, are_counts=are_counts)


def _finish(
    row: Row, value: Callable[[], Value], quantiser: Quantiser, *, dynamic: bool,
    divides: bool = False,
) -> Value:  # fmt: skip
    """Stores the codes. Gives the scale that was found, or 0."""
    if dynamic:
        return quantiser.quantise(row, lambda: smoothed(row, value()))[0]

    def store() -> None:
        level = (
            value() / row.real("smooth") if divides and "smooth" in row else smoothed(row, value())
        )
        level = level + row.real("offset") if "offset" in row else level
        row["y"] = encode(level, quantiser.dtype, quantiser.rounding)

    row.sweep(store)
    return constant(0, FLOAT32)


def _dequantised(row: Row, half: str) -> Value:
    x, bias = row[f"x{half}"], row[f"bias{half}"] if "bias" in row else None
    is_early = bias is not None and bias.dtype is INT32
    x = (x + row[f"bias{half}"] if is_early else x).to(FLOAT32)
    x = smoothed(row, smoothed(row, x, f"weight{half}"), "activation")
    return x if bias is None or is_early else x + bias


_FACTORS = "x, weight_scale?, activation_scale?, bias?, quant_scale?, quant_offset?, group_index?"


@operator(
    f"DequantSwigluQuant({_FACTORS}, activate_left, quant_mode, y: Out, scale: Out)",
    f"DequantSwigluQuantV2({_FACTORS}, activate_left, quant_mode, dst_type, round_mode, "
    "activate_dim, swiglu_mode, clamp_limit, glu_alpha, glu_bias, y: Out, scale: Out)",
    dtypes=VALUES,
    others={"x": (*VALUES, INT32), "bias": (*VALUES, INT32), "quant_offset": OFFSETS,
            "group_index": INDICES},
    returns="y, scale",
)  # fmt: skip
def dequant_swiglu_quant(
    x: View, weight_scale: View | None = None, activation_scale: View | None = None,
    bias: View | None = None, quant_scale: View | None = None, quant_offset: View | None = None,
    group_index: View | None = None, activate_left: bool = False, quant_mode: str = "static",
    dst_type: Code | None = None, round_mode: str = "rint", activate_dim: int = -1,
    swiglu_mode: int = 0, clamp_limit: float = 7.0, glu_alpha: float = 1.702,
    glu_bias: float = 1.0,
) -> Node:  # fmt: skip
    """Dequantises the sums of a product, applies SwiGLU along the rows, and quantises again.

    An INT32 `x` stands for `x * weight_scale * activation_scale`. An INT32 bias is added before
    that, and a float one after. A float `x` takes none of the three. SiLU goes to the second half
    of a row, or with `activate_left` to the first. The `swiglu_mode` 1 is `clipped_swiglu`, whose
    gates are always the even columns. `activate_dim` must be the last axis.

    The mode "dynamic" is `dynamic_quant` with `quant_scale` to smooth. "static" rounds
    `value / quant_scale + quant_offset`, and its `scale` is 0. `group_index` counts the rows of
    each group, and the factors of columns may have a row for each. Later rows get zeros.
    """
    shape, dynamic, dtype = halved(x), is_dynamic(quant_mode), dst_type or INT8
    gate = gate_of(activate_left, swiglu_mode, clamp_limit, glu_alpha, glu_bias)
    is_last = axis_of(activate_dim, x.ndim, "activate_dim") == x.ndim - 1
    require(is_last, f"activate_dim is {activate_dim}, but must be the last axis")
    require(not (quant_offset and dynamic), "quant_offset is set, but only 'static' has one")
    require(weight_scale or x.dtype is not INT32, "weight_scale is null, but an INT32 x needs one")
    for view in filter(None, (weight_scale, activation_scale, bias)):
        require(x.dtype is INT32, f"{view.name} is set, but only an INT32 x has one")
    weight, added = (v and by_group(v, group_index, x.shape[-1]) for v in (weight_scale, bias))
    smooth, offset = (
        v and by_group(v, group_index, shape[-1]) for v in (quant_scale, quant_offset)
    )
    activation = activation_scale and by_row(activation_scale, shape)
    quantiser = Quantiser(dtype, rounding=rounding(round_mode, dtype))

    def program(row: Row) -> None:
        def value() -> Value:
            return gated(row, _dequantised(row, ""), _dequantised(row, "2"))

        row["scale"] = _finish(row, value, quantiser, dynamic=dynamic, divides=True)

    def lower(plan: Plan, y: View, scale: View) -> None:
        inputs = {**gate.halves("x", x), "activation": activation, **gate.settings(plan)}
        tables = {**gate.halves("weight", weight), **gate.halves("bias", added)}
        with coded_output(plan, y) as codes:
            each_row(
                plan, program, shape, inputs, {"y": codes, "scale": scale},
                groups=_groups(plan, group_index, x, are_counts=True),
                by_group=tables | {"smooth": smooth, "offset": offset}, work=50,
                name="dequantise, SwiGLU, quantise",
            )  # fmt: skip

    return Node([quantised(shape, dtype), factor(shape[:-1])], lower)


@operator(
    "SwiGluQuantV2(x, smooth_scales?, offsets?, group_index?, activate_left, quant_mode, "
    "group_list_type, dst_type, y: Out, scale: Out)",
    dtypes=VALUES, others={"group_index": INDICES}, returns="y, scale",
)  # fmt: skip
def swi_glu_quant(
    x: View, smooth_scales: View | None = None, offsets: View | None = None,
    group_index: View | None = None, activate_left: bool = False, quant_mode: str = "static",
    group_list_type: int = 0, dst_type: Code | None = None,
) -> Node:  # fmt: skip
    """SwiGLU along the rows, times `smooth_scales`, as INT8 or as INT4 in pairs.

    The mode "static" adds the `offsets`, and its `scale` is 0. "dynamic" has no use for them. It
    multiplies each row by `scale`, which is thus the inverse of that of `dynamic_quant`.
    `group_index` has the end of each group of rows, or its count if `group_list_type` is 1. The
    factors may have a row for each group. Rows after the last get zeros.
    """
    shape, dynamic, dtype = halved(x), is_dynamic(quant_mode), dst_type or INT8
    are_counts = chosen("group_list_type", group_list_type, {0: False, 1: True})
    smooth, offset = (v and by_group(v, group_index, shape[-1]) for v in (smooth_scales, offsets))
    gate, quantiser = Gate(activate_left), Quantiser(dtype)

    def program(row: Row) -> None:
        scale = _finish(row, lambda: gated(row, row["x"], row["x2"]), quantiser, dynamic=dynamic)
        row["scale"] = 1 / scale if dynamic else scale

    def lower(plan: Plan, y: View, scale: View) -> None:
        with coded_output(plan, y.reinterpret(dtype)) as codes:
            each_row(
                plan, program, shape, gate.halves("x", x), {"y": codes, "scale": scale},
                groups=_groups(plan, group_index, x, are_counts=are_counts),
                by_group={"smooth": smooth, "offset": offset}, work=45, name="SwiGLU, quantise",
            )  # fmt: skip

    y = replace(quantised(shape, dtype, (INT8, INT4)), dtype=INT8, accepts=(INT8, dtype))
    return Node([y, factor(shape[:-1])], lower, converts=True)


@operator(
    "ClippedSwiglu(x, group_index?, dim, alpha, limit, bias, interleaved, out)",
    dtypes=VALUES, others={"group_index": INDICES},
)  # fmt: skip
def clipped_swiglu(
    x: View, group_index: View | None = None, dim: int = -1, alpha: float = 1.702,
    limit: float = 7.0, bias: float = 1.0, interleaved: bool = True,
) -> Node:  # fmt: skip
    """`a * sigmoid(alpha * a) * (b + bias)`, with `a` at most `limit`, and `b` so in size.

    `a` is the first half along `dim`, or if `interleaved` the even entries of the last axis.
    `group_index` counts the rows of each group, and later rows get zeros.
    """
    shape, axis = halved(x, dim), axis_of(dim, x.ndim)
    require(limit > 0, f"limit is {limit}, but must be positive")
    require(
        axis == x.ndim - 1 or not (interleaved or group_index),
        f"dim is {dim}, but with interleaved or group_index must be the last axis",
    )
    if group_index:
        check_rank(group_index, 1)
    gate = Gate(True, interleaved, (limit, alpha, bias))

    def lower(plan: Plan, out: View) -> None:
        half, along_rows = shape[axis], axis == x.ndim - 1
        halves = {"x": x.narrow(axis, 0, half), "x2": x.narrow(axis, half, half)}
        inputs = {**(gate.halves("x", x) if along_rows else halves), **gate.settings(plan)}
        swiglu_rows(plan, out, inputs, _groups(plan, group_index, x, are_counts=True))

    return Node([Result(shape, x.dtype)], lower, converts=True)


@operator(
    "GeluQuant(self, input_scale?, input_offset?, approximate, quant_mode, round_mode, dst_type, "
    "y: Out, out_scale: Out?)",
    dtypes=VALUES, returns="y, out_scale",
)  # fmt: skip
def gelu_quant(
    input: View, input_scale: View | None = None, input_offset: View | None = None,
    approximate: str = "none", quant_mode: str = "dynamic", round_mode: str = "rint",
    dst_type: Code | None = None,
) -> Node:  # fmt: skip
    """Quantises `gelu(input) * input_scale`, as `dynamic_quant` does for each token.

    The mode "static" only adds `input_offset` and rounds, and has no `out_scale`. "dynamic" has no
    use for the offset.
    """
    has_rows(input)
    curve, dynamic, dtype = gelu_curve(approximate), is_dynamic(quant_mode), dst_type or INT8
    smooth, offset = (v and along(v, input.shape[-1]) for v in (input_scale, input_offset))
    quantiser = Quantiser(dtype, rounding=rounding(round_mode, dtype))

    def program(row: Row) -> None:
        scale = _finish(row, lambda: curve.value(row["x"]), quantiser, dynamic=dynamic)
        if dynamic:
            row["scale"] = scale

    def lower(plan: Plan, y: View, scale: View | None) -> None:
        inputs = {"x": input, "smooth": smooth, "offset": offset}
        with coded_output(plan, y) as codes:
            outputs = {"y": codes, "scale": scale}
            each_row(plan, program, input.shape, inputs, outputs, work=50, name="GELU, quantise")

    return Node(
        [quantised(input.shape, dtype), factor(input.shape[:-1]) if dynamic else None], lower
    )
