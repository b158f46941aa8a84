"""Makes PyTorch tensors over blocks of device memory, through DLPack, in native code.

Their deleter only pushes the block on a list, so it needs no GIL and interrupts no Python code.
"""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from aclops.codegen import ir
from aclops.codegen.bridge import builtin
from aclops.codegen.control import Var, loop, repeat_while, when
from aclops.codegen.pointer import Ptr, at, local
from aclops.codegen.structs import Struct, kind_of
from aclops.codegen.system import address_of, atomic_load, atomic_replace, c_function, struct_at
from aclops.codegen.traced import routine
from aclops.codegen.value import Value
from aclops.core.dtypes import INT64

MAX_RANK = 64
_EXTERNAL_DEVICE = 12  # kDLExtDev, which PyTorch reads as its added device
_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}
_read_integer = c_function("PyLong_AsLongLong", INT64)
_new_integer = c_function("PyLong_FromLongLong", INT64)
_length, _entry = c_function("PyTuple_Size", INT64), c_function("PyTuple_GetItem", INT64)
_new_capsule, _call = c_function("PyCapsule_New", INT64), c_function("PyObject_CallOneArg", INT64)


class _Managed(Struct):
    """A DLManagedTensor, and then fields of our own."""

    data: Value
    device: Value  # the type, and the index in the upper half
    layout: Value  # the rank, and in the upper half the dtype's code, bits and lanes
    shape: Value
    strides: Value
    byte_offset: Value
    released: Ptr  # the head of the list of those that PyTorch has let go
    deleter: Value
    following: Value
    name: Value


@routine
def _release(managed: _Managed) -> None:
    def lost_a_race() -> Any:
        managed.following = atomic_load(managed.released)
        return ~atomic_replace(managed.released, managed.following, address_of(managed))

    with repeat_while(lost_a_race):
        pass


def _pop(_: Value, items: Ptr, given: Value) -> Any:
    """Only the holder of the GIL takes entries, so the head cannot leave and come back."""
    head, first = at(_read_integer(items[0]), INT64), Var(0)

    def lost_a_race() -> Any:
        first.value, lost = atomic_load(head), Var(0)
        with when(first.value != 0):
            following = struct_at(first.value, _Managed).following
            lost.value = (~atomic_replace(head, first.value, following)).to(INT64)
        return lost.value != 0

    with repeat_while(lost_a_race):
        pass
    return _new_integer(first.value)


def _wrap(_: Value, items: Ptr, given: Value) -> Any:
    """`wrap(from_dlpack, header, dtype, shape, strides)`. Empty strides mean row-major."""
    managed, rank = struct_at(_read_integer(items[1]), _Managed), _length(items[3])
    shape, strides = local(MAX_RANK, INT64), local(MAX_RANK, INT64)
    managed.layout, managed.shape, managed.strides = _read_integer(items[2]) + rank, shape, 0
    for axis in loop(0, rank):
        shape[axis] = _read_integer(_entry(items[3], axis))
    for axis in loop(0, _length(items[4])):
        strides[axis], managed.strides = _read_integer(_entry(items[4], axis)), strides
    capsule, tensor = _new_capsule(managed, managed.name, 0), Var(0)
    with when(capsule != 0):
        tensor.value = _call(items[0], capsule)
        ir.call("void", "Py_DecRef", capsule.typed)
    return tensor.value


wrap, pop_released = builtin(_wrap), builtin(_pop)
# Tensors may die while the interpreter shuts down, so these are never freed.
_shared = ctypes.create_string_buffer(bytes(8) + b"dltensor")
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_shared))
RELEASED = ctypes.addressof(_shared)
_calloc = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_size_t, ctypes.c_size_t)(
    ("calloc", ctypes.CDLL(None))
)
spare_headers: list[int] = []


def new_header(address: int, device: int) -> int:
    """It serves one tensor at a time. Without an address, any number, and is never released."""
    kind = kind_of(_Managed)
    start = spare_headers.pop() if spare_headers else _calloc(kind.words, 8)
    header = kind.ctype.from_address(start)
    header.data, header.device = address, _EXTERNAL_DEVICE + (device << 32)
    header.released, header.name = RELEASED, RELEASED + 8
    header.deleter = _release().address if address else 0
    return start


def dtype_word(dtype: torch.dtype) -> int | None:
    code = _CODES.get(str(dtype).removeprefix("torch.").rstrip("0123456789"))
    is_whole = str(dtype).endswith((str(8 * dtype.itemsize), "bool"))
    return None if code is None or not is_whole else code + (dtype.itemsize << 11) + (1 << 16) << 32
