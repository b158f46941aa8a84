"""Transfers between two ranks. Each is a header, then a message with the data."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from aclops.acl.convention import live, member, status_only
from aclops.core.dtypes import Array
from aclops.core.status import AclError, bad_parameter
from aclops.executor.errors import as_size
from aclops.executor.stream import Stream
from aclops.hccl import wire
from aclops.hccl.arguments import as_rank, as_type, buffer, entries
from aclops.hccl.communicator import (
    LEFT,
    PAIR_DATA,
    PAIR_HEADER,
    READY,
    REFUSED,
    Communicator,
)
from aclops.hccl.constants import ITEM_BYTES, HcclDataType, HcclSendRecvType
from aclops.hccl.exchange import was_refused

_SEND, _RECV = HcclSendRecvType

Lane = tuple[HcclSendRecvType, int]  # a direction and a peer


class _Item(NamedTuple):
    direction: HcclSendRecvType
    peer: int
    kind: HcclDataType
    data: Array


def _excuse(comm: Communicator, lanes: Sequence[Lane]) -> None:
    """In place of refused items. It waits for nothing."""
    link = comm.wire
    for direction, peer in lanes:
        if peer != comm.rank:
            post = link.send if direction is _SEND else link.receive
            words = np.array([REFUSED, 0, 0], np.int64)
            wire.let_go([post(words, peer, PAIR_HEADER), post(wire.NOTHING, peer, PAIR_DATA)])


def refuse_pairs(comm: Communicator, lanes: Sequence[Lane]) -> None:
    comm.refuse(lanes, partial(_excuse, comm, lanes))


def _mismatch(item: _Item, state: int, kind: int, size: int) -> AclError | None:
    if state == REFUSED:
        return was_refused(item.peer)
    if (kind, size) == (item.kind, item.data.size):
        return None
    return bad_parameter(
        f"rank {item.peer} sent {size // ITEM_BYTES[kind]} elements of {HcclDataType(kind).name}, "
        f"but {item.data.size // ITEM_BYTES[item.kind]} of {item.kind.name} were expected"
    )


def _own_pairs(comm: Communicator, items: Sequence[_Item]) -> list[tuple[Array, Array]]:
    """What this rank sends to itself."""
    own = [item for item in items if item.peer == comm.rank]
    sends, receives = ([item for item in own if item.direction is way] for way in (_SEND, _RECV))
    if [(i.kind, i.data.size) for i in sends] != [(i.kind, i.data.size) for i in receives]:
        raise bad_parameter(
            f"the peer is this rank, {comm.rank}, which needs a send and a receive "
            "of the same count and type in one HcclBatchSendRecv"
        )
    return [(send.data, receive.data) for send, receive in zip(sends, receives, strict=True)]


def _transfer(comm: Communicator, items: Sequence[_Item]) -> None:
    link, targets = comm.wire, [item.data for item in items if item.direction is _RECV]
    items = [
        item._replace(data=item.data.copy())
        if item.direction is _SEND and any(np.may_share_memory(item.data, t) for t in targets)
        else item
        for item in items
    ]
    for source, target in _own_pairs(comm, items):
        target[:] = source
    sends: list[tuple[Any, int]] = []
    awaited: list[tuple[Any, Array, _Item]] = []
    for item in (item for item in items if item.peer != comm.rank):
        words = np.array([READY, item.kind, item.data.size], np.int64)
        if item.direction is _SEND:
            sends.append((link.send(words, item.peer, PAIR_HEADER), item.peer))
            sends.append((link.send(item.data, item.peer, PAIR_DATA), item.peer))
        else:
            awaited.append((link.receive(words, item.peer, PAIR_HEADER), words, item))
    requests, receives, failures = [request for request, _ in sends], [], []

    def take_headers() -> bool:
        """Those of one peer are taken in order, and no peer waits for another's."""
        silent: set[int] = set()
        for entry in list(awaited):
            request, words, item = entry
            if item.peer in silent or not request.Test():
                silent.add(item.peer)
                continue
            del awaited[next(k for k, other in enumerate(awaited) if other is entry)]
            if words[0] == LEFT:
                raise comm.lose(item.peer)
            if failure := _mismatch(item, *words.tolist()):
                failures.append(failure)
                wire.let_go([link.receive(wire.NOTHING, item.peer, PAIR_DATA)])
            else:
                receives.append(link.receive(item.data, item.peer, PAIR_DATA))
        return not awaited

    try:
        wire.until(take_headers, link.seconds, "a peer to send")
        link.wait([], receives, "data", is_flowing=True)
        link.wait(requests, [], "a peer to receive", check=comm.watch(sends))
    finally:
        if awaited or any(requests) or any(receives):
            wire.cancel([*receives, *(entry[0] for entry in awaited)])
            wire.let_go(requests)
    if failures:
        raise failures[0]


def _lane(comm: Communicator, direction: Any, peer: Any, name: str) -> Lane:
    return member(direction, HcclSendRecvType, "an item's type"), as_rank(peer, comm.size, name)


def _queue(name: str, comm: Communicator, stream: Any, given: Sequence[Any], peer: str) -> None:
    """An item is (direction, buf, count, dataType, peer), and `peer` is the name of the last."""
    lanes, items = [], []
    for entry in given:
        with suppress(AclError):
            direction, *_, rank = entries(entry, 5, "an item")
            lanes.append(_lane(comm, direction, rank, peer))
    try:
        target = comm.stream(stream)
        for entry in given:
            direction, buf, count, dataType, rank = entries(entry, 5, "an item")
            (direction, rank), kind = _lane(comm, direction, rank, peer), as_type(dataType)
            data = buffer(buf, "buf", as_size(count, "count"), kind, writable=direction is _RECV)
            items.append(_Item(direction, rank, kind, data))
        _own_pairs(comm, items)
        targets = [item.data for item in items if item.direction is _RECV]
        if any(np.may_share_memory(a, b) for a, b in combinations(targets, 2)):
            raise bad_parameter("the buffers of two receives overlap")
    except AclError:
        refuse_pairs(comm, lanes)
        raise
    sources = [item.data for item in items if item.direction is _SEND]
    work, excuse = partial(_transfer, comm, items), partial(_excuse, comm, lanes)
    comm.queue(name, lanes, target, work, excuse, sources, targets)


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
    given = entries(items, as_size(nItems, "nItems"), "items")
    _queue("HcclBatchSendRecv", comm, stream, given, "an item's peer")
