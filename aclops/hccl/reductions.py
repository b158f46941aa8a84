"""The collectives that combine data. Counts are in elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from aclops.acl.convention import member, status_only
from aclops.core.dtypes import Array
from aclops.executor.errors import as_size
from aclops.executor.stream import Stream
from aclops.hccl.arguments import (
    as_rank,
    as_type,
    equal_pieces,
    listed_pieces,
    only,
    to_receive,
    to_send,
)
from aclops.hccl.communicator import Communicator
from aclops.hccl.constants import HcclDataType, HcclReduceOp
from aclops.hccl.exchange import (
    Collective,
    is_same,
    queue_collective,
    reducing,
    staged,
    swap,
)
from aclops.hccl.wire import NOTHING

# Up to this many bytes from all the peers, a reduction saves a round by not sharing the work.
_WHOLE_BYTES = 1 << 16


def _scattered(
    comm: Communicator, kind: HcclDataType, sends: Sequence[Array], out: Array, op: Any
) -> Collective:
    op = member(op, HcclReduceOp, "op")
    return Collective(kind, sends, [out] * comm.size, reducing(comm, sends, out, kind, op), op)


def _reduction(
    comm: Communicator, sendBuf: Any, recvBuf: Any, count: Any, dataType: Any, op: Any,
    root: int | None,
) -> Collective:  # fmt: skip
    """To the root, or to all the ranks."""
    kind, count, op = as_type(dataType), as_size(count, "count"), member(op, HcclReduceOp, "op")
    wants = root in (None, comm.rank)
    given, out = (
        to_send(sendBuf, count, kind),
        to_receive(recvBuf, count, kind) if wants else NOTHING,
    )

    def shares(memory: Array) -> list[Array]:
        size = -(-given.size // (64 * comm.size)) * 64
        return [memory[k * size : (k + 1) * size] for k in range(comm.size)]

    def build(source: Array) -> Collective:
        sends = [source] * comm.size if root is None else only(comm.size, root, source)
        if root is not None or source.size * len(comm.peers) <= _WHOLE_BYTES:
            move = reducing(comm, sends, out, kind, op)
            return Collective(kind, sends, [out] * comm.size, move, op, root or 0)
        results = shares(out)
        reduce_share = reducing(comm, shares(source), results[comm.rank], kind, op)

        def both() -> None:
            reduce_share()
            swap(comm, [results[comm.rank]] * comm.size, results)

        return Collective(kind, sends, [out] * comm.size, both, op)

    return staged(given, out, build, is_safe=is_same(given, out))


@status_only
def HcclAllReduce(
    sendBuf: Any, recvBuf: Any, count: int, dataType: int, op: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Every rank gets the reduction of all, with the same bits."""
    prepare = partial(_reduction, comm, sendBuf, recvBuf, count, dataType, op, None)
    queue_collective("HcclAllReduce", comm, stream, prepare)


@status_only
def HcclReduce(
    sendBuf: Any, recvBuf: Any, count: int, dataType: int, op: int, root: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """The root gets the reduction of all. The other ranks' `recvBuf` is not looked at."""

    def prepare() -> Collective:
        rank = as_rank(root, comm.size, "root")
        return _reduction(comm, sendBuf, recvBuf, count, dataType, op, rank)

    queue_collective("HcclReduce", comm, stream, prepare)


@status_only
def HcclReduceScatter(
    sendBuf: Any, recvBuf: Any, recvCount: int, dataType: int, op: int,
    comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Rank k gets piece k of the reduction of all."""

    def prepare() -> Collective:
        kind, count = as_type(dataType), as_size(recvCount, "recvCount")
        source, out = to_send(sendBuf, count * comm.size, kind), to_receive(recvBuf, count, kind)

        def build(memory: Array) -> Collective:
            return _scattered(comm, kind, equal_pieces(memory, comm.size), out, op)

        is_safe = is_same(equal_pieces(source, comm.size)[comm.rank], out)
        return staged(source, out, build, is_safe=is_safe)

    queue_collective("HcclReduceScatter", comm, stream, prepare)


@status_only
def HcclReduceScatterV(
    sendBuf: Any, sendCounts: Any, sendDispls: Any, recvBuf: Any, recvCount: int, dataType: int,
    op: int, comm: Communicator, stream: Stream | None,
) -> None:  # fmt: skip
    """Like HcclReduceScatter, with a count and a place for each rank."""

    def prepare() -> Collective:
        kind = as_type(dataType)
        out = to_receive(recvBuf, as_size(recvCount, "recvCount"), kind)

        def cut(item: Any) -> tuple[Array, list[Array]]:
            return listed_pieces(item, "send", sendCounts, sendDispls, comm.size, kind)

        return staged(cut(sendBuf)[0], out, lambda x: _scattered(comm, kind, cut(x)[1], out, op))

    queue_collective("HcclReduceScatterV", comm, stream, prepare)
