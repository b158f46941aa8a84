"""Other libraries' memory as NumPy arrays, without a copy."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from aclops.core.dtypes import BFLOAT16, FLOAT8_E4M3, FLOAT8_E5M2, FLOAT8_E8M0, Array, from_numpy
from aclops.core.status import bad_parameter
from aclops.executor.device import bytes_from
from aclops.executor.leases import Lease

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
# From the DLPack standard: where each kind of capsule has its tensor, that one's type code, some of
# the codes, and the flag of a copy.
_TENSOR_OFFSET = {b"dltensor": 0, b"dltensor_versioned": 32}
_TYPE_CODE, _UNSIGNED = 20, 1
_FOREIGN = {4: BFLOAT16, 10: FLOAT8_E4M3, 12: FLOAT8_E5M2, 14: FLOAT8_E8M0}
_FLAGS, _IS_COPIED = 24, 2
_BYTE = np.dtype(np.uint8)


class _Export:
    """Passes a DLPack object on, with the floats that NumPy refuses labelled as unsigned."""

    def __init__(self, source: Any) -> None:
        self.is_copy = False
        try:
            self._capsule = source.__dlpack__(max_version=(1, 0), copy=False)
        except BufferError:
            self._capsule, self.is_copy = source.__dlpack__(max_version=(1, 0)), True
        except TypeError:  # older than DLPack 1.0
            self._capsule = source.__dlpack__()
        name = _capsule_name(self._capsule)
        start = _capsule_pointer(self._capsule, name)
        tensor = start + _TENSOR_OFFSET[name]
        self.has_flags = tensor != start
        self.is_null = not ctypes.c_void_p.from_address(tensor).value
        if self.has_flags:
            self.is_copy |= bool(ctypes.c_uint64.from_address(start + _FLAGS).value & _IS_COPIED)
        code = ctypes.c_uint8.from_address(tensor + _TYPE_CODE)
        self.foreign = _FOREIGN.get(code.value)
        if self.foreign:
            code.value = _UNSIGNED

    def __dlpack__(self, **_: Any) -> Any:
        return self._capsule


class _Writable:
    """NumPy takes an export without flags as read-only, though its producers write to it."""

    def __init__(self, array: Array) -> None:
        self._array, self.__array_interface__ = array, dict(array.__array_interface__)
        self.__array_interface__["data"] = array.ctypes.data, False


def _check_storage(array: Array, tensor: Any) -> None:
    """PyTorch lets a storage shrink under its tensors."""
    storage = tensor.untyped_storage()
    last = sum((n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True))
    if array.size and (tensor.storage_offset() + 1) * array.itemsize + last > storage.nbytes():
        raise ValueError("its storage was freed, or is too small for it")


def as_array(item: Any) -> Array:
    """A NumPy array or a DLPack object as a plain array. Raises ValueError with the reason."""
    if isinstance(item, np.ndarray):
        kind = type(item)
        if hasattr(kind, "mask") or kind.__array_ufunc__ is not np.ndarray.__array_ufunc__:
            raise ValueError(
                f"is a {kind.__name__}, which means more than its data, as by a mask or a unit: "
                "pass a plain array, such as that of filled() or np.asarray"
            )
        return np.asarray(item)
    if not hasattr(item, "__dlpack__"):
        raise ValueError(f"is a {type(item).__name__}, not a tensor")
    try:
        is_torch = hasattr(item, "untyped_storage")
        if is_torch and item.is_neg():  # PyTorch would export it without the sign
            raise ValueError("it is a negated view; call resolve_neg()")
        is_tracked = is_torch and item.requires_grad
        export = _Export(item.detach() if is_tracked else item)
        array: Array = np.from_dlpack(export)
        if export.is_null and array.size:
            raise ValueError("it has no memory; pass a copy, as from clone()")
        if is_torch:
            _check_storage(array, item)
        if export.is_copy or is_tracked:
            array.flags.writeable = False  # a result would be lost, or autograd would miss it
        elif not export.has_flags:
            array = np.asarray(_Writable(array))
        if is_torch or export.is_copy:
            Lease(array, None if export.is_copy else item)
    except Exception as error:
        raise ValueError(f"cannot be used through DLPack: {error}") from None
    return array.view(export.foreign.carrier) if export.foreign else array


def public(array: Array) -> Array:
    """The array with the dtype that users know."""
    if (metadata := array.dtype.metadata) and "blocked" in metadata:
        dtype: np.dtype[Any] = metadata["blocked"].dtype.numpy
        return array.view(dtype)
    known = from_numpy(array.dtype) if array.dtype.names else None
    return array.view(known.numpy) if known else array


def _host_array(item: Any, name: str) -> Array:
    if item is None:
        raise bad_parameter(f"{name} is null")
    try:
        is_array = isinstance(item, np.ndarray) or hasattr(item, "__dlpack__")
        return as_array(item) if is_array else np.asarray(memoryview(item))
    except TypeError:
        raise bad_parameter(
            f"{name} is a {type(item).__name__}, not an address or a buffer"
        ) from None
    except (ValueError, BufferError) as error:
        raise bad_parameter(f"{name} {error}") from None


def as_bytes(item: Any, name: str, *, writable: bool) -> Array:
    """The bytes from an address to the end of its allocation, or those of a host object."""
    if type(item) is np.ndarray:
        array = item
    elif isinstance(item, int | np.integer) and not isinstance(item, bool):
        if not item:
            raise bad_parameter(f"{name} is null")
        return bytes_from(int(item), name)
    else:
        array = _host_array(item, name)
    if array.dtype.hasobject:
        raise bad_parameter(f"{name} holds Python objects")
    if not array.flags.c_contiguous:
        raise bad_parameter(f"{name} is not C-contiguous")
    if writable and not array.flags.writeable:
        raise bad_parameter(f"{name} is read-only")
    return array.ravel().view(_BYTE)
