"""Products that are fused with a transposition, or with what follows them."""

from __future__ import annotations

from dataclasses import replace

from aclops.codegen.value import Value
from aclops.core.dtypes import FLOAT8_E8M0, FLOAT32, FLOATS, HALVES, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.fractal import as_matrix
from aclops.kernels.gemm.matmul import matmul
from aclops.ops.activation.curves import gelu_curve
from aclops.ops.checks import check_rank, may_round, product_type, require
from aclops.ops.declare import Ints, operator
from aclops.ops.fractal_forms import weight_nz_form
from aclops.ops.matmul import product_node, product_shape
from aclops.ops.quant.arguments import VALUES, chosen
from aclops.ops.quant.factors import MINIFLOATS
from aclops.ops.quant.products import GELUS, scaled_product

_SAME, _SWAPPED, _TRANSPOSED = (0, 1, 2), (1, 0, 2), (0, 2, 1)


def _permutations(
    x1: View, x2: View, perm_x1: Ints, perm_x2: Ints, perm_y: Ints
) -> tuple[View, bool]:
    """The left factor as (B, M, K), and whether the right one is transposed."""
    for view in (x1, as_matrix(x2)[0]):
        check_rank(view, 3)
    chosen("perm_y", tuple(perm_y), {_SWAPPED: None})
    left = x1.permute(chosen("perm_x1", tuple(perm_x1), {_SAME: _SAME, _SWAPPED: _SWAPPED}))
    require(left.shape[0] == x2.shape[0], f"{x1.name} and {x2.name} differ in batch")
    return left, chosen("perm_x2", tuple(perm_x2), {_SAME: False, _TRANSPOSED: True})


def _by_rows(shape: Shape, parts: int) -> Shape:
    batch, rows, columns = shape
    require(
        parts > 0 and batch % parts == 0,
        f"batch_split_factor is {parts}, but must be a positive divisor of the batch, {batch}",
    )
    return (rows, batch, columns) if parts == 1 else (parts, rows, batch // parts * columns)


_TRANSPOSING = (
    "(x1, x2, bias: UnusedView, scale: UnusedView, perm_x1, perm_x2, perm_y, cubeMathType, "
    "batch_split_factor, out)"
)


@operator(f"TransposeBatchMatMul{_TRANSPOSING}", dtypes=FLOATS, blocked="x2")
def transpose_batch_matmul(
    x1: View, x2: View, perm_x1: Ints = _SAME, perm_x2: Ints = _SAME, perm_y: Ints = _SWAPPED,
    batch_split_factor: int = 1, *, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """`bmm` of the permuted factors, as (M, B, N). Nothing is copied for the permutations.

    `perm_x1` may swap the first two axes, and `perm_x2` the last two. With a `batch_split_factor`
    f above 1, the result is (f, M, B / f * N).
    """
    left, is_transposed = _permutations(x1, x2, perm_x1, perm_x2, perm_y)
    right, strips = as_matrix(x2, transposed=is_transposed)
    may_round(cube_math_type)
    batch, _, columns = shape = product_shape(left, right)
    result, parts = (
        Result(_by_rows(shape, batch_split_factor), product_type(x1, x2)),
        batch_split_factor,
    )

    def lower(plan: Plan, out: View) -> None:
        each = batch // parts
        target = out.unsqueeze(0) if parts == 1 else out.split(2, each, columns)
        factors = left.split(0, parts, each), right.split(0, parts, each)
        matmul(plan, target.move(2, 1), *factors, PLAIN, strips)

    return Node([result], lower, widens=True)


weight_nz_form(f"TransposeBatchMatMulWeightNz{_TRANSPOSING}", transpose_batch_matmul)
_SCALES = (*VALUES, FLOAT8_E8M0)


@operator(
    "TransposeQuantBatchMatMul(x1, x2, bias: UnusedView, x1_scale, x2_scale, dtype, group_size, "
    "perm_x1, perm_x2, perm_y, batch_split_factor, out)",
    dtypes=MINIFLOATS, others={"x1_scale": _SCALES, "x2_scale": _SCALES},
)  # fmt: skip
def transpose_quant_batch_matmul(
    x1: View, x2: View, x1_scale: View, x2_scale: View, dtype: DType, group_size: int = 0,
    perm_x1: Ints = _SWAPPED, perm_x2: Ints = _SAME, perm_y: Ints = _SWAPPED,
    batch_split_factor: int = 1,
) -> Node:  # fmt: skip
    """`transpose_batch_matmul` of small floats, with the scales of `quant_matmul`.

    MX scales are permuted as their factors are. `batch_split_factor` must be 1.
    """
    left, is_transposed = _permutations(x1, x2, perm_x1, perm_x2, perm_y)
    chosen("batch_split_factor", batch_split_factor, {1: None})
    x1_scale, x2_scale = (
        scale.permute((*perm, 3)) if scale.ndim == 4 else scale
        for scale, perm in ((x1_scale, perm_x1), (x2_scale, perm_x2))
    )
    node = scaled_product(
        left, x2, x1_scale, x2_scale, None, dtype, transposes=(False, is_transposed),
        group_size=group_size,
    )  # fmt: skip
    (result,) = node.results
    assert isinstance(result, Result)
    results = [replace(result, shape=_by_rows(result.shape, 1))]
    return Node(results, lambda plan, out: node.lower(plan, out.move(1, 0)))


def _add(sums: Value, x3: Value) -> Value:
    return sums + x3


def _multiply(sums: Value, x3: Value) -> Value:
    return sums * x3


@operator(
    "FusedMatmul(x1, x2, bias?, x3?, fused_op_type, cubeMathType, out)", dtypes=(FLOAT32, *HALVES)
)
def fused_matmul(
    x1: View, x2: View, bias: View | None = None, x3: View | None = None, fused_op_type: str = "",
    *, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """`x1 @ x2 + bias`, and then an "add" or a "mul" of `x3`, a "gelu_erf" or a "gelu_tanh".

    It is rounded once. "16cast32" only gives the result as FLOAT.
    """
    others = [x3] if x3 else []
    epilogues = {
        "": PLAIN,
        "16cast32": PLAIN,
        "add": Epilogue(_add, others, 1),
        "mul": Epilogue(_multiply, others, 1),
    }
    epilogues |= {name: Epilogue(gelu_curve(form).value, (), 25) for name, form in GELUS.items()}
    epilogue = chosen("fused_op_type", fused_op_type, dict(epilogues.items()))
    is_binary = fused_op_type in ("add", "mul")
    require(bool(x3) == is_binary, "x3 must be given for 'add' and 'mul', and only then")
    node = product_node(x1, x2, cube_math_type, epilogue.after_bias(bias))
    dtype = FLOAT32 if fused_op_type == "16cast32" else product_type(x1, x2)
    return Node([Result(product_shape(x1, x2), dtype)], node.lower, widens=True)
