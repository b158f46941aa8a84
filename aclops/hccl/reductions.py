"""The collectives that combine data. Counts are in elements."""

from __future__ import annotations

from typing import Any

from aclops.acl.convention import member, status_only
from aclops.executor.errors import as_size
from aclops.executor.stream import Stream
from aclops.hccl.arguments import as_rank, as_type
from aclops.hccl.collective import launch
from aclops.hccl.communicator import Communicator
from aclops.hccl.constants import HcclReduceOp
from aclops.hccl.pattern import Pattern, equal_pieces, listed_pieces, unused, whole


def _all_reduce(comm: Communicator, count: Any, dataType: Any, op: Any) -> Pattern:
    kind = as_type(dataType)
    side = whole(as_size(count, "count"), kind, comm.size)
    return Pattern(kind, side, side, member(op, HcclReduceOp, "op"))


@status_only
def HcclAllReduce(
    sendBuf: Any, recvBuf: Any, count: int, dataType: int, op: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Every rank gets the reduction of all, with the same bits."""
    launch("HcclAllReduce", comm, stream, sendBuf, recvBuf, _all_reduce, count, dataType, op)


def _reduce(comm: Communicator, count: Any, dataType: Any, op: Any, root: Any) -> Pattern:
    root, kind, count = as_rank(root, comm.size, "root"), as_type(dataType), as_size(count, "count")
    out = whole(count, kind, comm.size) if root == comm.rank else unused(comm.size)
    op = member(op, HcclReduceOp, "op")
    return Pattern(kind, whole(count, kind, comm.size, root), out, op, root)


@status_only
def HcclReduce(
    sendBuf: Any, recvBuf: Any, count: int, dataType: int, op: int, root: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """The root gets the reduction of all. The other ranks' `recvBuf` is not looked at."""
    launch("HcclReduce", comm, stream, sendBuf, recvBuf, _reduce, count, dataType, op, root)


def _reduce_scatter(comm: Communicator, recvCount: Any, dataType: Any, op: Any) -> Pattern:
    kind, count = as_type(dataType), as_size(recvCount, "recvCount")
    op = member(op, HcclReduceOp, "op")
    return Pattern(kind, equal_pieces(count, kind, comm.size), whole(count, kind, comm.size), op)


@status_only
def HcclReduceScatter(
    sendBuf: Any, recvBuf: Any, recvCount: int, dataType: int, op: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Rank k gets piece k of the reduction of all."""
    settings = recvCount, dataType, op
    launch("HcclReduceScatter", comm, stream, sendBuf, recvBuf, _reduce_scatter, *settings)


@status_only
def HcclReduceScatterV(
    sendBuf: Any, sendCounts: Any, sendDispls: Any, recvBuf: Any, recvCount: int, dataType: int,
    op: int, comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Like HcclReduceScatter, with a count and a place for each rank."""

    def plan(comm: Communicator) -> Pattern:
        kind = as_type(dataType)
        out = whole(as_size(recvCount, "recvCount"), kind, comm.size)
        source = listed_pieces("send", sendCounts, sendDispls, kind, comm.size)
        return Pattern(kind, source, out, member(op, HcclReduceOp, "op"), is_uniform=False)

    launch("HcclReduceScatterV", comm, stream, sendBuf, recvBuf, plan)
