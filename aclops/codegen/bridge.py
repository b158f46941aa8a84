"""The calls from Python into compiled code, as real builtin functions.

A builtin costs a tenth of a ctypes call, and reads an array's address straight from NumPy's
public struct. These trust their arguments: only `executor` and `calls` use them.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache, cached_property
from typing import Annotated, Any

import numpy as np

from aclops.codegen import ir, pool
from aclops.codegen.control import Var, either, loop, repeat_while, when
from aclops.codegen.objects import WRITEABLE, array_at
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.structs import Pointer, Struct, Table, kind_of, new_table
from aclops.codegen.system import address_of, assign, c_function, struct_at, zero_bytes
from aclops.codegen.traced import routine
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core import frame
from aclops.core.dtypes import FLOAT64, INT64
from aclops.core.plan import ALIGNMENT

ABSENT, INTEGER, NUMBER, READ, WRITTEN = range(5)
# `bind` compares each output with all operands. For more pairs, a sort in Python is faster.
MAX_PAIRS = 1 << 16
MAX_RUNS = 128  # the frames in one call of `run`

_VOID = np.dtype("V").num
_FASTCALL = 0x80

_new_integer = c_function("PyLong_FromLongLong", INT64)
_read_integer = c_function("PyLong_AsUnsignedLongLongMask", INT64)
_new_frame = c_function("PyByteArray_FromStringAndSize", INT64)
_frame_bytes = c_function("PyByteArray_AsString", INT64)
_release_gil = c_function("PyEval_SaveThread", INT64)


class Row(Struct):
    """An operand table has one for each operand: its role, then the extent of its bytes."""

    role: Value
    low: Value
    high: Value


class _Axis(Struct):
    length: Value
    stride: Value


class _Layout(Struct):
    """The next one follows its axes."""

    rank: Value
    dtype: Value
    axes: Annotated[Table[_Axis], 0]


def _bind_operand(row: Row, item: Value, words: Ptr, doubt: Var) -> None:
    with when(row.role >= READ):
        words[0] = array_at(item).data
        read_only = array_at(item).flags & WRITEABLE == 0
        doubt.value |= where((row.role == WRITTEN) & read_only, 0x10001, 0)
    with when(row.role == INTEGER):
        words[0] = _read_integer(item)
    with when(row.role == NUMBER):
        for k, name in enumerate(("PyComplex_RealAsDouble", "PyComplex_ImagAsDouble")):
            at(words, FLOAT64)[k] = Value(FLOAT64, 1, ir.call("double", name, item.typed))


def _bind(_: Value, items: Ptr, given: Value) -> Any:
    """`bind(table, *operands)` gives a frame.

    Its first byte is not zero if the caller must look closer: an output is read-only, or its
    extent may meet another's. One case needs no look, and sets the second byte alone: the first
    operand and the last start at one address, as in a call that works in place. A read-only
    output also sets the third byte.
    """
    table, count = struct_at(array_at(items[0]).data, Row), given - 1
    size = 8 * (frame.OPERANDS + 2 * count)
    result = _new_frame(0, size)
    with when(result != 0):
        words = at(_frame_bytes(result), INT64)
        zero_bytes(words, size)
        doubt, operands, pairs = Var(0), words + frame.OPERANDS, Var(0)
        for k in loop(0, count):
            _bind_operand(table[k], items[k + 1], operands + 2 * k, doubt)
            pairs.value += where(table[k].role == WRITTEN, count, 0)
        doubt.value |= (pairs.value > MAX_PAIRS).to(INT64)
        for k in loop(0, where(pairs.value > MAX_PAIRS, 0, count)):
            row = table[k]
            for j in loop(0, where(row.role == WRITTEN, count, 0)):
                other, distance = table[j], operands[2 * j] - operands[2 * k]
                meet = (distance + other.low < row.high) & (row.low < distance + other.high)
                matter = (other.role >= READ) & (j != k)
                in_place = (j * k == 0) & (j + k == count - 1) & (distance == 0)
                doubt.value |= where(meet & matter, where(in_place, 256, 1), 0)
        words[frame.ZERO] = doubt.value
    return result


class _Run(Struct):
    program: Pointer[pool.Code]
    words: Ptr


def _run(_: Value, items: Ptr, given: Value) -> Any:
    """`run(program, frame, workspace address)` runs a frame once, and gives its fault number.

    Up to MAX_RUNS such triples run in order, as far as the first fault.
    """
    runs, count, fault = new_table(_Run, MAX_RUNS), Var(0), Var(0)
    with repeat_while(lambda: (3 * count.value < given) & (count.value < MAX_RUNS)):
        triple, run = items + 3 * count.value, runs[count.value]
        run.program = struct_at(array_at(triple[0]).data, pool.Code)
        run.words = words = at(_frame_bytes(triple[1]), INT64)
        with when(words[frame.DONE] == 0):
            words[frame.ZERO], words[frame.SELF] = 0, words.address
            words[frame.WORKSPACE] = (_read_integer(triple[2]) + (ALIGNMENT - 1)) & -ALIGNMENT
        count.value += 1
    is_short = (runs[0].program.holds_gil != 0) | (runs[0].words[frame.DONE] != 0)
    for holds in either(is_short & (count.value == 1)):
        state = None if holds else _release_gil()
        for k in loop(0, count.value):
            program, words = runs[k].program, runs[k].words
            with when(fault.value == 0):
                with when(words[frame.DONE] == 0):
                    program.runner(program, words)
                    words[frame.DONE] = 1
                fault.value = words[frame.FAULT]
        if state is not None:
            ir.call("void", "PyEval_RestoreThread", state.typed)
    return _new_integer(fault.value)


def _address(_: Value, items: Ptr, given: Value) -> Any:
    """`address(array)` gives the address of its first element."""
    return _new_integer(array_at(items[0]).data)


def _meets(_: Value, items: Ptr, given: Value) -> Any:
    """`meets(table, frame, array, size)` counts the operands whose extent meets those bytes."""
    table, count = array_at(items[0]), Var(0)
    operands = at(_frame_bytes(items[1]), INT64) + frame.OPERANDS
    start, size = array_at(items[2]).data, _read_integer(items[3])
    for k in loop(0, table.shape[0]):
        row, distance = struct_at(table.data, Row)[k], operands[2 * k] - start
        count.value += ((distance + row.low < size) & (distance + row.high > 0)).to(INT64)
    return _new_integer(count.value)


def _layouts(_: Value, items: Ptr, given: Value) -> Any:
    """`layouts(*arrays)` gives a bytearray that tells their shapes, strides and dtypes apart.

    It is empty if a dtype is structured, as its fields are not in the words read here.
    """
    count, plain = Var(0), Var(1)
    for k in loop(0, given):
        count.value += kind_of(_Layout).words + kind_of(_Axis).words * array_at(items[k]).rank
        plain.value &= (array_at(items[k]).dtype >> 32 != _VOID).to(INT64)
    result = _new_frame(0, 8 * count.value * plain.value)
    with when((result != 0) & (plain.value != 0)):
        place = Var(_frame_bytes(result))
        for k in loop(0, given):
            array, layout = array_at(items[k]), struct_at(place.value, _Layout)
            layout.rank, layout.dtype = array.rank, array.dtype
            for axis in loop(0, array.rank):
                assign(layout.axes[axis], array.shape[axis], array.strides[axis])
            place.value = address_of(layout.axes + array.rank)
    return result


def _matches(_: Value, items: Ptr, given: Value) -> Any:
    """`matches(layouts, ndarray, *items)` is 1 if the items are plain arrays with those layouts."""
    place, same = Var(_frame_bytes(items[0])), Var(1)
    for k in loop(2, given):
        array, layout = array_at(items[k]), struct_at(place.value, _Layout)
        same.value &= (array.type == items[1]).to(INT64)
        with when(same.value != 0):
            same.value &= ((layout.rank == array.rank) & (layout.dtype == array.dtype)).to(INT64)
            for axis in loop(0, array.rank * same.value):
                known, length, stride = layout.axes[axis], array.shape[axis], array.strides[axis]
                same.value &= ((known.length == length) & (known.stride == stride)).to(INT64)
            place.value = address_of(layout.axes + array.rank)
    return _new_integer(same.value)


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def builtin(body: Callable[[Value, Ptr, Value], Any]) -> Any:
    code = routine(body)()
    definition = _MethodDef(body.__name__.encode(), code.address, _FASTCALL, None)
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    # The definition is the function's `self`, so it lives as long.
    new = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return new(ctypes.addressof(definition), definition, None)


class Bridge:
    def __init__(self) -> None:
        self.bind: Callable[..., bytearray] = builtin(_bind)
        self.run: Callable[..., int] = builtin(_run)
        self.address: Callable[[Any], int] = builtin(_address)

    @cached_property
    def meets(self) -> Any:
        return builtin(_meets)

    @cached_property
    def layouts(self) -> Any:
        return builtin(_layouts)

    @cached_property
    def matches(self) -> Any:
        return builtin(_matches)


@cache
def bridge() -> Bridge:
    return Bridge()
