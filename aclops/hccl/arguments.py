"""Checks of the arguments that the calls share."""

from __future__ import annotations

from itertools import islice, pairwise
from typing import Any

from aclops.acl.convention import member
from aclops.core.dtypes import Array
from aclops.core.status import bad_parameter
from aclops.executor.errors import as_integer, as_size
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


def buffer(item: Any, name: str, count: int, kind: HcclDataType, *, writable: bool) -> Array:
    """The bytes of `count` elements."""
    size = count * ITEM_BYTES[kind]
    if not size and (item is None or (isinstance(item, int) and not item)):
        return NOTHING
    memory = as_bytes(item, name, writable=writable)
    if memory.size < size:
        raise bad_parameter(
            f"{name} has {memory.size} bytes, but {count} elements of {kind.name} take {size}"
        )
    return memory[:size]


def to_send(item: Any, count: int, kind: HcclDataType) -> Array:
    return buffer(item, "sendBuf", count, kind, writable=False)


def to_receive(item: Any, count: int, kind: HcclDataType) -> Array:
    return buffer(item, "recvBuf", count, kind, writable=True)


def only(ranks: int, rank: int, piece: Array) -> list[Array]:
    return [piece if k == rank else NOTHING for k in range(ranks)]


def equal_pieces(memory: Array, count: int) -> list[Array]:
    size = memory.size // count
    return [memory[k * size : (k + 1) * size] for k in range(count)]


def listed_pieces(
    item: Any, side: str, counts: Any, starts: Any, ranks: int, kind: HcclDataType
) -> tuple[Array, list[Array]]:
    """The buffer of a side, "send" or "recv", and a piece of it for each rank."""

    def sizes(sequence: Any, name: str) -> list[int]:
        return [as_size(n, f"an entry of {name}") for n in entries(sequence, ranks, name)]

    pairs = zip(sizes(starts, f"{side}Displs"), sizes(counts, f"{side}Counts"), strict=True)
    spans = [(start, start + count) if count else (0, 0) for start, count in pairs]
    if side == "recv" and any(a[1] > b[0] for a, b in pairwise(sorted(spans))):
        raise bad_parameter("recvCounts and recvDispls give pieces that overlap")
    end = max(stop for _, stop in spans)
    memory, size = buffer(item, f"{side}Buf", end, kind, writable=side == "recv"), ITEM_BYTES[kind]
    return memory, [memory[start * size : stop * size] for start, stop in spans]
