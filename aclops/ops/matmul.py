"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen.value import Value
from aclops.codegen.vector import muladd, where
from aclops.core.dtypes import FLOATS, INT8, INT32, STANDARD
from aclops.core.fractal import STRIP_WIDTHS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast, result_type
from aclops.core.view import Shape, View
from aclops.kernels.gemm import matmul as engine
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue, Product
from aclops.kernels.gemm.fractal import as_matrix, to_strips
from aclops.ops.checks import (
    check_blocked,
    check_expands,
    check_rank,
    may_round,
    product_type,
    require,
)
from aclops.ops.declare import Scalar, Updated, operator
from aclops.ops.gradients import alike, gradient, is_constant, scaled, wide_gradient, widened
from aclops.ops.pointwise import pointwise


def product_shape(a: View, b: View) -> Shape:
    """Checks a product of vectors, matrices or batches, and gives its shape."""
    for view in (a, b):
        require(view.ndim, f"{view.name} has rank 0, but must have rank 1 or more")
    require(
        a.shape[-1] == b.shape[max(b.ndim - 2, 0)],
        f"{a.name} {a.shape} and {b.name} {b.shape} cannot be multiplied",
    )
    batch = broadcast(*(view.strided(view.shape[:-2], view.strides[:-2]) for view in (a, b)))
    return (*batch, *a.shape[-2:-1], *b.shape[-1:] * (b.ndim > 1))


def product_node(
    a: View, weight: View, cube_math_type: int, epilogue: Epilogue = PLAIN, *,
    transposed: bool = False,
) -> Node:  # fmt: skip
    b, strips = as_matrix(weight, transposed=transposed)
    shape = product_shape(a, b)
    dtype = product_type(a, b, *(source for source in epilogue.sources if not source.is_scalar))
    may_round(cube_math_type)  # it is always exact
    for source in epilogue.sources:
        check_expands(source, shape)

    def as_matrices(view: View) -> View:
        view = view.expand(shape)
        view = view if b.ndim > 1 else view.unsqueeze(view.ndim)
        return view if a.ndim > 1 else view.unsqueeze(view.ndim - 1)

    def lower(plan: Plan, out: View) -> None:
        left, right = a if a.ndim > 1 else a.unsqueeze(0), b if b.ndim > 1 else b.unsqueeze(1)

        def steps(plan: Plan, out: View, epilogue: Epilogue) -> None:
            engine.matmul(plan, out, left, right, epilogue, strips)

        factors = a, weight if strips else b
        plan.add(Product(as_matrices(out), factors, epilogue.viewed(as_matrices), steps))

    return Node([Result(shape, dtype)], lower, in_place=epilogue.sources, widens=True)


def _ranks(*pairs: tuple[View, int]) -> None:
    for view, rank in pairs:
        check_rank(as_matrix(view)[0], rank)


def _batches(a: View, b: View) -> None:
    _ranks((a, 3), (b, 3))
    require(a.shape[0] == b.shape[0], f"{a.name} {a.shape} and {b.name} {b.shape} differ in batch")


def _blend(sums: Value, addend: Value, beta: Value, alpha: Value) -> Value:
    """A factor of 0 drops its term, NaN and all."""
    beta, alpha = beta.to(sums.dtype), alpha.to(sums.dtype)
    scaled = where(alpha == 0, 0, sums * alpha)
    return where(beta == 0, scaled, muladd(addend, beta, scaled))


def _blending(input: View, beta: View, alpha: View) -> Epilogue:
    for factor in (beta, alpha):
        require(not factor.dtype.is_complex, f"{factor.name} is complex, but must be real")
    return Epilogue(_blend, [input, beta, alpha], work=10)


@operator("Matmul(self, other, out, cubeMathType)", dtypes=FLOATS, blocked="other")
def matmul(input: View, other: View, *, cube_math_type: int = 0) -> Node:
    """The product of vectors, matrices, or batches that broadcast.

    In all the products, the tensors have one dtype, or mix 16 and 32-bit floats and give float32.
    Every cubeMathType from 0 to 4 gives full accuracy. The second factor of `matmul`, `mm`, `bmm`
    and `addmm`, the matrix of `mv` and the weight of `linear` may be in FRACTAL_NZ.
    """
    return product_node(input, other, cube_math_type)


@operator("Mm(self, mat2, out, cubeMathType)", dtypes=FLOATS, blocked="mat2")
def mm(input: View, mat2: View, *, cube_math_type: int = 0) -> Node:
    """The product of two matrices."""
    _ranks((input, 2), (mat2, 2))
    return product_node(input, mat2, cube_math_type)


@operator(dtypes=(INT8,))
def int_mm(input: View, mat2: View) -> Node:
    """The exact int32 product of two int8 matrices, as `torch._int_mm`.

    A sum of 131,072 terms or more can overflow, and then wraps. In a compiled function, what is
    done to the result, such as scaling it, happens before it is stored.
    """
    _ranks((input, 2), (mat2, 2))

    def steps(plan: Plan, out: View, epilogue: Epilogue) -> None:
        engine.matmul(plan, out, input, mat2, epilogue)

    def lower(plan: Plan, out: View) -> None:
        plan.add(Product(out, [input, mat2], PLAIN, steps))

    return Node([Result(product_shape(input, mat2), INT32)], lower, converts=True)


@operator("BatchMatMul(self, mat2, out, cubeMathType)", dtypes=FLOATS, blocked="mat2")
def bmm(input: View, mat2: View, *, cube_math_type: int = 0) -> Node:
    """The products of two batches of matrices. A batch of one broadcasts."""
    _ranks((input, 3), (mat2, 3))
    return product_node(input, mat2, cube_math_type)


@operator("Mv(self, vec, out, cubeMathType)", dtypes=FLOATS, blocked="input")
def mv(input: View, vec: View, *, cube_math_type: int = 0) -> Node:
    """The product of a matrix and a vector."""
    _ranks((input, 2), (vec, 1))
    if input.blocked:
        return product_node(vec, input, cube_math_type, transposed=True)
    return product_node(input, vec, cube_math_type)


@operator("Dot(self, tensor, out)", dtypes=FLOATS)
def dot(input: View, tensor: View) -> Node:
    """The inner product of two vectors."""
    _ranks((input, 1), (tensor, 1))
    return product_node(input, tensor, 0)


@operator(dtypes=FLOATS, blocked="weight")
def linear(input: View, weight: View, bias: View | None = None) -> Node:
    """`input @ weight.T + bias`."""
    check_rank(as_matrix(weight)[0], 1, 2)
    return product_node(input, weight, 0, PLAIN.after_bias(bias), transposed=True)


@operator(
    "Addmm(self, mat1, mat2, beta, alpha, out, cubeMathType)",
    dtypes=FLOATS, inplace=True, blocked="mat2",
)  # fmt: skip
def addmm(
    input: View, mat1: View, mat2: View, *,
    beta: Scalar = 1, alpha: Scalar = 1, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """`beta * input + alpha * mat1 @ mat2`. If beta is 0, a NaN in `input` does not spread."""
    _ranks((mat1, 2), (mat2, 2))
    return product_node(mat1, mat2, cube_math_type, _blending(input, beta, alpha))


@operator("Addmv(self, mat, vec, alpha, beta, out, cubeMathType)", dtypes=FLOATS)
def addmv(
    input: View, mat: View, vec: View, *,
    beta: Scalar = 1, alpha: Scalar = 1, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """`beta * input + alpha * mat @ vec`. The C form takes alpha before beta."""
    _ranks((mat, 2), (vec, 1))
    return product_node(mat, vec, cube_math_type, _blending(input, beta, alpha))


@operator(
    "Baddbmm(self, batch1, batch2, beta, alpha, out, cubeMathType)", dtypes=FLOATS, inplace=True
)
def baddbmm(
    input: View, batch1: View, batch2: View, *,
    beta: Scalar = 1, alpha: Scalar = 1, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """`addmm` for each matrix of a batch."""
    _batches(batch1, batch2)
    return product_node(batch1, batch2, cube_math_type, _blending(input, beta, alpha))


@operator("Addbmm(self, batch1, batch2, beta, alpha, out, cubeMathType)", dtypes=FLOATS)
def addbmm(
    input: View, batch1: View, batch2: View, *,
    beta: Scalar = 1, alpha: Scalar = 1, cube_math_type: int = 0,
) -> Node:  # fmt: skip
    """`beta * input + alpha *` the sum of a batch's products."""
    _batches(batch1, batch2)
    may_round(cube_math_type)
    shape, epilogue = product_shape(batch1, batch2)[1:], _blending(input, beta, alpha)
    check_expands(input, shape)

    def lower(plan: Plan, out: View) -> None:
        engine.summed_products(plan, out, batch1, batch2, epilogue)

    return Node([Result(shape, product_type(batch1, batch2, input))], lower, widens=True)


@operator("Addr(self, vec1, vec2, beta, alpha, out)", dtypes=STANDARD, inplace=True)
def addr(input: View, vec1: View, vec2: View, *, beta: Scalar = 1, alpha: Scalar = 1) -> Node:
    """`beta * input + alpha *` the outer product of two vectors."""
    _ranks((vec1, 1), (vec2, 1))
    check_expands(input, (vec1.size, vec2.size))
    dtype = result_type(input, vec1, vec2)
    for factor in (beta, alpha):
        fits = factor.dtype.rung <= max(dtype.rung, 1) and (factor.dtype.rung or not dtype.rung)
        require(fits, f"{factor.name} is a {factor.dtype}, but the result is {dtype.acl_name}")

    def outer(addend: Value, x: Value, y: Value, beta: Value, alpha: Value) -> Value:
        return where(beta == 0, alpha * x * y, beta * addend + alpha * x * y)

    node = pointwise(outer, input, vec1.unsqueeze(1), vec2, beta, alpha, dtype=dtype)
    return Node(node.results, node.lower, in_place=[input], converts=True)


@operator("MatmulWeightNz(self, other, out, cubeMathType)", dtypes=FLOATS, blocked="other")
def _matmul_weight_nz(input: View, other: View, cube_math_type: int) -> Node:
    """`matmul`, for an `other` that must be in FRACTAL_NZ."""
    return matmul(input, check_blocked(other), cube_math_type=cube_math_type)


@operator("BatchMatMulWeightNz(self, mat2, out, cubeMathType)", dtypes=FLOATS, blocked="mat2")
def _bmm_weight_nz(input: View, mat2: View, cube_math_type: int) -> Node:
    """`bmm`, for a `mat2` that must be in FRACTAL_NZ."""
    return bmm(input, check_blocked(mat2), cube_math_type=cube_math_type)


@operator(
    "AddmmWeightNz(self, mat1, mat2, beta, alpha, out, cubeMathType)", dtypes=FLOATS, blocked="mat2"
)
def _addmm_weight_nz(
    input: View, mat1: View, mat2: View, beta: Scalar, alpha: Scalar, cube_math_type: int
) -> Node:
    """`addmm`, for a `mat2` that must be in FRACTAL_NZ."""
    weight = check_blocked(mat2)
    return addmm(input, mat1, weight, beta=beta, alpha=alpha, cube_math_type=cube_math_type)


@operator(
    "TransMatmulWeight(selfRef: Updated)", dtypes=tuple(STRIP_WIDTHS), returns="", blocked="weight"
)
def _trans_matmul_weight(weight: Updated) -> Node:
    """Rewrites a matrix without gaps in FRACTAL_NZ, in place.

    Its memory must have the bytes that `aclnnCalculateMatmulWeightSizeV2` gives for the matrix as
    it is stored. Phase one changes the descriptor's format. On the null stream, phase two waits.
    """
    _ranks((check_blocked(weight), 2))
    return Node([], lambda plan: to_strips(plan, weight))


def _rows(tensor: Any) -> Any:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def _scaled_product(a: Any, b: Any, alpha: Any) -> Any:
    """A 16-bit product could overflow before a small alpha applies."""
    return a @ b if is_constant(alpha) and alpha == 1 else (widened(a) @ b) * alpha


def _summable(g: Any, factor: Any) -> Any:
    """The gradient of a product, in float32 if parts for a broadcast factor are yet to be added."""
    return widened(g) if math.prod(g.shape[:-2]) > math.prod(factor.shape[:-2]) else g


def _of_left(g: Any, a: Any, b: Any) -> Any:
    """The gradient of `a @ b` for `a`."""
    if b.ndim == 1:
        return g[..., None] * b
    return _summable(g if a.ndim > 1 or b.ndim == 2 else g[..., None, :], a) @ b.mT


def _of_right(g: Any, a: Any, b: Any) -> Any:
    """Likewise for `b`. If a batch shares it, one product sums over the batch too."""
    if b.ndim == 1:
        return g.ravel() @ _rows(a)
    if a.ndim == 1:
        return a[:, None] * g[..., None, :]
    return _rows(a).T @ _rows(g) if b.ndim == 2 else a.mT @ _summable(g, b)


gradient(
    matmul,
    input=lambda g, input, other: _of_left(g, input, other),
    other=lambda g, input, other: _of_right(g, input, other),
)
gradient(mm, input=lambda g, mat2: g @ mat2.T, mat2=lambda g, input: input.T @ g)
gradient(
    bmm,
    input=lambda g, input, mat2: _of_left(g, input, mat2),
    mat2=lambda g, input, mat2: _of_right(g, input, mat2),
)
gradient(mv, input=lambda g, vec: g[:, None] * vec, vec=lambda g, input: g @ input)
gradient(dot, input=lambda g, tensor: g * tensor, tensor=lambda g, input: g * input)
gradient(
    linear,
    input=lambda g, input, weight: _of_left(g, input, weight.T),
    weight=lambda g, input, weight: (_rows(g).T if weight.ndim > 1 else g.ravel()) @ _rows(input),
    bias=lambda g: g,
)
gradient(
    addmm,
    input=lambda g, beta: scaled(g, beta),
    mat1=lambda g, mat2, alpha: _scaled_product(g, mat2.T, alpha),
    mat2=lambda g, mat1, alpha: _scaled_product(mat1.T, g, alpha),
)
gradient(
    addmv,
    input=lambda g, beta: scaled(g, beta),
    mat=lambda g, vec, alpha: scaled(g, alpha)[:, None] * vec,
    vec=lambda g, mat, alpha: _scaled_product(g, mat, alpha),
)
for _batched in (baddbmm, addbmm):
    gradient(
        _batched,
        input=lambda g, beta: scaled(g, beta),
        batch1=lambda g, batch2, alpha: _scaled_product(g, batch2.mT, alpha),
        batch2=lambda g, batch1, alpha: _scaled_product(batch1.mT, g, alpha),
    )
wide_gradient(
    addr,
    input=lambda g, beta: scaled(g, beta),
    vec1=lambda g, vec2, alpha: scaled(g @ alike(vec2, g), alpha),
    vec2=lambda g, vec1, alpha: scaled(alike(vec1, g) @ g, alpha),
)
