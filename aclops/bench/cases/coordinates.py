"""Operators on coordinates and segments, and the gamma and Laplace draws."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from aclops.bench.case import Case, empty, integers, normal


def _segments(count: int, columns: int, segments: int) -> Case:
    return Case(
        f"segment_sum {count}x{columns} into {segments}",
        "aclnnUnsortedSegmentReduce",
        lambda: (
            normal((count, columns)), integers(count, segments), segments, "sum",
            empty((segments, columns)),
        ),
        torch=lambda torch, x, ids, n, _, out: out.zero_().index_add_(0, ids, x),
    )  # fmt: skip


def _sparse(side: int, count: int, columns: int) -> Case:
    def arguments() -> tuple[Any, ...]:
        indices = np.stack(np.divmod(np.sort(integers(count, side * side)), side), 1)
        return indices, normal(count), side, normal((side, columns)), empty((side, columns))

    def compressed(torch: Any, indices: Any, values: Any, rows: int, dense: Any, out: Any) -> Any:
        matrix = torch.sparse_coo_tensor(indices.T, values, (side, side), check_invariants=True)
        with warnings.catch_warnings(action="ignore"):  # that the format is in beta
            rows_first = matrix.to_sparse_csr()
        return lambda: torch.mm(rows_first, dense, out=out)

    name = f"sparse_dense_matmul {count} of {side}x{side} by {columns}"
    return Case(name, "aclnnSparseDenseMatmul", arguments, prepared=compressed)


CASES = [
    _segments(20_000, 100, 1000),
    _sparse(3000, 100_000, 100),
    Case(
        "gather_nd 200000 of 700x700",
        "aclnnGatherNd",
        lambda: (normal((700, 700)), integers((200_000, 2), 700), empty(200_000)),
        torch=lambda torch, x, at, out: x[at[:, 0], at[:, 1]],
        numpy=lambda x, at, out: x[at[:, 0], at[:, 1]],
    ),
    Case(
        "scatter_nd sum 200000 into 700x700",
        "aclnnScatterNdReduce",
        lambda: (
            normal((700, 700)), integers((200_000, 2), 700), normal(200_000), "sum",
            empty((700, 700)),
        ),
        torch=lambda torch, x, at, new, _, out: out.copy_(x).index_put_(tuple(at.T), new, True),
    ),
    Case(
        "random_gamma 100000",
        "aclnnRandomGamma",
        lambda: (empty(100_000) + 2.5, empty(1) + 1, [], 1, 0, empty(100_000)),
        torch=lambda torch, alpha, *_: torch._standard_gamma(alpha),
        numpy=lambda alpha, *_: np.random.default_rng(0).standard_gamma(alpha, dtype=np.float32),
        verify=lambda *given: bool(abs(given[-1].mean() - 2.5) < 0.03),
    ),
    Case(
        "random_laplace 1000000",
        "aclnnRandomLaplace",
        lambda: ([1_000_000], 1, 0, empty(1_000_000)),
        torch=lambda torch, size, *_: torch.distributions.Laplace(0.0, 1.0).sample(size),
        verify=lambda *given: bool(abs(given[-1].var() - 2) < 0.03),
    ),
]  # fmt: skip
