"""The state of the Python API's random functions."""

from __future__ import annotations

import os
from collections.abc import Sequence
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


def manual_seed(seed: int) -> Generator:
    """Restarts the generator of the calls that are given none, and returns it."""
    number = to_word(seed, "seed")
    with _lock.held:
        Generator.__init__(_default, number)
    return _default


class Draws:
    """The states that a plan needs. It has stand-ins for them, so that only running it draws."""

    def __init__(self) -> None:
        self.wanted: list[tuple[Generator, tuple[int, int]]] = []

    def __enter__(self) -> Draws:
        self._outer, _planning[get_ident()] = _planning.get(get_ident()), self
        return self

    def __exit__(self, *_: object) -> None:
        del _planning[get_ident()]
        _planning.update({get_ident(): self._outer} if self._outer else {})

    def stand_in(self, generator: Generator) -> tuple[int, int]:
        """Numbers that no other operand has."""
        seed, offset = (int.from_bytes(os.urandom(8)) >> 4 << 2 for _ in range(2))
        self.wanted.append((generator, (seed, offset)))
        return seed, offset

    def drawn(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        real: dict[int, int] = {}
        for generator, pair in self.wanted:
            real.update(zip(pair, draw(generator), strict=True))
        return tuple(real.get(item, item) if type(item) is int else item for item in operands)


_planning: dict[int, Draws] = {}  # by thread


def draw(generator: Generator | None) -> tuple[int, int]:
    """The seed and offset for one call."""
    generator = _default if generator is None else generator
    if not isinstance(generator, Generator):
        raise invalid(f"generator is a {type(generator).__name__}, not an aclops.Generator")
    if _planning and get_ident() in _planning and get_ident() not in tracers:
        return _planning[get_ident()].stand_in(generator)
    with _lock.held:
        offset = generator._offset
        generator._offset = offset + 4
    return generator._seed, offset
