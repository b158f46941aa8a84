"""A profile's events, added up."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from aclops.display import text
from aclops.display.steps import listed
from aclops.display.text import Table
from aclops.measure.recorder import Event

WORK = "step", "copy", "call"
_OTHERS = {
    "plan": "planning",
    "compile": "compiling",
    "queue": "in a queue",
    "wait": "streams waiting",
    "synchronize": "the host waiting",
}
_HEADINGS = "Call", "Step", "Stream", ">Runs", ">Total", ">Each", ">Share", ">GB/s", ">GFLOP/s"


def rate(amount: float, seconds: float) -> float:
    """In billions a second."""
    return amount / seconds / 1e9 if seconds > 0 else 0


def title(event: Event) -> str:
    """A step's name says too little where it is only that of a kernel."""
    if event.step in ("", "map", event.name):
        return event.name
    return event.step if set(event.step) & set("+:") else f"{event.name}: {event.step}"


def work(events: Sequence[Event], limit: int | None) -> Table:
    """A row for each step with its shapes, stream and line, from the longest."""
    groups = defaultdict(list)
    for event in events:
        if event.kind in WORK:
            groups[event.name, event.step, event.stream, event.shapes, event.line].append(event)
    totals = {key: math.fsum(event.seconds for event in group) for key, group in groups.items()}
    order, whole = sorted(totals, key=lambda key: -totals[key]), sum(totals.values()) or 1
    rows: list[tuple[object, ...]] = []
    for key in order[:limit]:
        (name, step, stream, shapes, line), group, total = key, groups[key], totals[key]
        reads = listed([*dict.fromkeys(each for event in group for each in event.arguments)])
        amounts = sum(event.bytes for event in group), sum(event.flops for event in group)
        rows.append((
            text.clipped(name, 40), text.clipped(step, 48), stream, f"{len(group):,}",
            text.duration(total), text.duration(total / len(group)), f"{total / whole:.1%}",
            *(text.figure(rate(amount, total)) if amount else "" for amount in amounts), shapes,
            text.clipped(reads, 60), line,
        ))  # fmt: skip
    if rest := order[len(rows) :]:
        runs, total = sum(len(groups[key]) for key in rest), sum(totals[key] for key in rest)
        figures = f"{runs:,}", text.duration(total), "", f"{total / whole:.1%}"
        rows.append((f"{len(rest):,} more", "", "", *figures, *[""] * 5))
    return Table((*_HEADINGS, "Tensors", "Reads", "Line"), rows).without_blanks()


def others(events: Sequence[Event]) -> Table:
    """The time around the work."""
    seconds: dict[str, dict[str, float]] = {kind: defaultdict(float) for kind in _OTHERS}
    counts = Counter(event.kind for event in events)
    for event in events:
        if event.kind in seconds:
            seconds[event.kind][event.name] += event.seconds
    rows = []
    for kind, by_name in seconds.items():
        longest = sorted(by_name.items(), key=lambda pair: -pair[1])[:3]
        names = ", ".join(f"{text.clipped(name, 40)} {text.duration(s)}" for name, s in longest)
        what = _OTHERS[kind] + f" {text.counted(counts[kind], 'kernel')}" * (kind == "compile")
        rows += [(what, text.duration(sum(by_name.values())), names)] * bool(by_name)
    return Table(("Besides", ">Total", "Most for"), rows)
