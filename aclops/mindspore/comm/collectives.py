"""AllReduce, AllGather, ReduceScatter, Broadcast and AlltoAll. Each waits for its transfers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from aclops import hccl
from aclops.core.dtypes import Array
from aclops.mindspore.comm.transfers import (
    WORLD,
    Communicating,
    as_group,
    copied,
    counted,
    finished,
    one_tensor,
    packed,
    tensors,
)
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.primitive import attribute

SECTION = "Communication"
__all__ = ["AllGather", "AllReduce", "AlltoAll", "Broadcast", "ReduceOp", "ReduceScatter"]

_OPS = "sum", "prod", "max", "min"  # by HcclReduceOp


class ReduceOp:
    """The reductions of AllReduce and ReduceScatter. For bools they are `or` and `and`."""

    SUM, MAX, MIN, PROD = "sum", "max", "min", "prod"


def _real(x: Any) -> Any:
    if x.dtype.kind == "c":
        raise TypeError(f"input_x has dtype {x.dtype}, but must be real")
    return x


def _reduced(x: Array, op: str) -> tuple[int, int, int]:
    op = {"sum": "max", "prod": "min"}.get(op, op) if x.dtype.kind == "b" else op
    return *counted(x), _OPS.index(op)


def _divided(length: int, ranks: int, axis: int) -> int:
    if length % ranks:
        raise ValueError(f"axis {axis} of input_x has length {length}, not a multiple of {ranks}")
    return length // ranks


class AllGather(Communicating):
    """The tensors of all the ranks, joined along axis 0. It has no gradient."""

    group: Any = attribute(as_group, WORLD)

    def _compute(self, input_x: Any) -> Any:
        x = one_tensor(input_x, *range(1, 9))
        return np.empty((x.shape[0] * self._comm.size, *x.shape[1:]), x.dtype)

    def _fill(self, given: list[Array], results: list[Array]) -> None:
        (x,), (out,) = given, results
        finished(hccl.HcclAllGather(x, out, *counted(x), self._comm, None))


class AllReduce(Communicating):
    """The element-wise reduction of the tensors of all the ranks. It has no gradient."""

    op: str = attribute(check.one_of(*_OPS), ReduceOp.SUM)
    group: Any = attribute(as_group, WORLD)

    def _compute(self, input_x: Any) -> Any:
        x = _real(one_tensor(input_x))
        return np.empty(x.shape, x.dtype)

    def _fill(self, given: list[Array], results: list[Array]) -> None:
        (x,), (out,) = given, results
        finished(hccl.HcclAllReduce(x, out, *_reduced(out, self.op), self._comm, None))


class ReduceScatter(Communicating):
    """This rank's piece, along axis 0, of the reduction of all. It has no gradient."""

    op: str = attribute(check.one_of(*_OPS), ReduceOp.SUM)
    group: Any = attribute(as_group, WORLD)

    def _compute(self, input_x: Any) -> Any:
        x = _real(one_tensor(input_x, *range(1, 9)))
        return np.empty((_divided(x.shape[0], self._comm.size, 0), *x.shape[1:]), x.dtype)

    def _fill(self, given: list[Array], results: list[Array]) -> None:
        (x,), (out,) = given, results
        finished(hccl.HcclReduceScatter(x, out, *_reduced(out, self.op), self._comm, None))


class Broadcast(Communicating):
    """The tuple of tensors that `root_rank` has. The other ranks give the shapes and dtypes.

    It has no gradient.
    """

    root_rank: int = attribute(check.natural)
    group: Any = attribute(as_group, WORLD)

    def _compute(self, input_x: Any) -> Any:
        if self.root_rank >= self._comm.size:
            raise check.wrong_value("root_rank", self.root_rank, f"less than {self._comm.size}")
        return tuple(np.empty(x.shape, x.dtype) for x in tensors(input_x))

    def _fill(self, given: list[Array], results: list[Array]) -> None:
        comm, root = self._comm, self.root_rank
        for x, out in zip(given, results, strict=True):
            buffer = copied(x, out) if comm.rank == root else out
            finished(hccl.HcclBroadcast(buffer, *counted(x), root, comm, None))


def _cut(x: Array, axis: int, ranks: int) -> Array:
    """A view with the pieces along its first axis."""
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis:])
    return x.reshape(before, ranks, after // ranks).swapaxes(0, 1)


class AlltoAll(Communicating):
    """Piece k along `split_dim` goes to rank k, and what comes is joined along `concat_dim`.

    It has no gradient.
    """

    split_count: int = attribute(check.positive)
    split_dim: int = attribute(check.integer)
    concat_dim: int = attribute(check.integer)
    group: Any = attribute(as_group, WORLD)

    def _compute(self, input_x: Any) -> Any:
        x, ranks = one_tensor(input_x, *range(1, 9)), self._comm.size
        if self.split_count != ranks:
            raise check.wrong_value("split_count", self.split_count, f"the group's size, {ranks}")
        is_axis, shape = check.within(check.integer, -x.ndim, x.ndim - 1), list(x.shape)
        cut, join = (is_axis(getattr(self, name), name) for name in ("split_dim", "concat_dim"))
        shape[cut] = _divided(shape[cut], ranks, cut)
        shape[join] *= ranks
        return np.empty(shape, x.dtype)

    def _fill(self, given: list[Array], results: list[Array]) -> None:
        pieces = packed(_cut(given[0], self.split_dim, self.split_count))
        places, each = _cut(results[0], self.concat_dim, self.split_count), counted(pieces[0])
        found = places if places.flags.c_contiguous else np.empty(places.shape, places.dtype)
        finished(hccl.HcclAlltoAll(pieces, *each, found, *each, self._comm, None))
        if found is not places:
            copied(found, places)
