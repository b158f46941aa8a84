"""Other libraries' memory as NumPy arrays, without a copy."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from aclops.core.dtypes import BFLOAT16, Array
from aclops.core.status import bad_parameter
from aclops.executor.memory import heap

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
# From the DLPack standard: where each kind of capsule has its type code, and two of the codes.
_TYPE_CODE_OFFSET = {b"dltensor": 20, b"dltensor_versioned": 52}
_UNSIGNED, _BFLOAT = 1, 4


class _Relabelled:
    """Passes a DLPack object on, with bfloat16, which NumPy refuses, labelled as uint16."""

    def __init__(self, source: Any) -> None:
        self._source, self.is_bfloat = source, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**options)
        name = _capsule_name(capsule)
        code = ctypes.c_uint8.from_address(
            _capsule_pointer(capsule, name) + _TYPE_CODE_OFFSET[name]
        )
        if code.value == _BFLOAT:
            code.value, self.is_bfloat = _UNSIGNED, True
        return capsule


def as_array(item: Any) -> Array:
    """A NumPy array or a DLPack object as a plain array. Raises ValueError with the reason."""
    if isinstance(item, np.ndarray):
        return np.asarray(item)
    if not hasattr(item, "__dlpack__"):
        raise ValueError(f"is a {type(item).__name__}, not a tensor")
    try:
        if hasattr(item, "is_neg") and item.is_neg():  # PyTorch would export it without the sign
            raise ValueError("it is a negated view; call resolve_neg()")
        source = _Relabelled(item)
        array: Array = np.from_dlpack(source)
    except Exception as error:
        raise ValueError(f"cannot be used through DLPack: {error}") from None
    return array.view(BFLOAT16.carrier) if source.is_bfloat else array


def public(array: Array) -> Array:
    """The array with the dtype that users know."""
    return array.view(BFLOAT16.numpy) if array.dtype == BFLOAT16.carrier else array


def as_bytes(item: Any, name: str, *, writable: bool) -> Array:
    """The bytes from an address to the end of its allocation, or those of a host object."""
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        if not item:
            raise bad_parameter(f"{name} is null")
        return heap.bytes_from(int(item), name)
    if item is None:
        raise bad_parameter(f"{name} is null")
    try:
        is_array = isinstance(item, np.ndarray) or hasattr(item, "__dlpack__")
        array = as_array(item) if is_array else np.asarray(memoryview(item))
    except TypeError:
        raise bad_parameter(
            f"{name} is a {type(item).__name__}, not an address or a buffer"
        ) from None
    except (ValueError, BufferError) as error:
        raise bad_parameter(f"{name} {error}") from None
    if array.dtype.hasobject:
        raise bad_parameter(f"{name} holds Python objects")
    if not array.flags.c_contiguous:
        raise bad_parameter(f"{name} is not C-contiguous")
    if writable and not array.flags.writeable:
        raise bad_parameter(f"{name} is read-only")
    return array.reshape(-1).view(np.uint8)
