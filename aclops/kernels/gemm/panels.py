"""Prepacks a whole matrix in GEMM panels, for RNNs, QR and distances, which read it many times."""

from __future__ import annotations

from collections.abc import Iterator

from aclops.codegen.dsl import Plan, View, ceil_div
from aclops.kernels.elementwise.copy import copy


def _pieces(panels: View, matrix: View) -> Iterator[tuple[View, View]]:
    """The whole panels and what the last one holds, each with its rows of the matrix."""
    axis, span = matrix.ndim - 2, panels.shape[-1]
    (whole, rest), rows = divmod(matrix.shape[axis], span), panels.move(axis + 2, axis + 1)
    yield rows.narrow(axis, 0, whole), matrix.split(axis, whole, span)
    yield rows.select(axis, whole).narrow(axis, 0, rest), matrix.narrow(axis, whole * span, rest)


def packed_columns(plan: Plan, source: View, span: int) -> View:
    """Rows as the columns of panels that are `span` wide: (..., panels, depth, span).

    The last panel is filled up with the last row.
    """
    *batch, count, depth = source.shape
    axis, spare = len(batch), -count % span
    panels = plan.scratch((*batch, ceil_div(count, span), depth, span), source.dtype.compute)
    filling = panels.select(axis, count // span).narrow(axis + 1, span - spare, spare)
    last = filling.move(axis + 1, axis), source.narrow(axis, count - 1, 1)
    with plan.together():
        for target, rows in (*_pieces(panels, source), last):
            copy(plan, target, rows, f"pack {source.name}")
    return panels


def unpack_columns(plan: Plan, target: View, panels: View) -> None:
    """The reverse of `packed_columns`."""
    with plan.together():
        for source, rows in _pieces(panels, target):
            copy(plan, rows, source, f"store {target.name}")
