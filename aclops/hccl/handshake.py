"""What a transfer between two ranks does when its turn comes.

The sender sends a header, which carries small data with it. Larger data goes only once the
receiver has answered that it has a buffer for it, so no message meets a buffer that is too short,
and a send that has given up delivers nothing later.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import AclError, bad_parameter
from aclops.hccl import wire
from aclops.hccl.communicator import (
    LEFT,
    PAIR_ANSWER,
    PAIR_DATA,
    PAIR_HEADER,
    READY,
    REFUSED,
    Communicator,
    Lane,
)
from aclops.hccl.constants import ITEM_BYTES, HcclDataType, HcclSendRecvType
from aclops.hccl.headers import was_refused

_SEND, _RECV = HcclSendRecvType
_HEADER_BYTES = 24  # a state, the type, and the bytes of the data
_SMALL_BYTES = 1 << 16


class Item(NamedTuple):
    direction: HcclSendRecvType
    peer: int
    kind: HcclDataType
    data: Array


def _send_header(comm: Communicator, peer: int, state: int, kind: int, data: Array) -> Any:
    words = np.array([state, kind, data.size], np.int64).view(np.uint8)
    message = np.concatenate([words, data]) if data.size <= _SMALL_BYTES else words
    return comm.wire.send(message, peer, PAIR_HEADER)


def _await_header(comm: Communicator, peer: int) -> tuple[Any, Array]:
    room = np.empty(_HEADER_BYTES + _SMALL_BYTES, np.uint8)
    return comm.wire.receive(room, peer, PAIR_HEADER), room


def _answer(comm: Communicator, peer: int, state: int) -> None:
    words = np.array([state, comm.passed[_RECV, peer]], np.int64)
    wire.let_go([comm.wire.send(words, peer, PAIR_ANSWER)])


def excuse(comm: Communicator, lanes: Sequence[Lane]) -> None:
    """In place of refused items. It waits for nothing."""
    for direction, peer in lanes:
        if peer == comm.rank:
            continue
        if direction is _SEND:
            wire.let_go([_send_header(comm, peer, REFUSED, 0, wire.NOTHING)])
        else:
            wire.let_go([_await_header(comm, peer)[0]])
            _answer(comm, peer, REFUSED)
        comm.passed[direction, peer] += 1


def _mismatch(item: Item, state: int, kind: int, size: int) -> AclError | None:
    if state == REFUSED:
        return was_refused(item.peer)
    if (kind, size) == (item.kind, item.data.size):
        return None
    return bad_parameter(
        f"rank {item.peer} sent {size // ITEM_BYTES[kind]} elements of {HcclDataType(kind).name}, "
        f"but {item.data.size // ITEM_BYTES[item.kind]} of {item.kind.name} were expected"
    )


def own_pairs(comm: Communicator, items: Sequence[Item]) -> list[tuple[Array, Array]]:
    """What this rank sends to itself."""
    own = [item for item in items if item.peer == comm.rank]
    sends, receives = ([item for item in own if item.direction is way] for way in (_SEND, _RECV))
    if [(i.kind, i.data.size) for i in sends] != [(i.kind, i.data.size) for i in receives]:
        raise bad_parameter(
            f"the peer is this rank, {comm.rank}, which needs a send and a receive "
            "of the same count and type in one HcclBatchSendRecv"
        )
    return [(send.data, receive.data) for send, receive in zip(sends, receives, strict=True)]


class _Batch:
    """Items that run at once. Those of one lane go in order, and no lane waits for another."""

    def __init__(self, comm: Communicator) -> None:
        self.comm = comm
        self.failures: list[AclError] = []
        # By peer: each item, the request for its header, and the send's number or the header.
        self.offered: defaultdict[int, deque[tuple[Item, Any, int]]] = defaultdict(deque)
        self.awaited: defaultdict[int, deque[tuple[Item, Any, Array]]] = defaultdict(deque)
        # All the requests, each with its peer.
        self.sends: list[tuple[Any, int]] = []
        self.receives: list[tuple[Any, int]] = []

    def start(self, item: Item) -> None:
        comm, peer = self.comm, item.peer
        if item.direction is _SEND:
            request = _send_header(comm, peer, READY, item.kind, item.data)
            self.sends.append((request, peer))
            self.offered[peer].append((item, request, comm.passed[_SEND, peer]))
            comm.passed[_SEND, peer] += 1
        else:
            request, room = _await_header(comm, peer)
            self.receives.append((request, peer))
            self.awaited[peer].append((item, request, room))

    def has_agreed(self) -> bool:
        for peer, awaited in self.awaited.items():
            while awaited and awaited[0][1].Test():
                item, _, room = awaited.popleft()
                self._take(item, room)
                self.comm.passed[_RECV, peer] += 1
        for peer, offered in self.offered.items():
            self._read_answers(peer)
            while offered and self._give(*offered[0]):
                self.comm.answers.pop((peer, offered.popleft()[2]), None)
        return not (any(self.awaited.values()) or any(self.offered.values()))

    def _take(self, item: Item, room: Array) -> None:
        comm, peer = self.comm, item.peer
        state, kind, size = room[:_HEADER_BYTES].view(np.int64).tolist()
        if state == LEFT:
            raise comm.lose(peer)
        if failure := _mismatch(item, state, kind, size):
            self.failures.append(failure)
        elif size <= _SMALL_BYTES:
            item.data[:] = room[_HEADER_BYTES:][:size]
        else:
            for part in wire.parts(item.data):
                self.receives.append((comm.wire.receive(part, peer, PAIR_DATA), peer))
        if size > _SMALL_BYTES:
            _answer(comm, peer, REFUSED if failure else READY)

    def _read_answers(self, peer: int) -> None:
        """A refused receive answers unasked, so some are for sends that are over or yet to come."""
        comm, offered = self.comm, self.offered[peer]
        while offered and (answer := comm.wire.take(2, peer, PAIR_ANSWER)):
            state, number = answer
            if state == LEFT:
                comm.last_counts[peer] = number
            elif number >= offered[0][2]:
                comm.answers[peer, number] = state == READY

    def _give(self, item: Item, header: Any, number: int) -> bool:
        """Sends the data if the peer has asked for it, and says whether that is settled."""
        comm, peer = self.comm, item.peer
        if number >= comm.last_counts.get(peer, number + 1):
            raise comm.lose(peer)
        if item.data.size <= _SMALL_BYTES:
            return bool(header.Test())
        if is_wanted := comm.answers.get((peer, number)):
            for part in wire.parts(item.data):
                self.sends.append((comm.wire.send(part, peer, PAIR_DATA), peer))
        return is_wanted is not None


def transfer(comm: Communicator, items: Sequence[Item]) -> None:
    targets = [item.data for item in items if item.direction is _RECV]
    items = [
        item._replace(data=item.data.copy())
        if item.direction is _SEND and any(np.may_share_memory(item.data, t) for t in targets)
        else item
        for item in items
    ]
    for source, target in own_pairs(comm, items):
        target[:] = source
    link, batch = comm.wire, _Batch(comm)
    try:
        for item in items:
            if item.peer != comm.rank:
                batch.start(item)
        check = comm.watch(batch.sends)
        wire.until(lambda: batch.has_agreed() or check(), link.seconds, "a peer to send or receive")
    except BaseException:
        wire.cancel(request for request, _ in batch.receives)
        wire.let_go(request for request, _ in batch.sends)
        raise
    comm.flow(batch.sends, batch.receives)
    if batch.failures:
        raise batch.failures[0]
