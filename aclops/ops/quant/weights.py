"""The product with quantised weights."""

from __future__ import annotations

import math

from aclops.core.dtypes import EVERY, FLOATS, INT4, INT8, INT32, UINT8
from aclops.core.node import Node, Result
from aclops.core.plan import Plan, ceil_div
from aclops.core.view import View
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.gemm.epilogue import PLAIN
from aclops.kernels.gemm.formats import GRANULE, Weights
from aclops.kernels.gemm.fractal import Strips, as_matrix
from aclops.kernels.quant.gemm import quantised_product
from aclops.ops.checks import check_blocked, check_expands, check_rank, require
from aclops.ops.declare import operator

_VALUES = {INT8: 1, INT4: 2, INT32: 8}  # in an element
_OTHERS = {"weight": tuple(_VALUES), "quant_scale": EVERY, "quant_offset": EVERY}


def _runs_down(x: View, weight: View, strips: Strips | None) -> bool:
    """Whether the weights are packed, or lie without gaps, along their columns."""
    depth, values = x.shape[-1], _VALUES[weight.dtype]
    is_down = weight.shape[0] != depth if values > 1 else weight.strides[0] == 1 and depth > 1
    is_down = strips.axis == -2 if strips else is_down
    is_packed = weight.strides[1 - is_down] == 1 or weight.shape[1 - is_down] <= 1
    require(
        weight.shape[0] * (values if is_down else 1) == depth
        and (is_packed or weight.dtype is not INT4),
        f"{x.name} {x.shape} and {weight.name} {weight.shape} cannot be multiplied"
        + f"; an element of {weight.name} counts for {values} values" * (values > 1),
    )
    return is_down


def weight_bytes(plan: Plan, weight: View, is_down: bool) -> View:
    lines = weight.move(0, 1) if is_down else weight
    lines = lines if lines.strides[1] == 1 else dense(plan, lines)
    (count, length), size = lines.shape, lines.dtype.size
    lines = lines.reinterpret(UINT8).strided((count, length * size), (lines.strides[0] * size, 1))
    lines = lines.reinterpret(INT8 if weight.dtype is INT8 else INT4)
    return lines.move(0, 1) if is_down else lines


@operator(
    "WeightQuantBatchMatmulV2(x, weight, antiquant_scale, antiquant_offset?, quant_scale?, "
    "quant_offset?, bias?, int antiquant_group_size, out)",
    "WeightQuantBatchMatmulV3(x, weight, antiquant_scale, antiquant_offset?, quant_scale?, "
    "quant_offset?, bias?, int antiquant_group_size, inner_precise, out)",
    dtypes=FLOATS,
    others=_OTHERS,
    blocked="weight",
)
def weight_quant_batch_matmul_v2(
    x: View, weight: View, antiquant_scale: View, antiquant_offset: View | None = None,
    quant_scale: View | None = None, quant_offset: View | None = None, bias: View | None = None,
    antiquant_group_size: int = 0, inner_precise: int = 0,
) -> Node:  # fmt: skip
    """`x @ ((weight + antiquant_offset) * antiquant_scale) + bias`, for x (..., K).

    The weights are (K, N), in either orientation, and are not rounded to the dtype of x. They are
    INT8, or signed 4-bit values with the first in the lowest bits: a descriptor of dtype INT4, or
    INT32 with eight in each element, of shape (K, N / 8) or (K / 8, N). Only weights with gaps on
    both axes, or between the elements of INT32, are copied, and then as they are. They may be in
    FRACTAL_NZ, if the group size is a multiple of 32.

    The scale and the offset broadcast to (1, N), or with a group size to (ceil(K / size), N). The
    size is even where 4-bit values are packed along K. `quant_scale` and `quant_offset` are
    refused: their meaning is not documented. With 4 bits, sizes in x beyond 1e-29 to 1e27 may lose
    precision or overflow. An `inner_precise` of 1 allows less accuracy, and gets the same.
    """
    require(inner_precise in (0, 1), f"inner_precise is {inner_precise}, but must be 0 or 1")
    for view in filter(None, (quant_scale, quant_offset)):
        require(False, f"{view.name} is set, but must be null: its meaning is not documented")
    require(x.ndim, f"{x.name} has rank 0, but must have rank 1 or more")
    weight, strips = as_matrix(weight)
    check_rank(weight, 2)
    size, values = antiquant_group_size, _VALUES[weight.dtype]
    is_down = _runs_down(x, weight, strips)
    depth, columns = x.shape[-1], weight.shape[1] * (1 if is_down else values)
    require(size >= 0, f"antiquant_group_size is {size}, but must be 0 or more")
    group = min(size or depth, depth)
    require(
        group % 2 == 0 or not is_down or values == 1,
        f"antiquant_group_size is {size}, but must be even for 4-bit values packed along K",
    )
    require(
        not strips or group == depth or group % GRANULE == 0,
        f"antiquant_group_size is {size}, but must be a multiple of {GRANULE} for FRACTAL_NZ",
    )
    groups = (ceil_div(depth, size) if size else 1, columns)
    for view in filter(None, (antiquant_scale, antiquant_offset)):
        check_expands(view, groups)
    if bias:
        check_expands(bias, (1, columns))

    def lower(plan: Plan, out: View) -> None:
        added = bias and bias.expand((1, columns)).select(0, 0)
        if not depth:
            PLAIN.after_bias(added).fill(plan, out)
            return
        weights = Weights(
            weight_bytes(plan, weight, is_down), is_down,
            strips and strips._replace(width=strips.width * weight.dtype.size),
            antiquant_scale.expand(groups), antiquant_offset and antiquant_offset.expand(groups),
            group if group < depth else 0,
        )  # fmt: skip
        rows = math.prod(x.shape[:-1])
        left = x if x.can_reshape((rows, depth)) else dense(plan, x)
        with dense_output(plan, out) as target:
            matrices = target.reshape((rows, columns)), left.reshape((rows, depth))
            quantised_product(plan, *matrices, weights, added)

    return Node([Result((*x.shape[:-1], columns), x.dtype)], lower, widens=True)


@operator(
    "WeightQuantBatchMatmulNz(x, weight, antiquant_scale, antiquant_offset?, quant_scale?, "
    "quant_offset?, bias?, antiquant_group_size, out)",
    dtypes=FLOATS, others=_OTHERS, blocked="weight",
)  # fmt: skip
def _weight_quant_batch_matmul_nz(
    x: View, weight: View, antiquant_scale: View, antiquant_offset: View | None,
    quant_scale: View | None, quant_offset: View | None, bias: View | None,
    antiquant_group_size: int,
) -> Node:  # fmt: skip
    """`weight_quant_batch_matmul_v2`, for a weight that must be in FRACTAL_NZ."""
    factors = antiquant_scale, antiquant_offset, quant_scale, quant_offset
    return weight_quant_batch_matmul_v2(
        x, check_blocked(weight), *factors, bias, antiquant_group_size
    )
