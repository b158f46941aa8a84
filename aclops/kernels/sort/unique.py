"""Run-length encoding of equal elements or slices: for `unique` and `unique_consecutive`.

A head is the first of a run. Each chunk counts its heads, and so learns where its runs go.
"""

from __future__ import annotations

import math
from contextlib import ExitStack
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    INT32, INT64, UINT8, Fault, In, Out, Plan, Ptr, Struct, Value, Var, View, at, ceil_div,
    copy_bytes, count_ones, either, iota, kernel, lanes_of, lesser, local, loop, mask_bits, report,
    traced, traced_kernel, trailing_zeros, vectors, when, where,
)  # fmt: skip
from aclops.codegen.permute import chosen_first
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
    total: Out, capacity: int, fault: Fault,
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


class _Slices(Struct):
    """An axis of the input, with the blocks before it and the elements after it."""

    blocks: Value
    length: Value
    inner: Value


def _list_heads(flags: Ptr, count: Value) -> tuple[Ptr, Value]:
    """The places of a chunk's heads, and their number."""
    lanes, found = lanes_of(INT32), Var(0)
    places = local(_CHUNK + lanes, INT32)
    for i, mask in vectors(count, lanes):
        is_head = (flags + i).load(lanes, mask) != 0
        numbers = iota(lanes, INT32) + i.to(INT32)
        (places + found.value).store(chosen_first(numbers, is_head, keep_rest=False))
        found.value += count_ones(mask_bits(is_head))
    return places, found.value


@traced_kernel
def store_runs(
    begin: Value, end: Value, heads: In, counts: In, starts: In, order: In | None, x: In,
    slices: _Slices, pitch: In, firsts: Out, lengths: Out | None, inverse: Out | None, *,
    is_flat: bool,
) -> None:  # fmt: skip
    """`pitch` has the length of the axis in `firsts`. Slices are found through the order; single
    elements are in it."""
    length, inner, room, lanes = slices.length, slices.inner, pitch[0], lanes_of(INT32)
    x, firsts = at(x, x.dtype.raw), at(firsts, x.dtype.raw)

    def original(place: Value) -> Value:
        return order[place] if order else place

    for chunk in loop(begin, end):
        start, run = chunk * _CHUNK, counts[chunk]
        count = lesser(length - start, _CHUNK)
        places, found = _list_heads(heads + start, count)
        if is_flat:
            for k in loop(0, found):
                firsts[run + k] = x[start + places[k].to(INT64)]
        else:
            for block in loop(0, slices.blocks):
                for k in loop(0, found):
                    to = firsts + (block * room + run + k) * inner
                    first = x + (block * length + original(start + places[k].to(INT64))) * inner
                    for is_single in either(inner == 1):
                        if is_single:
                            to[0] = first[0]
                        else:
                            copy_bytes(to, first, inner * x.dtype.size)
        if lengths:
            out = lengths + run
            for k, mask in vectors(found - 1, lanes):
                (out + k).store((places + k + 1).load(lanes) - (places + k).load(lanes), mask)
            with when(found > 0):
                out[found - 1] = starts[chunk] - start - places[found - 1].to(INT64)
        if inverse:
            number = Var(run - 1)
            for i in loop(start, start + count):
                number.value += heads[i].to(INT64)
                inverse[original(i)] = number.value


def store_groups(
    plan: Plan, groups: Groups, heads: View, x: View, axis: int, order: View | None
) -> None:
    """`x` is contiguous. Place `k` of `heads` stands for the input's slice `order[k]`.

    If `x` has one axis it is already in that order. The number of runs goes to the plan's count.
    """
    length, chunks = heads.size, ceil_div(heads.size, _CHUNK)
    tallies: dict[str, Any] = {name: plan.scratch([chunks], INT64) for name in ("counts", "starts")}
    room = groups.firsts.shape[axis]
    capacity = room if groups.lengths is None else min(room, groups.lengths.size)
    plan.launch(count_heads, chunks, 0.03 * _CHUNK, heads=heads, length=length, **tallies)
    plan.launch(
        place_chunks, 1, 2 * chunks, chunks=chunks, length=length, total=plan.count(),
        capacity=capacity, **tallies,
        fault="the result has {0} entries, but an output has room for only {1}",
    )  # fmt: skip

    blocks, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    pitch = plan.count() if groups.firsts.is_contiguous else plan.constant(room, INT64)
    with ExitStack() as staging:
        outputs = [view and staging.enter_context(dense_output(plan, view)) for view in groups]
        for staged, view in zip(outputs[:2], groups, strict=False):
            if staged and view and not view.is_contiguous:
                copy(plan, staged, view)  # so that the part past the result comes back as it was
        firsts, lengths, inverse = outputs
        plan.launch(
            store_runs, chunks, (2 if inverse else 0.5) * x.size / chunks, heads=heads, order=order,
            x=x, slices=_Slices(blocks=blocks, length=length, inner=inner), pitch=pitch,
            firsts=firsts, lengths=lengths, inverse=inverse, is_flat=x.ndim == 1, **tallies,
        )  # fmt: skip
