"""Operators whose indices are lists of coordinates, or of segments."""

from __future__ import annotations

import math
from typing import Any

from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import BOOL, COMPLEXES, EVERY, INT64, DType, without
from aclops.core.node import Node, Result
from aclops.core.plan import Plan
from aclops.core.view import Shape, View
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.indexing import gather_scatter
from aclops.kernels.indexing.linear_index import by_coordinates
from aclops.kernels.indexing.lookup import (
    Lookup,
    below,
    elements,
    reshaped,
    reshaped_output,
    slices,
)
from aclops.kernels.indexing.reductions import scatter_reduce
from aclops.kernels.iter.expression import Position, fail_where, integer, positions
from aclops.ops.checks import axes_of, check_dtype, check_shape, require, same_dtype
from aclops.ops.declare import operator
from aclops.ops.gradients import F, alike, gradient, last_order, widened, zeros
from aclops.ops.indexing.arguments import INDEX, check_reachable
from aclops.ops.indexing.scatters import updating

_SUMMABLE = without(EVERY, BOOL)
_SEGMENT_REDUCTIONS = ("sum", "prod", "amax", "amin")


def _named_shape(input: View, indices: View) -> Shape:
    """The shape of the slices that `indices` names, all together."""
    require(
        indices.ndim and 1 <= indices.shape[-1] <= input.ndim,
        f"{indices.name} has shape {indices.shape}, but its last axis must have from 1 to "
        f"{input.ndim} coordinates, as {input.name} has shape {input.shape}",
    )
    depth = indices.shape[-1]
    check_reachable(indices, math.prod(input.shape[:depth]), input.name)
    return *indices.shape[:-1], *input.shape[depth:]


def _lookup(plan: Plan, table: View, indices: View) -> Lookup:
    rows = indices if indices.ndim > 1 else indices.unsqueeze(0)
    columns = {axis: rows.select(rows.ndim - 1, axis) for axis in range(rows.shape[-1])}
    return by_coordinates(plan, table, columns, rows.shape[:-1], 0, wraps=False)


def _check_reduce(reduce: str, choices: tuple[str, ...], input: View) -> None:
    allowed = ", ".join(map(repr, choices))
    require(reduce in choices, f"reduce is {reduce!r}, but must be one of {allowed}")
    if reduce != "none":
        unordered = COMPLEXES if reduce in ("amax", "amin") else ()
        check_dtype(input.name, input.dtype, without(_SUMMABLE, *unordered))


@operator("GatherNd(self, indices, out)", others={"indices": INDEX})
def gather_nd(input: View, indices: View) -> Node:
    """The slices at the coordinates that the last axis of `indices` holds. None may be negative."""

    def lower(plan: Plan, out: View) -> None:
        lookup = _lookup(plan, input, indices)
        with reshaped_output(plan, out, lookup.shape) as rows:
            gather_scatter.gather(plan, rows, lookup)

    return Node([Result(_named_shape(input, indices), input.dtype)], lower, selects=True)


def _is_zero(divisor: Value) -> Value:
    fail_where(divisor == 0)
    return divisor == 0


@operator(
    "ScatterNdReduce(self, indices, updates, reduce, out)",
    "ScatterNdUpdate(selfRef, indices, updates)",
    others={"indices": INDEX},
)
def scatter_nd(input: View, indices: View, updates: View, reduce: str = "none") -> Node:
    """`input` with `updates` applied, in order, to the slices that `gather_nd` would read.

    `reduce` is "none" to overwrite, or "sum", "sub", "prod", "div", "amax" or "amin". Integers
    divide toward zero, and a zero divisor is a fault for them.
    """
    _check_reduce(reduce, ("none", "sub", "div", *_SEGMENT_REDUCTIONS), input)
    same_dtype(input, updates)
    check_shape(updates, _named_shape(input, indices))
    shape = math.prod(indices.shape[:-1]), *input.shape[indices.shape[-1] :]

    def update(plan: Plan, out: View) -> None:
        if not updates.size:
            return
        if reduce == "div" and input.dtype.is_integer:
            flags = plan.scratch(updates.shape, BOOL)
            map_elements(plan, _is_zero, [flags], [updates], fault="integer division by zero")
        source, reduction = reshaped(plan, updates, shape), None if reduce == "none" else reduce
        scatter_reduce(plan, out, lambda table: _lookup(plan, table, indices), source, reduction)

    return updating(input, update)


def _empty_segment(reduce: str, dtype: DType) -> Any:
    return dtype.limits[reduce == "amin"] if reduce in ("amax", "amin") else int(reduce == "prod")


def _checked_id(segment: Value, count: Value) -> Value:
    fail_where(segment.to(INT64) >= count, segment, count)
    return segment


@operator(
    "UnsortedSegmentReduce(self, segment_ids, num_segments, reduce, out)",
    dtypes=_SUMMABLE,
    others={"segment_ids": INDEX},
)
def unsorted_segment_reduce(
    input: View, segment_ids: View, num_segments: int, reduce: str = "sum"
) -> Node:
    """The "sum", "prod", "amax" or "amin" of the slices that have each id, taken in order.

    `segment_ids` spans the first axes of `input`. Negative ids are skipped. Each segment starts
    from 0, 1, or the dtype's least or greatest finite value.
    """
    _check_reduce(reduce, _SEGMENT_REDUCTIONS, input)
    require(num_segments > 0, f"num_segments is {num_segments}, but must be positive")
    check_shape(segment_ids, input.shape[: segment_ids.ndim])
    rest, count = input.shape[segment_ids.ndim :], segment_ids.size

    def lower(plan: Plan, out: View) -> None:
        ids = plan.scratch(segment_ids.shape, segment_ids.dtype)
        sources: list[View | Position] = [segment_ids, integer(num_segments)]
        fault = f"{segment_ids.name} has the value {{0}}, but must be below num_segments, {{1}}"
        with plan.together():
            map_elements(plan, _checked_id, [ids], sources, fault=fault, name="check")
            copy(plan, out, plan.constant(_empty_segment(reduce, out.dtype), out.dtype.compute))
        rows, ids = reshaped(plan, input, (count, *rest)), ids.reshape((count,))
        scatter_reduce(plan, out, lambda table: slices(table, 0, ids, ""), rows, reduce)

    return Node([Result((num_segments, *rest), input.dtype)], lower)


def _mirrored(position: Value, length: Value, most: Value) -> Value:
    length = length.to(INT64)
    fail_where(~below(length, most + 1), length, most)
    return where(position < length, length - 1 - position, position)


@operator("ReverseSequence(self, lengths, seq_dim, batch_dim, out)", others={"lengths": INDEX})
def reverse_sequence(input: View, lengths: View, seq_dim: int, batch_dim: int = 0) -> Node:
    """Reverses the first `lengths[i]` elements along `seq_dim`, for each `i` along `batch_dim`."""
    along, across = axes_of((seq_dim, batch_dim), input.ndim, "[seq_dim, batch_dim]")
    check_shape(lengths, (input.shape[across],))

    def lower(plan: Plan, out: View) -> None:
        most = input.shape[along]
        places = plan.scratch((lengths.size, most), INT64)
        sources: list[View | Position] = [positions((most,)), lengths.unsqueeze(1), integer(most)]
        fault = f"{lengths.name} has the value {{0}}, but must be from 0 to {{1}}"
        map_elements(plan, _mirrored, [places], sources, work=6, fault=fault, name="places")
        strides = [{across: most, along: 1}.get(axis, 0) for axis in range(input.ndim)]
        lookup = elements(input, along, places.strided(out.shape, strides), "")
        gather_scatter.gather(plan, out, lookup)

    return Node([Result(input.shape, input.dtype)], lower)


def _scattered(g: Any, input: Any, indices: Any, updates: Any, reduce: str) -> dict[str, Any]:
    """Equal extremes get equal shares."""
    if reduce in ("none", "sum", "sub"):
        picked = F.gather_nd(g, indices)
        kept = F.scatter_nd(g, indices, zeros(picked.shape, g.dtype)) if reduce == "none" else g
        return {"input": kept, "updates": -picked if reduce == "sub" else picked}
    g = widened(g)
    if reduce in ("amax", "amin"):
        out = F.scatter_nd(input, indices, updates, reduce)
        is_kept, is_taken = input == out, updates == F.gather_nd(out, indices)
        g = g / F.scatter_nd(alike(is_kept, g), indices, alike(is_taken, g), "sum")
        return {"input": g * is_kept, "updates": F.gather_nd(g, indices) * is_taken}
    updates = alike(updates, g)
    kept = F.scatter_nd(g, indices, updates, reduce)
    if reduce == "div":
        return {"input": kept, "updates": -F.gather_nd(kept * input, indices) / updates}
    # A factor matters only if no other of its slice is zero.
    is_zero = alike(updates == 0, g)
    factors = last_order(updates, "a scattered product") + is_zero
    count = F.gather_nd(F.scatter_nd(zeros(g.shape, g.dtype), indices, is_zero, "sum"), indices)
    product = F.gather_nd(F.scatter_nd(g * input, indices, factors, "prod"), indices)
    return {"input": kept, "updates": F.where(count == is_zero, product / factors, 0)}


def _segment_gradient(g: Any, input: Any, segment_ids: Any, reduce: str) -> Any:
    """Negative ids go to one more segment, whose gradient is zero."""
    widths = [0, 0] * (g.ndim - 1) + [0, 1]
    ids = F.where(segment_ids < 0, len(g), segment_ids)[..., None]
    g = F.constant_pad_nd(g, widths)
    start = F.fill(zeros(g.shape, input.dtype), _empty_segment(reduce, input._view.dtype))
    return _scattered(g, start, ids, input, reduce)["updates"]


gradient(
    gather_nd,
    input=lambda g, input, indices: F.scatter_nd(zeros(input.shape, g.dtype), indices, g, "sum"),
)
gradient(scatter_nd, _scattered)
gradient(unsorted_segment_reduce, input=_segment_gradient)
gradient(
    reverse_sequence,
    input=lambda g, lengths, seq_dim, batch_dim: F.reverse_sequence(g, lengths, seq_dim, batch_dim),
)
