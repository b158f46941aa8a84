"""NumPy's methods and functions that compute, on traced tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from aclops.calls.convert import to_int
from aclops.core.names import suggestion
from aclops.core.status import AclError, aclError
from aclops.core.tracing import F, current
from aclops.graph import numpy_rules, torch_methods
from aclops.graph.arithmetic import Arithmetic, is_tensor
from aclops.graph.numpy_rules import by_user
from aclops.graph.trees import leaves_of, tree_map
from aclops.ops.checks import axes_of, check_expands, require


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
    def method(
        a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False, correction: Any = None
    ) -> Any:
        require(correction is None or not ddof, "ddof and correction are both given")
        correction = ddof if correction is None else correction
        return getattr(F, name)(a, _axes(a, axis), correction=correction, keepdim=keepdims)

    return method


def _place(name: str) -> Any:
    def method(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return getattr(F, name)(a, axis, keepdims)

    return method


def _running(name: str) -> Any:
    def method(a: Any, axis: Any = None, dtype: Any = None) -> Any:
        a, axis = (a.ravel(), axis or 0) if axis is None or not a.ndim else (a, axis)
        return getattr(F, name)(a, axis, dtype=dtype)

    return method


def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return F.cast(x, dtype) if copy or x.dtype != dtype else x


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (new if old is None else old for old, new in ((a_min, min), (a_max, max)))
    return a.copy() if low is None and high is None else F.clamp(a, low, high)


def _dot(a: Any, b: Any) -> Any:
    require(np.ndim(b) <= 2, "dot takes at most a matrix on the right: use @")
    return a @ b if np.ndim(a) and np.ndim(b) else a * b


def _norm(x: Any, ord: None = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None:
        return NotImplemented
    return F.sqrt(F.sum(F.mul(size := F.abs(x), size), _axes(x, axis), keepdims))


def _asarray(a: Any, dtype: Any = None, *, copy: bool | None = None) -> Any:
    if isinstance(a, list | tuple):
        return current().array(a) if dtype is None else F.cast(current().array(a), dtype)
    is_shared = not (copy or a._is_element) and (dtype is None or a.dtype == dtype)
    return a if is_shared else F.cast(a, a.dtype if dtype is None else dtype)


def _contiguous(a: Any) -> Any:
    return a.reshape(a.shape or 1) if a._view.is_contiguous else a.copy()


def _broadcast_to(array: Any, shape: Any) -> Any:
    lengths = [to_int(n, "shape") for n in (shape if isinstance(shape, tuple | list) else [shape])]
    require(min(lengths, default=0) >= 0, f"shape is {lengths}, which has a negative length")
    check_expands(array._view, lengths)
    result = array._viewed(array._view.expand(lengths), lambda gradient: gradient)
    result._variable.is_read_only = True
    return result


def _filled(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    result = current().zeros(a.shape, a.dtype if dtype is None else dtype)
    result[...] = fill_value
    return result


def _expand_dims(a: Any, axis: Any) -> Any:
    given = axis if isinstance(axis, tuple | list) else (axis,)
    new = axes_of(given, a.ndim + len(given), "axis")
    return a[tuple(None if k in new else slice(None) for k in range(a.ndim + len(new)))]


def _flip(m: Any, axis: Any = None) -> Any:
    axes = _axes(m, axis)
    turned = axes_of(axes if isinstance(axes, tuple | list) else (axes,), m.ndim, "axis")
    return m[tuple(slice(None, None, -1 if k in turned else 1) for k in range(m.ndim))]


def _moveaxis(a: Any, source: Any, destination: Any) -> Any:
    return a.transpose(
        [
            n - 1
            for n in np.moveaxis(np.empty([*range(1, a.ndim + 1)], []), source, destination).shape
        ]
    )


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    (axis,) = axes_of([axis], ary.ndim, "axis")
    parts = np.split(np.arange(ary.shape[axis]), indices_or_sections)
    ends = [(int(part[0]), int(part[-1]) + 1) if part.size else (0, 0) for part in parts]
    return [ary[(*[slice(None)] * axis, slice(*pair))] for pair in ends]


Rules = dict[str, Callable[..., Any]]
# These compute in the dtype of their result.
_PROMOTING: Rules = {
    **{name: _total(name) for name in ("sum", "mean", "prod")},
    **{name: _running(name) for name in ("cumsum", "cumprod")},
    "concatenate": lambda arrays, axis=0: F.cat(list(arrays), axis),
    "stack": lambda arrays, axis=0: F.stack(list(arrays), axis),
    "where": lambda condition, x, y: F.where(numpy_rules.cast(condition, bool), x, y),
    "clip": _clip,
    "dot": _dot,
    "var": _spread("var"),
    "std": _spread("std"),
    "norm": _norm,
}
_COMPUTING: Rules = {
    **_PROMOTING,
    **dict.fromkeys(("max", "amax"), _reduction("amax")),
    **dict.fromkeys(("min", "amin"), _reduction("amin")),
    **{name: _reduction(name) for name in ("any", "all")},
    **{name: _place(name) for name in ("argmax", "argmin")},
    "round": lambda a, decimals=0: F.round(a, decimals=decimals),
    "tril": lambda m, k=0: F.tril(m, k),
    "triu": lambda m, k=0: F.triu(m, k),
    "copy": lambda a: a.copy(),
    "array": lambda object, dtype=None: _asarray(object, dtype, copy=True),
    "full_like": _filled,
    "ones_like": lambda a, dtype=None: _filled(a, 1, dtype),
    **dict.fromkeys(("zeros_like", "empty_like"), lambda a, dtype=None: _filled(a, 0, dtype)),
}
_GIVE_ARRAYS = "where", "copy", "array", "full_like", "ones_like", "zeros_like", "empty_like"
_RULES: Rules = {
    **_COMPUTING,
    "astype": _astype,
    "asarray": _asarray,
    "ascontiguousarray": _contiguous,
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "size": lambda a: a.size,
    "isscalar": lambda element: element._is_element,
    "ravel": lambda a: a.ravel(),
    "reshape": lambda a, shape: a.reshape(shape),
    "squeeze": lambda a, axis=None: a.squeeze(axis),
    "swapaxes": lambda a, axis1, axis2: a.swapaxes(axis1, axis2),
    "transpose": lambda a, axes=None: a.transpose(axes),
    "copyto": lambda dst, src: dst.fill(src),
    "expand_dims": _expand_dims,
    "flip": _flip,
    "moveaxis": _moveaxis,
    "split": _split,
    "broadcast_to": _broadcast_to,
}


def _as_numpy(name: str, function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    """The rule's result, with the dtype and the layout that NumPy's would have."""

    def tensor(leaf: Any) -> Any:
        return current().tensor(leaf, "an argument") if type(leaf) is np.ndarray else leaf

    arguments, keywords = tree_map(tensor, (tuple(arguments), keywords))
    settings = {key: item for key, item in keywords.items() if key not in ("ddof", "correction")}
    wanted = numpy_rules.model(function, arguments, settings)
    dtype = np.dtype(np.int64) if wanted.dtype == np.uint64 else wanted.dtype
    is_complex = any(is_tensor(leaf) and leaf.dtype.kind == "c" for leaf in leaves_of(arguments))
    if name in _PROMOTING and not (is_complex and dtype.kind != "c"):
        kept, rest = arguments[: name == "where"], (arguments[name == "where" :], keywords)
        rest, keywords = tree_map(lambda leaf: numpy_rules.cast(leaf, dtype), rest)
        arguments = (*kept, *rest)
        if name == "where" and not any(map(is_tensor, rest)):
            arguments = (*kept, *(current().derive(np.array, leaf, dtype) for leaf in rest))
    result = _RULES[name](*arguments, **keywords)
    if result is NotImplemented:
        return result
    result = numpy_rules.laid_out_as(numpy_rules.cast(result, wanted.dtype), wanted)
    return result if name in _GIVE_ARRAYS else numpy_rules.finished(result)


def _dispatch(
    name: str, function: Any, arguments: Sequence[Any], keywords: dict[str, Any], as_numpy: bool
) -> Any:
    """Records the call if it has a rule and a traced tensor. Else NumPy runs it on known values."""
    what = f"{getattr(function, '__module__', None) or 'numpy'}.{name}"
    rule = _RULES.get(name) if what in (f"numpy.{name}", "numpy.linalg.norm") else None
    if rule and any(map(is_tensor, leaves_of((arguments, keywords)))):
        try:
            inspect.signature(rule).bind(*arguments, **keywords)
        except TypeError as error:
            what += f" with these arguments ({error})"
        else:
            if as_numpy and name in _COMPUTING:
                result = _as_numpy(name, function, arguments, keywords)
            else:
                result = rule(*arguments, **keywords)
            if result is not NotImplemented:
                return result
    return current().in_numpy(function, arguments, keywords, what)


def numpy_function(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Stands for a function of NumPy's in the user's code."""
    as_numpy = not current().is_in_expression
    return _dispatch(function.__name__, function, arguments, keywords, as_numpy)


def as_in_torch(x: Any, name: str, arguments: Any, keywords: Any) -> Callable[[], Any] | None:
    """PyTorch's call of a method that NumPy has too, if only PyTorch takes these arguments."""
    found = torch_methods.is_torch_call(name, arguments, keywords) and torch_methods.method(name)
    return partial(found, x, *arguments, **keywords) if found else None


def _method(name: str) -> Any:
    def method(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if not by_user():
            return _RULES[name](self, *arguments, **keywords)
        if theirs := as_in_torch(self, name, arguments, keywords):
            return theirs()
        return _dispatch(name, getattr(np.ndarray, name), (self, *arguments), keywords, True)

    return method


class _NoAttribute(AclError, AttributeError):
    pass


class Methods(Arithmetic):
    __slots__ = ()

    sum, mean, prod, var, std = map(_method, ("sum", "mean", "prod", "var", "std"))
    max, min, any, all = map(_method, ("max", "min", "any", "all"))
    argmax, argmin, cumsum, cumprod = map(_method, ("argmax", "argmin", "cumsum", "cumprod"))
    astype, clip, round, dot = map(_method, ("astype", "clip", "round", "dot"))

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def __getattr__(self, name: str) -> Any:
        """NumPy's other methods and attributes need the values. PyTorch's are traced."""
        is_asked = not name.startswith("_") and by_user(even_in_expression=True)
        if is_asked and hasattr(np.ndarray, name) and not current().is_in_expression:
            what, theirs = f"the attribute {name}", getattr(np.ndarray, name)
            if not callable(theirs):
                return current().in_numpy(attrgetter(name), [self], {}, what)

            def call(*given: Any, **named: Any) -> Any:
                if in_torch := as_in_torch(self, name, given, named):
                    return in_torch()
                return current().in_numpy(theirs, [self, *given], named, what)

            return call
        if is_asked and (found := torch_methods.method(name)):
            return partial(found, self)
        near = suggestion(name, [*dir(self), *torch_methods.names()]) if is_asked else ""
        message = f"a traced tensor has no attribute {name!r}{near}"
        raise _NoAttribute(aclError.ACLNN_ERR_PARAM_INVALID, message)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        return _dispatch(function.__name__, function, arguments, keywords, by_user())
