"""Inverses, determinants, Cholesky factors and triangular systems."""

from __future__ import annotations

from typing import Any

from aclops.codegen.math.logarithm import log
from aclops.codegen.value import Value
from aclops.codegen.vector import isnan, where
from aclops.core.dtypes import FLOATS, INT32
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast
from aclops.core.view import View
from aclops.kernels.elementwise.copy import copy, dense_output, number, zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.gemm.matmul import transposed
from aclops.kernels.iter.expression import fail_where, positions
from aclops.kernels.linalg import methods, small, trsm
from aclops.kernels.linalg.lapack import Batch
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import product, together, total
from aclops.ops.checks import require, same_dtype
from aclops.ops.declare import operator
from aclops.ops.gradients import F, wide_gradient
from aclops.ops.linalg import batches
from aclops.ops.linalg.batches import count_of, read, written

_BLOCK = 64  # LAPACK's work arrays have this many columns


def _diagonals(a: View) -> View:
    return a.strided(a.shape[:2], (a.strides[0], a.strides[1] + a.strides[2]))


@operator("Inverse(self, out)", dtypes=FLOATS)
def inverse(input: View) -> Node:
    """The inverse of each matrix. A singular one is an error at the synchronise.

    All the factorisations take 16-bit floats, which they compute in float32, but no complex
    numbers. Their errors count a batch's matrices in row-major order. Beyond 16 rows or columns
    they may need LAPACK, from the extra `linalg`. A matrix must then have fewer than 2^31
    elements, and the last bits may depend on the thread count. While LAPACK runs, the thread
    count of SciPy's OpenBLAS is lowered to ours, or to 1 for a batch.
    """
    batches.check_matrices(input, square=True)
    n, is_small = input.shape[-1], batches.is_small(input)
    fault = batches.failure(input, "is singular")

    def lower(plan: Plan, out: View) -> None:
        with written(plan, out, by_lapack=not is_small) as a:
            if is_small:
                group = small.Group(plan, input.dtype)
                panels = group.panel(n, n, read(plan, input)), group.panel(n, n, target=a)
                group.run(methods.invert, *panels, fault=fault)
                return
            # LAPACK sees each matrix transposed, and so the inverse too.
            batch = Batch(plan, count_of(input), a.dtype)
            pivots, codes = batch.each(n, INT32), batch.each(1, INT32)
            copy(plan, a.reshape(input.shape), input)
            batch.run("getrf", n**3, n, n, a, n, pivots, codes)
            batches.fail_if_set(plan, codes, fault)
            batch.run("getri", 2 * n**3, n, a, n, pivots, batch.work(_BLOCK * n), _BLOCK * n, codes)

    return Node([Result(input.shape, input.dtype)], lower)


def _sign_and_log(diagonal: Value, pivot: Value, row: Value) -> tuple[Value, Value]:
    sign = methods.sign_of(diagonal)
    return where(pivot == row.to(INT32), sign, -sign), log(abs(diagonal))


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
            batch, a = Batch(plan, count, dtype), batches.copied(plan, input)
            pivots = batch.each(n, INT32)
            batch.run("getrf", n**3, n, n, a, n, pivots, batch.work(1, INT32))
            reduce_axes(
                plan, together(product(dtype), total(dtype)), outputs,
                [_diagonals(a), pivots, positions((n,), start=1)], (1,),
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
        with written(plan, out, by_lapack=not is_small) as a:
            if is_small:
                group = small.Group(plan, input.dtype)
                panel = group.panel(n, n, read(plan, input), a)
                group.run(methods.cholesky, transposed(panel) if upper else panel, fault=fault)
                return
            batch = Batch(plan, count_of(input), a.dtype)
            codes, last = batch.each(1, INT32), _diagonals(a).narrow(1, n - 1, 1)
            batches.copy_triangle(plan, a.reshape(input.shape), input, upper)
            batch.run("potrf", n**3 / 2, "L" if upper else "U", n, a, n, codes)
            # OpenBLAS lets a NaN through, but any NaN reaches the last element.
            map_elements(plan, lambda code, x: where(isnan(x), 1, code), [codes], [codes, last])
            batches.fail_if_set(plan, codes, fault)

    return Node([Result(input.shape, input.dtype)], lower)


def _nonzero(diagonal: Value, number: Value) -> Value:
    fail_where(diagonal == 0, number)
    return diagonal


@operator(
    "TriangularSolve(self, A=A, upper, transpose, unitriangular, X: Out, M: Out)",
    dtypes=FLOATS,
    returns="solution, cloned_coefficient",
)
def triangular_solve(
    input: View, A: View, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Node:
    """X with `A @ X = input` for a triangle of A, and a copy of A. The batches broadcast.

    A zero on the diagonal is an error at the synchronise, where PyTorch gives infinities. Up to
    128 rows need no LAPACK. See `inverse` for the limits.
    """
    batches.check_matrices(input)
    batches.check_matrices(A, square=True)
    same_dtype(input, A)
    n, k = input.shape[-2:]
    require(A.shape[-1] == n, f"{A.name} {A.shape} and {input.name} {input.shape} differ in rows")
    shape = broadcast(*(view.strided(view.shape[:-2], view.strides[:-2]) for view in (input, A)))
    left, right = A.expand((*shape, n, n)), input.expand((*shape, n, k))
    by_lapack = n > trsm.MAX_ORDER and bool(k) and not batches.is_small(left, k)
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

    def solve_large(plan: Plan, a: View, x: View) -> None:
        batch = Batch(plan, count_of(a), a.dtype)
        if not unitriangular:
            sources = _diagonals(a), positions((batch.count, 1))
            map_elements(plan, _nonzero, [batch.each(n)], sources, fault=fault, name="check")
        copy(plan, x.reshape(right.shape), right)
        # The BLAS sees both transposed, so A is on the right.
        part, diagonal = "L" if upper else "U", "U" if unitriangular else "N"
        if k == 1:
            batch.run("trsv", n * n, part, "N" if transpose else "T", diagonal, n, a, n, x, 1)
        else:
            turn = "T" if transpose else "N"
            batch.run("trsm", n * n * k, "R", part, turn, diagonal, k, n, 1.0, a, n, x, k)

    def lower(plan: Plan, solution: View, clone: View) -> None:
        copy(plan, clone, left)
        if solution.size:
            source = clone if clone.is_contiguous else left
            a = (batches.copied if by_lapack else read)(plan, source)
            own = solve_small if small.suits(count_of(left), n, max(n, k)) else solve_in_strips
            with written(plan, solution, by_lapack=by_lapack) as x:
                (solve_large if by_lapack else own)(plan, a, x)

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
