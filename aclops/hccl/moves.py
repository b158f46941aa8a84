"""The collectives that only move data. Counts are in elements."""

from __future__ import annotations

from typing import Any

from aclops.acl.convention import status_only
from aclops.core.status import bad_parameter
from aclops.executor.errors import as_size
from aclops.executor.stream import Stream
from aclops.hccl.arguments import as_rank, as_type
from aclops.hccl.collective import launch
from aclops.hccl.communicator import Communicator
from aclops.hccl.constants import HcclDataType
from aclops.hccl.pattern import EMPTY, Pattern, equal_pieces, listed_pieces, unused, whole


def _broadcast(comm: Communicator, count: Any, dataType: Any, root: Any) -> Pattern:
    kind, root, count = as_type(dataType), as_rank(root, comm.size, "root"), as_size(count, "count")
    if root == comm.rank:
        source, out = whole(count, kind, comm.size), unused(comm.size)
        source.pieces[root] = EMPTY
    else:
        source, out = unused(comm.size), whole(count, kind, comm.size, root)
    return Pattern(kind, source, out, root=root, buffers=("buf", "buf"))


@status_only
def HcclBroadcast(
    buf: Any, count: int, dataType: int, root: int, comm: Communicator, stream: Stream | None
) -> None:
    """Every rank gets the root's buffer."""
    launch("HcclBroadcast", comm, stream, buf, buf, _broadcast, count, dataType, root)


def _all_gather(comm: Communicator, sendCount: Any, dataType: Any) -> Pattern:
    kind, count = as_type(dataType), as_size(sendCount, "sendCount")
    return Pattern(kind, whole(count, kind, comm.size), equal_pieces(count, kind, comm.size))


@status_only
def HcclAllGather(
    sendBuf: Any, recvBuf: Any, sendCount: int, dataType: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Every rank gets the buffers of all, in rank order."""
    launch("HcclAllGather", comm, stream, sendBuf, recvBuf, _all_gather, sendCount, dataType)


@status_only
def HcclAllGatherV(
    sendBuf: Any, sendCount: int, recvBuf: Any, recvCounts: Any, recvDispls: Any, dataType: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Like HcclAllGather, with a count and a place for each rank."""

    def plan(comm: Communicator) -> Pattern:
        kind = as_type(dataType)
        source = whole(as_size(sendCount, "sendCount"), kind, comm.size)
        out = listed_pieces("recv", recvCounts, recvDispls, kind, comm.size)
        return Pattern(kind, source, out, is_uniform=False)

    launch("HcclAllGatherV", comm, stream, sendBuf, recvBuf, plan)


def _scatter(comm: Communicator, recvCount: Any, dataType: Any, root: Any) -> Pattern:
    kind, count = as_type(dataType), as_size(recvCount, "recvCount")
    root = as_rank(root, comm.size, "root")
    source = equal_pieces(count, kind, comm.size) if root == comm.rank else unused(comm.size)
    return Pattern(kind, source, whole(count, kind, comm.size, root), root=root)


@status_only
def HcclScatter(
    sendBuf: Any, recvBuf: Any, recvCount: int, dataType: int, root: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Rank k gets piece k of the root's buffer. The other ranks' `sendBuf` is not looked at."""
    launch("HcclScatter", comm, stream, sendBuf, recvBuf, _scatter, recvCount, dataType, root)


def _one_type(sendType: Any, recvType: Any) -> HcclDataType:
    sent, received = as_type(sendType, "sendType"), as_type(recvType, "recvType")
    if sent is not received:
        raise bad_parameter(f"recvType is {received.name}, but must be the sendType, {sent.name}")
    return sent


def _all_to_all(
    comm: Communicator, sendCount: Any, sendType: Any, recvCount: Any, recvType: Any
) -> Pattern:
    kind = _one_type(sendType, recvType)
    source = equal_pieces(as_size(sendCount, "sendCount"), kind, comm.size)
    return Pattern(kind, source, equal_pieces(as_size(recvCount, "recvCount"), kind, comm.size))


@status_only
def HcclAlltoAll(
    sendBuf: Any, sendCount: int, sendType: int, recvBuf: Any, recvCount: int, recvType: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Piece k of `sendBuf` goes to rank k, and piece k of `recvBuf` comes from it."""
    settings = sendCount, sendType, recvCount, recvType
    launch("HcclAlltoAll", comm, stream, sendBuf, recvBuf, _all_to_all, *settings)


@status_only
def HcclAlltoAllV(
    sendBuf: Any, sendCounts: Any, sendDispls: Any, sendType: int,
    recvBuf: Any, recvCounts: Any, recvDispls: Any, recvType: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Like HcclAlltoAll, with a count and a place for each piece."""

    def plan(comm: Communicator) -> Pattern:
        kind = _one_type(sendType, recvType)
        out = listed_pieces("recv", recvCounts, recvDispls, kind, comm.size)
        source = listed_pieces("send", sendCounts, sendDispls, kind, comm.size)
        return Pattern(kind, source, out, is_uniform=False)

    launch("HcclAlltoAllV", comm, stream, sendBuf, recvBuf, plan)
