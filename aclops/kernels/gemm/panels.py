"""Prepacks a whole matrix in GEMM panels, for constant weights, RNNs, QR and distances."""

from __future__ import annotations

from collections.abc import Iterator

from aclops.codegen.dsl import Plan, View, ceil_div
from aclops.kernels.elementwise.copy import copy


def _pieces(panels: View, matrix: View, axis: int) -> Iterator[tuple[View, View]]:
    """The whole panels and what the last one holds, each with its rows of the matrix."""
    span, rows = panels.shape[-1], panels.move(matrix.ndim, axis + 1)
    whole, rest = divmod(matrix.shape[axis], span)
    yield rows.narrow(axis, 0, whole), matrix.split(axis, whole, span)
    yield rows.select(axis, whole).narrow(axis, 0, rest), matrix.narrow(axis, whole * span, rest)


def packed_columns(plan: Plan, source: View, span: int, depth_axes: int = 1) -> View:
    """Rows as the columns of panels that are `span` wide: (..., panels, depth, span).

    The last panel is filled up with the last row.
    """
    axis, end = source.ndim - 1 - depth_axes, source.ndim - 1
    (*batch, count), depth = source.shape[: axis + 1], source.shape[axis + 1 :]
    panels = plan.scratch((*batch, ceil_div(count, span), *depth, span), source.dtype.compute)
    filling = panels.select(axis, count // span).narrow(end, count % span, -count % span)
    last = filling.move(end, axis), source.narrow(axis, count - 1, 1)
    with plan.together():
        for target, rows in (*_pieces(panels, source, axis), last):
            copy(plan, target, rows, f"pack {source.name}")
    return panels


def unpack_columns(plan: Plan, target: View, panels: View) -> None:
    """The reverse of `packed_columns`."""
    with plan.together():
        for source, rows in _pieces(panels, target, target.ndim - 2):
            copy(plan, rows, source, f"store {target.name}")
