"""Tensors: labels, and data in host memory."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.lite.errors import check_size
from aclops.lite.file.records import DTYPES, TYPE_NUMBERS

from ._checks import listed, reported, typed


class DataType(Enum):
    UNKNOWN, BOOL, INVALID = 0, 30, 2**31 - 1
    INT8, INT16, INT32, INT64 = range(32, 36)
    UINT8, UINT16, UINT32, UINT64 = range(37, 41)
    FLOAT16, FLOAT32, FLOAT64 = range(42, 45)


class Format(Enum):
    DEFAULT, NCHW, NHWC, NHWC4, HWKC, HWCK, KCHW, CKHW, KHWC, CHWK = range(-1, 9)
    HW, HW4, NC, NC4, NC4HW4 = range(9, 14)
    NCDHW, NWC, NCW, NDHWC, NC8HW8 = range(15, 20)


def _described(tensor: Any) -> str:
    names = "name", "dtype", "shape", "format", "element_num", "data_size"
    return ",\n".join(f"{name}: {getattr(tensor, name)}" for name in names) + "."


@dataclass
class TensorMeta:
    """What is known of an output before a run."""

    name: str = ""
    dtype: DataType = DataType.UNKNOWN
    shape: list[int] = field(default_factory=list)
    format: Format = Format.DEFAULT
    element_num: int = 0
    data_size: int = 0

    def __str__(self) -> str:
        return _described(self)


def data_type(array: Array) -> DataType:
    if (dtype := array.dtype.newbyteorder("=")) not in TYPE_NUMBERS:
        raise TypeError(f"Unsupported numpy dtype value {array.dtype}")
    return DataType(TYPE_NUMBERS[dtype])


def _device(given: Any) -> str:
    if given is None:
        return "None:-1"
    if not (found := re.fullmatch(r"ascend(?::(\d+))?", typed("device", given, str))):
        raise TypeError(f"device must be 'ascend' or 'ascend:index', but got {given!r}")
    return f"ascend:{int(found[1] or -1)}"


class Tensor:
    """From an array or another tensor, which it copies, or from a shape and a type."""

    def __init__(
        self, tensor: Any = None, shape: Any = None, dtype: Any = None, device: Any = None
    ) -> None:
        self._name, self._format, self._device = "", Format.NCHW, _device(device)
        self._dtype, self._shape, self._data = DataType.FLOAT32, list[int](), np.empty(0, np.uint8)
        if dtype is not None:
            self.dtype = dtype
        if shape is not None:
            self.shape = shape
        if tensor is None:
            return
        typed("tensor", tensor, Tensor, np.ndarray)
        array = tensor.get_data_to_numpy() if isinstance(tensor, Tensor) else tensor
        for name, given, own, found in (
            ("shape", shape, self._shape, list(array.shape)),
            ("dtype", dtype, self._dtype, data_type(array)),
        ):
            if given is not None and own != found:
                raise TypeError(f"{name} is {own}, but that of the data is {found}")
        self._hold(array.copy())

    def _hold(self, array: Array) -> None:
        """Takes its labels, and its memory if that is dense."""
        self._dtype, self._shape = data_type(array), list(array.shape)
        dense = np.require(array, DTYPES[self._dtype.value], ["C", "A", "E"])
        self._data = dense.reshape(-1).view(np.uint8)

    @property
    def _has_data(self) -> bool:
        return self._data.size == self.data_size and min(self._shape, default=0) >= 0

    def __str__(self) -> str:
        return f"{_described(self)}\ndevice: {self.device}."

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = typed("name", name, str)

    @property
    def dtype(self) -> DataType:
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: DataType) -> None:
        self._dtype = typed("dtype", dtype, DataType)

    @property
    def shape(self) -> list[int]:
        return list(self._shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._shape = listed("shape", shape, int, (list, tuple))

    @property
    def format(self) -> Format:
        return self._format

    @format.setter
    def format(self, format: Format) -> None:
        self._format = typed("format", format, Format)

    @property
    def device(self) -> str:
        return self._device

    @property
    def element_num(self) -> int:
        return math.prod(self._shape) if min(self._shape, default=0) >= 0 else 0

    @property
    def data_size(self) -> int:
        dtype = DTYPES.get(self._dtype.value)
        return 0 if dtype is None else self.element_num * dtype.itemsize

    def get_data_to_numpy(self) -> Array:
        """An array that shares the data. A tensor without any gets zeros."""
        if self._dtype.value not in DTYPES:
            raise RuntimeError(f"get_data_to_numpy failed! The tensor has the type {self._dtype}")
        dtype = DTYPES[self._dtype.value]
        if not self._has_data:
            with reported("get_data_to_numpy"):
                check_size(f"tensor {self._name!r}", self._shape, dtype.itemsize)
            self._data = np.zeros(self.data_size, np.uint8)
        return self._data.view(dtype).reshape(self._shape)

    def _fitted(self, array: Array) -> Array:
        """As in Lite, only the type and the size must agree."""
        if data_type(array) != self._dtype:
            raise RuntimeError(f"data type not equal! {array.dtype} is given for {self._dtype}")
        if array.nbytes != self.data_size or min(self._shape, default=0) < 0:
            shapes = f"{list(array.shape)} is given for the shape {self._shape}"
            raise RuntimeError(f"data size not equal! {shapes}")
        return array.reshape(self._shape)

    def set_data_from_numpy(self, numpy_obj: Array) -> None:
        """Copies the elements, in row-major order."""
        if not isinstance(numpy_obj, np.ndarray):
            raise TypeError(f"numpy_obj must be numpy.ndarray, but got {type(numpy_obj)}")
        self._hold(self._fitted(numpy_obj).copy())
