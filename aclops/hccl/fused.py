"""The name of a communicator, and the transport of the fused collectives that are given it.

Those reach their exchanges while they run, so they have a channel and an order of their own.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from aclops.acl.convention import live, with_status
from aclops.core.dtypes import Array
from aclops.core.ranks import RankGroup
from aclops.core.status import AclError
from aclops.hccl import wire
from aclops.hccl.communicator import FUSED, Communicator


def _agreed(
    comm: Communicator, tag: int, sends: Sequence[Array], receives: Sequence[Array]
) -> list[int]:
    """The ranks that expect what this one sends, and send what it expects."""
    link, theirs = comm.wire, np.empty((comm.size, 3), np.int64)
    own = np.array([(tag, a.size, b.size) for a, b in zip(sends, receives, strict=True)], np.int64)
    incoming = [(link.receive(theirs[k], k, FUSED), k) for k in comm.peers]
    outgoing = [(link.send(own[k], k, FUSED), k) for k in comm.peers]
    given, taken = ([request for request, _ in side] for side in (outgoing, incoming))
    link.wait(given, taken, "the other ranks", check=comm.watch([*outgoing, *incoming]))
    theirs[comm.rank] = own[comm.rank]
    return [k for k in range(comm.size) if theirs[k, [0, 2, 1]].tolist() == own[k].tolist()]


def _swap(comm: Communicator, tag: int, sends: Sequence[Array], receives: Sequence[Array]) -> None:
    link = comm.wire
    with comm.fusing:
        if comm.broken:
            raise AclError(comm.broken.status, f"comm is unusable: {comm.broken.message}")
        try:
            wire.mpi()
            agreed = _agreed(comm, tag, sends, receives)
            peers = [k for k in agreed if k != comm.rank]
            incoming = [
                (link.receive(p, k, FUSED), k) for k in peers for p in wire.parts(receives[k])
            ]
            comm.flow(
                [(link.send(p, k, FUSED), k) for k in peers for p in wire.parts(sends[k])], incoming
            )
        except BaseException as error:
            cause = getattr(error, "message", repr(error))
            raise comm.break_with(wire.failure(cause)) from None
    if others := sorted(set(range(comm.size)).difference(agreed)):
        raise wire.failure(f"rank {others[0]} failed, or has another operator, dtype or size")
    receives[comm.rank][:] = sends[comm.rank]


@with_status("")
def HcclGetCommName(comm: Communicator) -> str:
    """The name by which the fused collectives of this process know the group."""
    with live(comm, Communicator, "comm").lock:
        comm.named = comm.named or RankGroup(comm.rank, comm.size, partial(_swap, comm))
    return comm.named.name
