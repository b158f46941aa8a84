"""The caller's own memory. Only a null can be told from a good pointer."""

from __future__ import annotations

import ctypes
import os
import threading
from functools import lru_cache
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import bad_parameter, out_of_memory

_MAX_BYTES = 1 << 47
_Memory: Any = ctypes.c_char * _MAX_BYTES  # one type for all sizes, since making a type is slow
_thread = threading.local()


def array_at(address: int, dtype: Any, count: int, name: str) -> Array:
    if not count:
        return np.empty(0, dtype)
    if not address:
        raise bad_parameter(f"{name} is null")
    if count * np.dtype(dtype).itemsize > _MAX_BYTES:
        raise bad_parameter(f"{name} cannot have {count} entries")
    return np.frombuffer(_Memory.from_address(address), dtype, count)


def value_at(address: int, ctype: Any, name: str) -> Any:
    """The ctypes object that lies there."""
    if not address:
        raise bad_parameter(f"{name} is null")
    return ctype.from_address(address)


def string(text: str | None) -> int:
    """A C string, which lasts until this thread has been given 256 others."""
    if text is None:
        return 0
    if not hasattr(_thread, "keep"):
        _thread.keep = lru_cache(256)(ctypes.create_string_buffer)
    try:
        letters = os.fsencode(text)
    except UnicodeError:
        letters = text.encode(errors="backslashreplace")
    return ctypes.addressof(_thread.keep(letters))


def malloced(values: Array) -> int:
    """A copy for the caller to free."""
    malloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", ctypes.CDLL(None)))
    if not (address := malloc(max(values.nbytes, 1))):
        raise out_of_memory(f"{values.nbytes} bytes cannot be allocated")
    array_at(address, values.dtype, values.size, "")[:] = values
    return int(address)
