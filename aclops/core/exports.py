"""Collects the names of a front end that has a C API."""

from __future__ import annotations

from enum import Enum
from types import ModuleType


def c_names(prefix: str | tuple[str, ...], *modules: ModuleType) -> dict[str, object]:
    """What the modules have with that prefix, and the members of the enums among it."""
    found = {n: item for m in modules for n, item in vars(m).items() if n.startswith(prefix)}
    for item in list(found.values()):
        if isinstance(item, type) and issubclass(item, Enum):
            found.update(item.__members__)
    return found
