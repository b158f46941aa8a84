"""GEMM for mm, matmul, linear and their kin, in any layout: picks the way round and the driver."""

from __future__ import annotations

import math

from aclops.codegen.dsl import Plan, View, lanes_of, merge_axes
from aclops.kernels.gemm import direct
from aclops.kernels.gemm.boxes import DEPTH
from aclops.kernels.gemm.contract import contract
from aclops.kernels.gemm.contraction import Contraction
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.fractal import Strips, multiply_strips
from aclops.kernels.gemm.patches import Reach
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import total

_MAX_STREAMED_ROWS = 4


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
    if columns <= direct.FEW_ROWS < rows and not direct.is_small(b):
        return 1 in a.strides[-2:]
    is_thin = rows <= direct.FEW_ROWS < columns
    return abs(out.strides[-2]) < abs(out.strides[-1]) and not is_thin


def _five_axes(view: View) -> View:
    for _ in range(3):
        view = view.unsqueeze(view.ndim - 2)
    return view


def matmul(
    plan: Plan, out: View, a: View, b: View, epilogue: Epilogue = PLAIN,
    strips: Strips | None = None,
) -> None:  # fmt: skip
    """out = epilogue(a @ b), for float tensors of rank 2 or more with one compute type.

    The batch axes of `a` and `b`, and the epilogue's sources, broadcast to the output.
    `strips` are those of a `b` in FRACTAL_NZ.
    """
    if not (out.size and a.size):
        epilogue.fill(plan, out)
        return
    a, b = (view.expand((*out.shape[:-2], *view.shape[-2:])) for view in (a, b))
    sources = [source.expand(out.shape) for source in epilogue.sources]
    b, a, out, *sources = _with_more_rows(*_merged_batches([b, a, out, *sources]))
    epilogue = epilogue._replace(sources=sources)
    if strips:
        multiply_strips(plan, out, a, b, strips, epilogue, matmul)
        return
    if out.shape[-2:] == (1, 1):
        reduce_axes(
            plan, total(out.dtype.compute), [out.unsqueeze(out.ndim)],
            [a.unsqueeze(a.ndim - 1), transposed(b).unsqueeze(b.ndim - 2)], (out.ndim,),
            terms=lambda x, y: x * y, finish=epilogue.expression,
            extras=[source.unsqueeze(out.ndim) for source in sources], name="dot product",
        )  # fmt: skip
        return
    if _is_better_transposed(out, a, b):
        out, a, b = transposed(out), transposed(b), transposed(a)
        epilogue = epilogue.viewed(transposed)
    # With more rows than a tile has, panels that are packed once beat a matrix read in place.
    is_packed = plan.is_constant(b) and a.shape[-2] > _MAX_STREAMED_ROWS and not direct.is_small(b)
    if direct.suits(a, b) and not is_packed:
        direct.multiply_directly(plan, out, a, b, epilogue)
        return
    reaches = [Reach(), Reach(), Reach(), Reach(DEPTH - 1), Reach(2 * DEPTH - 1)]
    work = Contraction(
        _five_axes(out), _five_axes(a), reaches, _five_axes(b), None, epilogue.viewed(_five_axes)
    )
    contract(plan, work, "product")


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
