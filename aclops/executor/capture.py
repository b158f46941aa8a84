"""Work that a stream recorded in place of running it, and its replay as one native call."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from aclops.codegen.bridge import bridge
from aclops.codegen.control import either, loop, when
from aclops.codegen.kernel import traced_kernel
from aclops.codegen.pointer import at
from aclops.codegen.pool import Code
from aclops.codegen.structs import Struct, Table
from aclops.codegen.system import Fault, c_function, count_of, report, struct_at, zero_bytes
from aclops.codegen.value import Value
from aclops.core import frame
from aclops.core.dtypes import INT32, INT64
from aclops.core.handles import Handle
from aclops.core.plan import ALIGNMENT, Plan, round_up
from aclops.core.status import AclError, bad_parameter
from aclops.executor.device import Device
from aclops.executor.leases import leases_of
from aclops.executor.locks import LaunchLock
from aclops.executor.memory import Allocation, allocation_of, first_freed, frees
from aclops.executor.program import SMALL, Program
from aclops.executor.stream import Stream, capturing, live_streams
from aclops.executor.tasks import Launch, Replay, Task, Transfer
from aclops.kernels.elementwise.map import BYTE_COST

_copy, _fill = c_function("memmove", INT64), c_function("memset", INT64)
RELAXED = 2  # the capture mode that forbids nothing


class _Thread(threading.local):
    mode = 0


this_thread = _Thread()


def streams_to_wait_for(device: Device) -> list[Stream]:
    """All of them. A thread that is capturing would expect its recorded work to have run."""
    streams = live_streams([device])
    captures = [capture for stream in streams if (capture := stream._capture) is not None]
    if this_thread.mode != RELAXED and any(c._bars is threading.current_thread() for c in captures):
        raise capturing()
    return streams


class _Entry(Struct):
    """A launch if it has a program, else a copy if it has a source, else a fill."""

    program: Any = 0
    frame: Any = 0
    target: Any = 0
    source: Any = 0
    byte: Any = 0
    size: Any = 0  # of a row
    rows: Any = 1
    target_pitch: Any = 0
    source_pitch: Any = 0


@traced_kernel
def replay(begin: Value, end: Value, entries: Table[_Entry], fault: Fault) -> None:
    for k in loop(0, count_of(entries)):
        entry = entries[k]
        for is_launch in either(entry.program != 0):
            if is_launch:
                program, state = struct_at(entry.program, Code), at(entry.frame, INT64)
                zero_bytes(state + frame.FAULT, 8 * (frame.OPERANDS - frame.FAULT))
                program.runner(program, state)
                state[frame.DONE] = 1
                with when(state[frame.FAULT] != 0, rare=True):
                    report(fault, k, k)
            else:
                with when(entry.source != 0):
                    for row in loop(0, entry.rows):
                        source = entry.source + row * entry.source_pitch
                        _copy(entry.target + row * entry.target_pitch, source, entry.size)
                with when(entry.source == 0):
                    _fill(entry.target, entry.byte.to(INT32), entry.size)


class _Replay(Program):
    def __init__(self, plan: Plan, parts: list[Any]) -> None:
        """Replays share their frames and workspaces, so those on two streams take turns."""
        locks = (lock for part in parts if isinstance(part, Launch) for lock in part.program.locks)
        super().__init__(plan, {LaunchLock(), *locks})
        self.is_small = self.nanoseconds <= SMALL
        self._parts = parts

    def failure(self, words: bytearray) -> AclError:
        launch: Launch = self._parts[memoryview(words).cast("q")[frame.FAULT + 1]]
        return launch.program.failure(launch.frame)._within(launch.name)


def _pieces(parts: Iterable[Task]) -> Iterator[Task]:
    for part in parts:
        yield from _pieces(part.parts) if isinstance(part, Replay) else [part]


def _inputs(task: Any) -> list[Any]:
    if isinstance(task, Transfer):
        return [task.source]
    return [task.memory[0][number] for number in task.call.inputs()]


class Recording(Handle):
    """It keeps all the memory that its work uses. It is also the C handle of a graph."""

    name = "the graph"

    def __init__(self, origin: Any, is_relaxed: bool) -> None:
        self._bars = None if is_relaxed else threading.current_thread()  # from waiting for all
        self._live, self._origin = True, origin
        self._streams = [origin]  # those that record into it
        self._entries: list[_Entry] = []
        self._parts: list[Task] = []  # one for each entry
        self._tensors: list[Any] = []
        self._lent: list[Any] = []  # the arrays whose owner may move them
        self._own: set[Allocation | None] = set()  # freed before the capture ended
        self._nanoseconds, self._frees = 0.0, -1
        self._program: Program | None = None

    def __repr__(self) -> str:
        state = "" if self._live else ", destroyed"
        return f"<aclmdlRI of {len(self._entries)} launches and copies{state}>"

    def _add(self, task: Task) -> None:
        if isinstance(task, Launch):
            self._add_launch(task)
        elif isinstance(task, Transfer):
            self._add_transfer(task)
        else:
            raise bad_parameter("the stream is capturing, and a graph cannot hold a host function")
        self._parts.append(task)
        self._lent += [array for array in task.arrays() if leases_of([array])]

    def _add_launch(self, launch: Launch) -> None:
        state, address = np.frombuffer(launch.frame, np.int64), bridge().address
        state[frame.ZERO], state[frame.SELF] = 0, address(state)
        state[frame.WORKSPACE] = round_up(launch.address, ALIGNMENT)
        self._entries.append(_Entry(program=address(launch.program.code), frame=address(state)))
        self._nanoseconds += 50 + launch.program.nanoseconds
        self._tensors += launch.call._tensors if isinstance(launch, Replay) else launch.arrays()

    def _add_transfer(self, task: Transfer) -> None:
        target, source, address = task.target, task.source, bridge().address
        given = {"byte": source} if isinstance(source, int) else {"source": address(source)}
        if target.ndim == 2 and not isinstance(source, int):
            given |= {"rows": len(target), "target_pitch": target.strides[0]}
            given |= {"source_pitch": source.strides[0]}
        self._entries.append(_Entry(target=address(target), size=target.shape[-1], **given))
        self._nanoseconds += 2 * target.size * BYTE_COST
        self._tensors += target, source

    def _finish(self) -> None:
        for stream in self._streams:
            stream._capture = None
        self._own = {b for b in map(allocation_of, self._tensors) if b and not b.live}
        plan = Plan(1)
        plan.launch(replay, 1, self._nanoseconds, entries=self._entries)
        self._program, self._streams, self._origin = _Replay(plan, self._parts), [], None

    def _replay(self, stream: Any) -> None:
        if self._program is None:
            raise bad_parameter("the graph is still being captured")
        if self._frees != (count := frees.count):
            if first_freed(self._tensors) and (freed := self._missing()):
                raise bad_parameter(f"recorded memory at {freed.start:#x} was freed")
            self._frees = count
        stream._submit(Replay(self, self._program, self._parts), is_small=self._program.is_small)

    def _missing(self) -> Allocation | None:
        """Memory that was unmapped, or freed although it held an input.

        llama.cpp frees and remakes its scratch buffers, and still replays the graphs that have the
        old ones. Those live on as the graph's own.
        """
        mapped = (a for a in self._tensors if type(allocation_of(a)) is not Allocation)
        if unmapped := first_freed(mapped):
            return unmapped
        own = set(self._own)
        for task in _pieces(self._parts):
            if freed := first_freed(a for a in _inputs(task) if allocation_of(a) not in own):
                return freed
            own.update(map(allocation_of, task.arrays()))
        return None

    def _destroy(self) -> None:
        """Queued replays hold the memory themselves."""
        self._live, self._program, self._parts, self._tensors = False, None, [], []
        self._lent, self._own = [], set()
