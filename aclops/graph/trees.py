"""Nested tuples, lists and dicts, as their leaves and a hashable structure."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from aclops.core.status import invalid

_MAX_DEPTH = 64


def check_depth(depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise invalid(f"tuples, lists and dicts are nested more than {_MAX_DEPTH} deep")


def flatten(item: Any, found: list[Any], depth: int = 0) -> Hashable:
    """Appends the leaves to `found`. The structure of a leaf is None."""
    if type(item) is np.ndarray or not isinstance(item, tuple | list | dict):
        found.append(item)
        return None
    check_depth(depth)
    keys, entries = (tuple(item), item.values()) if isinstance(item, dict) else (None, item)
    return item.__class__, keys, tuple([flatten(entry, found, depth + 1) for entry in entries])


def paths(item: Any, name: str) -> Iterator[str]:
    """That of each leaf, in the order of `flatten`."""
    if not isinstance(item, tuple | list | dict):
        yield name
        return
    for key, entry in item.items() if isinstance(item, dict) else enumerate(item):
        yield from paths(entry, f"{name}[{key!r}]")


def rebuild(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    entries = [rebuild(part, leaves) for part in parts]
    if keys is not None:
        return dict(zip(keys, entries, strict=True))
    if hasattr(kind, "_make"):
        return kind._make(entries)
    return entries if issubclass(kind, list) else tuple(entries)


def leaves_of(item: Any) -> list[Any]:
    found: list[Any] = []
    flatten(item, found)
    return found


def tree_map(function: Callable[[Any], Any], item: Any) -> Any:
    found: list[Any] = []
    structure = flatten(item, found)
    return rebuild(structure, map(function, found))
