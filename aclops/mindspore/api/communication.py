"""`mindspore.communication`, on the world group of `aclops.hccl`."""

from __future__ import annotations

from typing import Any

from aclops import hccl
from aclops.mindspore.api.context import eagerly
from aclops.mindspore.comm.transfers import WORLD, as_group
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming

__all__ = ["HCCL_WORLD_COMM_GROUP", "GlobalComm", "get_group_size", "get_rank", "init"]

HCCL_WORLD_COMM_GROUP = WORLD


class GlobalComm:
    WORLD_COMM_GROUP = WORLD


def _communicator(name: str, group: Any) -> Any:
    eagerly(name)
    with naming(name):
        return hccl.world() if isinstance(as_group(group, "group"), str) else group


def init(backend_name: str | None = None) -> None:
    """Waits for all the processes that the launcher started. Each backend is `aclops.hccl`."""
    with naming("init"):
        check.optional(check.one_of("hccl", "nccl", "mccl"))(backend_name, "backend_name")
    _communicator("init", WORLD)


def get_rank(group: Any = WORLD) -> int:
    return int(_communicator("get_rank", group).rank)


def get_group_size(group: Any = WORLD) -> int:
    return int(_communicator("get_group_size", group).size)
