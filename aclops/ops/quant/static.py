"""Quantisation and its inverse, with scales that are given."""

from __future__ import annotations

from aclops.codegen.value import Value
from aclops.core.dtypes import (
    EVERY,
    FLOAT16,
    FLOAT32,
    INT8,
    INT32,
    INT64,
    UINT32,
    UINT64,
    DType,
)
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.quant.codes import PACKED, coded_output, codes_of, decode, encode
from aclops.kernels.quant.rows import Row, each_row, row_groups
from aclops.kernels.quant.scaled import SCALE_MARK, dequantising
from aclops.ops.checks import axis_of, check_dtype, check_expands, check_rank, one_number, require
from aclops.ops.declare import Code, operator
from aclops.ops.quant.arguments import (
    INDICES,
    LEVELS,
    OFFSETS,
    VALUES,
    along,
    by_group,
    by_row,
    has_rows,
    quantised,
    rounding,
    undocumented,
)


def _on_axis(view: View, shape: tuple[int, ...], axis: int) -> View:
    """A vector goes along the axis, and a tensor of a higher rank broadcasts."""
    if view.ndim > 1 and view.size > 1:
        check_expands(view, shape)
        return view
    if view.size == 1:
        return one_number(view)
    require(shape, f"{view.name} has shape {view.shape}, but must have one element")
    axis = axis_of(axis, len(shape), "axis")
    return along(view, shape[axis]).reshape((view.size, *[1] * (len(shape) - 1 - axis)))


_STATIC = "x, scale, offset?, sqrt_mode, round_mode, dst_type"


@operator(
    f"AscendQuant({_STATIC}, out)", f"AscendQuantV3({_STATIC}, int axis, out)",
    dtypes=VALUES, others={"offset": OFFSETS},
)  # fmt: skip
def ascend_quant(
    x: View, scale: View, offset: View | None = None, sqrt_mode: bool = False,
    round_mode: str = "round", dst_type: Code | None = None, axis: int = -1,
) -> Node:  # fmt: skip
    """`x * scale + offset`, rounded and saturated to one of the formats of `dynamic_quant`.

    Vectors lie along `axis`. Integers round by "rint" or "round", which both send ties to even,
    or by "floor", "ceil" or "trunc". `sqrt_mode` is refused: its meaning is not documented.
    """
    undocumented(sqrt_mode=sqrt_mode)
    dtype = dst_type or INT8
    whole = rounding("rint" if round_mode == "round" else round_mode, dtype)
    factors = [_on_axis(view, x.shape, axis) for view in (scale, offset) if view]

    def code(x: Value, scale: Value, *offset: Value) -> Value:
        level = x * scale
        return encode(level + offset[0].to(FLOAT32) if offset else level, dtype, whole)

    def lower(plan: Plan, out: View) -> None:
        with coded_output(plan, out) as codes:
            map_elements(plan, code, [codes], [x, *factors], work=10, name="quantise")

    return Node([quantised(x.shape, dtype)], lower)


@operator(
    "AscendAntiQuant(x, scale, offset?, dst_type, sqrt_mode, out)",
    dtypes=VALUES, others={"x": LEVELS},
)  # fmt: skip
def ascend_anti_quant(
    x: View, scale: View, offset: View | None = None, dst_type: DType | None = None,
    sqrt_mode: bool = False,
) -> Node:  # fmt: skip
    """`(x + offset) * scale`, as FLOAT16 by default. INT32 holds eight 4-bit values.

    `sqrt_mode` is refused: its meaning is not documented.
    """
    undocumented(sqrt_mode=sqrt_mode)
    check_dtype("dst_type", dtype := dst_type or FLOAT16, VALUES)
    source, shape = x.dtype, unpacked_shape(x)
    factors = [_on_axis(view, shape, -1) for view in (scale, offset) if view]

    def value(code: Value, scale: Value, *offset: Value) -> Value:
        return (decode(code, source) + offset[0] if offset else decode(code, source)) * scale

    def lower(plan: Plan, out: View) -> None:
        map_elements(plan, value, [out], [codes_of(plan, x), *factors], work=8, name="dequantise")

    return Node([Result(shape, dtype)], lower, converts=True)


def unpacked_shape(x: View) -> tuple[int, ...]:
    if x.dtype not in PACKED:
        return x.shape
    has_rows(x)
    require(
        x.dtype is INT32 or x.strides[-1] == 1 or x.shape[-1] <= 1,
        f"{x.name} has strides {x.strides}, but its 4-bit values must lie along the last axis",
    )
    return (*x.shape[:-1], x.shape[-1] * PACKED[x.dtype])


@operator(
    "GroupQuant(x, scale, group_index, offset?, dst_type, out)",
    dtypes=VALUES, others={"group_index": INDICES},
)  # fmt: skip
def group_quant(
    x: View, scale: View, group_index: View, offset: View | None = None,
    dst_type: Code | None = None,
) -> Node:  # fmt: skip
    """`ascend_quant` of a matrix, with a row of `scale` for each group of rows, and one offset.

    `group_index` has the end of each group. Rows after the last get zeros.
    """
    check_rank(x, 2)
    dtype, scales = dst_type or INT8, by_group(scale, group_index, x.shape[1])
    inputs = {"x": x, "offset": offset and one_number(offset)}

    def program(row: Row) -> None:
        def store() -> None:
            level = row["x"] * row["scale"]
            row["y"] = encode(level + row["offset"] if "offset" in row else level, dtype)

        row.sweep(store)

    def lower(plan: Plan, out: View) -> None:
        groups = row_groups(plan, group_index, x.shape[0], are_counts=False)
        with coded_output(plan, out) as codes:
            each_row(
                plan, program, x.shape, inputs, {"y": codes}, groups=groups,
                by_group={"scale": scales}, name="quantise groups",
            )  # fmt: skip

    return Node([quantised(x.shape, dtype)], lower)


@operator(
    "DequantBias(x, weight_scale, activation_scale?, bias?, output_dtype, out)",
    dtypes=VALUES, others={"x": (INT32,), "bias": (*VALUES, INT32)},
)  # fmt: skip
def dequant_bias(
    x: View, weight_scale: View, activation_scale: View | None = None, bias: View | None = None,
    output_dtype: DType | None = None,
) -> Node:  # fmt: skip
    """What `quant_matmul` makes of its int32 sums `x`, as FLOAT16 by default."""
    has_rows(x)
    check_dtype("output_dtype", dtype := output_dtype or FLOAT16, VALUES)
    scales = [
        along(weight_scale, x.shape[-1]),
        activation_scale and by_row(activation_scale, x.shape),
    ]
    epilogue = dequantising(scales, bias and along(bias, x.shape[-1]))

    def lower(plan: Plan, out: View) -> None:
        map_elements(plan, epilogue.expression, [out], [x, *epilogue.sources], name="dequantise")

    return Node([Result(x.shape, dtype)], lower, converts=True)


@operator(
    "TransQuantParamV2(scale, offset?, out)", "TransQuantParamV3(scale, offset?, round_mode, out)",
    dtypes=(FLOAT32,), others={"offset": EVERY},
)  # fmt: skip
def trans_quant_param(scale: View, offset: View | None = None, round_mode: int = 0) -> Node:
    """Scales as the 64-bit words that `quant_matmul` takes: their upper 19 bits, and bit 46.

    `offset` and the `round_mode` 1 are refused: their effect on the bits is not documented.
    """
    undocumented(offset=offset, round_mode=round_mode)

    def word(scale: Value) -> Value:
        return (scale.bits(UINT32) & 0xFFFFE000).to(INT64) | SCALE_MARK

    def lower(plan: Plan, out: View) -> None:
        map_elements(plan, word, [out], [scale], name="pack scales")

    return Node([Result(scale.shape, INT64, accepts=(INT64, UINT64))], lower, converts=True)
