"""How processes form a group. Each reports to a host, who answers with the list of them all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import AclError, bad_parameter
from aclops.hccl import wire
from aclops.hccl.communicator import CHANNELS, Communicator
from aclops.hccl.wire import Wire

# Meetings use the top half of the tags of MPI's world, where programs seldom go.
_REPORT, _ANSWER = range(2)
# The words of a report. The key takes two.
_PROCESS, _SIZE, _RANK, _KEY, _WORDS = 0, 1, 2, 3, 5

# MPI's communicators, by their members. They are never freed, as the next one made would inherit
# a freed one's unread messages. Groups with the same members share one, each with its own tags.
_groups: dict[tuple[int, ...], Any] = {}
_uses: Counter[tuple[int, ...]] = Counter()


def _gather_reports(link: Wire, host: int, own: Array) -> Array:
    """A row for each process that came."""
    library, what = wire.mpi(), "the other ranks to join"
    # There is room for any answer, since the host may have been given another size.
    table = np.full((link.group.size, _WORDS), -1, np.int64)
    if own[_PROCESS] != host:
        link.wait([link.send(own, host, _REPORT)], [link.receive(table, host, _ANSWER)], what)
        return table[table[:, _PROCESS] >= 0]
    table = table[: own[_SIZE]]
    table[0] = own
    link.wait([], [link.receive(row, library.ANY_SOURCE, _REPORT) for row in table[1:]], what)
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
    host: int, venue: bytes, size: int, credentials: Callable[[], tuple[int, bytes]]
) -> Communicator:
    """The group of `size` processes that come to one host and venue.

    `credentials` gives this one's rank, and 16 bytes that all must share. If it raises, all fail.
    """
    seconds, (process, _) = wire.timeout(), wire.place()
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
        members = _members(_gather_reports(Wire(library.COMM_WORLD, tag, seconds), host, own))
        return Communicator(members, rank, key, Wire(*_connect(members, tag, tags), seconds))
    except AclError as error:
        raise refusal or error from None
    except RuntimeError as error:
        raise refusal or wire.failure(f"MPI failed: {error}") from None
