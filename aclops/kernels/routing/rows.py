"""Moves the rows of tokens to their experts, and sums the experts' rows for each token.

An index is a contiguous int64 view whose entries are in range, or -1 for a row of zeros.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    INT64, UINT8, In, InAddress, Out, OutAddress, Plan, Struct, Value, Var, View, at,
    constant, copy_bytes, either, fold, index, lanes_of, loop, muladd, traced_kernel, vectors, when,
    where, zero_bytes,
)  # fmt: skip
from aclops.kernels.elementwise.copy import dense, dense_output
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.cursors import strips
from aclops.kernels.iter.expression import fail_where, integer

_BYTE_COST, _ROW_COST = 0.03, 5


def checked(plan: Plan, indices: View, stop: int, *, low: int = 0, kept: int | None = None) -> View:
    """As an index. An entry outside the range is a fault, and one from `kept` on becomes -1."""

    def check(entry: Value, limit: Value, rows: Value) -> Value:
        entry = entry.to(INT64)
        fail_where((entry < low) | (entry >= limit), entry, limit)
        return where(entry < rows, entry, -1)

    found = plan.scratch(indices.shape, INT64)
    map_elements(
        plan, check, [found], [indices, integer(stop), integer(stop if kept is None else kept)],
        fault=f"{indices.name} has the entry {{0}}, but must be at least {low} and below {{1}}",
        name=f"check {indices.name}",
    )  # fmt: skip
    return found


@traced_kernel
def _take_rows(
    begin: Value, end: Value, out: OutAddress, x: InAddress, picks: In, size: Value, share: Value
) -> None:
    for row in loop(begin, end):
        pick, to = picks[row], at(index(out) + row * size, UINT8)
        for is_zero in either(pick < 0):
            if is_zero:
                zero_bytes(to, size)
            else:
                copy_bytes(to, at(index(x) + pick // share * size, UINT8), size)


def take_rows(plan: Plan, out: View, x: View, picks: View, share: int = 1) -> None:
    """Row r of the output is row `picks[r] // share` of x. A row is all but the first axis of x."""
    if out.size:
        rows = picks.size
        size = out.size // rows * x.dtype.size
        with dense_output(plan, out, x.dtype) as to:
            plan.launch(
                _take_rows, rows, _ROW_COST + size * _BYTE_COST, out=to, x=dense(plan, x),
                picks=picks, size=size, share=share, name="move rows",
            )  # fmt: skip


class Terms(NamedTuple):
    """Term n is `weights[n] * (rows[picks[n] // share] + bias[experts[n]])`."""

    rows: View
    picks: View
    weights: View | None = None
    share: int = 1
    bias: View | None = None
    experts: View | None = None  # an index without -1


class _Lengths(Struct):
    width: int
    terms: int  # of each sum
    share: int


@traced_kernel
def _sum_terms(
    begin: Value, end: Value, out: Out, skips: Sequence[In], rows: In, picks: In,
    weights: In | None, bias: In | None, experts: In | None, ends: In | None, lengths: _Lengths,
    *, is_shared: bool,
) -> None:  # fmt: skip
    dtype, width, terms, share = rows.dtype.compute, lengths.width, lengths.terms, lengths.share
    for token in loop(begin, end):
        first, stop = token * terms, (token + 1) * terms
        if ends is not None:
            first, stop = ends[token], ends[token + 1]
        for left, lanes, mask in strips(index(width), lanes_of(dtype), 4):
            place, total = token * width + left, Var(constant(0, dtype, lanes))
            for skip in skips:
                total.value += (skip + place).load(lanes, mask).to(dtype)
            for n in loop(first, stop):
                factor, pick = 1 if weights is None else weights[n].to(dtype), picks[n]
                if bias is not None and experts is not None:
                    added = (bias + (experts[n] * width + left)).load(lanes, mask)
                    total.value = muladd(added.to(dtype), factor, total.value)
                with when(pick >= 0):
                    row = rows + ((pick // share if is_shared else pick) * width + left)
                    total.value = muladd(row.load(lanes, mask), factor, total.value)
            (out + place).store(total.value, mask)


def sum_terms(
    plan: Plan, out: View, terms: Terms, skips: Sequence[View] = (), ends: View | None = None
) -> None:
    """Each row of the output is the sum of its skips and of its share of the terms, in order.

    The shares are equal, unless `ends` lists their bounds.
    """
    if not out.size:
        return
    (tokens, width), count = out.shape, terms.picks.size
    with plan.together():
        views = {name: view for name, view in terms._asdict().items() if name != "share"}
        given: dict[str, Any] = {name: view and dense(plan, view) for name, view in views.items()}
        skips = [dense(plan, skip) for skip in skips]
    cost = _ROW_COST + (1 + count / tokens) * width * terms.rows.dtype.compute.size * _BYTE_COST
    with dense_output(plan, out) as to:
        plan.launch(
            _sum_terms, tokens, cost, out=to, skips=skips, ends=ends, name="sum rows", **given,
            lengths=_Lengths(width=width, terms=count // tokens, share=terms.share),
            is_shared=bool(terms.share > 1),
        )  # fmt: skip


@traced_kernel
def _dot_rows(
    begin: Value, end: Value, out: Out, rows: In, picks: In, others: In, other_picks: In | None,
    width: Value, share: Value,
) -> None:  # fmt: skip
    dtype = rows.dtype.compute
    for n in loop(begin, end):
        total, lanes = Var(constant(0, dtype, lanes_of(dtype))), lanes_of(dtype)
        other = others + (n // share if other_picks is None else other_picks[n]) * width
        with when(picks[n] >= 0):
            row = rows + picks[n] * width
            for i, mask in vectors(width, lanes):
                factor = (other + i).load(lanes, mask).to(dtype)
                total.value = muladd((row + i).load(lanes, mask), factor, total.value)
        out[n] = fold(total.value, operator.add)


def dot_rows(plan: Plan, out: View, rows: View, picks: View, others: View, by: View | int) -> None:
    """Element n is `rows[picks[n]]` times `others[by[n]]`, or for a number `others[n // by]`."""
    width, listed = rows.shape[1], by if isinstance(by, View) else None
    with dense_output(plan, out) as to:
        plan.launch(
            _dot_rows, out.size, _ROW_COST + 0.15 * width, out=to, rows=dense(plan, rows),
            picks=picks, others=dense(plan, others), other_picks=listed, width=width,
            share=1 if listed else by, name="dot products",
        )  # fmt: skip
