"""Coefficient tables for pooling and resizing: the windows of an axis, written out.

A table has three rows of int32 (starts, numbers of taps, places) and then rows of weights, one for
each tap. Every output has `repeat` entries, one for each interleaved channel, and its place is
its start counted in entries. A small table is filled once, by the plan, and a large one at each
launch, in the workspace.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from aclops.codegen.dsl import (
    INT32, INT64, UINT8, DType, InAddress, OutAddress, Plan, Ptr, Struct, Table, Value, Var, View,
    at, constant, lesser, loop, repeat_while, round_up, traced_kernel, where,
)  # fmt: skip
from aclops.core import frame
from aclops.core.dtypes import Array
from aclops.kernels.pool_resize.axes import Fold, Rule, Window, WindowAxis

_MAX_CONSTANT_BYTES = 1 << 18
_OVERREAD = 32  # entries that a vector may load past the last


class WindowTable(NamedTuple):
    memory: View
    pitch: int  # entries in a row
    counts: Sequence[int]  # the numbers of taps that windows may have, in order
    windows: Array | None = None  # a row of starts and one of taps, if the plan fills the table


class TableRows(NamedTuple):
    """A table, in traced code."""

    starts: Ptr
    taps: Ptr
    places: Ptr
    weights: Ptr

    @staticmethod
    def at(address: Value | int, pitch: Value, real: DType) -> TableRows:
        first = at(address, INT32)
        return TableRows(first, first + pitch, first + 2 * pitch, at(first + 3 * pitch, real))


class _Target(Struct):
    table: OutAddress
    pitch: Value
    repeat: Value
    taps: Value  # the most that a window may have


def _write(target: _Target, o: Value, window: Window, fold: Fold, real: DType) -> None:
    pitch, repeat = target.pitch, target.repeat
    rows, taps = TableRows.at(target.table, pitch, real), lesser(window.taps, target.taps)
    for channel in loop(0, repeat):
        entry = o * repeat + channel
        rows.starts[entry], rows.taps[entry] = window.start, taps
        rows.places[entry] = window.start * repeat + channel
    if fold in (Fold.SCALED, Fold.WEIGHTED):
        for tap in loop(0, taps if fold is Fold.WEIGHTED else 1):
            weight = window.weight(tap) if window.weight else constant(1, real)
            for channel in loop(0, repeat):
                rows.weights[tap * pitch + o * repeat + channel] = weight


@traced_kernel
def fill_table(
    begin: Value, end: Value, target: _Target, inputs: Value, outputs: Value, scale: float,
    settings: Table[int], *, rule: Rule, fold: Fold, real: DType,
) -> None:  # fmt: skip
    own = [settings[k] for k in range(rule.__code__.co_argcount - 4)]
    for o in loop(begin, end):
        _write(target, o, rule(o, inputs, outputs, cast(Value, scale).to(real), *own), fold, real)


def _first_past(key: Callable[[Value], Value], bound: Value, length: Value) -> Var:
    """The first of `length` ascending keys that exceeds `bound`."""
    low, high = Var(0), Var(length)
    with repeat_while(lambda: low.value < high.value):
        middle = (low.value + high.value) >> 1
        past = key(middle) > bound
        low.value, high.value = where(past, low.value, middle + 1), where(past, middle, high.value)
    return low


@traced_kernel
def transpose_table(
    begin: Value, end: Value, target: _Target, source: InAddress, pitch: Value, length: Value, *,
    forward: Fold, fold: Fold, real: DType,
) -> None:  # fmt: skip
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
        _write(target, i, window, fold, real)


def make_table(plan: Plan, axis: WindowAxis, real: DType, repeat: int = 1) -> WindowTable:
    """The table of an axis, with weights of dtype `real`."""
    pitch = round_up(axis.outputs * repeat + _OVERREAD, 16)
    rows = {Fold.SCALED: 1, Fold.WEIGHTED: axis.taps}.get(axis.fold, 0)
    size = pitch * (3 * INT32.size + rows * real.size)
    source = axis.forward and make_table(plan, axis.forward, real)
    is_big = size > _MAX_CONSTANT_BYTES or (source and source.memory.slot != frame.ZERO)
    memory = plan.scratch([size], UINT8) if is_big else plan.constant(np.zeros(size, "u1"), UINT8)
    target = _Target(table=memory, pitch=pitch, repeat=repeat, taps=axis.taps)
    fields: dict[str, Any] = {"target": target, "fold": axis.fold, "real": real}
    if axis.forward and source:
        fill = transpose_table
        fields.update(source=source.memory, pitch=source.pitch, length=axis.inputs)
        fields.update(forward=axis.forward.fold)
    else:
        fill = fill_table
        fields.update(inputs=axis.inputs, outputs=axis.outputs, scale=axis.scale)
        fields.update(rule=axis.rule, settings=axis.settings)
    if is_big:
        plan.launch(fill, axis.outputs, 6 + 2 * repeat * (1 + rows), name="window_table", **fields)
        return WindowTable(memory, pitch, range(axis.fold is Fold.PICK, axis.taps + 1))
    fill.run_now(plan, axis.outputs, **fields)
    windows = plan.constants[-1].view(np.int32)[: 2 * pitch].reshape(2, -1)
    windows = windows[:, : axis.outputs * repeat : repeat]
    return WindowTable(memory, pitch, sorted(set(windows[1].tolist())), windows)
