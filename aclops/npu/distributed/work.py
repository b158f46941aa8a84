"""A collective as a task in a stream, and the handle that waits for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from aclops.acl.streams import Event, aclrtRecordEvent, aclrtStreamWaitEvent
from aclops.core.dtypes import Array
from aclops.core.status import AclError, aclError
from aclops.executor.stream import Stream
from aclops.executor.tasks import Task
from aclops.npu import state
from aclops.npu.arrays import device_array, host_array

# It gets contiguous CPU tensors for those to write, and for those to read.
Body = Callable[[list[Any], list[Any]], Any]
_RAW = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}


class _Buffer:
    """A tensor's memory and layout at the call. The tensor itself may be resized before the run."""

    def __init__(self, tensor: Any) -> None:
        self._storage, self._dtype = tensor.untyped_storage(), tensor.dtype
        raw = tensor.detach().view(_RAW[tensor.itemsize])
        self.array: Array = host_array(raw) if tensor.is_cpu else device_array(raw)

    def on_cpu(self) -> Any:
        return torch.from_numpy(self.array).view(self._dtype)


class Collective(Task):
    is_collective = True
    is_marker = True  # the other ranks wait for it
    stream: Stream
    failure: AclError | None = None
    value: Any = None  # what the body returned

    def __init__(self, name: str, body: Body, writes: Sequence[Any], reads: Sequence[Any]) -> None:
        super().__init__()
        targets, sources = [*map(_Buffer, writes)], [*map(_Buffer, reads)]
        self.name, self._job = name, [(body, targets, sources)]
        self.writes, self.reads = ([b.array for b in each] for each in (targets, sources))

    def submit(self, stream: Stream, after: Stream) -> None:
        """It starts when the work that is now on `after` has finished."""
        if after._capture is not None:
            raise RuntimeError(f"{self.name} cannot be captured in a graph")
        self.stream, event = stream, Event()
        state.succeed(aclrtRecordEvent(event, after))
        state.succeed(aclrtStreamWaitEvent(stream, event))
        stream._submit(self)

    def run(self) -> None:
        try:  # its tensors die here, since a daemon thread must not be in PyTorch at exit
            self.value = _perform(*self._job.pop())
        except Exception as error:
            self.failure = AclError(aclError.ACL_ERROR_RT_INTERNAL_ERROR, f"{self.name}: {error}")
        if self.failure:
            raise self.failure


def _perform(body: Body, writes: list[_Buffer], reads: list[_Buffer]) -> Any:
    targets = [buffer.on_cpu() for buffer in writes]
    dense = [target.contiguous() for target in targets]
    value = body(dense, [buffer.on_cpu().contiguous() for buffer in reads])
    for target, result in zip(targets, dense, strict=True):
        if result is not target:
            target.copy_(result)
    return value


class Work(dist.Work):  # type: ignore[misc]
    """Waiting holds the host, so a failure is raised there, and any stream may use the results."""

    def __init__(self, tasks: Sequence[Collective], results: Sequence[Any], kept: Any = ()) -> None:
        super().__init__()
        self.tasks, self._results, self._kept = tasks, list(results), kept

    def wait(self, timeout: timedelta | None = None) -> bool:
        for task in self.tasks:
            if not task.stream._drain(timeout.total_seconds() if timeout else None, task):
                raise dist.DistBackendError(f"{task.name} had not finished after {timeout}")
            if task.stream._failure is task.failure:  # else a synchronise would raise it again
                task.stream._failure = None
        if error := self.exception():
            raise error
        return True

    def synchronize(self) -> None:
        self.wait()

    block_current_stream = synchronize

    def is_completed(self) -> bool:
        return all(task.stream._has_passed(task) for task in self.tasks)

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Any:
        failures = [task.failure.message for task in self.tasks if task.failure]
        return dist.DistBackendError(failures[0]) if failures else None

    def result(self) -> list[Any]:
        return self._results

    def get_future(self) -> Any:
        """It waits, so that the callbacks run on this thread, with its device and streams."""
        self.wait()
        future = torch.futures.Future()
        future.set_result(self._results)
        return future

    def source_rank(self) -> int:
        self.wait()
        return int(self.tasks[0].value)

    _source_rank = source_rank
