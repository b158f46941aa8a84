"""Assign*, Scatter* and ScatterNd*, which change the array passed in, and return it."""

from __future__ import annotations

from typing import Any, ClassVar

import aclops
from aclops.core.dtypes import from_numpy
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import Builtin, attribute

SECTION = "Parameter"


def _converted(value: Any, name: str, parameter: Any) -> Any:
    """A tensor in the parameter's dtype, if it is not of a higher kind."""
    if value.dtype == parameter.dtype:
        return value
    given, wanted = from_numpy(value.dtype), from_numpy(parameter.dtype)
    if not given or not wanted or given.rung > wanted.rung:
        raise TypeError(f"{name} has dtype {value.dtype}, which {parameter.dtype} cannot take")
    return aclops.cast(value, parameter.dtype)


def _assigned(value: Any, variable: Any) -> Any:
    """A number, or a tensor with one element or the variable's shape."""
    if not hasattr(value, "ndim"):
        return value
    if value.shape != variable.shape:
        if value.size != 1:
            raise ValueError(f"value has shape {value.shape}, but must have {variable.shape}")
        value = value.reshape(())
    return _converted(value, "value", variable)


class Assign(Builtin):
    """Stores a tensor of the same shape, or one number, in `variable`."""

    def _compute(self, variable: Any, value: Any) -> Any:
        value = _assigned(value, variable)
        store: Any = aclops.copy if getattr(value, "ndim", 0) else aclops.fill
        return store(variable, value, out=variable)


class AssignAdd(Builtin):
    """Adds a tensor of the same shape, or one number, to `variable`."""

    def _compute(self, variable: Any, value: Any) -> Any:
        return aclops.add(variable, _assigned(value, variable), out=variable)


class AssignSub(Builtin):
    """Subtracts a tensor of the same shape, or one number, from `variable`."""

    def _compute(self, variable: Any, value: Any) -> Any:
        return aclops.sub(variable, _assigned(value, variable), out=variable)


class _AtCoordinates(Builtin):
    _reduce: ClassVar[str]

    def _compute(self, input_x: Any, indices: Any, updates: Any) -> Any:
        updates = _converted(updates, "updates", input_x)
        return aclops.scatter_nd(input_x, indices, updates, self._reduce, out=input_x)


class _AtRows(Builtin):
    _reduce: ClassVar[str]
    use_locking = attribute(check.boolean, False)

    def _compute(self, input_x: Any, indices: Any, updates: Any) -> Any:
        rows = check.tensor(indices, "indices")[..., None]
        updates = _converted(updates, "updates", input_x)
        return aclops.scatter_nd(input_x, rows, updates, self._reduce, out=input_x)


class ScatterUpdate(_AtRows):
    """Stores `updates` in the rows that `indices` names. One out of range is an error. Repeated
    indices act in order, here and in its kin, whatever `use_locking` says."""

    _reduce = "none"
    use_locking = attribute(check.boolean, True)


class ScatterAdd(_AtRows):
    """Adds `updates` to the rows that `indices` names."""

    _reduce = "sum"


class ScatterSub(_AtRows):
    """Subtracts `updates` from the rows that `indices` names."""

    _reduce = "sub"


class ScatterMul(_AtRows):
    """Multiplies the rows that `indices` names by `updates`."""

    _reduce = "prod"


class ScatterDiv(_AtRows):
    """Divides the rows that `indices` names by `updates`. Integers round toward zero."""

    _reduce = "div"


class ScatterMax(_AtRows):
    """Raises the rows that `indices` names to at least `updates`."""

    _reduce = "amax"


class ScatterMin(_AtRows):
    """Lowers the rows that `indices` names to at most `updates`."""

    _reduce = "amin"


class ScatterNdUpdate(_AtCoordinates):
    """Stores `updates` at the coordinates on the last axis of `indices`."""

    _reduce = "none"
    use_locking = attribute(check.boolean, True)


class ScatterNdAdd(_AtCoordinates):
    """Adds `updates` at the coordinates on the last axis of `indices`."""

    _reduce = "sum"
    use_locking = attribute(check.boolean, False)


class ScatterNdSub(_AtCoordinates):
    """Subtracts `updates` at the coordinates on the last axis of `indices`."""

    _reduce = "sub"
    use_locking = attribute(check.boolean, False)


class ScatterNonAliasingAdd(_AtCoordinates):
    """`ScatterNdAdd`. It changes `input_x`, as MindSpore documents, despite its name."""

    _reduce = "sum"
