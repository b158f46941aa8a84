"""What a compiled function gets in place of an array. Its attributes are those of NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from aclops.calls.convert import to_int
from aclops.core.status import invalid
from aclops.core.tracing import F, current
from aclops.core.view import MAX_RANK, Shape, View
from aclops.graph import indexing
from aclops.graph.methods import Methods
from aclops.graph.records import Variable
from aclops.ops.checks import axes_of, axis_of, require


def _integers(given: tuple[Any, ...]) -> list[int]:
    """From `f(2, 3)` or `f((2, 3))`."""
    is_list = len(given) == 1 and isinstance(given[0], tuple | list)
    return [to_int(entry, "an axis or a length") for entry in (given[0] if is_list else given)]


def _in_place(name: str) -> Any:
    def method(self: Traced, other: Any) -> Traced:
        current().update(name, self, other)
        return self

    return method


class Traced(Methods):
    """A tensor whose shape and dtype are known, and whose values are not yet."""

    __slots__ = ("_tracer", "_variable")
    __hash__ = object.__hash__

    def __init__(self, tracer: Any, variable: Variable) -> None:
        self._tracer, self._variable = tracer, variable
        variable.storage.handles += 1

    def __del__(self) -> None:
        self._variable.storage.handles -= 1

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
    def size(self) -> int:
        return self._view.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __repr__(self) -> str:
        return f"<traced {self._variable.view.dtype} tensor of shape {self._variable.view.shape}>"

    def _unknown(self, *_: Any, **__: Any) -> NoReturn:
        raise invalid(
            "the values of a traced tensor are not known yet, so they cannot become a Python "
            "number, a NumPy array or a size; to index an array with one, use aclops.index"
        )

    __array__ = __int__ = __float__ = __complex__ = __index__ = item = tolist = _unknown

    def __bool__(self) -> NoReturn:
        raise invalid(
            "cannot branch on a traced tensor, whose values are not known: use aclops.where"
        )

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
        source = self if self._view.can_reshape(lengths) else self.copy()
        return source._viewed(source._view.reshape(lengths), lambda g: g.reshape(old))

    def ravel(self) -> Traced:
        return self.reshape(self.size)

    def flatten(self) -> Traced:
        return self.copy().ravel()

    def squeeze(self, axis: Any = None) -> Traced:
        ones = [k for k, n in enumerate(self.shape) if n == 1]
        axes = ones if axis is None else axes_of(_integers((axis,)), self.ndim, "axis")
        require(set(axes) <= set(ones), f"axis {axis} of shape {self.shape} is not of length 1")
        return self.reshape([n for k, n in enumerate(self.shape) if k not in axes])

    def transpose(self, *axes: Any) -> Traced:
        axes = () if len(axes) == 1 and axes[0] is None else axes
        order = axes_of(_integers(axes) or range(self.ndim)[::-1], self.ndim, "axes")
        require(len(order) == self.ndim, f"axes is {order}, but must list {self.ndim} axes")
        back = [order.index(axis) for axis in range(self.ndim)]
        return self._viewed(self._view.permute(order), lambda g: g.transpose(back))

    def swapaxes(self, axis1: int, axis2: int) -> Traced:
        order = list(range(self.ndim))
        a, b = (axis_of(to_int(axis, "axis"), self.ndim, "axis") for axis in (axis1, axis2))
        order[a], order[b] = b, a
        return self.transpose(order)

    @property
    def T(self) -> Traced:
        return self.transpose()

    @property
    def mT(self) -> Traced:
        return self.swapaxes(-1, -2)

    def copy(self) -> Traced:
        result: Traced = current().copied(self)
        return result

    def __len__(self) -> int:
        require(self.ndim, "a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return indexing.read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        indexing.write(self, key, value)

    def __neg__(self) -> Any:
        return F.neg(self)

    def __abs__(self) -> Any:
        return F.abs(self)

    def __invert__(self) -> Any:
        return F.bitwise_not(self)

    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("sub"), _in_place("mul")
    __itruediv__, __ifloordiv__ = _in_place("div"), _in_place("floor_divide")
    __imod__, __ipow__ = _in_place("remainder"), _in_place("pow")
    __iand__, __ior__ = _in_place("bitwise_and"), _in_place("bitwise_or")
    __ixor__ = _in_place("bitwise_xor")
    __ilshift__, __irshift__ = _in_place("bitwise_left_shift"), _in_place("bitwise_right_shift")
    __imatmul__ = _in_place("matmul")
