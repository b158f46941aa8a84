"""Products of two quantised matrices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from aclops.codegen.value import Value
from aclops.core.dtypes import (
    EVERY,
    FLOAT8_E8M0,
    FLOAT32,
    INT4,
    INT8,
    INT32,
    INT64,
    UINT64,
    DType,
)
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.map import identity, map_elements
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.quant.codes import encode
from aclops.kernels.quant.scaled import dequantising, plain_scale
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.activation.curves import gelu_curve
from aclops.ops.checks import check_dtype, check_expands, check_rank, check_shape, require
from aclops.ops.declare import Ints, Updated, operator
from aclops.ops.fractal_forms import weight_nz_form
from aclops.ops.quant.arguments import VALUES, along, by_row, chosen, undocumented
from aclops.ops.quant.factors import (
    MINIFLOATS,
    check_groups,
    factors_of,
    multiply,
    multiply_by_4_bits,
    scaled_loaders,
    streams,
)

FACTORS = (INT8, INT4, INT32, *MINIFLOATS)
SCALES = (*VALUES, INT64, UINT64, FLOAT8_E8M0)
_OTHERS = {"x1_scale": SCALES, "x2_scale": SCALES, "bias": (*VALUES, INT32)}
_RARE = dict.fromkeys(("y_scale", "x1_offset", "x2_offset", "y_offset"), EVERY)
_INPUTS = "x1, x2, x1_scale?, x2_scale, y_scale?, x1_offset?, x2_offset?, y_offset?, bias?"
GELUS = {"gelu_erf": "none", "gelu_tanh": "tanh"}


def _given(view: View | None) -> View | None:
    """Clients pass an empty vector for a null."""
    return None if not view or view.shape == (0,) else view


def _sizes(group_size: int) -> tuple[int, int, int]:
    require(
        0 <= group_size < 1 << 48, f"group_size is {group_size}, but must be three 16-bit sizes"
    )
    return group_size >> 32, group_size >> 16 & 0xFFFF, group_size & 0xFFFF


def _of_tokens(scale: View, shape: Shape) -> View:
    is_vector = scale.ndim == 1 and scale.size == shape[-2]
    return scale.unsqueeze(1) if is_vector else by_row(scale, shape)


def _to_int8(x: Value) -> Value:
    return encode(x, INT8)


def scaled_product(
    x1: View, x2: View, x1_scale: View | None, x2_scale: View, bias: View | None, dtype: DType, *,
    x2_offset: View | None = None, y_offset: View | None = None,
    transposes: tuple[bool, bool] = (False, False), group_size: int = 0,
    then: Callable[[Value], Value] = identity,
) -> Node:  # fmt: skip
    """`quant_matmul`, with a function to apply to its values."""
    left, right, shape = factors_of(x1, x2, *transposes)
    sizes, is_a8w4 = _sizes(group_size), x1.dtype is INT8 and right.is_packed
    check_dtype("the output", dtype, (*VALUES, INT8, INT32) if left.is_integer else VALUES)
    is_mx = FLOAT8_E8M0 in (x2_scale.dtype, x1_scale and x1_scale.dtype)
    has_groups = x2_scale.ndim > 1 and x2_scale.shape[-2] > 1
    is_vector = x2_scale.size in (1, shape[-1])
    by_groups = right.is_packed and left.is_integer and bool(has_groups or x2_offset or is_a8w4)
    loaders, tokens, size = None, None, left.shape[-1]
    if by_groups and not is_mx:
        require(max(sizes[:2]) <= 1, f"the groups are {sizes}, but must be 1 on M and N")
        size = check_groups(left, right, x2_scale, x2_offset, sizes[2])
    elif is_mx or has_groups or sizes[2] or (x2_scale.ndim > 1 and not is_vector):
        require(not right.strips, "x2 is in FRACTAL_NZ, so its scales cannot be those of blocks")
        require(
            x1_scale and (is_mx or (x1_scale.ndim, x2_scale.ndim) == (x1.ndim, x2.ndim)),
            "x2_scale is that of blocks, so both scales must have the ranks of their matrices",
        )
        assert x1_scale
        loaders = scaled_loaders(left, right, x1_scale, x2_scale, sizes)
    else:
        require(max(sizes) <= 1, f"the groups are {sizes}, but the scales are not those of blocks")
        x2_scale = along(x2_scale, shape[-1])
    tokens = _of_tokens(x1_scale, shape) if x1_scale and not loaders else None
    undocumented(x2_offset=None if by_groups and not (is_a8w4 or loaders) else x2_offset)
    require(bool(y_offset) == is_a8w4, "y_offset must be set for INT8 times 4 bits, and only then")
    added = y_offset and along(y_offset, shape[-1])
    if bias:
        check_expands(bias, shape)
    has_int32_sums = left.is_integer and not (loaders or by_groups)
    require(
        has_int32_sums or INT32 not in (dtype, bias and bias.dtype),
        "the bias or the output is INT32, but the sums are scaled as they are added",
    )
    require(
        dtype is not INT32 or not (tokens or (bias and bias.dtype is not INT32)),
        "the output is INT32, so it takes neither x1_scale nor a float bias",
    )
    work = 0 if then is identity else 25
    then = _to_int8 if dtype is INT8 else then

    def lower(plan: Plan, out: View) -> None:
        scale = None if loaders or dtype is INT32 else plain_scale(plan, x2_scale)
        rows = tokens and plain_scale(plan, tokens)
        epilogue: Epilogue = dequantising([None if by_groups else scale, rows], bias, then, work)
        epilogue = PLAIN.after_bias(bias) if dtype is INT32 else epilogue
        if loaders:
            multiply(plan, out, loaders[0](plan), right, loaders[1], epilogue, [x2, x2_scale])
        elif by_groups or (streams(left, right) and (right.strips or dtype is not INT32)):
            inner = scale if by_groups and scale else plan.constant([1], FLOAT32)
            sums = multiply_by_4_bits(plan, left, right, inner, x2_offset, size, 8 * is_a8w4)
            epilogue.after_bias(added).finish(plan, out, sums.unsqueeze(0))
        else:
            multiply(plan, out, left.levels(plan), right, right.levels, epilogue, [x2])

    return Node([Result(shape, dtype, accepts=(dtype,))], lower)


_PLAIN_FORM = f"({_INPUTS}, transpose_x1, transpose_x2, group_size, out=dtype: Out)"


@operator(f"QuantMatmulV5{_PLAIN_FORM}", dtypes=FACTORS, others=_OTHERS | _RARE, blocked="x2")
def quant_matmul(
    x1: View, x2: View, x2_scale: View, x1_scale: View | None = None, bias: View | None = None,
    dtype: DType | None = None, *, x2_offset: View | None = None, y_offset: View | None = None,
    transpose_x1: bool = False, transpose_x2: bool = False, group_size: int = 0,
    y_scale: View | None = None, x1_offset: View | None = None,
) -> Node:  # fmt: skip
    """`(x1 @ x2) * x2_scale * x1_scale + bias`, for quantised matrices or batches of them.

    An INT32 bias is added before the scales. `dtype` is a float, FLOAT by default; or INT8, which
    rounds and saturates; or INT32 for the sums and the bias, with no use for `x2_scale`. A scale
    may be the words of `trans_quant_param`. INT32 factors have eight 4-bit values in an element.
    Those of `x1` lie along K, and those of `x2` along K or N. An integer `x2` may be in FRACTAL_NZ.

    | Scales for | `x1_scale` | `x2_scale` |
    |---|---|---|
    | tokens and channels | one, or (M,) | one, or (N,) |
    | groups of 4-bit integers, from which `x2_offset` is subtracted | the same | (K / k, N) |
    | blocks | (M / m, K / k) | (K / k, N / n) |
    | MX blocks, in E8M0 as from `dynamic_mx_quant` | (M, K / 64, 2) | (K / 64, N, 2) |

    `group_size` is `m << 32 | n << 16 | k`, where 0 means what the shapes give. For INT8 times
    4 bits, `x1 - 8` is multiplied, and `y_offset` is added before `x1_scale`. Small floats and
    blocks are decoded into the workspace first. `y_scale`, `x1_offset`, and other uses of
    `x2_offset` are refused: their meaning is not documented.
    """
    undocumented(y_scale=y_scale, x1_offset=x1_offset)
    return scaled_product(
        x1, x2, x1_scale, x2_scale, bias, dtype or FLOAT32, x2_offset=_given(x2_offset),
        y_offset=_given(y_offset), transposes=(transpose_x1, transpose_x2), group_size=group_size,
    )  # fmt: skip


_FUSED_FORM = (
    "(x1, x2, x1_scale, x2_scale, y_scale: UnusedView, x1_offset: UnusedView, "
    "x2_offset: UnusedView, y_offset: UnusedView, bias?, x3: UnusedView, fused_op_type, "
    "group_size: UnusedInt, out=dtype: Out)"
)


@operator(f"FusedQuantMatmul{_FUSED_FORM}", dtypes=FACTORS, others=_OTHERS, blocked="x2")
def fused_quant_matmul(
    x1: View, x2: View, x2_scale: View, x1_scale: View, bias: View | None = None,
    dtype: DType | None = None, fused_op_type: str = "gelu_erf",
) -> Node:  # fmt: skip
    """`gelu` of `quant_matmul`, in the form "gelu_erf" or "gelu_tanh"."""
    curve = gelu_curve(chosen("fused_op_type", fused_op_type, dict(GELUS.items())))
    check_dtype("the output", dtype or FLOAT32, VALUES)
    return scaled_product(x1, x2, x1_scale, x2_scale, bias, dtype or FLOAT32, then=curve.value)


@operator(
    "QuantBatchMatmulInplaceAdd(x1, x2, x1_scale?, x2_scale, y, transpose_x1, transpose_x2, "
    "group_size)",
    dtypes=FACTORS, others={"x1_scale": SCALES, "x2_scale": SCALES, "y": (FLOAT32,)}, returns="",
)  # fmt: skip
def quant_matmul_add_(
    y: Updated, x1: View, x2: View, x2_scale: View, x1_scale: View | None = None,
    transpose_x1: bool = False, transpose_x2: bool = False, group_size: int = 0,
) -> Node:  # fmt: skip
    """Adds `quant_matmul` to `y`."""
    node = scaled_product(
        x1, x2, x1_scale, x2_scale, None, FLOAT32, transposes=(transpose_x1, transpose_x2),
        group_size=group_size,
    )  # fmt: skip
    check_shape(y, _shape_of(node))

    def lower(plan: Plan) -> None:
        node.lower(plan, product := plan.scratch(y.shape, FLOAT32))
        map_elements(plan, lambda a, b: a + b, [y], [y, product], name="add")

    return Node([], lower)


def _shape_of(node: Node) -> Shape:
    (result,) = node.results
    assert isinstance(result, Result)
    return result.shape


@operator(
    "QuantMatmulReduceSumWeightNz(x1, x2, x1_scale, x2_scale, y_scale: UnusedView, "
    "x1_offset: UnusedView, x2_offset: UnusedView, y_offset: UnusedView, bias: UnusedView, "
    "transpose_x1, transpose_x2, group_size, dims, keep_dims, out=dtype: Out)",
    dtypes=(INT8,), others={"x1_scale": VALUES, "x2_scale": VALUES}, blocked="x2",
)  # fmt: skip
def quant_matmul_reduce_sum(
    x1: View, x2: View, x2_scale: View, x1_scale: View, dtype: DType | None = None, *,
    transpose_x1: bool = False, transpose_x2: bool = False, group_size: int = -1,
    dims: Ints = (0,), keep_dims: bool = False,
) -> Node:  # fmt: skip
    """The sum of a batch of `quant_matmul`. `x2` may be plain, or in FRACTAL_NZ.

    `dims` must be the batch axis, 0, and `group_size` must be -1 or 0, for no groups.
    """
    check_rank(x1, 3)
    check_dtype("the output", dtype := dtype or FLOAT32, VALUES)
    require(tuple(dims) == (0,), f"dims is {list(dims)}, but must be [0]")
    require(group_size in (-1, 0), f"group_size is {group_size}, but must be -1 or 0")
    transposes = transpose_x1, transpose_x2
    node = scaled_product(x1, x2, x1_scale, x2_scale, None, FLOAT32, transposes=transposes)
    shape = _shape_of(node)

    def lower(plan: Plan, out: View) -> None:
        node.lower(plan, products := plan.scratch(shape, FLOAT32))
        reduce_axes(plan, total(FLOAT32), [out], [products], [0], name="sum of the products")

    result = Result((1,) * keep_dims + shape[1:], dtype, accepts=(dtype,))
    return replace(node, results=[result], lower=lower)


weight_nz_form(f"QuantMatmulWeightNz{_PLAIN_FORM}", quant_matmul)
weight_nz_form(f"FusedQuantMatmulWeightNz{_FUSED_FORM}", fused_quant_matmul)
