"""The first message of a collective. Every rank sees every header, so all go on or all fail,
before any buffer is touched. A small collective's data follows its header in the same message."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.core.status import AclError, bad_parameter
from aclops.hccl import wire
from aclops.hccl.communicator import HEADER, LEFT, REFUSED, Communicator
from aclops.hccl.constants import ITEM_BYTES, HcclDataType, HcclReduceOp
from aclops.hccl.pattern import Pattern, length

NAMES = (
    "HcclAllReduce", "HcclReduce", "HcclBroadcast", "HcclAllGather", "HcclAllGatherV",
    "HcclReduceScatter", "HcclReduceScatterV", "HcclScatter", "HcclAlltoAll", "HcclAlltoAllV",
)  # fmt: skip
# A header is a state and these words, then the bytes sent to each rank and expected from each.
_FIELDS: dict[str, Callable[[int], object]] = {
    "the number of collectives before": int,
    "the call": NAMES.__getitem__,
    "dataType": lambda number: HcclDataType(number).name,
    "op": lambda number: HcclReduceOp(number).name,
    "root": int,
}
_SIZES = 1 + len(_FIELDS)
STAMP = struct.Struct("2q")  # the first two words, which change from call to call
EAGER_BYTES = 1 << 14  # the most that follow a header

Requests = tuple[list[Any], list[Any]]  # sends and receives


def header_bytes(ranks: int) -> int:
    return 8 * (_SIZES + 2 * ranks)


def description(name: str, pattern: Pattern) -> bytes:
    """A header after its stamp."""
    sizes = map(length, (*pattern.send.pieces, *pattern.receive.pieces))
    fields = NAMES.index(name), pattern.kind, pattern.op or 0, pattern.root
    return np.array([*fields, *sizes], np.int64).tobytes()


def letters(comm: Communicator) -> list[bytearray]:
    """The last first message from each rank. Each has room for any that may come."""
    if not comm.letters:
        comm.letters = [bytearray(header_bytes(comm.size) + EAGER_BYTES) for _ in comm.members]
    return comm.letters


def await_all(comm: Communicator, requests: Requests) -> None:
    rows = comm.letters
    comm.wire.wait(*requests, "the other ranks", check=lambda: any(r[0] == LEFT for r in rows))


def agree(comm: Communicator, own: bytes) -> None:
    link, rows = comm.wire, letters(comm)
    receives = [link.receive(rows[k], k, HEADER) for k in comm.peers]
    await_all(comm, ([link.send(own, k, HEADER) for k in comm.peers], receives))
    compare(comm, own)


def excuse(comm: Communicator) -> None:
    """Takes the turn of a call that was refused."""
    agree(comm, STAMP.pack(REFUSED, 0).ljust(header_bytes(comm.size), b"\0"))


def compare(comm: Communicator, own: bytes) -> None:
    """Raises unless the headers that have come agree with this rank's."""
    comm.letters[comm.rank][: len(own)] = own
    table = np.array([np.frombuffer(row, np.int64, len(own) // 8) for row in comm.letters])
    rows = table.tolist()
    for k, row in enumerate(rows):
        if row[0] == LEFT:
            raise comm.lose(k)
    for k, row in enumerate(rows):
        if row[0] == REFUSED:
            raise was_refused(k)
    for k, row in enumerate(rows):
        if row[:_SIZES] != rows[0][:_SIZES]:
            name, first, other = next(
                (name, show(a), show(b))
                for (name, show), a, b in zip(_FIELDS.items(), rows[0][1:], row[1:], strict=False)
                if a != b
            )
            raise bad_parameter(f"{name} is {first} on rank 0, but {other} on rank {k}")
    sent, expected = table[:, _SIZES : _SIZES + comm.size], table[:, _SIZES + comm.size :].T
    if sent.tolist() != expected.tolist():
        source, target = np.argwhere(sent != expected)[0]
        size = ITEM_BYTES[rows[0][3]]
        raise bad_parameter(
            f"rank {source} has {sent[source, target] // size} elements for rank {target}, "
            f"which expects {expected[source, target] // size}"
        )


def was_refused(rank: int) -> AclError:
    return wire.failure(f"the call of rank {rank} was refused, or its stream has stopped")
