"""Reductions and differences."""

from __future__ import annotations

import math
from typing import Any

from aclops.calls.convert import to_float, to_int
from aclops.composite import arithmetic, shapes, views
from aclops.composite.declare import Tensor, axis, computes, floating, moves
from aclops.core.tracing import F
from aclops.ops.checks import require


@moves
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `isclose` holds for all."""
    return F.all(F.isclose(input, other, rtol, atol, equal_nan))


@moves
def count_nonzero(input: Tensor, dim: Any = None) -> Tensor:
    """How many are not 0."""
    return F.sum(input != 0, dim)


@computes
def nanmean(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The mean of those that are not NaN."""
    return F.nansum(input, dim, keepdim) / F.sum(input == input, dim, keepdim)


@computes
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of the difference."""
    return F.linalg_vector_norm(input - other, p)


@moves
def msort(input: Tensor) -> Tensor:
    """Sorted along the first axis."""
    return F.sort(input, 0)[0]


def _neighbours(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Each but the first, and each but the last."""
    length = max(x.shape[dim] - 1, 0)
    return views.narrow(x, dim, x.shape[dim] - length, length), views.narrow(x, dim, 0, length)


@moves
def diff(
    input: Tensor, n: int = 1, dim: int = -1,
    prepend: Tensor | None = None, append: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The n-th differences of neighbours."""
    require(input.ndim, "input has no axis")
    require(to_int(n, "n") >= 0, f"n is {n}, but must not be negative")
    dim = axis(input, dim)
    x = F.cat([part for part in (prepend, input, append) if part is not None], dim)
    for _ in range(min(n, x.shape[dim])):
        x = (F.logical_xor if x.dtype == bool else F.sub)(*_neighbours(x, dim))
    return x


def _trapezoids(y: Tensor, x: Tensor | None, dx: Any, dim: int) -> Tensor:
    require(y.ndim, "y has no axis")
    require(x is None or dx is None, "x and dx are both given")
    heights = F.add(*_neighbours(floating(y), dim := axis(y, dim))) / 2
    if x is None:
        return heights if dx is None else heights * dx
    x = x.reshape(x.size, *[1] * (y.ndim - 1 - dim)) if x.ndim == 1 else x
    return heights * F.sub(*_neighbours(x, axis(x, dim - y.ndim)))


@computes
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1) -> Tensor:
    """The integral by the trapezoidal rule, at the points `x` or in steps of `dx`."""
    return F.sum(_trapezoids(y, x, dx, dim), dim)


@computes
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1
) -> Tensor:
    """`trapezoid` up to each point after the first."""
    return F.cumsum(_trapezoids(y, x, dx, dim), dim)


@computes
def cov(input: Tensor, *, correction: int = 1) -> Tensor:
    """The covariances of the rows."""
    require(input.ndim <= 2, f"input has shape {input.shape}, but must have at most 2 axes")
    x = floating(views.atleast_2d(input))
    x = x - F.mean(x, 1, True)
    other = F.conj(x) if x.dtype.kind == "c" else x
    return views.squeeze(x @ other.T / max(x.shape[1] - to_int(correction, "correction"), 0))


@computes
def corrcoef(input: Tensor) -> Tensor:
    """The correlations of the rows of a real matrix."""
    c = views.atleast_2d(cov(input))
    spread = F.sqrt(shapes.diagonal(c))
    return views.squeeze(F.clamp(c / spread[:, None] / spread, -1, 1))


_PLACES = {
    "linear": float, "lower": math.floor, "higher": math.ceil, "nearest": round,
    "midpoint": lambda place: (math.floor(place) + math.ceil(place)) / 2,
}  # fmt: skip


@computes
def quantile(
    input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *,
    interpolation: str = "linear",
) -> Tensor:  # fmt: skip
    """The value below which a share `q` lies. A list of shares gives a first axis."""
    require(interpolation in _PLACES, f"interpolation must be one of {', '.join(_PLACES)}")
    require(input.size, "input is empty")
    x = views.flatten(input) if dim is None else views.movedim(views.atleast_1d(input), dim, -1)
    ordered = F.sort(floating(x), -1)[0]
    is_nan = arithmetic.isnan(ordered[..., -1])

    def at(share: float) -> Tensor:
        require(0 <= share <= 1, f"q has {share}, but must lie from 0 to 1")
        place = _PLACES[interpolation](share * (x.shape[-1] - 1))  # type: ignore[operator]
        low, high = ordered[..., math.floor(place)], ordered[..., math.ceil(place)]
        found = F.where(is_nan, math.nan, F.lerp(low, high, place % 1) if place % 1 else low)
        axes = range(input.ndim) if dim is None else [axis(input, dim)]
        kept = [1 if k in axes else n for k, n in enumerate(input.shape)]
        return found.reshape(kept) if keepdim else found

    if isinstance(q, tuple | list):
        return F.stack([at(to_float(share, "q")) for share in q])
    return at(to_float(q, "q"))
