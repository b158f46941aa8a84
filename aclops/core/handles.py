"""The base of the objects that stand for a resource."""

from __future__ import annotations

from typing import Any, NoReturn


class Handle:
    """A copy would share addresses, queues or counters with the original, so there is none."""

    __slots__ = ()

    def __reduce_ex__(self, _: Any) -> NoReturn:
        name = type(self).__name__
        raise TypeError(f"cannot copy or pickle this {name}: make another in the same way")
