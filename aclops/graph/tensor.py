"""What a compiled function gets in place of an array. Its attributes are those of NumPy."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from aclops.calls.convert import to_int
from aclops.composite import views
from aclops.core.dtypes import Array
from aclops.core.tracing import F, current
from aclops.core.view import MAX_RANK, Shape, View
from aclops.graph import indexing, numpy_rules
from aclops.graph.arithmetic import apply_ufunc, operand
from aclops.graph.methods import Methods, as_in_torch
from aclops.graph.numpy_rules import by_user
from aclops.graph.records import Variable
from aclops.graph.torch_methods import is_called, size_of
from aclops.ops.checks import axes_of, axis_of, require


def _integers(given: tuple[Any, ...]) -> list[int]:
    """From `f(2, 3)` or `f((2, 3))`."""
    is_list = len(given) == 1 and isinstance(given[0], tuple | list)
    return [to_int(entry, "an axis or a length") for entry in (given[0] if is_list else given)]


def _in_place(name: str, ufunc: np.ufunc) -> Any:
    def method(self: Traced, other: Any) -> Any:
        as_numpy = by_user()
        if self._is_element:
            return apply_ufunc(ufunc, (self, other), None, as_numpy)
        self._own_memory()
        if as_numpy:
            other = operand(other)
            first, other = numpy_rules.promoted(ufunc, (self, other), self)
            if first is not self:
                self[...] = getattr(F, name)(first, other)
                return self
        current().update(name, self, other)
        return self

    return method


def _conversion(function: Callable[..., Any]) -> Any:
    return lambda self, *arguments: function(self._known("a Python number"), *arguments)


class Traced(Methods):
    """A tensor whose shape and dtype are known, and whose values are not yet."""

    __slots__ = ("__weakref__", "_array", "_is_element", "_tracer", "_variable")
    _is_local = False
    __hash__ = object.__hash__

    def __init__(self, tracer: Any, variable: Variable) -> None:
        self._tracer, self._variable = tracer, variable
        self._is_element = False  # NumPy would have a scalar here, which is immutable
        variable.storage.handles += 1

    def __del__(self) -> None:
        self._variable.storage.handles -= 1

    def _own_memory(self) -> None:
        """Called before an operator writes to it."""

    def _become(self, variable: Variable) -> None:
        self._tracer.gathered.write(self._variable.storage)
        self._variable.storage.handles -= 1
        self._variable = variable
        variable.storage.handles += 1

    @property
    def _is_private(self) -> bool:
        """Whether nothing else can see its memory, so that a write may give it new memory."""
        storage = self._variable.storage
        return storage.handles == 1 and storage.is_covered_by(self._variable.view)

    @property
    def _view(self) -> View:
        view: View = current().variable_of(self).view
        return view

    @property
    def shape(self) -> Shape:
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._variable.view.dtype.numpy

    @property
    def ndim(self) -> int:
        return self._variable.view.ndim

    @property
    def size(self) -> Any:
        return partial(size_of, self) if is_called(sys._getframe(1)) else self._view.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def strides(self) -> Shape:
        return tuple(stride * self.itemsize for stride in self._view.strides)

    @property
    def nbytes(self) -> int:
        return self._view.size * self.itemsize

    def __repr__(self) -> str:
        return f"<traced {self._variable.view.dtype} tensor of shape {self._variable.view.shape}>"

    def _known(self, use: str) -> Array:
        """Its values, if they depend only on what the function holds."""
        values: Array = self._array if self._is_local else current().known(self, use)
        return values

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        values = np.array(self._known("a NumPy array"), dtype)
        values.flags.writeable = bool(copy)
        return values

    def __bool__(self) -> bool:
        return bool(self._known("a branch"))

    def __str__(self) -> str:
        return str(self._known("text")) if by_user() else repr(self)

    def __format__(self, specification: str) -> str:
        return format(self._known("text")[()], specification) if by_user() else repr(self)

    def __contains__(self, item: Any) -> bool:
        return bool((self == item).any())

    __int__, __float__, __complex__ = map(_conversion, (int, float, complex))
    __index__, item = _conversion(operator.index), _conversion(np.ndarray.item)
    tolist = _conversion(np.ndarray.tolist)

    def _viewed(self, view: View, back: Callable[[Traced], Any]) -> Traced:
        require(view.ndim <= MAX_RANK, f"the rank would be {view.ndim}; the limit is {MAX_RANK}")
        result: Traced = current().viewed(self, view, back)
        return result

    def reshape(self, *shape: Any) -> Traced:
        """A view if the strides allow it, else a copy."""
        lengths, old = _integers(shape), self.shape
        known = math.prod(n for n in lengths if n != -1)
        if lengths.count(-1) == 1 and known > 0:
            lengths[lengths.index(-1)] = self.size // known
        fits = min(lengths, default=0) >= 0 and math.prod(lengths) == self.size
        require(fits, f"cannot reshape a tensor of shape {old} to {tuple(_integers(shape))}")
        is_view = self._view.can_reshape(lengths) and not self._is_element
        source = self if is_view else self._unless_lent()
        return source._viewed(source._view.reshape(lengths), lambda g: g.reshape(old))

    def ravel(self) -> Traced:
        return (self if self._view.is_contiguous else self._unless_lent()).reshape(self.size)

    def _unless_lent(self) -> Traced:
        """A copy, where NumPy would have a view if the tensor had memory of its own."""
        result = self.copy()
        if self._variable.storage.is_lent:
            result._variable.storage.is_lent = True
            result._variable.storage.handles += 1  # it is never private
        return result

    def flatten(self, *dims: Any, **named: Any) -> Any:
        if in_torch := as_in_torch(self, "flatten", dims, named):
            return in_torch()
        require([*dims, *named.values()] in ([], ["C"]), 'flatten takes only the order "C"')
        return self.copy().ravel()

    def squeeze(self, axis: Any = None, *, dim: Any = None) -> Any:
        if dim is not None:
            require(axis is None, "axis and dim are both given")
            return views.squeeze(self, dim)
        ones = [k for k, n in enumerate(self.shape) if n == 1]
        axes = ones if axis is None else axes_of(_integers((axis,)), self.ndim, "axis")
        require(set(axes) <= set(ones), f"axis {axis} of shape {self.shape} is not of length 1")
        return self.reshape([n for k, n in enumerate(self.shape) if k not in axes])

    def transpose(self, *axes: Any, **named: Any) -> Any:
        if named or len(axes) == 2 != self.ndim:
            return views.transpose(self, *axes, **named)
        axes = () if len(axes) == 1 and axes[0] is None else axes
        order = axes_of(_integers(axes) or range(self.ndim)[::-1], self.ndim, "axes")
        require(len(order) == self.ndim, f"axes is {order}, but must list {self.ndim} axes")
        back = [order.index(axis) for axis in range(self.ndim)]
        return self._viewed(self._view.permute(order), lambda g: g.transpose(back))

    def swapaxes(self, axis1: int, axis2: int) -> Any:
        order = list(range(self.ndim))
        a, b = (axis_of(to_int(axis, "axis"), self.ndim, "axis") for axis in (axis1, axis2))
        order[a], order[b] = b, a
        return self.transpose(order)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    def copy(self) -> Traced:
        result: Traced = current().copied(self)
        return result

    def __copy__(self, *_: Any) -> Any:
        return F.cast(self, self.dtype)

    __deepcopy__ = __pos__ = __copy__

    def __len__(self) -> int:
        require(self.ndim, "a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        as_numpy = by_user()
        return (
            self[k] if self._is_local else indexing.read(self, k, as_numpy)
            for k in range(len(self))
        )

    def __getitem__(self, key: Any) -> Any:
        return indexing.read(self, key, by_user())

    def __setitem__(self, key: Any, value: Any) -> None:
        require(not self._is_element, "a scalar does not support item assignment")
        self._own_memory()
        indexing.write(self, key, value)

    def __neg__(self) -> Any:
        return apply_ufunc(np.negative, [self], None, by_user())

    def __abs__(self) -> Any:
        return apply_ufunc(np.absolute, [self], None, by_user())

    def __invert__(self) -> Any:
        return apply_ufunc(np.invert, [self], None, by_user())

    __iadd__, __isub__, __imul__ = (
        _in_place("add", np.add),
        _in_place("sub", np.subtract),
        _in_place("mul", np.multiply),
    )
    __itruediv__, __ifloordiv__ = (
        _in_place("div", np.divide),
        _in_place("floor_divide", np.floor_divide),
    )
    __imod__, __ipow__ = _in_place("remainder", np.remainder), _in_place("pow", np.power)
    __iand__, __ior__ = (
        _in_place("bitwise_and", np.bitwise_and),
        _in_place("bitwise_or", np.bitwise_or),
    )
    __ixor__ = _in_place("bitwise_xor", np.bitwise_xor)
    __ilshift__, __irshift__ = (
        _in_place("bitwise_left_shift", np.left_shift),
        _in_place("bitwise_right_shift", np.right_shift),
    )
    __imatmul__ = _in_place("matmul", np.matmul)
