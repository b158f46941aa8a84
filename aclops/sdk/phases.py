"""The two phases of an operator, which remember their calls.

A client that decodes repeats a thousand small calls for each token, and its weights push Python out
of the caches between them. So a repeated call gets no executor of its own unless it needs one, and
shim/known.c runs a short one by itself.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclops import aclnn
from aclops.calls import fractal
from aclops.codegen.bridge import bridge
from aclops.codegen.pool import Code
from aclops.codegen.structs import kind_of
from aclops.codegen.threads import driver_name
from aclops.core import frame
from aclops.core.plan import ALIGNMENT, round_up
from aclops.core.status import AclError
from aclops.executor.context import stream_or_default
from aclops.executor.device import HAS_SEVERAL, bytes_from, check_on
from aclops.executor.errors import failed
from aclops.executor.executor import Executor
from aclops.executor.memory import frees
from aclops.executor.observers import observers
from aclops.executor.stream import Stream
from aclops.sdk.descriptors import forget, planned, remember
from aclops.sdk.handles import deferred, new_number, object_of, objects

_HOLDS_GIL, _ = kind_of(Code).fields["holds_gil"]
_WORDS = struct.Struct("10Q")


class _Known(bytearray):
    """A planned call. It keeps its arguments, since its key may have their addresses.

    Its bytes are the struct `Known` of shim/known.c.
    """

    __slots__ = ("arguments", "frees", "last", "lent", "make", "memory", "model", "stream", "words")

    def __init__(self, executor: Executor, arguments: Sequence[Any]) -> None:
        super().__init__(_WORDS.pack(executor._frees, executor._size, *[0] * 8))
        self.model, self.arguments = executor, arguments
        self.make, self.frees = executor._copy, executor._frees
        self.last: tuple[Any, ...] = ()  # the phase two and the workspace that it last accepted
        self.memory: Any = None  # of that workspace
        self.lent: tuple[int, ...] = ()

    def lend(self, launch: object, stream: Stream, workspace: int, size: int, handle: int) -> None:
        """Lets the shim repeat that launch."""
        if (given := (id(launch), id(stream), workspace, size, handle)) == self.lent:
            return
        words, address = np.frombuffer(self.model._frame[:], np.int64), bridge().address
        words[frame.ZERO], words[frame.SELF] = 0, address(words)
        words[frame.WORKSPACE] = round_up(workspace, ALIGNMENT) if size else 0
        places = map(address, (self.model._program.code, words, words[frame.FAULT :]))
        packed = _WORDS.pack(self.frees, self.model._size, *given, *places)
        self[:], self.lent, self.stream, self.words = packed, given, stream, words

    def fail(self) -> None:
        """After the shim has met a fault."""
        found, model = bytearray(self.words), self.model
        self.words[frame.FAULT : frame.COUNTS] = 0
        self.stream._fail(model._program.failure(found)._within(model._call.name))


def _last_check(stream: Stream) -> Callable[[], bool] | None:
    """None for a busy stream. The shim makes the call, which here could let another thread in."""
    is_running = stream._turn.locked
    is_busy = stream._queue or stream._failure or stream._capture or not stream._live
    return None if is_busy else is_running


SHARED = planned, deferred, new_number, frees, "count", observers, _last_check


def planner(name: str) -> Callable[..., Any]:
    """shim/known.c makes the keys, and looks them up first."""
    phase_one, changes = getattr(aclnn, name), name in fractal.WRAPPERS

    def plan(key: bytes | None, *arguments: Any) -> Any:
        size, executor, status = phase_one(*arguments)
        if status:
            return 0, 0, status
        if changes or executor._call.is_counted:  # a descriptor gets a format, or a shape
            forget()
            key = None
        number = new_number()
        if key and not observers:
            remember(key, known := _Known(executor, arguments))
            deferred[number] = known
        else:
            objects[number] = executor
        return size, number, 0

    plan.phase = 1  # type: ignore[attr-defined]
    return plan


def launcher(name: str) -> Callable[..., Any]:
    phase_two, find = getattr(aclnn, name), objects.get
    # The shim checks no peer access, and needs the GIL throughout, which Numba's driver gives up.
    may_lend = not HAS_SEVERAL and driver_name() == "pool"

    def launch(workspace: int, size: int, number: int, handle: int) -> Any:
        try:
            known, this = deferred.get(number), (name, workspace, size)
            if type(stream := find(handle)) is not Stream or not stream._live:
                stream = stream_or_default(object_of(handle, "stream"))
            if known and known.last == this and known.frees == frees.count:
                model, memory = known.model, known.memory  # which a free must not take meanwhile
                if HAS_SEVERAL:
                    check_on(stream._device, (*model._operands, memory))
                # Queueing would gain nothing: the kernels take the caller's core too.
                program = model._program
                if program.is_brief and stream._run_if_idle(
                    model._call, program, model._frame[:], workspace
                ):
                    deferred.pop(number, None)
                    if may_lend and handle and program.code[_HOLDS_GIL]:
                        known.lend(launch, stream, workspace, size, handle)
                    return 0
            executor = find(number) or object_of(number, "executor")
            status = phase_two(workspace or None, size, executor, stream)
            if not status and executor._ended:
                objects.pop(number, None)
                if known and not executor._program.locks:
                    known.memory = bytes_from(workspace, "the workspace") if size else None
                    known.last = this
        except AclError as error:
            return failed(error, name)
        return status

    launch.phase = 2  # type: ignore[attr-defined]
    return launch
