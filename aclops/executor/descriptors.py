"""The handles that describe an operator's arguments: tensors, scalars, arrays and lists."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from importlib import import_module
from operator import index
from typing import Any

import numpy as np

from aclops.core.dtypes import BY_CODE, OF_TENSORS, PAIRS, Array, DType
from aclops.core.formats import NZ, PLAIN, aclFormat, carrier_of
from aclops.core.fractal import storage_view
from aclops.core.handles import Handle
from aclops.core.status import bad_parameter
from aclops.core.view import Shape, View, dense_strides
from aclops.executor.device import locate
from aclops.executor.foreign import as_bytes, public
from aclops.executor.leases import check_leases
from aclops.executor.memory import Allocation, allocation_of, first_freed
from aclops.executor.observers import perform
from aclops.executor.tasks import Transfer

MAX_DESCRIPTOR_RANK = 32
_LISTS, _HUGE = (list, tuple), 1 << 56
_ndarray, _new = np.ndarray, object.__new__
_PLAIN = {int(label): label for label in PLAIN}


class Descriptor(Handle):
    """A handle that holds one value, until it is destroyed."""

    def __init__(self, value: Any) -> None:
        self._value, self._live = value, True

    def _end(self) -> None:
        self._live = False

    def __repr__(self) -> str:
        return f"<acl{type(self).__name__} {self._value if self._live else 'destroyed'}>"


class Scalar(Descriptor):
    pass


class IntArray(Descriptor):
    pass


class FloatArray(Descriptor):
    pass


class BoolArray(Descriptor):
    pass


class TensorList(Descriptor):
    pass


class ScalarList(Descriptor):
    pass


class Tensor(Descriptor):
    """Its value is an array that views the storage, or None with `_problem` saying why not.

    A negative dimension, null data, a blocked format or a dtype without kernels is for the operator
    to refuse, by its own status, so such a descriptor can be made.
    """

    _is_blocked = False  # its only problem is that it is in FRACTAL_NZ

    def __init__(
        self, shape: Shape, code: Any, strides: Shape, offset: int, format_: aclFormat,
        storage: Shape | None, data: Any,
    ) -> None:  # fmt: skip
        super().__init__(None)
        self._shape, self._strides, self._data = shape, strides, data
        self._dtype = OF_TENSORS.get(code)
        self._offset, self._format, self._problem = offset, format_, ""
        # ggml's length for an empty view can be negative.
        self._storage = storage = None if 0 in shape else storage
        if min(shape + (storage or ()), default=0) < 0:
            self._problem = f"has a negative dimension: shape {shape}, storage {storage}"
        elif self._dtype is None:
            self._problem = f"has dtype {code.name.removeprefix('ACL_')}, which is not supported"
        elif format_ not in PLAIN:
            self._problem = f"has format {format_.name}, but must have a plain layout here"
            self._is_blocked, self._given_offset = format_ is NZ, offset
        elif 0 not in shape and (data is None or (type(data) is int and not data)):
            self._problem = "has null data"  # ggml makes some that it never uses
        elif self._dtype not in PAIRS:
            capacity = None if storage is None else math.prod(storage)
            self._value = view_in(data, View(0, self._dtype, shape, strides), offset, capacity)
        elif offset % 2 or not (pairs := _in_pairs(shape, strides, self._dtype)):
            self._problem = (
                f"has dtype {self._dtype.acl_name}, shape {shape}, strides {strides} and offset "
                f"{offset}, but needs an axis of even length with stride 1, and the other strides "
                "and the offset even"
            )
        else:
            self._offset //= 2
            capacity = None if storage is None else math.prod(storage) // 2
            self._value = view_in(data, pairs, self._offset, capacity)
        self._block = allocation_of(self._value)

    def _end(self) -> None:
        self._live, self._value, self._block, self._data = False, None, None, None

    def _blocked(self) -> Array:
        """The storage of a tensor in FRACTAL_NZ. Raises ValueError, or AclError for its memory."""
        assert self._dtype
        layout = self._shape, self._strides, self._given_offset, self._storage
        storage, self._offset = storage_view(*layout, self._dtype)
        assert storage.blocked
        return view_in(self._data, storage, self._offset).view(carrier_of(storage.blocked))

    def _as_blocked(self) -> Tensor:
        """The same plain tensor, once its memory has been rewritten in FRACTAL_NZ."""
        assert self._dtype
        offset = self._offset * (2 if self._dtype in PAIRS else 1)
        return Tensor(self._shape, self._dtype.code, self._strides, offset, NZ, None, self._data)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a device tensor can only be copied out")
        if self._value is None or not self._live or first_freed([self._value]):
            raise bad_parameter(
                f"the tensor {self._problem or 'was destroyed, or its memory freed'}"
            )
        check_leases([self._value])
        copied = np.empty_like(self._value)
        perform(Transfer("np.asarray", copied, self._value))
        return np.asarray(public(copied), dtype)

    def __repr__(self) -> str:
        layout = f"{self._dtype} {self._shape} strides {self._strides} {self._format.name}"
        return f"<aclTensor {layout if self._live else 'destroyed'}>"

    def _repr_html_(self) -> str:
        return str(import_module("aclops.display.tensor").html(self))


def usual_tensor(
    shape: Any, code: Any, strides: Any, offset: Any, format_: Any, storage: Any, data: Any
) -> Tensor | None:
    """A shortcut for what clients describe before every operator, from unchecked arguments.

    That is a valid view in a plain format, not empty, whose numbers are ints and not negative, of
    an allocation or a NumPy array. All else gives None: `Tensor` has the rules and the messages.
    """
    if type(shape) not in _LISTS or len(shape) > MAX_DESCRIPTOR_RANK:
        return None
    if type(offset) is not int or offset < 0:
        return None
    try:
        dtype, label = BY_CODE[index(code)], _PLAIN[index(format_)]
        shape, size, last, steps = tuple(shape), dtype.size, offset, []
        if strides is None:
            strides = dense_strides(shape)
        elif type(strides) in _LISTS and len(strides) == len(shape):
            strides = tuple(strides)
        else:
            return None
        axis = 0  # cheaper than zip or enumerate, for so few
        for length in shape:
            stride = strides[axis]
            axis += 1  # noqa: SIM113
            if type(length) is not int or type(stride) is not int:
                return None
            if length > 1 and stride >= 0:
                last += (length - 1) * stride
                steps.append(stride * size)
            elif length == 1 and 0 <= stride < _HUGE:
                steps.append(0)
            else:
                return None
        if storage is not None:
            if type(storage) not in _LISTS:
                return None
            storage, capacity = tuple(storage), 1
            for length in storage:
                if type(length) is not int or not 0 < length < _HUGE:
                    return None
                capacity *= length
            if last >= offset + capacity:
                return None
        block: Allocation | None
        if type(data) is int and (found := locate(data)):
            block, memory = found
            start, room = data - block.start, memory.size
        elif type(data) is _ndarray and data.flags.c_contiguous and not data.dtype.hasobject:
            block, memory = None if data.base is None else allocation_of(data), data
            start, room = 0, data.nbytes
        else:
            return None
        if start + (last + 1) * size > room:
            return None
        array = _ndarray(shape, dtype.carrier, memory, start + offset * size, steps)
    except (KeyError, TypeError, ValueError, OverflowError, BufferError):
        return None
    made = _new(Tensor)
    made._value, made._live, made._shape = array, True, shape
    made._strides, made._dtype, made._offset = strides, dtype, offset
    made._format, made._problem, made._storage = label, "", storage
    made._block, made._data = block, data
    return made


def _in_pairs(shape: Shape, strides: Shape, dtype: DType) -> View | None:
    """A layout of 4-bit values as one of bytes, if it splits none."""
    odd = [axis for axis, n in enumerate(shape) if n != 1 and strides[axis] % 2]
    if len(odd) != 1 or strides[odd[0]] != 1 or shape[odd[0]] % 2:
        return None
    lengths = tuple(n // 2 if axis in odd else n for axis, n in enumerate(shape))
    return View(0, dtype, lengths, tuple((stride + 1) // 2 for stride in strides))


def view_in(data: Any, view: View, offset: int, capacity: int | None = None) -> Array:
    """An array with the layout of `view`, `offset` elements into a storage of `capacity`."""
    size = view.dtype.size
    try:
        if not view.size:
            return np.empty(view.shape, view.dtype.carrier)
        memory = as_bytes(data, "the tensor's data", writable=False)
        low, high = (offset * size + edge for edge in view.extent)
        # ggml counts the storage from the offset, and other clients from the address.
        stored = capacity and (offset + capacity) * size
        for limit, what in ((stored, "storage"), (memory.size, "allocation")):
            if limit is not None and (low < 0 or high > limit):
                raise bad_parameter(
                    f"the view covers bytes {low} to {high}; its {what} has {limit}"
                )
        strides = [s * size if n > 1 else 0 for n, s in zip(view.shape, view.strides, strict=True)]
        return np.ndarray(view.shape, view.dtype.carrier, memory, offset * size, strides)
    except (ValueError, OverflowError):
        raise bad_parameter(f"the shape {view.shape} has too many elements") from None


# For outputs whose size depends on the data: by the id of the caller's object, what gives its
# true shape. NumPy arrays can be outputs too, and they take neither attributes nor a hash.
_true_shapes: dict[int, Callable[[], Shape]] = {}


def promise_shape(output: object, shape: Callable[[], Shape]) -> None:
    if id(output) not in _true_shapes:
        weakref.finalize(output, _true_shapes.pop, id(output), None)
    _true_shapes[id(output)] = shape


def promised_shape(output: object) -> Shape | None:
    shape = _true_shapes.get(id(output))
    return shape() if shape else None
