"""Segmented reduction of rows, grouped by linked lists: for `index_add` and `segment_sum`.

A segment is reduced in registers, so that each result is rounded and stored once.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator

from aclops.codegen.dsl import (
    INT64, Complex, Fault, In, InAddress, Out, Plan, Struct, Value, Var, View, at, constant, index,
    lanes_of, lesser, loop, repeat_while, traced_kernel, when, where,
)  # fmt: skip
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.lookup import Lookup, Reader, axis_first
from aclops.kernels.indexing.ukernels import Combine
from aclops.kernels.indexing.unrolling import Unrolling, unroll
from aclops.kernels.iter.ndindex import IterSpace, iter_space, ndindices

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


class Chains(Struct):
    """The positions in a vector of indices, linked in order for each value."""

    count: int  # the most distinct indices that there can be
    values: InAddress  # each distinct index once, and then -1
    heads: InAddress  # by index: its first position. It is set only for those in `values`.
    links: InAddress  # by position: the next with the same index, or -1

    def value(self, number: Value) -> Value:
        return (at(self.values, INT64) + number).load(1)

    def positions(self, value: Value) -> Iterator[Value]:
        """A loop over one chain."""
        links, position = at(self.links, INT64), Var(at(self.heads, INT64)[value])
        with repeat_while(lambda: position.value != _NONE):
            yield position.value
            position.value = links[position.value]


@traced_kernel
def _link_indices(
    begin: Value, end: Value, indices: InAddress, stride: Value, count: Value, bound: Value,
    values: Out, heads: Out, links: Out, fault: Fault, *, reader: Reader,
) -> None:  # fmt: skip
    found = Var(0)
    for j in loop(0, count):
        with reader.read(indices + j * stride, bound, fault) as place:
            heads[place] = _NONE
    for done in loop(0, count):
        j = count - 1 - done
        with reader.read(indices + j * stride, bound, fault) as place:
            later = heads[place]
            links[j], heads[place], values[found.value] = later, j, place
            found.value += (later == _NONE).to(INT64)
    for k in loop(found.value, lesser(count, bound)):
        values[k] = _NONE


def link(plan: Plan, lookup: Lookup) -> Chains:
    """For a lookup of slices. It takes time for each index, and none for the rest of the table."""
    indices, bound, count = lookup.index, lookup.bound, lookup.shape[lookup.axis]
    stride, room = indices.strides[lookup.axis] * indices.dtype.size, min(count, bound)
    values, heads, links = (plan.scratch((n,), INT64) for n in (room + 1, bound, count))
    plan.launch(
        _link_indices, 1, 2 * count, indices=indices, stride=stride, count=count, bound=bound,
        values=values, heads=heads, links=links, fault=lookup.fault, reader=lookup.reader,
    )  # fmt: skip
    return Chains(count=room, values=values, heads=heads, links=links)


@traced_kernel
def _reduce_chains(
    begin: Value, end: Value, space: IterSpace, chains: Chains, columns: Value, factor: In | None,
    source: In, source_layer: Value, source_row: Value,
    target: Out, target_layer: Value, target_row: Value, *,
    combine: Combine, start: complex | None, mean: bool, unrolled: Unrolling,
) -> None:  # fmt: skip
    """An item is one chain in one layer. It starts from `start`, or else from the target."""
    lanes, dtype = unrolled.lanes, target.dtype
    multiplier = factor[0].to(dtype) if factor else None
    for chain, layer in ndindices(space, 2, begin, end):
        place = chains.value(chain)
        with when(place != _NONE):
            out = target + (layer * target_layer + place * target_row)
            for block in unrolled.cover(columns):
                fresh = None if start is None else constant(start, dtype, lanes)
                totals = [
                    Var((out + i).load(lanes, mask) if fresh is None else fresh)
                    for i, mask in block
                ]
                count = Var(index(start is None))
                for position in chains.positions(place):
                    row = source + (layer * source_layer + position * source_row)
                    for (i, mask), total in zip(block, totals, strict=True):
                        value = (row + i).load(lanes, mask)
                        value = value if multiplier is None else value * multiplier
                        total.value = combine(total.value, value)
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
    chains, dtype, (count, layers, columns) = link(plan, lookup), target.dtype, source.shape
    cost = (1 + count / max(chains.count, 1)) * (4 + 3 * columns * dtype.size * BYTE_COST)
    plan.launch(
        _reduce_chains, layers * chains.count, cost, space=iter_space([chains.count, layers]),
        chains=chains, columns=columns, factor=factor,
        source=source, source_layer=source.strides[1], source_row=source.strides[0],
        target=target, target_layer=target.strides[1], target_row=target.strides[0],
        combine=combine, start=start, mean=mean, unrolled=unroll(columns, lanes_of(dtype), 8),
    )  # fmt: skip
    return True
