"""Makes a composite's Python function: a view is plain Python, and any other is compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from aclops.composite.catalogue import COMPOSITES
from aclops.composite.conversions import converting
from aclops.graph.compiled import Compiled


def function(name: str) -> Callable[..., Any]:
    made: Any = converting(name)
    made = made if COMPOSITES[name].is_view else Compiled(made)
    made.__module__ = "aclops"
    return made  # type: ignore[no-any-return]
