"""Sorts the arguments of a compiled function into what is bound, and what its graph depends on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from aclops.calls.convert import to_scalar, to_tensor
from aclops.calls.generator import Generator
from aclops.calls.kinds import layout
from aclops.core.formats import PLAIN
from aclops.core.status import invalid
from aclops.executor import descriptors
from aclops.graph.arithmetic import Arithmetic
from aclops.graph.trees import check_depth

_NUMBERS = int | float | complex | np.generic | descriptors.Scalar
_ndarray = np.ndarray


def describe(
    items: Iterable[Any], key: list[Any], given: list[Any], values: list[Any], depth: int = 0
) -> None:
    """Appends the leaves as they came to `given`, in the order of `flatten`, and as they are bound
    to `values`. One that is not bound has None there."""
    for item in items:
        kind, value = type(item), item
        if kind is _ndarray:
            key += item.shape, item.strides, item.dtype
        elif kind is float or (kind is int and item.bit_length() < 64):
            key.append(kind)
        elif isinstance(item, (tuple, list, dict)):
            check_depth(depth)
            key += kind, tuple(item) if isinstance(item, dict) else len(item)
            entries = item.values() if isinstance(item, dict) else item
            describe(entries, key, given, values, depth + 1)
            continue
        else:
            value, described = _other(item)
            key += described
        given.append(item)
        values.append(value)


def _other(leaf: Any) -> tuple[Any, tuple[Any, ...]]:
    if isinstance(leaf, Generator):
        return leaf, (Generator,)
    if isinstance(leaf, _NUMBERS) and not isinstance(leaf, bool | np.bool_ | str):
        leaf = to_scalar(leaf, "an argument")
        return leaf, (type(leaf),)
    if isinstance(leaf, np.ndarray | descriptors.Tensor) or hasattr(type(leaf), "__dlpack__"):
        leaf = to_tensor(leaf, "an argument", PLAIN)
        return leaf, layout(leaf)
    if isinstance(leaf, Arithmetic):
        raise invalid("a traced value was used after its function returned")
    try:
        hash(leaf)
    except TypeError:
        raise invalid(
            f"an argument is a {type(leaf).__name__}, which is not hashable: pass arrays and "
            "numbers in tuples, lists or dicts"
        ) from None
    return None, (None, type(leaf), leaf)
