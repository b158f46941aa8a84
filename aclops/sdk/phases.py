"""The two phases of an operator, which remember their calls.

A client that decodes repeats a thousand small calls for each token, and its weights push Python out
of the caches between them. So a repeated call gets no executor of its own unless it needs one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from aclops import aclnn
from aclops.calls import fractal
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


class _Known:
    """A planned call. It keeps its arguments, since its key may have their addresses."""

    __slots__ = ("arguments", "frees", "last", "make", "memory", "model", "size")

    def __init__(self, executor: Executor, arguments: Sequence[Any]) -> None:
        self.model, self.arguments = executor, arguments
        self.make, self.frees, self.size = executor._copy, executor._frees, executor._size
        self.last: tuple[Any, ...] = ()  # the phase two and the workspace that it last accepted
        self.memory: Any = None  # of that workspace


def _again(key: bytes | None) -> Any:
    known = planned.get(key)
    if known is None or known.frees != frees.count or observers:
        return None
    deferred[number := new_number()] = known
    return known.size, number, 0


def planner(name: str) -> Callable[..., Any]:
    """shim/dispatch.c makes the keys, and tries `again` first."""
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

    plan.again = _again  # type: ignore[attr-defined]
    return plan


def launcher(name: str) -> Callable[..., Any]:
    phase_two, find = getattr(aclnn, name), objects.get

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

    return launch
