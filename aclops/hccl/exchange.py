"""What a collective does when its turn comes: agree with the other ranks, then move the data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from aclops.acl.convention import live
from aclops.codegen.bridge import bridge
from aclops.core.dtypes import Array
from aclops.core.status import AclError, bad_parameter
from aclops.executor.memory import new_bytes
from aclops.hccl import wire
from aclops.hccl.communicator import COLLECTIVES, DATA, HEADER, LEFT, READY, REFUSED, Communicator
from aclops.hccl.constants import DTYPES, ITEM_BYTES, HcclDataType, HcclReduceOp
from aclops.hccl.fold import fold, fold_program

NAMES = (
    "HcclAllReduce", "HcclReduce", "HcclBroadcast", "HcclAllGather", "HcclAllGatherV",
    "HcclReduceScatter", "HcclReduceScatterV", "HcclScatter", "HcclAlltoAll", "HcclAlltoAllV",
)  # fmt: skip
# A header is a state and these words, then the bytes sent to each rank and expected from each.
_FIELDS: dict[str, Callable[[int], object]] = {
    "the number of collectives before": int,
    "the call": NAMES.__getitem__,
    "dataType": lambda number: HcclDataType(number).name,
    "op": lambda number: HcclReduceOp(number).name,
    "root": int,
}
_SIZES = 1 + len(_FIELDS)
_LANES = (COLLECTIVES,)
# A reduction takes in about this much at a time, so that it is still in the cache when combined.
_ROUND_BYTES = 1 << 20
_LEAST_BLOCK = 1 << 16


class Collective(NamedTuple):
    """A call with checked arguments. `sends[k]` goes to rank k, from which `receives[k]` comes."""

    kind: HcclDataType
    sends: Sequence[Array]
    receives: Sequence[Array]
    move: Callable[[], None]
    op: int = 0
    root: int = 0
    source: Array | None = None  # the caller's buffer, if `sends` lie in a copy of it


def header(comm: Communicator, name: str, call: Collective | None) -> Array:
    """None stands for a refused call."""
    if call is None:
        return np.array([REFUSED] + [0] * (_SIZES - 1 + 2 * comm.size), np.int64)
    fields = READY, comm.calls, NAMES.index(name), call.kind, call.op, call.root
    return np.array([*fields, *(piece.size for piece in (*call.sends, *call.receives))], np.int64)


def agree(comm: Communicator, own: Array) -> None:
    """Every rank sees every header, so all go on or all fail, before any buffer is touched."""
    link, table = comm.wire, np.zeros((comm.size, own.size), np.int64)
    table[comm.rank] = own
    receives = [link.receive(table[k], k, HEADER) for k in comm.peers]
    sends = [link.send(own, k, HEADER) for k in comm.peers]
    states = table[:, 0]
    link.wait(sends, receives, "the other ranks", check=lambda: LEFT in states.tolist())
    rows = table.tolist()
    for k, row in enumerate(rows):
        if row[0] == LEFT:
            raise comm.lose(k)
    for k, row in enumerate(rows):
        if row[0] == REFUSED:
            raise was_refused(k)
    for k, row in enumerate(rows):
        if row[:_SIZES] != rows[0][:_SIZES]:
            name, first, other = next(
                (name, show(a), show(b))
                for (name, show), a, b in zip(_FIELDS.items(), rows[0][1:], row[1:], strict=False)
                if a != b
            )
            raise bad_parameter(f"{name} is {first} on rank 0, but {other} on rank {k}")
    sent, expected = table[:, _SIZES : _SIZES + comm.size], table[:, _SIZES + comm.size :].T
    if sent.tolist() != expected.tolist():
        source, target = np.argwhere(sent != expected)[0]
        size = ITEM_BYTES[rows[0][3]]
        raise bad_parameter(
            f"rank {source} has {sent[source, target] // size} elements for rank {target}, "
            f"which expects {expected[source, target] // size}"
        )


def was_refused(rank: int) -> AclError:
    return wire.failure(f"the call of rank {rank} was refused, or its stream has stopped")


def refuse_collective(comm: Communicator) -> None:
    comm.calls += 1
    comm.refuse(_LANES, partial(agree, comm, header(comm, "", None)))


def queue_collective(name: str, comm: Any, stream: Any, prepare: Callable[[], Collective]) -> None:
    live(comm, Communicator, "comm")
    try:
        target, call = comm.stream(stream), prepare()
        sent, expected = call.sends[comm.rank].size, call.receives[comm.rank].size
        if sent != expected:
            size = ITEM_BYTES[call.kind]
            raise bad_parameter(
                f"this rank has {sent // size} elements for itself, but expects {expected // size}"
            )
    except (AclError, MemoryError):
        refuse_collective(comm)
        raise
    own = header(comm, name, call)
    comm.calls += 1

    def work() -> None:
        if comm.peers:
            agree(comm, own)
        call.move()

    def excuse() -> None:
        agree(comm, header(comm, name, None))

    reads, writes = call.sends if call.source is None else [call.source], list(call.receives)
    if is_same(call.sends[comm.rank], writes[comm.rank]):
        del writes[comm.rank]
    comm.queue(name, _LANES, target, work, excuse, reads, writes)


def is_same(a: Array, b: Array) -> bool:
    return a.size == b.size and bridge().address(a) == bridge().address(b)


def swap(comm: Communicator, sends: Sequence[Array], receives: Sequence[Array]) -> None:
    """Sends and receives all the pieces of other ranks at once."""
    link = comm.wire

    def parts(pieces: Sequence[Array], direction: int) -> list[tuple[Array, int]]:
        # Each rank starts with another peer.
        peers = ((comm.rank + direction * step) % comm.size for step in range(1, comm.size))
        return [(part, k) for k in peers for part in wire.parts(pieces[k])]

    incoming = [(link.receive(part, k, DATA), k) for part, k in parts(receives, -1)]
    outgoing = [(link.send(part, k, DATA), k) for part, k in parts(sends, 1)]
    comm.flow(outgoing, incoming)


def copying(
    comm: Communicator, sends: Sequence[Array], receives: Sequence[Array]
) -> Callable[[], None]:
    """The work of a collective that only moves data."""
    source, target = sends[comm.rank], receives[comm.rank]

    def move() -> None:
        swap(comm, sends, receives)
        if target.size and not is_same(source, target):
            target[:] = source

    return move


def reducing(
    comm: Communicator, sends: Sequence[Array], out: Array, kind: HcclDataType, op: int
) -> Callable[[], None]:
    """The work that leaves in `out` the reduction of what all the ranks send to this one."""
    if kind >= len(DTYPES):
        raise bad_parameter(f"dataType is {kind.name}, which can be moved but not reduced")
    if not comm.peers:
        return copying(comm, sends, [out])
    block = max(_LEAST_BLOCK, _ROUND_BYTES // len(comm.peers) & -_LEAST_BLOCK)
    room = min(block, out.size)
    lengths = {room, out.size % block} - {0}
    programs = {size: fold_program(DTYPES[kind], op, comm.size, size) for size in lengths}

    def move() -> None:
        inbox = comm.inbox(room)
        for start in range(0, max(piece.size for piece in sends), block):
            blocks, target = [p[start : start + block] for p in sends], out[start : start + block]
            pieces = [row[: target.size] for row in inbox]
            swap(comm, blocks, pieces)
            pieces[comm.rank] = blocks[comm.rank]
            if target.size:
                fold(programs[target.size], target, pieces)

    return move


def staged(
    source: Array, target: Array, build: Callable[[Array], Collective], *, is_safe: bool = False
) -> Collective:
    """`build(source)`, from a copy if the target overlaps it in a way that is not safe."""
    if is_safe or not np.may_share_memory(source, target):
        return build(source)
    copy = new_bytes(source.size)
    call = build(copy)

    def move() -> None:
        copy[:] = source
        call.move()

    return call._replace(move=move, source=source)
