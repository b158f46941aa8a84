"""The kernels that do arithmetic on rows of an embedding table: bags and renormalisation."""

from __future__ import annotations

import math
import operator
from contextlib import ExitStack
from typing import NamedTuple

from aclops.codegen.dsl import (
    BOOL, FLOAT64, INT64, UINT8, DType, Plan, Ptr, Value, Var, View, at, constant, fold, lanes_of,
    lesser, loop, maximum, minimum, muladd, sqrt, vectors, when, where,
)  # fmt: skip
from aclops.codegen.math.power import pow
from aclops.kernels.elementwise.copy import copy, dense, dense_output
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.indexing.blocks import Blocks, blocks
from aclops.kernels.indexing.groups import average, link
from aclops.kernels.indexing.lookup import FAR_BYTES, Lookup, below, out_of_range
from aclops.kernels.spans import ranged, run_ranges, stop_if

SUM, MEAN, MAX = range(3)
_AHEAD = 16  # rows
_RENORM_EPSILON = 1e-7


class Bags(NamedTuple):
    """The outputs of `reduce_bags`."""

    out: View
    offset2bag: View  # may be empty
    bag_size: View
    max_indices: View


@ranged
def _reduce_bags(
    begin: Value, end: Value, fault: Ptr, table: Value, bound: Value, columns: Value,
    row_stride: Value, stride: Value, indices: Value, count: Value, offsets: Value, ends: Value,
    weights: Value, padding: Value, numbered: Value,
    out: Value, offset2bag: Value, bag_size: Value, max_indices: Value, *,
    dtype: DType, index_type: DType, mode: int, weighted: bool, padded: bool,
    strided: bool, prefetches: bool, row_blocks: Blocks,
) -> None:  # fmt: skip
    """The offsets are valid. `ends` is their number, and `numbered` the length of offset2bag."""
    lanes = row_blocks.lanes

    def number(address: Value, k: Value) -> Value:
        value: Value = at(address, index_type)[k].to(INT64)
        return value

    def element(row: Value, i: Value) -> Ptr:
        return at(table + row * row_stride, dtype) + (i * stride if strided else i)

    for bag in loop(begin, end):
        first = number(offsets, bag)
        stop = where(bag + 1 < ends, number(offsets, lesser(bag + 1, ends - 1)), count)
        for j, mask in vectors(lesser(stop, numbered) - first, lanes_of(index_type)):
            (at(offset2bag, index_type) + (first + j)).store(bag.spread(lanes_of(index_type)), mask)
        for block in row_blocks.cover(columns):
            size, totals = Var(stop - first), [Var(constant(0, dtype, lanes)) for _ in block]
            winners = [Var(constant(-1, index_type, lanes)) for _ in block if mode == MAX]
            for j in loop(first, stop):
                row, later = number(indices, j), number(indices, lesser(j + _AHEAD, count - 1))
                stop_if(~below(row, bound), fault, row, bound)
                if prefetches:
                    for line in range(0, len(block) * lanes * dtype.size + 63, 64):
                        (at(element(later, block[0][0]), UINT8) + line).prefetch()
                is_used = row != padding if padded else constant(True, BOOL)
                size.value -= (~is_used).to(INT64)
                with when(is_used):
                    for k, ((i, mask), total) in enumerate(zip(block, totals, strict=True)):
                        value = element(row, i).load(lanes, mask)
                        if mode == MAX:
                            wins = (winners[k].value < 0) | (value > total.value)
                            total.value = where(wins, value, total.value)
                            winners[k].value = where(wins, row.to(index_type), winners[k].value)
                        elif weighted:
                            total.value = muladd(value, at(weights, dtype)[j], total.value)
                        else:
                            total.value += value
            for k, ((i, mask), total) in enumerate(zip(block, totals, strict=True)):
                result = average(total.value, size.value) if mode == MEAN else total.value
                (at(out, dtype) + (bag * columns + i)).store(result, mask)
                if mode == MAX:
                    winner = maximum(winners[k].value, 0)
                    (at(max_indices, index_type) + (bag * columns + i)).store(winner, mask)
            at(bag_size, index_type)[bag] = size.value
            if mode != MAX:
                at(max_indices, index_type)[bag] = size.value


@ranged
def _check_offsets(
    begin: Value, end: Value, fault: Ptr, offsets: Value, count: Value, *, dtype: DType
) -> None:
    for k in loop(begin, end):
        offset, before = (at(offsets, dtype)[n].to(INT64) for n in (k, maximum(k - 1, 0)))
        stop_if(
            (offset < before) | (offset > where(k > 0, count, 0)) | (offset < 0), fault, offset, k
        )


def _row_blocks(table: View, width: int) -> Blocks:
    """A row with gaps goes by single elements, and an empty one is a vector with no lane set."""
    if not table.shape[1]:
        return Blocks(2, 0, 1, True)
    return blocks(table.shape[1], lanes_of(table.dtype) if table.strides[1] == 1 else 1, width)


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
    check = _check_offsets(dtype=index_type)
    run_ranges(plan, check, offsets.size, 0.5, [offsets, count], [], disorder)
    # Indices after the last offset are in no bag.
    if bags.offset2bag.size and (offsets.size > bags.bag_size.size or not offsets.size):
        copy(plan, bags.offset2bag, plan.constant(bags.bag_size.size, index_type))
    (bound, columns), (row_stride, stride) = table.shape, table.strides
    body = _reduce_bags(
        dtype=dtype, index_type=index_type, mode=mode, weighted=weights is not None,
        padded=padding >= 0, strided=stride != 1,
        prefetches=stride == 1 and table.size * dtype.size > FAR_BYTES,
        row_blocks=_row_blocks(table, 4 if mode == MAX else 8),
    )  # fmt: skip
    inputs: list[View | int] = [table, bound, columns, row_stride * dtype.size, stride]
    inputs += [indices, count, offsets, offsets.size, dense(plan, weights) if weights else 0]
    inputs += [padding, bags.offset2bag.size]
    items = bags.bag_size.size
    cost = (2 + count / max(items, 1)) * (3 + columns * dtype.size * BYTE_COST)
    with ExitStack() as stack:
        outputs = [stack.enter_context(dense_output(plan, view)) for view in bags]
        run_ranges(plan, body, items, cost, inputs, outputs, fault)


def _norm(
    row: Ptr, step: Value | int, columns: Value, p: Value, kind: float, row_blocks: Blocks
) -> Value:
    """`kind` is `p` for the norms that have their own formula."""
    combine = {math.inf: maximum, -math.inf: minimum}.get(kind, operator.add)
    lanes = row_blocks.lanes
    start = math.inf if kind == -math.inf else 0
    total = Var(constant(start, FLOAT64, lanes))
    for ((i, mask),) in row_blocks.cover(columns):
        size = abs((row + i * step).load(lanes, mask).to(FLOAT64))
        if kind in (0, 2):
            size = size * size if kind else (size != 0).to(FLOAT64)
        elif math.isnan(kind):
            size = pow(size, p.spread(lanes))
        total.value = combine(total.value, size if mask is None else where(mask, size, start))
    norm = fold(total.value, combine)
    return pow(norm, 1 / p) if math.isnan(kind) else sqrt(norm) if kind == 2 else norm


@ranged
def _renormalise_rows(
    begin: Value, end: Value, fault: Ptr, rows: Value, columns: Value, row_stride: Value,
    stride: Value, max_norm: Value, p: Value, table: Value, *,
    dtype: DType, kind: float, row_blocks: Blocks,
) -> None:  # fmt: skip
    lanes = row_blocks.lanes
    limit, step = at(max_norm, FLOAT64)[0], stride if lanes == 1 else 1
    for k in loop(begin, end):
        number = at(rows, INT64)[k]
        with when(number >= 0):
            row = at(table, dtype) + number * row_stride
            norm = _norm(row, step, columns, at(p, FLOAT64)[0], kind, row_blocks)
            with when(norm > limit):
                scale = (limit / (norm + _RENORM_EPSILON)).to(dtype)
                for ((i, mask),) in row_blocks.cover(columns):
                    (row + i * step).store((row + i * step).load(lanes, mask) * scale, mask)


def renormalise(plan: Plan, lookup: Lookup, max_norm: View, p: float) -> None:
    """Scales each row that is named, once, so that its p-norm is at most `max_norm`."""
    table, rows = lookup.table, link(plan, lookup).values
    kind = p if p in (0, 1, 2, math.inf, -math.inf) else math.nan
    body = _renormalise_rows(dtype=table.dtype, kind=kind, row_blocks=_row_blocks(table, 1))
    inputs: list[View | int] = [rows, table.shape[1], *table.strides]
    inputs += [max_norm, plan.constant(p, FLOAT64)]
    cost = 20 + table.shape[1] * (2 if math.isnan(kind) else 0.2)
    run_ranges(plan, body, rows.size, cost, inputs, [table])
