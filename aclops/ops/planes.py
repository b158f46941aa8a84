"""What pooling and resizing share: tensors of shape (N, C, ...), where N may be missing."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.core.dtypes import DType, DTypes
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.pool_resize.axes import MAX_LENGTH, WindowAxis
from aclops.kernels.pool_resize.engine import apply_windows
from aclops.ops.checks import check_rank, check_shape, require


def batched(view: View, rank: int) -> View:
    """A view with `rank` spatial axes, and a batch axis."""
    return view if view.ndim == rank + 2 else view.unsqueeze(0)


def check_lengths(name: str, lengths: Sequence[int], least: int = 1) -> None:
    require(
        all(least <= n <= MAX_LENGTH for n in lengths),
        f"{name} is {list(lengths)}, but each must be from {least} to {MAX_LENGTH}",
    )


def spatial_shape(view: View, rank: int, *, needs_batch: bool = False) -> Shape:
    check_rank(view, *[rank + 1] * (not needs_batch), rank + 2)
    check_lengths(f"the spatial size of {view.name}", view.shape[-rank:])
    return view.shape[-rank:]


def check_plane(view: View, rank: int) -> None:
    """For kernels that number the pixels of a plane in int32."""
    size = math.prod(view.shape[-rank:])
    require(
        size <= MAX_LENGTH, f"a plane of {view.name} has {size} pixels, but may have {MAX_LENGTH}"
    )


def per_axis(name: str, values: Sequence[int], rank: int, least: int = 1) -> Shape:
    """One value for each spatial axis, from as many or from one."""
    require(
        len(values) in (1, rank),
        f"{name} is {list(values)}, but must have {'1 or ' * (rank > 1)}{rank} entries",
    )
    check_lengths(name, values, least)
    return tuple(values) * (rank // len(values))


def resized(
    like: View, lengths: Sequence[int], dtype: DType | None = None, accepts: DTypes | None = None
) -> Result:
    """A result with other spatial lengths, which is channels-last if `like` is."""
    channel = like.ndim - len(lengths) - 1
    inner = [a for a in like.order if like.shape[a] > 1 and like.strides[a]][-1:]
    is_last = inner == [channel] and not like.is_contiguous
    order = (*(a for a in range(like.ndim) if a != channel), channel) if is_last else None
    return Result((*like.shape[: channel + 1], *lengths), dtype or like.dtype, order, accepts)


def windowed(input: View, axes: Sequence[WindowAxis], like: View | None = None) -> Node:
    """The node that folds windows over the last axes of `input`."""

    def lower(plan: Plan, out: View) -> None:
        apply_windows(plan, batched(out, len(axes)), batched(input, len(axes)), axes)

    return Node([resized(like or input, [axis.outputs for axis in axes])], lower)


def windowed_gradient(
    grad_output: View, shape: Shape, axes: Sequence[WindowAxis], like: View | None = None
) -> Node:
    """The gradient of `windowed` for an input of `shape`."""
    check_shape(grad_output, (*shape[: -len(axes)], *(axis.outputs for axis in axes)))
    return windowed(grad_output, [axis.transposed() for axis in axes], like)
