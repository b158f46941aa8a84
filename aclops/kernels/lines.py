"""Tiles that hold whole lines, for work that maps each line along an axis to another line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from aclops.core.plan import Plan
from aclops.core.view import View, merge_axes
from aclops.kernels.copy import copy
from aclops.kernels.cursors import Access, Source, access, view_of
from aclops.kernels.tiling import Tiling

AnySource = TypeVar("AnySource", bound=Source)


def _fastest(view: View) -> int:
    return next((axis for axis in reversed(view.order) if view.shape[axis] > 1), 0)


@contextmanager
def without_gaps(
    plan: Plan, outputs: Sequence[View], sources: Sequence[AnySource]
) -> Iterator[tuple[list[View], list[AnySource | View]]]:
    """The outputs and sources, with copies for those that have gaps on the output's fast axis."""
    shape, order, fast = outputs[0].shape, outputs[0].order, _fastest(outputs[0])

    def staged(view: View) -> View:
        if view.expand(shape).strides[fast] in (0, 1):
            return view
        return plan.scratch(shape, view.dtype, order=order)

    targets = [staged(view) for view in outputs]
    inputs: list[AnySource | View] = list(sources)
    with plan.together():
        for k, source in enumerate(sources):
            if isinstance(source, View):
                inputs[k] = packed = staged(source)
                copy(plan, packed, source, f"pack {source.name}")
    yield targets, inputs
    with plan.together():
        for output, target in zip(outputs, targets, strict=True):
            copy(plan, output, target, f"store {output.name}")


@dataclass(frozen=True)
class Lines:
    """Operands whose axis 0 is the columns and axis 1 the rows. One of the two is the line."""

    views: list[View]
    along: bool  # lines are rows, and so lie along the vectors
    sources: tuple[Access, ...]

    @property
    def length(self) -> int:
        return self.views[0].shape[not self.along]

    @property
    def count(self) -> int:
        return self.views[0].size // self.length

    def tiling(self, lines: int) -> Tiling:
        """Tiles of at most this many lines."""
        lines = min(lines, self.views[0].shape[self.along])
        rows, columns = (lines, self.length) if self.along else (self.length, lines)
        return Tiling(self.views, 1, rows, columns)


def lines_of(outputs: Sequence[View], sources: Sequence[Source], axis: int) -> Lines:
    """For operands that are `without_gaps` and not empty."""
    shape, along = outputs[0].shape, _fastest(outputs[0]) == axis
    views = [view_of(operand).expand(shape) for operand in (*sources, *outputs)]
    others = [other for other in outputs[0].order if other != axis]
    arranged = []
    for view, rest in zip(views, merge_axes(*(v.permute(others) for v in views)), strict=True):
        rest = rest if rest.shape else rest.unsqueeze(0)
        line_first = view.strided(
            (shape[axis], *reversed(rest.shape)), (view.strides[axis], *reversed(rest.strides))
        )
        arranged.append(line_first if along else line_first.move(0, 1))
    pairs = zip(sources, arranged, strict=False)
    return Lines(arranged, along, tuple(access(source, view.strides[0]) for source, view in pairs))
