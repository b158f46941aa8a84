"""How the routines of reductions and scans see their operands: as rows of vectors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from copy import copy
from typing import NamedTuple, TypeAlias

from aclops.codegen.control import loop, vectors
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.value import Value
from aclops.codegen.vector import iota
from aclops.core.dtypes import INT32, INT64, DType
from aclops.core.view import View, dense_strides
from aclops.kernels.map import Address, Expression, expression_scope, positions
from aclops.kernels.tiling import CURSOR_WORDS

Values: TypeAlias = tuple[Value, ...]

# A walker gives a routine these words for each operand. The strides count bytes.
ADDRESS, ROW_STRIDE, COLUMN_STRIDE = range(CURSOR_WORDS)
# Long loops work on vectors this many registers wide, so that their chains overlap.
UNROLL = 4
CACHE_LINE = 64


class Numbering(NamedTuple):
    """A source like `positions`, but in int32 where that is enough. Make one with `numbering`."""

    view: View
    dtype: DType


Source: TypeAlias = View | Address | Numbering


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
    return INT64 if isinstance(source, Address) else source.dtype


class Access(NamedTuple):
    """What a routine has compiled in about an operand. Data has no gaps along a row."""

    dtype: DType
    is_data: bool = True  # else its value is its address
    uniform: bool = False  # the same along a row
    fixed: bool = False  # data that is the same everywhere, and is loaded once


def access(source: Source, column_stride: int) -> Access:
    return Access(dtype_of(source), isinstance(source, View), not column_stride)


class Cursor:
    """One operand of a tile."""

    def __init__(self, words: Ptr, access: Access) -> None:
        self._access = access
        self._address, self._row_stride = words[ADDRESS], words[ROW_STRIDE]
        self._column_stride = words[COLUMN_STRIDE]
        self._fixed = self.pointer(0).load(1) if access.fixed else None

    def moved(self, distance: Value) -> Cursor:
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


def cursors_at(address: Value, accesses: Sequence[Access]) -> list[Cursor]:
    words = at(address, INT64)
    return [Cursor(words + CURSOR_WORDS * k, access) for k, access in enumerate(accesses)]


def evaluate(
    expression: Expression | None, values: Sequence[Value], mask: Value | None, fault: Value
) -> Values:
    """The values of an expression as a tuple. None stands for the identity."""
    with expression_scope(mask, at(fault, INT64)):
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
