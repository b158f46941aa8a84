"""HCCL's library, and those of its calls that take arrays or tokens."""

from __future__ import annotations

import ctypes
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from aclops import hccl
from aclops.acl.convention import live
from aclops.core.status import AclError, bad_parameter
from aclops.hccl import wire
from aclops.hccl.communicator import Communicator
from aclops.sdk import host
from aclops.sdk.handles import object_of
from aclops.sdk.library import Library
from aclops.sdk.pointers import array_at, value_at

LIBRARY = Library(
    __name__, hccl, ("hccl",), ("hccl/hccl_types.h", "hccl/hccl.h"), ("acl/acl_base.h",),
    {"hccl/hccl_comm.h": "hccl/hccl.h"},
)  # fmt: skip


def _finalise_mpi() -> None:
    """mpi4py would, if Python were ever finalised. A launcher takes its absence for a crash."""
    with suppress(AclError):  # it is finalised already, or this is a forked child
        if library := sys.modules.get("mpi4py.MPI"):
            wire.mpi()
            wire.on_finalise.clear()
            library.Finalize()


if not hasattr(ctypes.CDLL(None), "MPI_Init"):  # else MPI is the program's to end
    host.last_hooks.append(_finalise_mpi)


def _listed(address: int, dtype: Any, count: int) -> Any:
    """A null is left for the call to refuse, which also tells the other ranks."""
    return array_at(address, dtype, count, "").tolist() if address else None


def _for_each_rank(function: Any, *places: int) -> Any:
    def call(*arguments: Any) -> Any:
        given, ranks = list(arguments), live(arguments[-2], Communicator, "comm").size
        for place in places:
            given[place] = _listed(given[place], np.uint64, ranks)
        return function(*given)

    return call


HcclAllGatherV = _for_each_rank(hccl.HcclAllGatherV, 3, 4)
HcclReduceScatterV = _for_each_rank(hccl.HcclReduceScatterV, 1, 2)
HcclAlltoAllV = _for_each_rank(hccl.HcclAlltoAllV, 1, 2, 5, 6)


def HcclGetRootInfo(info: Any) -> Any:
    if info is None:
        raise bad_parameter("rootInfo is null")
    token, status = hccl.HcclGetRootInfo()
    if not status:
        ctypes.memmove(ctypes.byref(info), token, ctypes.sizeof(info))
    return status


def HcclGetCommName(comm: Any, address: int) -> Any:
    name, status = hccl.HcclGetCommName(comm)
    if not status:
        text = np.frombuffer(f"{name}\0".encode(), np.uint8)
        array_at(address, np.uint8, text.size, "commName")[:] = text
    return status


def HcclCommInitRootInfo(ranks: int, info: Any, rank: int) -> Any:
    return hccl.HcclCommInitRootInfo(ranks, info and bytes(info), rank)


def HcclCommInitRootInfoConfig(ranks: int, info: Any, rank: int, config: int) -> Any:
    return hccl.HcclCommInitRootInfoConfig(ranks, info and bytes(info), rank, config)


def HcclCommInitAll(count: int, devices: int) -> Any:
    comms, status = hccl.HcclCommInitAll(count, _listed(devices, np.int32, count))
    return comms and comms[0], status  # a process is one rank


def HcclCreateSubCommConfig(comm: int, ranks: int, ids: int, *rest: Any) -> Any:
    parent = object_of(value_at(comm, ctypes.c_uint64, "comm").value, "comm")
    return hccl.HcclCreateSubCommConfig(parent, ranks, _listed(ids, np.uint32, ranks), *rest)


def HcclBatchSendRecv(first: Any, count: int, comm: Any, stream: Any) -> Any:
    items = first and [
        (item.sendRecvType, item.buf, item.count, item.dataType, item.remoteRank)
        for item in (type(first) * count).from_address(ctypes.addressof(first))
    ]
    return hccl.HcclBatchSendRecv(items, count, comm, stream)
