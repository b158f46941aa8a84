"""Factorisations, triangular systems and distances."""

from __future__ import annotations

from typing import Any

import torch

from aclops.core.status import invalid
from aclops.npu.adapters import waited_for
from aclops.npu.binding import binds
from aclops.npu.composites import bind_fused
from aclops.npu.declared import bind_as
from aclops.npu.functions import F

_CDIST_MODES = (
    "use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist",
)  # fmt: skip

bind_as("cross", "linalg_cross")
bind_as("pdist", "_pdist_forward")
bind_fused("linalg_slogdet", lambda matrices: F.slogdet(matrices))  # its gradient needs the LU


def _with_codes(matrices: Any) -> Any:
    return matrices, matrices.new_zeros(matrices.shape[:-2], dtype=torch.int32)


@binds("linalg_inv_ex")
def _inverse(matrices: Any, *, check_errors: bool = False) -> Any:
    return _with_codes(waited_for(F.inverse, matrices))


@binds(*["cholesky"] if hasattr(torch.ops.aten, "cholesky") else [])  # PyTorch 2.14 has none
def _cholesky(self: Any, upper: bool = False) -> Any:
    return waited_for(F.cholesky, self, upper)


@binds("linalg_cholesky_ex")
def _cholesky_with_codes(self: Any, *, upper: bool = False, check_errors: bool = False) -> Any:
    return _with_codes(_cholesky(self, upper))


@binds("triangular_solve")
def _triangular_solve(*args: Any) -> Any:
    return waited_for(F.triangular_solve, *args)


@binds("linalg_solve_triangular")
def _solve_triangular(
    self: Any, sides: Any, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Any:
    self, sides = self.resolve_neg(), sides.resolve_neg()
    solution, _ = _triangular_solve(
        sides if left else sides.mT, self, upper, not left, unitriangular
    )
    return solution if left else solution.mT


@binds("_cholesky_solve_helper")
def _cholesky_solve(self: Any, factor: Any, upper: bool) -> Any:
    half, _ = _triangular_solve(self, factor, upper, upper)
    return _triangular_solve(half, factor, upper, not upper)[0]


@binds("linalg_qr")
def _qr(matrices: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise invalid(f"mode is {mode!r}, but must be 'reduced', 'complete' or 'r'")
    q, r = F.qr(matrices, mode != "complete")
    return q.new_empty(0) if mode == "r" else q, r


@binds("_linalg_svd")
def _svd(
    matrices: Any, full_matrices: bool = False, compute_uv: bool = True, *, driver: Any = None
) -> Any:
    if driver is not None:
        raise invalid("driver is only for CUDA")
    u, s, v = waited_for(F.svd, matrices, not (full_matrices and compute_uv))
    return (u, s, v.mT) if compute_uv else (s.new_empty(0), s, s.new_empty(0))


@binds("_cdist_forward")
def _cdist(x1: Any, x2: Any, p: float, compute_mode: int | None) -> Any:
    if compute_mode not in (None, 0, 1, 2):
        raise invalid(f"compute_mode is {compute_mode}, but must be 0, 1 or 2")
    return F.cdist(x1, x2, p, _CDIST_MODES[compute_mode or 0])
