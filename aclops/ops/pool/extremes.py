"""The nodes of max pooling and of its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from aclops.core.dtypes import INT32, INT64
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.pool_resize.axes import Fold, WindowAxis
from aclops.kernels.pool_resize.engine import apply_windows
from aclops.kernels.pool_resize.unpool import unpool
from aclops.ops.checks import check_shape, require, same_dtype
from aclops.ops.gradients import F, gradient
from aclops.ops.planes import batched, check_plane, resized, windowed
from aclops.ops.pool.geometry import as_planes

INDEX_TYPES = (INT32, INT64)
INDEXED = {"indices": INDEX_TYPES}


def maxima_and_indices(input: View, axes: Sequence[WindowAxis]) -> Node:
    rank, lengths = len(axes), [axis.outputs for axis in axes]
    check_plane(input, rank)
    axes = [replace(axis, fold=Fold.ARGMAX) for axis in axes]

    def lower(plan: Plan, out: View, indices: View) -> None:
        apply_windows(plan, batched(out, rank), batched(input, rank), axes, batched(indices, rank))

    results = resized(input, lengths), resized(input, lengths, INT64, INDEX_TYPES)
    return Node(results, lower, converts=True)


def maxima(input: View, axes: Sequence[WindowAxis], return_indices: bool) -> Node:
    """The second result is None without `return_indices`."""
    if return_indices:
        return maxima_and_indices(input, axes)
    node = windowed(input, axes)
    return Node([*node.results, None], lambda plan, out, _: node.lower(plan, out))


def scattered(values: View, indices: View, lengths: Sequence[int], like: View, adds: bool) -> Node:
    check_shape(indices, values.shape)

    def lower(plan: Plan, out: View) -> None:
        unpool(plan, *(batched(view, len(lengths)) for view in (out, values, indices)), adds=adds)

    return Node([resized(like, lengths)], lower)


def maxima_gradient(
    grad_output: View, input: View, indices: View, axes: Sequence[WindowAxis]
) -> Node:
    same_dtype(input, grad_output)
    check_shape(grad_output, resized(input, [axis.outputs for axis in axes]).shape)
    return scattered(grad_output, indices, input.shape[-len(axes) :], input, adds=True)


def maxima_rule(infer: Any, backward: str, *, is_1d: bool = False) -> None:
    """While it is differentiated, a max pooling always finds its indices."""

    def with_indices(input: Any, settings: dict[str, Any]) -> Any:
        if settings.get("return_indices", True):
            return None
        return getattr(F, infer.__name__)(input, **settings | {"return_indices": True}).out

    def formula(g: Any, input: Any, results: Any, settings: dict[str, Any]) -> Any:
        require(
            results[1] is not None, f"{infer.__name__} has no gradient rule for a call with out="
        )
        window = {n: v for n, v in settings.items() if n not in ("return_indices", "output_size")}
        run = partial(as_planes, backward) if is_1d else getattr(F, backward)
        return run(g, input, results[1], **window)

    gradient(infer, through=with_indices, input=formula)
