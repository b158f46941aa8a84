"""What a tensor handle is: labels, and perhaps bytes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.plan import ALIGNMENT
from aclops.core.view import Shape
from aclops.executor.memory import new_bytes
from aclops.lite import arguments
from aclops.lite.api.convention import Handle
from aclops.lite.errors import MAX_BYTES, MEMORY_FAILED, PARAM_INVALID, failure, need
from aclops.lite.file.records import DTYPES, NHWC, TYPE_NUMBERS, Tensor
from aclops.lite.network import Network

Allocator = Callable[[int], Any]


def default_allocator(size: int) -> Array:
    """Zeros, aligned to a cache line."""
    memory = new_bytes(size + ALIGNMENT)
    memory = memory[-memory.ctypes.data % ALIGNMENT :][:size]
    memory.fill(0)
    return memory


class TensorHandle(Handle):
    def __init__(self, name: str, data_type: int, shape: Shape, format: int = NHWC) -> None:
        self._name, self._type, self._shape, self._format = name, data_type, shape, format
        self._memory: Array | None = None  # bytes, which may be more than it needs
        self._allocator: Allocator = default_allocator
        self._is_lent = False  # the memory is the caller's
        self._cached: Array | None = None

    @classmethod
    def _of(cls, tensor: Tensor, value: Array | None = None) -> TensorHandle:
        """A tensor of a model."""
        handle = cls(tensor.name, tensor.data_type, tensor.shape, tensor.format)
        handle._is_owned = True
        if value is not None:
            handle._show(value)
        return handle

    def __repr__(self) -> str:
        kind, state = DTYPES.get(self._type, self._type), "" if self._live else " destroyed"
        return f"<OH_AI_TensorHandle {self._name!r} {kind}{list(self._shape)}{state}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy belongs to no model, and has its own data."""
        if not self._live:
            raise TypeError("a destroyed OH_AI_TensorHandle cannot be copied or pickled")
        return _copied, (self._name, self._type, self._shape, self._format, self._view())

    def _end(self) -> None:
        super()._end()
        self._memory = self._cached = None
        self._allocator = default_allocator

    def _show(self, value: Array) -> None:
        self._type, self._shape = TYPE_NUMBERS[value.dtype], value.shape
        self._memory, self._cached = value.reshape(-1).view(np.uint8), value

    @property
    def _count(self) -> int:
        return math.prod(self._shape) if min(self._shape, default=0) >= 0 else 0

    @property
    def _size(self) -> int:
        return self._count * DTYPES[self._type].itemsize if self._type in DTYPES else 0

    def _relabel(self, data_type: int, shape: Shape) -> None:
        if data_type != self._type or shape != self._shape:
            self._type, self._shape, self._cached = data_type, shape, None

    def _resize(self, data_type: int, shape: Shape) -> None:
        """The data goes if its size changes."""
        size = self._size
        self._relabel(data_type, shape)
        if size != self._size:
            self._memory, self._is_lent = None, False

    def _check_layout(self) -> None:
        name, shape = f"tensor {self._name!r}", list(self._shape)
        need(
            self._type in DTYPES,
            f"{name} has data type {self._type}, not one of numbers",
            PARAM_INVALID,
        )
        need(min(shape, default=0) >= 0, f"{name} has the dynamic shape {shape}", PARAM_INVALID)
        fits = math.prod(n or 1 for n in shape) * DTYPES[self._type].itemsize <= MAX_BYTES
        need(fits, f"{name} has shape {shape}; a tensor must be under 2 GiB", MEMORY_FAILED)

    def _view(self) -> Array | None:
        """None unless it has enough data for its labels."""
        if self._cached is None and self._memory is not None and self._memory.size >= self._size:
            self._check_layout()
            self._cached = self._memory[: self._size].view(DTYPES[self._type]).reshape(self._shape)
        return self._cached

    def _adopt(self, memory: Array, *, is_lent: bool) -> None:
        self._check_layout()
        size, alignment = self._size, DTYPES[self._type].itemsize
        need(memory.size >= size, f"the data has {memory.size} bytes, not {size}", PARAM_INVALID)
        is_aligned = not size or memory.ctypes.data % alignment == 0
        need(is_aligned, f"the data is not aligned to {alignment} bytes", PARAM_INVALID)
        self._memory, self._is_lent, self._cached = memory, is_lent, None

    def _allocated(self, allocator: Allocator) -> Array:
        self._check_layout()
        try:
            memory = arguments.memory(allocator(self._size), "its result")
        except Exception as error:  # it may be the user's
            raise failure(MEMORY_FAILED, f"the allocator failed: {error}") from None
        fits = memory.flags.writeable and memory.size >= self._size
        need(fits, f"the allocator did not give {self._size} writable bytes", MEMORY_FAILED)
        return memory

    def _mutable(self) -> Array:
        if self._view() is None:
            self._adopt(self._allocated(self._allocator), is_lent=False)
        return np.asarray(self._view())

    def _use(self, allocator: Allocator) -> None:
        """Data of its own moves to the new allocator's memory."""
        old = None if self._is_lent or allocator is self._allocator else self._view()
        if old is not None:
            memory = self._allocated(allocator)
            memory[: self._size] = old.reshape(-1).view(np.uint8)
            self._adopt(memory, is_lent=False)
        self._allocator = allocator


def _copied(
    name: str, data_type: int, shape: Shape, format: int, data: Array | None
) -> TensorHandle:
    tensor = TensorHandle(name, data_type, shape, format)
    if data is not None:
        tensor._mutable()[...] = data
    return tensor


class Weight(TensorHandle):
    """A constant of a model. It is packed until its memory is handed out for writing."""

    def __init__(self, network: Network, number: int) -> None:
        tensor = self._tensor = network.graph.tensors[number]
        super().__init__(tensor.name, tensor.data_type, tensor.shape, tensor.format)
        self._network: Network | None = network
        self._number, self._is_owned = number, True
        self._refresh()

    def _end(self) -> None:
        super()._end()
        self._network, self._tensor = None, Tensor(self._name)

    def _refresh(self) -> None:
        self._show(np.asarray(self._tensor.value))

    def _mutable(self) -> Array:
        if self._network:
            self._network.release(self._number)
        return super()._mutable()

    def _adopt(self, memory: Array, *, is_lent: bool) -> None:
        """With other labels than the weight's, the data waits for `OH_AI_ModelUpdateWeights`."""
        super()._adopt(memory if memory.flags.writeable else memory.copy(), is_lent=is_lent)
        is_alike = (self._type, self._shape) == (self._tensor.data_type, self._tensor.shape)
        if self._network and is_alike:
            self._network.replace({self._number: np.asarray(self._view())})
            self._network.release(self._number)
