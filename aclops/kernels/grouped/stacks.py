"""The operands of a grouped GEMM: a matrix for each group, stacked in one tensor or in a list."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from aclops.codegen.dsl import (
    Address, Fault, Struct, Table, View, Written, count_of, new_table, subroutine,
)  # fmt: skip
from aclops.kernels.gemm.formats import Weights
from aclops.kernels.gemm.fractal import Strips
from aclops.kernels.gemm.pack import aim
from aclops.kernels.iter.tiling import MAX_OPERANDS, Cursor, TileBody

# Views of rank 3 with one layout. A single one has all the groups on its first axis, or one matrix
# that serves them all. Several have one each.
Stack: TypeAlias = Sequence[View]


class StackedWeights(NamedTuple):
    """As `Weights`, for each group. There are no offsets without scales."""

    data: Stack
    by_columns: bool
    strips: Strips | None = None
    scales: Stack = ()
    offsets: Stack = ()
    group: int = 0

    @property
    def first(self) -> Weights:
        scales, offsets = (s[0].select(0, 0) if s else None for s in (self.scales, self.offsets))
        data = self.data[0].select(0, 0)
        return Weights(data, self.by_columns, self.strips, scales, offsets, self.group)


class Matrices(Struct):
    addresses: Table[Address]
    step: int  # from one group to the next
    row_stride: int
    column_stride: int


class WeightMatrices(Matrices):
    """A line is a row or a column, whichever is contiguous. It is cut into strips."""

    by_columns: bool
    pitch: int  # of the lines
    strip: int  # in values. Plain weights have those of an element.
    strip_pitch: int


class Results(Struct):
    """The sources of the epilogue, and last the output."""

    operands: Table[Matrices]
    epilogue: TileBody
    size: int  # of a sum


def matrices(stack: Stack, *, written: bool = False) -> Matrices:
    first = stack[0]
    step, down, across = (stride * first.dtype.size for stride in first.strides)
    return Matrices(
        addresses=[Written(view) if written else view for view in stack],
        step=step if first.shape[0] > 1 else 0, row_stride=down, column_stride=across,
    )  # fmt: skip


def weight_matrices(weights: StackedWeights) -> WeightMatrices:
    first, strips, fields = weights.first, weights.strips, vars(matrices(weights.data))
    if strips:
        fields["addresses"] = [strips.split(view) for view in weights.data]
    return WeightMatrices(
        **fields, by_columns=weights.by_columns,
        pitch=fields["column_stride" if weights.by_columns else "row_stride"],
        strip=(strips.width if strips else 1) * first.per_byte,
        strip_pitch=(strips.pitch(first.data) if strips else 1) * first.data.dtype.size,
    )  # fmt: skip


@subroutine
def element(stack: Matrices, group: int, row: int, column: int) -> int:
    """Its address."""
    start: int = stack.addresses[min(group, count_of(stack.addresses) - 1)] + group * stack.step
    return start + row * stack.row_stride + column * stack.column_stride


@subroutine
def weight(b: WeightMatrices, group: int, k: int, column: int) -> int:
    """The address of one that starts a strip."""
    line, place = (column, k) if b.by_columns else (k, column)
    start: int = element(b, group, 0, 0)
    return start + line * b.pitch + place // b.strip * b.strip_pitch


@subroutine
def store(
    results: Results, sums: int, pitch: int, group: int, top: int, left: int, height: int,
    width: int, fault: Fault,
) -> None:  # fmt: skip
    cursors = new_table(Cursor, MAX_OPERANDS)
    aim(cursors[0], sums, pitch, results.size)
    for k in range(count_of(results.operands)):
        each = results.operands[k]
        aim(cursors[k + 1], element(each, group, top, left), each.row_stride, each.column_stride)
    results.epilogue(cursors, height, width, fault)
