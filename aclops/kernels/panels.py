"""Packs a whole matrix once, for a kernel that reads it many times."""

from __future__ import annotations

from aclops.core.plan import Plan, ceil_div
from aclops.core.view import View
from aclops.kernels.copy import copy


def packed_columns(plan: Plan, source: View, span: int) -> View:
    """Rows as the columns of panels that are `span` wide: (..., panels, depth, span).

    The last panel is filled up with the last row.
    """
    *batch, count, depth = source.shape
    axis, (whole, rest) = len(batch), divmod(count, span)
    panels = plan.scratch((*batch, ceil_div(count, span), depth, span), source.dtype.compute)
    rows, name = panels.move(axis + 2, axis + 1), f"pack {source.name}"
    with plan.together():
        copy(plan, rows.narrow(axis, 0, whole), source.split(axis, whole, span), name)
        if rest:
            last = rows.select(axis, whole)
            copy(plan, last.narrow(axis, 0, rest), source.narrow(axis, count - rest, rest), name)
            copy(
                plan, last.narrow(axis, rest, span - rest), source.narrow(axis, count - 1, 1), name
            )
    return panels
