"""Work that a stream recorded in place of running it, and its replay.

That is one native call for each *span*: the launches and copies between external events, or those
of a task group.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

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
from aclops.executor.observers import tell
from aclops.executor.program import SMALL, Program
from aclops.executor.stream import Stream, capturing, live_streams
from aclops.executor.tasks import FlagWait, Launch, Replay, Signal, Task, Transfer
from aclops.kernels.elementwise.map import BYTE_COST

_copy, _fill = c_function("memmove", INT64), c_function("memset", INT64)
GLOBAL, RELAXED = 0, 2  # the capture modes that bind every thread, and none


class _Thread(threading.local):
    mode = 0


this_thread = _Thread()


def streams_to_wait_for(device: Device) -> list[Stream]:
    """All of them. A thread that is capturing would expect its recorded work to have run."""
    streams = live_streams([device])
    captures = [capture for stream in streams if (capture := stream._capture) is not None]
    is_bound = any(c._mode != RELAXED and c._is_of_this_thread() for c in captures)
    if is_bound and this_thread.mode != RELAXED:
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


class _Span(NamedTuple):
    recording: Callable[[], Any]  # a graph's own spans must not keep its memory alive
    program: Program
    parts: list[Task]

    def again(self) -> Replay:
        return Replay(self.recording(), self.program, self.parts)


class TaskGroup(Handle):
    """A span of a graph that an update can replace. It is also the C handle."""

    def __init__(self, graph: Recording) -> None:
        self._live, self._graph = True, weakref.ref(graph)
        self._start = self._stop = len(graph._parts)
        self._span: _Span | None = None  # known once the capture ends

    def __repr__(self) -> str:
        return f"<aclrtTaskGrp{'' if self._live else ' of a destroyed graph'}>"

    def again(self) -> _GroupReplay:
        assert self._span
        return _GroupReplay(self, self._span)


class _GroupReplay(Replay):
    """It runs what the group has when the stream gets here, so an update may follow its launch."""

    def __init__(self, group: TaskGroup, span: _Span) -> None:
        super().__init__(span.recording(), span.program, span.parts)
        self._group, self._is_settled, self.is_brief = group, False, False

    def _settle(self) -> None:
        if not self._is_settled and self.memory and (span := self._group._span):
            self.call, self.program = span.recording(), span.program
            self.memory = span.parts, None
            for lease in leases_of(self.call._lent):
                lease.check()
        self._is_settled = True

    def run(self) -> None:
        self._settle()
        super().run()

    def run_in_pieces(self, stream: Any) -> None:
        self._settle()
        super().run_in_pieces(stream)

    def again(self) -> _GroupReplay:
        return self._group.again()


class _Update(Task):
    name = "aclmdlRICaptureTaskUpdateEnd"
    is_brief = is_bounded = is_marker = True

    def __init__(self, group: TaskGroup, span: _Span) -> None:
        super().__init__()
        self._group, self._span = group, span

    def run(self) -> None:
        self._group._span = self._span


class Recording(Handle):
    """It keeps all the memory that its work uses. It is also the C handle of a graph."""

    name = "the graph"

    def __init__(self, origin: Any, mode: int, replaces: TaskGroup | None = None) -> None:
        """With `replaces`, it is an update of that group."""
        self._mode, self._thread = mode, threading.current_thread()
        self._live, self._origin = True, origin
        self._streams = [origin]  # those that record into it
        self._entries: list[_Entry] = []
        self._parts: list[Task] = []  # one for each entry
        self._tensors: list[Any] = []
        self._lent: list[Any] = []  # the arrays whose owner may move them
        self._own: set[Allocation | None] = set()  # freed before the capture ended
        self._nanoseconds: list[float] = []  # of each entry
        self._frees, self._replaces = -1, replaces
        self._cuts: list[tuple[int, int, Any]] = []  # what stands for each range of the entries
        self._open_group: TaskGroup | None = None
        self._groups: list[TaskGroup] = []
        self._sections: list[Any] | None = None  # each makes a task of a replay `again`
        tell("made", self)

    def _is_of_this_thread(self) -> bool:
        return self._thread is threading.current_thread()

    def __repr__(self) -> str:
        state = "" if self._live else ", destroyed"
        return f"<aclmdlRI of {len(self._entries)} launches and copies{state}>"

    def _add(self, task: Task) -> None:
        if isinstance(task, Signal | FlagWait | _GroupReplay):
            self._refuse_in_group("an external event or another group")
            self._cuts.append((len(self._parts), len(self._parts), task))
            return
        if isinstance(task, Launch):
            self._add_launch(task)
        elif isinstance(task, Transfer):
            self._add_transfer(task)
        else:
            raise bad_parameter("the stream is capturing, and a graph cannot hold a host function")
        self._parts.append(task)
        self._lent += [array for array in task.arrays() if leases_of([array])]

    def _refuse_in_group(self, what: str) -> None:
        if self._open_group or self._replaces:
            raise bad_parameter(f"a task group cannot hold {what}")

    def _begin_group(self) -> None:
        self._refuse_in_group("another group")
        self._open_group = TaskGroup(self)

    def _end_group(self) -> TaskGroup:
        if (group := self._open_group) is None:
            raise bad_parameter("no task group has begun")
        self._open_group, group._stop = None, len(self._parts)
        self._cuts.append((group._start, group._stop, group))
        self._groups.append(group)
        return group

    def _add_launch(self, launch: Launch) -> None:
        state, address = np.frombuffer(launch.frame, np.int64), bridge().address
        state[frame.ZERO], state[frame.SELF] = 0, address(state)
        state[frame.WORKSPACE] = round_up(launch.address, ALIGNMENT)
        self._entries.append(_Entry(program=address(launch.program.code), frame=address(state)))
        self._nanoseconds.append(50 + launch.program.nanoseconds)
        self._tensors += launch.call._tensors if isinstance(launch, Replay) else launch.arrays()

    def _add_transfer(self, task: Transfer) -> None:
        target, source, address = task.target, task.source, bridge().address
        given = {"byte": source} if isinstance(source, int) else {"source": address(source)}
        if target.ndim == 2 and not isinstance(source, int):
            given |= {"rows": len(target), "target_pitch": target.strides[0]}
            given |= {"source_pitch": source.strides[0]}
        self._entries.append(_Entry(target=address(target), size=target.shape[-1], **given))
        self._nanoseconds.append(2 * target.size * BYTE_COST)
        self._tensors += target, source

    def _span(self, start: int, stop: int) -> _Span:
        plan, parts = Plan(1), self._parts[start:stop]
        plan.launch(
            replay, 1, sum(self._nanoseconds[start:stop]), entries=self._entries[start:stop]
        )
        return _Span(weakref.ref(self), _Replay(plan, parts), parts)

    def _finish(self) -> None:
        """A group that is still open is plain work, since nobody has its handle."""
        for stream in self._streams:
            stream._capture = None
        self._own = {b for b in map(allocation_of, self._tensors) if b and not b.live}
        for group in self._groups:
            group._span = self._span(group._start, group._stop)
        sections, done = list[Any](), 0
        for start, stop, cut in self._cuts:
            sections += [self._span(done, start), cut] if start > done else [cut]
            done = stop
        if done < len(self._parts) or not sections:
            sections.append(self._span(done, len(self._parts)))
        self._sections, self._streams, self._origin = sections, [], None

    def _finish_update(self) -> None:
        """The group changes when the stream gets there."""
        stream, group, self._replaces = self._origin, self._replaces, None
        self._finish()
        assert group and self._sections
        span = self._sections[0]._replace(recording=lambda: self)
        stream._submit(_Update(group, span), is_small=True)

    def _replay(self, stream: Any) -> None:
        if self._sections is None:
            raise bad_parameter("the graph is still being captured")
        self._check_memory()
        for group in self._groups:
            if group._span:
                group._span.recording()._check_memory()
        for section in self._sections:
            is_small = (
                section.program.is_small if type(section) is _Span else type(section) is Signal
            )
            stream._submit(section.again(), is_small=is_small)

    def _check_memory(self) -> None:
        if self._frees != (count := frees.count):
            if first_freed(self._tensors) and (freed := self._missing()):
                raise bad_parameter(f"recorded memory at {freed.start:#x} was freed")
            self._frees = count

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
        for group in self._groups:
            group._live = False
        self._live, self._sections, self._parts, self._tensors = False, None, [], []
        self._lent, self._own, self._cuts, self._groups = [], set(), [], []
