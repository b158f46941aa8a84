"""Implicit GEMM, for convolutions: a product whose A is a window on a tensor, and its layout."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from aclops.codegen.dsl import DType, View
from aclops.kernels.gemm.boxes import COLUMNS, DEPTH, NO_AXIS
from aclops.kernels.gemm.coded import Coded
from aclops.kernels.gemm.epilogue import PLAIN, Epilogue
from aclops.kernels.gemm.microkernels import Microkernel, microkernel_for, widening
from aclops.kernels.gemm.patches import Reach
from aclops.kernels.gemm.winograd import OUTPUTS, TAPS

# With fewer channels or rows, Winograd's transforms cost more than they save.
_WINOGRAD_CHANNELS, WINOGRAD_ROWS = 64, 96
_WIDE = 64


@dataclass(frozen=True)
class Contraction:
    """out[row, column] = epilogue(bias[column] + the sum of x[row, k] * right[k, column]).

    All the views have the same batch axes, and five more: see `boxes`. `reaches` index those of
    `x`. The bias has the output's shape, and varies only with the batch and the column.
    """

    out: View
    x: View
    reaches: Sequence[Reach]
    right: View
    bias: View | None = None
    epilogue: Epilogue = PLAIN
    is_packed: bool = False  # `right` is what `prepacked` gave
    # For a KR and an NR, what stands for `right`, which then has only a shape and a dtype.
    coded: Callable[[int, int], Coded] | None = None

    @property
    def sums(self) -> DType:
        return self.epilogue.sums(self.out)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.out.shape[-5:-1], *self.right.shape[-5:], 1)

    def columns(self, first: int, count: int) -> Contraction:
        def part(view: View) -> View:
            return view.narrow(view.ndim - 1, first, count)

        return replace(
            self, out=part(self.out), right=part(self.right), bias=self.bias and part(self.bias),
            epilogue=self.epilogue.viewed(part),
        )  # fmt: skip

    @property
    def is_diagonal(self) -> bool:
        return any(reach.major == COLUMNS for reach in self.reaches)

    @property
    def is_uniform(self) -> bool:
        """Whether it is diagonal, and the right operand and the bias do not vary by column."""
        views = filter(None, [self.right, self.bias])
        return self.is_diagonal and not any(view.strides[-1] for view in views)


def slow_to_fast(view: View, count: int, first: int | None = None) -> list[int]:
    """Its first `count` own axes in the order of memory, except that `first` leads."""
    shape, strides = view.shape[-5:], view.strides[-5:]
    return sorted(range(count), key=lambda a: (a != first, shape[a] > 1, -abs(strides[a])))


def _permuted(view: View, order: Sequence[int]) -> View:
    batch = view.ndim - 5
    return view.permute([*range(batch), *(batch + a for a in order), view.ndim - 1][: view.ndim])


def winograd_axis(work: Contraction) -> int | None:
    shape = work.shape
    depth, rows = math.prod(shape[DEPTH:COLUMNS]), math.prod(shape[:DEPTH])
    is_large = min(depth // TAPS, shape[COLUMNS]) >= _WINOGRAD_CHANNELS and rows >= WINOGRAD_ROWS
    for axis, reach in enumerate(work.reaches if is_large and work.out.dtype.size <= 4 else ()):
        is_plain = (shape[reach.minor], reach.step, abs(reach.dilation)) == (TAPS, 1, 1)
        if is_plain and reach.major < DEPTH and shape[reach.major] >= OUTPUTS:
            return axis
    return None


def _word_axis(work: Contraction, kr: int) -> int | None:
    """The longest axis of the depth whose neighbours can be neighbours in the patch too.

    A last word that is not whole must end in the patch's zeros.
    """
    shape, found = work.shape, []
    for reach, length in zip(work.reaches, work.x.shape[-5:], strict=True):
        if DEPTH <= reach.major < COLUMNS and reach.step == reach.spacing == 1:
            ends = shape[reach.minor] == 1 and reach.origin + shape[reach.major] >= length
            found += [reach.major] * bool(ends or shape[reach.major] % kr == 0)
    return max(found, key=shape.__getitem__, default=None)


def choose_microkernel(work: Contraction) -> Microkernel:
    kernel = microkernel_for(work.x.dtype, work.right.dtype, work.sums)
    if kernel.kr == 1 or work.is_diagonal or (axis := _word_axis(work, kernel.kr)) is None:
        return widening(work.sums)
    return widening(work.sums) if work.sums.is_float and work.shape[axis] == 1 else kernel


def arranged(work: Contraction, lead: int | None, kr: int) -> Contraction:
    """With the axes in the order of memory, but Winograd's first, and a patch's columns last.

    The axis that makes up words is the last of the depth and of the patch.
    """
    reach, words = Reach() if lead is None else work.reaches[lead], None
    rows = slow_to_fast(work.out, 4, reach.major)
    depth = slow_to_fast(work.right, 4, reach.minor - DEPTH)
    if kr > 1:
        words = _word_axis(work, kr)
        depth.sort(key=lambda axis: DEPTH + axis == words)
    inputs = slow_to_fast(work.x, 5, lead)
    # A wide product reads its patch often enough to pay for transposing it.
    is_wide = work.shape[COLUMNS] >= _WIDE and lead is None
    last = COLUMNS if work.is_diagonal else DEPTH + depth[-1] if is_wide else words
    inputs.sort(key=lambda axis: work.reaches[axis].major == last)
    place = [*rows, *(DEPTH + axis for axis in depth), COLUMNS, NO_AXIS].index
    units = [OUTPUTS if a == lead else kr if a == inputs[-1] else 1 for a in inputs]
    reaches = [
        replace(r, major=place(r.major), minor=place(r.minor), unit=unit)
        for unit, r in zip(units, (work.reaches[a] for a in inputs), strict=True)
    ]
    return replace(
        work, out=_permuted(work.out, rows), x=_permuted(work.x, inputs), reaches=reaches,
        right=_permuted(work.right, depth), bias=work.bias and _permuted(work.bias, rows),
        epilogue=work.epilogue.viewed(lambda source: _permuted(source, rows)),
    )  # fmt: skip
