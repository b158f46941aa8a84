"""What an operator's Python function returns."""

from __future__ import annotations

import math
from collections import namedtuple
from collections.abc import Sequence
from functools import cache
from typing import Any

from aclops.core.dtypes import Array
from aclops.core.view import Shape
from aclops.ops.declare import Operator


@cache
def _tuple_type(operator: str, fields: tuple[str, ...]) -> Any:
    def reduced(results: Any) -> Any:
        return _named, (operator, fields, tuple(results))

    base = namedtuple(operator, fields)  # type: ignore[misc]
    base.__reduce__ = reduced  # type: ignore[method-assign, assignment]
    return base


def _named(operator: str, fields: tuple[str, ...], results: Sequence[Any]) -> Any:
    return _tuple_type(operator, fields)(*results)


def result_names(operator: Operator) -> list[str]:
    return operator.returns.replace("*", "").replace(",", " ").split()


def packed(operator: Operator, outputs: Sequence[Any], updated: Sequence[Any]) -> Any:
    """One result, or a named tuple of those that exist, or else the first updated argument."""
    pairs = zip(result_names(operator), outputs, strict=False)
    found = {name: output for name, output in pairs if output is not None}
    if len(found) > 1:
        return _tuple_type(operator.name.lstrip("_"), tuple(found))(*found.values())
    return [*found.values(), *updated, None][0]


def trimmed(whole: Array, shape: Shape, *, is_fresh: bool) -> Array:
    """The part of an output that holds a result whose size depends on the data."""
    if not whole.flags.c_contiguous:
        return whole[tuple(map(slice, shape))]
    part = whole.reshape(-1)[: math.prod(shape)].reshape(shape)
    return part.copy() if is_fresh and 2 * part.size < whole.size else part
