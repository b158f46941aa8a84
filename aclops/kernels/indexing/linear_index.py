"""Linear indices from coordinates and masks: for `take`, `put`, `index` and `gather_nd`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from aclops.codegen.dsl import INT64, Plan, Shape, Value, View, merge_axes, where
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.indexing.bitmask import mark
from aclops.kernels.indexing.compaction import coordinates
from aclops.kernels.indexing.lookup import (
    Lookup, below, counter, out_of_range, reshaped, slices, unravel,
)  # fmt: skip
from aclops.kernels.iter.expression import Position, fail_where, integer, positions


def _joined(table: View, axes: Sequence[int], place: int) -> tuple[View, Shape, int]:
    """Replaces `axes` by one at `place` that reaches all their elements, and any holes between.

    Also gives each old axis's stride along the new one, and where element zero lies on it.
    """
    lengths = [table.shape[axis] for axis in axes]
    strides = [table.strides[axis] * (table.shape[axis] > 1) for axis in axes]
    unit = math.gcd(*strides) or 1
    spans = [max(n - 1, 0) * stride // unit for n, stride in zip(lengths, strides, strict=True)]
    origin = -sum(span for span in spans if span < 0)
    length = sum(map(abs, spans)) + 1 if all(lengths) else 0
    rest = table.permute([axis for axis in range(table.ndim) if axis not in axes])
    view = table.strided((length, *rest.shape), (unit, *rest.strides), -origin * unit)
    return view.move(0, place), tuple(stride // unit for stride in strides), origin


def _wrapped(given: Value, bound: Value, used: Value | None = None, wraps: bool = True) -> Value:
    given = given.to(INT64)
    place = given + (given >> 63 & bound) if wraps else given
    bad = ~below(place, bound)
    fail_where(bad if used is None else bad & used, given, bound)
    return place


def by_number(plan: Plan, table: View, index: View) -> Lookup:
    """The elements with these row-major numbers, as a vector. Negative ones wrap."""
    fault = out_of_range(index, f"the elements of {table.name}", wraps=True)
    if table.can_reshape((table.size,)):
        vector = reshaped(plan, index, (index.size,))
        return slices(table.reshape((table.size,)), 0, vector, fault, wraps=True)
    (table,) = merge_axes(table)
    line, strides, origin = _joined(table, range(table.ndim), 0)
    numbers = [table.size, origin, *(n for a in zip(table.shape, strides, strict=True) for n in a)]
    narrow = counter(max(table.size, line.size))

    def offset(index: Value, size: Value, origin: Value, *axes: Value) -> Value:
        """`axes` has each one's length and stride."""
        total, *layout = (number.to(narrow) for number in (origin, *axes))
        places = unravel(_wrapped(index, size).to(narrow), layout[2::2])
        return sum((place * step for place, step in zip(places, layout[1::2], strict=True)), total)

    offsets = plan.scratch(index.shape, narrow)
    sources: list[View | Position] = [index, *map(integer, numbers)]
    map_elements(plan, offset, [offsets], sources, work=20, fault=fault, name="offsets")
    return replace(slices(line, 0, offsets.reshape((index.size,)), fault), has_holes=True)


def by_coordinates(
    plan: Plan,
    table: View,
    indices: dict[int, View],
    shape: Shape,
    place: int,
    count: View | None = None,
    wraps: bool = True,
) -> Lookup:
    """The slices that indices name on some axes. They broadcast to `shape`.

    The lookup has one axis for them all, at `place`. With a `count`, only so many entries along
    the last axis of `shape` are in use.
    """
    size, (axis, first) = math.prod(shape), next(iter(indices.items()))
    if len(indices) == 1 and not count:
        fault = out_of_range(first, f"axis {axis} of {table.name}", wraps)
        return slices(table, axis, reshaped(plan, first, (size,)), fault, wraps)

    def offset(position: Value, count: Value, origin: Value, *axes: Value) -> Value:
        """`axes` has each one's index, length and stride."""
        used, total = position < count, origin
        for k in range(0, len(axes), 3):
            total += _wrapped(axes[k], axes[k + 1], used, wraps) * axes[k + 2]
        return where(used, total, -1)

    line, strides, origin = _joined(table, list(indices), place)
    sources: list[View | Position] = [
        positions(shape[-1:]),
        count or integer(size),
        integer(origin),
    ]
    for (axis, index), stride in zip(indices.items(), strides, strict=True):
        sources += [index, integer(table.shape[axis]), integer(stride)]
    offsets = plan.scratch(shape, INT64)
    fault = out_of_range(first.named("an index"), f"its axis of {table.name}", wraps)
    work = 6 * len(indices)
    map_elements(plan, offset, [offsets], sources, work=work, fault=fault, name="offsets")
    return replace(
        slices(line, place, offsets.reshape((size,)), ""), has_holes=line.size != table.size
    )


def _slot_offset(
    slot: Value, bound: Value, block_size: Value, origin: Value, down: Value, across: Value
) -> Value:
    slot = slot.to(INT64)
    fail_where(slot >= bound, slot, bound)
    block, row = unravel(slot, [block_size])
    return where(slot < 0, -1, origin + block * down + row * across)


def by_slots(plan: Plan, cache: View, slots: View) -> Lookup:
    """The slices with these row-major numbers on the first two axes. Negative ones are skipped."""
    line, strides, origin = _joined(cache, (0, 1), 0)
    numbers = math.prod(cache.shape[:2]), cache.shape[1], origin, *strides
    offsets, fault = (
        plan.scratch(slots.shape, INT64),
        out_of_range(slots, f"the slots of {cache.name}"),
    )
    sources: list[View | Position] = [slots, *map(integer, numbers)]
    map_elements(plan, _slot_offset, [offsets], sources, work=12, fault=fault, name="offsets")
    return replace(slices(line, 0, offsets, ""), has_holes=line.size != cache.size)


def _common_count(length: Value, *counts: Value) -> Value:
    for count in counts:
        length = where(length == 1, count, length)
        fail_where((count != 1) & (count != length), count, length)
    return length


def _within(count: Value, least: Value, most: Value) -> Value:
    fail_where((count < least) | (count > most), count, most)
    return count


def _repeat_single(listing: Value, first: Value, count: Value) -> Value:
    return where(count == 1, first, listing)


def mask_coordinates(
    plan: Plan,
    masks: dict[int, View],
    length: int,
    allowed: tuple[int, int],
    fault: str,
    count: View,
) -> dict[int, View]:
    """The indices that masks stand for, by axis. They broadcast with each other and `length`.

    Their common length goes in `count`. It must be within `allowed`, as for `mark`.
    """
    marks = {axis: mark(plan, mask) for axis, mask in masks.items()}
    totals = [found.total for found in marks.values()]
    mismatch = "a mask selects {0} elements, which do not broadcast with the other indices' {1}"
    map_elements(plan, _common_count, [count], [integer(length), *totals], fault=mismatch)
    map_elements(plan, _within, [count], [count, *map(integer, allowed)], fault=fault)
    indices: dict[int, View] = {}
    room = allowed[1]
    for axis, mask in masks.items():
        listing = plan.scratch((max(room, 1), mask.ndim), INT64)
        coordinates(plan, marks[axis], listing, mask.shape)
        if room > 1 and (len(masks) > 1 or length != 1):
            rest, first = listing.narrow(0, 1, room - 1), listing.select(0, 0)
            map_elements(plan, _repeat_single, [rest], [rest, first, marks[axis].total])
        indices |= {axis + k: listing.select(1, k).narrow(0, 0, room) for k in range(mask.ndim)}
    return indices
