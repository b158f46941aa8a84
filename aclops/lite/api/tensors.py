"""The calls on tensors."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.view import Shape
from aclops.lite import arguments
from aclops.lite.api.convention import destroy, live, member, or_else, or_none, status_only
from aclops.lite.api.storage import Allocator, TensorHandle
from aclops.lite.constants import OH_AI_MAX_SHAPE_NUM, OH_AI_DataType, OH_AI_Format
from aclops.lite.errors import PARAM_INVALID, need
from aclops.lite.file.records import DTYPES


def _tensor(handle: Any) -> TensorHandle:
    return live(handle, TensorHandle, "tensor")


def _shape(given: Any) -> Shape:
    shape = arguments.integers(given, "shape")
    fits = len(shape) <= OH_AI_MAX_SHAPE_NUM
    need(fits, f"shape has rank {len(shape)}; the limit is {OH_AI_MAX_SHAPE_NUM}", PARAM_INVALID)
    return shape


def _named(number: int, enumeration: type[IntEnum]) -> int:
    """A file may have labels that the API lacks."""
    with suppress(ValueError):
        return enumeration(number)
    return number


def _data(tensor: TensorHandle, data: Any, *, may_be_longer: bool = False) -> Array:
    """An array of another dtype is taken as bytes only if its size leaves no doubt."""
    memory = arguments.memory(data, "data")
    tensor._check_layout()
    is_alike = getattr(data, "dtype", np.uint8) in (np.uint8, DTYPES[tensor._type])
    is_open = isinstance(data, int) or (may_be_longer and is_alike)
    fits = memory.size == tensor._size or (is_open and memory.size > tensor._size)
    need(fits, f"data has {memory.size} bytes, but the tensor has {tensor._size}", PARAM_INVALID)
    return memory[: tensor._size]


@or_none
def OH_AI_TensorCreate(
    name: str, type: int, shape: Sequence[int], data: Any = None
) -> TensorHandle:
    """A tensor with a copy of `data`, a buffer of exactly its size, or without data."""
    data_type = member(type, OH_AI_DataType, "type")
    tensor = TensorHandle(arguments.text(name, "name"), int(data_type), _shape(shape))
    if data is not None and not (isinstance(data, int | bytes) and not data):
        given = _data(tensor, data)
        tensor._mutable().reshape(-1).view(np.uint8)[:] = given
    return tensor


@or_none
def OH_AI_TensorDestroy(tensor: Any) -> None:
    """Views of its data stay valid. A model's tensors end only with the model."""
    destroy(tensor, TensorHandle, "tensor")


@or_none
def OH_AI_TensorClone(tensor: Any) -> TensorHandle:
    """A deep copy, whose name gains `_duplicate`."""
    new = copy.copy(_tensor(tensor))
    new._name += "_duplicate"
    return new


@or_none
def OH_AI_TensorSetName(tensor: Any, name: str) -> None:
    """Renames the handle. A model's exports keep the file's name."""
    _tensor(tensor)._name = arguments.text(name, "name")


@or_none
def OH_AI_TensorGetName(tensor: Any) -> str:
    """Its name."""
    return _tensor(tensor)._name


@or_none
def OH_AI_TensorSetDataType(tensor: Any, type: int) -> None:
    """Relabels it, and converts nothing."""
    _tensor(tensor)._relabel(int(member(type, OH_AI_DataType, "type")), tensor._shape)


@or_else(OH_AI_DataType.OH_AI_DATATYPE_UNKNOWN)
def OH_AI_TensorGetDataType(tensor: Any) -> int:
    """An `OH_AI_DataType`."""
    return _named(_tensor(tensor)._type, OH_AI_DataType)


@or_none
def OH_AI_TensorSetShape(tensor: Any, shape: Sequence[int]) -> None:
    """Relabels it. Data that is too short for the new shape counts as none."""
    _tensor(tensor)._relabel(tensor._type, _shape(shape))


@or_none
def OH_AI_TensorGetShape(tensor: Any) -> list[int]:
    """A length of -1 is dynamic, and an output whose shape is not known yet has [-1]."""
    return list(_tensor(tensor)._shape)


@or_none
def OH_AI_TensorSetFormat(tensor: Any, format: int) -> None:
    """Relabels it, and moves nothing."""
    _tensor(tensor)._format = member(format, OH_AI_Format, "format")


@or_else(OH_AI_Format.OH_AI_FORMAT_NHWC)
def OH_AI_TensorGetFormat(tensor: Any) -> int:
    """An `OH_AI_Format`. That of a model's tensor is the file's, which is often wrong."""
    return _named(_tensor(tensor)._format, OH_AI_Format)


@or_none
def OH_AI_TensorSetData(tensor: Any, data: Any) -> None:
    """Makes a buffer, or the memory at an address, its data. There is no copy."""
    _tensor(tensor)._adopt(_data(tensor, data, may_be_longer=True), is_lent=False)


@status_only
def OH_AI_TensorSetUserData(tensor: Any, data: Any) -> None:
    """Uses a buffer of exactly its size, or the memory at an address, without a copy."""
    _tensor(tensor)._adopt(_data(tensor, data), is_lent=True)


@or_none
def OH_AI_TensorGetData(tensor: Any) -> Array | None:
    """A read-only view in its shape, or None if it has no data."""
    if (data := _tensor(tensor)._view()) is not None:
        data = data.view()
        data.flags.writeable = False
    return data


@or_none
def OH_AI_TensorGetMutableData(tensor: Any) -> Array:
    """A view in its shape, of new memory if it had no data."""
    return _tensor(tensor)._mutable().view()


@or_else(0)
def OH_AI_TensorGetElementNum(tensor: Any) -> int:
    """0 for a dynamic shape."""
    return _tensor(tensor)._count


@or_else(0)
def OH_AI_TensorGetDataSize(tensor: Any) -> int:
    """The bytes that its shape and type take."""
    return _tensor(tensor)._size


@or_none
def OH_AI_TensorGetAllocator(tensor: Any) -> Allocator:
    """What `OH_AI_TensorSetAllocator` takes."""
    return _tensor(tensor)._allocator


@status_only
def OH_AI_TensorSetAllocator(tensor: Any, allocator: Allocator) -> None:
    """An allocator is a function from a number of bytes to a writable buffer or an address.

    Data that the tensor has moves there, unless it is user data.
    """
    handle = _tensor(tensor)
    if not callable(allocator):
        raise arguments.wrong("allocator", allocator, "a function")
    handle._use(allocator)
