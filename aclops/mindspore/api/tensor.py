"""Tensor, which owns an array. `methods.py` gives it the operators and methods that compute."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

import aclops
from aclops.core.dtypes import from_numpy
from aclops.graph.arithmetic import Number
from aclops.graph.tensor import Traced
from aclops.mindspore.api import indexing, printing, tape
from aclops.mindspore.api.context import eagerly
from aclops.mindspore.api.dtype import Type, _of_numpy
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming
from aclops.mindspore.framework.layouts import copied, lengths

__all__ = ["Tensor"]

_NUMBERS = int, float, complex, np.generic
_SEQUENCES = tuple, list
CONSTANTS = frozenset((int, float, bool, slice, type(None)))  # the usual inputs beside Tensors


def plain(value: Any) -> Any:
    """A number as itself, where a compiled function has made it a traced one."""
    return value.pinned() if type(value) is Number else value


def _entries(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return list(map(_entries, item))
    return item.asnumpy() if isinstance(item, Tensor) else plain(item)


def _converted(data: Any, dtype: Any) -> Any:
    """A new array."""
    if isinstance(data, Tensor):
        array = data._data
        return tape.cast(array, dtype) if dtype and dtype != array.dtype else duplicate(array)
    if isinstance(data, Traced):
        return aclops.cast(data, dtype or data.dtype)
    if type(data) is Number:
        return data.tracer.derive(_converted, data, dtype)
    if not isinstance(data, (np.ndarray, list, tuple, *_NUMBERS)):
        raise check.wrong_type("input_data", data, "a Tensor, an array, a number or a list")
    array = np.array(_entries(data) if isinstance(data, list | tuple) else data, order="C")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if not from_numpy(array.dtype):
        raise TypeError(f"input_data has dtype {array.dtype}, but must have numbers or bools")
    if dtype is None and array.dtype == np.float64 and isinstance(data, float | list | tuple):
        dtype = np.float32
    return array if dtype is None else array.astype(dtype, copy=False)


def duplicate(array: Any) -> Any:
    return tape.same(array, copied(array))


class _Named(type):
    """A compiled function trusts our classes by their modules, so only the printed name differs."""

    def __repr__(cls) -> str:
        return super().__repr__().replace("aclops.mindspore.api.", "mindspore.common.")


class Tensor(metaclass=_Named):
    """An array of MindSpore's. It has a copy of `input_data`, or `shape` filled by `init`."""

    _data: Any  # a NumPy array, or a traced tensor inside a compiled function
    __array_priority__ = 100  # so that `array + tensor` is ours

    def __init__(
        self, input_data: Any = None, dtype: Any = None, shape: Any = None, init: Any = None
    ) -> None:
        with naming("Tensor"):
            dtype = None if dtype is None else check.dtype(dtype, "dtype")
            if (input_data is None) == (init is None):
                raise ValueError("exactly one of input_data and init must be given")
            if init is None:
                if shape is not None:
                    raise ValueError("shape is given, but only init takes one")
                self._data = _converted(input_data, dtype)
                return
            if shape is None or dtype is None:
                raise ValueError("init needs shape and dtype")
            eagerly("an initialiser")
            self._data = np.zeros(lengths(shape), dtype)
            check.function(init, "init")(self._data)

    @staticmethod
    def from_numpy(array: Any) -> Tensor:
        """It shares the array's memory, if that is contiguous."""
        if not isinstance(array, tape.ARRAYS):
            raise TypeError(f"For 'from_numpy': array is a {type(array).__name__}, not an array")
        flags = array.flags if type(array) is np.ndarray else None
        is_fit = flags and flags.carray and array.dtype.isnative and from_numpy(array.dtype)
        return wrap(array.view()) if is_fit else Tensor(array)

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self._data.shape
        return shape

    @property
    def dtype(self) -> Type:
        return _of_numpy(self._data.dtype)

    ndim, size, itemsize, nbytes, strides = (
        property(operator.attrgetter(f"_data.{name}"))
        for name in ("ndim", "size", "itemsize", "nbytes", "strides")
    )
    has_init = False  # an initialiser runs at once

    def init_data(self) -> Tensor:
        return self

    def asnumpy(self) -> Any:
        """An array that shares the tensor's memory."""
        eagerly("the values of a Tensor")
        return self._data.view()

    def assign_value(self, value: Any) -> Tensor:
        self._data = Tensor(value)._data
        return self

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.asnumpy(), dtype, copy=copy)

    def _single(self) -> Any:
        if self._data.size != 1:
            raise ValueError(f"a Tensor of shape {self.shape} is not one number or truth value")
        return self.asnumpy().item()

    def __bool__(self) -> bool:
        return bool(self._single())

    def __int__(self) -> int:
        return int(self._single())

    def __float__(self) -> float:
        return float(self._single())

    def __index__(self) -> int:
        if tape.is_inexact(self._data) or self._data.size != 1:
            raise TypeError("only a Tensor of one integer can be an index")
        return int(self._single())

    def __str__(self) -> str:
        return str(self.asnumpy())

    def __repr__(self) -> str:
        return printing.described(self.asnumpy(), self.dtype)

    def __format__(self, specification: str) -> str:
        return format(self._single(), specification) if specification else str(self)

    def __len__(self) -> int:
        if not self._data.ndim:
            raise TypeError("a 0-d Tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __copy__(self) -> Any:
        made = object.__new__(self.__class__)
        vars(made).update(vars(self), _data=duplicate(self._data))
        return made

    def __getitem__(self, key: Any) -> Tensor:
        return wrap(indexing.read(self._data, indexing.parse(lowered(key), self._data.ndim)))

    def __setitem__(self, key: Any, value: Any) -> None:
        array = self._data
        value = value if isinstance(value, Tensor) else as_tensor(value, array.dtype)
        self._data = indexing.written(array, indexing.parse(lowered(key), array.ndim), value._data)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"aclops's stand-in for MindSpore 1.10 has no Tensor.{name}")

    if TYPE_CHECKING:  # methods.py adds these, and the other operators
        __add__: Any
        __sub__: Any
        __mul__: Any
        __truediv__: Any


def wrap(array: Any) -> Tensor:
    """The Tensor that owns that array."""
    tensor = object.__new__(Tensor)
    tensor._data = array
    return tensor


def as_tensor(value: Any, dtype: Any = None) -> Any:
    """`dtype` is for what is no Tensor yet. Tensors in a list keep their gradients."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, list | tuple) and tape.arrays_in(lowered(value)):
        parts = [as_tensor(entry, dtype)._data for entry in value]
        return wrap(tape.apply(_stacked, parts))
    return Tensor(value, dtype)


def _stacked(parts: Any) -> Any:
    return aclops.stack(parts)


def lowered(item: Any) -> Any:
    """As the primitives on arrays take it."""
    if type(item) is not tuple and isinstance(item, Tensor):
        return item._data
    if isinstance(item, _SEQUENCES):
        entries = [entry if type(entry) in CONSTANTS else lowered(entry) for entry in item]
        return entries if isinstance(item, list) else tuple(entries)
    return item._numpy if type(item) is Type else item


def lifted(item: Any) -> Any:
    """The inverse of `lowered`."""
    if isinstance(item, tape.ARRAYS):
        return wrap(item)
    if isinstance(item, _SEQUENCES):
        entries = [lifted(entry) for entry in item]
        return entries if isinstance(item, list) else tuple(entries)
    return _of_numpy(item) if isinstance(item, np.dtype) else item
