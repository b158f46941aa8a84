"""Factorisations, distances and the cross product."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, normal
from aclops.core.dtypes import Array


def _definite(count: int, n: int) -> Array:
    a = normal((count, n, n))
    result: Array = a + a.swapaxes(1, 2) + np.float32(4 * n**0.5 + 6) * np.eye(n, dtype="f")
    return result


def _by_columns(count: int, rows: int, columns: int) -> Array:
    return empty((count, columns, rows)).swapaxes(1, 2)


def _square(name: str, count: int, n: int, rest: Callable[[], Any], peer: Any) -> Case:
    label = f"{name.removeprefix('Linalg').lower()} {count} x {n}x{n}"
    return Case(label, f"aclnn{name}", lambda: (_definite(count, n), *rest()), torch=peer)


def _inverse(count: int, n: int) -> Case:
    return _square(
        "Inverse", count, n, lambda: [empty((count, n, n))], lambda t, a, _: t.linalg.inv(a)
    )


def _cholesky(count: int, n: int) -> Case:
    return _square(
        "LinalgCholesky", count, n, lambda: [False, empty((count, n, n))],
        lambda t, a, *_: t.linalg.cholesky(a),
    )  # fmt: skip


def _slogdet(count: int, n: int) -> Case:
    return _square(
        "Slogdet", count, n, lambda: [empty(count), empty(count)], lambda t, a, *_: t.slogdet(a)
    )


def _qr(count: int, n: int) -> Case:
    return _square(
        "LinalgQr", count, n, lambda: [0, empty((count, n, n)), empty((count, n, n))],
        lambda t, a, *_: t.linalg.qr(a),
    )  # fmt: skip


def _svd(count: int, n: int) -> Case:
    """Only the values are compared, as the signs of the vectors are free."""
    return _square(
        "Svd", count, n,
        lambda: [False, True, empty((count, n)), _by_columns(count, n, n), empty((count, n, n))],
        lambda t, a, *_: t.linalg.svd(a, False).S,
    )  # fmt: skip


def _solve(count: int, n: int, k: int) -> Case:
    def arguments() -> tuple[Any, ...]:
        outputs = empty((count, n, k)), empty((count, n, n))
        return normal((count, n, k)), _definite(count, n), True, False, False, *outputs

    return Case(
        f"triangular_solve {count} x {n}x{n}, {k} columns", "aclnnTriangularSolve", arguments,
        torch=lambda t, b, a, *_: (t.linalg.solve_triangular(a, b, upper=True), a.clone()),
    )  # fmt: skip


def _cdist(rows: int, others: int, depth: int, p: float) -> Case:
    def arguments() -> tuple[Any, ...]:
        return normal((rows, depth)), normal((others, depth), seed=1), p, 0, empty((rows, others))

    return Case(
        f"cdist {rows}x{others} of {depth}, p {p}", "aclnnCdist", arguments,
        torch=lambda t, a, b, *_: t.cdist(a, b, p),
    )  # fmt: skip


def _cdist_backward(rows: int, others: int, depth: int) -> Case:
    def arguments() -> tuple[Any, ...]:
        a, b = normal((rows, depth)), normal((others, depth), seed=1)
        distances = np.linalg.norm(a[:, None] - b, axis=2)
        return normal((rows, others)), a, b, distances, 2.0, empty((rows, depth))

    return Case(
        f"cdist_backward {rows}x{others} of {depth}", "aclnnCdistBackward", arguments,
        torch=lambda t, g, a, b, d, p, _: t.ops.aten._cdist_backward(g, a, b, p, d),
    )  # fmt: skip


CASES = [
    _inverse(4000, 4),
    _inverse(50, 64),
    _cholesky(1, 500),
    _slogdet(1, 500),
    _qr(1, 500),
    _svd(1000, 3),
    _solve(1, 500, 300),
    _solve(24, 63, 130),
    _cdist(500, 700, 200, 2.0),
    _cdist_backward(200, 300, 70),
    Case(
        "pdist 700 of 50", "aclnnPdist", lambda: (normal((700, 50)), 2.0, empty(700 * 699 // 2)),
        torch=lambda t, x, p, _: t.pdist(x, p),
    ),
    Case(
        "cross 100000x3", "aclnnLinalgCross",
        lambda: (normal((100_000, 3)), normal((100_000, 3), seed=1), -1, empty((100_000, 3))),
        torch=lambda t, a, b, dim, out: t.linalg.cross(a, b, dim=dim, out=out),
    ),
]  # fmt: skip
