"""A profile in the Trace Event format, the JSON that Perfetto and Chrome's viewer open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from aclops.display.text import printable
from aclops.measure.recorder import Event
from aclops.measure.tables import rate, title
from aclops.measure.timeline import lanes

_VERBS = "plan", "compile", "synchronize"


def _details(event: Event) -> dict[str, Any]:
    details = {
        "call": printable(event.name) if event.step else "",
        "tensors": event.shapes,
        "reads": ", ".join(event.arguments),
        "line": event.line,
        "bytes": event.bytes,
        "GB/s": round(rate(event.bytes, event.seconds), 3),
        "GFLOP/s": round(rate(event.flops, event.seconds), 3),
    }
    return {key: value for key, value in details.items() if value}


def entries(events: Sequence[Event]) -> Iterator[dict[str, Any]]:
    """A lane is a thread. Times in a queue overlap, so they are asynchronous slices."""
    threads = {lane: number for number, lane in enumerate(lanes(events), 2)}
    yield {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "aclops"}}
    for lane, thread in threads.items():
        shown = {"name": f"{lane}, track"}  # Perfetto adds the number
        yield {"ph": "M", "pid": 1, "tid": thread, "name": "thread_name", "args": shown}
    for number, event in enumerate(events):
        start, end = round(1e6 * event.start, 3), round(1e6 * event.end, 3)
        name = printable(title(event))
        common = {"pid": 1, "tid": threads[event.stream], "cat": event.kind}
        if event.kind == "queue":
            common |= {"name": f"queued on {event.stream}", "id2": {"local": hex(number)}}
            yield {"ph": "b", "ts": start, **common, "args": {"call": name}}
            yield {"ph": "e", "ts": end, **common}
        else:
            common["name"] = f"{event.kind} {name}" if event.kind in _VERBS else name
            times = {"ts": start, "dur": round(end - start, 3)}
            yield {"ph": "X", **times, **common, "args": _details(event)}
