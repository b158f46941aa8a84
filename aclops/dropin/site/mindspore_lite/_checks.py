"""Checks of arguments, with the exception types that Lite raises."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aclops.core.status import AclError


def typed(name: str, value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{name} must be {wanted}, but got {type(value)}")
    return value


def listed(name: str, values: Any, kind: type, sequences: tuple[type, ...] = (list,)) -> list[Any]:
    return [typed(f"{name} element", value, kind) for value in typed(name, values, *sequences)]


def count(name: str, value: Any) -> int:
    if typed(name, value, int) < 0:
        raise ValueError(f"{name} must be a non-negative int, but got {value}")
    return int(value)


def sections(name: str, given: Any) -> dict[str, dict[str, str]]:
    """A configuration: for each section, its keys and their values."""
    for section, entries in typed(name, given, dict).items():
        typed(f"{name}_key", section, str)
        for key, value in typed(f"{name}_value", entries, dict).items():
            typed(f"{name}_value_key", key, str)
            typed(f"{name}_value_value", value, str)
    return {section: dict(entries) for section, entries in given.items()}


@contextmanager
def reported(action: str) -> Iterator[None]:
    try:
        yield
    except AclError as error:
        raise RuntimeError(f"{action} failed! {error}") from error
