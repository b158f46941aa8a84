"""Sorts the slots of tokens by their experts. Slot `token * k + j` is a token's jth choice."""

from __future__ import annotations

from typing import NamedTuple

from aclops.codegen.dsl import (
    INT64, In, Out, Plan, Struct, Value, Var, View, fill_bytes, greater, index, lesser, loop,
    traced_kernel, when, where, zero_bytes,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.routing.rows import Terms, sum_terms, take_rows
from aclops.kernels.sort.engine import sort_rows


def flat(plan: Plan, view: View) -> View:
    return dense(plan, view).reshape((view.size,)).named(view.name)


def sort_slots(plan: Plan, keys: View) -> tuple[View, View]:
    """The keys in stable order, and the slot of each."""
    ranked, order = plan.scratch((keys.size,), keys.dtype), plan.scratch((keys.size,), INT64)
    sort_rows(plan, ranked, order, flat(plan, keys))
    return ranked, order


@traced_kernel
def _invert(begin: Value, end: Value, out: Out, order: In, count: Value) -> None:
    fill_bytes(out, 255, count * out.dtype.size)
    for row in loop(0, count):
        out[order[row]] = row


def invert(plan: Plan, out: View, order: View) -> None:
    """The inverse of a permutation, which is an index without -1. What it lacks gets -1."""
    with dense_output(plan, out) as to:
        plan.launch(_invert, 1, order.size, out=to, order=order, count=order.size, name="invert")


class Placed(NamedTuple):
    rows: View  # of each slot, or -1
    slots: View  # of each row, or -1
    counts: View  # for each expert, before any capacity


class Limits(Struct):
    slots: int
    first: int  # of the experts that take tokens
    experts: int
    capacity: int  # the rows of each expert; with 0 they have no gaps and no limit


@traced_kernel
def _place(
    begin: Value, end: Value, ranked: In, order: In, rows: Out, slots: Out, counts: Out,
    limits: Limits,
) -> None:  # fmt: skip
    capacity, done = index(limits.capacity), Var(0)
    zero_bytes(counts, 8 * limits.experts)
    fill_bytes(slots, 255, 8 * where(capacity > 0, capacity * limits.experts, limits.slots))
    for n in loop(0, limits.slots):
        key, slot = ranked[n].to(INT64), order[n]
        rows[slot] = -1
        with when((key >= limits.first) & (key - limits.first < limits.experts)):
            expert = key - limits.first
            rank = counts[expert]
            counts[expert] = rank + 1
            with when((capacity == 0) | (rank < capacity)):
                row = where(capacity > 0, expert * capacity + rank, done.value)
                rows[slot], slots[row] = row, slot
                done.value += 1


def place_slots(plan: Plan, ranked: View, order: View, limits: Limits) -> Placed:
    """Gives a row to each slot whose expert is in the range, and has room."""
    lengths = limits.slots, limits.capacity * limits.experts or limits.slots, limits.experts
    placed = Placed(*(plan.scratch((length,), INT64) for length in lengths))
    plan.launch(
        _place, 1, 3 * limits.slots + limits.experts, ranked=ranked, order=order, limits=limits,
        name="place slots", **placed._asdict(),
    )  # fmt: skip
    return placed


@traced_kernel
def _bounds(begin: Value, end: Value, ends: Out, ranked: In, count: Value, keys: Value) -> None:
    key = Var(0)
    for n in loop(0, count):
        stop = lesser(ranked[n].to(INT64), keys) + 1
        for below in loop(key.value, stop):
            ends[below] = n
        key.value = greater(key.value, stop)
    for below in loop(key.value, keys + 1):
        ends[below] = count


def bounds_of(plan: Plan, ranked: View, keys: int) -> View:
    """For each number up to `keys`, how many entries of a sorted vector are below it."""
    ends, count = plan.scratch((keys + 1,), INT64), ranked.size
    plan.launch(_bounds, 1, 2 * (count + keys), ends=ends, ranked=ranked, count=count, keys=keys)
    return ends


def scatter_terms(plan: Plan, out: View, terms: Terms, targets: View) -> None:
    """Adds each term to the row that an index gives, in the terms' order. They have no bias."""
    ranked, order = sort_slots(plan, targets)
    ends = bounds_of(plan, ranked, out.shape[0])
    picks, weights = (v and taken(plan, flat(plan, v), order) for v in (terms.picks, terms.weights))
    assert picks
    sum_terms(plan, out, terms._replace(picks=picks, weights=weights), ends=ends)


@traced_kernel
def _tally(
    begin: Value, end: Value, out: Out, counts: In, first: Value, experts: Value, size: Value, *,
    in_pairs: bool,
) -> None:  # fmt: skip
    done = Var(0)
    zero_bytes(out, size * out.dtype.size)
    for expert in loop(0, experts):
        if not in_pairs:
            out[expert] = done.value = done.value + counts[expert]
            continue
        with when(counts[expert] > 0):
            out[done.value], out[done.value + 1] = first + expert, counts[expert]
            done.value += 2


def tally(plan: Plan, out: View, counts: View, first: int) -> None:
    """The running sums of the counts. Or, in a matrix, each expert that has any and its count."""
    with dense_output(plan, out) as to:
        plan.launch(
            _tally, 1, 2 * counts.size, out=to, counts=counts, first=first, experts=counts.size,
            size=out.size, in_pairs=out.ndim == 2, name="count tokens",
        )  # fmt: skip


@traced_kernel
def _transposed(
    begin: Value, end: Value, out: Out, counts: In, starts: Out, outer: Value, inner: Value,
    rows: Value,
) -> None:  # fmt: skip
    done = Var(0)
    fill_bytes(out, 255, 8 * rows)
    for n in loop(0, outer * inner):
        starts[n] = done.value
        done.value += greater(lesser(counts[n], rows - done.value), 0)
    starts[outer * inner], done.value = done.value, 0
    for column in loop(0, inner):
        for n in loop(column, outer * inner, inner):
            for row in loop(starts[n], starts[n + 1]):
                out[done.value] = row
                done.value += 1


def transposed_order(plan: Plan, counts: View, rows: int) -> View:
    """For runs of rows that a matrix counts: the index that lists them column by column.

    Counts that are negative, or that pass the rows, are cut short.
    """
    out, starts = plan.scratch((rows,), INT64), plan.scratch((counts.size + 1,), INT64)
    plan.launch(
        _transposed, 1, rows + 2 * counts.size, out=out, counts=dense(plan, counts), starts=starts,
        outer=counts.shape[0], inner=counts.shape[1], rows=rows, name="regroup rows",
    )  # fmt: skip
    return out


def taken(plan: Plan, values: View, index: View, share: int = 1) -> View:
    """`take_rows` into the workspace."""
    found = plan.scratch((index.size, *values.shape[1:]), values.dtype)
    take_rows(plan, found, values, index, share)
    return found
