"""The taps of a pooling or resizing window and their accumulator, which both passes share."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from aclops.codegen.dsl import (
    INT64, DType, Fn, Ptr, Struct, Table, Value, Var, at, constant, isnan, maximum, muladd, where,
)  # fmt: skip
from aclops.core.dtypes import sized
from aclops.kernels.pool_resize.axes import Fold
from aclops.kernels.pool_resize.tables import TableRows


class AxisSpan(Struct):
    """One axis of a tile, as a pass gets it. Strides count elements, of values and indices."""

    first: Any  # the outputs; `first` is at the target's address
    last: Any
    low: Any  # the inputs that exist; `low` is at the source's address
    high: Any
    source_step: Any
    target_step: Any
    table: Any
    pitch: Any
    dilation: Any
    index_step: Any  # what one step along the axis adds to an index
    # The rest is set only for the innermost axis that the pass folds.
    run: Any  # the elements inside the axis
    rows: Any
    source_row: Any
    target_row: Any
    source_start: Any  # the addresses between which the source may be read
    source_end: Any

    def loaded(self) -> AxisSpan:
        """A copy in registers, which stores do not force to be read again."""
        return AxisSpan(**{name: getattr(self, name) for name in AxisSpan.__annotations__})


class PassBody(Fn):
    """The spans of the outer axes come before `spans[0]`."""

    def __call__(
        self, source: int, out: int, source_indices: int, out_indices: int, spans: Table[AxisSpan]
    ) -> None: ...


class Types(NamedTuple):
    source: DType
    work: DType
    target: DType
    source_index: DType | None = None
    target_index: DType | None = None

    @property
    def whole(self) -> DType:
        """The type of indices in registers."""
        return sized("i", self.work.size)

    def targets(self, values: Value, indices: Value) -> tuple[Ptr, Ptr]:
        return at(values, self.target), at(indices, self.target_index or self.whole)


class Total:
    """The running value of one vector of windows. As in PyTorch, the first maximum or last NaN."""

    def __init__(self, kind: Fold, types: Types, lanes: int, start: Value) -> None:
        """`start` is the index of an empty window."""
        self.kind, self.is_maximum = kind, kind in (Fold.MAX, Fold.ARGMAX)
        self.total = Var(constant(-math.inf if self.is_maximum else 0, types.work, lanes))
        self.index = Var(start.to(types.whole).spread(lanes)) if kind is Fold.ARGMAX else None

    def add(
        self, x: Value, index: Value | None, weight: Value | None, valid: Value | None = None, *,
        is_first: Value | bool = False,
    ) -> None:  # fmt: skip
        """Takes in a tap, in the lanes that are `valid`."""
        old = self.total.value
        if self.kind is Fold.PICK or (self.is_maximum and is_first is True and valid is None):
            self.total.value = x
            if self.index is not None and index is not None:
                self.index.value = index
            return
        if self.index is not None and index is not None:
            wins = (x > old) | isnan(x) | is_first
            valid = wins if valid is None else wins & valid
            self.index.value = where(valid, index, self.index.value)
        elif self.is_maximum:
            x = maximum(old, x)
        else:
            x = old + x if weight is None else muladd(x, weight, old)
        self.total.value = x if valid is None else where(valid, x, old)

    def store(
        self, targets: tuple[Ptr, Ptr], offset: Value, scale: Value | None,
        mask: Value | None = None,
    ) -> None:  # fmt: skip
        total = self.total.value
        (targets[0] + offset).store(total if scale is None else total * scale, mask)
        if self.index is not None:
            (targets[1] + offset).store(self.index.value, mask)


class Output:
    """The window of one output on an axis whose taps are whole rows."""

    def __init__(self, span: AxisSpan, o: Value, kind: Fold, types: Types) -> None:
        self.span, self.o, self.kind, self.types = span, o, kind, types
        self.table = TableRows.at(span.table, span.pitch, types.work)
        self.start: Value = self.table.starts[o].to(INT64)
        self.taps: Value = self.table.taps[o].to(INT64)
        self.scale = self.table.weights[o] if kind is Fold.SCALED else None
        self.place = (o - span.first) * span.target_step

    def offset(self, tap: Value | int) -> Value:
        step: Value = self.span.source_step
        skipped: Value = tap * self.span.dilation - self.span.low
        return self.start * step + skipped * step

    def position(self, tap: Value | int) -> Value:
        """What a tap adds to an index."""
        number: Value = (self.start + tap * self.span.dilation) * self.span.index_step
        return number.to(self.types.whole)

    def weight(self, tap: Value | int) -> Value | None:
        is_weighted = self.kind is Fold.WEIGHTED
        return (self.table.weights + tap * self.span.pitch)[self.o] if is_weighted else None

    def total(self, lanes: int) -> Total:
        return Total(self.kind, self.types, lanes, self.position(0))
