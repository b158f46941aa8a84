"""Checks that many operators share. Their messages say what came and what is allowed."""

from __future__ import annotations

from collections.abc import Sequence

from aclops.core.dtypes import FLOAT32, HALVES, DType, DTypes
from aclops.core.status import invalid, mistyped
from aclops.core.view import View


def require(condition: object, message: str) -> None:
    if not condition:
        raise invalid(message)


def require_type(condition: object, message: str) -> None:
    if not condition:
        raise mistyped(message)


def names(dtypes: DTypes) -> str:
    return ", ".join(dtype.acl_name for dtype in dtypes)


def check_dtype(name: str, dtype: DType, allowed: DTypes) -> None:
    if dtype not in allowed:
        raise mistyped(f"{name} has dtype {dtype.acl_name}, but must be one of {names(allowed)}")


def same_dtype(first: View, *others: View) -> None:
    for view in others:
        if view.dtype is not first.dtype:
            raise mistyped(
                f"{view.name} has dtype {view.dtype.acl_name}, "
                f"but must match {first.name}, which has {first.dtype.acl_name}"
            )


def product_type(first: View, *others: View) -> DType:
    """The dtype of the factors of a product. 16 and 32-bit floats may mix, and give float32."""
    dtypes = {view.dtype for view in (first, *others)}
    if len(dtypes) > 1 and dtypes <= {*HALVES, FLOAT32}:
        return FLOAT32
    same_dtype(first, *others)
    return first.dtype


def check_rank(view: View, *ranks: int) -> None:
    if view.ndim not in ranks:
        allowed = " or ".join(map(str, ranks))
        raise invalid(f"{view.name} has shape {view.shape}, but must have rank {allowed}")


def check_shape(view: View, shape: Sequence[int]) -> None:
    if view.shape != tuple(shape):
        raise invalid(f"{view.name} has shape {view.shape}, but must have shape {tuple(shape)}")


def check_expands(view: View, shape: Sequence[int]) -> None:
    pairs = zip(reversed(view.shape), reversed(shape), strict=False)
    if view.ndim > len(shape) or any(n not in (1, length) for n, length in pairs):
        raise invalid(f"{view.name} has shape {view.shape}, but must broadcast to {tuple(shape)}")


def check_blocked(view: View) -> View:
    require(view.blocked, f"{view.name} has a plain layout, but must have format FRACTAL_NZ")
    return view


def axis_of(dim: int, rank: int, name: str = "dim") -> int:
    """An axis counted from the front. As in PyTorch, a 0-d tensor has the axis 0."""
    rank = max(rank, 1)
    if not -rank <= dim < rank:
        raise invalid(f"{name} is {dim}, but must be from {-rank} to {rank - 1}")
    return dim % rank


def axes_of(dims: Sequence[int], rank: int, name: str = "dim") -> tuple[int, ...]:
    axes = tuple(axis_of(dim, rank, name) for dim in dims)
    require(len(set(axes)) == len(axes), f"{name} is {list(dims)}, which names an axis twice")
    return axes


def one_number(view: View) -> View:
    """A scalar, or a tensor of one element without its axes."""
    require(view.size == 1, f"{view.name} has shape {view.shape}, but must have one element")
    return view.strided((), ())


def ranked(view: View) -> View:
    """A 0-d tensor as a vector of one element."""
    return view if view.ndim else view.unsqueeze(0)


def may_round(cube_math_type: int) -> bool:
    """Whether a cubeMathType permits a faster, less exact method."""
    require(0 <= cube_math_type <= 4, f"cubeMathType is {cube_math_type}, but must be from 0 to 4")
    return cube_math_type != 0
