"""Cast, and from Python's numbers ScalarCast, ScalarToArray, ScalarToTensor and TupleToArray."""

from __future__ import annotations

from typing import Any

import numpy as np

import aclops
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.layouts import blank
from aclops.mindspore.framework.primitive import Builtin

SECTION = "Type conversion"

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "c": complex}


def _scalar(value: Any, dtype: Any) -> Any:
    if hasattr(value, "ndim") and not isinstance(value, np.generic):
        raise TypeError("input_x is a tensor, but must be a number")
    return aclops.fill(blank((), dtype), value)


class ScalarCast(Builtin):
    """A number as the Python type that suits the dtype `input_y`."""

    def _compute(self, input_x: Any, input_y: Any) -> Any:
        if not isinstance(input_x, int | float) and not hasattr(input_x, "__float__"):
            raise check.wrong_type("input_x", input_x, "a number")
        return _PYTHON_TYPES.get(check.dtype(input_y, "input_y").kind, float)(input_x)


class ScalarToTensor(Builtin):
    """A number as a 0-d tensor. It must fit the dtype."""

    def _compute(self, input_x: Any, dtype: Any = np.float32) -> Any:
        return _scalar(input_x, check.dtype(dtype, "dtype"))


class ScalarToArray(Builtin):
    """A number as a 0-d tensor: int32 for an int, and float32 for a float."""

    def _compute(self, input_x: Any) -> Any:
        is_whole = isinstance(getattr(input_x, "value", input_x), int | np.integer)
        return _scalar(input_x, np.int32 if is_whole else np.float32)


class TupleToArray(Builtin):
    """A tuple of ints as an int32 vector, or one of floats as a float32 vector."""

    def _compute(self, input_x: Any) -> Any:
        if not isinstance(input_x, tuple):
            raise check.wrong_type("input_x", input_x, "a tuple")
        if not input_x:
            raise ValueError("input_x is empty, but must have a number")
        numbers = [x.pinned() if hasattr(x, "pinned") else x for x in input_x]
        for kind, dtype in ((int | np.integer, "int32"), (float | np.floating, "float32")):
            if all(isinstance(number, kind) for number in numbers):
                return np.array(numbers, dtype)
        raise check.wrong_type("input_x", input_x, "all ints or all floats")


class Cast(Builtin):
    """A tensor or a number, converted. Floats become integers by dropping their fraction."""

    _section = "Array"

    def _compute(self, input_x: Any, type: Any) -> Any:
        convert: Any = aclops.cast if hasattr(input_x, "ndim") else _scalar
        return convert(input_x, check.dtype(type, "type"))
