"""Converts callers' arguments to plain values: arrays, numbers, tuples of them, and None."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from aclops.core import dtypes
from aclops.core.formats import PLAIN, aclFormat
from aclops.core.status import AclError, invalid, mistyped, null
from aclops.executor import descriptors
from aclops.executor.foreign import as_array
from aclops.executor.leases import check_leases, leases

Convert = Callable[[Any, str], Any]
_SMALL = (1 << 30) - 1  # Python compares such integers fastest


class Unsigned(int):
    """An integer that needs uint64."""


def _wrong(value: Any, name: str, wanted: str) -> AclError:
    return (
        null(name)
        if value is None
        else mistyped(f"{name} is a {type(value).__name__}, not {wanted}")
    )


def unwrap(value: Any, name: str, handle: type[descriptors.Descriptor]) -> Any:
    if type(value) is not handle:
        return value
    if not value._live:
        raise invalid(f"{name} was destroyed")
    return value._value


def _storage(tensor: descriptors.Tensor, name: str) -> Any:
    try:
        check_leases([storage := tensor._blocked()])
    except AclError as error:
        raise invalid(f"{name} in FRACTAL_NZ: {error.message}") from None
    except ValueError as error:
        raise invalid(f"{name} {error}") from None
    return storage


def to_tensor(value: Any, name: str, formats: frozenset[aclFormat]) -> Any:
    if type(value) is np.ndarray:
        return value
    if type(value) is descriptors.Tensor:
        if not value._live or value._problem:
            if value._live and value._is_blocked and value._format in formats:
                return _storage(value, name)
            raise invalid(f"{name} {value._problem if value._live else 'was destroyed'}")
        if value._block is not None and not value._block.live and value._block.lacks(value._value):
            raise invalid(f"the memory of {name}, at {value._block.start:#x}, was freed")
        if leases:
            try:
                check_leases([value._value])
            except AclError as error:
                raise invalid(f"{name}: {error.message}") from None
        if value._format not in formats:
            allowed = ", ".join(sorted(f.name.removeprefix("ACL_FORMAT_") for f in formats))
            raise invalid(f"{name} has format {value._format.name}, but must be one of {allowed}")
        return value._value
    if isinstance(value, np.generic):
        array = np.array(value)
        array.flags.writeable = False
        return array
    if value is None:
        raise null(name)
    try:
        return as_array(value)
    except ValueError as error:
        raise mistyped(f"{name} {error}") from None


def to_scalar(value: Any, name: str) -> Any:
    kind = type(value)
    if kind is float or kind is bool or (kind is int and -_SMALL < value < _SMALL):
        return value
    value = unwrap(value, name, descriptors.Scalar)
    if isinstance(value, np.generic) and dtypes.from_numpy(value.dtype):
        value = value.item()
    if isinstance(value, int) and not isinstance(value, bool):
        if not -(1 << 63) <= value < 1 << 64:
            raise invalid(f"{name} does not fit in 64 bits")
        return int(value) if value < 1 << 63 else Unsigned(value)
    plain: Any
    for plain in (bool, float, complex):
        if isinstance(value, plain):
            return plain(value)
    raise _wrong(value, name, "a scalar")


def to_int(value: Any, name: str) -> int:
    if type(value) is int and -_SMALL < value < _SMALL:
        return value
    try:
        number = operator.index(value)
    except TypeError:
        raise _wrong(value, name, "an integer") from None
    if not -(1 << 63) <= number < 1 << 63:
        raise invalid(f"{name} does not fit in int64")
    return int(number)


def to_word(value: Any, name: str) -> int:
    """An int64 or a uint64, such as a seed, as int64 with the same bits."""
    if isinstance(value, int | np.integer) and 1 << 63 <= value < 1 << 64:
        return int(value) - (1 << 64)
    return to_int(value, name)


def to_float(value: Any, name: str) -> float:
    number = to_scalar(value, name)
    if isinstance(number, complex):
        raise _wrong(value, name, "a real number")
    return float(number)


def to_bool(value: Any, name: str) -> bool:
    if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
        return bool(value)
    raise _wrong(value, name, "a bool")


def to_str(value: Any, name: str) -> str:
    if not isinstance(value, str | bytes):
        raise _wrong(value, name, "a string")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def to_choice(value: Any, name: str) -> int | str:
    return to_str(value, name) if isinstance(value, str | bytes) else to_int(value, name)


_DTYPE_KINDS = np.dtype, type
_USUAL_DTYPES: dict[Any, dtypes.DType | None] = {
    key: dtypes.from_numpy(d) for d in map(np.dtype, "?bhilBHILefdFD") for key in (d, d.type)
}


def to_dtype(value: Any, name: str, *, is_coded: bool = False) -> dtypes.DType:
    """An aclDataType, or whatever names a dtype in NumPy or PyTorch."""
    if isinstance(value, _DTYPE_KINDS) and (usual := _USUAL_DTYPES.get(value)):
        return usual
    if value is None:
        raise null(name)
    found, known = None, dtypes.OF_TENSORS if is_coded else dtypes.BY_CODE
    if isinstance(value, int | np.integer):
        found = known.get(int(value))
    elif isinstance(value, str) or type(value).__module__ == "torch":
        word = "int4_pair" if str(value) == "int4" else str(value).removeprefix("torch.")
        found = next((dtype for dtype in known.values() if dtype.name == word), None)
    if found is None and isinstance(value, str | type | np.dtype):
        with suppress(TypeError, ValueError, SyntaxError):
            found = dtypes.from_numpy(np.dtype(value))
    if found is None or found.code not in known:
        raise mistyped(f"{name} is {value!r}, which is not a supported dtype")
    return found


def all_arrays(entries: tuple[Any, ...]) -> bool:
    """Whether a list is long, and can be taken without a call for each entry."""
    return len(entries) > 4 and operator.countOf(map(type, entries), np.ndarray) == len(entries)


def listing(
    convert: Convert, handle: type[descriptors.Descriptor], *, bare: bool = False
) -> Convert:
    """Converts each entry of a list. With `bare`, one number stands for a list of one."""

    def as_list(value: Any, name: str) -> Any:
        value = unwrap(value, name, handle)
        if hasattr(value, "__dlpack__") and handle is not descriptors.TensorList:
            array = to_tensor(value, name, PLAIN)
            value = array.tolist() if array.ndim <= 1 else value
        if bare and isinstance(value, int | float | np.number):
            value = (value,)
        if not isinstance(value, tuple | list | range):
            raise _wrong(value, name, "a list")
        return value

    def to_tuple(value: Any, name: str) -> tuple[Any, ...]:
        if type(value) is not list and type(value) is not tuple:
            value = as_list(value, name)
        if convert is to_int:
            for entry in value:
                if type(entry) is not int or not -_SMALL < entry < _SMALL:
                    break
            else:
                return tuple(value)
        elif handle is descriptors.TensorList and all_arrays(entries := tuple(value)):
            return entries
        try:
            return tuple([convert(entry, name) for entry in value])
        except AclError:  # again, to name the entry
            return tuple(convert(entry, f"{name}[{k}]") for k, entry in enumerate(value))

    return to_tuple
