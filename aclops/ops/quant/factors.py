"""The ways to multiply two quantised matrices, by their formats and the extent of their scales."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeAlias

from aclops.core.dtypes import (
    BFLOAT16,
    FLOAT4_E2M1,
    FLOAT8_E8M0,
    FLOAT8S,
    FLOAT32,
    INT4,
    INT8,
    INT32,
    PAIRS,
)
from aclops.core.plan import Plan, ceil_div
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.gemm.epilogue import Epilogue, Product
from aclops.kernels.gemm.formats import GRANULE, Weights
from aclops.kernels.gemm.fractal import Strips, as_matrix
from aclops.kernels.gemm.matmul import matmul
from aclops.kernels.quant.blocks import dequantise_blocks, dequantise_mx, mx_shape
from aclops.kernels.quant.codes import PACKED, codes_of, decode
from aclops.kernels.quant.gemm import quantised_product
from aclops.kernels.quant.scaled import plain_scale
from aclops.ops.checks import check_expands, check_rank, check_shape, require
from aclops.ops.matmul import product_shape
from aclops.ops.quant.arguments import has_rows
from aclops.ops.quant.weights import weight_bytes

MINIFLOATS = (*FLOAT8S, FLOAT4_E2M1)
MX_BLOCK = 32
_FEW_ROWS = 8  # which meet 4-bit weights as they stream by, with no pass to unpack them
# Gives a factor as the GEMM takes it.
Loader: TypeAlias = Callable[[Plan], View]


@dataclass
class Factor:
    """A batch of matrices. If its elements hold several values, those lie along `axis`."""

    given: View
    view: View
    strips: Strips | None
    axis: int

    @property
    def is_integer(self) -> bool:
        return self.view.dtype not in MINIFLOATS

    @property
    def is_packed(self) -> bool:
        return self.view.dtype in PACKED

    @property
    def shape(self) -> Shape:
        shape = list(self.view.shape)
        shape[self.axis] *= PACKED.get(self.view.dtype, 1)
        return tuple(shape)

    def codes(self, plan: Plan) -> View:
        return codes_of(plan, self.view, self.axis)

    def levels(self, plan: Plan) -> View:
        """As int8, or as bfloat16, which holds every level of the small floats."""
        codes, dtype = self.codes(plan), self.view.dtype
        if self.is_integer:
            return codes
        levels = plan.scratch(codes.shape, BFLOAT16, order=codes.order)
        map_elements(plan, lambda code: decode(code, dtype), [levels], [codes], work=15)
        return levels

    def in_mx_blocks(self, scale: View, depth_axis: int) -> Loader:
        axis = self.view.ndim + depth_axis
        wanted = mx_shape(self.shape, axis, MX_BLOCK)
        check_shape(scale, wanted if scale.ndim > 3 else wanted[-3:])

        def load(plan: Plan) -> View:
            codes = self.codes(plan)
            values = plan.scratch(codes.shape, BFLOAT16, order=codes.order)
            dequantise_mx(
                plan, values, codes, self.view.dtype, scale.expand(wanted), axis, MX_BLOCK
            )
            return values

        return load

    def in_blocks(self, scale: View, *sizes: int) -> Loader:
        """A size of 0 is that which divides the axis evenly among its scales."""
        shape, blocks = self.shape, {}
        for axis, size in enumerate(sizes, len(shape) - 2):
            blocks[axis] = size or max(shape[axis] // max(scale.shape[axis], 1), 1)
        counts = [ceil_div(shape[axis], size) for axis, size in blocks.items()]
        check_shape(scale, (*shape[:-2], *counts))

        def load(plan: Plan) -> View:
            codes = self.codes(plan)
            values = plan.scratch(codes.shape, FLOAT32, order=codes.order)
            dequantise_blocks(
                plan, values, codes, self.view.dtype, plain_scale(plan, scale), blocks
            )
            return values

        return load


def factors_of(
    x1: View, x2: View, transpose_x1: bool = False, transpose_x2: bool = False
) -> tuple[Factor, Factor, Shape]:
    """The two, and the shape of their product. The shapes tell which axis of `x2` is packed."""
    a, b = as_matrix(x1, transposed=transpose_x1)[0], as_matrix(x2, transposed=transpose_x2)
    for view in (a, b[0]):
        has_rows(view, 2)
    left = Factor(x1, a, None, -1)
    require(not (left.is_packed and transpose_x1), f"{x1.name} has 4 bits, so cannot be transposed")
    right = Factor(x2, *b, -1 if b[0].shape[-2] == left.shape[-1] else -2)
    for factor in (left, right):
        view, axis = factor.view, factor.axis
        is_dense = view.dtype not in PAIRS or view.strides[axis] == 1 or view.shape[axis] <= 1
        require(
            is_dense and not (factor.is_packed and factor.strips and factor.strips.axis != axis),
            f"{view.name} has shape {view.shape}, but its 4-bit values must be packed along axis "
            f"{axis} to be multiplied",
        )
    require(
        left.is_integer == right.is_integer and (right.is_packed or not left.is_packed),
        f"{x1.name} has dtype {x1.dtype.acl_name}, and cannot be multiplied by {x2.dtype.acl_name}",
    )
    shapes = (f.view.strided(f.shape, f.view.strides) for f in (left, right))
    return left, right, product_shape(*shapes)


def scaled_loaders(
    left: Factor, right: Factor, x1_scale: View, x2_scale: View, sizes: tuple[int, int, int]
) -> tuple[Loader, Loader]:
    """For scales that change along the sum. `sizes` are those of a block, on M, N and K."""
    m, n, k = sizes
    if FLOAT8_E8M0 not in (x1_scale.dtype, x2_scale.dtype):
        return left.in_blocks(x1_scale, m, k), right.in_blocks(x2_scale, k, n)
    require(x1_scale.dtype is x2_scale.dtype, "both scales must be FLOAT8_E8M0, or neither")
    require(max(m, n) <= 1 and k in (0, MX_BLOCK), f"the groups are {sizes}, but MX has (1, 1, 32)")
    return left.in_mx_blocks(x1_scale, -1), right.in_mx_blocks(x2_scale, -2)


def multiply(
    plan: Plan, out: View, left: View, right: Factor, load: Loader, epilogue: Epilogue,
    reads: list[View],
) -> None:  # fmt: skip
    """On the GEMM. A graph loads the right factor once, if all that it `reads` is constant."""
    with plan.once() if all(map(plan.is_constant, reads)) else nullcontext():
        b = load(plan)
    strips = right.strips

    def steps(plan: Plan, out: View, epilogue: Epilogue) -> None:
        matmul(plan, out, left, b, epilogue, strips)

    epilogue = epilogue.of(left).viewed(lambda source: source.expand(out.shape))
    if out.dtype.compute is FLOAT32 or epilogue.is_integer:
        plan.add(Product(out, [left, right.given if strips else b], epilogue, steps))
    else:
        sums = plan.scratch(out.shape, FLOAT32)
        matmul(plan, sums, left, b)
        epilogue.finish(plan, out, sums.unsqueeze(0))


def streams(left: Factor, right: Factor) -> bool:
    """Whether 4-bit weights are better widened in registers, or can only be."""
    if right.view.dtype not in (INT4, INT32) or not left.shape[-1]:
        return False
    is_plain = left.view.ndim == right.view.ndim == 2
    require(is_plain or not right.strips, "4-bit weights in FRACTAL_NZ must be one matrix")
    return is_plain and (bool(right.strips) or left.shape[0] <= _FEW_ROWS)


def check_groups(left: Factor, right: Factor, scale: View, offset: View | None, size: int) -> int:
    """Gives the rows of 4-bit weights that share a scale."""
    for factor in (left, right):
        check_rank(factor.view, 2)
    depth, columns = right.shape
    count = scale.shape[0] if scale.ndim == 2 else 1
    size = size or depth // max(count, 1)
    require(
        size and (size % GRANULE == 0 or size >= depth),
        f"a group has {size} rows of {right.view.name}, but must have a multiple of {GRANULE}",
    )
    for view in filter(None, (scale, offset)):
        check_expands(view, (ceil_div(depth, size), columns))
    return size


def multiply_by_4_bits(
    plan: Plan, left: Factor, right: Factor, scale: View, offset: View | None, size: int,
    shift: int = 0,
) -> View:  # fmt: skip
    """`(left - shift) @ ((right - offset) * scale)` in float32, with groups of `size` rows."""
    (rows, depth), columns, is_down = left.shape, right.shape[1], right.axis == -2
    x, sums = plan.scratch(left.shape, FLOAT32), plan.scratch((rows, columns), FLOAT32)
    map_elements(plan, lambda code: decode(code, INT8) - shift, [x], [left.codes(plan)])
    groups, added = (ceil_div(depth, size), columns), offset and plan.scratch(offset.shape, FLOAT32)
    if offset and added:
        map_elements(plan, lambda zero: -zero, [added], [offset], name="negate offsets")
    strips = right.strips and right.strips._replace(
        width=right.strips.width * right.view.dtype.size
    )
    weights = Weights(
        weight_bytes(plan, right.view, is_down), is_down, strips, scale.expand(groups),
        added and added.expand(groups), size if size < depth else 0,
    )  # fmt: skip
    quantised_product(plan, sums, x, weights, None)
    return sums
