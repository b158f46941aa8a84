"""Coefficient tables for pooling and resizing: the windows of an axis, written out.

A table has three rows of int32 (starts, numbers of taps, places) and then rows of weights, one for
each tap. Every output has `repeat` entries, one for each interleaved channel, and its place is
its start counted in entries. A small table is filled once, by the plan, and a large one at each
launch, in the workspace.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from aclops.codegen.dsl import (
    INT32, INT64, UINT8, DType, Fn, InAddress, OutAddress, Plan, Ptr, Struct, Table, Value, Var,
    View, at, constant, lesser, loop, repeat_while, round_up, routine, traced_kernel, where,
)  # fmt: skip
from aclops.codegen.structs import Block, kind_of
from aclops.core import frame
from aclops.kernels.pool_resize.axes import Fold, Rule, Window, WindowAxis

_MAX_CONSTANT_BYTES = 1 << 18
_OVERREAD = 32  # entries that a vector may load past the last


class WindowTable(NamedTuple):
    memory: View
    pitch: int  # entries in a row
    counts: Sequence[int]  # the numbers of taps that windows may have, in order


class TableRows(NamedTuple):
    """A table, in traced code."""

    starts: Ptr
    taps: Ptr
    places: Ptr
    weights: Ptr

    @staticmethod
    def at(address: Value, pitch: Value, real: DType) -> TableRows:
        first = at(address, INT32)
        return TableRows(first, first + pitch, first + 2 * pitch, at(first + 3 * pitch, real))


class _Settings(Struct):
    pitch: Value
    repeat: Value
    taps: Value
    inputs: Value
    outputs: Value
    scale: float
    source_pitch: Value  # of the table that is transposed
    of_rule: Table[Value]


class _Filler(Fn):
    def __call__(
        self, begin: Value, end: Value, table: int, source: int, settings: _Settings
    ) -> None: ...


_FILLER_IN_C = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 4, ctypes.c_void_p)


def _write(
    table: Value, settings: _Settings, o: Value, window: Window, fold: Fold, real: DType
) -> None:
    pitch, repeat = settings.pitch, settings.repeat
    rows, taps = TableRows.at(table, pitch, real), lesser(window.taps, settings.taps)
    for channel in loop(0, repeat):
        entry = o * repeat + channel
        rows.starts[entry], rows.taps[entry] = window.start, taps
        rows.places[entry] = window.start * repeat + channel
    if fold in (Fold.SCALED, Fold.WEIGHTED):
        for tap in loop(0, taps if fold is Fold.WEIGHTED else 1):
            weight = window.weight(tap) if window.weight else constant(1, real)
            for channel in loop(0, repeat):
                rows.weights[tap * pitch + o * repeat + channel] = weight


@routine
def fill_table(
    begin: Value, end: Value, table: Value, _: Value, settings: _Settings, *,
    rule: Rule, fold: Fold, real: DType,
) -> None:  # fmt: skip
    own = [settings.of_rule[k] for k in range(rule.__code__.co_argcount - 4)]
    sizes = settings.inputs, settings.outputs, cast(Value, settings.scale).to(real)
    for o in loop(begin, end):
        _write(table, settings, o, rule(o, *sizes, *own), fold, real)


def _first_past(key: Callable[[Value], Value], bound: Value, length: Value) -> Var:
    """The first of `length` ascending keys that exceeds `bound`."""
    low, high = Var(0), Var(length)
    with repeat_while(lambda: low.value < high.value):
        middle = (low.value + high.value) >> 1
        past = key(middle) > bound
        low.value, high.value = where(past, low.value, middle + 1), where(past, middle, high.value)
    return low


@routine
def transpose_table(
    begin: Value, end: Value, table: Value, source: Value, settings: _Settings, *,
    forward: Fold, fold: Fold, real: DType,
) -> None:  # fmt: skip
    length, pitch = settings.inputs, settings.source_pitch
    rows = TableRows.at(source, pitch, real)

    def start(o: Value) -> Value:
        return (rows.starts + o).load(1).to(INT64)

    def stop(o: Value) -> Value:
        return start(o) + (rows.taps + o).load(1).to(INT64)

    first, last = _first_past(stop, begin, length), _first_past(start, begin, length)
    for i in loop(begin, end):
        for cursor, key in ((first, stop), (last, start)):
            with repeat_while(lambda: (cursor.value < length) & (key(cursor.value) <= i)):  # noqa: B023
                cursor.value += 1

        def weight(tap: Value, i: Value = i) -> Value:
            o = first.value + tap
            row = (i - start(o)) * pitch if forward is Fold.WEIGHTED else 0
            return (rows.weights + (row + o)).load(1)

        taps = last.value - first.value
        window = Window(first.value, taps, None if forward is Fold.PICK else weight)
        _write(table, settings, i, window, fold, real)


@traced_kernel
def window_table(
    begin: Value, end: Value, table: OutAddress, source: InAddress, settings: _Settings,
    fill: _Filler,
) -> None:  # fmt: skip
    """The filler is a routine, as planning calls it too."""
    fill(begin, end, table, source, settings)


def make_table(plan: Plan, axis: WindowAxis, real: DType, repeat: int = 1) -> WindowTable:
    """The table of an axis, with weights of dtype `real`."""
    pitch = round_up(axis.outputs * repeat + _OVERREAD, 16)
    rows = {Fold.SCALED: 1, Fold.WEIGHTED: axis.taps}.get(axis.fold, 0)
    size = pitch * (3 * INT32.size + rows * real.size)
    source, source_pitch = None, 0
    if axis.forward:
        source, source_pitch, _ = make_table(plan, axis.forward, real)
        fill = transpose_table(forward=axis.forward.fold, fold=axis.fold, real=real)
    else:
        fill = fill_table(rule=axis.rule, fold=axis.fold, real=real)
    settings = _Settings(
        pitch=pitch, repeat=repeat, taps=axis.taps, inputs=axis.inputs, outputs=axis.outputs,
        scale=axis.scale, source_pitch=source_pitch, of_rule=axis.settings,
    )  # fmt: skip
    if size > _MAX_CONSTANT_BYTES or (source and source.slot != frame.ZERO):
        memory, cost = plan.scratch((size,), UINT8), 6 + 2 * repeat * (1 + rows)
        plan.launch(
            window_table, axis.outputs, cost, table=memory, source=source, settings=settings,
            fill=fill,
        )  # fmt: skip
        return WindowTable(memory, pitch, range(axis.fold is Fold.PICK, axis.taps + 1))
    memory = plan.constant(np.zeros(size, np.uint8), UINT8)
    (block := Block()).append(kind_of(_Settings), [settings], "settings")
    packed, forward = np.array(block.words, np.int64), source.offset if source else 0
    _FILLER_IN_C(fill.address)(0, axis.outputs, memory.offset, forward, packed.ctypes.data)
    counts = plan.constants[-1].view(np.int32)[pitch : pitch + axis.outputs * repeat]
    return WindowTable(memory, pitch, sorted(set(counts.tolist())))
