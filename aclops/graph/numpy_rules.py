"""Asks NumPy what its own call would give, so that a traced call by the user gives the same.

The library's traced code, such as a gradient rule, follows the operators' promotion instead.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclops.core.dtypes import HALVES, from_numpy
from aclops.core.status import invalid
from aclops.core.tracing import F, current, is_library, is_traced
from aclops.graph.trees import tree_map

_COMPARISONS = np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal
_ERRORS = TypeError, ValueError, IndexError


def by_user(*, even_in_expression: bool = False) -> bool:
    """Whether the user's code called the method that asks this."""
    frame = sys._getframe(2)
    if frame.f_globals.get("__name__") == "aclops.graph.local" and frame.f_back:
        frame = frame.f_back
    if is_library(frame.f_globals.get("__name__")):
        return False
    return even_in_expression or not current().is_in_expression


def _miniature(item: Any) -> Any:
    """An array with the dtype and the order of axes of a tensor, and at most 2 along each."""
    if not is_traced(item):
        return item.kind(item.value) if hasattr(type(item), "pinned") else item
    view = item._view
    shape = [1 if n == 1 else 2 for n in view.shape]
    stored = np.zeros([shape[k] if view.strides[k] else 1 for k in view.order], item.dtype)
    return np.broadcast_to(stored.transpose(np.argsort(view.order)), shape)


def model(function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """NumPy's result for miniatures of the tensors."""
    arguments, keywords = tree_map(_miniature, (tuple(arguments), keywords))
    try:
        with np.errstate(all="ignore"):
            return np.asarray(function(*arguments, **keywords))
    except _ERRORS as error:
        raise invalid(str(error)) from None


def cast(item: Any, dtype: Any) -> Any:
    return F.cast(item, dtype) if is_traced(item) and item.dtype != dtype else item


def laid_out_as(result: Any, wanted: Any) -> Any:
    """Whether a later `reshape` is a view depends on the layout. Only a write could show that."""
    order = sorted(range(wanted.ndim), key=lambda axis: -abs(wanted.strides[axis]))
    if not result._view.permute(order).is_contiguous:
        if not current().shortcuts.lends:
            return result.transpose(order).copy().transpose(np.argsort(order).tolist())
        result._variable.storage.is_lent = True
    return result


def finished(result: Any) -> Any:
    """Where NumPy gives a scalar, `+=` must leave its other names alone."""
    result._is_element = not result.ndim
    return result


def _fitted(number: Any, dtype: Any) -> Any:
    return dtype.type(number).item()


def promoted(ufunc: np.ufunc, inputs: Sequence[Any], out: Any) -> list[Any]:
    """The operands of a ufunc in the dtypes of its loop, where NumPy and the operators agree."""

    def kind_of(item: Any) -> Any:
        kind = item.dtype if is_traced(item) else getattr(item, "kind", type(item))
        return kind if any(kind is weak for weak in (int, float, complex)) else np.dtype(kind)

    kinds = list(map(kind_of, inputs))
    if ufunc in _COMPARISONS and any(kind is int for kind in kinds):
        wide = np.dtype(np.int64)  # a Python integer is compared by its value
        kinds = [wide if getattr(kind, "kind", "") in ("b", "i", "u") else kind for kind in kinds]
    try:
        loop = ufunc.resolve_dtypes((*kinds, None if out is None else out.dtype))
    except _ERRORS as error:
        raise invalid(str(error)) from None
    found = []
    for item, dtype in zip(inputs, loop, strict=False):
        is_narrow = dtype.itemsize < 8 if dtype.kind in "iu" else from_numpy(dtype) in HALVES
        is_rounded = is_narrow and not is_traced(item)
        found.append(current().derive(_fitted, item, dtype) if is_rounded else cast(item, dtype))
    return found
