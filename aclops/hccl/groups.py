"""The calls that make, describe and destroy communicators."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from aclops.acl.convention import live, status_only, with_status
from aclops.acl.settings import read_json
from aclops.core.status import AclError, aclError, bad_parameter
from aclops.executor.device import numbered
from aclops.executor.errors import as_integer
from aclops.executor.foreign import as_bytes
from aclops.hccl import wire
from aclops.hccl.arguments import as_rank, entries
from aclops.hccl.communicator import Communicator
from aclops.hccl.constants import HCCL_ROOT_INFO_BYTES
from aclops.hccl.rendezvous import meet

# A token is this, its maker's place in the launch, and random bytes.
_MAGIC, _MAKER, _NONCE = b"aclops\0\1", slice(8, 12), 16

_world: list[Communicator] = []
_world_lock = threading.Lock()


def _key(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()[:16]


def _check_config(config: Any) -> None:
    if not (config is None or (isinstance(config, int | dict) and not config)):
        message = "config must be null: its settings are for an NPU's links, and none is supported"
        raise AclError(aclError.ACL_ERROR_RT_FEATURE_NOT_SUPPORT, message)


def _as_group_size(value: Any, name: str) -> int:
    size, (_, processes) = as_integer(value, name), wire.place()
    if not 1 <= size <= processes:
        raise bad_parameter(
            f"{name} is {size}, but must be from 1 to {processes}, "
            "the number of processes that mpiexec started"
        )
    return size


@with_status(None)
def HcclGetRootInfo() -> bytes:
    """A token of 4108 bytes. One rank of the new group makes it, and passes it to the others."""
    token = _MAGIC + wire.process_number().to_bytes(4, "little") + os.urandom(_NONCE)
    return token.ljust(HCCL_ROOT_INFO_BYTES, b"\0")


def _from_token(nRanks: Any, rootInfo: Any, rank: Any, config: Any) -> Communicator:
    size, (_, processes) = _as_group_size(nRanks, "nRanks"), wire.place()

    def credentials() -> tuple[int, bytes]:
        _check_config(config)
        return as_rank(rank, size, "rank"), _key(_read_token(rootInfo))

    if size == processes:  # they can meet without the token, and be told that theirs is wrong
        return meet(0, b"", size, credentials)
    token = _read_token(rootInfo)
    return meet(int.from_bytes(token[_MAKER], "little"), _key(token), size, credentials)


def _read_token(rootInfo: Any) -> bytes:
    token = as_bytes(rootInfo, "rootInfo", writable=False)[:HCCL_ROOT_INFO_BYTES].tobytes()
    is_whole = len(token) == HCCL_ROOT_INFO_BYTES and token.startswith(_MAGIC)
    # In a world of one, the maker's number may come from a launcher that MPI does not know.
    if not is_whole or 1 < wire.place()[1] <= int.from_bytes(token[_MAKER], "little"):
        raise bad_parameter("rootInfo is not a token that HcclGetRootInfo made in this launch")
    return token


@with_status(None)
def HcclCommInitRootInfo(nRanks: int, rootInfo: Any, rank: int) -> Communicator:
    """Waits until `nRanks` processes have called it with one token, each with its own rank."""
    return _from_token(nRanks, rootInfo, rank, None)


@with_status(None)
def HcclCommInitRootInfoConfig(nRanks: int, rootInfo: Any, rank: int, config: Any) -> Communicator:
    """The same as HcclCommInitRootInfo. `config` must be null."""
    return _from_token(nRanks, rootInfo, rank, config)


@with_status(None)
def HcclCommInitAll(nDevices: int, devices: Sequence[int]) -> list[Communicator]:
    """A list with a communicator of this process alone. A process is one rank, on one device."""
    listed = entries(devices, as_integer(nDevices, "nDevices"), "devices")
    if len([numbered(as_integer(device, "a device"), "a device") for device in listed]) != 1:
        message = f"devices is {listed}, but a process is one rank, on one device"
        raise AclError(aclError.ACL_ERROR_RT_INVALID_DEVICEID, message)
    return [meet(0, b"", 1, lambda: (0, _key(os.urandom(_NONCE))))]


def _rank_ids(item: Any) -> Iterator[int]:
    if isinstance(item, dict) and "rank_id" in item:
        if not (text := str(item["rank_id"]).strip()).isdecimal():
            raise ValueError(f"a 'rank_id' is {item['rank_id']!r}, not a whole number from 0")
        yield int(text)
    elif isinstance(item, dict | list):
        for part in item.values() if isinstance(item, dict) else item:
            yield from _rank_ids(part)


def _table_size(path: Any) -> int:
    try:
        ranks = sorted(_rank_ids(read_json(path)))
        if not ranks or ranks != list(range(len(ranks))):
            raise ValueError("its 'rank_id' entries must count from 0, each once")
    except (ValueError, RecursionError) as error:
        raise bad_parameter(f"rankTable {path!r} cannot be used: {error}") from None
    return len(ranks)


@with_status(None)
def HcclCommInitClusterInfoConfig(rankTable: Any, rank: int, config: Any) -> Communicator:
    """All the processes call it, with the path of a JSON file that has a `rank_id` for each.

    The launcher has placed the processes, so the table's addresses are not used.
    """
    _, size = wire.place()

    def credentials() -> tuple[int, bytes]:
        _check_config(config)
        if (listed := _table_size(rankTable)) != size:
            raise bad_parameter(f"rankTable has {listed} ranks, but there are {size} processes")
        return as_rank(rank, size, "rank"), _key("table")

    return meet(0, b"", size, credentials)


@with_status(None)
def HcclCreateSubCommConfig(
    comm: Communicator, nRanks: int, rankIds: Sequence[int], subId: int, subRank: int, config: Any
) -> Communicator:
    """A group of some ranks of `comm`. Only they call it, each with its place in `rankIds`."""
    parent = live(comm, Communicator, "comm")
    listed = entries(rankIds, _as_group_size(nRanks, "nRanks"), "rankIds")
    ranks = [as_rank(entry, parent.size, "an entry of rankIds") for entry in listed]
    if len(set(ranks)) < len(ranks) or parent.rank not in ranks:
        raise bad_parameter(f"rankIds is {ranks}, but must have {parent.rank}, and no rank twice")
    members = [parent.members[rank] for rank in ranks]

    def credentials() -> tuple[int, bytes]:
        _check_config(config)
        if as_integer(subRank, "subRank") != (own := ranks.index(parent.rank)):
            raise bad_parameter(f"subRank is {subRank}, but this rank is entry {own} of rankIds")
        return own, _key(parent.key, as_integer(subId, "subId"), ranks)

    return meet(min(members), _key(sorted(members)), len(members), credentials, members)


@status_only
def HcclCommDestroy(comm: Communicator) -> None:
    """Waits for its queued transfers. Later ones of other ranks that need this rank fail."""
    live(comm, Communicator, "comm").close()


@with_status(aclError.ACL_SUCCESS)
def HcclGetCommAsyncError(comm: Communicator) -> aclError:
    """The status of the first of its transfers that failed after it was queued, or 0."""
    return live(comm, Communicator, "comm").error


@with_status(0)
def HcclGetRankId(comm: Communicator) -> int:
    """This process's rank in the group."""
    return live(comm, Communicator, "comm").rank


@with_status(0)
def HcclGetRankSize(comm: Communicator) -> int:
    """The number of ranks in the group."""
    return live(comm, Communicator, "comm").size


def world() -> Communicator:
    """The group of all the processes, ranked as MPI ranks them. It raises AclError on failure.

    It needs no token. The first call waits for all of them, and later ones give the same handle.
    """
    with _world_lock:
        if not (_world and _world[0]._live):
            rank, size = wire.place()
            _world[:] = [meet(0, b"", size, lambda: (rank, _key("world")))]
        return _world[0]
