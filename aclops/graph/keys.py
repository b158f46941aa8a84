"""Sorts the arguments of a compiled function into what is bound, and what its graph depends on."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np

from aclops.calls.convert import to_scalar, to_tensor
from aclops.calls.generator import Generator
from aclops.calls.kinds import layout
from aclops.core.formats import PLAIN
from aclops.core.status import invalid
from aclops.executor import descriptors
from aclops.graph.arithmetic import Arithmetic
from aclops.graph.held import check_plain
from aclops.graph.sandbox.classes import native_base
from aclops.graph.sandbox.trust import VALUE_MODULES, is_value
from aclops.graph.trees import check_depth

_NUMBERS = int | float | complex | np.generic | descriptors.Scalar
_ndarray = np.ndarray


@lru_cache(64)
def _constant_key(kind: type) -> bool | None:
    """True if the key has the value, and False if the graph's guards see to the object."""
    if kind in (bool, str, type(None)):
        return True
    is_plain = native_base(kind) is object is not kind
    is_other = hasattr(kind, "__dlpack__") or kind.__module__.startswith(("aclops", *VALUE_MODULES))
    return False if is_plain and not (is_other or issubclass(kind, Enum)) else None


def describe(
    items: Iterable[Any], key: list[Any], given: list[Any], values: list[Any], depth: int = 0
) -> None:
    """Appends the leaves as they came to `given`, in the order of `flatten`, and as they are bound
    to `values`. One that is not bound has None there."""
    for item in items:
        kind: Any = type(item)
        value = item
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
        elif (has_value := _constant_key(kind)) is not None:
            key += (kind, item) if has_value else (kind,)
            value = None
        else:
            value, described = _other(item)
            key += described
        given.append(item)
        values.append(value)


def _other(leaf: Any) -> tuple[Any, tuple[Any, ...]]:
    if isinstance(leaf, Generator):
        return leaf, (Generator,)
    if isinstance(leaf, _NUMBERS) and not isinstance(leaf, bool | np.bool_ | str | Enum):
        number = to_scalar(leaf, "an argument")
        return number, (type(number), type(leaf))
    if isinstance(leaf, np.ndarray | descriptors.Tensor) or hasattr(type(leaf), "__dlpack__"):
        array = to_tensor(leaf, "an argument", PLAIN)
        check_plain(leaf, "an argument")
        return array, layout(array)
    if isinstance(leaf, Arithmetic):
        raise invalid("a traced value was used after its function returned")
    is_plain = is_value(leaf) and not callable(leaf)
    return None, (
        None,
        type(leaf),
        repr(leaf) if type(leaf) is slice else leaf if is_plain else None,
    )
