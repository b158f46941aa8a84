"""Reductions: ReduceSum and the other Reduce*, Argmax, Argmin and Arg*WithValue."""

from __future__ import annotations

from typing import Any

import numpy as np

import aclops
from aclops.executor.observers import stands_in
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute

SECTION = "Reduction"

_listed = check.several(bare=1)


def _axes(axis: Any) -> tuple[int, ...] | None:
    """None stands for all of them."""
    if type(axis) is int:
        return (axis,)
    if axis is None:
        return None
    return _listed(axis.tolist() if isinstance(axis, np.ndarray) else axis, "axis") or None


def _index_type(value: Any, name: str) -> np.dtype[Any]:
    if (dtype := check.dtype(value, name)) not in (np.int32, np.int64):
        raise check.wrong_type(name, value, "int32 or int64")
    return dtype


class _Arg(Composite):
    axis: int = attribute(check.integer, -1)
    output_type: np.dtype[Any] = attribute(_index_type, np.int32)


class Argmax(_Arg):
    """The index of the first maximum along `axis`, or of the first NaN."""

    def _compute(self, input_x: Any) -> Any:
        return aclops.cast(aclops.argmax(input_x, self.axis), self.output_type)


class Argmin(_Arg):
    """The index of the first minimum along `axis`, or of the first NaN."""

    def _compute(self, input_x: Any) -> Any:
        return aclops.cast(aclops.argmin(input_x, self.axis), self.output_type)


class _WithValue(Builtin):
    axis: int = attribute(check.integer, 0)
    keep_dims: bool = attribute(check.boolean, False)


class ArgMaxWithValue(_WithValue):
    """The index of the first maximum along `axis`, and its value. The index is int64, as in
    MindSpore 2.10; earlier versions have int32."""

    def _compute(self, x: Any) -> Any:
        return aclops.max(x, self.axis, self.keep_dims)[::-1]


class ArgMinWithValue(_WithValue):
    """As `ArgMaxWithValue`, for the minimum."""

    def _compute(self, x: Any) -> Any:
        return aclops.min(x, self.axis, self.keep_dims)[::-1]


class _Reduce(Builtin):
    keep_dims: bool = attribute(check.boolean, False)


def _truth(result: Any) -> Any:
    """The operators keep uint8."""
    return result if result.dtype.kind == "b" else aclops.ne(result, 0)


class ReduceAll(_Reduce):
    """Whether all are true. In every `Reduce` primitive, `axis=()` or None means all axes."""

    def _compute(self, x: Any, axis: Any = ()) -> Any:
        return _truth(aclops.all(x, _axes(axis), self.keep_dims))


class ReduceAny(_Reduce):
    """Whether any is true."""

    def _compute(self, x: Any, axis: Any = ()) -> Any:
        return _truth(aclops.any(x, _axes(axis), self.keep_dims))


class ReduceMax(_Reduce):
    """The maximum, or NaN if there is one."""

    def _compute(self, x: Any, axis: Any = ()) -> Any:
        return aclops.amax(x, _axes(axis) or (), self.keep_dims)


class ReduceMin(_Reduce):
    """The minimum, or NaN if there is one."""

    def _compute(self, x: Any, axis: Any = ()) -> Any:
        return aclops.amin(x, _axes(axis) or (), self.keep_dims)


class ReduceMean(_Reduce):
    """The mean, in the dtype of `x`. That of integers is taken in float64, and truncated;
    on MindSpore's CPU their sum wraps first."""

    def _compute(self, x: Any, axis: Any = ()) -> Any:
        if check.tensor(x, "x").dtype.kind not in "iu":
            return aclops.mean(x, _axes(axis), self.keep_dims)
        return self._of_integers(x, axis)

    @stands_in
    def _of_integers(self, x: Any, axis: Any) -> Any:
        return aclops.cast(aclops.mean(x, _axes(axis), self.keep_dims, dtype=np.float64), x.dtype)


class ReduceProd(_Reduce):
    """The product, in the dtype of `x`."""

    def _compute(self, x: Any, axis: Any = ()) -> Any:
        return aclops.prod(x, _axes(axis), self.keep_dims, dtype=check.tensor(x, "x").dtype)


class ReduceSum(_Reduce):
    """The sum, in the dtype of `x`, so that integers wrap. With `skip_mode`, `axis=()` means no
    axis, and gives a copy."""

    skip_mode: bool = attribute(check.boolean, False)

    def _compute(self, x: Any, axis: Any = ()) -> Any:
        x, axes = check.tensor(x, "x"), _axes(axis)
        if self.skip_mode and not axes:
            return aclops.cast(x, x.dtype)
        return aclops.sum(x, axes, self.keep_dims, dtype=x.dtype)
