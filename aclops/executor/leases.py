"""Notices when another library moves or frees memory that it has lent, as PyTorch may."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import bad_parameter

leases: dict[int, Lease] = {}  # by the id of the array that has the memory


class Lease:
    """Without an owner, the array is a copy, which serves only a call that runs at once."""

    __slots__ = ("_array", "_owner", "_size", "_start", "_storage")

    def __init__(self, array: Array, owner: Any) -> None:
        key, self._owner = id(array), owner
        self._array = weakref.ref(array, lambda _, leases=leases: leases.pop(key, None))  # type: ignore[misc]
        if owner is not None:
            # Holding the storage keeps its memory when the tensor is given another.
            self._storage = owner.untyped_storage()
            self._start, self._size = owner.data_ptr(), self._storage.nbytes()
        leases[key] = self

    def check(self) -> None:
        if self._owner is None:
            raise bad_parameter(
                "a tensor could be exported only as a copy, so a later launch would not read it "
                "where it lives: pass an array"
            )
        if self._owner.data_ptr() != self._start or self._storage.nbytes() < self._size:
            raise bad_parameter(
                f"the storage of a tensor at {self._start:#x} was moved or freed, as by resize_ or "
                "share_memory_: make the call again after that"
            )


def leases_of(items: Iterable[Any]) -> list[Lease]:
    found = []
    for item in items if leases else ():
        while type(item) is np.ndarray and id(item) not in leases:
            item = item.base
        if lease := leases.get(id(item)):
            found.append(lease)
    return found


def check_leases(items: Iterable[Any]) -> None:
    for lease in leases_of(items):
        lease.check()
