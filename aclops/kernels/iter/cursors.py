"""Strided tile operands, as the routines of reductions, scans and epilogues read them by rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple, TypeAlias

from aclops.codegen.dsl import (
    INT32, INT64, DType, Ptr, Table, Value, View, at, dense_strides, iota, loop, vectors,
)  # fmt: skip
from aclops.kernels.iter.expression import Expression, Position, expression_scope, positions
from aclops.kernels.iter.tiling import Cursor

Values: TypeAlias = tuple[Value, ...]

# Long loops work on vectors this many registers wide, so that their chains overlap.
UNROLL = 4
CACHE_LINE = 64


class Numbering(NamedTuple):
    """A source like `positions`, but in int32 where that is enough. Make one with `numbering`."""

    view: View
    dtype: DType


Source: TypeAlias = View | Position | Numbering


def numbering(shape: Sequence[int], axes: Sequence[int]) -> Numbering:
    """Each element's row-major number among those that differ from it only on `axes`."""
    lengths = [length if axis in axes else 1 for axis, length in enumerate(shape)]
    view = positions(lengths, dense_strides(lengths)).view
    return Numbering(view, INT32 if math.prod(lengths) < 1 << 31 else INT64)


def view_of(source: Source) -> View:
    return source if isinstance(source, View) else source.view


def with_view(source: Source, view: View) -> Source:
    return view if isinstance(source, View) else source._replace(view=view)


def dtype_of(source: Source) -> DType:
    return INT64 if isinstance(source, Position) else source.dtype


class Access(NamedTuple):
    """What a routine has compiled in about an operand. Data is contiguous along a row."""

    dtype: DType
    is_data: bool = True  # else its value is its address
    uniform: bool = False  # the same along a row
    fixed: bool = False  # data that is the same everywhere, and is loaded once


def access(source: Source, column_stride: int) -> Access:
    return Access(dtype_of(source), isinstance(source, View), not column_stride)


class Operand:
    """One operand of a tile."""

    def __init__(self, cursor: Any, access: Access) -> None:
        self._access = access
        self._address, self._row_stride = cursor.address, cursor.row_stride
        self._column_stride = cursor.column_stride
        self._fixed = self.pointer(0).load(1) if access.fixed else None

    def moved(self, distance: Value) -> Operand:
        """The same cursor some bytes further on."""
        other = copy(self)
        other._address = self._address + distance
        return other

    def pointer(self, row: Value | int, column: Value | int = 0) -> Ptr:
        return at(self._address + row * self._row_stride, self._access.dtype) + column

    def read(self, row: Value | int, column: Value | int, lanes: int, mask: Value | None) -> Value:
        dtype, is_data, uniform, _ = self._access
        if self._fixed is not None:
            return self._fixed.spread(lanes)
        if is_data and uniform:
            return self.pointer(row).load(1).spread(lanes)
        if is_data:
            return self.pointer(row, column).load(lanes, mask)
        first: Value = self._address + row * self._row_stride
        if uniform:
            return first.to(dtype).spread(lanes)
        first += column * self._column_stride
        numbers: Value = iota(lanes, dtype) * self._column_stride.to(dtype) + first.to(dtype)
        return numbers

    def prefetch(self, row: Value, column: Value, lanes: int) -> None:
        dtype, is_data, uniform, _ = self._access
        if is_data and not uniform:
            for offset in range(0, lanes, CACHE_LINE // dtype.size):
                self.pointer(row, column + offset).prefetch(2)


def operands_at(cursors: Table[Cursor], accesses: Sequence[Access]) -> list[Operand]:
    return [Operand(cursors[k], access) for k, access in enumerate(accesses)]


def evaluate(
    expression: Expression | None, values: Sequence[Value], mask: Value | None, fault: Any
) -> Values:
    """The values of an expression as a tuple. None stands for the identity."""
    with expression_scope(mask, fault):
        results = expression(*values) if expression else tuple(values)
    return results if isinstance(results, tuple) else (results,)


def strips(
    columns: Value, lanes: int, unroll: int = UNROLL
) -> Iterator[tuple[Value, int, Value | None]]:
    """Covers a row with wide vectors, then with plain ones. Gives position, lanes and mask."""
    wide = unroll * lanes
    whole = columns & -wide
    for column in loop(0, whole, wide):
        yield column, wide, None
    for column, mask in vectors(columns - whole, lanes):
        yield whole + column, lanes, mask
