"""Quantisation with a scale for each block: a float, or the power of two of the MX formats."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from aclops.core.dtypes import (
    BFLOAT16,
    FLOAT4_E2M1,
    FLOAT8_E8M0,
    FLOAT8S,
    FLOAT32,
    INT4,
    INT8,
    INT32,
    DType,
)
from aclops.core.node import Node, Result
from aclops.core.plan import Plan, ceil_div
from aclops.core.view import View
from aclops.kernels.elementwise.copy import number
from aclops.kernels.gemm.matmul import matmul
from aclops.kernels.quant.blocks import dequantise_mx, mx_shape, quantise_blocks, quantise_mx
from aclops.kernels.quant.codes import bounds, coded_output, codes_of
from aclops.kernels.quant.dynamic import GREATEST_SIZE, Quantiser, size_bits
from aclops.kernels.quant.rows import Row, each_row
from aclops.ops.checks import axis_of, check_dtype, check_rank, check_shape, require, same_dtype
from aclops.ops.declare import Code, operator
from aclops.ops.quant.arguments import (
    VALUES,
    chosen,
    factor,
    has_rows,
    quantised,
    rounding,
    undocumented,
)
from aclops.ops.quant.factors import MINIFLOATS, MX_BLOCK
from aclops.ops.quant.gated import gate_of, halved, swiglu_rows
from aclops.ops.quant.static import unpacked_shape

_BLOCKS = "x, min_scale, round_mode, dst_type, row_block_size, col_block_size"


@operator(
    f"DynamicBlockQuant({_BLOCKS}, y: Out, scale: Out)",
    f"DynamicBlockQuantV2({_BLOCKS}, dst_type_max, y: Out, scale: Out)",
    dtypes=VALUES, returns="y, scale",
)  # fmt: skip
def dynamic_block_quant(
    x: View, min_scale: float = 0.0, round_mode: str = "rint", dst_type: Code | None = None,
    row_block_size: int = 1, col_block_size: int = 128, dst_type_max: float = 0.0,
) -> Node:  # fmt: skip
    """`dynamic_quant` to INT8 or a float8, with a scale for each block of each matrix.

    `min_scale` and `dst_type_max` are refused: their meaning is not documented.
    """
    undocumented(min_scale=min_scale, dst_type_max=dst_type_max)
    has_rows(x, 2)
    sizes = {x.ndim - 2: row_block_size, x.ndim - 1: col_block_size}
    require(min(sizes.values()) > 0, f"a block is {(*sizes.values(),)}, but must not be empty")
    dtype = dst_type or INT8
    y, top = quantised(x.shape, dtype, (INT8, *FLOAT8S)), bounds(dtype)[1]
    quantiser = Quantiser(dtype, rounding=rounding(round_mode, dtype))

    def lower(plan: Plan, y: View, scale: View) -> None:
        quantise_blocks(
            plan, y, scale, x, sizes, lambda size: size / top, lambda x, s: quantiser.code(x, s)
        )

    counts = [ceil_div(length, sizes.get(axis, 1)) for axis, length in enumerate(x.shape)]
    return Node([y, factor(counts)], lower)


def mx_of(
    shape: Sequence[int], axis: int, round_mode: str, dst_type: DType | None, scale_alg: int,
    size: int = MX_BLOCK,
) -> tuple[list[Result], Callable[[Plan, View, View, View], None]]:  # fmt: skip
    """The results of `dynamic_mx_quant` for values of this shape, and what lowers it."""
    require(shape, "the input has rank 0, but must have rank 1 or more")
    axis, dtype = axis_of(axis, len(shape), "axis"), dst_type or FLOAT4_E2M1
    y = quantised(shape, dtype, MINIFLOATS)
    rounding(round_mode, dtype)
    rounds_up = chosen(
        "scale_alg", scale_alg, {0: False, 1: True} if dtype in FLOAT8S else {0: False}
    )
    require(
        0 < size <= 1024 and size % MX_BLOCK == 0,
        f"block_size is {size}, but must be a multiple of {MX_BLOCK}, up to 1024",
    )
    scale = Result(mx_shape(shape, axis, size), FLOAT8_E8M0, accepts=(FLOAT8_E8M0,))
    return [y, scale], partial(quantise_mx, axis=axis, size=size, rounds_up=rounds_up)


_MX = "x, axis, round_mode, dst_type, block_size, scale_alg"


@operator(
    f"DynamicMxQuant({_MX}, y: Out, mxscale: Out)",
    f"DynamicMxQuantV2({_MX}, dst_type_max, y: Out, mxscale: Out)",
    f"DynamicMxQuantV3({_MX}, dst_type_max, max_low_bound, y: Out, mxscale: Out)",
    dtypes=VALUES, returns="y, mxscale",
)  # fmt: skip
def dynamic_mx_quant(
    x: View, axis: int = -1, round_mode: str = "rint", dst_type: Code | None = None,
    block_size: int = 32, scale_alg: int = 0, dst_type_max: float = 0.0,
    max_low_bound: float = 0.0,
) -> Node:  # fmt: skip
    """Quantises blocks along `axis` to a float8, or by default to FLOAT4_E2M1, with E8M0 scales.

    A scale gives the block's greatest size the format's last exponent, and values above the last
    level saturate. With a float8 and a `scale_alg` of 1, it is the least with which none does. It
    is NaN for a block that is not finite. Scales come in pairs, on a new last axis, and a last odd
    one is paired with the byte 0. Two values of 4 bits share a byte along the last axis.

    Only the `round_mode` "rint" is taken, and `dst_type_max` and `max_low_bound` are refused: the
    meaning of the rest is not documented.
    """
    undocumented(dst_type_max=dst_type_max, max_low_bound=max_low_bound)
    results, quantise = mx_of(x.shape, axis, round_mode, dst_type, scale_alg, block_size)
    return Node(results, lambda plan, y, mxscale: quantise(plan, y, mxscale, x))


_DUAL = "y1: Out, mxscale1: Out, y2: Out, mxscale2: Out"


@operator(
    f"DynamicMxQuantWithDualAxis(x, round_mode, dst_type, scale_alg, {_DUAL})",
    f"DynamicMxQuantWithDualAxisV2(x, round_mode, dst_type, scale_alg, dst_type_max, {_DUAL})",
    dtypes=VALUES, returns="y1, mxscale1, y2, mxscale2",
)  # fmt: skip
def dynamic_mx_quant_with_dual_axis(
    x: View, round_mode: str = "rint", dst_type: Code | None = None, scale_alg: int = 0,
    dst_type_max: float = 0.0,
) -> Node:  # fmt: skip
    """`dynamic_mx_quant` along the last axis, and then along the one before."""
    has_rows(x, 2)
    settings = round_mode, dst_type, MX_BLOCK, scale_alg, dst_type_max
    first, second = (dynamic_mx_quant(x, axis, *settings) for axis in (-1, -2))

    def lower(plan: Plan, *outputs: View) -> None:
        first.lower(plan, *outputs[:2])
        second.lower(plan, *outputs[2:])

    return Node([*first.results, *second.results], lower)


@operator(
    "AntiMxQuant(x, mxscale, axis, dst_type, out)",
    dtypes=MINIFLOATS, others={"mxscale": (FLOAT8_E8M0,)},
)  # fmt: skip
def anti_mx_quant(x: View, mxscale: View, axis: int = -1, dst_type: DType | None = None) -> Node:
    """The values that `dynamic_mx_quant` stands for, in blocks of 32. BF16 is the default."""
    has_rows(x)
    check_dtype("dst_type", dtype := dst_type or BFLOAT16, VALUES)
    shape, axis = unpacked_shape(x), axis_of(axis, x.ndim, "axis")
    check_shape(mxscale, mx_shape(shape, axis, MX_BLOCK))

    def lower(plan: Plan, out: View) -> None:
        dequantise_mx(plan, out, codes_of(plan, x), x.dtype, mxscale, axis, MX_BLOCK)

    return Node([Result(shape, dtype)], lower, converts=True)


@operator(
    "SwigluMxQuant(x, group_index: UnusedView, activate_dim, activate_left, swiglu_mode, "
    "clamp_limit, glu_alpha, glu_bias, group_mode: UnusedInt, axis, dst_type, round_mode, "
    "scale_alg, max_dtype_value, y: Out, mxscale: Out)",
    dtypes=VALUES, returns="y, mxscale",
)  # fmt: skip
def swiglu_mx_quant(
    x: View, activate_dim: int = -1, activate_left: bool = False, swiglu_mode: int = 0,
    clamp_limit: float = 7.0, glu_alpha: float = 1.702, glu_bias: float = 1.0, axis: int = -1,
    dst_type: Code | None = None, round_mode: str = "rint", scale_alg: int = 0,
    max_dtype_value: float = 0.0,
) -> Node:  # fmt: skip
    """`dynamic_mx_quant` of the SwiGLU of `dequant_swiglu_quant`, which is not rounded before."""
    undocumented(max_dtype_value=max_dtype_value)
    shape, gate = halved(x), gate_of(activate_left, swiglu_mode, clamp_limit, glu_alpha, glu_bias)
    is_last = axis_of(activate_dim, x.ndim, "activate_dim") == x.ndim - 1
    require(is_last, f"activate_dim is {activate_dim}, but must be the last axis")
    results, quantise = mx_of(shape, axis, round_mode, dst_type, scale_alg)

    def lower(plan: Plan, y: View, mxscale: View) -> None:
        values = plan.scratch(shape, FLOAT32)
        swiglu_rows(plan, values, {**gate.halves("x", x), **gate.settings(plan)})
        quantise(plan, y, mxscale, values)

    return Node(results, lower)


def _clipped_rows(row: Row) -> None:
    (bits,) = row.sweep(lambda: (size_bits(row["x"]),), GREATEST_SIZE)
    row["scale"] = scale = bits.bits(FLOAT32) / row["top"]

    def store() -> None:
        row["y"] = Quantiser(INT4).code(row["x"], scale)

    row.sweep(store)


_FLAT = "x, kronecker_p1, kronecker_p2, clip_ratio"


@operator(
    f"FlatQuant({_FLAT}, out=dst_type: Out, quant_scale: Out)",
    f"FlatQuantV2({_FLAT}, dst_type_max, out=dst_type: Out, quant_scale: Out)",
    dtypes=VALUES, returns="out, quant_scale",
)  # fmt: skip
def flat_quant(
    x: View, kronecker_p1: View, kronecker_p2: View, clip_ratio: float = 1.0,
    dst_type_max: float = 0.0, dst_type: Code | None = None,
) -> Node:  # fmt: skip
    """Quantises each `kronecker_p1 @ x[k] @ kronecker_p2` to INT4, or by default to eight in INT32.

    Its scale is its greatest size over `7 * clip_ratio`. `dst_type_max` is refused: its meaning is
    not documented.
    """
    undocumented(dst_type_max=dst_type_max)
    check_rank(x, 3)
    same_dtype(x, kronecker_p1, kronecker_p2)
    count, height, width = x.shape
    check_shape(kronecker_p1, (height, height))
    check_shape(kronecker_p2, (width, width))
    require(0 < clip_ratio <= 1, f"clip_ratio is {clip_ratio}, but must be in (0, 1]")

    def lower(plan: Plan, out: View, quant_scale: View) -> None:
        half, whole = (plan.scratch(x.shape, FLOAT32) for _ in range(2))
        matmul(plan, half, x, kronecker_p2)
        matmul(plan, whole, kronecker_p1, half)
        rows = count, height * width
        inputs = {"x": whole.reshape(rows), "top": number(plan, 7 * clip_ratio, FLOAT32)}
        with coded_output(plan, out) as codes:
            outputs = {"y": codes.reshape(rows), "scale": quant_scale}
            each_row(plan, _clipped_rows, rows, inputs, outputs, work=20, name="quantise rows")

    return Node([quantised(x.shape, dst_type or INT32, (INT32, INT4)), factor([count])], lower)
