"""What the cache operators share: layouts, the slots of runs, and storing rows, maybe as INT8."""

from __future__ import annotations

import math
from collections.abc import Sequence

from aclops.codegen.math.floats import clamp
from aclops.codegen.math.rounding import rint
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core.dtypes import INT8, INT64, UINT8
from aclops.core.plan import Plan
from aclops.core.view import Shape, View, squeezed
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.indexing.gather_scatter import scatter
from aclops.kernels.indexing.linear_index import by_slots
from aclops.kernels.indexing.lookup import reshaped
from aclops.kernels.iter.expression import Position, fail_where, integer, positions
from aclops.ops.checks import check_rank, require

MODES = "Norm", "PA_NZ"


def by_slot(cache: View, mode: str, row: Shape) -> View:
    """As [blocks, block size, ...]. `row` is the shape of what one token stores."""
    require(mode in MODES, f"cache_mode is {mode!r}, but must be one of {MODES}")
    check_rank(cache, *((3, 4) if mode == "Norm" else (4, 5)))
    view = cache if mode == "Norm" else cache.move(cache.ndim - 2, 1)
    is_alike = mode == "Norm" and len(row) == cache.ndim - 2
    require(
        view.shape[2:] == row if is_alike else math.prod(view.shape[2:]) == math.prod(row),
        f"{cache.name} has shape {cache.shape}, which in mode {mode} does not hold rows of {row}",
    )
    return view


def store(plan: Plan, cache: View, slots: View, rows: View) -> None:
    """`cache` is `by_slot`. The first axes of `rows` have the elements of the vector `slots`."""
    scatter(
        plan, by_slots(plan, cache, slots), reshaped(plan, rows, (slots.size, *cache.shape[2:]))
    )


def _run_slot(start: Value, used: Value, step: Value, origin: Value, last: Value) -> Value:
    start, is_used = start.to(INT64), used != 0
    fail_where(is_used & ((start < 0) | (start > last)), start, last)
    return where(is_used, origin + start + step, -1)


def run_slots(
    plan: Plan, starts: View, length: int, room: int, pitch: int, mask: View | None = None
) -> View:
    """[runs, length], for a run from each start. They lie in lines of `room`, `pitch` apart."""
    slots = plan.scratch((starts.size, length), INT64)
    sources: list[View | Position] = [
        starts.unsqueeze(1), mask.unsqueeze(1) if mask else plan.constant(1, UINT8),
        positions([length]), positions([starts.size, 1], [pitch, 0]), integer(room - length),
    ]  # fmt: skip
    fault = f"{starts.name} has the value {{0}}, but a run must start from 0 to {{1}}"
    map_elements(plan, _run_slot, [slots], sources, work=8, fault=fault, name="slots")
    return slots.named(starts.name)


def check_factors(
    cache: View, rows: View, row: Shape, scale: View | None, offset: View | None
) -> None:
    """A cache is INT8 with a scale, or else like the `rows`. A factor covers a `row` or its end."""
    require(scale or not offset, f"the offset of {cache.name} is set, which needs its scale")
    wanted, why = (INT8, "with") if scale else (rows.dtype, "without")
    require(
        cache.dtype is wanted,
        f"{cache.name} is {cache.dtype.acl_name}, but {why} a scale must be {wanted.acl_name}",
    )
    for view in filter(None, (scale, offset)):
        require(
            squeezed(view.shape) in ((), row[-1:], squeezed(row), (math.prod(row),)),
            f"{view.name} has shape {view.shape}, but must cover a row of {row}, or its last axis",
        )


def _rounded(x: Value, offset: Sequence[Value]) -> Value:
    return clamp(rint(x + offset[0].to(x.dtype) if offset else x), -128, 127)


def _times(x: Value, scale: Value, *offset: Value) -> Value:
    return _rounded(x * scale.to(x.dtype), offset)


def _divided(x: Value, scale: Value, *offset: Value) -> Value:
    return _rounded(x / scale.to(x.dtype), offset)


def quantised(
    plan: Plan, rows: View, row: Shape, scale: View | None, offset: View | None, *, divides: bool
) -> View:
    """The rows themselves without a scale."""
    if scale is None:
        return rows
    factors = [
        reshaped(plan, view, row if view.size == math.prod(row) else (view.size,))
        for view in filter(None, (scale, offset))
    ]
    out, expression = plan.scratch(rows.shape, INT8), _divided if divides else _times
    map_elements(plan, expression, [out], [rows, *factors], work=6, name="quantise")
    return out
