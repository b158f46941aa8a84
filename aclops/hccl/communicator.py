"""A communicator, and the order of its transfers across streams."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.ranks import RankGroup
from aclops.core.status import AclError, aclError, bad_parameter, out_of_memory
from aclops.core.tracing import tracers
from aclops.executor.context import stream_or_default
from aclops.executor.stream import Stream
from aclops.executor.tasks import Task
from aclops.hccl import wire
from aclops.hccl.constants import HcclSendRecvType
from aclops.hccl.wire import GRACE_SECONDS, Wire

# The channels of a communicator.
CHANNELS = 7
HEADER, DATA, PAIR_HEADER, PAIR_ANSWER, PAIR_DATA, FAREWELL, FUSED = range(CHANNELS)
# The first word of a header or an answer. A rank that will send no more of them sends LEFT.
READY, REFUSED, LEFT = range(3)

Lane = tuple[HcclSendRecvType | None, int]  # a direction and a peer
COLLECTIVES: Lane = None, -1
Work = Callable[[], None]
open_communicators: list[Communicator] = []


class Communicator:
    """A group of ranks. It is the C handle."""

    def __init__(self, members: Sequence[int], rank: int, key: bytes, link: Wire) -> None:
        self.members, self.rank, self.size = tuple(members), rank, len(members)
        self.key, self.wire = key, link
        self.peers = [k for k in range(self.size) if k != rank]
        self.calls = 0  # the collectives so far, refused ones too
        self.passed: Counter[Lane] = Counter()  # the sends and receives so far, refused ones too
        # By peer and number of the send: whether the peer takes its data.
        self.answers: dict[tuple[int, int], bool] = {}
        self.last_counts: dict[int, int] = {}  # the receives of each peer that will make no more
        self.error = aclError.ACL_SUCCESS
        self.broken: AclError | None = None
        self._live = True
        self._last: dict[Lane, Message] = {}
        self._ending: set[Lane] = set()  # those whose last transfer is followed by a farewell
        self.running: set[Message] = set()
        self.lock = threading.RLock()
        self._refusals = Stream()
        self._inbox = wire.NOTHING
        self.letters: list[bytearray] = []  # where headers arrive
        self.planned: Callable[..., Any] | None = None  # a cache of its collectives
        self.named: RankGroup | None = None
        self.fusing = threading.Lock()  # held by a fused collective while it uses the wire
        open_communicators.append(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a communicator cannot be copied or pickled: it is one rank's end of a group. "
            "Share the handle between threads, and give other processes a rootInfo"
        )

    def __repr__(self) -> str:
        return f"<HcclComm, rank {self.rank} of {self.size}{'' if self._live else ', destroyed'}>"

    def inbox(self, size: int) -> Array:
        """A row of `size` bytes for each rank. Collectives run one at a time, and share it."""
        if self._inbox.size < size * self.size:
            self._inbox = np.empty(size * self.size, np.uint8)
        return self._inbox[: size * self.size].reshape(self.size, size)

    def stream(self, stream: object) -> Stream:
        """The stream of a call, if a transfer can be queued on it."""
        if threading.get_ident() in tracers:
            raise bad_parameter(
                "a transfer cannot be part of a compiled function; call it between two of them"
            )
        found = stream_or_default(stream)
        if found._capture is not None:
            raise bad_parameter("the stream is capturing, and a graph cannot hold a transfer")
        if self.broken:
            raise AclError(self.broken.status, f"comm is unusable: {self.broken.message}")
        if wire.ending.is_set():
            raise wire.failure("the process is ending")
        wire.mpi()
        return found

    def is_idle(self, lane: Lane) -> bool:
        return lane not in self._last or self._last[lane].done

    def queue(
        self, name: str, lanes: Sequence[Lane], stream: Stream, work: Work, excuse: Work,
        reads: Sequence[Array] = (), writes: Sequence[Array] = (),
    ) -> None:  # fmt: skip
        """Transfers that share a lane run in the order of their calls, whatever their streams.

        If the stream has stopped on a failure, `excuse` runs instead, and tells the other ranks.
        """

        def run() -> None:
            if stream._stops_on_failure and stream._failure:
                with suppress(AclError):
                    excuse()
            else:
                work()

        with self.lock:
            before = [self._last[lane] for lane in lanes if lane in self._last]
            message = Message(self, name, before, run)
            message.stream, message.reads, message.writes = stream, reads, writes
            self._last.update(dict.fromkeys(lanes, message))
            try:
                stream._submit(message)
            except AclError as error:
                message.finish()
                raise self.break_with(error) from None

    def refuse(self, lanes: Sequence[Lane], excuse: Work) -> None:
        """A refused call still takes its turn, so that the other ranks do not wait for it."""

        def quietly() -> None:
            with suppress(AclError):
                excuse()

        with suppress(AclError):
            if self.peers and not (self.broken or wire.ending.is_set()) and wire.mpi():
                self.queue("", lanes, self._refusals, quietly, quietly)

    def break_with(self, error: AclError) -> AclError:
        """For a failure that leaves the ranks out of step."""
        if self.broken is None:
            self.broken = AclError(error.status, error.message)  # a traceback would hold buffers
            self._say_farewell(self._lanes(), is_final=True)
        return error

    def lose(self, rank: int) -> AclError:
        message = f"rank {rank} has left the group: it ended, failed or destroyed its comm"
        return self.break_with(wire.failure(message))

    def watch(self, requests: Sequence[tuple[Any, int]]) -> Callable[[], None]:
        """A check for a wait. It raises if the peer of an unfinished request has left."""
        due, gone = time.monotonic() + GRACE_SECONDS, set[int]()

        def check() -> None:
            nonlocal due
            if time.monotonic() < due:
                return
            for request, peer in requests:
                if peer in gone and not request.Test():
                    raise self.lose(peer)
            gone.update(peer for _, peer in requests if self.wire.has_message(peer, FAREWELL))
            due = time.monotonic() + GRACE_SECONDS

        return check

    def flow(self, sends: Sequence[tuple[Any, int]], receives: Sequence[tuple[Any, int]]) -> None:
        """Waits for requests, each with its peer, on which both sides have agreed."""
        given, taken = ([request for request, _ in side] for side in (sends, receives))
        self.wire.wait(given, taken, "data", is_flowing=True, check=self.watch([*sends, *receives]))

    def _lanes(self) -> list[Lane]:
        return [COLLECTIVES, *((way, k) for way in HcclSendRecvType for k in self.peers)]

    def _say_farewell(self, lanes: Iterable[Lane], *, is_final: bool = False) -> None:
        notes = [(k, FAREWELL, 0) for k in self.peers if is_final]
        for way, peer in lanes:
            if way is None:
                notes += [(k, HEADER, 0) for k in self.peers]
            else:
                channel = PAIR_HEADER if way is HcclSendRecvType.HCCL_SEND else PAIR_ANSWER
                notes.append((peer, channel, self.passed[way, peer]))
        with suppress(AclError, RuntimeError):
            if notes and wire.mpi():
                send = self.wire.send
                wire.let_go([send(np.array([LEFT, n], np.int64), k, c) for k, c, n in notes])

    def wind_down(self) -> None:
        """No more calls will come. Each lane says so once it is empty, without waiting for the
        other lanes: ranks that all end, each waiting for a call that another never made, go on."""
        self._ending.update(() if self.broken else self._lanes())
        self._end_empty_lanes()

    def _end_empty_lanes(self) -> None:
        empty = [n for n in list(self._ending) if n not in self._last or self._last[n].has_run]
        self._ending.difference_update(empty)
        self._say_farewell(empty)

    def close(self) -> None:
        """Waits for its transfers, then tells the other ranks that there will be no more."""
        last = list(self._last.values())
        if any(message.needs(threading.get_ident()) for message in last):
            raise bad_parameter("comm has transfers queued behind this thread's own callback")
        self._live = False
        for message in last:
            while not message.done:
                message.pause()
            message.stream._drain(last=message)  # observers learn of the wait
        with self.fusing:
            self.break_with(wire.failure("it was destroyed"))
        self._last, self._inbox, self.planned = {}, wire.NOTHING, None
        with suppress(ValueError):
            open_communicators.remove(self)


class Message(Task):
    """One transfer in a stream."""

    is_marker = True  # the other ranks must hear of it even if the stream has stopped
    is_collective = True
    has_run = False
    stream: Stream

    def __init__(self, comm: Communicator, name: str, before: list[Message], work: Work) -> None:
        super().__init__()
        self._comm, self.name, self.follows = comm, name, before
        self._work: Work | None = work

    def run(self) -> None:
        comm, work, self._work = self._comm, self._work, None
        comm.running.add(self)
        try:
            for message in self.follows:
                while not (message.done or wire.closing.is_set()):
                    message.pause()
            if work and not wire.closing.is_set():
                self._attempt(work)
        except AclError as error:
            comm.error = comm.error or error.status
            raise error._within(self.name) from None
        finally:
            self.has_run = True
            if comm._ending:  # before it counts as done, after which MPI may be finalised
                comm._end_empty_lanes()
            comm.running.discard(self)

    def _attempt(self, work: Work) -> None:
        comm = self._comm
        if comm.broken:
            raise AclError(comm.broken.status, comm.broken.message)
        try:
            wire.mpi()
            work()
        except AclError as error:
            is_late = error.status is aclError.ACL_ERROR_RT_WAIT_TIMEOUT
            raise (comm.break_with(error) if is_late else error) from None
        except MemoryError as error:
            raise comm.break_with(out_of_memory(f"out of memory. {error}")) from None
        except RuntimeError as error:
            raise comm.break_with(wire.failure(f"MPI failed: {error}")) from None

    def finish(self) -> None:
        if self._work is not None or self in self._comm.running:
            self._comm.break_with(wire.failure("a stream dropped one of its transfers"))
        self._work, self.follows, self.reads, self.writes = None, (), (), ()
        super().finish()


os.register_at_fork(after_in_child=open_communicators.clear)
