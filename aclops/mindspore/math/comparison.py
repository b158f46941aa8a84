"""Comparisons: Equal, Less and their kin, Maximum, Minimum, TopK, IsNan, IsInstance..."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import aclops
from aclops.core.dtypes import FLOATS, INT32, INT64, REALS
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import Builtin, Composite, attribute, define
from aclops.mindspore.framework.promotion import binary, check_alike, promoted

SECTION = "Comparison"

_NAN = "A NaN in either gives NaN; MindSpore's CPU passes on only that of `y`."


def _equal_count(x: Any, y: Any) -> Any:
    x, y = check_alike(x=x, y=y)
    return aclops.cast(aclops.sum(x == y), x.dtype).reshape(1)


def _is_inf(x: Any) -> Any:
    return abs(check.tensor(x, "x", REALS)) == math.inf


def _same_type_shape(x: Any, y: Any) -> Any:
    return check_alike(x=x, y=y)[0]


# fmt: off
Equal = define("Equal", binary(lambda x, y: aclops.eq(x, y), "y"), "`x == y`.")
EqualCount = define(
    "EqualCount", _equal_count,
    "The number of equal elements, with shape (1,) and the inputs' dtype.", Composite,
)
Greater = define("Greater", binary(lambda x, y: aclops.gt(x, y), "y"), "`x > y`.")
GreaterEqual = define("GreaterEqual", binary(lambda x, y: aclops.ge(x, y), "y"), "`x >= y`.")
IsFinite = define("IsFinite", lambda x: aclops.isfinite(x), "Whether it is not infinite or NaN.")
IsInf = define("IsInf", _is_inf, "Whether it is infinite.", Composite)
IsNan = define("IsNan", lambda x: aclops.ne(check.tensor(x, "x"), x), "Whether it is NaN.")
Less = define("Less", binary(lambda x, y: aclops.lt(x, y), "y"), "`x < y`.")
LessEqual = define("LessEqual", binary(lambda x, y: aclops.le(x, y), "y"), "`x <= y`.")
Maximum = define("Maximum", binary(lambda x, y: aclops.maximum(x, y), ""), f"The greater. {_NAN}")
Minimum = define("Minimum", binary(lambda x, y: aclops.minimum(x, y), ""), f"The lesser. {_NAN}")
NotEqual = define("NotEqual", binary(lambda x, y: aclops.ne(x, y), "y"), "`x != y`.")
SameTypeShape = define(
    "SameTypeShape", _same_type_shape, "`x` itself, if `y` has its dtype and shape; else it raises."
)
# fmt: on


class ApproximateEqual(Composite):
    """`abs(x - y) < tolerance`."""

    tolerance: float = attribute(check.number, 1e-05)

    def _compute(self, x: Any, y: Any) -> Any:
        x, y = promoted(check.tensor(x, "x", REALS), check.tensor(y, "y", REALS))
        return aclops.maximum(x, y) - aclops.minimum(x, y) < self.tolerance


class CheckBprop(Builtin):
    """`input_x` itself, if it starts with a tensor of the same dtype and shape for each of
    `input_y`; else it raises. Entries of `input_y` that are not tensors are passed over."""

    prim_to_check: str = attribute(check.text, "")

    def _compute(self, input_x: Any, input_y: Any) -> Any:
        listed = check.several(check.anything)
        grads, inputs = listed(input_x, "input_x"), listed(input_y, "input_y")
        if len(grads) < len(inputs):
            raise ValueError(f"input_x has {len(grads)} entries, but input_y has {len(inputs)}")
        for k, (grad, model) in enumerate(zip(grads, inputs, strict=False)):
            if hasattr(model, "shape"):
                check_alike(**{f"input_y[{k}]": model, f"input_x[{k}]": grad})
        return input_x


class InTopK(Composite):
    """For each row of the scores `x1`, whether fewer than `k` are greater than the one that `x2`
    names. It is false for an index out of range, and for a row with a score that is not finite."""

    k: int = attribute(check.integer)

    def _compute(self, x1: Any, x2: Any) -> Any:
        rows, classes = check.tensor(x1, "x1", FLOATS, 2).shape
        if check.tensor(x2, "x2", (INT32, INT64), 1).shape != (rows,):
            raise ValueError(f"x2 has shape {x2.shape}, but x1 has {rows} rows")
        is_known = (x2 >= 0) & (x2 < classes)
        if not classes:
            return is_known
        score = aclops.gather(x1, 1, aclops.where(is_known, x2, 0).reshape(rows, 1))
        is_high = aclops.sum(x1 > score, 1) < self.k
        return is_known & is_high & aclops.all(aclops.isfinite(x1), 1)


class TopK(Composite):
    """The `k` greatest along the last axis, and their int32 indices. They are always in order,
    which `sorted=False` allows too. Of equal values the first come first; MindSpore's CPU has no
    fixed order for those."""

    sorted: bool = attribute(check.boolean, True)

    def _runner(self) -> Callable[..., Any]:
        launch = super()._runner()

        # `k` decides a shape, so an array that holds it must not be traced.
        def run(input_x: Any, k: Any) -> Any:
            return launch(input_x, k.item() if type(k) is np.ndarray and k.size == 1 else k)

        return run

    def _compute(self, input_x: Any, k: int) -> Any:
        check.tensor(input_x, "input_x")
        values, indices = aclops.topk(input_x, check.natural(k, "k"))
        return values, aclops.cast(indices, np.int32)


# Python's int and float stand for MindSpore's types of any width.
_FAMILIES: dict[Any, type] = {
    bool: np.bool_, int: np.signedinteger, float: np.floating, complex: np.complexfloating,
}  # fmt: skip
_OF_NUMBERS: dict[type, type] = {
    bool: np.bool_, int: np.int64, float: np.float32, complex: np.complex64,
}  # fmt: skip


def _type(value: Any, name: str) -> type:
    if not isinstance(value, np.dtype | type):
        raise check.wrong_type(name, value, "a dtype or a type")
    found: type = value.type if isinstance(value, np.dtype) else _FAMILIES.get(value, value)
    return found


def _is_within(kind: type, family: type) -> bool:
    """NumPy has bfloat16 outside its tree of numbers, and two classes for int64."""
    if kind.__name__ == "bfloat16" and family in np.floating.__mro__:
        return True
    twins: dict[type, type] = {np.longlong: np.int64, np.ulonglong: np.uint64}
    return issubclass(twins.get(kind, kind), twins.get(family, family))


class IsInstance(Builtin):
    """Whether a value has a type, as a Python bool. Types are as in `IsSubClass`. A Python int is
    an int64, a float a float32, and a tensor only an `np.ndarray`."""

    def _compute(self, inst: Any, type_: Any) -> bool:
        kind = type(inst.value if hasattr(inst, "pinned") else inst)
        is_tensor = hasattr(inst, "ndim") and not isinstance(inst, np.generic | np.dtype | type)
        kind = np.ndarray if is_tensor else _OF_NUMBERS.get(kind, kind)
        return _is_within(kind, _type(type_, "type_"))


class IsSubClass(Builtin):
    """Whether a type is another or lies within it, as a Python bool. Types are NumPy's dtypes and
    families (`np.floating`), `np.ndarray`, or Python's; `int` and `float` cover every width."""

    def _compute(self, sub_type: Any, type_: Any) -> bool:
        return _is_within(_type(sub_type, "sub_type"), _type(type_, "type_"))
