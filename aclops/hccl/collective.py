"""Plans a collective, and runs it at launch or queues it."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from aclops.acl.convention import live
from aclops.core.dtypes import Array
from aclops.core.status import AclError, bad_parameter
from aclops.executor.leases import leases
from aclops.executor.observers import observers
from aclops.executor.stream import Stream
from aclops.hccl import headers, wire
from aclops.hccl.arguments import buffer
from aclops.hccl.communicator import COLLECTIVES, READY, Communicator, Work
from aclops.hccl.constants import DTYPES, ITEM_BYTES
from aclops.hccl.eager import Eager, is_eager
from aclops.hccl.exchange import cut, is_same, moving
from aclops.hccl.headers import STAMP
from aclops.hccl.pattern import Pattern, length

_LANES = (COLLECTIVES,)

Planner = Callable[..., Pattern]  # of the communicator and a call's settings


class Collective:
    """A call with checked settings, which serves any buffers."""

    def __init__(self, comm: Communicator, name: str, planner: Planner, *settings: Any) -> None:
        self.comm, self.name = comm, name
        self.pattern = pattern = planner(comm, *settings)
        if pattern.op is not None and pattern.kind >= len(DTYPES):
            raise bad_parameter(
                f"dataType is {pattern.kind.name}, which can be moved but not reduced"
            )
        size, sides = ITEM_BYTES[pattern.kind], (pattern.send, pattern.receive)
        sent, expected = (length(side.pieces[comm.rank]) // size for side in sides)
        if sent != expected:
            raise bad_parameter(f"this rank has {sent} elements for itself, but expects {expected}")
        # No buffer is that long, and its own check says so.
        is_countable = max((side.elements or 0) for side in sides) * size < 1 << 63
        self.description = headers.description(name, pattern) if is_countable else b""
        is_small = comm.peers and is_eager(pattern)
        self.eager = Eager(comm, pattern, self.description) if is_small else None

    def queue(self, stream: Stream, source: Array, out: Array, work: Work, excuse: Work) -> None:
        reads, writes = cut(source, self.pattern.send), cut(out, self.pattern.receive)
        if is_same(reads[self.comm.rank], writes[self.comm.rank]):
            del writes[self.comm.rank]
        self.comm.queue(self.name, _LANES, stream, work, excuse, reads, writes)

    def work(self, stamp: bytes, source: Array, out: Array) -> Work:
        comm, eager = self.comm, self.eager
        if eager:
            return lambda: eager.finish(stamp, eager.post(stamp, source.data), out)
        move = moving(comm, self.name, self.pattern, source, out)

        def work() -> None:
            if comm.peers:
                headers.agree(comm, stamp + self.description)
            move()

        return work

    def start(self, eager: Eager, stamp: bytes, stream: Stream, source: Array, out: Array) -> None:
        """Sends at once, and queues the rest only if the peers are not quick."""
        comm, receives = self.comm, list[Any]()
        try:
            sends, receives = eager.post(stamp, source.data)
            if comm.wire.is_soon_done(sends + receives) and eager.is_as_before(stamp):
                eager.deliver(out)
            else:
                rest = partial(eager.finish, stamp, (sends, receives), out)
                self.queue(stream, source, out, rest, rest)
        except BaseException as error:
            wire.cancel(receives)
            failure = comm.break_with(wire.failure(f"a transfer was cut short: {error!r}"))
            raise failure if isinstance(error, RuntimeError | MemoryError) else error from None


def _remembered(comm: Communicator, name: str, planner: Planner, *settings: Any) -> Collective:
    if not (settings and all(isinstance(n, int | np.integer) for n in settings)):
        raise TypeError("only numbers cannot change")
    return Collective(comm, name, planner, *settings)


def refuse_collective(comm: Communicator) -> None:
    comm.calls += 1
    comm.refuse(_LANES, partial(headers.excuse, comm))


def launch(
    name: str, comm: Any, stream: Any, sendBuf: Any, recvBuf: Any, planner: Planner, *settings: Any
) -> None:
    live(comm, Communicator, "comm")
    try:
        target = comm.stream(stream)
        if comm.planned is None:
            comm.planned = lru_cache(256, typed=True)(partial(_remembered, comm))
        try:
            call = comm.planned(name, planner, *settings)
        except TypeError:
            call = Collective(comm, name, planner, *settings)
        kind, send, receive, _, _, _, (send_name, receive_name) = call.pattern
        source = buffer(sendBuf, send_name, send.elements, kind, writable=False)
        out = buffer(recvBuf, receive_name, receive.elements, kind, writable=True)
        stamp = STAMP.pack(READY, comm.calls)
        work = None if call.eager else call.work(stamp, source, out)
    except (AclError, MemoryError):
        refuse_collective(comm)
        raise
    comm.calls += 1
    with comm.lock:
        is_idle = not (target._queue or target._failure or observers or leases)
        if call.eager and is_idle and comm.is_idle(COLLECTIVES):
            call.start(call.eager, stamp, target, source, out)
        else:
            work = work or call.work(stamp, source, out)
            call.queue(target, source, out, work, partial(headers.excuse, comm))
