"""Kernels on a table's rows: for `embedding_bag`, `embedding_renorm_` and `embedding_lookup`."""

from __future__ import annotations

import math
import operator
from contextlib import ExitStack
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    BOOL, FLOAT64, INT64, UINT8, Fault, In, InAddress, Out, OutAddress, Plan, Ptr, Struct, Value,
    Var, View, at, constant, copy_bytes, either, fold, index, lanes_of, lesser, loop, maximum,
    minimum, muladd, sqrt, stop_if, target, traced_kernel, vectors, when, where, zero_bytes,
)  # fmt: skip
from aclops.codegen.math.power import pow
from aclops.codegen.structs import loaded
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.lookup import FAR_BYTES, Lookup, below, out_of_range
from aclops.kernels.indexing.segments import Chains, average, link
from aclops.kernels.indexing.unrolling import Unrolling, unroll

SUM, MEAN, MAX = range(3)
_AHEAD = 16  # rows
_RENORM_EPSILON = 1e-7


class Bags(NamedTuple):
    """The outputs of `reduce_bags`."""

    out: View
    offset2bag: View  # may be empty
    bag_size: View
    max_indices: View


class _BagSizes(Struct):
    rows: Value
    columns: Value
    row_stride: Value
    column_stride: Value
    indices: Value
    offsets: Value
    offset2bag: Value
    padding: Value  # the row to leave out


@traced_kernel
def _reduce_bags(
    begin: Value, end: Value, sizes: _BagSizes, table: In, indices: In, offsets: In,
    weights: In | None, out: Out, offset2bag: Out, bag_size: Out, max_indices: Out, fault: Fault, *,
    mode: int, padded: bool, strided: bool, prefetches: bool, unrolled: Unrolling,
) -> None:  # fmt: skip
    """The offsets are valid."""
    sizes, lanes, dtype, index_type = loaded(sizes), unrolled.lanes, table.dtype, indices.dtype
    columns, count, level = sizes.columns, sizes.indices, 1 if target().prefetches_near else 2

    def element(row: Value, i: Value) -> Ptr:
        return table + row * sizes.row_stride + (i * sizes.column_stride if strided else i)

    for bag in loop(begin, end):
        first, following = (index(offsets[k]) for k in (bag, lesser(bag + 1, sizes.offsets - 1)))
        stop = where(bag + 1 < sizes.offsets, following, count)
        for j, mask in vectors(lesser(stop, sizes.offset2bag) - first, lanes_of(index_type)):
            (offset2bag + (first + j)).store(bag.spread(lanes_of(index_type)), mask)
        for block in unrolled.cover(columns):
            size, totals = Var(stop - first), [Var(constant(0, dtype, lanes)) for _ in block]
            winners = [Var(constant(-1, index_type, lanes)) for _ in block if mode == MAX]
            for j in loop(first, stop):
                row, later = index(indices[j]), index(indices[lesser(j + _AHEAD, count - 1)])
                stop_if(~below(row, sizes.rows), fault, row, sizes.rows)
                if prefetches:
                    for line in range(0, len(block) * lanes * dtype.size + 63, 64):
                        (at(element(later, block[0][0]), UINT8) + line).prefetch(level)
                is_used = row != sizes.padding if padded else constant(True, BOOL)
                size.value -= (~is_used).to(INT64)
                with when(is_used):
                    for k, ((i, mask), total) in enumerate(zip(block, totals, strict=True)):
                        value = element(row, i).load(lanes, mask)
                        if mode == MAX:
                            wins = (winners[k].value < 0) | (value > total.value)
                            total.value = where(wins, value, total.value)
                            winners[k].value = where(wins, row.to(index_type), winners[k].value)
                        elif weights:
                            total.value = muladd(value, weights[j], total.value)
                        else:
                            total.value += value
            for k, ((i, mask), total) in enumerate(zip(block, totals, strict=True)):
                result = average(total.value, size.value) if mode == MEAN else total.value
                (out + (bag * columns + i)).store(result, mask)
                if mode == MAX:
                    (max_indices + (bag * columns + i)).store(maximum(winners[k].value, 0), mask)
            bag_size[bag] = size.value
            if mode != MAX:
                max_indices[bag] = size.value


@traced_kernel
def _check_offsets(begin: Value, end: Value, offsets: In, count: Value, fault: Fault) -> None:
    for k in loop(begin, end):
        offset, before = index(offsets[k]), index(offsets[maximum(k - 1, 0)])
        is_bad = (offset < before) | (offset > where(k > 0, count, 0)) | (offset < 0)
        stop_if(is_bad, fault, offset, k)


def _unrolled(table: View, width: int) -> Unrolling:
    """A strided row goes by single elements, and an empty one is a vector with no lane set."""
    if not table.shape[1]:
        return Unrolling(2, 0, 1, True)
    return unroll(table.shape[1], lanes_of(table.dtype) if table.strides[1] == 1 else 1, width)


def reduce_bags(
    plan: Plan,
    bags: Bags,
    table: View,
    indices: View,
    offsets: View,
    mode: int,
    weights: View | None,
    padding: int,
) -> None:
    """Reduces the rows that each run of `indices` names, except the row `padding`."""
    dtype, index_type, count = table.dtype, bags.bag_size.dtype, indices.size
    fault = out_of_range(indices, f"the rows of {table.name}")
    disorder = f"{offsets.name}[{{1}}] is {{0}}, but offsets must rise from 0 to at most {count}"
    indices, offsets = dense(plan, indices, index_type), dense(plan, offsets, index_type)
    plan.launch(_check_offsets, offsets.size, 0.5, offsets=offsets, count=count, fault=disorder)
    # Indices after the last offset are in no bag.
    if bags.offset2bag.size and (offsets.size > bags.bag_size.size or not offsets.size):
        copy(plan, bags.offset2bag, plan.constant(bags.bag_size.size, index_type))
    (rows, columns), (row_stride, stride), items = table.shape, table.strides, bags.bag_size.size
    sizes = _BagSizes(
        rows=rows, columns=columns, row_stride=row_stride, column_stride=stride, indices=count,
        offsets=offsets.size, offset2bag=bags.offset2bag.size, padding=padding,
    )  # fmt: skip
    weights = weights and dense(plan, weights)
    cost = (2 + count / max(items, 1)) * (3 + columns * dtype.size * BYTE_COST)
    with ExitStack() as exits:
        outputs = Bags(*(exits.enter_context(dense_output(plan, view)) for view in bags))
        plan.launch(
            _reduce_bags, items, cost, sizes=sizes, table=table, indices=indices, offsets=offsets,
            weights=weights, **outputs._asdict(), fault=fault, mode=mode, padded=padding >= 0,
            strided=stride != 1, prefetches=stride == 1 and table.size * dtype.size > FAR_BYTES,
            unrolled=_unrolled(table, 4 if mode == MAX else 8),
        )  # fmt: skip


def _norm(
    row: Ptr, step: Value | int, columns: Value, p: Any, kind: float, unrolled: Unrolling
) -> Value:
    """`kind` is `p` for the norms that have their own formula."""
    combine = {math.inf: maximum, -math.inf: minimum}.get(kind, operator.add)
    lanes = unrolled.lanes
    start = math.inf if kind == -math.inf else 0
    total = Var(constant(start, FLOAT64, lanes))
    for ((i, mask),) in unrolled.cover(columns):
        size = abs((row + i * step).load(lanes, mask).to(FLOAT64))
        if kind in (0, 2):
            size = size * size if kind else (size != 0).to(FLOAT64)
        elif math.isnan(kind):
            size = pow(size, p.spread(lanes))
        total.value = combine(total.value, size if mask is None else where(mask, size, start))
    norm = fold(total.value, combine)
    return pow(norm, 1 / p) if math.isnan(kind) else sqrt(norm) if kind == 2 else norm


@traced_kernel
def _renormalise_rows(
    begin: Value, end: Value, chains: Chains, table: Out, columns: Value, row_stride: Value,
    stride: Value, max_norm: In, p: float, *, kind: float, unrolled: Unrolling,
) -> None:  # fmt: skip
    lanes = unrolled.lanes
    limit, step = max_norm[0], stride if lanes == 1 else 1
    for chain in loop(begin, end):
        number = chains.value(chain)
        with when(number >= 0):
            row = table + number * row_stride
            norm = _norm(row, step, columns, p, kind, unrolled)
            with when(norm > limit):
                scale = (limit / (norm + _RENORM_EPSILON)).to(table.dtype)
                for ((i, mask),) in unrolled.cover(columns):
                    (row + i * step).store((row + i * step).load(lanes, mask) * scale, mask)


def renormalise(plan: Plan, lookup: Lookup, max_norm: View, p: float) -> None:
    """Scales each row that is named, once, so that its p-norm is at most `max_norm`."""
    table, chains = lookup.table, link(plan, lookup)
    kind = p if p in (0, 1, 2, math.inf, -math.inf) else math.nan
    cost = 20 + table.shape[1] * (2 if math.isnan(kind) else 0.2)
    plan.launch(
        _renormalise_rows, chains.count, cost, chains=chains, table=table, columns=table.shape[1],
        row_stride=table.strides[0], stride=table.strides[1], max_norm=max_norm, p=p, kind=kind,
        unrolled=_unrolled(table, 1),
    )  # fmt: skip


@traced_kernel
def _copy_or_clear(
    begin: Value, end: Value, table: InAddress, rows: Value, pitch: Value, size: Value,
    indices: In, start: In, out: OutAddress,
) -> None:  # fmt: skip
    for k in loop(begin, end):
        number, to = index(indices[k]), at(out + k * size, UINT8)
        row = number - start[0]
        for is_here in either((number >= start[0]) & (row >= 0) & (row < rows)):
            if is_here:
                copy_bytes(to, at(table + row * pitch, UINT8), size)
            else:
                zero_bytes(to, size)


def lookup_shard(plan: Plan, out: View, table: View, indices: View, start: View) -> None:
    """Row `index - start` for each index, or zeros where the table has none."""
    table = table if table.select(0, 0).is_contiguous else dense(plan, table)
    size, pitch = (n * table.dtype.size for n in (out.size // indices.size, table.strides[0]))
    indices, start = dense(plan, indices), dense(plan, start, INT64)
    with dense_output(plan, out) as rows:
        plan.launch(
            _copy_or_clear, indices.size, 8 + 4 * size * BYTE_COST, table=table,
            rows=table.shape[0], pitch=pitch, size=size, indices=indices, start=start, out=rows,
        )  # fmt: skip
