"""The two vector loops that apply a table to a tile.

`across_rows` combines whole rows, so it serves every axis that has a run of elements inside it.
`along_rows` serves the innermost axis, by permuting the lanes of two registers.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from aclops.codegen import ir
from aclops.codegen.control import Var, loop, repeat_while, when
from aclops.codegen.permute import permute
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.target import lanes_of, target
from aclops.codegen.traced import routine
from aclops.codegen.value import Value, constant
from aclops.codegen.vector import (
    first_lanes,
    fold,
    greater,
    isnan,
    lane,
    lesser,
    mad,
    mask_bits,
    maximum,
    shuffle,
    trailing_zeros,
    where,
)
from aclops.core.dtypes import INT32, INT64, UINT32, DType, sized
from aclops.kernels.window.axes import Fold
from aclops.kernels.window.tables import Rows

UNROLL = 4  # vectors that `across_rows` works on at once
_BAND = 16  # rows that share one set-up of the lanes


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


JOB_WORDS = len(Job._fields)


class Types(NamedTuple):
    source: DType
    work: DType
    target: DType
    source_index: DType | None = None
    target_index: DType | None = None


class _Total:
    """The running value of one vector of windows. As in PyTorch, the first maximum or last NaN."""

    def __init__(self, kind: Fold, work: DType, index: Value | None) -> None:
        lowest = -math.inf if kind in (Fold.MAX, Fold.ARGMAX) else 0
        self.kind, self.total = kind, Var(constant(lowest, work, lanes_of(work)))
        self.index = None if index is None else Var(index.spread(lanes_of(work)))

    def add(
        self, x: Value, weight: Value | None, index: Value | None, valid: Value | None = None
    ) -> None:
        old = self.total.value
        if self.index is not None and index is not None:
            wins = (x > old) | isnan(x)
            valid = wins if valid is None else wins & valid
            self.index.value = where(valid, index, self.index.value)
        elif weight is not None:
            x = mad(x, weight, old)
        elif self.kind is not Fold.PICK:
            x = maximum(old, x) if self.kind is Fold.MAX else old + x
        self.total.value = x if valid is None or self.kind is Fold.PICK else where(valid, x, old)

    def store(
        self, values: Ptr, indices: Ptr, offset: Value, scale: Value | None, mask: Value | None
    ) -> None:
        total = self.total.value
        (values + offset).store(total if scale is None else total * scale, mask)
        if self.index is not None:
            (indices + offset).store(self.index.value, mask)


def _up_to(count: Value, lanes: int) -> Value:
    return first_lanes(lesser(greater(count, 0), lanes), lanes)


def _job(address: Value) -> Job:
    return Job(*(at(address, INT64)[k] for k in range(JOB_WORDS)))


@routine
def across_rows(
    source: Value, out: Value, source_indices: Value, out_indices: Value, words: Value, *,
    kind: Fold, types: Types, wide: bool,
) -> None:  # fmt: skip
    """Works on several vectors of one run if `wide`, and else on one vector of several rows."""
    job, lanes, whole = _job(words), lanes_of(types.work), sized("i", types.work.size)
    table, x = Rows.at(job.table, job.pitch, types.work), at(source, types.source)
    targets = at(out, types.target), at(out_indices, types.target_index or whole)
    width = lanes * (UNROLL if wide else 1)

    def index_at(offset: Value, position: Value, mask: Value | None) -> Value | None:
        if kind is not Fold.ARGMAX:
            return None
        own = (position * job.index_step).to(whole)
        if types.source_index is None:
            return own
        return (at(source_indices, whole) + offset).load(lanes, mask) + own

    def block(row: Value, o: Value, i: Value, masks: list[Value] | list[None]) -> None:
        start, taps = table.starts[o].to(INT64), table.taps[o].to(INT64)
        # Rows past the last repeat it.
        rows = [row if wide else lesser(row + u, job.rows - 1) for u in range(UNROLL)]
        columns = [i + u * lanes * wide for u in range(UNROLL)]
        origin = (start - job.low) * job.source_step
        reads = [r * job.source_row + origin + c for r, c in zip(rows, columns, strict=True)]
        exists = [taps > 0 if mask is None else mask & (taps > 0) for mask in masks]
        totals = [
            _Total(kind, types.work, index_at(read, start, mask))
            for read, mask in zip(reads, exists, strict=True)
        ]
        for tap in loop(0, 1 if kind is Fold.PICK else taps):
            weight = table.weights[tap * job.pitch + o] if kind is Fold.WEIGHTED else None
            ahead = tap * job.dilation
            for total, read, mask in zip(totals, reads, masks, strict=True):
                offset = read + ahead * job.source_step
                value = (x + offset).load(lanes, mask).to(types.work)
                total.add(value, weight, index_at(offset, start + ahead, mask))
        scale = table.weights[o] if kind is Fold.SCALED else None
        for total, r, c, mask in zip(totals, rows, columns, masks, strict=True):
            offset = r * job.target_row + (o - job.first) * job.target_step + c
            total.store(*targets, offset, scale, mask)

    full = job.run & -width
    tail = [_up_to(job.run - full - u * lanes * wide, lanes) for u in range(UNROLL)]
    for row in loop(0, job.rows, 1 if wide else UNROLL):
        for o in loop(job.first, job.last):
            for i in loop(0, full, width):
                block(row, o, i, [None] * UNROLL)
            with when(full < job.run):
                block(row, o, full, tail)


def _permute_pair(a: Value, b: Value, numbers: Value) -> Value:
    """The lanes of `a` and then `b` that int32 `numbers` lists, modulo their count."""
    lanes, whole = a.lanes, sized("i", a.dtype.size)
    if target().has_masks:
        name = f"llvm.x86.avx512.vpermi2var.{ {2: 'hi', 4: 'd', 8: 'q'}[whole.size] }.512"
        operands = a.bits(whole), numbers.to(whole), b.bits(whole)
        ref = ir.call(operands[0].type, name, *(operand.typed for operand in operands))
        return Value(whole, lanes, ref).bits(a.dtype)
    if lanes == 8:
        low, high = (permute(half.bits(INT32), numbers) for half in (a, b))
        return where(numbers & lanes == 0, low, high).bits(a.dtype)
    both, numbers = shuffle(a, b, range(2 * lanes)), numbers & (2 * lanes - 1)
    for k in range(lanes):
        a = a.like(f"insertelement {a}, {lane(both, lane(numbers, k))}, i32 {k}")
    return a


@routine
def along_rows(
    source: Value, out: Value, _: Value, out_indices: Value, words: Value, *,
    kind: Fold, types: Types, group: int, one_group: bool,
) -> None:  # fmt: skip
    """Takes as many outputs at a time as find `group` of their taps within two registers."""
    job, lanes, whole = _job(words), lanes_of(types.work), sized("i", types.work.size)
    table, x = Rows.at(job.table, job.pitch, types.work), at(source, types.source)
    targets = at(out, types.target), at(out_indices, types.target_index or whole)
    step, end = job.dilation * job.run, job.last * job.run
    room = (2 * lanes - (group - 1) * step).to(UINT32)

    def column(top: Value, j: Value) -> Value:
        base = table.starts[j].to(INT64) * job.run
        places = (table.places + j).load(lanes) - base.to(INT32)
        count = lesser(trailing_zeros(~mask_bits(places.bits(UINT32) < room)), end - j)
        mask, taps = first_lanes(count, lanes), (table.taps + j).load(lanes)
        starts = (table.starts + j).load(lanes).to(whole) if kind is Fold.ARGMAX else None
        scale = (table.weights + j).load(lanes) if kind is Fold.SCALED else None

        def weights_of(tap: Value) -> list[Value | None]:
            if kind is not Fold.WEIGHTED:
                return [None] * group
            rows = [lesser(tap + k, greater(most - 1, 0)) for k in range(group)]
            return [(table.weights + (row * job.pitch + j)).load(lanes) for row in rows]

        most = fold(where(mask, taps, 0), greater).to(INT64)
        fixed = weights_of(constant(0, INT64)) if one_group else None
        for row in loop(top, lesser(top + _BAND, job.rows)):
            total = _Total(kind, types.work, starts)
            for tap in [constant(0, INT64)] if one_group else loop(0, most, group):
                origin = base + tap * step
                left = job.high * job.run - origin
                window = x + (row * job.source_row + origin - job.low * job.run)
                a, b = (
                    (window + k).load(lanes, _up_to(left - k, lanes)).to(types.work)
                    for k in (0, lanes)
                )
                for k, weight in enumerate(fixed or weights_of(tap)):
                    value = _permute_pair(a, b, places + (k * step).to(INT32))
                    ahead = ((tap + k) * job.dilation).to(whole)
                    index = None if starts is None else starts + ahead
                    total.add(value, weight, index, (tap + k).to(INT32) < taps)
            total.store(*targets, row * job.target_row + j - job.first * job.run, scale, mask)
        return count

    for top in loop(0, job.rows, _BAND):
        j = Var(job.first * job.run)
        with repeat_while(lambda: j.value < end):  # noqa: B023
            j.value += column(top, j.value)
