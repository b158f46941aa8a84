"""The process group. Its collectives run in order on a stream of its own, after the current one."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, partial
from typing import Any
from weakref import WeakValueDictionary

import torch
import torch.distributed as dist

from aclops.core.ranks import RankGroup
from aclops.executor.device import Device
from aclops.executor.stream import Stream
from aclops.npu import state
from aclops.npu.distributed.transport import PAYLOAD, Transport
from aclops.npu.distributed.work import Body, Collective, Work

_Op = dist.ReduceOp
Tensors = Sequence[Any]


def _only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise ValueError(f"hccl takes one tensor for each rank, but got {len(items)}")
    return items[0]


def _reduction(opts: Any, dtype: Any) -> tuple[Any, float]:
    """The operation, and the factor for each rank's values."""
    op = opts.reduceOp.op if opts else _Op.SUM
    if op == _Op.PREMUL_SUM and not dtype.is_floating_point:
        raise TypeError(f"PREMUL_SUM takes floating-point tensors, but got {dtype}")
    if op not in (_Op.SUM, _Op.AVG) and dtype.is_complex:
        raise ValueError(f"{op.name} does not take complex tensors")
    if op == _Op.AVG and dtype is torch.bool:
        raise TypeError("AVG does not take boolean tensors")
    return op, float(opts.reduceOp.factor) if op == _Op.PREMUL_SUM else 1


def _joined(works: Iterable[Work]) -> Work:
    works = list(works)
    tasks = [task for work in works for task in work.tasks]
    return Work(tasks, [tensor for work in works for tensor in work.result()], works)


def _counts(tensors: Tensors) -> list[int]:
    return [tensor.numel() for tensor in tensors]


def _parts(tensors: Tensors, counts: Sequence[int]) -> Tensors:
    """One for each rank, from a list of them, from one tensor with them all, or from none."""
    if len(tensors) == 1:
        return tensors[0].view(-1).split(list(counts))  # type: ignore[no-any-return]
    return tensors or [torch.empty(0, dtype=torch.uint8, device="cpu")] * len(counts)


class _Name:
    """`get_hccl_comm_name`. The fused collectives run on the caller's stream, and so out of step
    with the group's own: they get a second transport, which all the ranks connect together."""

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        store = dist.PrefixStore("fused", store)
        self._connect = connect = cache(partial(Transport, store, rank, size, timeout))
        turn = threading.Lock()

        def swap(tag: int, sends: Sequence[Any], receives: Sequence[Any]) -> None:
            with turn:
                connect().swap(tag, sends, receives)

        self._group = RankGroup(rank, size, swap)

    def __call__(self, rankid: int, init_comm: bool = True) -> str:
        """Clients pass their rank in the group or in the world, which the name does not need."""
        if init_comm:
            self._connect()
        return self._group.name


class ProcessGroupHCCL(dist.ProcessGroup):  # type: ignore[misc]
    """PyTorch uses it for all of a group's devices, so for `cpu:gloo,npu:hccl` it serves both."""

    @dataclass
    class Options:
        """They tune an NPU's links."""

        hccl_config: dict[str, Any] = field(default_factory=dict)
        is_high_priority_stream: bool = False

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._transport, self._store = Transport(store, rank, size, timeout), store
        self._streams: dict[Device, Stream] = {}
        self._channels: WeakValueDictionary[object, Stream] = WeakValueDictionary()
        self._batch: list[Work] | None = None
        # The base class keeps the group's name and timeout in its backends.
        for device in ("cpu", "npu"):
            self._register_backend(
                torch.device(device), self.BackendType.GLOO, self._transport.gloo
            )
        self._set_default_backend(self.BackendType.GLOO)
        self._transport.gloo.get_hccl_comm_name = self.get_hccl_comm_name = _Name(
            store, rank, size, timeout
        )

    def getBackendName(self) -> str:
        return "hccl"

    def get_group_store(self) -> Any:
        return self._store

    @property
    def _device_types(self) -> list[Any]:
        pairs = dist.distributed_c10d._world.pg_backend_config.get(self, "npu:hccl").split(",")
        return [torch.device(pair.partition(":")[0]) for pair in pairs]

    def _device_of(self, name: str, tensors: Tensors) -> Device:
        for tensor in tensors:
            if torch.device(tensor.device.type) not in self._device_types:
                raise RuntimeError(f"No backend type associated with device type {tensor.device}")
            if tensor.device != tensors[0].device:
                raise RuntimeError(
                    f"Expected all tensors to be on the same device, but {name} got "
                    f"{tensors[0].device} and {tensor.device}"
                )
            if tensor.dtype != tensors[0].dtype:
                raise TypeError(f"{name} got both {tensors[0].dtype} and {tensor.dtype}")
            if tensor.layout != torch.strided or tensor.is_conj() or tensor.is_neg():
                raise ValueError(f"{name} takes no sparse, conjugated or negated tensor")
        return state.device_of(tensors[0].device if tensors and not tensors[0].is_cpu else None)

    def _start(
        self, name: str, body: Body, writes: Tensors, reads: Tensors, channel: object = None
    ) -> Work:
        device = self._device_of(name, [*writes, *reads])
        # A send or a receive holds its stream until the peer comes, so each channel has its own.
        streams: Any = self._channels if channel else self._streams
        key = (device, channel) if channel else device
        stream = streams.get(key) or streams.setdefault(key, Stream._on(device))
        task = Collective(name, body, writes, reads)
        task.submit(stream, after=state.current_stream(device))
        work = Work([task], writes or reads, reads)
        if self._batch is not None:
            self._batch.append(work)
        return work

    def _collective(
        self, call: tuple[Any, ...], body: Body, tensors: tuple[Tensors, Tensors],
        counts: tuple[Sequence[int], Sequence[int]], opts: Any,
    ) -> Work:  # fmt: skip
        """`tensors` are those to write and to read, and `counts` their elements for each rank."""
        (writes, reads), (expected, sent), transport = tensors, counts, self._transport
        if wrong := [len(each) for each in counts if len(each) != self.size()]:
            raise ValueError(f"{call[0]} got {wrong[0]} parts for {self.size()} ranks")
        signature, timeout = (*call, *{t.dtype for t in (*writes, *reads)}), opts and opts.timeout

        def agree_and_run(targets: list[Any], sources: list[Any]) -> None:
            transport.agree(signature, sent, expected, timeout)
            body(targets, sources)

        return self._start(call[0], agree_and_run, writes, reads)

    def _exchange(
        self, call: tuple[Any, ...], writes: Tensors, reads: Tensors,
        counts: tuple[Sequence[int], Sequence[int]], opts: Any,
    ) -> Work:  # fmt: skip
        def body(targets: Tensors, sources: Tensors) -> None:
            self._transport.exchange(_parts(targets, counts[0]), _parts(sources, counts[1]))

        return self._collective(call, body, (writes, reads), counts, opts)

    def _rank(self, rank: int) -> int:
        if not 0 <= rank < self.size():
            raise ValueError(f"a group of {self.size()} has no rank {rank}")
        return rank

    def _at(self, root: int, tensor: Any) -> list[int]:
        return [tensor.numel() * (rank == self._rank(root)) for rank in range(self.size())]

    def _even(self, tensor: Any) -> list[int]:
        if tensor.numel() % self.size():
            raise ValueError(f"{tensor.numel()} elements do not divide among {self.size()} ranks")
        return [tensor.numel() // self.size()] * self.size()

    def _rows(self, tensor: Any, splits: Sequence[int]) -> list[int]:
        rows, splits = len(tensor), splits or [len(tensor) // self.size()] * self.size()
        if sum(splits) != rows or min(splits) < 0:
            raise RuntimeError(f"{rows} rows cannot be split into {list(splits)}")
        return [count * math.prod(tensor.shape[1:]) for count in splits]

    def barrier(self, opts: Any = None) -> Work:
        """It follows the current stream of the device that is named, or of the current one."""
        place = opts.device if opts and opts.device and opts.device.type == "npu" else None
        with torch.npu.device(place):
            nothing = [0] * self.size()
            return self._collective(("barrier",), lambda *_: 0, ([], []), (nothing, nothing), opts)

    def broadcast(self, tensors: Tensors, opts: Any) -> Work:
        tensor, root = _only(tensors), opts.rootRank
        is_root = root == self.rank()
        counts = self._at(root, tensor), [tensor.numel() * is_root] * self.size()

        def body(targets: list[Any], sources: list[Any]) -> None:
            self._transport.broadcast(_only(targets or sources), root)

        buffers = ([], [tensor]) if is_root else ([tensor], [])
        return self._collective(("broadcast", root), body, buffers, counts, opts)

    def _reduce(
        self, call: tuple[Any, ...], writes: Tensors, reads: Tensors, opts: Any,
        split: Sequence[int] = (),
    ) -> Work:  # fmt: skip
        """With a split, each rank gets only its part."""
        (op, factor), rank = _reduction(opts, reads[0].dtype), self.rank()

        def body(targets: list[Any], sources: list[Any]) -> None:
            total = self._transport.reduced(sources, op, factor)
            for target in targets:
                target.view(-1).copy_(total.split(list(split))[rank] if split else total)

        expected = [(writes or reads)[0].numel()] * self.size()
        counts = expected, split or expected
        return self._collective((*call, op.name), body, (writes, reads), counts, opts)

    def allreduce(self, tensors: Tensors, opts: Any = None) -> Work:
        return self._reduce(("all_reduce",), tensors, [_only(tensors)], opts)

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        writes = tensors if self._rank(opts.rootRank) == self.rank() else []
        return self._reduce(("reduce", opts.rootRank), writes, [_only(tensors)], opts)

    def reduce_scatter(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        parts = _only(inputs)
        return self._reduce(("reduce_scatter",), [_only(outputs)], parts, opts, _counts(parts))

    def reduce_scatter_single(self, output: Any, input: Any, opts: Any = None) -> Work:
        return self._reduce(("reduce_scatter",), [output], [input], opts, self._even(input))

    def _all_gather(self, writes: Tensors, expected: list[int], input: Any, opts: Any) -> Work:
        def body(targets: Tensors, sources: list[Any]) -> None:
            self._transport.exchange(_parts(targets, expected), sources * len(expected))

        counts = expected, [input.numel()] * self.size()
        return self._collective(("all_gather",), body, (writes, [input]), counts, opts)

    def allgather(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._all_gather(_only(outputs), _counts(outputs[0]), _only(inputs), opts)

    def all_gather_single(self, output: Any, input: Any, opts: Any = None) -> Work:
        return self._all_gather([output], self._even(output), input, opts)

    def gather(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work:
        root = opts.rootRank
        writes = _only(outputs) if root == self.rank() else []
        counts = _counts(writes) or [0] * self.size(), self._at(root, _only(inputs))
        return self._exchange(("gather", root), writes, inputs, counts, opts)

    def gather_single(self, output: Any, input: Any, opts: Any) -> Work:
        root = opts.rootRank
        writes = [output] if root == self.rank() else []
        counts = self._even(output) if writes else [0] * self.size(), self._at(root, input)
        return self._exchange(("gather", root), writes, [input], counts, opts)

    def scatter(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work:
        root = opts.rootRank
        reads = _only(inputs) if root == self.rank() else []
        counts = self._at(root, _only(outputs)), _counts(reads) or [0] * self.size()
        return self._exchange(("scatter", root), outputs, reads, counts, opts)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        counts = _counts(outputs), _counts(inputs)
        return self._exchange(("all_to_all",), outputs, inputs, counts, opts)

    def all_to_all_single(
        self, output: Any, input: Any, output_split_sizes: Sequence[int],
        input_split_sizes: Sequence[int], opts: Any = None,
    ) -> Work:  # fmt: skip
        counts = self._rows(output, output_split_sizes), self._rows(input, input_split_sizes)
        return self._exchange(("all_to_all",), [output], [input], counts, opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        return _joined(self.allreduce([tensor], opts) for tensor in tensors)

    def allgather_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        """`outputs` has a list like `inputs` for each rank."""
        pairs = list(zip(zip(*outputs, strict=True), inputs, strict=True))
        return _joined(self.allgather([parts], [input], opts) for parts, input in pairs)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work:
        return _joined(self.all_gather_single(*p, opts) for p in zip(outputs, inputs, strict=True))

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Work:
        pairs = zip(outputs, inputs, strict=True)
        return _joined(self.reduce_scatter_single(*pair, opts) for pair in pairs)

    def _start_coalescing(self, device: Any) -> None:
        self._batch = []

    def _end_coalescing(self, device: Any) -> Work:
        works, self._batch = self._batch or [], None
        return _joined(works)

    def _channel(self, name: str, peer: int | None, tag: int) -> object:
        if peer is not None and self._rank(peer) == self.rank():
            raise ValueError(f"rank {peer} cannot be its own peer in {name}")
        if not 0 <= tag < PAYLOAD:
            raise ValueError(f"tag is {tag}, but must be from 0 to {PAYLOAD - 1}")
        return name, peer, tag

    def send(self, tensors: Tensors, dstRank: int, tag: int) -> Work:
        def body(_: list[Any], sources: list[Any]) -> None:
            self._transport.send(sources[0], dstRank, tag)

        return self._start("send", body, [], [_only(tensors)], self._channel("send", dstRank, tag))

    def recv(self, tensors: Tensors, srcRank: int | None, tag: int) -> Work:
        def body(targets: list[Any], _: list[Any]) -> int:
            return self._transport.receive(targets[0], srcRank, tag)

        return self._start("recv", body, [_only(tensors)], [], self._channel("recv", srcRank, tag))

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self.recv(tensors, None, tag)

    def shutdown(self) -> None:
        for stream in (*self._streams.values(), *self._channels.values()):
            stream._drain()
        super().shutdown()

    # PyTorch's other names for them.
    _allgather_base, _reduce_scatter_base = all_gather_single, reduce_scatter_single
    alltoall_base, allgather_into_tensor_coalesced = all_to_all_single, all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
