"""Moves the data of a large collective, once the ranks have agreed on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from aclops.codegen.bridge import bridge
from aclops.core.dtypes import Array
from aclops.executor.memory import new_bytes
from aclops.hccl import wire
from aclops.hccl.communicator import DATA, Communicator, Work
from aclops.hccl.constants import DTYPES
from aclops.hccl.fold import fold, fold_program
from aclops.hccl.pattern import Pattern, Side

# A reduction takes in about this much at a time, so that it is still in the cache when combined.
_ROUND_BYTES = 1 << 20
_LEAST_BLOCK = 1 << 16
# Up to this many bytes from all the peers, an all-reduce saves a round by not sharing the work.
_WHOLE_BYTES = 1 << 16


def cut(memory: Array, side: Side) -> list[Array]:
    return [memory[piece] for piece in side.pieces]


def is_same(a: Array, b: Array) -> bool:
    return a.size == b.size and bridge().address(a) == bridge().address(b)


def _swap(comm: Communicator, sends: Sequence[Array], receives: Sequence[Array]) -> None:
    """Sends and receives all the pieces of other ranks at once."""
    link = comm.wire

    def parts(pieces: Sequence[Array], direction: int) -> list[tuple[Array, int]]:
        # Each rank starts with another peer.
        peers = ((comm.rank + direction * step) % comm.size for step in range(1, comm.size))
        return [(part, k) for k in peers for part in wire.parts(pieces[k])]

    incoming = [(link.receive(part, k, DATA), k) for part, k in parts(receives, -1)]
    outgoing = [(link.send(part, k, DATA), k) for part, k in parts(sends, 1)]
    comm.flow(outgoing, incoming)


def _copy(comm: Communicator, sends: Sequence[Array], receives: Sequence[Array]) -> None:
    _swap(comm, sends, receives)
    source, target = sends[comm.rank], receives[comm.rank]
    if target.size and not is_same(source, target):
        target[:] = source


def _reducing(comm: Communicator, pattern: Pattern, sends: Sequence[Array], out: Array) -> Work:
    """The work that leaves in `out` the reduction of what all the ranks send to this one."""
    block = max(_LEAST_BLOCK, _ROUND_BYTES // len(comm.peers) & -_LEAST_BLOCK)
    room, dtype = min(block, out.size), DTYPES[pattern.kind]
    lengths = {room, out.size % block} - {0}
    programs = {size: fold_program(dtype, pattern.op, comm.size, size) for size in lengths}

    def move() -> None:
        inbox = comm.inbox(room)
        for start in range(0, max(piece.size for piece in sends), block):
            blocks, target = [p[start : start + block] for p in sends], out[start : start + block]
            pieces = [row[: target.size] for row in inbox]
            _swap(comm, blocks, pieces)
            pieces[comm.rank] = blocks[comm.rank]
            if target.size:
                fold(programs[target.size], target, pieces)

    return move


def _in_turn(*steps: Callable[[], object]) -> Work:
    def move() -> None:
        for step in steps:
            step()

    return move


def _unstaged(comm: Communicator, name: str, pattern: Pattern, source: Array, out: Array) -> Work:
    sends, receives = cut(source, pattern.send), cut(out, pattern.receive)
    if pattern.op is None or not comm.peers:
        return partial(_copy, comm, sends, receives)
    if name != "HcclAllReduce" or source.size * len(comm.peers) <= _WHOLE_BYTES:
        return _reducing(comm, pattern, sends, out)
    # Each rank reduces a share, and then all gather them.
    size = -(-source.size // (64 * comm.size)) * 64
    shares = Side(None, [slice(k * size, (k + 1) * size) for k in range(comm.size)])
    results = cut(out, shares)
    reduce_share = _reducing(comm, pattern, cut(source, shares), results[comm.rank])
    return _in_turn(reduce_share, partial(_swap, comm, [results[comm.rank]] * comm.size, results))


def _needs_staging(rank: int, sends: Sequence[Array], receives: Sequence[Array]) -> bool:
    """The only safe overlap is that of working in place, on the piece that stays on this rank."""
    return any(
        not (is_same(sent, received) and is_same(sent, sends[rank]))
        or not is_same(received, receives[rank])
        for sent in sends
        for received in receives
        if np.may_share_memory(sent, received)
    )


def moving(comm: Communicator, name: str, pattern: Pattern, source: Array, out: Array) -> Work:
    """The work, which reads a copy of the source if the output overlaps it."""
    if not np.may_share_memory(source, out) or not _needs_staging(
        comm.rank, cut(source, pattern.send), cut(out, pattern.receive)
    ):
        return _unstaged(comm, name, pattern, source, out)
    copy = new_bytes(source.size)
    return _in_turn(partial(np.copyto, copy, source), _unstaged(comm, name, pattern, copy, out))
