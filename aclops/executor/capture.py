"""Work that a stream recorded in place of running it, and its replay as one native call."""

from __future__ import annotations

from typing import Any

import numpy as np

from aclops.codegen import ir, pool
from aclops.codegen.bridge import bridge
from aclops.codegen.control import loop, when
from aclops.codegen.pointer import at
from aclops.codegen.system import copy_bytes, report, zero_bytes
from aclops.codegen.traced import call, routine, words
from aclops.codegen.value import Value
from aclops.core import frame
from aclops.core.dtypes import INT64, UINT8
from aclops.core.handles import Handle
from aclops.core.plan import ALIGNMENT, Plan, round_up
from aclops.core.status import AclError, bad_parameter
from aclops.executor.leases import leases_of
from aclops.executor.locks import LaunchLock
from aclops.executor.memory import allocation_of, heap
from aclops.executor.program import SMALL, Program
from aclops.executor.tasks import Launch, Replay, Task, Transfer
from aclops.kernels.elementwise.map import BYTE_COST
from aclops.kernels.spans import add_span

# An entry is its kind, then a program and its frame, or a target, a source or byte, and a count.
_LAUNCH, _COPY, _FILL = range(3)
_ENTRY_WORDS = 4


@routine
def replay(begin: Value, end: Value, addresses: Value, table: Value, fault: Value) -> None:
    """The table starts with the number of its entries."""
    for k in loop(0, at(table, INT64)[0]):
        kind, first, second, count = (at(table, INT64)[1 + k * _ENTRY_WORDS + j] for j in range(4))
        with when(kind == _LAUNCH):
            state = at(second, INT64)
            zero_bytes(state + frame.FAULT, 8 * (frame.OPERANDS - frame.FAULT))
            call(at(first, INT64)[pool.RUNNER], first, second)
            state[frame.DONE] = 1
            with when(state[frame.FAULT] != 0, rare=True):
                report(at(fault, INT64), k, k)
        with when(kind == _COPY):
            copy_bytes(at(first, UINT8), at(second, UINT8), count)
        with when(kind == _FILL):
            target, size = words([at(first, UINT8), count])
            byte = second.to(UINT8).typed
            ir.call("void", "llvm.memset.p0.i64", target, byte, size, ("i1", "false"))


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


class Recording(Handle):
    """It keeps all the memory that its work uses. It is also the C handle of a graph."""

    name = "the graph"

    def __init__(self, origin: Any) -> None:
        self._live, self._origin = True, origin
        self._streams = [origin]  # those that record into it
        self._entries: list[tuple[int, int, int, int]] = []
        self._parts: list[Task] = []  # one for each entry
        self._tensors: list[Any] = []
        self._lent: list[Any] = []  # the arrays whose owner may move them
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
        self._entries.append((_LAUNCH, address(launch.program.code), address(state), 0))
        self._nanoseconds += 50 + launch.program.nanoseconds
        self._tensors += launch.call._tensors if isinstance(launch, Replay) else launch.arrays()

    def _add_transfer(self, task: Transfer) -> None:
        target, source, address = task.target, task.source, bridge().address
        kind, second = (_FILL, source) if isinstance(source, int) else (_COPY, address(source))
        self._entries.append((kind, address(target), second, target.size))
        self._nanoseconds += 2 * target.size * BYTE_COST
        self._tensors += target, source

    def _finish(self) -> None:
        for stream in self._streams:
            stream._capture = None
        plan, table = Plan(1), [word for entry in self._entries for word in entry]
        add_span(plan, replay(), 1, self._nanoseconds, [], [], [len(self._entries), *table])
        self._program, self._streams, self._origin = _Replay(plan, self._parts), [], None

    def _replay(self, stream: Any) -> None:
        if self._program is None:
            raise bad_parameter("the graph is still being captured")
        if self._frees != (frees := heap.frees):
            if freed := [b for b in map(allocation_of, self._tensors) if b and not b.live]:
                raise bad_parameter(f"recorded memory at {freed[0].start:#x} was freed")
            self._frees = frees
        stream._submit(Replay(self, self._program, self._parts), is_small=self._program.is_small)

    def _destroy(self) -> None:
        """Queued replays hold the memory themselves."""
        self._live, self._program, self._parts, self._tensors = False, None, [], []
        self._lent = []
