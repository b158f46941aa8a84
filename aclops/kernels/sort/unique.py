"""Numbers the runs of equal elements or slices, and stores the first and the length of each.

A head is the first of a run. Each chunk counts its heads, and so learns where its runs go.
"""

from __future__ import annotations

import math
from contextlib import ExitStack
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT32, INT64, UINT8, DType, Plan, Ptr, Value, Var, View, at, ceil_div, copy_bytes, count_ones,
    either, iota, lanes_of, local, loop, mask_bits, report, routine, stack, traced, trailing_zeros,
    vectors, when, where,
)  # fmt: skip
from aclops.codegen.legacy import In, Out, kernel
from aclops.codegen.permute import chosen_first
from aclops.codegen.traced import call
from aclops.kernels.elementwise.copy import copy, dense_output
from aclops.kernels.elementwise.map import map_elements

_CHUNK = 4096


class Groups(NamedTuple):
    """The outputs. The first two get one entry for each run."""

    firsts: View
    lengths: View | None
    inverse: View | None  # for each element, the number of its run


def element_heads(plan: Plan, x: View) -> View:
    """Flags the elements of one axis that differ from the one before."""
    heads, rest = plan.scratch(x.shape, UINT8), x.size - 1
    pairs = [x.narrow(0, 0, rest), x.narrow(0, 1, rest)]
    with plan.together():
        copy(plan, heads.narrow(0, 0, 1), plan.constant(1, UINT8))
        map_elements(plan, lambda a, b: a != b, [heads.narrow(0, 1, rest)], pairs, name="heads")
    return heads


@traced
def _survey(heads: Ptr, count: Value) -> tuple[Value, Value]:
    """The number of heads in a chunk, and the place of the first, or `count`."""
    lanes, total, first = lanes_of(UINT8), Var(0), Var(count)
    for i, mask in vectors(count, lanes):
        bits = mask_bits((heads + i).load(lanes, mask) != 0)
        first.value = where((total.value == 0) & (bits != 0), i + trailing_zeros(bits), first.value)
        total.value += count_ones(bits)
    return total.value, first.value


@kernel
def count_heads(begin: int, end: int, heads: In, length: int, counts: Out, starts: Out) -> None:
    for chunk in range(begin, end):
        start = chunk * _CHUNK
        counts[chunk], first = _survey(heads + start, min(_CHUNK, length - start))
        starts[chunk] = start + first


@kernel
def place_chunks(
    begin: int, end: int, chunks: int, length: int, counts: Out, starts: Out,
    total: Out, capacity: int, fault: Ptr,
) -> None:  # fmt: skip
    """Turns `counts` into each chunk's first run, and `starts` into the next head after it."""
    following = length
    for chunk in range(chunks - 1, -1, -1):
        starts[chunk], following = following, starts[chunk] if counts[chunk] else following
    runs = 0
    for chunk in range(chunks):
        counts[chunk], runs = runs, runs + counts[chunk]
    total[0] = runs
    if runs > capacity:
        report(fault, runs, capacity)


@routine
def _store_chunk(
    heads: Value, start: Value, count: Value, run: Value, following: Value, order: Value,
    source: Value, firsts: Value, lengths: Value, inverse: Value, sizes: Value, *,
    dtype: DType, is_ordered: bool, has_lengths: bool, has_inverse: bool, is_flat: bool,
) -> None:  # fmt: skip
    """`sizes` has the blocks before the axis, its length, the elements after it, and the length
    of the axis in `firsts`. Slices are found through the order; single elements are in it."""
    lanes, flags, found = lanes_of(INT32), at(heads, UINT8) + start, Var(0)
    places = local(_CHUNK + lanes, INT32)
    for i, mask in vectors(count, lanes):
        is_head = (flags + i).load(lanes, mask) != 0
        numbers = iota(lanes, INT32) + i.to(INT32)
        (places + found.value).store(chosen_first(numbers, is_head, keep_rest=False))
        found.value += count_ones(mask_bits(is_head))

    def original(place: Value) -> Value:
        return at(order, INT64)[start + place] if is_ordered else start + place

    if is_flat:
        for k in loop(0, found.value):
            at(firsts, dtype)[run + k] = at(source, dtype)[start + places[k].to(INT64)]
    else:
        blocks, length, inner, pitch = (at(sizes, INT64)[k] for k in range(4))
        for block in loop(0, blocks):
            for k in loop(0, found.value):
                to = at(firsts, dtype) + (block * pitch + run + k) * inner
                first = at(source, dtype) + (block * length + original(places[k].to(INT64))) * inner
                for is_single in either(inner == 1):
                    if is_single:
                        to[0] = first[0]
                    else:
                        copy_bytes(to, first, inner * dtype.size)
    if has_lengths:
        out = at(lengths, INT64) + run
        for k, mask in vectors(found.value - 1, lanes):
            (out + k).store((places + k + 1).load(lanes) - (places + k).load(lanes), mask)
        with when(found.value > 0):
            out[found.value - 1] = following - start - places[found.value - 1].to(INT64)
    if has_inverse:
        number = Var(run - 1)
        for i in loop(0, count):
            number.value += flags[i].to(INT64)
            at(inverse, INT64)[original(i)] = number.value


@kernel
def store_runs(
    begin: int, end: int, body: int, heads: In, counts: In, starts: In, order: In, source: In,
    firsts: Out, lengths: Out, inverse: Out, shape: Ptr, pitch: In,
) -> None:  # fmt: skip
    sizes = stack(4, INT64)
    sizes[0], sizes[1], sizes[2], sizes[3] = shape[0], shape[1], shape[2], pitch[0]
    for chunk in range(begin, end):
        start = chunk * _CHUNK
        call(
            body, heads, start, min(_CHUNK, shape[1] - start), counts[chunk], starts[chunk],
            order, source, firsts, lengths, inverse, sizes,
        )  # fmt: skip


def store_groups(
    plan: Plan, groups: Groups, heads: View, x: View, axis: int, order: View | None
) -> None:
    """`x` is contiguous. Place `k` of `heads` stands for the input's slice `order[k]`.

    If `x` has one axis it is already in that order. The number of runs goes to the plan's count.
    """
    length, chunks = heads.size, ceil_div(heads.size, _CHUNK)
    counts, starts = plan.scratch([chunks], INT64), plan.scratch([chunks], INT64)
    room = groups.firsts.shape[axis]
    capacity = room if groups.lengths is None else min(room, groups.lengths.size)
    fault = plan.fault("the result has {0} entries, but an output has room for only {1}")
    plan.step(count_heads, chunks, 0.03 * _CHUNK, heads, length, counts, starts)
    plan.step(
        place_chunks, 1, 2 * chunks, chunks, length, counts, starts, plan.count(), capacity, fault
    )

    body = _store_chunk(
        dtype=x.dtype.raw, is_ordered=order is not None, has_lengths=groups.lengths is not None,
        has_inverse=groups.inverse is not None, is_flat=x.ndim == 1,
    )  # fmt: skip
    shape = math.prod(x.shape[:axis]), length, math.prod(x.shape[axis + 1 :])
    pitch = plan.count() if groups.firsts.is_contiguous else plan.constant(room, INT64)
    with ExitStack() as staging:
        outputs = [view and staging.enter_context(dense_output(plan, view)) for view in groups]
        for staged, view in zip(outputs[:2], groups, strict=False):
            if staged and view and not view.is_contiguous:
                copy(plan, staged, view)  # so that the part past the result comes back as it was
        # What is not wanted is never touched, so `counts` stands in for it.
        firsts, lengths, inverse = (view or counts for view in outputs)
        cost = (2 if groups.inverse else 0.5) * x.size / chunks
        plan.step(
            store_runs, chunks, cost, body, heads, counts, starts,
            order or counts, x.as_bytes(), firsts.as_bytes(), lengths, inverse, shape, pitch,
        )  # fmt: skip
