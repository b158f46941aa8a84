"""The error for a name that does not exist."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from difflib import get_close_matches


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message: the nearest names, whatever their case."""
    if name.startswith("_"):  # tools probe for many of those
        return ""
    by_lower = {each.lower(): each for each in known}
    near = get_close_matches(name.lower(), by_lower, 3, 0.7)
    return f". Did you mean {' or '.join(by_lower[each] for each in near)}?" if near else ""


def absent(module: str, name: str, known: Callable[[], Iterable[str]]) -> AttributeError:
    near = "" if name.startswith("_") else suggestion(name, known())
    return AttributeError(f"module {module!r} has no attribute {name!r}{near}")
