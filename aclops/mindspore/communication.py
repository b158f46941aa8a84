"""The primitives that exchange tensors between processes. Each waits for its transfers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from aclops import hccl
from aclops.core.dtypes import Array
from aclops.mindspore import attributes as check
from aclops.mindspore.primitive import attribute
from aclops.mindspore.transfers import (
    WORLD,
    Communicating,
    as_group,
    counted,
    finished,
    giving,
    one_tensor,
    packed,
    packed_copy,
    tensors,
)

SECTION = "Communication"
__all__ = ["AllGather", "AllReduce", "AlltoAll", "Broadcast", "ReduceOp", "ReduceScatter"]

_OPS = "sum", "prod", "max", "min"  # by HcclReduceOp


class ReduceOp:
    """The reductions of AllReduce and ReduceScatter. For bools they are `or` and `and`."""

    SUM, MAX, MIN, PROD = "sum", "max", "min", "prod"


def _reduced(x: Array, op: str) -> tuple[int, int, int]:
    if x.dtype.kind == "c":
        raise TypeError(f"input_x has dtype {x.dtype}, but must be real")
    op = {"sum": "max", "prod": "min"}.get(op, op) if x.dtype.kind == "b" else op
    return *counted(x), _OPS.index(op)


def _divided(length: int, ranks: int, axis: int) -> int:
    if length % ranks:
        raise ValueError(f"axis {axis} of input_x has length {length}, not a multiple of {ranks}")
    return length // ranks


class AllGather(Communicating):
    """The tensors of all the ranks, joined along axis 0. See [Collectives](collectives.md)."""

    group: Any = attribute(as_group, WORLD)

    def run(self, input_x: Any) -> Any:
        x = one_tensor(input_x, *range(1, 9))
        out = np.empty((len(x) * self.comm.size, *x.shape[1:]), x.dtype)
        return giving(out, hccl.HcclAllGather, x, out, *counted(x), self.comm)


class AllReduce(Communicating):
    """The element-wise reduction of the tensors of all the ranks."""

    op: str = attribute(check.one_of(*_OPS), ReduceOp.SUM)
    group: Any = attribute(as_group, WORLD)

    def run(self, input_x: Any) -> Any:
        x = one_tensor(input_x)
        out = np.empty(x.shape, x.dtype)
        return giving(out, hccl.HcclAllReduce, x, out, *_reduced(x, self.op), self.comm)


class ReduceScatter(Communicating):
    """This rank's piece, along axis 0, of the reduction of the tensors of all the ranks."""

    op: str = attribute(check.one_of(*_OPS), ReduceOp.SUM)
    group: Any = attribute(as_group, WORLD)

    def run(self, input_x: Any) -> Any:
        x = one_tensor(input_x, *range(1, 9))
        out = np.empty((_divided(len(x), self.comm.size, 0), *x.shape[1:]), x.dtype)
        return giving(out, hccl.HcclReduceScatter, x, out, *_reduced(out, self.op), self.comm)


class Broadcast(Communicating):
    """The tuple of tensors that `root_rank` has. The other ranks give the shapes and dtypes."""

    root_rank: int = attribute(check.natural)
    group: Any = attribute(as_group, WORLD)

    def run(self, input_x: Any) -> Any:
        comm, root = self.comm, self.root_rank
        if root >= comm.size:
            raise check.wrong_value("root_rank", root, f"less than {comm.size}")
        copies = tuple(
            packed_copy(x) if comm.rank == root else np.empty_like(x) for x in tensors(input_x)
        )

        def transfer() -> Any:
            for x in copies:
                finished(hccl.HcclBroadcast(x, *counted(x), root, comm, None))
            return copies

        return transfer


class AlltoAll(Communicating):
    """Piece k along `split_dim` goes to rank k, and what comes is joined along `concat_dim`."""

    split_count: int = attribute(check.positive)
    split_dim: int = attribute(check.integer)
    concat_dim: int = attribute(check.integer)
    group: Any = attribute(as_group, WORLD)

    def run(self, input_x: Any) -> Any:
        x, ranks = one_tensor(input_x, *range(1, 9)), self.comm.size
        if self.split_count != ranks:
            raise check.wrong_value("split_count", self.split_count, f"the group's size, {ranks}")
        is_axis = check.within(check.integer, -x.ndim, x.ndim - 1)
        cut, join = (is_axis(getattr(self, n), n) % x.ndim for n in ("split_dim", "concat_dim"))
        shape = list(x.shape)
        shape[cut] = _divided(shape[cut], ranks, cut)

        def around(axis: int) -> tuple[int, int]:
            return math.prod(shape[:axis]), math.prod(shape[axis:])

        before, after = around(cut)
        pieces = packed(x.reshape(before, ranks, after).swapaxes(0, 1))
        found, (count, kind) = np.empty((ranks, *around(join)), x.dtype), counted(pieces[0])
        shape[join] *= ranks

        def transfer() -> Any:
            finished(hccl.HcclAlltoAll(pieces, count, kind, found, count, kind, self.comm, None))
            return packed(found.swapaxes(0, 1)).reshape(shape)

        return transfer
