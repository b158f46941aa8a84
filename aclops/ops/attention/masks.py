"""Masks and biases: how they lie over the scores, and the triangle that stands for a band."""

from __future__ import annotations

from aclops.codegen.value import Value
from aclops.core.dtypes import BOOL, INT8, UINT8, DTypes
from aclops.core.plan import Plan
from aclops.core.view import View
from aclops.kernels.attention import Attention
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import fail_where
from aclops.kernels.reduce import reduce_axes
from aclops.kernels.reduce.reducers import greatest
from aclops.ops.checks import check_rank, require

MASKS: DTypes = (BOOL, UINT8, INT8)
_STOCK_SIDE = 2048


def by_pair(view: View, problem: Attention) -> View:
    """A mask or a bias with the axes [B, N, queries, keys], not yet broadcast."""
    check_rank(view, 2, 3, 4)
    if view.ndim == 2:
        is_by_sequence = problem.query.shape[2] == 1 and not problem.packed
        view = view.unsqueeze(1 if is_by_sequence else 0)
    return view.unsqueeze(1) if view.ndim == 3 else view


def expanded(view: View | None, problem: Attention, *, may_be_padded: bool) -> View | None:
    if view is None:
        return None
    full, own = [*problem.query.shape[:3], problem.keys], by_pair(view, problem)
    for axis in (2, 3):
        is_ragged = problem.packed or (problem.block_table and axis == 3)
        if is_ragged and own.shape[axis] != 1:
            full[axis] = own.shape[axis]
        elif may_be_padded and own.shape[axis] > full[axis]:
            own = own.narrow(axis, 0, full[axis])
    fits = all(n in (1, length) for n, length in zip(own.shape, full, strict=True))
    require(fits, f"{view.name} has shape {view.shape}, but must broadcast to {tuple(full)}")
    return own.expand(full)


def triangle(plan: Plan, rows: int, columns: int) -> View:
    """True above the diagonal. Its rows are windows on one vector."""
    steps = plan.constant([False] * (rows + 1) + [True] * columns, BOOL)
    return steps.strided((rows, columns), (-1, 1), rows)


def is_stock(mask: View) -> bool:
    """Whether it has the shape of the triangle that NPU programs pass with sparse_mode 2 to 4."""
    return mask.shape[-2:] == (_STOCK_SIDE, _STOCK_SIDE) and mask.size == _STOCK_SIDE**2


def _differs(given: Value, wanted: Value) -> Value:
    return (given.to(BOOL) != wanted).to(UINT8)


def _refuse(differs: Value) -> Value:
    fail_where(differs != 0)
    return differs


def verify_stock(plan: Plan, mask: View, problem: Attention) -> None:
    """Any other contents would be lost. Only the corner that lies over the scores is read."""
    rows, columns = (min(length, _STOCK_SIDE) for length in problem.typical)
    sources = [mask.strided((rows, columns), mask.strides[-2:]), triangle(plan, rows, columns)]
    fault = (
        f"{mask.name} is 2048 x 2048, so with sparse_mode 2 to 4 it must be true above the "
        "diagonal and nowhere else: pass any other mask with sparse_mode 0 or 1"
    )
    found, name = plan.scratch((), UINT8), "check the triangle"
    reduce_axes(plan, greatest(UINT8), [found], sources, (0, 1), terms=_differs, name=name)
    map_elements(plan, _refuse, [found], [found], fault=fault, name=name)
