"""Parameter and ParameterTuple."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import aclops
from aclops.mindspore.api import tape
from aclops.mindspore.api.initializer import initializer
from aclops.mindspore.api.tensor import Tensor, plain
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming
from aclops.mindspore.framework.layouts import copied

__all__ = ["Parameter", "ParameterTuple"]

UNNAMED = "Parameter"


class Parameter(Tensor):
    """A Tensor that a Cell lists and an optimiser updates. It has a copy of `default_input`."""

    def __init__(
        self, default_input: Any, name: str | None = None, requires_grad: bool = True,
        layerwise_parallel: bool = False, parallel_optimizer: bool = True,
    ) -> None:  # fmt: skip
        """The last two arguments matter only in MindSpore's parallel modes."""
        with naming("Parameter"), tape.recording():
            super().__init__(default_input)
            self.name = UNNAMED if name is None else check.text(name, "name").strip() or UNNAMED
            self.requires_grad = check.boolean(requires_grad, "requires_grad")
        self.layerwise_parallel, self.parallel_optimizer = layerwise_parallel, parallel_optimizer

    def __repr__(self) -> str:
        return (
            f"Parameter (name={self.name}, shape={self.shape}, dtype={self.dtype}, "
            f"requires_grad={self.requires_grad})"
        )

    __str__ = __repr__

    @property
    def data(self) -> Parameter:
        return self

    def clone(self, init: Any = "same") -> Parameter:
        with tape.recording():
            made: Parameter = copy.copy(self)
        if not (isinstance(init, str) and init == "same"):
            made.set_data(initializer(init, self.shape, self.dtype))
        return made

    def set_data(self, data: Any, slice_shape: bool = False) -> Parameter:
        """Takes a copy of `data`, in its own dtype. Only `slice_shape` allows another shape."""
        dtype = self._data.dtype
        with naming("set_data"):
            is_number = isinstance(plain(data), int | float)
            array = (data if isinstance(data, Tensor) else Tensor(data))._data
            if tape.is_inexact(array) and not tape.is_inexact(self._data):
                raise TypeError(f"data has floats, which {self.name} of {self.dtype} cannot take")
            if is_number:
                array = aclops.expand(Tensor(data, dtype)._data, self.shape)
            if array.shape != self.shape and not slice_shape:
                raise ValueError(f"data has shape {array.shape}, but {self.name} has {self.shape}")
        array = copied(array) if array.dtype == dtype else aclops.cast(array, dtype)
        self._data = tape.same(self._data, array) if array.shape == self.shape else array
        return self


class ParameterTuple(tuple[Parameter, ...]):
    """A tuple of Parameters. As an attribute of a Cell, they are among its parameters."""

    def __new__(cls, iterable: Iterable[Parameter]) -> ParameterTuple:
        made = super().__new__(cls, iterable)
        for entry in made:
            if not isinstance(entry, Parameter):
                raise TypeError(f"For 'ParameterTuple': an entry is a {type(entry).__name__}")
        return made

    def clone(self, prefix: str, init: Any = "same") -> ParameterTuple:
        made = ParameterTuple(parameter.clone(init) for parameter in self)
        for parameter in made:
            parameter.name = f"{prefix}.{parameter.name}"
        return made
