"""Weights in the FRACTAL_NZ layout: writes it, and gives it to the blocked GEMM as it lies."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from aclops.codegen.dsl import Plan, View, ceil_div, round_up
from aclops.core.fractal import ROWS
from aclops.kernels.elementwise.copy import copy, duplicate, zero
from aclops.kernels.gemm.boxes import DEPTH
from aclops.kernels.gemm.contract import contract
from aclops.kernels.gemm.contraction import Contraction
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.patches import Reach


class Strips(NamedTuple):
    """Says that a matrix is cut along an axis, and that its strides hold only within a strip."""

    axis: int  # -1 or -2
    width: int  # in elements

    def pitch(self, matrix: View) -> int:
        return round_up(matrix.shape[-3 - self.axis], ROWS) * self.width

    def split(self, matrix: View, count: int | None = None) -> View:
        """With two axes for the one that is cut: `count` strips, or all, and their width."""
        axis = matrix.ndim + self.axis
        count = ceil_div(matrix.shape[axis], self.width) if count is None else count
        parts = matrix.split(axis, count, self.width)
        strides = *parts.strides[:axis], self.pitch(matrix), 1, *parts.strides[axis + 2 :]
        return parts.strided(parts.shape, strides)

    def rest(self, matrix: View) -> View:
        """What follows the whole strips, which is a plain matrix."""
        axis = matrix.ndim + self.axis
        whole, left = divmod(matrix.shape[axis], self.width)
        return self.split(matrix).select(axis, whole).narrow(axis, 0, left)


def as_matrix(view: View, *, transposed: bool = False) -> tuple[View, Strips | None]:
    """An argument in the shape that its caller gave, or the transpose of that."""
    strips = None
    if blocked := view.blocked:
        width, transposed = view.shape[-1], transposed != blocked.is_transposed
        shape = *view.shape[:-3], blocked.height, blocked.width
        view, strips = view.strided(shape, (*view.strides[:-3], width, 1)), Strips(-1, width)
    if transposed and view.ndim > 1:
        return view.move(view.ndim - 1, view.ndim - 2), strips and strips._replace(axis=-2)
    return view, strips


def to_strips(plan: Plan, storage: View) -> None:
    """Rewrites the row-major matrix at the start of a storage. The padding gets zeros."""
    assert storage.blocked
    height, width, strip = storage.blocked.height, storage.blocked.width, storage.shape[-1]
    source = duplicate(plan, storage.strided((height, width), (width, 1)))
    whole, left = divmod(width, strip)
    rows = storage.narrow(1, 0, height).move(0, 1)
    with plan.together():
        copy(plan, rows.narrow(1, 0, whole), source.split(1, whole, strip), "pack strips")
        zero(plan, storage.narrow(1, height, storage.shape[1] - height))
        if left:
            last = rows.select(1, whole)
            copy(plan, last.narrow(1, 0, left), source.narrow(1, width - left, left), "pack strips")
            zero(plan, last.narrow(1, left, strip - left))


def _five_axes(view: View, own: int) -> View:
    for _ in range(5 - own):
        view = view.unsqueeze(view.ndim - own)
    return view


def multiply_strips(
    plan: Plan, out: View, a: View, b: View, strips: Strips, epilogue: Epilogue,
    plain: Callable[[Plan, View, View, View, Epilogue], None],
) -> None:  # fmt: skip
    """The strips are one more axis of a contraction. `plain` multiplies a last, partial one."""
    last, (whole, left) = out.ndim - 1, divmod(b.shape[strips.axis], strips.width)
    row, step = DEPTH - 1, 2 * DEPTH - 1

    def rest(view: View) -> View:
        return view.narrow(last, whole * strips.width, left)

    def in_strips(view: View) -> View:
        return view.split(last, whole, strips.width)

    if not whole:
        plain(plan, out, a, b, epilogue)
    elif strips.axis == -2:
        if left:
            sums = plan.scratch(out.shape, epilogue.sums(out))
            plain(plan, sums, rest(a), strips.rest(b), PLAIN)
            epilogue = epilogue.after_bias(sums)
        reaches = [Reach(), Reach(), Reach(row), Reach(step - 1), Reach(step)]
        work = Contraction(
            _five_axes(out, 2), _five_axes(in_strips(a), 3), reaches,
            _five_axes(strips.split(b, whole), 3), None,
            epilogue.viewed(lambda source: _five_axes(source, 2)),
        )  # fmt: skip
        contract(plan, work, "product")
    else:  # only the rows of a contraction have several axes, so it is the transposed product

        def turned(view: View) -> View:
            return _five_axes(view.move(last - 1, last + 1), 3)

        reaches = [Reach(), Reach(), Reach(row - 1), Reach(row), Reach(step)]
        work = Contraction(
            turned(in_strips(out)), turned(strips.split(b, whole)), reaches,
            _five_axes(a.move(last, last - 1), 2), None,
            epilogue.viewed(lambda source: turned(in_strips(source))),
        )  # fmt: skip
        contract(plan, work, "product")
        if left:
            plain(plan, rest(out), a, strips.rest(b), epilogue.viewed(rest))
