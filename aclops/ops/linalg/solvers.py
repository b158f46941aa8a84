"""Inverses, determinants, Cholesky factors and triangular systems."""

from __future__ import annotations

from typing import Any

from aclops.codegen.math.logarithm import log
from aclops.codegen.target import lanes_of
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import FLOATS
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense_output, number, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.gemm.matmul import transposed
from aclops.kernels.gemm.panels import packed_columns, unpack_columns
from aclops.kernels.iter.expression import positions
from aclops.kernels.linalg import getrf, methods, potrf, small, trsm
from aclops.kernels.linalg.rows import panel_vectors
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import product, together, total
from aclops.ops.checks import require, same_dtype
from aclops.ops.declare import operator
from aclops.ops.gradients import F, wide_gradient
from aclops.ops.linalg import batches
from aclops.ops.linalg.batches import count_of, read, written


def _panels(plan: Plan, input: View) -> View:
    width = panel_vectors(input.shape[-1]) * lanes_of(input.dtype)
    return packed_columns(plan, transposed(input), width)


def _invert_large(plan: Plan, out: View, input: View, fault: str) -> None:
    a = _panels(plan, input)
    b, places = plan.scratch(a.shape, a.dtype), positions(a.shape[-3:], (-a.shape[-1], 1, -1))
    map_elements(plan, lambda place: place == 0, [b], [places], name="identity")
    getrf.eliminate(plan, a, b)
    u, y = (plan.scratch(input.shape, a.dtype) for _ in range(2))
    with plan.together():
        unpack_columns(plan, transposed(u), a)
        unpack_columns(plan, transposed(y), b)
    with written(plan, out) as x:
        trsm.solve(plan, x, read(plan, u), read(plan, y), upper=True, unit=False, fault=fault)


@operator("Inverse(self, out)", dtypes=FLOATS)
def inverse(input: View) -> Node:
    """The inverse of each matrix. A singular one is an error at the synchronise.

    All the factorisations take 16-bit floats, which they compute in float32, but no complex
    numbers. Their errors count a batch's matrices in row-major order. A matrix must have fewer
    than 2^31 elements.
    """
    batches.check_matrices(input, square=True)
    n, is_small = input.shape[-1], batches.is_small(input)
    fault = batches.failure(input, "is singular")

    def lower(plan: Plan, out: View) -> None:
        if not is_small:
            _invert_large(plan, out, input, fault)
            return
        with written(plan, out) as a:
            group = small.Group(plan, input.dtype)
            panels = group.panel(n, n, read(plan, input)), group.panel(n, n, target=a)
            group.run(methods.invert, *panels, fault=fault)

    return Node([Result(input.shape, input.dtype)], lower)


def _sign_and_log(diagonal: Value, pivot: Value, row: Value) -> tuple[Value, Value]:
    sign = methods.sign_of(diagonal)
    return where(pivot == row, sign, -sign), log(abs(diagonal))


@operator("Slogdet(self, sign: Out, logabsdet: Out)", dtypes=FLOATS, returns="sign, logabsdet")
def slogdet(input: View) -> Node:
    """The sign of each determinant and the logarithm of its size: 0 and -inf if it is singular."""
    batches.check_matrices(input, square=True)
    n, count, dtype = input.shape[-1], count_of(input), input.dtype.compute
    is_small = batches.is_small(input)

    def lower(plan: Plan, sign: View, logabsdet: View) -> None:
        if not n:
            copy(plan, sign, number(plan, 1, dtype))
            zero(plan, logabsdet)
            return
        with dense_output(plan, sign) as signs, dense_output(plan, logabsdet) as logs:
            outputs = [signs.reshape((count,)), logs.reshape((count,))]
            if is_small:
                group = small.Group(plan, dtype)
                a = group.panel(n, n, read(plan, input))
                group.run(
                    methods.log_determinant, a, *(group.panel(1, 1, None, v) for v in outputs)
                )
                return
            found = getrf.eliminate(plan, _panels(plan, input))
            reduce_axes(
                plan, together(product(dtype), total(dtype)), outputs,
                [*(view.reshape((count, n)) for view in found), positions((n,))], (1,),
                terms=_sign_and_log, finish=lambda sign, size: (sign + 0, size), work=30,
                name="determinant",
            )  # fmt: skip

    return Node([Result(input.shape[:-2], input.dtype)] * 2, lower)


@operator("LinalgCholesky(self, upper, out)", dtypes=FLOATS)
def cholesky(input: View, upper: bool = False) -> Node:
    """The lower or upper Cholesky factor of each matrix, from that triangle of it alone.

    One that is not positive-definite is an error at the synchronise. See `inverse` for the limits.
    """
    batches.check_matrices(input, square=True)
    n, is_small = input.shape[-1], batches.is_small(input)
    fault = batches.failure(input, "is not positive-definite")

    def lower(plan: Plan, out: View) -> None:
        if not is_small:
            factor, source = (view if upper else transposed(view) for view in (out, input))
            potrf.factorise(plan, factor, source, fault)
            return
        with written(plan, out) as a:
            group = small.Group(plan, input.dtype)
            panel = group.panel(n, n, read(plan, input), a)
            group.run(methods.cholesky, transposed(panel) if upper else panel, fault=fault)

    return Node([Result(input.shape, input.dtype)], lower)


@operator(
    "TriangularSolve(self, A=A, upper, transpose, unitriangular, X: Out, M: Out)",
    dtypes=FLOATS,
    returns="solution, cloned_coefficient",
)
def triangular_solve(
    input: View, A: View, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Node:
    """X with `A @ X = input` for a triangle of A, and a copy of A. The batches broadcast.

    A zero on the diagonal is an error at the synchronise, where PyTorch gives infinities. See
    `inverse` for the limits.
    """
    batches.check_matrices(input)
    batches.check_matrices(A, square=True)
    same_dtype(input, A)
    n, k = input.shape[-2:]
    require(A.shape[-1] == n, f"{A.name} {A.shape} and {input.name} {input.shape} differ in rows")
    shape = broadcast(*(view.strided(view.shape[:-2], view.strides[:-2]) for view in (input, A)))
    left, right = A.expand((*shape, n, n)), input.expand((*shape, n, k))
    is_small = batches.is_small(left, k)
    fault = batches.failure(A, "is singular")

    def solve_small(plan: Plan, a: View, x: View) -> None:
        group = small.Group(plan, input.dtype)
        a, b = group.panel(n, n, a), group.panel(n, k, read(plan, right), x)
        a = transposed(a) if transpose else a
        if upper == transpose:
            a, b = a.flip(0).flip(1), b.flip(0)
        group.run(lambda *rest: methods.substitute(*rest, unit=unitriangular), a, b, fault=fault)

    def solve_in_strips(plan: Plan, a: View, x: View) -> None:
        a, b = transposed(a) if transpose else a, read(plan, right)
        trsm.solve(plan, x, a, b, upper=upper != transpose, unit=unitriangular, fault=fault)

    def lower(plan: Plan, solution: View, clone: View) -> None:
        copy(plan, clone, left)
        if solution.size:
            a = read(plan, clone if clone.is_contiguous else left)
            with written(plan, solution) as x:
                (solve_small if is_small else solve_in_strips)(plan, a, x)

    return Node([Result(right.shape, input.dtype), Result(left.shape, input.dtype)], lower)


def _cholesky_gradient(g: Any, out: Any, upper: bool) -> Any:
    g, factor = (g.mT, out.mT) if upper else (g, out)
    lower, undone = F.tril(factor.mT @ F.tril(g)), F.inverse(factor)
    return undone.mT @ ((lower + F.tril(lower, -1).mT) * 0.5) @ undone


wide_gradient(inverse, input=lambda g, out: -(out.mT @ g @ out.mT), unrounded=True)
wide_gradient(
    slogdet,
    input=lambda grads, input: (
        None if grads[1] is None else grads[1][..., None, None] * F.inverse(input).mT
    ),
)
wide_gradient(cholesky, input=_cholesky_gradient, unrounded=True)
