"""The calls from Python into compiled code, as real builtin functions.

A builtin costs a tenth of a ctypes call, and reads an array's address straight from NumPy's
public struct. These trust their arguments: only `executor` and `calls` use them.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from aclops.codegen import ir, pool
from aclops.codegen.control import Var, either, loop, when
from aclops.codegen.pointer import Ptr, at
from aclops.codegen.structs import INT
from aclops.codegen.system import c_function, zero_bytes
from aclops.codegen.traced import call, compile_traced
from aclops.codegen.value import Value
from aclops.codegen.vector import where
from aclops.core import frame
from aclops.core.dtypes import FLOAT64, INT32, INT64
from aclops.core.plan import ALIGNMENT

# An operand table has a row for each operand: its role, then the extent of its bytes.
ABSENT, INTEGER, NUMBER, READ, WRITTEN = range(5)
ROLE, LOW, HIGH, ROW_WORDS = range(4)
# Up to this many operands, `bind` compares all pairs. Beyond it, a sort in Python is faster.
MAX_COMPARED = 256

_HEADER = object.__basicsize__
_TYPE = _HEADER - 8
_ARRAY_FLAGS, _WRITEABLE = _HEADER + 48, 0x400
_ARRAY_RANK, _ARRAY_SHAPE, _ARRAY_DTYPE, _VOID = _HEADER + 8, _HEADER + 16, _HEADER + 40, 20
_FASTCALL = 0x80

_new_integer = c_function("PyLong_FromLongLong", INT64)
_read_integer = c_function("PyLong_AsUnsignedLongLongMask", INT64)
_new_frame = c_function("PyByteArray_FromStringAndSize", INT64)
_frame_bytes = c_function("PyByteArray_AsString", INT64)
_release_gil = c_function("PyEval_SaveThread", INT64)


def _data(array: Value) -> Any:
    return at(array + _HEADER, INT64)[0]


def _dtype_word(array: Value) -> Any:
    """The dtype's kind, character and byte order, and in the upper half its number."""
    return at(at(array + _ARRAY_DTYPE, INT64)[0] + _HEADER, INT64)[1]


def _bind_operand(row: Ptr, item: Value, words: Ptr, doubt: Var) -> None:
    with when(row[ROLE] >= READ):
        words[0] = _data(item)
        read_only = at(item + _ARRAY_FLAGS, INT32)[0] & _WRITEABLE == 0
        doubt.value |= where((row[ROLE] == WRITTEN) & read_only, 0x10001, 0)
    with when(row[ROLE] == INTEGER):
        words[0] = _read_integer(item)
    with when(row[ROLE] == NUMBER):
        for k, name in enumerate(("PyComplex_RealAsDouble", "PyComplex_ImagAsDouble")):
            at(words, FLOAT64)[k] = Value(FLOAT64, 1, ir.call("double", name, item.typed))


def _bind(_: Value, arguments: Value, given: Value) -> Value:
    """`bind(table, *operands)` gives a frame.

    Its first byte is not zero if the caller must look closer: an output is read-only, or its
    extent may meet another's. One case needs no look, and sets the second byte alone: the first
    operand and the last start at one address, as in a call that works in place. A read-only
    output also sets the third byte.
    """
    items, count = at(arguments, INT64), given - 1
    table, size = at(_data(items[0]), INT64), 8 * (frame.OPERANDS + 2 * count)
    result: Value = _new_frame(0, size)
    with when(result != 0):
        words = at(_frame_bytes(result), INT64)
        zero_bytes(words, size)
        doubt, operands = Var((count > MAX_COMPARED).to(INT64)), words + frame.OPERANDS
        for k in loop(0, count):
            row = table + ROW_WORDS * k
            _bind_operand(row, items[k + 1], operands + 2 * k, doubt)
            for j in loop(0, where(count > MAX_COMPARED, 0, k)):
                other, gap = table + ROW_WORDS * j, operands[2 * j] - operands[2 * k]
                meet = (gap + other[LOW] < row[HIGH]) & (row[LOW] < gap + other[HIGH])
                matter = row[ROLE] + other[ROLE] >= READ + WRITTEN
                in_place = (j == 0) & (k == count - 1) & (gap == 0)
                doubt.value |= where(meet & matter, where(in_place, 256, 1), 0)
        words[frame.ZERO] = doubt.value
    return result


def _run(_: Value, arguments: Value, given: Value) -> Value:
    """`run(program, frame, workspace address)` runs a frame once, and gives its fault number."""
    items = at(arguments, INT64)
    program, words = at(_data(items[0]), INT64), at(_frame_bytes(items[1]), INT64)
    with when(words[frame.DONE] == 0):
        words[frame.ZERO], words[frame.SELF] = 0, words.address
        words[frame.WORKSPACE] = (_read_integer(items[2]) + (ALIGNMENT - 1)) & -ALIGNMENT
        for holds in either(program[pool.HOLDS_GIL] != 0):
            state = None if holds else _release_gil()
            call(program[pool.RUNNER], program, words)
            if state is not None:
                ir.call("void", "PyEval_RestoreThread", state.typed)
        words[frame.DONE] = 1
    result: Value = _new_integer(words[frame.FAULT])
    return result


def _address(_: Value, arguments: Value, given: Value) -> Value:
    """`address(array)` gives the address of its first element."""
    result: Value = _new_integer(_data(at(arguments, INT64)[0]))
    return result


def _meets(_: Value, arguments: Value, given: Value) -> Value:
    """`meets(table, frame, array, size)` counts the operands whose extent meets those bytes."""
    items, count = at(arguments, INT64), Var(0)
    operands = at(_frame_bytes(items[1]), INT64) + frame.OPERANDS
    start, size = _data(items[2]), _read_integer(items[3])
    for k in loop(0, at(at(items[0] + _ARRAY_SHAPE, INT64)[0], INT64)[0]):
        row, gap = at(_data(items[0]), INT64) + ROW_WORDS * k, operands[2 * k] - start
        count.value += ((gap + row[LOW] < size) & (gap + row[HIGH] > 0)).to(INT64)
    result: Value = _new_integer(count.value)
    return result


def _layouts(_: Value, arguments: Value, given: Value) -> Value:
    """`layouts(*arrays)` gives a bytearray that tells their shapes, strides and dtypes apart.

    It is empty if a dtype is structured, as its fields are not in the words read here.
    """
    items, count, plain = at(arguments, INT64), Var(0), Var(1)
    for k in loop(0, given):
        count.value += 2 + 2 * at(items[k] + _ARRAY_RANK, INT32)[0].to(INT64)
        plain.value &= (_dtype_word(items[k]) >> 32 != _VOID).to(INT64)
    result: Value = _new_frame(0, 8 * count.value * plain.value)
    with when((result != 0) & (plain.value != 0)):
        words, count.value = at(_frame_bytes(result), INT64), 0
        for k in loop(0, given):
            rank, entry = at(items[k] + _ARRAY_RANK, INT32)[0].to(INT64), words + count.value
            shape, strides = (at(at(items[k] + _ARRAY_SHAPE, INT64)[j], INT64) for j in (0, 1))
            entry[0], entry[1] = rank, _dtype_word(items[k])
            for axis in loop(0, rank):
                entry[2 + 2 * axis], entry[3 + 2 * axis] = shape[axis], strides[axis]
            count.value += 2 + 2 * rank
    return result


def _matches(_: Value, arguments: Value, given: Value) -> Value:
    """`matches(layouts, ndarray, *items)` is 1 if the items are plain arrays with those layouts."""
    items, same = at(arguments, INT64), Var(1)
    words, count = at(_frame_bytes(items[0]), INT64), Var(0)
    for k in loop(2, given):
        same.value &= (at(items[k] + _TYPE, INT64)[0] == items[1]).to(INT64)
        with when(same.value != 0):
            rank, entry = at(items[k] + _ARRAY_RANK, INT32)[0].to(INT64), words + count.value
            shape, strides = (at(at(items[k] + _ARRAY_SHAPE, INT64)[j], INT64) for j in (0, 1))
            same.value &= ((entry[0] == rank) & (entry[1] == _dtype_word(items[k]))).to(INT64)
            for axis in loop(0, rank * same.value):
                pair = entry + (2 + 2 * axis)
                same.value &= ((pair[0] == shape[axis]) & (pair[1] == strides[axis])).to(INT64)
            count.value += 2 + 2 * rank
    result: Value = _new_integer(same.value)
    return result


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _builtin(body: Callable[[Value, Value, Value], Value]) -> Any:
    code = compile_traced(body.__name__, [INT] * 3, body)
    definition = _MethodDef(body.__name__.encode(), code.address, _FASTCALL, None)
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    # The definition is the function's `self`, so it lives as long.
    new = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return new(ctypes.addressof(definition), definition, None)


class Bridge:
    def __init__(self) -> None:
        self.bind: Callable[..., bytearray] = _builtin(_bind)
        self.run: Callable[[Any, bytearray, int], int] = _builtin(_run)
        self.address: Callable[[Any], int] = _builtin(_address)

    @cached_property
    def meets(self) -> Any:
        return _builtin(_meets)

    @cached_property
    def layouts(self) -> Any:
        return _builtin(_layouts)

    @cached_property
    def matches(self) -> Any:
        return _builtin(_matches)


@cache
def bridge() -> Bridge:
    return Bridge()
