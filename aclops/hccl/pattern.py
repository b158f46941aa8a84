"""A collective without its buffers: which bytes go to each rank, and which come from it."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, NamedTuple

from aclops.core.status import bad_parameter
from aclops.executor.errors import as_size
from aclops.hccl.arguments import entries
from aclops.hccl.constants import ITEM_BYTES, HcclDataType

EMPTY = slice(0, 0)


class Side(NamedTuple):
    """A buffer, and a piece of its bytes for each rank."""

    elements: int | None  # None if it is not looked at
    pieces: list[slice]


class Pattern(NamedTuple):
    kind: HcclDataType
    send: Side
    receive: Side
    op: int | None = None  # if the pieces received are combined
    root: int = 0
    is_uniform: bool = True  # whether all ranks know that all pieces have one length or none
    buffers: tuple[str, str] = "sendBuf", "recvBuf"


def length(piece: slice) -> int:
    return int(piece.stop - piece.start)


def unused(ranks: int) -> Side:
    return Side(None, [EMPTY] * ranks)


def whole(count: int, kind: HcclDataType, ranks: int, only: int | None = None) -> Side:
    """All of the buffer, for every rank or for one."""
    piece = slice(0, count * ITEM_BYTES[kind])
    return Side(count, [piece if only in (None, k) else EMPTY for k in range(ranks)])


def equal_pieces(count: int, kind: HcclDataType, ranks: int) -> Side:
    size = count * ITEM_BYTES[kind]
    return Side(count * ranks, [slice(k * size, (k + 1) * size) for k in range(ranks)])


def listed_pieces(side: str, counts: Any, starts: Any, kind: HcclDataType, ranks: int) -> Side:
    """`side` is "send" or "recv"."""

    def sizes(sequence: Any, name: str) -> list[int]:
        return [as_size(n, f"an entry of {name}") for n in entries(sequence, ranks, name)]

    pairs = zip(sizes(starts, f"{side}Displs"), sizes(counts, f"{side}Counts"), strict=True)
    spans = [(start, start + count) if count else (0, 0) for start, count in pairs]
    if side == "recv" and any(a[1] > b[0] for a, b in pairwise(sorted(spans))):
        raise bad_parameter("recvCounts and recvDispls give pieces that overlap")
    size = ITEM_BYTES[kind]
    pieces = [slice(start * size, stop * size) for start, stop in spans]
    return Side(max(stop for _, stop in spans), pieces)
