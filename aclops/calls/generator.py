"""The state of the Python API's random functions."""

from __future__ import annotations

import os
from threading import get_ident
from typing import Any

from aclops.calls.convert import to_word
from aclops.core.status import invalid
from aclops.core.tracing import tracers
from aclops.executor.locks import LaunchLock


class Generator:
    """A seed, and an offset that each random call advances. Threads may share one.

    Without a seed it takes one from the system.
    """

    __module__ = "aclops"

    def __init__(self, seed: int | None = None) -> None:
        self._seed = to_word(int.from_bytes(os.urandom(8)) if seed is None else seed, "seed")
        self._offset, self._is_seeded = 0, seed is not None
        self._made_in = getattr(tracers.get(get_ident()), "token", None)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_made_in": None}

    def __repr__(self) -> str:
        return f"aclops.Generator({self._seed})"


_lock = LaunchLock()
_default = Generator()
# Without this, all the children of one process would draw the same numbers.
os.register_at_fork(after_in_child=lambda: Generator.__init__(_default))


def draw(generator: Generator | None) -> tuple[int, int]:
    """The seed and offset for one call."""
    generator = _default if generator is None else generator
    if not isinstance(generator, Generator):
        raise invalid(f"generator is a {type(generator).__name__}, not an aclops.Generator")
    with _lock.held:
        offset = generator._offset
        generator._offset = offset + 4
    return generator._seed, offset
