"""Distances between the rows of matrices."""

from __future__ import annotations

from aclops.codegen.control import Var, loop, vectors, when
from aclops.codegen.halves import rounded
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.target import lanes_of
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import any_lane, copysign, fold, iota, lane, muladd, sqrt, where
from aclops.core.dtypes import FLOATS, INT64, DType
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.copy import dense, dense_output, number, zero
from aclops.kernels.elementwise.map import identity, map_elements
from aclops.kernels.gemm.epilogue import Epilogue
from aclops.kernels.gemm.matmul import matmul, transposed
from aclops.kernels.iter.expression import Expression, Position, active
from aclops.kernels.linalg.distances import Norm, distances, power
from aclops.kernels.linalg.methods import sign_of
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total
from aclops.ops.checks import check_rank, check_shape, require, same_dtype
from aclops.ops.declare import operator
from aclops.ops.gradients import F, gradient
from aclops.ops.linalg.batches import check_matrices

_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)
# A product is faster only with this many rows on both sides, and this many columns.
_PRODUCT_ROWS, _PRODUCT_DEPTH = 26, 64
_MOST_CANCELLED = 64  # the two squared norms over a squared distance that a product may give
_FEW_ROWS = 4  # they do not pay for packing the others


def _check_order(p: float) -> None:
    require(p >= 0, f"p is {p}, but must be 0 or more")


def _shape(x1: View, x2: View, p: float) -> Shape:
    _check_order(p)
    check_matrices(x1)
    check_matrices(x2)
    same_dtype(x1, x2)
    require(
        x1.shape[-1] == x2.shape[-1],
        f"{x1.name} {x1.shape} and {x2.name} {x2.shape} differ in the length of their rows",
    )
    batch = broadcast(*(view.strided(view.shape[:-2], view.strides[:-2]) for view in (x1, x2)))
    return (*batch, x1.shape[-2], x2.shape[-2])


def _paired(x1: View, x2: View) -> list[View]:
    """With the axes (..., row of x1, row of x2, column)."""
    return [x1.unsqueeze(x1.ndim - 1), x2.unsqueeze(x2.ndim - 2)]


def _squared_distance(x: Ptr, y: Ptr, depth: Value) -> Value:
    compute = x.dtype.compute
    summed = Var(constant(0, compute, lanes_of(compute)))
    for i, mask in vectors(depth, lanes_of(compute)):
        gap = (x + i).load(lanes_of(compute), mask) - (y + i).load(lanes_of(compute), mask)
        summed.value = muladd(gap, gap, summed.value)
    return fold(summed.value, lambda a, b: a + b)


def _from_product(dtype: DType) -> Expression:
    """Where the terms cancel, it goes back to the two rows, which have this dtype."""

    def distance(sums: Value, left: Value, right: Value, *rows: Value) -> Value:
        squared = Var(muladd(sums, -2, left + right))
        is_close = active(~(squared.value * _MOST_CANCELLED > left + right))
        with when(any_lane(is_close), rare=True):
            for k in loop(0, is_close.lanes):
                with when(lane(is_close, k)):
                    first, second, depth = (lane(value, k) for value in rows[:3])
                    exact = _squared_distance(at(first, dtype), at(second, dtype), depth)
                    squared.value = where(iota(is_close.lanes) == k, exact, squared.value)
        return sqrt(squared.value)

    return distance


def _by_product(plan: Plan, out: View, x1: View, x2: View) -> None:
    dtype, squares, starts = out.dtype.compute, [], []
    x1, x2 = (x if x.strides[-1] == 1 else dense(plan, x) for x in (x1, x2))
    for x in (x1, x2):
        first = x.narrow(x.ndim - 1, 0, 1)
        squares.append(plan.scratch(first.shape, dtype))
        starts.append(plan.scratch(first.shape, INT64))
        reduce_axes(plan, total(dtype), squares[-1:], [x], (x.ndim - 1,), terms=lambda x: x * x)
        map_elements(plan, identity, starts[-1:], [Position(first, x)], name="find the rows")
    sources = [squares[0], transposed(squares[1]), starts[0], transposed(starts[1])]
    # Naming the rows keeps their memory from being reused before the epilogue reads them.
    sources += [plan.constant(x1.shape[-1], INT64), *(x.strided((), ()) for x in (x1, x2))]
    matmul(plan, out, x1, transposed(x2), Epilogue(_from_product(x1.dtype), sources, work=12))


@operator("Cdist(x1, x2, float p, compute_mode, out)", dtypes=FLOATS)
def _cdist(x1: View, x2: View, p: float, compute_mode: int) -> Node:
    """`cdist`, where compute_mode is 0 for a product if it is faster, 1 always and 2 never."""
    shape, norm, depth = _shape(x1, x2, p), Norm.of(p), x1.shape[-1]
    require(0 <= compute_mode <= 2, f"compute_mode is {compute_mode}, but must be 0, 1 or 2")
    is_large = min(shape[-2:]) >= _PRODUCT_ROWS and depth >= _PRODUCT_DEPTH

    def lower(plan: Plan, out: View) -> None:
        a, b = (x.expand((*shape[:-2], *x.shape[-2:])) for x in (x1, x2))
        if not depth:
            zero(plan, out)
        elif p == 2 and (compute_mode == 1 or (compute_mode == 0 and is_large)):
            _by_product(plan, out, x1, x2)
        elif min(shape[-2:]) <= _FEW_ROWS:
            exponent = number(plan, p, out.dtype.compute)
            reduce_axes(
                plan, norm.reducer(exponent.dtype), [out], [*_paired(a, b), exponent], (out.ndim,),
                terms=lambda x, y, p: norm.term(x - y, p), finish=lambda s, p: norm.finish(s, p),
                extras=[exponent], work=norm.work, name="distances",
            )  # fmt: skip
        else:
            with dense_output(plan, out) as target:
                distances(plan, target, a, b, p, is_triangle=False)

    return Node([Result(shape, x1.dtype)], lower)


@operator(dtypes=FLOATS)
def cdist(
    x1: View, x2: View, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary"
) -> Node:
    """The p-norm of the difference of each row of x1 and each row of x2. The batches broadcast.

    For p = 2 a matrix product is taken by default for more than 25 rows on both sides, of 64
    elements or more. Rows so close that it would lose their distance are subtracted instead.
    """
    require(
        compute_mode in _MODES, f"compute_mode is {compute_mode!r}, but must be one of {_MODES}"
    )
    return _cdist(x1, x2, p, _MODES.index(compute_mode))


@operator("Pdist(self, float p, out)", dtypes=FLOATS)
def pdist(input: View, p: float = 2.0) -> Node:
    """The p-norm of the difference of each row of a matrix and each later row."""
    check_rank(input, 2)
    _check_order(p)
    rows, depth = input.shape

    def lower(plan: Plan, out: View) -> None:
        if not depth:
            zero(plan, out)
            return
        with dense_output(plan, out) as target:
            distances(plan, target, input, input, p, is_triangle=True)

    return Node([Result((rows * (rows - 1) // 2,), input.dtype)], lower)


@operator("CdistBackward(grad, x1, x2, cdist, float p, grad_input: Out)", dtypes=FLOATS)
def cdist_backward(grad: View, x1: View, x2: View, cdist: View, p: float) -> Node:
    """The gradient of `cdist` for x1, with the broadcast batch axes.

    As in PyTorch, it has the shape of x1 if the distances or the rows are empty.
    """
    shape, order, dtype = _shape(x1, x2, p), Norm.of(p).order, x1.dtype
    same_dtype(x1, grad, cdist)
    check_shape(grad, shape)
    check_shape(cdist, shape)
    is_empty = not (grad.size and x1.size)

    def term(x: Value, y: Value, weight: Value, distance: Value, p: Value) -> Value:
        difference = x - y
        if order == 2:
            return difference * weight
        if order is None:
            slope = copysign(power(abs(difference) / distance, p - 1), difference)
            return where((difference == 0) | (distance == 0), 0, slope * weight)
        slope = sign_of(difference) * weight
        return slope if order == 1 else where(rounded(abs(difference), dtype) == distance, slope, 0)

    def lower(plan: Plan, out: View) -> None:
        if is_empty or order == 0:
            zero(plan, out)
            return
        weights, exponent = grad, number(plan, p, dtype.compute)
        if order == 2:
            weights = plan.scratch(shape, dtype.compute)
            map_elements(plan, lambda g, d: where(d == 0, 0, g / d), [weights], [grad, cdist])
        distance = exponent if order in (1, 2) else cdist.unsqueeze(len(shape))
        reduce_axes(
            plan, total(dtype.compute), [out],
            [*_paired(x1, x2), weights.unsqueeze(len(shape)), distance, exponent],
            (len(shape) - 1,), terms=term, work=Norm(order).work, name="distance gradient",
        )  # fmt: skip

    return Node([Result(x1.shape if is_empty else (*shape[:-1], x1.shape[-1]), dtype)], lower)


gradient(
    cdist,
    x1=lambda g, out, x1, x2, p: F.cdist_backward(g, x1, x2, out, p),
    x2=lambda g, out, x1, x2, p: F.cdist_backward(g.mT, x2, x1, out.mT, p),
    unrounded=True,
)
