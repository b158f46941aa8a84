"""The QR and singular value decompositions."""

from __future__ import annotations

import math
from contextlib import ExitStack, nullcontext

from aclops.codegen.value import Value
from aclops.core.dtypes import FLOATS, INT32
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View, dense_strides
from aclops.kernels.elementwise.copy import zero
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.gemm.matmul import matmul, transposed
from aclops.kernels.iter.expression import fail_where, positions
from aclops.kernels.linalg import methods, small
from aclops.kernels.linalg.householder import decompose
from aclops.kernels.linalg.lapack import Batch, library
from aclops.kernels.linalg.small import Group
from aclops.ops.checks import require
from aclops.ops.declare import operator
from aclops.ops.linalg import batches
from aclops.ops.linalg.batches import count_of, read, written

_REDUCED, _COMPLETE, _ONLY_R = range(3)
_LONG, _NARROW = 100, 5  # with fewer rows or columns, a QR of our own does not pay
_BLOCK = 64  # LAPACK's work arrays have this many columns


def _result(like: View, *shape: int, by_columns: bool = False) -> Result:
    rank = like.ndim
    order = (*range(rank - 2), rank - 1, rank - 2) if by_columns else None
    return Result((*like.shape[:-2], *shape), like.dtype, order)


def _identity(plan: Plan, out: View) -> None:
    map_elements(plan, lambda offset: offset == 0, [out], [positions(out.shape[-2:], (1, -1))])


def _small_qr(plan: Plan, source: View, q: View | None, r: View) -> None:
    (m, n), group = source.shape[-2:], Group(plan, source.dtype)
    with written(plan, q) if q else nullcontext() as columns, written(plan, r) as triangle:
        a = group.panel(m, n, read(plan, source), triangle)
        basis = group.panel(m, r.shape[-2] if q else 0, target=columns)
        group.run(methods.householder, a, basis, group.panel(1, n))


@operator("LinalgQr(A=input, mode, Q: Out?, R: Out)", dtypes=FLOATS, returns="Q, R")
def _linalg_qr(input: View, mode: int) -> Node:
    """`qr`, where mode is 0 for the reduced form, 1 for the complete one, and 2 for R alone.

    In mode 2, Q is neither checked nor written, and may be null.
    """
    batches.check_matrices(input)
    require(0 <= mode <= 2, f"mode is {mode}, but must be 0 (reduced), 1 (complete) or 2 (r)")
    m, n = input.shape[-2:]
    width = m if mode == _COMPLETE else min(m, n)
    is_small = count_of(input) > 2 and small.suits(count_of(input), m, max(n, width))

    def lower(plan: Plan, q: View | None, r: View) -> None:
        if input.size:
            (_small_qr if is_small else decompose)(plan, input, q, r)
        elif q:
            _identity(plan, q)

    q = None if mode == _ONLY_R else _result(input, m, width)
    return Node([q, _result(input, width, n)], lower)


@operator(dtypes=FLOATS, returns="Q, R")
def qr(input: View, some: bool = True) -> Node:
    """Orthonormal columns Q and an upper triangle R with `Q @ R = input`.

    Q is square unless `some` is set. It takes no complex numbers.
    """
    return _linalg_qr(input, _REDUCED if some else _COMPLETE)


def _finite(x: Value, number: Value) -> Value:
    fail_where(~(abs(x) < math.inf), number)
    return x


def _by_qr(plan: Plan, tall: View, s: View, u: View | None, v: View | None) -> None:
    """LAPACK would take this way too, with a slower QR."""
    shape, dtype = (*tall.shape[:-2], tall.shape[-1], tall.shape[-1]), tall.dtype.compute
    q, inner = u and plan.scratch(tall.shape, dtype), u and transposed(plan.scratch(shape, dtype))
    r = plan.scratch(shape, dtype).named(tall.name)
    decompose(plan, tall, q, r)
    _linalg_svd(r, False, u is not None).lower(plan, s, inner, v)
    if u and q and inner:
        matmul(plan, u, q, inner)


def _svd_work(m: int, n: int, compute_uv: bool, full: bool) -> int:
    """Enough for gesdd to take its blocked methods."""
    k = min(m, n)
    longest = max(m, n) if (full and compute_uv) or max(m, n) < 2 * k else k
    return 4 * k * k * compute_uv + 10 * k + max(m, n) + _BLOCK * (k + longest)


@operator(
    "Svd(A=input, full_matrices, compute_uv, S: Out, U: Out?, V: Out?)",
    dtypes=FLOATS,
    returns="S, U, V",
)
def _linalg_svd(input: View, full_matrices: bool, compute_uv: bool) -> Node:
    """`svd`. Without `compute_uv`, U and V are neither checked nor written, and may be null."""
    batches.check_matrices(input)
    (m, n), dtype = input.shape[-2:], input.dtype.compute
    k, work = min(m, n), _svd_work(m, n, compute_uv, full_matrices)
    widths = (m, n) if full_matrices and compute_uv else (k, k)
    if input.size:
        batches.check_sizes(input, work, m * widths[0], n * widths[1])
        library()

    def lower(plan: Plan, s: View, u: View | None, v: View | None) -> None:
        if not input.size:
            for square in filter(None, (u, v)):
                _identity(plan, square)
            return
        if k >= _NARROW and max(m, n) >= max(2 * k, _LONG) and widths == (k, k):
            _by_qr(plan, *((input, s, u, v) if m > n else (transposed(input), s, v, u)))
            return
        batch, source = Batch(plan, count_of(input), dtype), transposed(input)
        a, codes = batch.each(m * n), batch.each(1, INT32)
        outer: Shape = input.shape[:-2]
        map_elements(
            plan, _finite, [a.reshape(source.shape)],
            [source, positions((*outer, 1, 1), (*dense_strides(outer), 0, 0))],
            fault=batches.failure(input, "has a NaN or an infinity"), name=f"pack {input.name}",
        )  # fmt: skip
        with ExitStack() as stack:
            values, left, right = (
                stack.enter_context(written(plan, view, by_lapack=True)) if view else batch.work(1)
                for view in (s.unsqueeze(s.ndim), u and transposed(u), v)
            )
            batch.run(
                "gesdd", (8 + 30 * compute_uv) * m * n * k + 2000 * k * k,
                "N" if not compute_uv else "A" if full_matrices else "S", m, n, a, m, values,
                left, m, right, widths[1], batch.work(work), work, batch.work(8 * k, INT32), codes,
            )  # fmt: skip
        batches.fail_if_set(plan, codes, batches.failure(input, "did not converge"))

    vectors = [_result(input, m, widths[0], by_columns=True), _result(input, n, widths[1])]
    return Node([_result(input, k), *(vectors if compute_uv else [None, None])], lower)


@operator(dtypes=FLOATS, returns="U, S, V")
def svd(input: View, some: bool = True, compute_uv: bool = True) -> Node:
    """Orthonormal columns U and V, and falling values S, with `U @ diag(S) @ V.T = input`.

    U and V are square unless `some` is set. Without `compute_uv` they are square, and zero. The
    signs of their columns may differ from PyTorch's. A NaN or an infinity is an error at the
    synchronise. See `inverse` for the limits.

    It calls LAPACK, from the extra `linalg`, so the last bits may depend on the thread count. While
    that runs, the thread count of SciPy's OpenBLAS is lowered to ours, or to 1 for a batch.
    """
    node = _linalg_svd(input, not some, compute_uv)
    s, u, v = node.results
    m, n = input.shape[-2:]

    def lower(plan: Plan, u: View, s: View, v: View) -> None:
        node.lower(plan, s, *((u, v) if compute_uv else (None, None)))
        for unused in () if compute_uv else (u, v):
            zero(plan, unused)

    return Node([u or _result(input, m, m), s, v or _result(input, n, n)], lower)
