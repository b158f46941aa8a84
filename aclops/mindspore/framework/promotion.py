"""MindSpore's rules for the two operands of an element-wise primitive, where PyTorch's differ."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import aclops
from aclops.core.tracing import current
from aclops.mindspore.framework import attributes as check

Binary = Callable[[Any, Any], Any]

# The dtype of a Python number, and the kinds of tensor that it yields to.
_NUMBERS: dict[type, tuple[type, str]] = {
    bool: (np.bool_, "biufVc"),
    int: (np.int64, "iufVc"),
    float: (np.float32, "fVc"),
    complex: (np.complex64, "c"),
}


def _operand(value: Any, name: str) -> tuple[Any, type | None]:
    """The value, and its Python type if it is a number."""
    if type(value) is np.ndarray:
        return value, None
    value = value.item() if isinstance(value, np.generic) else value
    kind = type(value.value if hasattr(value, "pinned") else value)
    return (value, kind) if kind in _NUMBERS else (check.tensor(value, name), None)


def _array(number: Any, dtype: Any) -> Any:
    return np.array(number).astype(dtype)


def _as_tensor(number: Any, kind: type, beside: Any = None) -> Any:
    own, stronger = _NUMBERS[kind]
    dtype = beside.dtype if beside is not None and beside.dtype.kind in stronger else own
    return (
        _array(number, dtype) if type(number) is kind else current().derive(_array, number, dtype)
    )


def promoted(x: Any, y: Any, numbers: str = "xy", weak_0d: bool = False) -> tuple[Any, Any]:
    """Operands for which aclops finds MindSpore's common type. One of the two is always a tensor.

    `numbers` names those that may stay Python numbers. A 0-d tensor counts in full, or with
    `weak_0d` as in PyTorch.
    """
    (x, x_kind), (y, y_kind) = _operand(x, "x"), _operand(y, "y")
    if x_kind and (y_kind or "x" not in numbers):
        x = _as_tensor(x, x_kind, None if y_kind else y)
    if y_kind and "y" not in numbers:
        y = _as_tensor(y, y_kind, x)
    if x_kind or y_kind or weak_0d or x.dtype == y.dtype or bool(x.ndim) == bool(y.ndim):
        return x, y
    return (x, y.reshape(1)) if x.ndim else (x.reshape(1), y)


def _is_unsigned(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind == "u"


def binary(function: Binary, numbers: str = "xy", *, weak_0d: bool = False) -> Binary:
    """A primitive's function. Of two unsigned dtypes the wider wins, where PyTorch has no rule."""

    def run(x: Any, y: Any) -> Any:
        if type(x) is type(y) is np.ndarray and x.dtype is y.dtype:
            return function(x, y)
        x, y = promoted(x, y, numbers, weak_0d)
        if _is_unsigned(x) and _is_unsigned(y):
            dtype = np.promote_types(x.dtype, y.dtype)
            x, y = (v if v.dtype == dtype else aclops.cast(v, dtype) for v in (x, y))
        return function(x, y)

    return run


def is_integral(value: Any) -> bool:
    """Whether a tensor or a number has integers or bools."""
    if hasattr(value, "dtype"):
        return value.dtype.kind in "biu"
    return isinstance(getattr(value, "value", value), int)


def is_bool(value: Any) -> bool:
    if hasattr(value, "dtype"):
        return bool(value.dtype.kind == "b")
    return isinstance(getattr(value, "value", value), bool)


def unless_natural(function: Callable[[Any], Any], x: Any) -> Any:
    """For a function that changes no bool or unsigned integer."""
    is_natural = hasattr(x, "dtype") and x.dtype.kind in "bu"
    return aclops.cast(x, x.dtype) if is_natural else function(x)


def check_alike(**tensors: Any) -> list[Any]:
    """The tensors, which must have one dtype and one shape."""
    (first, model), *_ = found = [(n, check.tensor(t, n)) for n, t in tensors.items()]
    for name, tensor in found:
        if tensor.dtype != model.dtype:
            raise TypeError(f"{name} has dtype {tensor.dtype}, but {first} has {model.dtype}")
        if tensor.shape != model.shape:
            raise ValueError(f"{name} has shape {tensor.shape}, but {first} has {model.shape}")
    return [tensor for _, tensor in found]


def in_float32(x: Any) -> Any:
    """A 16-bit float as float32, so that a formula rounds once."""
    is_half = x.dtype.itemsize == 2 and x.dtype.kind not in "iu"
    return aclops.cast(x, "float32") if is_half else x
