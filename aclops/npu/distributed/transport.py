"""Blocking collectives of contiguous CPU tensors, over gloo.

Gloo ends the process on a message that is too long, and accepts one that is too short. So the ranks
compare sizes before any data moves.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

_Op, _options = dist.ReduceOp, torch._C._distributed_c10d
PAYLOAD = 1 << 30  # in a tag, it tells a message's data from its header
_WIDER = {torch.bool: torch.uint8, torch.int16: torch.int32}  # gloo's arithmetic lacks these


def _bytes(tensor: Any) -> Any:
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8)


def _integers(*values: int) -> Any:
    return torch.tensor(values, dtype=torch.int64, device="cpu")


def _digest(*parts: object) -> int:
    return zlib.crc32(repr(parts).encode())


class _Gloo(dist.ProcessGroupGloo):  # type: ignore[misc]
    """Programs ask a group's backend for its name, which its group sets here."""

    get_hccl_comm_name: Callable[..., str]


class Transport:
    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        self.gloo = _Gloo(store, rank, size, timeout)
        self._rank, self._size = rank, size

    def agree(
        self, call: object, sent: Sequence[int], expected: Sequence[int], timeout: timedelta | None
    ) -> None:
        """Takes the elements to and from each rank. If it raises, it does so in every rank."""
        own, options = _integers(_digest(call), *sent, *expected), _options.AllgatherOptions()
        rows = [torch.empty_like(own) for _ in range(self._size)]
        options.timeout = timeout or options.timeout
        self.gloo.allgather([rows], [own], options).wait()
        table = [row.tolist() for row in rows]
        for rank, row in enumerate(table):
            if row[0] != table[self._rank][0]:
                raise ValueError(f"rank {rank} has another collective, dtype, root or reduction")
        for source, row in enumerate(table):
            for target, count in enumerate(row[1 : 1 + self._size]):
                if count != (room := table[target][1 + self._size + source]):
                    raise ValueError(
                        f"rank {source} sends {count} elements, but rank {target} expects {room}"
                    )

    def broadcast(self, tensor: Any, root: int) -> None:
        options = _options.BroadcastOptions()
        options.rootRank = root
        self.gloo.broadcast([_bytes(tensor)], options).wait()

    def exchange(self, targets: Sequence[Any], sources: Sequence[Any]) -> None:
        """Each has a tensor for each rank. They may overlap."""
        targets, sources = ([_bytes(t) for t in tensors] for tensors in (targets, sources))
        expected, sent = ([t.numel() for t in tensors] for tensors in (targets, sources))
        received, options = targets[0].new_empty(sum(expected)), _options.AllToAllOptions()
        self.gloo.alltoall_base(received, torch.cat(sources), expected, sent, options).wait()
        for target, part in zip(targets, received.split(expected), strict=True):
            target.copy_(part)

    def swap(self, tag: int, sends: Sequence[Any], receives: Sequence[Any]) -> None:
        """For the fused collectives, whose buffers are arrays of bytes."""
        self.agree(tag, [part.size for part in sends], [part.size for part in receives], None)
        self.exchange(*([torch.from_numpy(part) for part in side] for side in (receives, sends)))

    def reduced(self, parts: Sequence[Any], op: Any, factor: float) -> Any:
        """The parts end to end, times `factor` and reduced over the ranks, in a new tensor."""
        total, options = torch.cat([part.view(-1) for part in parts]), _options.AllreduceOptions()
        if total.dtype is torch.bool and op == _Op.SUM:
            op = _Op.MAX
        total = (total if factor == 1 else total * factor).to(_WIDER.get(total.dtype, total.dtype))
        options.reduceOp = _Op.SUM if op in (_Op.AVG, _Op.PREMUL_SUM) else op
        self.gloo.allreduce(
            [torch.view_as_real(total) if total.is_complex() else total], options
        ).wait()
        if op == _Op.AVG:
            is_exact = total.is_floating_point() or total.is_complex()
            total.div_(self._size, rounding_mode=None if is_exact else "trunc")
        return total

    def send(self, tensor: Any, peer: int, tag: int) -> None:
        self.gloo.send([_integers(_digest(tensor.dtype), tensor.nbytes)], peer, tag).wait()
        self.gloo.send([_bytes(tensor)], peer, tag + PAYLOAD).wait()

    def receive(self, tensor: Any, peer: int | None, tag: int) -> int:
        """Returns the sender. A message that does not fit is taken, and dropped."""
        header = _integers(0, 0)
        if peer is None:
            (work := self.gloo.recv_anysource([header], tag)).wait()
            peer = int(work._source_rank())
        else:
            self.gloo.recv([header], peer, tag).wait()
        dtype, count = header.tolist()
        fits = (dtype, count) == (_digest(tensor.dtype), tensor.nbytes)
        target = _bytes(tensor) if fits else header.new_empty(count, dtype=torch.uint8)
        self.gloo.recv([target], peer, tag + PAYLOAD).wait()
        if not fits:
            raise ValueError(
                f"rank {peer} sent {count} bytes, and not {tensor.nbytes} bytes of {tensor.dtype}"
            )
        return peer
