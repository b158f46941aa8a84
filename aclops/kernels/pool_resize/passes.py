"""What the two vector loops share."""

from __future__ import annotations

import math
from typing import NamedTuple

from aclops.codegen.dsl import (
    INT64, DType, Ptr, Value, Var, at, constant, isnan, maximum, muladd, where,
)  # fmt: skip
from aclops.core.dtypes import sized
from aclops.kernels.pool_resize.axes import Fold
from aclops.kernels.pool_resize.tables import Rows


class Job(NamedTuple):
    """The words that a pass gets. Strides count elements, and are the same for the indices."""

    rows: Value
    source_row: Value
    target_row: Value
    run: Value  # the elements inside the axis
    source_step: Value
    target_step: Value
    first: Value  # the outputs of the axis; `first` is at the target's address
    last: Value
    low: Value  # the inputs that exist; `low` is at the source's address
    high: Value
    table: Value
    pitch: Value
    dilation: Value
    index_step: Value  # what one step along the axis adds to an index
    source_end: Value  # the address after the last byte that may be read

    @staticmethod
    def at(address: Value) -> Job:
        return Job(*(at(address, INT64)[k] for k in range(JOB_WORDS)))


JOB_WORDS = len(Job._fields)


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
        self,
        targets: tuple[Ptr, Ptr],
        offset: Value,
        scale: Value | None,
        mask: Value | None = None,
    ) -> None:
        total = self.total.value
        (targets[0] + offset).store(total if scale is None else total * scale, mask)
        if self.index is not None:
            (targets[1] + offset).store(self.index.value, mask)


class Output:
    """The window of one output on an axis whose taps are whole rows."""

    def __init__(self, job: Job, o: Value, kind: Fold, types: Types) -> None:
        self.job, self.o, self.kind, self.types = job, o, kind, types
        self.table = Rows.at(job.table, job.pitch, types.work)
        self.start: Value = self.table.starts[o].to(INT64)
        self.taps: Value = self.table.taps[o].to(INT64)
        self.scale = self.table.weights[o] if kind is Fold.SCALED else None
        self.place = (o - job.first) * job.target_step

    def offset(self, tap: Value | int) -> Value:
        job = self.job
        return self.start * job.source_step + (tap * job.dilation - job.low) * job.source_step

    def position(self, tap: Value | int) -> Value:
        """What a tap adds to an index."""
        return ((self.start + tap * self.job.dilation) * self.job.index_step).to(self.types.whole)

    def weight(self, tap: Value | int) -> Value | None:
        is_weighted = self.kind is Fold.WEIGHTED
        return (self.table.weights + tap * self.job.pitch)[self.o] if is_weighted else None

    def total(self, lanes: int) -> Total:
        return Total(self.kind, self.types, lanes, self.position(0))
