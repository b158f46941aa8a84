"""Named groups of ranks, which is how the fused collectives find their peers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias
from weakref import WeakValueDictionary

from aclops.core.dtypes import Array
from aclops.core.status import invalid

# Takes a tag, the bytes for each rank, and room for those of each. It returns when they have come,
# and raises if a peer has another tag or other sizes.
Swap: TypeAlias = Callable[[int, Sequence[Array], Sequence[Array]], None]

_numbers = itertools.count()
_groups: WeakValueDictionary[str, RankGroup] = WeakValueDictionary()


class RankGroup:
    """Its maker keeps it alive. No name is used twice, since plans are kept by their arguments."""

    def __init__(self, rank: int, size: int, swap: Swap) -> None:
        self.rank, self.size, self.swap, self.number = rank, size, swap, next(_numbers)
        self.name = group_name(self.number)
        _groups[self.name] = self


def group_name(number: int) -> str:
    return f"group_{number}"


def find_group(name: str) -> RankGroup:
    if (found := _groups.get(name)) is None:
        raise invalid(f"group is {name!r}, but must be the name that a live communicator gave")
    return found
