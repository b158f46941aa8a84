"""The calls that transfer between two ranks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from aclops.acl.convention import live, member, status_only
from aclops.core.status import AclError, bad_parameter
from aclops.executor.errors import as_size
from aclops.executor.stream import Stream
from aclops.hccl.arguments import as_rank, as_type, buffer, entries
from aclops.hccl.communicator import Communicator, Lane
from aclops.hccl.constants import HcclSendRecvType
from aclops.hccl.handshake import Item, excuse, own_pairs, transfer

_SEND, _RECV = HcclSendRecvType


def refuse_pairs(comm: Communicator, lanes: Sequence[Lane]) -> None:
    comm.refuse(lanes, partial(excuse, comm, lanes))


def _lane(comm: Communicator, direction: Any, peer: Any, name: str) -> tuple[HcclSendRecvType, int]:
    return member(direction, HcclSendRecvType, "an item's type"), as_rank(peer, comm.size, name)


def _legible_lanes(comm: Communicator, given: Sequence[Any]) -> list[Lane]:
    """Those of all the items that have one, whatever else is wrong with them."""
    lanes: list[Lane] = []
    for entry in given:
        with suppress(AclError):
            direction, *_, rank = entries(entry, 5, "an item")
            lanes.append(_lane(comm, direction, rank, "peer"))
    return lanes


def _queue(name: str, comm: Communicator, stream: Any, given: Sequence[Any], peer: str) -> None:
    """An item is (direction, buf, count, dataType, peer), and `peer` is the name of the last."""
    lanes, items = _legible_lanes(comm, given), []
    try:
        target = comm.stream(stream)
        for entry in given:
            direction, buf, count, dataType, rank = entries(entry, 5, "an item")
            (direction, rank), kind = _lane(comm, direction, rank, peer), as_type(dataType)
            data = buffer(buf, "buf", as_size(count, "count"), kind, writable=direction is _RECV)
            items.append(Item(direction, rank, kind, data))
        own_pairs(comm, items)
        targets = [item.data for item in items if item.direction is _RECV]
        if any(np.may_share_memory(a, b) for a, b in combinations(targets, 2)):
            raise bad_parameter("the buffers of two receives overlap")
    except (AclError, MemoryError):
        refuse_pairs(comm, lanes)
        raise
    sources = [item.data for item in items if item.direction is _SEND]
    work = partial(transfer, comm, items)
    comm.queue(name, lanes, target, work, partial(excuse, comm, lanes), sources, targets)


@status_only
def HcclSend(
    buf: Any, count: int, dataType: int, destRank: int, comm: Communicator, stream: Stream | None
) -> None:
    """It may hold the stream until the peer receives. Use HcclBatchSendRecv for an exchange."""
    item = _SEND, buf, count, dataType, destRank
    _queue("HcclSend", live(comm, Communicator, "comm"), stream, [item], "destRank")


@status_only
def HcclRecv(
    buf: Any, count: int, dataType: int, srcRank: int, comm: Communicator, stream: Stream | None
) -> None:
    """Takes the peer's next send, which must have this count and type."""
    item = _RECV, buf, count, dataType, srcRank
    _queue("HcclRecv", live(comm, Communicator, "comm"), stream, [item], "srcRank")


@status_only
def HcclBatchSendRecv(
    items: Sequence[Any], nItems: int, comm: Communicator, stream: Stream | None
) -> None:
    """Runs all the items at once. One is (HCCL_SEND or HCCL_RECV, buf, count, dataType, peer)."""
    live(comm, Communicator, "comm")
    try:
        given = entries(items, as_size(nItems, "nItems"), "items")
    except AclError:
        refuse_pairs(comm, _legible_lanes(comm, items if isinstance(items, list | tuple) else ()))
        raise
    _queue("HcclBatchSendRecv", comm, stream, given, "an item's peer")
