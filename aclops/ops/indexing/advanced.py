"""Indexing by a list of integer tensors and masks, as in `x[i, :, mask]`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from aclops.core.dtypes import BOOL, EVERY, INT64, STANDARD, UINT8
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.promotion import broadcast
from aclops.core.view import Shape, View
from aclops.kernels.indexing import compaction, gather_scatter, reductions
from aclops.kernels.indexing.linear_index import by_coordinates, mask_coordinates
from aclops.kernels.indexing.lookup import Lookup, reshaped, reshaped_output
from aclops.ops.checks import check_dtype, check_expands, check_shape, require, same_dtype
from aclops.ops.declare import OptionalViews, Views, operator
from aclops.ops.gradients import F, alike, gradient, zeros
from aclops.ops.indexing.arguments import INDEX, check_reachable
from aclops.ops.indexing.masks import masked_fill, masked_select, scatter_masked, too_many
from aclops.ops.indexing.scatters import updating

_MASKS = (BOOL, UINT8)


class _Selection:
    """The indices by their first axis, and the shape of what they select.

    The indices broadcast to a block of axes. A mask counts as a vector, so with one the length of
    the block's last axis may depend on the data.
    """

    def __init__(self, input: View, indices: Sequence[View | None]) -> None:
        self.integers: dict[int, View] = {}
        self.masks: dict[int, View] = {}
        axes: list[int] = []
        axis = 0
        for index in indices:
            width = index.ndim if index and index.dtype in _MASKS else 1
            require(
                axis + width <= input.ndim,
                f"indices cover too many axes: {input.name} has shape {input.shape}",
            )
            if index:
                check_dtype(index.name, index.dtype, (*INDEX, *_MASKS))
                require(width, f"{index.name} is a 0-d mask, but must have an axis")
                (self.masks if index.dtype in _MASKS else self.integers)[axis] = index
                axes += range(axis, axis + width)
            axis += width
        require(axes, "indices has no tensor, but must have at least one")
        for axis, mask in self.masks.items():
            check_shape(mask, input.shape[axis : axis + mask.ndim])
        self._block = broadcast(*self.integers.values()) or ((1,) if self.masks else ())
        if math.prod(self._block) and not self.masks:
            for axis, index in self.integers.items():
                check_reachable(index, input.shape[axis], f"axis {axis} of {input.name}")
        self._rest = [n for axis, n in enumerate(input.shape) if axis not in axes]
        # Indices that are not neighbours put their block first.
        self.place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        self.last_axis = self.place + len(self._block) - 1
        self.is_counted = bool(self.masks) and self._block[-1] == 1
        only = self.masks.get(0)
        self.whole_mask = only if only and only.ndim == input.ndim else None

    def block(self, length: int | None = None) -> Shape:
        """`length` is that of a counted axis, by default the most that it can be."""
        if not self.is_counted:
            return self._block
        most = max(mask.size for mask in self.masks.values())
        return (*self._block[:-1], most if length is None else length)

    def shape(self, block: Shape) -> Shape:
        return (*self._rest[: self.place], *block, *self._rest[self.place :])

    def locator(
        self, plan: Plan, block: Shape, least: int, fault: str, count: View
    ) -> reductions.Locate:
        """Masks must select from `least` elements to the length of the block's last axis."""
        indices = self.integers
        if self.masks:
            allowed = least, block[-1]
            found = mask_coordinates(plan, self.masks, self._block[-1], allowed, fault, count)
            indices = dict(sorted((indices | found).items()))
        used = count if self.is_counted else None

        def locate(table: View) -> Lookup:
            return by_coordinates(plan, table, indices, block, self.place, used)

        return locate


@operator()
def index(input: View, indices: OptionalViews) -> Node:
    """`input[indices]`, for a list of integer tensors, masks, and None for a whole axis."""
    selection = _Selection(input, indices)
    if selection.whole_mask:
        return masked_select(input, selection.whole_mask)
    axis = selection.last_axis

    def lower(plan: Plan, out: View) -> None:
        block = selection.block(out.shape[axis] if selection.is_counted else None)
        fault = too_many(out.named("the mask"), out)
        lookup = selection.locator(plan, block, 0, fault, plan.count())(input)
        with reshaped_output(plan, out, lookup.shape) as rows:
            gather_scatter.gather(plan, rows, lookup)
        if selection.is_counted:
            compaction.compact_rows(plan, out, axis, plan.count())

    counted = (axis, 0) if selection.is_counted else None
    return Node(
        [Result(selection.shape(selection.block()), input.dtype, counted=counted)],
        lower,
        selects=True,
    )


@operator(dtypes=STANDARD)
def index_put(input: View, indices: OptionalViews, values: View, accumulate: bool = False) -> Node:
    """`input` after `input[indices] = values`, or `+=`. The last of equal indices wins."""
    selection = _Selection(input, indices)
    same_dtype(input, values)
    # Values that vary along the counted axis fix its length.
    rank = len(selection.shape(selection.block()))
    padded = (*[1] * (rank - values.ndim), *values.shape)
    length = padded[selection.last_axis] if selection.is_counted else 1
    block = selection.block(None if length == 1 else length)
    check_expands(values, selection.shape(block))
    if selection.whole_mask and not accumulate:
        if length == 1:
            return masked_fill(input, selection.whole_mask, values.reshape(()))
        return scatter_masked(input, selection.whole_mask, values, length)

    def update(plan: Plan, out: View) -> None:
        fault = f"the mask selects {{0}} elements, but {values.name} has {{1}}"
        least = 0 if length == 1 else length
        locate = selection.locator(plan, block, least, fault, plan.scratch((), INT64))
        flat = selection.shape((math.prod(block),))
        source = reshaped(plan, values.expand(selection.shape(block)), flat)
        reductions.scatter_reduce(plan, out, locate, source, "sum" if accumulate else None)

    return updating(input, update)


def _given(indices: Sequence[View]) -> tuple[View | None, ...]:
    return tuple(None if view.shape == (0,) else view for view in indices)


@operator("Index(self, indices, out)")
def _index(input: View, indices: Views) -> Node:
    """`index`, where a tensor of shape [0] and any dtype stands for a whole axis."""
    return index(input, _given(indices))


@operator(
    "IndexPutImpl(selfRef, indices, values, accumulate, unsafe)",
    dtypes=STANDARD,
    others={"indices": EVERY},
)
def _index_put_impl(
    input: View, indices: Views, values: View, accumulate: bool, unsafe: bool
) -> Node:
    """`index_put`, with indices as for aclnnIndex. They are checked even if `unsafe` is set."""
    return index_put(input, _given(indices), values, accumulate)


def _values_gradient(g: Any, indices: Any, values: Any) -> Any:
    if all(index is None or index.dtype.kind == "i" for index in indices):
        return F.index(g, indices)
    require(values.size == 1, "index_put has no gradient rule for several values under a mask")
    return g * F.index_put(zeros(g.shape, g.dtype), indices, alike(1, g), True)


gradient(
    index,
    input=lambda g, input, indices: F.index_put(zeros(input.shape, g.dtype), indices, g, True),
)
gradient(
    index_put,
    input=lambda g, indices, accumulate: g if accumulate else F.index_put(g, indices, alike(0, g)),
    values=_values_gradient,
)
