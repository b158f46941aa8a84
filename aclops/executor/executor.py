"""The Executor: a program with its bindings, which phase one returns and phase two launches."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np

from aclops.codegen.bridge import bridge
from aclops.core.dtypes import Array
from aclops.core.handles import Handle
from aclops.core.plan import Step
from aclops.core.status import AclError, bad_handle, bad_parameter, invalid
from aclops.executor.device import HAS_SEVERAL, check_on
from aclops.executor.foreign import as_bytes
from aclops.executor.leases import check_leases, leases
from aclops.executor.memory import first_freed, frees, new_bytes
from aclops.executor.observers import observers, perform, tell
from aclops.executor.program import Program
from aclops.executor.stream import Stream, checked
from aclops.executor.tasks import Launch

# Fresh pages cost more than most kernels, so each thread keeps a workspace up to this size.
_KEPT_WORKSPACE = 256 << 20
_kept = threading.local()
_BYTE = np.dtype(np.uint8)
_new = object.__new__


class Call(Protocol):
    """One operator, planned for the layouts of its arguments."""

    name: str
    launchers: Collection[object]  # the second phases that may launch it
    table: Array  # of its operands, for the bridge
    is_counted: bool  # the size of an output depends on the data
    is_prepared: bool  # else `prepare` comes before each launch

    def prepare(self, operands: Sequence[Any], stream: Stream | None) -> None: ...
    def bind(self, operands: Sequence[Any]) -> tuple[Program, bytearray]: ...
    def results(self, operands: Sequence[Any], frame: bytearray | None) -> Any: ...
    def inputs(self) -> set[int]: ...
    def outputs(self, operands: Sequence[Any]) -> tuple[Array, ...]: ...
    def touches(self, frame: bytearray, start: int, size: int) -> bool: ...
    def promise_shapes(self, arguments: Sequence[Any], frame: bytearray) -> None: ...
    def redirect(
        self, arguments: Sequence[Any], place: Sequence[int], among: str, data: Any
    ) -> tuple[int, Array]: ...


class StepInfo(NamedTuple):
    """One step of an Executor. Steps of the same stage run side by side."""

    stage: int
    name: str
    items: int
    threads: int
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    line: str = ""  # in a compiled function, the file and the line of its operators

    def __str__(self) -> str:
        flow = f"{', '.join(self.reads)} -> {', '.join(self.writes)}".strip()
        facts = f"stage: {self.stage}, items: {self.items}, threads: {self.threads}"
        return f"{self.name}: {flow} ({facts}) {self.line}".rstrip()


def run_now(
    program: Program, frame: bytearray, call: Call | None = None, operands: Sequence[Any] = (),
    workspace: Array | None = None,
) -> None:  # fmt: skip
    """Runs on the calling thread, by default in its own workspace. Observers see only a call."""
    native, address, is_own = bridge(), 0, False
    if program.workspace:
        if is_own := workspace is None:
            # Taken out while in use, in case a signal handler calls an operator.
            workspace = _kept.__dict__.pop("workspace", None)
        if workspace is None or workspace.size < program.workspace:
            workspace = new_bytes(program.workspace)
        address = native.address(workspace)
    if call and (observers or program.locks):
        with suppress(AclError):  # a frame runs once, so the next line only reads its fault
            perform(Launch(call, program, frame, address, (operands, None)))
    fault = native.run(program.code, frame, address)
    if is_own and workspace is not None and workspace.size <= _KEPT_WORKSPACE:
        _kept.workspace = workspace
    if fault:
        raise program.failure(frame)


class Executor(Handle):
    """A planned call of an operator. Make one with `aclops.plan`, or with a C phase one."""

    __module__ = "aclops"
    __slots__ = (
        "__weakref__", "_arguments", "_call", "_draw", "_ended", "_frame", "_frees", "_operands",
        "_program", "_repeatable", "_size",
    )  # fmt: skip

    def __init__(self, call: Call, operands: Sequence[Any], arguments: Sequence[Any]) -> None:
        self._frees = frees.count
        self._program, self._frame = call.bind(operands)
        self._call, self._operands, self._arguments = call, operands, arguments
        self._size, self._repeatable = self._program.workspace, False
        self._ended = ""
        self._draw: Callable[[Sequence[Any]], Sequence[Any]] | None = None  # fills in random states
        if observers:
            tell("made", self)

    def _copy(self) -> Executor:
        """Of one that has not been launched. Observers are not told."""
        made = _new(Executor)
        made._frees, made._program, made._frame = self._frees, self._program, self._frame[:]
        made._call, made._operands, made._arguments = self._call, self._operands, self._arguments
        made._size, made._repeatable, made._ended, made._draw = self._size, False, "", None
        return made

    @property
    def workspace_size(self) -> int:
        """The bytes of scratch memory that a launch needs."""
        return self._size

    @property
    def steps(self) -> tuple[StepInfo, ...]:
        """What a launch does, in order."""

        def names(views: Sequence[Any]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(v.name for v in views if v.name not in ("", "constant")))

        def info(stage: int, step: Step, workers: int) -> StepInfo:
            reads, origin = names(step.binding.reads), step.origin
            reads = (origin and origin.arguments) or reads
            line = origin.line if origin else ""
            writes = names(step.binding.writes)
            return StepInfo(stage, step.name, step.items, workers, reads, writes, line)

        stages = enumerate(zip(self._program.stages, self._program.workers, strict=True), 1)
        return tuple(info(k, step, workers) for k, (stage, workers) in stages for step in stage)

    @property
    def outputs(self) -> tuple[Array, ...]:
        """The arrays that a launch writes."""
        self._check()
        return self._call.outputs(self._operands)

    def __repr__(self) -> str:
        state = self._ended or ("repeatable" if self._repeatable else "single-use")
        head = f"Executor for {self._call.name} ({state}), workspace {self.workspace_size} bytes"
        return "\n  ".join([head, *(f"{k}. {step}" for k, step in enumerate(self.steps))])

    def _repr_html_(self) -> str:
        return str(import_module("aclops.display.executor").html(self))

    def assembly(self, step: int | StepInfo = 0) -> str:
        """The assembly of one of `steps`, or of that with this index, which it compiles again."""
        text: str = import_module("aclops.display.assembly").listing(self, step)
        return text

    def run(self, stream: Stream | None = None) -> Any:
        """Computes the outputs from the inputs' current contents, and returns them.

        With a stream it queues the work, and returns the outputs unfinished.
        """
        try:
            return self._run(stream)
        except AclError as error:
            raise error._within(self._call.name) from None

    def _run(self, stream: Stream | None) -> Any:
        self._check()
        operands = self._operands
        if stream is None:
            frame = self._take_frame(None)
            run_now(self._program, frame, self._call, operands)
            return self._call.results(operands, frame)
        stream, size = checked(stream), self.workspace_size
        if self._call.is_counted:
            raise invalid("the size of the result depends on the data, so it cannot be queued")
        self._launch(new_bytes(size) if size else None, size, stream)
        return self._call.results(operands, None)

    def _check(self) -> None:
        if self._ended:
            raise bad_handle(f"the executor was {self._ended}")

    def _end(self, how: str) -> None:
        self._ended, self._operands, self._arguments = how, (), ()
        if observers:
            tell("ended", self)

    def _take_frame(self, stream: Stream | None) -> bytearray:
        """The frame for a launch that nothing else will refuse."""
        if self._frees != (count := frees.count):
            if freed := first_freed(self._operands):
                raise bad_parameter(f"a tensor's memory at {freed.start:#x} was freed")
            self._frees = count
        if leases:
            check_leases(self._operands)
        if self._draw:
            self._operands, self._draw = self._draw(self._operands), None
            self._frame = self._call.bind(self._operands)[1]
        if not self._call.is_prepared:
            self._call.prepare(self._operands, stream)
        frame = self._frame[:] if self._repeatable else self._frame
        if self._call.is_counted:
            self._call.promise_shapes(self._arguments, frame)
        if not self._repeatable:
            self._end("spent by its launch")
        return frame

    def _launch(self, workspace: Any, size: int, stream: Stream) -> None:
        program, operands, address = self._program, self._operands, 0
        if self._ended:
            self._check()
        if program.workspace or size or workspace is not None:
            workspace = self._checked_workspace(workspace, size)
            address = 0 if workspace is None else bridge().address(workspace)
        if HAS_SEVERAL:
            check_on(stream._device, (*operands, workspace))
        stream._launch(
            self._call, program, self._take_frame(stream), address, (operands, workspace)
        )

    def _checked_workspace(self, workspace: Any, size: int) -> Array | None:
        needed = self._program.workspace
        if size < needed:
            raise bad_parameter(f"workspaceSize is {size}, but the executor needs {needed} bytes")
        if not size:
            return None
        is_bytes = type(workspace) is np.ndarray and workspace.dtype is _BYTE
        if is_bytes and workspace.flags.carray:
            memory: Array = workspace
        else:
            memory = as_bytes(workspace, "the workspace", writable=True)
        if memory.size < size:
            raise bad_parameter(
                f"workspaceSize is {size}, but the workspace has {memory.size} bytes"
            )
        native, call, frame = bridge(), self._call, self._frame
        is_near = native.meets(call.table, frame, memory, needed)
        if is_near and call.touches(frame, native.address(memory), needed):
            raise bad_parameter("the workspace overlaps one of the operator's tensors")
        return memory

    def _rebind(self, place: Sequence[int], among: str, data: Any) -> None:
        """Points one tensor at other storage, or changes nothing."""
        self._check()
        number, array = self._call.redirect(self._arguments, place, among, data)
        operands = (*self._operands[:number], array, *self._operands[number + 1 :])
        try:
            program, frame = self._call.bind(operands)
        except AclError as error:
            raise bad_parameter(error.message) from None
        if program.workspace > self._size:
            raise bad_parameter("the tensors would overlap in a way that needs more workspace")
        self._program, self._frame, self._operands = program, frame, operands
        if observers:
            tell("rebound", self)
