"""Arguments and results that come in nested tuples."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from aclops.core.view import View


def leaves(item: Any) -> Iterator[Any]:
    """The entries of nested lists and tuples."""
    if isinstance(item, tuple | list):
        for entry in item:
            yield from leaves(entry)
    else:
        yield item


def mapped(function: Callable[[Any], Any], item: Any, kind: Any = View) -> Any:
    """`item`, with the function applied to the views in its nested tuples."""
    if type(item) is tuple:
        return tuple(mapped(function, entry, kind) for entry in item)
    return function(item) if isinstance(item, kind) else item
