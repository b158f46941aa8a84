"""The eager protocol: a small collective is one message to each peer, its header and its data."""

from __future__ import annotations

import numpy as np

from aclops.codegen.bridge import bridge
from aclops.core.dtypes import Array
from aclops.core.frame import DONE, slot_of
from aclops.executor.executor import run_now
from aclops.hccl import headers
from aclops.hccl.communicator import HEADER, Communicator
from aclops.hccl.constants import DTYPES
from aclops.hccl.fold import fold_frame, fold_program
from aclops.hccl.headers import STAMP, Requests
from aclops.hccl.pattern import Pattern, length

_OUT = slot_of(0)


def is_eager(pattern: Pattern) -> bool:
    pieces = *pattern.send.pieces, *pattern.receive.pieces
    return pattern.is_uniform and max(map(length, pieces)) <= headers.EAGER_BYTES


class Eager:
    """It reads all of its input before it writes, so the buffers may overlap in any way."""

    def __init__(self, comm: Communicator, pattern: Pattern, description: bytes) -> None:
        self._comm, self._description = comm, description
        link = comm.wire
        self._send, self._receive = link.group.Isend, link.group.Irecv
        self._tag = link.first_tag + HEADER
        rows, start = headers.letters(comm), headers.header_bytes(comm.size)
        self._peers = [(k, rows[k], pattern.send.pieces[k]) for k in comm.peers]
        pieces = pattern.receive.pieces
        data = [memoryview(rows[k])[start : start + length(p)] for k, p in enumerate(pieces)]
        self._own, self._own_piece = data[comm.rank], pattern.send.pieces[comm.rank]
        self._copies = [(piece, row) for piece, row in zip(pieces, data, strict=True) if row]
        self._agreed: list[tuple[bytearray, bytes]] | None = None  # what the peers described
        self._program = None
        if pattern.op is not None and self._own:
            kind, size = DTYPES[pattern.kind], len(self._own)
            self._program = fold_program(kind, pattern.op, comm.size, size)
            self._frame = fold_frame([np.asarray(row) for row in (self._own, *data)])
            self._slots, self._address = memoryview(self._frame).cast("q"), bridge().address

    def post(self, stamp: bytes, source: memoryview) -> Requests:
        header, sends, receives = stamp + self._description, [], []
        for k, row, piece in self._peers:
            sends.append(self._send(header + source[piece], k, self._tag))
            receives.append(self._receive(row, k, self._tag))
        self._own[:] = source[self._own_piece]
        return sends, receives

    def is_as_before(self, stamp: bytes) -> bool:
        """Whether the headers that have come are known to agree."""
        for row, description in self._agreed or ():
            if not row.startswith(stamp + description):
                return False
        return self._agreed is not None

    def deliver(self, out: Array) -> None:
        if self._program is None:
            for piece, row in self._copies:
                out.data[piece] = row
        else:
            self._slots[DONE], self._slots[_OUT] = 0, self._address(out)
            run_now(self._program, self._frame)

    def finish(self, stamp: bytes, requests: Requests, out: Array) -> None:
        headers.await_all(self._comm, requests)
        if not self.is_as_before(stamp):
            headers.compare(self._comm, stamp + self._description)
            described = slice(STAMP.size, STAMP.size + len(self._description))
            self._agreed = [(row, bytes(row[described])) for _, row, _ in self._peers]
        self.deliver(out)
