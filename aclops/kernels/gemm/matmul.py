"""GEMM for mm, matmul, linear and their kin, in any layout: picks the way round and the driver."""

from __future__ import annotations

import math
from collections.abc import Callable

from aclops.codegen.dsl import DType, Plan, View, lanes_of, merge_axes
from aclops.kernels.gemm import direct, streamed
from aclops.kernels.gemm.boxes import DEPTH
from aclops.kernels.gemm.coded import Coded
from aclops.kernels.gemm.contract import contract
from aclops.kernels.gemm.contraction import Contraction
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.formats import Weights
from aclops.kernels.gemm.fractal import Strips, multiply_strips
from aclops.kernels.gemm.microkernels import microkernel_for
from aclops.kernels.gemm.patches import Reach
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total

_DECODING_ROWS = 8
_AXPY_ROWS = 4  # for more, a constant with contiguous rows is better packed
_DOT_ROWS = 12  # up to so many, dot products beat a transposition
_SWAPPED_VECTORS, _SWAPPED_BYTES = 4, 1024  # the most in a column of the output; the least in B's
_PACKING_SIDE, _PACKING_WORK = 32, 1 << 19  # the least lengths, and multiply-adds, for a small B


def transposed(view: View) -> View:
    return view.move(view.ndim - 1, view.ndim - 2)


def _merged_batches(views: list[View]) -> list[View]:
    batches = merge_axes(*(view.strided(view.shape[:-2], view.strides[:-2]) for view in views))
    return [
        view.strided((*batch.shape, *view.shape[-2:]), (*batch.strides, *view.strides[-2:]))
        for view, batch in zip(views, batches, strict=True)
    ]


def _with_more_rows(b: View, *others: View) -> list[View]:
    """Matrices that all meet the same B become the rows of one, where their layouts allow."""
    while b.ndim > 2 and not b.strides[-3]:
        shapes = [(*v.shape[:-3], math.prod(v.shape[-3:-1]), v.shape[-1]) for v in others]
        if not all(view.can_reshape(shape) for view, shape in zip(others, shapes, strict=True)):
            break
        b = b.select(b.ndim - 3, 0)
        others = tuple(view.reshape(shape) for view, shape in zip(others, shapes, strict=True))
    return [b, *others]


def _is_better_transposed(out: View, a: View, b: View) -> bool:
    """Whether to compute the transposed product, whose vectors run along the rows of this one."""
    (rows, columns), lanes = out.shape[-2:], lanes_of(out.dtype)
    if 2 * columns <= lanes and rows > columns:
        return a.strides[-2] == 1 or (a.strides[-1] == 1 and a.shape[-1] >= 2 * lanes)
    if columns <= streamed.FEW_ROWS < rows and not direct.is_small(b):
        return 1 in a.strides[-2:]
    is_thin = rows <= streamed.FEW_ROWS < columns
    return abs(out.strides[-2]) < abs(out.strides[-1]) and not is_thin


def _five_axes(view: View) -> View:
    for _ in range(3):
        view = view.unsqueeze(view.ndim - 2)
    return view


def as_contraction(
    out: View, a: View, b: View, epilogue: Epilogue,
    coded: Callable[[int, int], Coded] | None = None,
) -> Contraction:  # fmt: skip
    reaches = [Reach(), Reach(), Reach(), Reach(DEPTH - 1), Reach(2 * DEPTH - 1)]
    out, a, b = map(_five_axes, (out, a, b))
    return Contraction(out, a, reaches, b, None, epilogue.viewed(_five_axes), coded=coded)


def _has_words(out: View, a: View, b: View) -> bool:
    return microkernel_for(a.dtype, b.dtype, out.dtype.compute).kr > 1


def _is_direct(out: View, a: View, b: View) -> bool:
    """Whether each product is too small to pay for packing B."""
    if not (direct.is_small(b) and a.dtype.is_float):
        return False
    sides = a.shape[-2], *b.shape[-2:]
    is_light = math.prod(sides) < _PACKING_WORK and not _has_words(out, a, b)
    return is_light or any(side < _PACKING_SIDE for side in sides)


def _has_columns(b: View) -> bool:
    return b.strides[-2] == 1 and b.strides[-1] != 1


def _streams(plan: Plan, out: View, a: View, b: View) -> bool:
    """Whether reading a large B once, where it lies, beats packing it."""
    rows, is_dense = a.shape[-2], 1 in b.strides[-2:] or b.shape[-1] == 1
    if rows > streamed.FEW_ROWS or direct.is_small(b) or not is_dense:
        return False
    if not _has_columns(b):
        return rows <= (_AXPY_ROWS if plan.is_constant(b) else _DECODING_ROWS)
    if plan.is_constant(b):
        return rows <= _DECODING_ROWS
    return rows <= _DOT_ROWS or _has_words(out, a, b)


def _is_better_swapped(plan: Plan, a: View, b: View, sums: DType) -> bool:
    """Whether to transpose a few rows of A and of the output, and not all the columns of B.

    In the transposed product B is the left operand, whose words are broadcast as they lie.
    """
    (rows, depth), size = a.shape[-2:], microkernel_for(a.dtype, b.dtype, sums).left.size
    if not _has_columns(b) or plan.is_constant(b) or size != b.dtype.size:
        return False
    is_few = rows <= _SWAPPED_VECTORS * lanes_of(sums) and 2 * rows <= b.shape[-1]
    return is_few and depth * size >= _SWAPPED_BYTES


def matmul(
    plan: Plan, out: View, a: View, b: View, epilogue: Epilogue = PLAIN,
    strips: Strips | None = None,
) -> None:  # fmt: skip
    """out = epilogue(a @ b), for tensors of rank 2 or more.

    They are floats with one compute type. Or `a` and `b` are int8: then the epilogue gets int32
    sums, and the output has any dtype. The batch axes of `a` and `b`, and the epilogue's sources,
    broadcast to the output. `strips` are those of a `b` in FRACTAL_NZ.
    """
    epilogue = epilogue.of(a)
    if not (out.size and a.size):
        epilogue.fill(plan, out)
        return
    a, b = (view.expand((*out.shape[:-2], *view.shape[-2:])) for view in (a, b))
    sources = [source.expand(out.shape) for source in epilogue.sources]
    b, a, out, *sources = _with_more_rows(*_merged_batches([b, a, out, *sources]))
    epilogue = epilogue._replace(sources=sources)
    if strips:
        if a.shape[-2] <= streamed.FEW_ROWS:
            streamed.multiply(plan, out, a, Weights(b, strips.axis == -2, strips), epilogue)
        else:
            multiply_strips(plan, out, a, b, strips, epilogue, matmul)
        return
    if out.shape[-2:] == (1, 1) and not epilogue.is_integer:
        reduce_axes(
            plan, total(out.dtype.compute), [out.unsqueeze(out.ndim)],
            [a.unsqueeze(a.ndim - 1), transposed(b).unsqueeze(b.ndim - 2)], (out.ndim,),
            terms=lambda x, y: x * y, finish=epilogue.expression,
            extras=[source.unsqueeze(out.ndim) for source in sources], name="dot product",
        )  # fmt: skip
        return
    if not epilogue.is_integer and _is_better_transposed(out, a, b):
        out, a, b = transposed(out), transposed(b), transposed(a)
        epilogue = epilogue.viewed(transposed)
    if _streams(plan, out, a, b):
        streamed.multiply(plan, out, a, Weights(b, _has_columns(b)), epilogue)
    elif _is_direct(out, a, b):
        direct.multiply_directly(plan, out, a, b, epilogue)
    else:
        if _is_better_swapped(plan, a, b, epilogue.sums(out)):
            out, a, b = transposed(out), transposed(b), transposed(a)
            epilogue = epilogue.viewed(transposed)
        contract(plan, as_contraction(out, a, b, epilogue), "product")


def summed_products(plan: Plan, out: View, a: View, b: View, epilogue: Epilogue) -> None:
    """out = epilogue(the sum of a[i] @ b[i])."""
    epilogue = epilogue.viewed(lambda source: source.expand(out.shape))
    if not (out.size and a.size):
        epilogue.fill(plan, out)
        return
    reaches = [Reach(), Reach(), Reach(2 * DEPTH - 2), Reach(DEPTH - 1), Reach(2 * DEPTH - 1)]
    a, b = (view.expand((1, 1, *view.shape)) for view in (a, b))
    work = Contraction(_five_axes(out), a, reaches, b, None, epilogue.viewed(_five_axes))
    contract(plan, work, "summed products")
