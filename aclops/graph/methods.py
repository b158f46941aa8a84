"""NumPy's methods and functions that compute, on traced tensors. Dtypes follow the operators."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.core.status import invalid
from aclops.core.tracing import F, current
from aclops.graph.arithmetic import Arithmetic
from aclops.ops.checks import axes_of, require


def _axes(a: Any, axis: Any) -> Any:
    require(not isinstance(axis, tuple) or axis, "axis is (), but must name an axis or be None")
    return tuple(range(a.ndim)) if axis is None else axis


def _reduction(name: str) -> Any:
    def method(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return getattr(F, name)(a, _axes(a, axis), keepdims)

    return method


def _total(name: str) -> Any:
    def method(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        axes = axis if name == "prod" else _axes(a, axis)
        return getattr(F, name)(a, axes, keepdims, dtype=dtype)

    return method


def _spread(name: str) -> Any:
    def method(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
        return getattr(F, name)(a, _axes(a, axis), correction=ddof, keepdim=keepdims)

    return method


def _place(name: str) -> Any:
    def method(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return getattr(F, name)(a, axis, keepdims)

    return method


def _running(name: str) -> Any:
    def method(a: Any, axis: Any = None, dtype: Any = None) -> Any:
        a, axis = (a.ravel(), 0) if axis is None else (a, axis)
        return getattr(F, name)(a, axis, dtype=dtype)

    return method


class Methods(Arithmetic):
    __slots__ = ()

    sum, mean, prod = _total("sum"), _total("mean"), _total("prod")
    max, min = _reduction("amax"), _reduction("amin")
    any, all = _reduction("any"), _reduction("all")
    var, std = _spread("var"), _spread("std")
    argmax, argmin = _place("argmax"), _place("argmin")
    cumsum, cumprod = _running("cumsum"), _running("cumprod")

    def astype(self: Any, dtype: Any, *, copy: bool = True) -> Any:
        return F.cast(self, dtype) if copy or self.dtype != dtype else self

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return F.clamp(self, min, max)

    def round(self, decimals: int = 0) -> Any:
        return F.round(self, decimals=decimals)

    def dot(self: Any, b: Any) -> Any:
        require(np.ndim(b) <= 2, "dot takes at most a matrix on the right: use @")
        return self @ b if self.ndim and np.ndim(b) else self * b

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a traced tensor has no attribute {name!r}: use a function of aclops")

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        name = function.__name__
        stand_in = _FUNCTIONS.get(name) if function.__module__ == "numpy" else None
        if stand_in is None:
            raise invalid(f"{function.__module__}.{name} cannot be traced: use aclops' functions")
        try:
            inspect.signature(stand_in).bind(*arguments, **keywords)
        except TypeError as error:
            raise invalid(f"numpy.{name} cannot be traced with these arguments: {error}") from None
        return stand_in(*arguments, **keywords)


def _filled(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    result = current().zeros(a.shape, a.dtype if dtype is None else dtype)
    result.fill(fill_value)
    return result


def _expand_dims(a: Any, axis: Any) -> Any:
    given = axis if isinstance(axis, tuple | list) else (axis,)
    new = axes_of(given, a.ndim + len(given), "axis")
    return a[tuple(None if k in new else slice(None) for k in range(a.ndim + len(new)))]


def _flip(m: Any, axis: Any = None) -> Any:
    axes = _axes(m, axis)
    turned = axes_of(axes if isinstance(axes, tuple | list) else (axes,), m.ndim, "axis")
    return m[tuple(slice(None, None, -1 if k in turned else 1) for k in range(m.ndim))]


_SAME = "sum mean prod max min any all var std argmax argmin cumsum cumprod round astype"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(Methods, name) for name in _SAME.split()},
    "amax": Methods.max,
    "amin": Methods.min,
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "size": lambda a: a.size,
    "copy": lambda a: a.copy(),
    "ravel": lambda a: a.ravel(),
    "reshape": lambda a, shape: a.reshape(shape),
    "squeeze": lambda a, axis=None: a.squeeze(axis),
    "swapaxes": lambda a, axis1, axis2: a.swapaxes(axis1, axis2),
    "transpose": lambda a, axes=None: a.transpose(axes),
    "expand_dims": _expand_dims,
    "flip": _flip,
    "broadcast_to": lambda array, shape: F.expand(array, shape),
    "concatenate": lambda arrays, axis=0: F.cat(list(arrays), axis),
    "stack": lambda arrays, axis=0: F.stack(list(arrays), axis),
    "clip": lambda a, a_min=None, a_max=None: F.clamp(a, a_min, a_max),
    "dot": lambda a, b: Methods.dot(current().tensor(a, "a"), b),
    "where": lambda condition, x, y: F.where(condition, x, y),
    "tril": lambda m, k=0: F.tril(m, k),
    "triu": lambda m, k=0: F.triu(m, k),
    "full_like": _filled,
    "ones_like": lambda a, dtype=None: _filled(a, 1, dtype),
    **dict.fromkeys(("zeros_like", "empty_like"), lambda a, dtype=None: _filled(a, 0, dtype)),
}
