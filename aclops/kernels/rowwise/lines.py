"""Tiles of whole lines, with short lines transposed in slabs: for softmax, cumsum and their kin."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from aclops.codegen.dsl import Plan, View, merge_axes
from aclops.kernels.elementwise.copy import as_bits, copy
from aclops.kernels.elementwise.map import identity, prepare
from aclops.kernels.iter.cursors import Access, Source, access, view_of, with_view
from aclops.kernels.iter.tiling import Tiling, Walk, add_walks

# Short lines are transposed in slabs of about this many elements, and this many columns.
_SLAB, _SLAB_COLUMNS = 3072, 32
_LARGEST_SLAB = 32768
# Columns are too narrow if there are fewer than this, or a tile has fewer elements than that.
_FEW_COLUMNS, _SMALL_TILE = 8, 192


def _fastest(view: View) -> int:
    return next((axis for axis in reversed(view.order) if view.shape[axis] > 1), 0)


@contextmanager
def contiguous_operands(
    plan: Plan, outputs: Sequence[View], sources: Sequence[Source]
) -> Iterator[tuple[list[View], list[Source]]]:
    """The outputs and sources, with copies for those that are strided on the output's fast axis."""
    shape, order, fast = outputs[0].shape, outputs[0].order, _fastest(outputs[0])

    def staged(view: View) -> View:
        if view.expand(shape).strides[fast] in (0, 1):
            return view
        return plan.scratch(shape, view.dtype, order=order)

    targets = [staged(view) for view in outputs]
    inputs = list(sources)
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

    sources: list[Source]
    outputs: list[View]
    along: bool  # lines are rows, and so lie along the vectors

    @property
    def views(self) -> list[View]:
        return [*map(view_of, self.sources), *self.outputs]

    @property
    def accesses(self) -> tuple[Access, ...]:
        return tuple(access(source, view_of(source).strides[0]) for source in self.sources)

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
    """For operands that are not empty. A routine can only read those from `contiguous_operands`."""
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
    return Lines(list(map(with_view, sources, arranged)), arranged[len(sources) :], along)


# Says what to do with the tiles of some lines.
Walker: TypeAlias = Callable[[Lines], Walk]


def _copy_walk(target: View, source: View, slab_strides: Sequence[int]) -> Walk:
    target, source = as_bits(target, source)
    return prepare(identity, [target], [source], written=0)._replace(slab_strides=slab_strides)


def _add_slabs(
    plan: Plan, lines: Lines, walker: Walker, first: int, slabs: int, count: int, name: str
) -> None:
    """Each slab is `count` places of the last axis, which is the fastest in its buffers."""
    last, inputs = lines.outputs[0].ndim - 1, len(lines.sources)
    loads: list[Walk] = []
    stores: list[Walk] = []
    operands, strides = [], []
    for k, operand in enumerate([*lines.sources, *lines.outputs]):
        view = view_of(operand).narrow(last, first, count)
        stride = count * view.strides[last] * view.dtype.size
        if isinstance(operand, View) and stride:
            order = (*reversed(range(last)), last)
            buffer = plan.scratch(view.shape, view.dtype, per_worker=True, order=order)
            if k < inputs:
                loads.append(_copy_walk(buffer, view, (stride, 0)))
            else:
                stores.append(_copy_walk(view, buffer, (0, stride)))
            view, stride = buffer, 0
        operands.append(with_view(operand, view))
        strides.append(stride)
    outputs = [view_of(operand) for operand in operands[inputs:]]
    transposed = lines_of(outputs, operands[:inputs], int(not lines.along))
    # The walker may add an operand of scratch, which all the slabs share.
    walks = [*loads, walker(transposed)._replace(slab_strides=[*strides, 0]), *stores]
    add_walks(plan, walks, slabs, name=name)


def walk_transposed(plan: Plan, lines: Lines, walker: Walker, short: int, name: str) -> bool:
    """Walks over small tiles, or over rows that are `short`, by way of transposed buffers.

    The operands may be strided. Says whether the lines were of that kind.
    """
    (columns, rows, *_), total = lines.outputs[0].shape, lines.outputs[0].shape[-1]
    if lines.along:
        is_small = columns <= short
    else:
        is_narrow = columns < _FEW_COLUMNS or rows * columns < _SMALL_TILE
        is_small = is_narrow and lines.outputs[0].ndim > 2
    size = lines.outputs[0].size // total
    if not is_small or total < 2 * _SLAB_COLUMNS or size * _SLAB_COLUMNS > _LARGEST_SLAB:
        return False
    count = min(max(_SLAB // size // _SLAB_COLUMNS, 1) * _SLAB_COLUMNS, total)
    slabs, rest = total // count, total % count
    with plan.scope(), plan.together():
        _add_slabs(plan, lines, walker, 0, slabs, count, name)
        if rest:
            _add_slabs(plan, lines, walker, total - rest, 1, rest, name)
    return True
