"""What to say of a name or an option that torch_npu has, and aclops does not."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import NoReturn

_named: set[str] = set()


def absent(module: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of that module."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"{module}.{name} is absent from aclops's stand-in for torch_npu")

    return refuse


def without_effect(option: str, reason: str) -> None:
    """Warns once, for an option that changes no result."""
    if option not in _named:
        _named.add(option)
        warnings.warn(f"{option} has no effect in aclops: {reason}", stacklevel=3)
