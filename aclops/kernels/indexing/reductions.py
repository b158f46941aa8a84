"""Scatter-reduce: for `scatter_add`, `scatter_reduce`, `index_add` and embeddings' gradients.

16-bit floats accumulate in float32, and round once.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TypeAlias

from aclops.codegen.division import trunc_divide
from aclops.codegen.dsl import HALVES, INT32, INT64, DType, Plan, View
from aclops.kernels.elementwise.copy import copy
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.indexing.gather_scatter import gather, scatter, scatter_widened
from aclops.kernels.indexing.lookup import Lookup
from aclops.kernels.indexing.segments import average, reduce_rows
from aclops.kernels.indexing.ukernels import Combine
from aclops.kernels.reduce.reducers import Reducer, greatest, least, product, simple, total

# Names the same elements in the target, or in any other tensor of its shape.
Locate: TypeAlias = Callable[[View], Lookup]

_REDUCERS: dict[str, Callable[[DType], Reducer]] = {
    "sum": total,
    "mean": total,
    "prod": product,
    "amax": greatest,
    "amin": least,
    # These two are not associative, which does no harm, as a scatter keeps the order.
    "sub": lambda dtype: simple(dtype, 0, operator.sub),
    "div": lambda dtype: simple(dtype, 1, trunc_divide if dtype.is_integer else operator.truediv),
}
# A target this many times larger than the source is not passed over as a whole.
_SPARSE = 8


def _combining(reducer: Reducer) -> Combine:
    return lambda old, new: reducer.merge((old,), (new,))[0]


def scatter_reduce(
    plan: Plan,
    target: View,
    locate: Locate,
    source: View,
    reduction: str | None,
    include_self: bool = True,
    factor: View | None = None,
) -> None:
    """Reduces `factor * source` into the elements named, in order. None overwrites them."""
    lookup, dtype = locate(target), target.dtype
    if reduction is None or not lookup.index.size:
        scatter(plan, lookup, source)
        return
    reducer = _REDUCERS[reduction](dtype)
    combine, mean = _combining(reducer), reduction == "mean"
    widens = dtype in HALVES and reduction not in ("amax", "amin")
    start = None if include_self else reducer.identities[0]
    takes_passes = mean or widens or not include_self
    if takes_passes and reduce_rows(plan, lookup, source, combine, start, mean, factor):
        return
    if start is not None:
        scatter(plan, lookup, plan.constant(start, dtype.compute))
    if not mean and not widens:
        scatter(plan, lookup, source, combine, factor)
        return
    if not mean and scatter_widened(plan, lookup, source, combine, factor):
        return

    def like_target(dtype: DType) -> View:
        return plan.scratch(target.shape, dtype, order=target.order)

    totals = like_target(dtype.compute) if widens else target
    counts = like_target(INT32 if lookup.index.size < 1 << 30 else INT64) if mean else None
    sums = locate(totals) if widens else lookup
    is_sparse = _SPARSE * lookup.index.size < target.size
    if is_sparse and widens:
        with plan.scope():
            scatter(plan, sums, _picked(plan, lookup))
    else:
        copy(plan, totals, target)
    scatter(plan, sums, source, combine, factor)
    if counts:
        initial = plan.constant(include_self, counts.dtype)
        if is_sparse:
            scatter(plan, locate(counts), initial)
        else:
            copy(plan, counts, initial)
        scatter(plan, locate(counts), plan.constant(1, counts.dtype), operator.add)
    if is_sparse:
        totals, counts = _picked(plan, sums), counts and _picked(plan, locate(counts))
    if counts:
        map_elements(plan, average, [totals], [totals, counts], work=10, name="average")
    if is_sparse:
        scatter(plan, lookup, totals)
    else:
        copy(plan, target, totals)


def _picked(plan: Plan, lookup: Lookup) -> View:
    picked = plan.scratch(lookup.shape, lookup.table.dtype)
    gather(plan, picked, lookup)
    return picked
