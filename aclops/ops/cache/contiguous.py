"""Stores new tokens in caches that give each sequence its own line, from a position for each."""

from __future__ import annotations

from aclops.core.dtypes import BOOL, EVERY, FLOATS, INT8, INT32, UINT8
from aclops.core.node import Node
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.ops.attention.caches import INDICES
from aclops.ops.cache.slots import check_factors, quantised, run_slots, store
from aclops.ops.checks import axis_of, check_shape, require, same_dtype
from aclops.ops.declare import Updated, UpdatedViews, operator


def checked_axis(shape: Shape, indices: View, updates: View, axis: int) -> int:
    """That of the positions, in a cache of this shape."""
    place = axis_of(axis, len(shape), "axis")
    require(place, f"axis is {axis}, but the first one is that of the sequences")
    require(
        updates.ndim == len(shape)
        and all(
            n <= shape[k] if k == place else n == shape[k] for k, n in enumerate(updates.shape)
        ),
        f"{updates.name} has shape {updates.shape}, but must be {shape} or shorter on axis {axis}",
    )
    check_shape(indices, shape[:1])
    return place


def store_runs(plan: Plan, cache: View, indices: View, updates: View, axis: int) -> None:
    room = cache.shape[axis]
    slots = run_slots(plan, indices, updates.shape[axis], room, room)
    store(plan, cache.move(axis, 1), slots.reshape((slots.size,)), updates.move(axis, 1))


@operator(
    "InplaceScatterUpdate(selfRef, indices, updates, axis)",
    dtypes=EVERY,
    others={"indices": INDICES},
    returns="",
)
def scatter_update(input: Updated, indices: View, updates: View, axis: int = -2) -> Node:
    """Stores `updates[b]` in `input[b]`, from position `indices[b]` on along `axis`, in place.

    A run that does not fit fails at synchronise.
    """
    place = checked_axis(input.shape, indices, updates, axis)
    same_dtype(input, updates)
    return Node([], lambda plan: store_runs(plan, input, indices, updates, place))


_QUANT = "selfRef, indices, updates, quant_scales, quant_zero_points?, axis, quant_axis, reduction"


@operator(
    f"InplaceQuantScatter({_QUANT})",
    f"InplaceQuantScatterV2({_QUANT}, round_mode)",
    dtypes=FLOATS,
    others={"input": (INT8,), "indices": INDICES, "quant_zero_points": (*FLOATS, INT8, INT32)},
    returns="",
)
def quant_scatter(
    input: Updated, indices: View, updates: View, quant_scales: View,
    quant_zero_points: View | None = None, axis: int = -2, quant_axis: int = -1,
    reduction: int = 1, round_mode: str = "rint",
) -> Node:  # fmt: skip
    """`scatter_update` of `updates / quant_scales + quant_zero_points`, rounded to INT8.

    The factors have one element, or one for each place on `quant_axis`, which must be the last.
    `reduction` must be 1, which replaces, and `round_mode` "rint".
    """
    place, row = checked_axis(input.shape, indices, updates, axis), updates.shape[-1:]
    require(quant_axis in (-1, input.ndim - 1), f"quant_axis is {quant_axis}, but must be the last")
    require(reduction == 1, f"reduction is {reduction}, but only 1 has a documented meaning")
    require(round_mode == "rint", f"round_mode is {round_mode!r}, but INT8 takes only 'rint'")
    check_factors(input, updates, row, quant_scales, quant_zero_points)

    def lower(plan: Plan) -> None:
        rows = quantised(plan, updates, row, quant_scales, quant_zero_points, divides=True)
        store_runs(plan, input, indices, rows, place)

    return Node([], lower)


@operator(
    "ScatterList(varRef=tensors, indices, updates, mask?, reduce, axis)",
    dtypes=EVERY,
    others={"indices": INDICES, "mask": (BOOL, UINT8)},
    returns="",
)
def scatter_list(
    tensors: UpdatedViews, indices: View, updates: View, mask: View | None = None,
    reduce: str = "update", axis: int = -2,
) -> Node:  # fmt: skip
    """`scatter_update` with a tensor for each sequence. Those where `mask` is 0 are left alone.

    `axis` must count from the end, and `reduce` be "update".
    """
    require(reduce == "update", f"reduce is {reduce!r}, but must be 'update'")
    require(axis < 0, f"axis is {axis}, but must count from the end")
    require(tensors, "tensors is an empty list")
    same_dtype(updates, *tensors)
    for view in tensors:
        check_shape(view, tensors[0].shape)
    place = checked_axis((len(tensors), *tensors[0].shape), indices, updates, axis)
    if mask:
        check_shape(mask, indices.shape)

    def lower(plan: Plan) -> None:
        slots = run_slots(plan, indices, updates.shape[place], tensors[0].shape[axis], 0, mask)
        for k, view in enumerate(tensors):
            cache, rows = view.unsqueeze(0).move(place, 1), updates.move(place, 1).select(0, k)
            store(plan, cache, slots.select(0, k), rows)

    return Node([], lower)
