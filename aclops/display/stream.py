"""The display of a stream. Looking at one waits for nothing and clears no failure."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aclops.display import markup, text
from aclops.executor.observers import observers

if TYPE_CHECKING:
    from aclops.executor.stream import Stream


def html(stream: Stream) -> str:
    if not stream._live:
        return markup.page("Stream", "destroyed")
    queued = [task for task in list(stream._queue) if not task.done]
    is_running, failure = stream._turn.locked(), stream._failure
    states = [(t, "running" if is_running and not k else "queued") for k, t in enumerate(queued)]
    held = [task for observer in tuple(observers) for task in observer.holding(stream)]
    states += [(task, "held back by the checker") for task in held]
    rows = [(k, task.name, state) for k, (task, state) in enumerate(states, 1)]
    parts = [markup.table(text.Table((">#", "Work", "State"), rows))] if rows else []
    if failure is not None:
        parts.append(markup.tag("p", f"The next synchronise reports: {failure}"))
    state = f"{text.counted(len(rows), 'task')} to finish" if rows else "idle"
    return markup.page("Stream", state + ", capturing" * (stream._capture is not None), *parts)
