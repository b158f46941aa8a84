"""Whether a primitive is being traced, and whether anything watches its results."""

from threading import get_ident
from typing import Any

from aclops.core.tracing import tracers, watchers


def is_tracing() -> bool:
    return get_ident() in tracers


def watched(result: Any) -> Any:
    for watcher in watchers:
        watcher(result)
    return result
