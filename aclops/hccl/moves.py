"""The collectives that only move data. Counts are in elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aclops.acl.convention import status_only
from aclops.core.dtypes import Array
from aclops.core.status import bad_parameter
from aclops.executor.errors import as_size
from aclops.executor.stream import Stream
from aclops.hccl.arguments import (
    as_rank,
    as_type,
    buffer,
    equal_pieces,
    listed_pieces,
    only,
    to_receive,
    to_send,
)
from aclops.hccl.communicator import Communicator
from aclops.hccl.constants import HcclDataType
from aclops.hccl.exchange import (
    Collective,
    copying,
    is_same,
    queue_collective,
    staged,
)
from aclops.hccl.wire import NOTHING


def _copied(
    comm: Communicator, kind: HcclDataType, sends: Sequence[Array], receives: Sequence[Array],
    root: int = 0,
) -> Collective:  # fmt: skip
    return Collective(kind, sends, receives, copying(comm, sends, receives), root=root)


@status_only
def HcclBroadcast(
    buf: Any, count: int, dataType: int, root: int, comm: Communicator, stream: Stream | None
) -> None:
    """Every rank gets the root's buffer."""

    def prepare() -> Collective:
        kind, rank = as_type(dataType), as_rank(root, comm.size, "root")
        memory = buffer(buf, "buf", as_size(count, "count"), kind, writable=rank != comm.rank)
        sends = [memory if rank == comm.rank else NOTHING] * comm.size
        return _copied(comm, kind, sends, only(comm.size, rank, memory), rank)

    queue_collective("HcclBroadcast", comm, stream, prepare)


def _gathered(
    comm: Communicator, kind: HcclDataType, source: Array, out: Array, pieces: Sequence[Array]
) -> Collective:
    def build(own: Array) -> Collective:
        return _copied(comm, kind, [own] * comm.size, pieces)

    return staged(source, out, build, is_safe=is_same(source, pieces[comm.rank]))


@status_only
def HcclAllGather(
    sendBuf: Any, recvBuf: Any, sendCount: int, dataType: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Every rank gets the buffers of all, in rank order."""

    def prepare() -> Collective:
        kind, count = as_type(dataType), as_size(sendCount, "sendCount")
        source, out = to_send(sendBuf, count, kind), to_receive(recvBuf, count * comm.size, kind)
        return _gathered(comm, kind, source, out, equal_pieces(out, comm.size))

    queue_collective("HcclAllGather", comm, stream, prepare)


@status_only
def HcclAllGatherV(
    sendBuf: Any, sendCount: int, recvBuf: Any, recvCounts: Any, recvDispls: Any, dataType: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Like HcclAllGather, with a count and a place for each rank."""

    def prepare() -> Collective:
        kind = as_type(dataType)
        source = to_send(sendBuf, as_size(sendCount, "sendCount"), kind)
        out, pieces = listed_pieces(recvBuf, "recv", recvCounts, recvDispls, comm.size, kind)
        return _gathered(comm, kind, source, out, pieces)

    queue_collective("HcclAllGatherV", comm, stream, prepare)


@status_only
def HcclScatter(
    sendBuf: Any, recvBuf: Any, recvCount: int, dataType: int, root: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Rank k gets piece k of the root's buffer. The other ranks' `sendBuf` is not looked at."""

    def prepare() -> Collective:
        kind, count = as_type(dataType), as_size(recvCount, "recvCount")
        rank, out = as_rank(root, comm.size, "root"), to_receive(recvBuf, count, kind)
        source = to_send(sendBuf, count * comm.size, kind) if rank == comm.rank else NOTHING
        # The root copies its own piece last, so any overlap is safe.
        return _copied(
            comm, kind, equal_pieces(source, comm.size), only(comm.size, rank, out), rank
        )

    queue_collective("HcclScatter", comm, stream, prepare)


def _one_type(sendType: Any, recvType: Any) -> HcclDataType:
    sent, received = as_type(sendType, "sendType"), as_type(recvType, "recvType")
    if sent is not received:
        raise bad_parameter(f"recvType is {received.name}, but must be the sendType, {sent.name}")
    return sent


@status_only
def HcclAlltoAll(
    sendBuf: Any, sendCount: int, sendType: int, recvBuf: Any, recvCount: int, recvType: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Piece k of `sendBuf` goes to rank k, and piece k of `recvBuf` comes from it."""

    def prepare() -> Collective:
        kind, ranks = _one_type(sendType, recvType), comm.size
        source = to_send(sendBuf, as_size(sendCount, "sendCount") * ranks, kind)
        out = to_receive(recvBuf, as_size(recvCount, "recvCount") * ranks, kind)
        pieces = equal_pieces(out, ranks)
        return staged(source, out, lambda x: _copied(comm, kind, equal_pieces(x, ranks), pieces))

    queue_collective("HcclAlltoAll", comm, stream, prepare)


@status_only
def HcclAlltoAllV(
    sendBuf: Any, sendCounts: Any, sendDispls: Any, sendType: int,
    recvBuf: Any, recvCounts: Any, recvDispls: Any, recvType: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Like HcclAlltoAll, with a count and a place for each piece."""

    def prepare() -> Collective:
        kind = _one_type(sendType, recvType)
        out, pieces = listed_pieces(recvBuf, "recv", recvCounts, recvDispls, comm.size, kind)

        def cut(item: Any) -> tuple[Array, list[Array]]:
            return listed_pieces(item, "send", sendCounts, sendDispls, comm.size, kind)

        return staged(cut(sendBuf)[0], out, lambda x: _copied(comm, kind, cut(x)[1], pieces))

    queue_collective("HcclAlltoAllV", comm, stream, prepare)
