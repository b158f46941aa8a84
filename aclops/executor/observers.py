"""The one way to watch what a program does. The checker and the profiler are observers.

Subclass `Observer`, and keep an instance in the list `observers` for as long as it should watch.
While that is empty, each front pays for one test of the list, and builds nothing.

All work is a `Task` with a `name`: a `Launch` from the C phases, a Python function, an Executor or
a compiled function; a `Replay` of a captured graph; a `Transfer`, queued or not; a host function;
a collective; and an event's `Record` or `Wait`. Each observer is told of a task twice:

1. `submitted`, on the thread that made the call, whose stack therefore has the user's line.
2. `run`, on whichever thread runs the task, even if the observer has left the list by then. It
   calls `proceed()` itself, once, and so can time the work or look at its results.

`stream` is None for work that runs at once, on no stream. If an observer sets `by_stage`, then
inside `run` each stage of a launch passes through `run_stage`, and each of a replay's `parts`
through a nested `run`. A callback, too, has a second `run`, on its subscribed thread.
`proceed` raises AclError if the work fails, which must be passed on.
Several observers nest, with the first in the list outermost. Methods are called from any thread.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import CodeType
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from aclops.executor.stream import Stream
    from aclops.executor.tasks import Launch, Task

Proceed = Callable[[], None]
Function = TypeVar("Function", bound=Callable[..., Any])


class Observer:
    by_stage = False
    by_part = False  # asks for a replay's parts alone, and leaves each launch whole
    guards_host = False  # wants queued copies to read the program's own buffers, not snapshots

    def submitted(self, task: Task, stream: Stream | None) -> None:
        """The task has passed its checks, and has not started."""

    def recorded(self, task: Task, stream: Stream) -> None:
        """In place of `submitted`, on a stream that is capturing."""

    def holds(self, task: Task, stream: Stream) -> bool:
        """True takes the task, for this observer to give to `stream._enqueue` later."""
        return False

    def holding(self, stream: Stream) -> Sequence[Task]:
        """Those that it has taken and not yet given."""
        return ()

    def run(self, task: Task, stream: Stream | None, proceed: Proceed) -> None:
        proceed()

    def run_stage(self, launch: Launch, number: int, proceed: Proceed) -> None:
        """`launch.program.stages[number]` has the steps."""
        proceed()

    def wait(self, stream: Stream, last: Task | None, proceed: Callable[[], bool]) -> bool:
        """The host waits for a task, or for None, all so far. Gives whether that finished."""
        return proceed()

    def poll(self, stream: Stream, last: Task | None, proceed: Callable[[], bool]) -> bool:
        """The same for a query, which does not wait."""
        return proceed()

    def discarded(self, stream: Stream) -> None:
        """The work that has not started is being dropped."""

    def made(self, handle: object) -> None:
        """An Allocation, a Descriptor, an Executor, a Recording, a stream or an event is new."""

    def demanded(self, name: str, device: Any, size: int) -> None:
        """That call asks for more bytes of a device's memory, which it may not get."""

    def blocks(self, name: str) -> None:
        """On an NPU, the work that comes next would be that blocking call of the runtime."""

    def substituted(self, name: str, arguments: dict[str, Any]) -> None:
        """An NPU would run that operator on these views, and a front end does without it."""

    def pooled(self, block: Any) -> None:
        """A new Allocation is a caching allocator's, and will hold one tensor after another."""

    def declared(self, call: Any, operands: Sequence[Any], given: Sequence[Any]) -> None:
        """A compiled function with constants is called. `given` has the caller's own objects."""

    def rebound(self, executor: Any) -> None:
        """One of its tensors has moved."""

    def ended(self, handle: object) -> None:
        """One of those is freed, destroyed or spent."""

    def called(self, name: str) -> None:
        """A call of the runtime, or a collective, begins."""


observers: list[Observer] = []
stand_ins: set[CodeType] = set()


def stands_in(function: Function) -> Function:
    """For a front end's own way to what is one operator on an NPU, such as through float64.

    The checker applies no chip's rules to the calls that it makes.
    """
    stand_ins.add(function.__code__)
    return function


def tell(event: str, *arguments: Any) -> None:
    """Calls that method of each observer."""
    for observer in tuple(observers):
        getattr(observer, event)(*arguments)


def through(
    watching: Sequence[Observer], method: str, proceed: Callable[[], Any], *arguments: Any
) -> Any:
    """Calls `proceed` inside that method of each observer."""
    for observer in watching[::-1]:
        proceed = partial(getattr(observer, method), *arguments, proceed)
    return proceed()


def announce(task: Task, stream: Stream | None) -> None:
    task.observers = tuple(observers)
    for observer in task.observers:
        observer.submitted(task, stream)


def run_observed(task: Task, stream: Stream | None) -> None:
    has_parts = hasattr(task, "parts")
    by_stage = any(each.by_stage or (each.by_part and has_parts) for each in task.observers)
    work = partial(task.run_in_pieces, stream) if by_stage else task.run
    through(task.observers, "run", work, task, stream)


def perform(task: Task) -> None:
    """Runs a task now, on no stream."""
    if observers:
        announce(task, None)
        run_observed(task, None)
    else:
        task.run()
