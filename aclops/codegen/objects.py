"""The C structs of CPython and NumPy that compiled code reads, checked against real objects."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from aclops.codegen.pointer import Ptr
from aclops.codegen.structs import Struct, kind_of
from aclops.codegen.system import struct_at
from aclops.codegen.value import Value

# The structs below start at the object's type, which ends the header of every build of CPython.
_TYPE = object.__basicsize__ - 8
_C_INT = 0xFFFFFFFF  # the rest of its word is padding
WRITEABLE = 0x400


class Descr(Struct):
    type: Value
    scalar_type: Value
    identity: Value  # the kind, character and byte order, and in the upper half the number


class NDArray(Struct):
    type: Value
    data: Value
    rank_word: Value
    shape: Ptr
    strides: Ptr
    base: Value
    descr: Value
    flags: Value

    @property
    def rank(self) -> Value:
        return self.rank_word & _C_INT

    @property
    def dtype(self) -> Any:
        return struct_at(self.descr + _TYPE, Descr).identity


def array_at(address: Value) -> NDArray:
    """In traced code. Of another kind of object, only `type` can be read."""
    return struct_at(address + _TYPE, NDArray)  # type: ignore[no-any-return]


def _probe() -> Iterator[tuple[str, Any, Any]]:
    """Each field as read and as it should be. Pointers are followed last, once all else agrees."""
    probe = np.zeros((3, 5, 14), ">f4")[1:, :, ::2]
    array = kind_of(NDArray).ctype.from_address(id(probe) + _TYPE)
    yield "PyObject.ob_type", array.type, id(np.ndarray)
    yield "PyArrayObject.data", array.data, probe.ctypes.data
    yield "PyArrayObject.nd", array.rank_word & _C_INT, probe.ndim
    yield "PyArrayObject.base", array.base, id(probe.base)
    yield "PyArrayObject.descr", array.descr, id(probe.dtype)
    for probe.flags.writeable in (False, True):
        yield "PyArrayObject.flags", array.flags & _C_INT, probe.flags.num & _C_INT
        yield "NPY_ARRAY_WRITEABLE", bool(array.flags & WRITEABLE), probe.flags.writeable
    identity = kind_of(Descr).ctype.from_address(array.descr + _TYPE).identity
    yield "PyArray_Descr.kind, type and byteorder", identity.to_bytes(8, "little")[:3], b"ff>"
    yield "PyArray_Descr.type_num", identity >> 32, probe.dtype.num
    axes = ctypes.c_int64 * probe.ndim
    yield "PyArrayObject.dimensions", tuple(axes.from_address(array.shape)), probe.shape
    yield "PyArrayObject.strides", tuple(axes.from_address(array.strides)), probe.strides


def verify() -> None:
    for field, found, expected in _probe():
        if found != expected:
            raise ImportError(
                f"aclops cannot read the arrays of NumPy {np.__version__} on Python "
                f"{sys.version.split()[0]}: {field} is not where aclops expects it (a probe has "
                f"{expected!r}, but {found!r} was read). Upgrade aclops, or use an older NumPy."
            )


verify()
