"""How processes form a group. Each reports to a host, who answers with the list of them all."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import AclError, bad_parameter
from aclops.hccl import wire
from aclops.hccl.communicator import CHANNELS, Communicator
from aclops.hccl.wire import GRACE_SECONDS, Wire

# Meetings use the top half of the tags of MPI's world, where programs seldom go.
_REPORT, _ANSWER = range(2)
# The words of a report. The key takes two.
_PROCESS, _SIZE, _RANK, _KEY, _WORDS = 0, 1, 2, 3, 5
_WITHDRAWN = 0  # the size in the report of a process that has stopped waiting
# MPI may show a message that came long ago only after a few looks.
_QUIET_LOOKS = 8

# MPI's communicators, by their members. They are never freed, as the next one made would inherit
# a freed one's unread messages. Groups with the same members share one, each with its own tags.
_groups: dict[tuple[int, ...], Any] = {}
_uses: Counter[tuple[int, ...]] = Counter()
# The reports that this process has as a host and has not answered, by tag and process.
_reports: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)


def _doors() -> list[tuple[Wire, int, int]]:
    """A channel on which a process says that it has ended, with each peer's rank and process.

    They are in our own communicators, since in MPI's world the program could receive the message.
    """
    library, (own, _) = wire.mpi(), wire.place()
    return [
        (Wire(group, library.COMM_WORLD.Get_attr(library.TAG_UB), 0), rank, process)
        for members, group in list(_groups.items())
        for rank, process in enumerate(members)
        if process != own
    ]


def stay_away() -> None:
    """Tells the processes that this one has met that it will come to no more meetings."""
    with suppress(AclError, RuntimeError):
        wire.let_go([door.send(wire.NOTHING, rank, 0) for door, rank, _ in _doors()])


def discard_stale() -> None:
    """MPICH fails to finalise while its world holds a message, such as a report that timed out."""
    with suppress(AclError, RuntimeError):
        if not (library := wire.mpi()):
            return
        everyone, status, quiet = library.COMM_WORLD, library.Status(), 0
        first_tag = everyone.Get_attr(library.TAG_UB) // 2 - 1
        while quiet < _QUIET_LOOKS:
            quiet += 1
            if everyone.Iprobe(status=status) and status.tag >= first_tag:
                everyone.Recv(bytearray(status.count), status.source, status.tag)
                quiet = 0


def _ended(among: Sequence[int]) -> set[int]:
    doors = [(door, rank, k) for door, rank, k in _doors() if k in among] * _QUIET_LOOKS
    return {k for door, rank, k in doors if door.has_message(rank, 0)}


def _deserted(gone: set[int]) -> AclError:
    return wire.failure(f"the processes {sorted(gone)} have ended without joining the group")


def _watch(host: int, size: int, invited: Sequence[int]) -> Callable[[], None]:
    """A check for a wait. It raises if the host has ended, or too many of the others."""
    due, gone = time.monotonic() + GRACE_SECONDS, set[int]()

    def check() -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        if host in gone or len(invited) - len(gone) < size:
            raise _deserted(gone)
        gone.update(_ended(invited))
        due = time.monotonic() + GRACE_SECONDS

    return check


def _gather_reports(link: Wire, host: int, own: Array, invited: Sequence[int]) -> Array:
    """A row for each process that came."""
    what, size = "the other ranks to join", int(own[_SIZE])
    check = _watch(host, size, invited)
    if own[_PROCESS] != host:
        if gone := _ended([host]):  # it would not discard the report
            raise _deserted(gone)
        # There is room for any answer, since the host may have been given another size.
        table = np.full((link.group.size, _WORDS), -1, np.int64)
        try:
            report, answer = link.send(own, host, _REPORT), link.receive(table, host, _ANSWER)
            link.wait([report], [answer], what, check=check)
        except BaseException:
            # A host that came later would count on this process, and wait for it for ever.
            withdrawal = own.copy()
            withdrawal[_SIZE] = _WITHDRAWN
            if not _ended([host]):
                wire.let_go([link.send(withdrawal, host, _REPORT)])
            raise
        return table[table[:, _PROCESS] >= 0]
    reports, anyone, quiet = _reports[link.first_tag], wire.mpi().ANY_SOURCE, 0

    def have_come() -> bool:
        nonlocal quiet
        while report := link.take(_WORDS, anyone, _REPORT):
            reports[report[_PROCESS]], quiet = report, 0
            if report[_SIZE] == _WITHDRAWN:
                del reports[report[_PROCESS]]
        if len(reports) < size - 1:
            check()
            return False
        quiet += 1
        return quiet > _QUIET_LOOKS

    wire.until(have_come, link.seconds, what)
    table = np.array([own, *(reports.pop(k) for k in list(reports)[: size - 1])], np.int64)
    if not reports:
        _reports.pop(link.first_tag, None)
    link.wait([link.send(table, int(row[_PROCESS]), _ANSWER) for row in table[1:]], [], what)
    return table


def _members(table: Array) -> tuple[int, ...]:
    ranks = table[:, _RANK].tolist()
    if -1 in ranks:
        raise bad_parameter(f"the call of process {table[ranks.index(-1), _PROCESS]} was refused")
    if (table[:, _SIZE] != len(table)).any():
        raise bad_parameter(f"the ranks differ in nRanks: {sorted(set(table[:, _SIZE].tolist()))}")
    if (table[:, _KEY:] != table[0, _KEY:]).any():
        raise bad_parameter("the ranks differ in the call, or in its rootInfo, rankIds or subId")
    if sorted(ranks) != list(range(len(ranks))):
        raise bad_parameter(f"the ranks are {sorted(ranks)}, but each must be there once")
    return tuple(table[np.argsort(ranks), _PROCESS].tolist())


def _connect(members: tuple[int, ...], tag: int, tags: int) -> tuple[Any, int]:
    """MPI's communicator and our first tag. It blocks, but all members are known to be here."""
    if members not in _groups:
        everyone = wire.mpi().COMM_WORLD
        _groups[members] = everyone.Create_group(everyone.Get_group().Incl(members), tag)
    _uses[members] += 1
    return _groups[members], _uses[members] % (tags // CHANNELS) * CHANNELS


def meet(
    host: int, venue: bytes, size: int, credentials: Callable[[], tuple[int, bytes]],
    invited: Sequence[int] = (),
) -> Communicator:  # fmt: skip
    """The group of `size` processes that come to one host and venue. By default all are invited.

    `credentials` gives this one's rank, and 16 bytes that all must share. If it raises, all fail.
    """
    seconds, (process, processes) = wire.timeout(), wire.place()
    refusal = None
    try:
        rank, key = credentials()
    except AclError as error:
        if size == 1:
            raise
        refusal, rank, key = error, -1, bytes(16)
    if size == 1:
        return Communicator([process], 0, key, Wire(None, 0, seconds))
    library = wire.mpi()
    try:
        tags = library.COMM_WORLD.Get_attr(library.TAG_UB)
        tag = tags - 2 - 2 * (int.from_bytes(venue, "little") % (tags // 4))
        own = np.array([process, size, rank, *np.frombuffer(key, np.int64)], np.int64)
        link = Wire(library.COMM_WORLD, tag, seconds)
        members = _members(_gather_reports(link, host, own, invited or range(processes)))
        return Communicator(members, rank, key, Wire(*_connect(members, tag, tags), seconds))
    except AclError as error:
        raise refusal or error from None
    except RuntimeError as error:
        raise refusal or wire.failure(f"MPI failed: {error}") from None
