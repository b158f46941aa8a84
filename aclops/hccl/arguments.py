"""Checks of the arguments that the calls share."""

from __future__ import annotations

from itertools import islice
from typing import Any

from aclops.acl.convention import member
from aclops.core.dtypes import Array
from aclops.core.status import bad_parameter
from aclops.executor.errors import as_integer
from aclops.executor.foreign import as_bytes
from aclops.hccl.constants import ITEM_BYTES, HcclDataType
from aclops.hccl.wire import NOTHING


def as_rank(value: Any, size: int, name: str) -> int:
    rank = as_integer(value, name)
    if not 0 <= rank < size:
        raise bad_parameter(f"{name} is {rank}, but must be from 0 to {size - 1}")
    return rank


def as_type(value: Any, name: str = "dataType") -> HcclDataType:
    # The numbers of aclDataType mean other types here.
    if type(value).__name__ == "aclDataType":
        raise bad_parameter(f"{name} is {value.name}, but must be an HcclDataType")
    return member(value, HcclDataType, name)


def entries(sequence: Any, count: int, name: str) -> list[Any]:
    try:
        if len(sequence) == count:
            return list(islice(sequence, count))
    except TypeError:
        raise bad_parameter(f"{name} is a {type(sequence).__name__}, not a sequence") from None
    raise bad_parameter(f"{name} has {len(sequence)} entries, but must have {count}")


def buffer(item: Any, name: str, count: int | None, kind: HcclDataType, *, writable: bool) -> Array:
    """The bytes of `count` elements. Without a count, the item is not looked at."""
    if count is None:
        return NOTHING
    size = count * ITEM_BYTES[kind]
    if not size and (item is None or (isinstance(item, int) and not item)):
        return NOTHING
    memory = as_bytes(item, name, writable=writable)
    if memory.size < size:
        raise bad_parameter(
            f"{name} has {memory.size} bytes, but {count} elements of {kind.name} take {size}"
        )
    return memory if memory.size == size else memory[:size]
