"""Reduces groups of rows in registers, so that each result is rounded and stored once."""

from __future__ import annotations

import operator
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT64, Complex, DType, Plan, Ptr, Value, Var, View, at, constant, index, lanes_of, loop,
    repeat_while, when, where,
)  # fmt: skip
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.blocks import Blocks, blocks
from aclops.kernels.indexing.lookup import Lookup, Reader, axis_first
from aclops.kernels.indexing.moves import Combine
from aclops.kernels.spans import ranged, run_ranges

_NONE = -1
_MIN_COLUMNS = 8


def average(total: Value, count: Value) -> Value:
    """The mean, rounded down for integers. A count of 0 leaves the total."""
    count = where(count > 0, count, 1)
    if isinstance(total, Complex):
        return Complex(average(total.real, count), average(total.imag, count))
    if total.dtype.is_float:
        return total / count.to(total.dtype)
    wide, count = total.to(INT64), count.to(INT64)
    return (wide // count - (wide % count < 0).to(INT64)).to(total.dtype)


class Chains(NamedTuple):
    """The positions in a vector of indices, linked in order for each value."""

    values: View  # each distinct index once, and then -1
    heads: View  # by index: its first position. It is set only for those in `values`.
    links: View  # by position: the next with the same index, or -1


@ranged
def _link_indices(
    begin: Value, end: Value, fault: Ptr, indices: Value, stride: Value, count: Value,
    bound: Value, room: Value, values: Value, heads: Value, links: Value, *, reader: Reader,
) -> None:  # fmt: skip
    head, found = at(heads, INT64), Var(0)
    for j in loop(0, count):
        with reader.read(indices + j * stride, bound, fault) as place:
            head[place] = _NONE
    for done in loop(0, count):
        j = count - 1 - done
        with reader.read(indices + j * stride, bound, fault) as place:
            later = head[place]
            at(links, INT64)[j], head[place] = later, j
            at(values, INT64)[found.value] = place
            found.value += (later == _NONE).to(INT64)
    for k in loop(found.value, room):
        at(values, INT64)[k] = _NONE


def link(plan: Plan, lookup: Lookup) -> Chains:
    """For a lookup of slices. It takes time for each index, and none for the rest of the table."""
    indices, bound, count = lookup.index, lookup.bound, lookup.shape[lookup.axis]
    stride, room = indices.strides[lookup.axis] * indices.dtype.size, min(count, bound)
    values, heads, links = (plan.scratch((n,), INT64) for n in (room + 1, bound, count))
    run_ranges(
        plan, _link_indices(reader=lookup.reader), 1, 2 * count,
        [indices, stride, count, bound, room], [values, heads, links], lookup.fault,
    )  # fmt: skip
    return Chains(values.narrow(0, 0, room), heads, links)


@ranged
def _reduce_chains(
    begin: Value, end: Value, fault: Ptr, values: Value, heads: Value, links: Value, room: Value,
    columns: Value, factor: Value, source: Value, source_layer: Value, source_row: Value,
    target_layer: Value, target_row: Value, target: Value, *,
    dtype: DType, combine: Combine, start: complex | None, mean: bool, scale: DType | None,
    row_blocks: Blocks,
) -> None:  # fmt: skip
    """An item is one chain in one layer. It starts from `start`, or else from the target."""
    lanes = row_blocks.lanes
    multiplier = at(factor, scale)[0].to(dtype) if scale else None
    for item in loop(begin, end):
        layer, place = item // room, at(values, INT64)[item % room]
        with when(place != _NONE):
            out = at(target + layer * target_layer + place * target_row, dtype)
            for block in row_blocks.cover(columns):
                totals = [
                    Var(
                        (out + i).load(lanes, mask)
                        if start is None
                        else constant(start, dtype, lanes)
                    )
                    for i, mask in block
                ]
                member, count = Var(at(heads, INT64)[place]), Var(index(start is None))
                with repeat_while(lambda j=member: j.value != _NONE):  # type: ignore[misc]
                    row = at(source + layer * source_layer + member.value * source_row, dtype)
                    for (i, mask), total in zip(block, totals, strict=True):
                        value = (row + i).load(lanes, mask)
                        value = value if multiplier is None else value * multiplier
                        total.value = combine(total.value, value)
                    member.value = at(links, INT64)[member.value]
                    count.value += 1
                for (i, mask), total in zip(block, totals, strict=True):
                    result = average(total.value, count.value) if mean else total.value
                    (out + i).store(result, mask)


def reduce_rows(
    plan: Plan,
    lookup: Lookup,
    source: View,
    combine: Combine = operator.add,
    start: complex | None = None,
    mean: bool = False,
    factor: View | None = None,
) -> bool:
    """Scatters with a reduction, if the lookup is one of long rows. Says whether it was."""
    views = axis_first(lookup.axis, [lookup.table, source.expand(lookup.shape), lookup.index])
    target, source, indices = (view.unsqueeze(1) if view.ndim == 2 else view for view in views)
    if (
        target.ndim > 3
        or any(indices.strides[1:])
        or (target.strides[2], source.strides[2]) != (1, 1)
        or target.shape[2] < _MIN_COLUMNS
        or source.dtype is not target.dtype
    ):
        return False
    chains, dtype = link(plan, lookup), target.dtype
    (count, layers, columns), room = source.shape, chains.values.size
    scale = factor.dtype if factor else None
    body = _reduce_chains(
        dtype=dtype, combine=combine, start=start, mean=mean, scale=scale,
        row_blocks=blocks(columns, lanes_of(dtype), 8),
    )  # fmt: skip
    strides = [view.strides[axis] * dtype.size for view in (source, target) for axis in (1, 0)]
    cost = (1 + count / max(room, 1)) * (4 + 3 * columns * dtype.size * BYTE_COST)
    inputs = [*chains, room, columns, factor or 0, source, *strides]
    run_ranges(plan, body, layers * room, cost, inputs, [target])
    return True
