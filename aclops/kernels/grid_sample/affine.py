"""Affine grids, as an element-wise map: for `affine_grid`."""

from __future__ import annotations

from aclops.codegen.dsl import FLOAT64, Plan, Value, View, muladd, where
from aclops.codegen.value import intrinsic
from aclops.kernels.elementwise.copy import dense_output, number
from aclops.kernels.elementwise.map import map_elements
from aclops.kernels.iter.expression import Position, positions


def affine_points(plan: Plan, out: View, theta: View, aligned: bool) -> None:
    """A point's few coordinates would make short rows, so a row here is a whole line of points."""
    batch, *lengths, rank = out.shape
    real, outer = theta.dtype.compute, lengths[:-1]
    # Twice the distance from the centre on the outer axes, and the place within a line.
    places = [
        positions((n, *[1] * (rank - 1 - a)), (2, *[0] * (rank - 1 - a)), 1 - n)
        for a, n in enumerate(outer)
    ]
    places.append(positions((lengths[-1] * rank,)))
    steps = [number(plan, 1 / max(n - aligned, 1), real) for n in lengths]
    entries = [
        theta.select(2, j).select(1, i).reshape((batch, *[1] * rank))
        for i in range(rank)
        for j in range(rank + 1)
    ]

    def point(width: Value, *operands: Value) -> Value:
        *centred, place = (x.to(FLOAT64) for x in operands[:rank])
        pixel = intrinsic("floor", (place + 0.5) * (1 / rank))
        centred.append(2 * pixel + 1 - width)
        matrix, row = operands[2 * rank :], (place - pixel * rank).to(real)
        factors = list(matrix[: rank + 1])
        for i in range(1, rank):
            factors = [
                where(row == i, matrix[i * (rank + 1) + j], f) for j, f in enumerate(factors)
            ]
        total = factors[rank]
        for a, x in enumerate(centred):
            total = muladd(x.to(real) * operands[rank + a], factors[rank - 1 - a], total)
        return total

    with dense_output(plan, out) as target:
        sources: list[View | Position] = [
            number(plan, lengths[-1], FLOAT64),
            *places,
            *steps,
            *entries,
        ]
        lines = target.reshape((batch, *outer, lengths[-1] * rank))
        map_elements(plan, point, [lines], sources, work=25, name="affine grid")
