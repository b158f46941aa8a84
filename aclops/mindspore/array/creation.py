"""Tensors from numbers: Zeros, Ones, their Like forms, Fill, Eye, Eps, Range, LinSpace, OneHot."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import aclops
from aclops.core.dtypes import FLOATS, INT32, INT64, REALS
from aclops.executor.observers import stands_in
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.layouts import axis_within, blank, lengths
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute, define

SECTION = "Tensor creation"

_EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}


def _model(shape: Any, type: Any) -> Any:
    return blank(lengths(shape), check.dtype(type, "type"))


Zeros = define("Zeros", lambda shape, type: aclops.zeros_like(_model(shape, type)), "Zeros.")
Ones = define("Ones", lambda shape, type: aclops.ones_like(_model(shape, type)), "Ones.")
ZerosLike = define(
    "ZerosLike", lambda input_x: aclops.zeros_like(input_x), "Zeros of the same shape and dtype."
)
OnesLike = define(
    "OnesLike", lambda input_x: aclops.ones_like(input_x), "Ones of the same shape and dtype."
)
Fill = define(
    "Fill",
    lambda type, shape, value: aclops.fill(_model(shape, type), value),
    "One number everywhere. It must fit the dtype.",
)


class Eps(Builtin):
    """The machine epsilon of the dtype of `x`, in its shape."""

    def _compute(self, x: Any) -> Any:
        return aclops.fill(x, _EPSILONS[check.tensor(x, "x", FLOATS).dtype.type.__name__])


class Eye(Builtin):
    """A matrix with ones on its diagonal."""

    def _compute(self, n: Any, m: Any, t: Any) -> Any:
        n, m, t = check.natural(n, "n"), check.natural(m, "m"), check.dtype(t, "t")
        if t.kind == "u" and t.itemsize > 1:
            return aclops.cast(aclops.eye(n, m, dtype=np.uint8), t)
        return aclops.eye(n, m, dtype=t)


class LinSpace(Builtin):
    """`num` evenly spaced values between two 0-d tensors, both included."""

    @stands_in
    def _compute(self, start: Any, stop: Any, num: Any) -> Any:
        start, stop = check.tensor(start, "start", FLOATS, 0), check.tensor(stop, "stop", FLOATS, 0)
        num, dtype = check.positive(num, "num"), start.dtype
        if type(start) is type(stop) is np.ndarray:
            return aclops.linspace(float(start), float(stop), num, dtype=dtype)
        start, stop = aclops.cast(start, np.float64), aclops.cast(stop, np.float64)
        steps, last = aclops.arange(num, dtype=np.float64), max(num - 1, 1)
        return aclops.cast((start * (last - steps) + stop * steps) / last, dtype)


class OneHot(Composite):
    """A new axis of `depth` with `on_value` at each index. One out of range gives `off_value`."""

    axis = attribute(check.within(check.integer, -1, ends="[)"), -1)

    def _runner(self) -> Callable[..., Any]:
        launch = super()._runner()

        # A graph takes a NumPy scalar for a plain number, which would lose the result's dtype.
        def run(indices: Any, depth: Any, on_value: Any, off_value: Any) -> Any:
            on = check.tensor(on_value, "on_value", (), 0)
            return launch(indices, depth, on, check.tensor(off_value, "off_value", (), 0))

        return run

    def _compute(self, indices: Any, depth: Any, on_value: Any, off_value: Any) -> Any:
        shape = check.tensor(indices, "indices", (INT32, INT64)).shape
        axis = axis_within(self.axis, len(shape) + 1)
        if on_value.dtype != off_value.dtype:
            raise TypeError(f"off_value has dtype {off_value.dtype}, but must match on_value")
        classes = aclops.arange(check.natural(depth, "depth"), dtype=indices.dtype)
        classes = classes.reshape(classes.size, *[1] * (len(shape) - axis))
        is_on = aclops.eq(indices.reshape(*shape[:axis], 1, *shape[axis:]), classes)
        return aclops.where(is_on, on_value, off_value)


class Range(Builtin):
    """At most `maxlen` numbers from `start` up to `limit`. Integers give int64, as in MindSpore 2.
    The three set the size, so they cannot be traced tensors."""

    _section = "Array"
    maxlen = attribute(check.positive, 1000000)

    def _compute(self, start: Any, limit: Any, delta: Any) -> Any:
        dtypes = [x.dtype for x in (start, limit, delta) if hasattr(x, "ndim")]
        if len(set(dtypes)) > 1:
            raise TypeError("start, limit and delta must have one dtype")
        start, limit = _single(start, "start"), _single(limit, "limit")
        delta = _single(delta, "delta")
        if not delta or not 0 <= (steps := (limit - start) / delta) <= self.maxlen:
            raise ValueError(f"delta must lead from start to limit in maxlen, {self.maxlen}, steps")
        if type(start) is type(limit) is type(delta) is int:
            return aclops.arange(start, limit, delta)
        dtype = dtypes[0] if dtypes and dtypes[0].kind not in "iu" else np.dtype(np.float32)
        # The quotient is rounded as the tensors are, or 0.3 / 0.1 would be just above 3.
        count = math.ceil(steps if dtype == np.float64 else np.float32(steps))
        return aclops.arange(start, start + max(count - 0.5, 0) * delta, delta, dtype=dtype)


def _single(value: Any, name: str) -> Any:
    if type(value) is np.ndarray and not value.ndim and value.dtype.kind in "if":
        return value.item()
    value = check.tensor(value, name, REALS, 0).item() if hasattr(value, "ndim") else value
    number = value.pinned() if hasattr(value, "pinned") else value
    return number if type(number) is int else check.number(number, name)
