"""The display of a stream. Looking at one waits for nothing and clears no failure."""

from __future__ import annotations

from aclops.display import markup, text
from aclops.executor.stream import Stream


def html(stream: Stream) -> str:
    if not stream._live:
        return markup.page("Stream", "destroyed")
    queued = [task for task in list(stream._queue) if not task.done]
    is_running, failure = stream._turn.locked(), stream._failure
    rows = [
        (k, task.name, "running" if is_running and k == 1 else "queued")
        for k, task in enumerate(queued, 1)
    ]
    parts = [markup.table(text.Table((">#", "Work", "State"), rows))] if rows else []
    if failure is not None:
        parts.append(markup.tag("p", f"The next synchronise reports: {failure}"))
    state = f"{text.counted(len(rows), 'task')} to finish" if rows else "idle"
    return markup.page("Stream", state + ", capturing" * (stream._capture is not None), *parts)
