"""The windows of an axis, written out.

A table has three rows of int32 (starts, numbers of taps, places) and then rows of weights, one for
each tap. Every output has `repeat` entries, one for each interleaved channel, and its place is
its start counted in entries. A small table is filled once, by the plan, and a large one at each
launch, in the workspace.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from aclops.codegen.dsl import (
    FLOAT64, INT32, INT64, UINT8, DType, Plan, Ptr, Value, Var, View, at, constant, lesser, loop,
    repeat_while, round_up, routine, where,
)  # fmt: skip
from aclops.codegen.legacy import In, Out, kernel
from aclops.codegen.traced import call
from aclops.kernels.pool_resize.axes import Axis, Fold, Rule, Window

_MAX_CONSTANT_BYTES = 1 << 18
_OVERREAD = 32  # entries that a vector may load past the last
_Filler = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)


class Table(NamedTuple):
    memory: View
    pitch: int  # entries in a row
    counts: Sequence[int]  # the numbers of taps that windows may have, in order


class Rows(NamedTuple):
    """A table, in traced code."""

    starts: Ptr
    taps: Ptr
    places: Ptr
    weights: Ptr

    @staticmethod
    def at(address: Value, pitch: Value, real: DType) -> Rows:
        words = at(address, INT32)
        return Rows(words, words + pitch, words + 2 * pitch, at(words + 3 * pitch, real))


def _write(table: Value, words: Ptr, o: Value, window: Window, fold: Fold, real: DType) -> None:
    pitch, repeat = words[0], words[1]
    rows, taps = Rows.at(table, pitch, real), lesser(window.taps, words[2])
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
    begin: Value, end: Value, table: Value, _: Value, settings: Value, *,
    rule: Rule, fold: Fold, real: DType,
) -> None:  # fmt: skip
    words = at(settings, INT64)
    own = [words[7 + k] for k in range(rule.__code__.co_argcount - 4)]
    sizes = words[3], words[4], at(words, FLOAT64)[5].to(real)
    for o in loop(begin, end):
        _write(table, words, o, rule(o, *sizes, *own), fold, real)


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
    begin: Value, end: Value, table: Value, source: Value, settings: Value, *,
    forward: Fold, fold: Fold, real: DType,
) -> None:  # fmt: skip
    words = at(settings, INT64)
    length, pitch = words[3], words[6]
    rows = Rows.at(source, pitch, real)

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
        _write(table, words, i, window, fold, real)


@kernel
def window_table(begin: int, end: int, table: Out, source: In, settings: In, body: int) -> None:
    call(body, begin, end, table, source, settings)


def make_table(plan: Plan, axis: Axis, real: DType, repeat: int = 1) -> Table:
    """The table of an axis, with weights of dtype `real`."""
    pitch = round_up(axis.outputs * repeat + _OVERREAD, 16)
    rows = {Fold.SCALED: 1, Fold.WEIGHTED: axis.taps}.get(axis.fold, 0)
    size = pitch * (3 * INT32.size + rows * real.size)
    if axis.forward:
        source = make_table(plan, axis.forward, real)
        body = transpose_table(forward=axis.forward.fold, fold=axis.fold, real=real)
    else:
        source = Table(plan.constant([0], UINT8), 0, ())
        body = fill_table(rule=axis.rule, fold=axis.fold, real=real)
    scale = int(np.float64(axis.scale).view(np.int64))
    words = [pitch, repeat, axis.taps, axis.inputs, axis.outputs, scale, source.pitch]
    settings = plan.constant([*words, *axis.settings], INT64)
    if size > _MAX_CONSTANT_BYTES or source.memory.slot != settings.slot:
        memory, cost = plan.scratch((size,), UINT8), 6 + 2 * repeat * (1 + rows)
        plan.step(window_table, axis.outputs, cost, memory, source.memory, settings, body)
        return Table(memory, pitch, range(axis.fold is Fold.PICK, axis.taps + 1))
    memory = plan.constant(np.zeros(size, np.uint8), UINT8)
    _Filler(body.address)(0, axis.outputs, memory.offset, source.memory.offset, settings.offset)
    counts = plan.constants[-1].view(np.int32)[pitch : pitch + axis.outputs * repeat]
    return Table(memory, pitch, sorted(set(counts.tolist())))
