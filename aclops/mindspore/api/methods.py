"""The operators of Tensor, and its methods that compute. Importing this adds them to the class."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from aclops.graph.arithmetic import Number
from aclops.mindspore.api import tape
from aclops.mindspore.api.dtype import bool_, float32, int32, pytype_to_dtype
from aclops.mindspore.api.functions import arrays, math
from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.primitives import operator, primitive
from aclops.mindspore.api.tensor import Tensor, as_tensor, duplicate, plain, wrap
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming
from aclops.mindspore.framework.layouts import axis_within

_OPERATORS = {
    "add": F.add, "sub": F.sub, "mul": F.mul, "truediv": F.div, "floordiv": F.floor_div,
    "mod": F.floor_mod, "pow": F.pow, "matmul": math.matmul, "and": F.bitwise_and,
    "or": F.bitwise_or, "xor": F.bitwise_xor,
}  # fmt: skip
_COMPARISONS = {"eq": F.equal, "ne": F.ne, "lt": F.less, "le": F.le, "gt": F.gt, "ge": F.ge}
# The methods that are those functions of `mindspore.ops`, with the Tensor first.
_FUNCTIONS = {
    F: """abs acos acosh add addcdiv addcmul all amax amin any approximate_equal asin asinh atan
    atan2 atanh bitwise_and bitwise_or bitwise_xor bmm broadcast_to ceil cos cosh div erf erfc
    exp expand_dims floor gather gather_elements gather_nd ger hardshrink inplace_update inv
    invert isfinite lerp log log1p masked_fill masked_select maximum mean minimum mul neg norm
    pow prod round rsqrt sigmoid sin sinh soft_shrink split sqrt square sub tan tanh tile top_k
    unique_with_pad unsorted_segment_max unsorted_segment_min unsorted_segment_prod xdivy xlogy
    argmax_with_value=max argmin_with_value=min scatter_add=tensor_scatter_add
    scatter_div=tensor_scatter_div scatter_max=tensor_scatter_max scatter_min=tensor_scatter_min
    scatter_mul=tensor_scatter_mul scatter_sub=tensor_scatter_sub""",
    math: """addmv addr cummax cummin isclose log_matrix_determinant logit matmul matrix_determinant
    median renorm""",
    arrays: "bernoulli diag fills index_fill narrow nonzero random_categorical fill=fills",
}
_OPERANDS = Tensor, int, float, complex, np.generic, Number
_CONVERTED = *tape.ARRAYS, list, tuple


def _binary(function: Any, *, swaps: bool = False) -> Any:
    held = (function,)

    def method(self: Tensor, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            if not isinstance(other, _CONVERTED):
                return NotImplemented
            other = as_tensor(other)
        return held[0](other, self) if swaps else held[0](self, other)

    return method


def _several(given: tuple[Any, ...]) -> Any:
    """From `f(2, 3)` or `f((2, 3))`."""
    return given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given


def _along(x: Any, axis: Any) -> tuple[Any, Any]:
    """No axis means the flattened tensor's."""
    return (x.ravel(), 0) if axis is None else (x, axis)


def _counted(x: Any, dtype: Any) -> Any:
    return x.astype(dtype or (int32 if x.dtype is bool_ else x.dtype), copy=False)


def _extreme(name: str, join: Any, x: Any, axis: Any, keep: bool, initial: Any, where: Any) -> Any:
    if where is not True:
        if initial is None:
            raise ValueError(f"For {name!r}: where needs initial")
        x = F.select(as_tensor(where), x, as_tensor(initial, x.dtype))
    found = primitive(name, keep)(x, axis)
    return found if initial is None else join(found, as_tensor(initial, x.dtype))


def _spread(name: str, x: Any, axis: Any, ddof: int, keepdims: bool) -> Any:
    x = x if tape.is_inexact(x._data) else x.astype(float32)
    return operator(name, x, None if axis == () else axis, correction=ddof, keepdim=keepdims)


class _Methods:
    """Each goes to Tensor. Those that NumPy has too have its meanings."""

    def __neg__(self: Any) -> Any:
        return F.neg(self)

    def __pos__(self: Any) -> Any:
        return self.copy()

    def __abs__(self: Any) -> Any:
        return F.abs(self)

    def __round__(self: Any) -> Any:
        return F.round(self)

    def __invert__(self: Any) -> Any:
        return F.logical_not(self) if self.dtype is bool_ else F.invert(self)

    def astype(self: Any, dtype: Any, copy: bool = True) -> Any:
        dtype = {int: int32, float: float32}.get(dtype, dtype)
        with naming("astype"):
            dtype = pytype_to_dtype(dtype)
        return F.cast(self, dtype) if copy or dtype is not self.dtype else self

    def copy(self: Any) -> Any:
        return wrap(duplicate(self._data))

    value = copy

    def ndimension(self: Any) -> Any:
        return self.ndim

    def item(self: Any, index: Any = None) -> Any:
        """A 0-d Tensor. One integer counts in the flattened tensor."""
        if index is None and self.size != 1:
            raise ValueError(f"For 'item': the shape is {self.shape}, so it needs an index")
        return self[index] if isinstance(index, tuple) else self.ravel()[index or 0]

    def itemset(self: Any, *args: Any) -> Any:
        """A copy with the last argument at the index before it."""
        *index, value = args
        is_flat = not (index and isinstance(index[0], tuple))
        made = self.ravel() if is_flat else self.copy()
        made[index[0] if index else 0] = value
        return made.reshape(self.shape)

    def reshape(self: Any, *shape: Any) -> Any:
        return F.reshape(self, _several(shape))

    view = reshape

    def ravel(self: Any) -> Any:
        return F.reshape(self, (self.size,))

    def flatten(self: Any, order: str = "C") -> Any:
        with naming("flatten"):
            return (self if check.one_of("C", "F")(order, "order") == "C" else self.T).ravel()

    def transpose(self: Any, *axes: Any) -> Any:
        is_given = axes and axes[0] is not None
        return F.transpose(self, _several(axes) if is_given else tuple(range(self.ndim))[::-1])

    T = property(transpose)

    def swapaxes(self: Any, axis1: int, axis2: int) -> Any:
        with naming("swapaxes"):
            a, b = (axis_within(axis, self.ndim) for axis in (axis1, axis2))
        return F.transpose(self, [{a: b, b: a}.get(k, k) for k in range(self.ndim)])

    def squeeze(self: Any, axis: Any = None) -> Any:
        return F.squeeze(self, () if axis is None else axis)

    def expand_as(self: Any, x: Any) -> Any:
        return F.broadcast_to(self, x.shape)

    def repeat(self: Any, repeats: Any, axis: int | None = None) -> Any:
        x, axis = _along(self, axis)
        is_several = isinstance(repeats, tuple | list)
        places = np.repeat(np.arange(x.shape[axis]), repeats if is_several else plain(repeats))
        return F.gather(x, wrap(places), axis)

    def take(self: Any, indices: Any, axis: int | None = None, mode: str = "clip") -> Any:
        (x, axis), indices = _along(self, axis), as_tensor(indices)
        with naming("take"):
            mode = check.one_of("raise", "wrap", "clip")(mode, "mode")
        if mode != "raise":
            length = x.shape[axis]
            indices = indices % length if mode == "wrap" else indices.clip(0, length - 1)
        return F.gather(x, indices, axis)

    def diagonal(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
        with naming("diagonal"):
            pair = [axis_within(axis, self.ndim) for axis in (axis1, axis2)]
        x = F.transpose(self, [*(k for k in range(self.ndim) if k not in pair), *pair])
        row, column = max(-offset, 0), max(offset, 0)
        steps = np.arange(min(x.shape[-2] - row, x.shape[-1] - column))
        return x[..., steps + row, steps + column]

    def trace(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
        return self.diagonal(offset, axis1, axis2).sum(-1, dtype)

    def select(self: Any, condition: Any, y: Any) -> Any:
        return F.select(condition, self, as_tensor(y, self.dtype))

    def clip(self: Any, xmin: Any, xmax: Any, dtype: Any = None) -> Any:
        clipped = math.clip_by_value(self, xmin, xmax)
        return clipped if dtype is None else clipped.astype(dtype)

    def sum(
        self: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None
    ) -> Any:
        total = primitive("ReduceSum", bool(keepdims))(_counted(self, dtype), axis)
        return total if initial is None else (total + initial).astype(total.dtype)

    def cumsum(self: Any, axis: int | None = None, dtype: Any = None) -> Any:
        return F.cumsum(*_along(_counted(self, dtype), axis))

    def max(
        self: Any, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        return _extreme("ReduceMax", F.maximum, self, axis, keepdims, initial, where)

    def min(
        self: Any, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        return _extreme("ReduceMin", F.minimum, self, axis, keepdims, initial, where)

    def ptp(self: Any, axis: Any = None, keepdims: bool = False) -> Any:
        return self.max(axis, keepdims) - self.min(axis, keepdims)

    def argmax(self: Any, axis: int | None = None) -> Any:
        return F.argmax(*_along(self, axis))

    def argmin(self: Any, axis: int | None = None) -> Any:
        return F.argmin(*_along(self, axis))

    def var(self: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
        return _spread("var", self, axis, ddof, keepdims)

    def std(self: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
        return _spread("std", self, axis, ddof, keepdims)

    def searchsorted(self: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
        ordered = self if sorter is None else self.take(sorter)
        return operator("searchsorted", ordered, as_tensor(v), side=side, out_int32=True)


def _members() -> dict[str, Any]:
    found = {n: m for n, m in vars(_Methods).items() if inspect.isfunction(m) or n == "T"}
    for name, function in (_OPERATORS | _COMPARISONS).items():
        found[f"__{name}__"] = _binary(function)
    for name, function in _OPERATORS.items():
        found[f"__r{name}__"] = _binary(function, swaps=True)
    for module, entries in _FUNCTIONS.items():
        for entry in entries.split():
            found[entry.partition("=")[0]] = getattr(module, entry.rpartition("=")[2])
    return found


for _name, _member in _members().items():
    setattr(Tensor, _name, _member)
