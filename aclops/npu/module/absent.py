"""The error for a name that torch_npu may have, and aclops does not."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn


def absent(module: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of that module."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"{module}.{name} is absent from aclops's stand-in for torch_npu")

    return refuse
