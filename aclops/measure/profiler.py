"""`aclops.profile`."""

from __future__ import annotations

import json
import os
from time import perf_counter
from typing import Any, Self

from aclops.calls.convert import to_int
from aclops.codegen import activity
from aclops.core.status import invalid
from aclops.display import markup, text
from aclops.executor.files import write_whole
from aclops.executor.observers import observers
from aclops.measure import tables, timeline, trace
from aclops.measure.recorder import Event, Recorder
from aclops.ops.checks import require

_ROWS = 20


class Profile:
    """What all threads planned, compiled, queued and ran during a `with` block."""

    def __init__(self) -> None:
        self._recorder: Recorder | None = None
        self._end: float | None = None

    def __enter__(self) -> Self:
        require(self._recorder is None, "profile: each one records a single `with` block")
        recorder = self._recorder = Recorder()
        observers.append(recorder)
        activity.listeners.append(recorder.activity)
        return self

    def __exit__(self, *_: object) -> None:
        self._end, recorder = perf_counter(), self._started()
        observers.remove(recorder)
        activity.listeners.remove(recorder.activity)

    def __reduce__(self) -> Any:
        """A copy has the events so far, and records no more."""
        if self._recorder is None:
            return Profile, ()
        return _Recorded, (events := self.events, self._summary(events))

    def _started(self) -> Recorder:
        if self._recorder is None:
            raise invalid("profile: it records only in a `with` block")
        return self._recorder

    @property
    def events(self) -> list[Event]:
        """In the order of their starts. Work that the block queued appears once it has run."""
        return sorted(self._started().events(), key=lambda event: (event.start, -event.end))

    def _summary(self, events: list[Event]) -> str:
        recorder = self._started()
        elapsed = (self._end or perf_counter()) - recorder.origin
        launches = text.counted(sum(e.kind == "launch" for e in events), "launch", "es")
        busy = sum(event.seconds for event in events if event.kind in tables.WORK)
        summary = (
            f"{text.duration(elapsed)} in the block, {launches}, {text.duration(busy)} of work"
        )
        if waiting := recorder.unfinished():
            summary += f"; {text.counted(waiting, 'task')} still queued, so synchronise"
        if recorder.dropped:
            summary += f"; the last {recorder.dropped:,} events are missing, past the limit"
        return summary

    def _tables(self, events: list[Event], rows: int | None) -> list[text.Table]:
        return [table for table in (tables.work(events, rows), tables.others(events)) if table.rows]

    def table(self, rows: int | None = _ROWS) -> str:
        """The steps that took longest, or all for None, and then the time around them."""
        require(rows is None or to_int(rows, "rows") >= 0, f"rows is {rows}, which is negative")
        events = self.events
        parts = f"Profile: {self._summary(events)}", *self._tables(events, rows)
        return "\n\n".join(map(str, parts))

    def __repr__(self) -> str:
        return "Profile: not started" if self._recorder is None else self.table()

    def _repr_html_(self) -> str:
        if self._recorder is None:
            return markup.page("Profile", "not started")
        events = self.events
        picture = [timeline.picture(events)] if events else []
        parts = map(markup.table, self._tables(events, _ROWS))
        return markup.page("Profile", self._summary(events), *picture, *parts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace in JSON, for https://ui.perfetto.dev."""
        content = {"traceEvents": list(trace.entries(self.events)), "displayTimeUnit": "ns"}
        write_whole(path, json.dumps(content, separators=(",", ":")).encode())


class _Recorded(Profile):
    def __init__(self, events: list[Event], summary: str) -> None:
        super().__init__()
        self._recorder, self._events, self._text = Recorder(), events, summary

    @property
    def events(self) -> list[Event]:
        return list(self._events)

    def _summary(self, events: list[Event]) -> str:
        return self._text


def profile() -> Profile:
    """`with aclops.profile() as p:` records planning, compiling, queueing and each step.

    Then `print(p)` gives a table, a notebook draws `p`, and `p.save(path)` writes a trace.
    """
    return Profile()
